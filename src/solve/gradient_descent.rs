//! Plain gradient descent on all rows, with a proximal step for L1.

use super::auto::assess;
use super::fit::{Outcome, Stop, Trace};
use super::moments::top_eigenvalue;
use super::objective::{Objective, Point};
use super::penalty::shrink;
use super::problem::Problem;
use crate::error::{Result, ensure};
use crate::linalg::vector;

#[derive(Clone, Copy, Debug, Default)]
pub struct Gd {
    /// Chosen from the data if not given.
    pub learning_rate: Option<f64>,
    /// Whether to run to the iteration limit even after converging.
    pub exhaustive: bool,
}

impl Gd {
    pub(super) fn minimise(self, problem: Problem, weights: &mut [f32], trace: &mut Trace) -> Result<Outcome> {
        let mut objective = Objective::new(problem, trace.control);
        let mut point = Point::at(weights.to_vec());
        objective.evaluate(&mut point)?;
        let limit = Divergence::new(&objective, point.cost());
        let mut rate = self.learning_rate.unwrap_or_else(|| safe_rate(&problem));
        let (penalised, kinked) = (problem.penalised(), problem.loss.kinked().is_some());
        let (mut best, mut next_check) = (point.cost(), 1);
        while !trace.is_exhausted() {
            let before = point.cost();
            // At a kink a fixed step bounces for ever.
            let decay = if kinked && self.learning_rate.is_none() {
                (1.0 + trace.iterations() as f64 / 100.0).sqrt()
            } else {
                1.0
            };
            vector::add_scaled(&mut point.weights, -rate / decay, &point.gradient);
            if problem.penalty.l1 > 0.0 {
                let amount = rate / decay * problem.penalty.l1;
                point.weights[..penalised]
                    .iter_mut()
                    .for_each(|weight| *weight = shrink(f64::from(*weight), amount) as f32);
            }
            objective.evaluate(&mut point)?;
            let cost = point.cost();
            limit.check_finite(cost, rate)?;
            trace.record(cost, None);
            if self.learning_rate.is_some() || cost <= best {
                best = cost;
                weights.copy_from_slice(&point.weights);
            } else if !kinked && cost > before * (1.0 + 1e-5) {
                rate /= 2.0;
            }
            if !self.exhaustive && (before - cost).abs() <= trace.allowed(cost) && trace.iterations() >= next_check {
                let (cost, gap) = assess(problem, weights, trace)?;
                if gap.size <= trace.allowed(cost) {
                    return Ok(Outcome { cost, gap, stop: Stop::Tolerance });
                }
                next_check = trace.iterations() + 10 + trace.iterations() / 4;
            }
        }
        limit.finish(problem, weights, rate, Stop::IterationLimit, trace)
    }
}

/// One over the largest curvature that the cost can have.
fn safe_rate(problem: &Problem) -> f64 {
    let columns = problem.design.columns();
    let eigenvalue = top_eigenvalue(problem.design, problem.examples, &vec![0.0; columns], &vec![1.0; columns]);
    1.0 / (problem.loss.curvature_bound() * eigenvalue + problem.penalty.l2).max(1e-30)
}

/// Tells when a learning rate has made things worse than no training at all.
pub(super) struct Divergence {
    untrained: f64,
}

impl Divergence {
    pub fn new(objective: &Objective, start: f64) -> Self {
        let problem = objective.problem;
        let zeros = vec![0.0; problem.examples.len() * problem.outputs()];
        Self { untrained: objective.mean_loss(problem.loss, &zeros).max(start) }
    }

    pub fn check_finite(&self, cost: f64, rate: f64) -> Result<()> {
        ensure!(
            cost.is_finite(),
            Diverged,
            "training diverged: the cost overflowed at a `learning_rate` of {rate:?}; lower it or leave it out"
        );
        Ok(())
    }

    pub fn finish(&self, problem: Problem, weights: &[f32], rate: f64, stop: Stop, trace: &Trace) -> Result<Outcome> {
        let (cost, gap) = assess(problem, weights, trace)?;
        ensure!(
            cost <= 1.25 * self.untrained,
            Diverged,
            "training diverged: the cost rose from {:.4} to {cost:.4e} at a `learning_rate` of {rate:?}; lower it or leave it out",
            self.untrained
        );
        Ok(Outcome { cost, gap, stop })
    }
}
