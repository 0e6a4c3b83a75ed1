//! Levenberg–Marquardt damping: extra curvature on the Hessian's diagonal, for directions in which a hinge or a
//! saturated loss has none. It rises when the line search has to cut steps short, and falls when whole steps succeed.

use crate::error::Result;
use crate::linalg::vector;
use crate::memory;
use crate::solve::curvature::Curvature;
use crate::solve::moments::moments;
use crate::solve::objective::Objective;

/// A step that is cut to less than this length shows that the model lacks curvature.
const SHORT_STEP: f64 = 0.1;
/// The level rises and falls by this factor, which is about what a short step was cut by.
const LEVEL_FACTOR: f64 = 8.0;
/// Damping starts at this level, because a lower one would take several failed steps to have any effect.
const FIRST_LEVEL: f64 = 1e-4;
/// At this level a step is already a short step of gradient descent.
const MAX_LEVEL: f64 = 1e3;
/// This level is too low to slow any real direction, so below it damping is switched off.
const NEGLIGIBLE_LEVEL: f64 = 1e-6;
/// Weights with no L2 penalty always get this level, which keeps the Hessian invertible.
const MIN_LEVEL: f64 = NEGLIGIBLE_LEVEL / 100.0;

#[derive(Default)]
pub struct Damping {
    /// The extra curvature, as a share of the loss's mean curvature.
    level: f64,
    /// The extra curvature itself, as it was last added.
    added: f64,
    /// Each column's mean square, laid out as flat weights. It makes damping independent of the columns' units.
    mean_squares: Vec<f32>,
}

impl Damping {
    /// Adjusts the level to the length that the line search chose, where 1 is the whole step.
    pub fn adapt(&mut self, step_length: f64) {
        if step_length < SHORT_STEP {
            self.raise();
        } else if step_length >= 1.0 {
            self.level = if self.level > NEGLIGIBLE_LEVEL { self.level / LEVEL_FACTOR } else { 0.0 };
        }
    }

    /// Returns false if the level was already the highest.
    pub fn raise(&mut self) -> bool {
        let raised = (self.level * LEVEL_FACTOR).clamp(FIRST_LEVEL, MAX_LEVEL);
        std::mem::replace(&mut self.level, raised) < raised
    }

    /// The largest factor by which damping may have shrunk a step's predicted decrease.
    pub fn shrinkage_bound(&self) -> f64 {
        (self.level / NEGLIGIBLE_LEVEL).max(1.0)
    }

    /// `weightsᵀ D weights`, where `D` is the diagonal that damping last added to the Hessian.
    pub fn quadratic_form(&self, weights: &[f32]) -> f64 {
        if self.mean_squares.is_empty() {
            return 0.0;
        }
        let term = |weight: f32, mean_square: f32| f64::from(weight).powi(2) * f64::from(mean_square);
        self.added * vector::sum(weights, &self.mean_squares, term)
    }

    /// What the L2 penalty and the damping add to the Hessian's diagonal, laid out as flat weights.
    pub fn ridge(&mut self, objective: &mut Objective, curvature: &Curvature) -> Result<Vec<f32>> {
        let problem = objective.problem;
        let typical_curvature = if curvature.mean > 0.0 { curvature.mean } else { problem.loss.curvature_bound() };
        // A bounded step needs the inverse itself to be accurate.
        let floor = if problem.is_constrained() { NEGLIGIBLE_LEVEL } else { MIN_LEVEL };
        self.added = typical_curvature * self.level.max(floor);
        let mut ridge = memory::filled(problem.penalty.l2 as f32, problem.parameters());
        let (weights, biases) = ridge.split_at_mut(problem.penalised());
        biases.fill(self.added as f32);
        if self.level > 0.0 || problem.penalty.l2 == 0.0 {
            if self.mean_squares.is_empty() {
                self.mean_squares = mean_squares(objective)?;
            }
            vector::add_scaled(weights, self.added, &self.mean_squares[..problem.penalised()]);
        }
        Ok(ridge)
    }
}

fn mean_squares(objective: &Objective) -> Result<Vec<f32>> {
    let problem = objective.problem;
    let (_, squares) = moments(problem.design, problem.examples, objective.control)?;
    let repeated = ndarray::Array2::from_shape_fn((squares.len(), problem.outputs()), |(column, _)| squares[column]);
    Ok(problem.design.flatten(repeated.view()))
}
