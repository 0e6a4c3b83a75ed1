//! What the hinges share: a sum over the rivals of a row's class of some function of the violation,
//! which is how far the class falls short of leading that rival by the margin.

use super::{Tile, sign};
use crate::linalg::math::total;
use crate::linalg::vectorised;

/// Newton's method needs a few iterations for the common shift, and this many let even bisection reach `f32` precision.
const MAX_SHIFT_ITERATIONS: usize = 40;
/// The common shift is found to this share of the multipliers' sum, which is the rounding of that sum.
const SHIFT_TOLERANCE: f32 = 1e-6;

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

/// A term as `max over a ∈ [0, largest] of a · violation − quadratic · a² / 2`. The size of a dual is its `a`.
#[derive(Clone, Copy)]
pub struct Conjugate {
    pub quadratic: f32,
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
    pub fn chain_rule(label: u32, slopes: &mut [f32]) {
        match slopes {
            [slope] => *slope *= -sign(label),
            _ => {
                slopes[label as usize] = 0.0;
                slopes[label as usize] = -total(slopes);
            }
        }
    }

    /// `term` takes a violation and the index of its dual among all rows' duals.
    #[inline(always)]
    pub fn evaluate(self, tile: Tile, losses: &mut [f32], slopes: &mut [f32], term: impl Fn(f32, usize) -> Term) {
        vectorised(
            #[inline(always)]
            || {
                self.each_row(
                    tile,
                    slopes,
                    #[inline(always)]
                    |index, duals, label, scores, slopes| {
                        let mut loss = 0.0;
                        for (output, violation) in self.violations(label, scores) {
                            let term = term(violation, duals + output);
                            loss += term.value;
                            slopes[output] = term.slope;
                        }
                        losses[index] = loss;
                        Self::chain_rule(label, slopes);
                    },
                );
            },
        );
    }

    pub fn curvature(self, tile: Tile, curvatures: &mut [f32], centers: &mut [f32], term: impl Fn(f32, usize) -> Term) {
        self.each_row(tile, curvatures, |index, duals, label, scores, curvatures| {
            for (output, violation) in self.violations(label, scores) {
                curvatures[output] = term(violation, duals + output).curvature;
            }
            if self.outputs > 1 {
                centers[index * self.outputs + label as usize] = 1.0;
            }
        });
    }

    /// As [`super::Dual::ascend`].
    pub fn ascend(
        self,
        label: u32,
        scores: &[f32],
        q: f32,
        duals: &mut [f32],
        Conjugate { quadratic, largest }: Conjugate,
    ) {
        let step_size = 1.0 / (q + quadratic);
        let rivals = self.violations(label, scores);
        let unclamped = |dual: f32, violation: f32| (dual.abs() * q + violation) * step_size;
        // With one score a class, raising any multiplier lifts the row's own score and so eases every violation.
        let shift = match duals {
            [_] => 0.0,
            _ => common_shift(
                rivals.clone().map(|(output, violation)| unclamped(duals[output], violation)),
                -duals[label as usize],
                q * step_size,
                largest,
            ),
        };
        for (output, violation) in rivals {
            duals[output] = (unclamped(duals[output], violation) - shift).clamp(0.0, largest);
        }
        Self::chain_rule(label, duals);
    }

    /// Calls `visit(index, where the row's duals start, label, scores, the row's part of out)` for each row.
    #[inline(always)]
    fn each_row(self, tile: Tile, out: &mut [f32], mut visit: impl FnMut(usize, usize, u32, &[f32], &mut [f32])) {
        let rows = tile.rows.iter().zip(tile.labels).enumerate();
        if self.outputs == 1 {
            // This is the same as below, with a length that the compiler can see.
            for ((index, (&row, &label)), (score, out)) in rows.zip(tile.scores.iter().zip(out)) {
                visit(index, row as usize, label, std::slice::from_ref(score), std::slice::from_mut(out));
            }
            return;
        }
        let parts = tile.scores.chunks_exact(self.outputs).zip(out.chunks_exact_mut(self.outputs));
        for ((index, (&row, &label)), (scores, out)) in rows.zip(parts) {
            visit(index, row as usize * self.outputs, label, scores, out);
        }
    }
}

/// How much all of a row's multipliers are lowered because its own score rises with their sum.
/// It solves `shift = share · (Σ clamp(unclamped − shift, 0, largest) − before)`. The two sides differ by a monotone
/// piecewise-linear function, so Newton's method inside a bracket lands on the root.
fn common_shift(multipliers: impl Iterator<Item = f32> + Clone, before: f32, share: f32, largest: f32) -> f32 {
    let mut low = -share * before;
    let mut high = f32::INFINITY;
    let mut shift = 0.0;
    for _ in 0..MAX_SHIFT_ITERATIONS {
        let add = |(sum, free): (f32, f32), unclamped: f32| {
            (sum + unclamped.clamp(0.0, largest), free + f32::from(u8::from(unclamped > 0.0 && unclamped < largest)))
        };
        let (sum, free) = multipliers.clone().map(|unclamped| unclamped - shift).fold((0.0, 0.0), add);
        let excess = share * (sum - before) - shift;
        if excess.abs() <= SHIFT_TOLERANCE * share * (sum + before) {
            break;
        }
        *(if excess > 0.0 { &mut low } else { &mut high }) = shift;
        let next = shift + excess / (1.0 + share * free);
        shift = if next >= low && next < high { next } else { (low + high) / 2.0 };
    }
    shift
}
