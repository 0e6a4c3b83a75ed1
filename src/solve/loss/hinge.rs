//! The support vector machine's loss; for more than two classes, Weston and Watkins'.
//! Each violation has a multiplier in [0, 1], which is the size of its dual.

use super::margin::{Conjugate, Margins, Term};
use super::{Dual, Kinked, Loss, Tile};

pub struct Hinge(pub Margins);

impl Loss for Hinge {
    fn outputs(&self) -> usize {
        self.0.outputs
    }

    fn evaluate(&self, tile: Tile, losses: &mut [f32], slopes: &mut [f32]) {
        self.0.evaluate(tile, losses, slopes, |violation, _| Term {
            value: violation.max(0.0),
            slope: if violation > 0.0 { 1.0 } else { 0.0 },
            curvature: 0.0,
        });
    }

    fn curvature(&self, _: Tile, _: &mut [f32], _: &mut [f32]) {}

    fn curvature_bound(&self) -> f64 {
        (self.0.outputs as f64).sqrt() / f64::from(self.0.margin)
    }

    fn is_shift_invariant(&self) -> bool {
        self.0.outputs > 1
    }

    fn dual(&self) -> Option<&dyn Dual> {
        Some(self)
    }

    fn kinked(&self) -> Option<&dyn Kinked> {
        Some(self)
    }
}

impl Dual for Hinge {
    fn fenchel_gap(&self, label: u32, scores: &[f32], duals: &[f32]) -> f32 {
        let fenchel_gap = |(output, violation): (usize, f32)| violation.max(0.0) - duals[output].abs() * violation;
        self.0.violations(label, scores).map(fenchel_gap).sum()
    }

    fn ascend(&self, label: u32, scores: &[f32], q: f32, duals: &mut [f32]) {
        self.0.ascend(label, scores, q, duals, Conjugate { quadratic: 0.0, largest: 1.0 });
    }
}

impl Kinked for Hinge {
    fn smoothed<'a>(&self, duals: &'a [f32], width: f64) -> Box<dyn Loss + 'a> {
        let width = width as f32 * self.0.margin;
        Box::new(SmoothedHinge { margins: self.0, duals, width, inverse_width: 1.0 / width })
    }
}

/// The hinge with its kink replaced by a parabola, as in Huber's loss. Each violation costs
/// `max over a ∈ [0, 1] of a · violation − width (a − multiplier)² / 2`.
struct SmoothedHinge<'a> {
    margins: Margins,
    duals: &'a [f32],
    width: f32,
    inverse_width: f32,
}

impl SmoothedHinge<'_> {
    #[inline(always)]
    fn term(&self, violation: f32, index: usize) -> Term {
        let multiplier = self.duals[index].abs();
        let unclamped = multiplier + violation * self.inverse_width;
        let slope = unclamped.clamp(0.0, 1.0);
        let value = slope * violation - self.width * (slope - multiplier) * (slope - multiplier) / 2.0;
        Term { value, slope, curvature: if unclamped > 0.0 && unclamped <= 1.0 { self.inverse_width } else { 0.0 } }
    }
}

impl Loss for SmoothedHinge<'_> {
    fn outputs(&self) -> usize {
        self.margins.outputs
    }

    fn evaluate(&self, tile: Tile, losses: &mut [f32], slopes: &mut [f32]) {
        self.margins.evaluate(
            tile,
            losses,
            slopes,
            #[inline(always)]
            |violation, index| self.term(violation, index),
        );
    }

    fn curvature(&self, tile: Tile, curvatures: &mut [f32], centers: &mut [f32]) {
        self.margins.curvature(tile, curvatures, centers, |violation, index| self.term(violation, index));
    }

    fn curvature_bound(&self) -> f64 {
        f64::from(self.inverse_width) * self.margins.outputs as f64
    }

    fn is_shift_invariant(&self) -> bool {
        self.margins.outputs > 1
    }
}
