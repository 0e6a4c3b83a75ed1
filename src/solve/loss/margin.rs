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
