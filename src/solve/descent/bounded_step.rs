//! Keeps a quasi-Newton step within the sign constraints, by solving the quadratic model's dual.
//!
//! With an inverse Hessian `H` and Lagrange multipliers `μ`, the best step is `−H (gradient − μ)`. The multipliers
//! minimise a small quadratic whose matrix is the part of `H` among the constrained weights. That part is kept as an
//! explicit matrix, and follows each BFGS update of `H`.

use faer::Mat;
use rayon::prelude::*;

use super::coordinate_descent::Subproblem;
use super::gram::Gram;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::vector;
use crate::memory;
use crate::solve::constraints::SignConstraint;
use crate::solve::objective::Point;

pub struct BoundedStep {
    constraints: Vec<SignConstraint>,
    /// `H` among the constrained weights.
    inverse_hessian: Mat<f64>,
    /// Those of the last step. Only their change is solved for, so that rounding fades as they settle.
    multipliers: Vec<f64>,
}

impl BoundedStep {
    /// `multiply` replaces a vector as long as the weights by `H` times it.
    pub fn new(constraints: Vec<SignConstraint>, point: &Point, multiply: impl Fn(&mut [f32]) + Sync) -> Self {
        let column = |constraint: &SignConstraint| {
            let mut unit = memory::filled(0.0, point.weights.len());
            unit[constraint.position] = 1.0;
            multiply(&mut unit);
            gather(&constraints, &unit)
        };
        let columns: Vec<Vec<f64>> = constraints.par_iter().map(column).collect();
        let first_multiplier = |&constraint: &SignConstraint| {
            let slope = point.gradient[constraint.position];
            if point.weights[constraint.position] == 0.0 && constraint.blocks(slope) { slope.into() } else { 0.0 }
        };
        Self {
            inverse_hessian: Mat::from_fn(columns.len(), columns.len(), |i, j| columns[j][i]),
            multipliers: constraints.iter().map(first_multiplier).collect(),
            constraints,
        }
    }

    /// Follows the BFGS update by a `step` and its `gradient_change`. `product` is `H` times the latter, before it.
    pub fn update(&mut self, step: &[f32], gradient_change: &[f32], product: &[f32]) {
        let rho = 1.0 / vector::dot(step, gradient_change);
        let step_factor = rho * (1.0 + rho * vector::dot(gradient_change, product));
        let (step, product) = (gather(&self.constraints, step), gather(&self.constraints, product));
        for j in 0..step.len() {
            let (of_step, of_product) = (step_factor * step[j] - rho * product[j], -rho * step[j]);
            for ((entry, step), product) in self.inverse_hessian.col_as_slice_mut(j).iter_mut().zip(&step).zip(&product)
            {
                *entry += of_step * step + of_product * product;
            }
        }
    }

    /// Writes into `step` the model's minimum within the constraints.
    pub fn solve(
        &mut self,
        point: &Point,
        multiply: impl Fn(&mut [f32]),
        control: &Control,
        step: &mut [f32],
    ) -> Result<()> {
        self.step_at_multipliers(point, &multiply, step);
        let (weights, changes) = (gather(&self.constraints, &point.weights), gather(&self.constraints, step));
        let mut dual = Subproblem {
            weights: std::mem::take(&mut self.multipliers),
            gradient: weights.iter().zip(changes).map(|(weight, change)| weight + change).collect(),
            l1: vec![0.0; weights.len()],
            signs: self.constraints.iter().map(|constraint| constraint.sign.into()).collect(),
            has_all_violators: true,
            has_momentum: true,
            control,
        };
        dual.solve(&mut Gram::new(self.inverse_hessian.as_ref(), &vec![0.0; weights.len()]))?;
        self.multipliers = dual.weights;
        self.step_at_multipliers(point, &multiply, step);
        Ok(())
    }

    fn step_at_multipliers(&self, point: &Point, multiply: impl Fn(&mut [f32]), step: &mut [f32]) {
        vector::update(step, &point.gradient, |_, gradient| -gradient);
        for (constraint, &multiplier) in self.constraints.iter().zip(&self.multipliers) {
            step[constraint.position] += multiplier as f32;
        }
        multiply(step);
    }

    /// Makes up for rounding, so that a weight that should land on its bound does so exactly, and none passes it.
    pub fn snap(&self, weights: &[f32], step: &mut [f32]) {
        for (&SignConstraint { position, sign }, &multiplier) in self.constraints.iter().zip(&self.multipliers) {
            if multiplier != 0.0 || sign * (weights[position] + step[position]) < 0.0 {
                step[position] = -weights[position];
            }
        }
    }
}

fn gather(constraints: &[SignConstraint], flat: &[f32]) -> Vec<f64> {
    constraints.iter().map(|constraint| flat[constraint.position].into()).collect()
}
