//! Second-order descent on a smooth loss, which does most of the `auto` solver's work.
//!
//! Each iteration has two halves. [`Descent::compute_step`] minimises a quadratic model of the cost around the
//! present point, and [`Descent::take_step`] moves along the result with a [`line_search`]. The penalty decides
//! which model is used:
//!
//! - Without L1 it is [`quasi_newton`]: L-BFGS, whose first guess at the inverse Hessian is a [`preconditioner`]
//!   with the shape that [`block_layout`] finds affordable. Under sign constraints it takes a [`bounded_step`].
//! - With L1 it is [`proximal_newton`]: [`coordinate_descent`] on a Newton model plus the L1 term. The Hessian is
//!   a [`gram`] matrix for a few weights, and an [`implicit_hessian`] for many.
//!
//! Either is a [`step_model`]. Both add [`damping`] to the Hessian when steps prove too long. [`Descent::minimise`]
//! repeats the two halves until a stopping rule holds. The method of multipliers and the start on a sample call the
//! halves themselves, because they have stopping rules of their own.

mod block_layout;
mod bounded_step;
mod coordinate_descent;
mod damping;
mod gram;
mod implicit_hessian;
mod line_search;
mod preconditioner;
mod proximal_newton;
mod quadratic;
mod quasi_newton;
mod step_model;

use self::damping::Damping;
pub use self::preconditioner::Preconditioner;
use self::proximal_newton::ProximalNewton;
use self::quasi_newton::QuasiNewton;
use self::step_model::{Accuracy, HessianBudget, StepModel};
use super::bound::lower_bound;
use super::fit::{Gap, Stop, Termination, Trace, ZERO_COST};
use super::objective::{Objective, Point, ensure_length};
use super::problem::Problem;
use super::stall::StallDetector;
use crate::error::Result;
use crate::linalg::vector;

/// The estimated gap is this many times the predicted decrease, because a quadratic model is only local.
pub const SAFETY_FACTOR: f64 = 4.0;
/// Below this share of the cost, rounding keeps a duality gap from following an estimated gap down.
pub const SMALLEST_PROVABLE_GAP: f64 = 1e-9;
/// A predicted decrease below this share of the cost is lost in the rounding of `f64` sums.
const NEGLIGIBLE_DECREASE: f64 = 1e-14;
/// Under an approximate model, the gap is estimated from the gains of one step in this many, the latest ones.
const RECENT_STEPS_DIVISOR: usize = 4;
/// Fewer steps than this say too little about the rate of progress.
const MIN_RECENT_STEPS: usize = 6;
/// A point near the minimum is taken to be within this share of its own size from it. A point that is farther shows
/// itself by the progress that keeps coming.
const NEAR_DISTANCE: f64 = 0.01;

pub struct Descent {
    model: Box<dyn StepModel>,
    damping: Damping,
    budget: HessianBudget,
    /// The change of the flat weights that was last computed.
    step: Vec<f32>,
    /// What the step would gain if the loss were linear. For a Newton step this is twice the expected gain.
    predicted_decrease: f64,
    /// The predicted decrease of each step taken, times its length.
    gains: Vec<f64>,
    /// The line search's buffers, which are kept between steps.
    trial: Point,
}

impl Descent {
    pub fn new(problem: &Problem) -> Self {
        let model: Box<dyn StepModel> = match problem.penalty.l1 > 0.0 {
            true => Box::new(ProximalNewton::default()),
            false => Box::new(QuasiNewton::default()),
        };
        Self {
            model,
            damping: Damping::default(),
            budget: HessianBudget::USUAL,
            step: Vec::new(),
            predicted_decrease: 0.0,
            gains: Vec::new(),
            trial: Point::default(),
        }
    }

    /// Lets the Hessian cost more from now on, in proportion to the steps that have been taken.
    pub fn raise_hessian_budget(&mut self) {
        self.budget = HessianBudget::after(self.gains.len());
    }

    /// Computes the next step from `point`, and returns an estimate of how far its cost is above the minimum.
    pub fn compute_step(&mut self, objective: &mut Objective, point: &Point) -> Result<f64> {
        ensure_length(&mut self.step, point.weights.len());
        let accuracy = self.model.propose(objective, point, &mut self.damping, self.budget, &mut self.step)?;
        self.predicted_decrease = predicted_decrease(&objective.problem, point, &self.step);
        // An approximate model can miss flat directions, which show as progress that keeps coming.
        let recent_gain = if accuracy == Accuracy::Approximate { self.recent_gain(point) } else { 0.0 };
        Ok(SAFETY_FACTOR * self.predicted_decrease.abs().max(recent_gain) * self.damping.shrinkage_bound())
    }

