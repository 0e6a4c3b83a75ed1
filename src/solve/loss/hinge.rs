//! The support vector machine's loss; for more than two classes, Weston and Watkins'.
//! Each violation has a multiplier in [0, 1], which is the size of its dual.

use super::margin::{Margins, Multipliers, Term};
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

    fn is_relative(&self) -> bool {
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
    fn mismatch(&self, label: u32, scores: &[f32], duals: &[f32]) -> f32 {
        let mismatch = |(output, violation): (usize, f32)| violation.max(0.0) - duals[output].abs() * violation;
        self.0.violations(label, scores).map(mismatch).sum()
    }

    fn ascend(&self, label: u32, scores: &[f32], stiffness: f32, duals: &mut [f32]) {
        self.0.ascend(label, scores, stiffness, duals, Multipliers { price: 0.0, largest: 1.0 });
    }
}

impl Kinked for Hinge {
    fn rounded<'a>(&self, duals: &'a [f32], width: f64) -> Box<dyn Loss + 'a> {
        let width = width as f32 * self.0.margin;
        Box::new(Rounded { margins: self.0, duals, width, steepness: 1.0 / width })
    }
}

/// `max over a ∈ [0, 1] of a · violation − width (a − multiplier)² / 2`.
struct Rounded<'a> {
    margins: Margins,
    duals: &'a [f32],
    width: f32,
    steepness: f32,
}

impl Rounded<'_> {
    #[inline(always)]
    fn term(&self, violation: f32, place: usize) -> Term {
        let multiplier = self.duals[place].abs();
        let wish = multiplier + violation * self.steepness;
        let slope = wish.clamp(0.0, 1.0);
        let value = slope * violation - self.width * (slope - multiplier) * (slope - multiplier) / 2.0;
        Term { value, slope, curvature: if wish > 0.0 && wish <= 1.0 { self.steepness } else { 0.0 } }
    }
}

impl Loss for Rounded<'_> {
    fn outputs(&self) -> usize {
        self.margins.outputs
    }

    fn evaluate(&self, tile: Tile, losses: &mut [f32], slopes: &mut [f32]) {
        self.margins.evaluate(
            tile,
            losses,
            slopes,
            #[inline(always)]
            |violation, place| self.term(violation, place),
        );
    }

    fn curvature(&self, tile: Tile, spread: &mut [f32], reference: &mut [f32]) {
        self.margins.curvature(tile, spread, reference, |violation, place| self.term(violation, place));
    }

    fn curvature_bound(&self) -> f64 {
        f64::from(self.steepness) * self.margins.outputs as f64
    }

    fn is_relative(&self) -> bool {
        self.margins.outputs > 1
    }
}
