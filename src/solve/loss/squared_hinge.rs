//! The square of each violation of the margin.

use super::margin::{Margins, Multipliers, Term};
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

    fn curvature(&self, tile: Tile, spread: &mut [f32], reference: &mut [f32]) {
        self.0.curvature(tile, spread, reference, term);
    }

    fn curvature_bound(&self) -> f64 {
        2.0 * self.0.outputs as f64
    }

    fn is_relative(&self) -> bool {
        self.0.outputs > 1
    }

    fn dual(&self) -> Option<&dyn Dual> {
        Some(self)
    }
}

impl Dual for SquaredHinge {
    fn mismatch(&self, label: u32, scores: &[f32], duals: &[f32]) -> f32 {
        // Written so that nothing cancels.
        let mismatch = |(output, violation): (usize, f32)| {
            let multiplier = duals[output].abs();
            (violation.max(0.0) - multiplier / 2.0).powi(2) - multiplier * violation.min(0.0)
        };
        self.0.violations(label, scores).map(mismatch).sum()
    }

    fn ascend(&self, label: u32, scores: &[f32], stiffness: f32, duals: &mut [f32]) {
        self.0.ascend(label, scores, stiffness, duals, Multipliers { price: 0.5, largest: f32::INFINITY });
    }
}
