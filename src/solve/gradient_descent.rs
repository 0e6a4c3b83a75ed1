//! Plain gradient descent on all rows, with a proximal step for L1: the `gd` solver. With a given learning rate it is
//! the textbook algorithm, step for step. It has no measure of its own distance from the minimum, so it asks `auto`'s.

use super::auto::assess;
use super::fit::{Stop, Termination, Trace};
use super::moments::top_eigenvalue;
use super::objective::{Objective, Point};
use super::penalty::soft_threshold;
use super::problem::{Problem, TINY};
use crate::error::{Result, ensure};
use crate::linalg::vector;
use crate::memory;

/// Under the hinge a chosen rate falls with the root of the iterations, as subgradient descent needs, but only
/// noticeably after this many.
const DECAY_ITERATIONS: f64 = 100.0;
/// A rise of the cost by this share is more than rounding, and shows that a chosen rate is too high.
const REAL_INCREASE: f64 = 1e-5;
/// Measuring the gap costs several iterations, so at least this many lie between two measurements.
const MIN_CHECK_INTERVAL: usize = 10;
/// The interval also grows by one for this many iterations so far, which bounds the share that is wasted.
const CHECK_INTERVAL_DIVISOR: usize = 4;
/// Training has diverged if it ends at this many times the untrained cost. Noisy steps alone stay below it.
const DIVERGED_COST_RATIO: f64 = 1.25;

#[derive(Clone, Copy, Debug, Default)]
pub struct Gd {
    /// It is chosen from the data if not given.
    pub learning_rate: Option<f64>,
    /// Whether to run to the iteration limit even after converging.
    pub exhaustive: bool,
}

impl Gd {
    pub(super) fn minimise(self, problem: Problem, weights: &mut [f32], trace: &mut Trace) -> Result<Termination> {
        let mut objective = Objective::new(problem, trace.control);
        let mut point = Point::at(memory::cloned(weights));
        objective.evaluate(&mut point)?;
        let divergence = DivergenceCheck::new(&objective, point.cost());
        let is_kinked = problem.loss.kinked().is_some();
        let mut rate = self.learning_rate.unwrap_or_else(|| safe_rate(&problem));
        let mut best_cost = point.cost();
        let mut next_check = 1;
        while !trace.is_exhausted() {
            let before = point.cost();
            // At a kink a fixed step bounces for ever.
            let decays = is_kinked && self.learning_rate.is_none();
            let decay = if decays { (1.0 + trace.iterations() as f64 / DECAY_ITERATIONS).sqrt() } else { 1.0 };
            proximal_gradient_step(&problem, &mut point, rate / decay);
            objective.evaluate(&mut point)?;
            let cost = point.cost();
            divergence.check_finite(cost, rate)?;
            trace.record(cost, None);
            if self.learning_rate.is_some() || cost <= best_cost {
                best_cost = cost;
                weights.copy_from_slice(&point.weights);
            } else if !is_kinked && cost > before * (1.0 + REAL_INCREASE) {
                rate /= 2.0;
            }
            let is_settling = (before - cost).abs() <= trace.allowed_gap(cost);
            if !self.exhaustive && is_settling && trace.iterations() >= next_check {
                let (cost, gap) = assess(problem, weights, trace)?;
                if gap.size <= trace.allowed_gap(cost) {
                    return Ok(Termination { cost, gap, stop: Stop::Tolerance });
                }
                next_check = trace.iterations() + MIN_CHECK_INTERVAL + trace.iterations() / CHECK_INTERVAL_DIVISOR;
            }
        }
        divergence.finish(problem, weights, rate, Stop::IterationLimit, trace)
    }
}

fn proximal_gradient_step(problem: &Problem, point: &mut Point, rate: f64) {
    vector::add_scaled(&mut point.weights, -rate, &point.gradient);
    if problem.penalty.l1 > 0.0 {
        for weight in &mut point.weights[..problem.penalised()] {
            *weight = soft_threshold(f64::from(*weight), rate * problem.penalty.l1) as f32;
        }
    }
}

/// One over the largest curvature that the cost can have.
fn safe_rate(problem: &Problem) -> f64 {
    let columns = problem.design.columns();
    let eigenvalue =
        top_eigenvalue(problem.design, problem.examples, &memory::filled(0.0, columns), &memory::filled(1.0, columns));
    1.0 / (problem.loss.curvature_bound() * eigenvalue + problem.penalty.l2).max(TINY)
}

/// Tells when a learning rate has made things worse than no training at all.
pub(super) struct DivergenceCheck {
    untrained_cost: f64,
}

impl DivergenceCheck {
    pub fn new(objective: &Objective, start: f64) -> Self {
        let problem = objective.problem;
        let zeros = memory::filled(0.0, problem.examples.len() * problem.outputs());
        Self { untrained_cost: objective.mean_loss(problem.loss, &zeros).max(start) }
    }

    pub fn check_finite(&self, cost: f64, rate: f64) -> Result<()> {
        ensure!(
            cost.is_finite(),
            Diverged,
            "training diverged: the cost overflowed at a `learning_rate` of {rate:?}; lower it or leave it out"
        );
        Ok(())
    }

    /// Measures the cost and the gap at the final weights, and fails if training made them worse.
    pub fn finish(
        &self,
        problem: Problem,
        weights: &[f32],
        rate: f64,
        stop: Stop,
        trace: &Trace,
    ) -> Result<Termination> {
        let (cost, gap) = assess(problem, weights, trace)?;
        ensure!(
            cost <= DIVERGED_COST_RATIO * self.untrained_cost,
            Diverged,
            "training diverged: the cost rose from {:.4} to {cost:.4e} at a `learning_rate` of {rate:?}; lower it or leave it out",
            self.untrained_cost
        );
        Ok(Termination { cost, gap, stop })
    }
}
