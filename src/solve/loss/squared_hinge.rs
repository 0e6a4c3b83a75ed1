//! The square of each violation of the margin.

use super::margin::{Conjugate, Margins, Term};
use super::{Dual, Loss, Tile};

pub struct SquaredHinge(pub Margins);

#[inline(always)]
fn term(violation: f32, _: usize) -> Term {
    let excess = violation.max(0.0);
    Term { value: excess * excess, slope: 2.0 * excess, curvature: if violation > 0.0 { 2.0 } else { 0.0 } }
}

impl Loss for SquaredHinge {
    fn outputs(&self) -> usize {
        self.0.outputs
    }

    fn evaluate(&self, tile: Tile, losses: &mut [f32], slopes: &mut [f32]) {
        self.0.evaluate(tile, losses, slopes, term);
    }

    fn curvature(&self, tile: Tile, curvatures: &mut [f32], centers: &mut [f32]) {
        self.0.curvature(tile, curvatures, centers, term);
    }

    fn curvature_bound(&self) -> f64 {
        2.0 * self.0.outputs as f64
    }

    fn is_shift_invariant(&self) -> bool {
        self.0.outputs > 1
    }

    fn dual(&self) -> Option<&dyn Dual> {
        Some(self)
    }
}

impl Dual for SquaredHinge {
    fn fenchel_gap(&self, label: u32, scores: &[f32], duals: &[f32]) -> f32 {
        // This form has no terms that cancel, so it keeps its digits near zero.
        let fenchel_gap = |(output, violation): (usize, f32)| {
            let multiplier = duals[output].abs();
            (violation.max(0.0) - multiplier / 2.0).powi(2) - multiplier * violation.min(0.0)
        };
        self.0.violations(label, scores).map(fenchel_gap).sum()
    }

    fn ascend(&self, label: u32, scores: &[f32], q: f32, duals: &mut [f32]) {
        self.0.ascend(label, scores, q, duals, Conjugate { quadratic: 0.5, largest: f32::INFINITY });
    }
}
