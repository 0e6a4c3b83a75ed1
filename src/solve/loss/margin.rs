//! What the hinges share: a sum over the rivals of a row's class of some function of the violation,
//! which is how far the class falls short of leading that rival by the margin.

use super::{Tile, sign};
use crate::linalg::math::total;
use crate::linalg::vectorised;

#[derive(Clone, Copy)]
pub struct Margins {
    pub outputs: usize,
    pub margin: f32,
}

/// A function of one violation, with its first two derivatives.
pub struct Term {
    pub value: f32,
    pub slope: f32,
    pub curvature: f32,
}

/// A term as `max over a ∈ [0, largest] of a · violation − price · a² / 2`. The size of a dual is its `a`.
#[derive(Clone, Copy)]
pub struct Multipliers {
    pub price: f32,
    pub largest: f32,
}

impl Margins {
    /// Each rival's output and violation.
    #[inline(always)]
    pub fn violations(self, label: u32, scores: &[f32]) -> impl Iterator<Item = (usize, f32)> + Clone {
        let (factor, lead, own) = match scores {
            [_] => (-sign(label), 0.0, usize::MAX),
            _ => (1.0, scores[label as usize], label as usize),
        };
        let all = scores.iter().enumerate().filter(move |&(output, _)| output != own);
        all.map(move |(output, score)| (output, factor * score - lead + self.margin))
    }

    /// Turns derivatives by the violations into derivatives by the scores.
    #[inline(always)]
    pub fn chain(label: u32, slopes: &mut [f32]) {
        match slopes {
            [slope] => *slope *= -sign(label),
            _ => {
                slopes[label as usize] = 0.0;
                slopes[label as usize] = -total(slopes);
            }
        }
    }

    /// `term` takes a violation and the place of its dual among all rows' duals.
    #[inline(always)]
    pub fn evaluate(self, tile: Tile, losses: &mut [f32], slopes: &mut [f32], term: impl Fn(f32, usize) -> Term) {
        vectorised(
            #[inline(always)]
            || {
                self.each_row(
                    tile,
                    slopes,
                    #[inline(always)]
                    |place, duals, label, scores, slopes| {
                        let mut loss = 0.0;
                        for (output, violation) in self.violations(label, scores) {
                            let term = term(violation, duals + output);
                            loss += term.value;
                            slopes[output] = term.slope;
                        }
                        losses[place] = loss;
                        Self::chain(label, slopes);
                    },
                );
            },
        );
    }

    pub fn curvature(self, tile: Tile, spread: &mut [f32], reference: &mut [f32], term: impl Fn(f32, usize) -> Term) {
        self.each_row(tile, spread, |place, duals, label, scores, spread| {
            for (output, violation) in self.violations(label, scores) {
                spread[output] = term(violation, duals + output).curvature;
            }
            if self.outputs > 1 {
                reference[place * self.outputs + label as usize] = 1.0;
            }
        });
    }

    /// As [`super::Dual::ascend`].
    pub fn ascend(
        self,
        label: u32,
        scores: &[f32],
        stiffness: f32,
        duals: &mut [f32],
        Multipliers { price, largest }: Multipliers,
    ) {
        let (give, rivals) = (1.0 / (stiffness + price), self.violations(label, scores));
        let wish = |dual: f32, violation: f32| (dual.abs() * stiffness + violation) * give;
        // With one score a class, raising any multiplier lifts the row's own score and so eases every violation.
        let eased = match duals {
            [_] => 0.0,
            _ => easing(
                rivals.clone().map(|(output, violation)| wish(duals[output], violation)),
                -duals[label as usize],
                stiffness * give,
                largest,
            ),
        };
        for (output, violation) in rivals {
            duals[output] = (wish(duals[output], violation) - eased).clamp(0.0, largest);
        }
        Self::chain(label, duals);
    }

    #[inline(always)]
    fn each_row(self, tile: Tile, out: &mut [f32], mut visit: impl FnMut(usize, usize, u32, &[f32], &mut [f32])) {
        let rows = tile.rows.iter().zip(tile.labels).enumerate();
        if self.outputs == 1 {
            // The same as below, with a length that the compiler can see.
            for ((place, (&row, &label)), (score, out)) in rows.zip(tile.scores.iter().zip(out)) {
                visit(place, row as usize, label, std::slice::from_ref(score), std::slice::from_mut(out));
            }
            return;
        }
        let parts = tile.scores.chunks_exact(self.outputs).zip(out.chunks_exact_mut(self.outputs));
        for ((place, (&row, &label)), (scores, out)) in rows.zip(parts) {
            visit(place, row as usize * self.outputs, label, scores, out);
        }
    }
}

/// Solves `eased = share · (Σ clamp(wish − eased, 0, largest) − before)`. The two sides differ by a monotone
/// piecewise-linear function, so Newton's method inside a bracket lands on the root.
fn easing(wishes: impl Iterator<Item = f32> + Clone, before: f32, share: f32, largest: f32) -> f32 {
    let (mut low, mut high, mut eased) = (-share * before, f32::INFINITY, 0.0);
    for _ in 0..40 {
        let add = |(sum, free): (f32, f32), wish: f32| {
            (sum + wish.clamp(0.0, largest), free + f32::from(u8::from(wish > 0.0 && wish < largest)))
        };
        let (sum, free) = wishes.clone().map(|wish| wish - eased).fold((0.0, 0.0), add);
        let excess = share * (sum - before) - eased;
        if excess.abs() <= 1e-6 * share * (sum + before) {
            break;
        }
        *(if excess > 0.0 { &mut low } else { &mut high }) = eased;
        let next = eased + excess / (1.0 + share * free);
        eased = if next >= low && next < high { next } else { (low + high) / 2.0 };
    }
    eased
}
