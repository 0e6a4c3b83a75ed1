//! Weights that are held to one sign, which is how a curve is kept monotone.

use std::borrow::Cow;

use super::problem::Problem;

/// `sign · weights[position]` may not be negative.
#[derive(Clone, Copy)]
pub struct SignConstraint {
    pub position: usize,
    pub sign: f32,
}

impl SignConstraint {
    /// The nearest value to `weight` that is allowed.
    pub fn project(self, weight: f32) -> f32 {
        if self.sign * weight < 0.0 { 0.0 } else { weight }
    }

    /// Whether going down this slope would take a weight of zero out of bounds.
    pub fn blocks(self, slope: f32) -> bool {
        self.sign * slope > 0.0
    }
}

impl Problem<'_> {
    pub fn is_constrained(&self) -> bool {
        !self.design.nonnegative_columns().is_empty()
    }

    pub(super) fn constraints(&self) -> impl Iterator<Item = SignConstraint> {
        let outputs = self.outputs();
        self.design.nonnegative_columns().iter().flat_map(move |&column| {
            (0..outputs).map(move |output| SignConstraint {
                position: self.design.position(column, output, outputs),
                sign: self.design.sign_of_output(output, outputs),
            })
        })
    }

    /// The gradient without the parts that push a weight of zero against its bound. It is zero at the minimum.
    pub(super) fn projected_gradient<'g>(&self, weights: &[f32], gradient: &'g [f32]) -> Cow<'g, [f32]> {
        let mut projected = Cow::from(gradient);
        for constraint @ SignConstraint { position, .. } in self.constraints() {
            if weights[position] == 0.0 && constraint.blocks(gradient[position]) {
                projected.to_mut()[position] = 0.0;
            }
        }
        projected
    }
}
