//! The square of each violation of the margin.

use super::margin::{Margins, Term};
use super::{Loss, Tile};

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
}
