//! What the descent asks of a quadratic model of the cost. L-BFGS and the proximal Newton method each provide one.

use super::damping::Damping;
use crate::error::Result;
use crate::solve::objective::{Objective, Point};

/// How far a step's predicted decrease can be trusted as a measure of the distance from the minimum.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Accuracy {
    /// The step is close to the true Newton step.
    NearNewton,
    /// The model leaves out part of the Hessian or of the weights, or was not fully minimised.
    Approximate,
}

impl Accuracy {
    pub fn near_newton_if(condition: bool) -> Self {
        if condition { Self::NearNewton } else { Self::Approximate }
    }
}

/// The budget grows by its first size every this many steps, so it stays a fixed share of the work so far.
const STEPS_PER_BUDGET: f64 = 8.0;
/// The budget grows no further than this, which bounds the memory that the Hessian takes.
const MAX_BUDGET: f64 = 20.0;
/// Work that may be repeated at every step grows no further than this.
const MAX_STEP_BUDGET: f64 = 4.0;

/// How many times the usual work a model may spend on its Hessian. The usual work suits a fit of a few dozen steps.
/// The method of multipliers can take hundreds, and then a better Hessian pays.
#[derive(Clone, Copy)]
pub struct HessianBudget(f64);

impl HessianBudget {
    pub const USUAL: Self = Self(1.0);

    /// The budget for a fit that has already taken `steps` steps.
    pub fn after(steps: usize) -> Self {
        Self((steps as f64 / STEPS_PER_BUDGET).clamp(1.0, MAX_BUDGET))
    }

    pub fn factor(self) -> f64 {
        self.0
    }

    /// The factor for work that may be repeated at every step.
    pub fn per_step(self) -> f64 {
        self.0.min(MAX_STEP_BUDGET)
    }
}

pub trait StepModel: Send {
    /// Writes into `step` the change of the flat weights that leads from `point` to the model's minimum.
    fn propose(
        &mut self,
        objective: &mut Objective,
        point: &Point,
        damping: &mut Damping,
        budget: HessianBudget,
        step: &mut [f32],
    ) -> Result<Accuracy>;

    /// Learns from a step that was taken.
    fn record_step(&mut self, _before: &Point, _after: &Point) {}

    /// Drops what may have caused a failed step. Returns whether the next proposal could differ for that.
    fn reset(&mut self) -> bool;
}
