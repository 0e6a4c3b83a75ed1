//! Extra curvature on the diagonal, for directions in which a hinge or a saturated loss has none.
//! It rises when steps prove too long, as in Levenberg and Marquardt's method.

use crate::error::Result;
use crate::linalg::vector;
use crate::solve::curvature::Curvature;
use crate::solve::objective::Objective;

/// A share of the typical curvature that is too small to slow any real direction.
const NEGLIGIBLE: f64 = 1e-6;

#[derive(Default)]
pub struct Damping {
    level: f64,
    /// Each column's mean square as flat weights, which makes damping independent of units.
    scales: Vec<f32>,
}

impl Damping {
    pub fn adapt(&mut self, step_length: f64) {
        if step_length < 0.1 {
            self.level = (self.level * 8.0).clamp(1e-4, 1e3);
        } else if step_length >= 1.0 {
            self.level = if self.level > NEGLIGIBLE { self.level / 8.0 } else { 0.0 };
        }
    }

    /// By how much damping may have shrunk a step's promise.
    pub fn understatement(&self) -> f64 {
        (self.level / NEGLIGIBLE).max(1.0)
    }

    /// What the L2 penalty and the damping add to the Hessian's diagonal, as flat weights.
    pub fn ridge(&mut self, objective: &mut Objective, curvature: &Curvature) -> Result<Vec<f32>> {
        let problem = objective.problem;
        let typical = if curvature.mean > 0.0 { curvature.mean } else { problem.loss.curvature_bound() };
        let share = typical * self.level.max(NEGLIGIBLE / 100.0);
        let mut ridge = vec![problem.penalty.l2 as f32; problem.parameters()];
        let (weights, biases) = ridge.split_at_mut(problem.penalised());
        biases.fill(share as f32);
        if self.level > 0.0 || problem.penalty.l2 == 0.0 {
            if self.scales.is_empty() {
                self.scales = mean_squares(objective)?;
            }
            vector::add_scaled(weights, share, &self.scales[..problem.penalised()]);
        }
        Ok(ridge)
    }
}

fn mean_squares(objective: &mut Objective) -> Result<Vec<f32>> {
    let (problem, outputs) = (objective.problem, objective.problem.outputs());
    let (_, squares) = crate::solve::moments::moments(problem.design, problem.examples, objective.control)?;
    let repeated = ndarray::Array2::from_shape_fn((squares.len(), outputs), |(column, _)| squares[column]);
    Ok(problem.design.flatten(repeated.view()))
}
