//! `l1 ‖W‖₁ + l2 ‖W‖² / 2`, on the weights and never on the bias.

use crate::linalg::vector;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Penalty {
    pub l1: f64,
    pub l2: f64,
}

impl Penalty {
    pub fn new(strength: f64, l1_ratio: f64) -> Self {
        Self { l1: strength * l1_ratio, l2: strength * (1.0 - l1_ratio) }
    }

    pub fn is_none(self) -> bool {
        self.l1 == 0.0 && self.l2 == 0.0
    }

    #[inline(always)]
    pub fn of(self, weight: f32) -> f64 {
        let weight = f64::from(weight);
        self.l1 * weight.abs() + self.l2 / 2.0 * weight * weight
    }

    pub fn value(self, weights: &[f32]) -> f64 {
        vector::sum(weights, weights, |weight, _| self.of(weight))
    }

    /// The derivative along `direction`, at `weights + step · direction`, coming from below.
    pub fn slope(self, weights: &[f32], direction: &[f32], step: f64) -> f64 {
        vector::sum(weights, direction, |weight, change| {
            let change = f64::from(change);
            let moved = f64::from(weight) + step * change;
            let side = if moved == 0.0 { -change } else { moved };
            change * (self.l1.copysign(side) + self.l2 * moved)
        })
    }
}

/// Moves `value` towards zero by `amount`, and no further. It is the proximal operator of L1.
#[inline(always)]
pub fn soft_threshold(value: f64, amount: f64) -> f64 {
    value - value.clamp(-amount, amount)
}
