//! Cross-entropy on one score a class.

use super::{Loss, Tile};
use crate::linalg::math::{exp_negative, largest, ln_1p, total};
use crate::linalg::vectorised;

pub struct Softmax {
    pub classes: usize,
}

impl Softmax {
    /// Writes `exp(score − the row's largest)`, and hands over each row's largest.
    #[inline(always)]
    fn exponentiate(&self, scores: &[f32], powers: &mut [f32], mut each_largest: impl FnMut(usize, f32)) {
        let rows = scores.chunks_exact(self.classes).zip(powers.chunks_exact_mut(self.classes));
        for (index, (scores, powers)) in rows.enumerate() {
            let largest = largest(scores);
            powers.iter_mut().zip(scores).for_each(|(power, score)| *power = score - largest);
            each_largest(index, largest);
        }
        // One long loop vectorises however few the classes are.
        for power in powers {
            *power = exp_negative(*power);
        }
    }
}

impl Loss for Softmax {
    fn outputs(&self) -> usize {
        self.classes
    }

    fn evaluate(&self, tile: Tile, losses: &mut [f32], slopes: &mut [f32]) {
        vectorised(
            #[inline(always)]
            || {
                self.exponentiate(tile.scores, slopes, |index, largest| {
                    losses[index] = largest - tile.scores[index * self.classes + tile.labels[index] as usize];
                });
                for ((slopes, &label), loss) in slopes.chunks_exact_mut(self.classes).zip(tile.labels).zip(losses) {
                    // The other classes are summed apart, so that a nearly certain row keeps its digits.
                    let own = std::mem::take(&mut slopes[label as usize]);
                    let others = total(slopes);
                    let share = 1.0 / (own + others);
                    slopes.iter_mut().for_each(|slope| *slope *= share);
                    slopes[label as usize] = -others * share;
                    *loss += ln_1p((others + (own - 1.0)).max(0.0));
                }
            },
        );
    }

    fn curvature(&self, tile: Tile, curvatures: &mut [f32], centers: &mut [f32]) {
        vectorised(
            #[inline(always)]
            || {
                self.exponentiate(tile.scores, curvatures, |_, _| {});
                for powers in curvatures.chunks_exact_mut(self.classes) {
                    let share = 1.0 / total(powers);
                    powers.iter_mut().for_each(|power| *power *= share);
                }
            },
        );
        centers.copy_from_slice(curvatures);
    }

    fn curvature_bound(&self) -> f64 {
        0.5
    }

    fn is_shift_invariant(&self) -> bool {
        true
    }

    fn is_likelihood(&self) -> bool {
        true
    }
}
