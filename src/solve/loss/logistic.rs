//! Two-class cross-entropy on one score.

use super::{Dual, Loss, Tile, sign};
use crate::linalg::math::{exp_negative, ln_1p};
use crate::linalg::vectorised;

/// Newton's method for a row's dual needs a few iterations, and about the logarithm of `q` more when that is large.
const MAX_NEWTON_ITERATIONS: usize = 30;
/// After a step this short, the error that Newton's method leaves is that of `f32`.
const NEWTON_TOLERANCE: f32 = 1e-3;

pub struct Logistic;

impl Loss for Logistic {
    fn outputs(&self) -> usize {
        1
    }

    fn evaluate(&self, tile: Tile, losses: &mut [f32], slopes: &mut [f32]) {
        vectorised(
            #[inline(always)]
            || {
                for (((&label, &score), loss), slope) in tile.labels.iter().zip(tile.scores).zip(losses).zip(slopes) {
                    let margin = sign(label) * score;
                    let odds = exp_negative(-margin.abs());
                    *loss = ln_1p(odds) + if margin < 0.0 { -margin } else { 0.0 };
                    *slope = -sign(label) * if margin < 0.0 { 1.0 } else { odds } / (1.0 + odds);
                }
            },
        );
    }

    fn curvature(&self, tile: Tile, curvatures: &mut [f32], _: &mut [f32]) {
        vectorised(
            #[inline(always)]
            || {
                for (score, curvature) in tile.scores.iter().zip(curvatures) {
                    let odds = exp_negative(-score.abs());
                    *curvature = odds / ((1.0 + odds) * (1.0 + odds));
                }
            },
        );
    }

    fn curvature_bound(&self) -> f64 {
        0.25
    }

    fn is_likelihood(&self) -> bool {
        true
    }

    fn dual(&self) -> Option<&dyn Dual> {
        Some(self)
    }
}

/// A row's dual is, up to its sign, the probability of the wrong class.
impl Dual for Logistic {
    fn fenchel_gap(&self, label: u32, scores: &[f32], duals: &[f32]) -> f32 {
        let margin = f64::from(sign(label) * scores[0]);
        let wrong = f64::from(duals[0].abs());
        let entropy = |p: f64| if p > 0.0 { -p * p.ln() } else { 0.0 };
        let loss = (-margin.abs()).exp().ln_1p() + (-margin).max(0.0);
        (loss - entropy(wrong) - entropy(1.0 - wrong) + wrong * margin) as f32
    }

    fn ascend(&self, label: u32, scores: &[f32], q: f32, duals: &mut [f32]) {
        // The new margin m solves m = rest + q · σ(−m). Newton's method cannot overshoot
        // from between the root and 0, where the curve turns.
        let rest = sign(label) * scores[0] - q * duals[0].abs();
        let mut margin = 0.0f32.clamp(rest.min(rest + q), rest.max(rest + q));
        let mut wrong = 0.5;
        for _ in 0..MAX_NEWTON_ITERATIONS {
            wrong = 1.0 / (1.0 + margin.exp());
            let step = (margin - rest - q * wrong) / (1.0 + q * wrong * (1.0 - wrong));
            margin -= step;
            if step.abs() < NEWTON_TOLERANCE {
                wrong += step * wrong * (1.0 - wrong);
                break;
            }
        }
        duals[0] = -sign(label) * wrong;
    }
}
