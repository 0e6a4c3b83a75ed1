//! The support vector machine's loss; for more than two classes, Weston and Watkins'.
//! Each violation has a multiplier in [0, 1], which is the size of its dual.

use super::margin::{Margins, Term};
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
        self.0
            .violations(label, scores)
            .map(|(output, violation)| violation.max(0.0) - duals[output].abs() * violation)
            .sum()
    }

    fn ascend(&self, label: u32, scores: &[f32], stiffness: f32, duals: &mut [f32]) {
        let give = 1.0 / stiffness;
        let rivals = self.0.violations(label, scores);
        // With one score a class, raising any multiplier lifts the row's own score and so eases every violation.
        let eased = match duals {
            [_] => 0.0,
            _ => {
                let wishes = rivals.clone().map(|(output, violation)| duals[output] + violation * give);
                total_change(wishes, -duals[label as usize])
            }
        };
        for (output, violation) in rivals {
            duals[output] = (duals[output].abs() + violation * give - eased).clamp(0.0, 1.0);
        }
        Margins::chain(label, duals);
    }
}

/// Solves `change = Σ clamp(wish − change, 0, 1) − before`. The two sides differ by a monotone
/// piecewise-linear function, so Newton's method inside a bracket lands on the root.
fn total_change(wishes: impl Iterator<Item = f32> + Clone, before: f32) -> f32 {
    let (mut low, mut high, mut change) = (-before, f32::INFINITY, 0.0);
    for _ in 0..40 {
        let (sum, free) = wishes.clone().map(|wish| wish - change).fold((0.0, 0.0), |(sum, free), wish| {
            (sum + wish.clamp(0.0, 1.0), free + f32::from(u8::from(wish > 0.0 && wish < 1.0)))
        });
        let excess = sum - before - change;
        if excess.abs() <= 1e-6 * (1.0 + before) {
            break;
        }
        *(if excess > 0.0 { &mut low } else { &mut high }) = change;
        let next = change + excess / (1.0 + free);
        change = if next >= low && next < high { next } else { (low + high) / 2.0 };
    }
    change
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