    /// Another estimate of the gap, for a `point` that is known to be near the minimum. It is the tighter one under
    /// lasting damping, which a smoothed hinge needs. A damped step gains about `gap² / distance²`, where the distance to
    /// the minimum is measured in the damping's norm. So the gap is about `distance · √decrease`.
    pub fn gap_near_minimum(&self, point: &Point) -> f64 {
        let hidden_by_damping =
            NEAR_DISTANCE * (self.predicted_decrease.abs() * self.damping.quadratic_form(&point.weights)).sqrt();
        SAFETY_FACTOR * self.predicted_decrease.abs().max(self.recent_gain(point)).max(hidden_by_damping)
    }

    /// What the computed step would gain if the loss were linear.
    pub fn predicted_decrease(&self) -> f64 {
        self.predicted_decrease
    }

    /// What the latest steps gained together. It is infinite while there are too few to tell.
    fn recent_gain(&self, point: &Point) -> f64 {
        let window = (self.gains.len() / RECENT_STEPS_DIVISOR).max(MIN_RECENT_STEPS);
        match self.gains.len().checked_sub(window) {
            Some(start) => self.gains[start..].iter().sum(),
            None if self.is_stationary(point) => 0.0,
            None => f64::INFINITY,
        }
    }

    fn is_stationary(&self, point: &Point) -> bool {
        self.predicted_decrease.abs() <= NEGLIGIBLE_DECREASE * point.cost().abs()
    }

    /// Moves `point` along the computed step. If the line search fails, the model is reset and tried again.
    /// Returns false when nothing more can be gained.
    pub fn take_step(&mut self, objective: &mut Objective, point: &mut Point) -> Result<bool> {
        while !self.is_stationary(point) {
            let found =
                line_search::search(objective, point, &mut self.step, self.predicted_decrease, &mut self.trial)?;
            if let Some(length) = found {
                self.model.record_step(point, &self.trial);
                std::mem::swap(point, &mut self.trial);
                self.damping.adapt(length);
                self.gains.push(self.predicted_decrease * length);
                return Ok(true);
            }
            // A bounded step is found from the inverse Hessian, which rounding spoils where columns are collinear.
            let may_differ = self.model.reset() || (objective.problem.is_constrained() && self.damping.raise());
            if !may_differ {
                break;
            }
            self.compute_step(objective, point)?;
        }
        Ok(false)
    }

    /// Descends from `point`, which must be evaluated, until the trace's tolerance or limit is met.
    /// A duality gap is preferred. An estimated gap ends the descent only where no duality gap can.
    pub fn minimise(&mut self, objective: &mut Objective, point: &mut Point, trace: &mut Trace) -> Result<Termination> {
        let problem = objective.problem;
        let is_unpenalised = problem.penalty.is_none();
        let mut stall = StallDetector::default();
        loop {
            let cost = point.cost();
            let allowed_gap = trace.allowed_gap(cost);
            let duality_gap = Gap::above(lower_bound(&problem, point, point.loss, trace.needed_bound(cost)), cost);
            let end = |gap, stop| Ok(Termination { cost, gap, stop });
            if duality_gap.size <= allowed_gap {
                return end(duality_gap, Stop::Tolerance);
            }
            if is_unpenalised && cost <= ZERO_COST {
                return match problem.loss.is_likelihood() {
                    true => end(duality_gap, Stop::Separable),
                    false => end(duality_gap.or_estimate(0.0), Stop::Tolerance),
                };
            }

            let estimate = self.compute_step(objective, point)?;
            let gap = duality_gap.or_estimate(estimate);
            if trace.rough && self.predicted_decrease.abs() <= allowed_gap && !trace.is_exhausted() {
                // A step this small needs no line search, and takes most of what is left.
                vector::add_scaled(&mut point.weights, 1.0, &self.step);
                point.scores.clear();
                return end(gap, Stop::Tolerance);
            }
            if estimate <= allowed_gap && (is_unpenalised || estimate <= SMALLEST_PROVABLE_GAP * cost) {
                return end(gap, Stop::Tolerance);
            }
            if trace.is_exhausted() {
                let reported = if is_unpenalised || estimate <= allowed_gap { gap } else { duality_gap };
                return end(reported, Stop::IterationLimit);
            }
            if stall.is_stalled(cost, self.predicted_decrease) || !self.take_step(objective, point)? {
                return end(gap, Stop::Precision);
            }
            trace.record(point.cost(), Some(gap));
        }
    }
}

/// `−gradient · step`, less what the step adds to the L1 penalty.
fn predicted_decrease(problem: &Problem, point: &Point, step: &[f32]) -> f64 {
    let smooth = -vector::dot(&point.gradient, step);
    if problem.penalty.l1 == 0.0 {
        return smooth;
    }
    let penalised = problem.penalised();
    let growth = |weight: f32, change: f32| (f64::from(weight) + f64::from(change)).abs() - f64::from(weight.abs());
    smooth - problem.penalty.l1 * vector::sum(&point.weights[..penalised], &step[..penalised], growth)
}
