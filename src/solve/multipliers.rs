//! The method of multipliers, or augmented Lagrangian method: a kinked loss as a series of smooth problems.
//!
//! Each *round* smooths the kinks over some width, centred by the present duals, and descends on that smooth
//! problem. Its slopes then become the next duals. The duality gap has two parts:
//!
//! - The *Fenchel gap* says how far those slopes are from being slopes of the true loss. Updating the duals closes it.
//! - The *residual* says how far the weights are from minimising the smooth problem. Descent closes it.
//!
//! A round ends only when the residual is the smaller part. Duals that are taken earlier carry the residual, divided
//! by the width, into the next round, and the method then wanders instead of converging. A narrower width moves the
//! duals faster but makes the smooth problems harder, so it is narrowed only while they are easy.

use std::ops::ControlFlow;

use super::bound::lower_bound;
use super::collinearity::check_estimate;
use super::descent::{Descent, SMALLEST_PROVABLE_GAP};
use super::fit::{Gap, Stop, Termination, Trace, ZERO_COST};
use super::loss::Kinked;
use super::objective::{Objective, Point};
use super::penalty::{Penalty, soft_threshold};
use super::problem::Problem;
use super::stall::StallDetector;
use crate::error::Result;
use crate::linalg::vector;
use crate::memory;

/// The first round smooths over the whole margin, which gives most rows some curvature.
pub const FIRST_WIDTH: f64 = 1.0;
/// A narrower width than this drowns in the error of `f32` scores.
const MIN_WIDTH: f64 = 1e-3;
/// The width shrinks by this factor at a time. A larger change would leave the last round's Hessian useless.
const NARROWING: f64 = 0.4;
/// A round that leaves more than this share of the last one's Fenchel gap is slow, and calls for a narrower width.
const SLOW_ROUND: f64 = 0.3;
/// A round of at most this many steps is easy. Narrowing after a longer one costs more steps than it saves rounds.
const EASY_STEPS: usize = 10;
/// A round goes on while a step may gain more than this share of the Fenchel gap. The residual leaves out the biases,
/// and this covers them.
const ROUND_DECREASE: f64 = 0.02;
/// Under a very weak penalty the residual is far too cautious. So a round also ends once the descent's own estimate
/// of what is left is below this share of the Fenchel gap.
const ROUND_ESTIMATE: f64 = 0.01;
/// The residual takes the L2 penalty as at least about this share of the cost, so that it stays finite without one.
const MIN_PENALTY_SHARE: f64 = 1e-4;
/// The duals are good enough when the Fenchel gap is below this share of the allowed gap. The rest is the residual's.
const FINAL_FENCHEL_GAP: f64 = 1.0 / 3.0;
/// An estimated gap counts the Fenchel gap this many times, since it is measured short of the smooth minimum.
const FENCHEL_SAFETY_FACTOR: f64 = 2.0;
/// Where no proof is to be had, the descent's estimate ends the fit once it is below this share of the allowed gap.
/// The margin is for the flat directions that an estimate can miss.
const UNPROVEN_ESTIMATE: f64 = 0.2;
/// When the descent expects less than this share of the allowed gap, no duality gap is worth waiting for.
const NEGLIGIBLE_ESTIMATE: f64 = 1e-4;

/// Minimises from `weights` and `duals`, which hold every row of the design.
/// Leaves the best weights found in `weights`.
pub fn minimise(
    problem: Problem,
    kinked: &dyn Kinked,
    weights: &mut [f32],
    mut duals: Vec<f32>,
    trace: &mut Trace,
) -> Result<Termination> {
    let mut solver = Multipliers {
        problem,
        kinked,
        point: Point::at(memory::cloned(weights)),
        descent: Descent::new(&problem),
        best_weights: weights,
        best_cost: f64::INFINITY,
        best_bound: 0.0,
        round_stall: StallDetector::default(),
    };
    let mut width = FIRST_WIDTH;
    let mut last_fenchel_gap = f64::INFINITY;
    loop {
        let smoothed = kinked.smoothed(&duals, width);
        let smooth = Problem { loss: &*smoothed, ..problem };
        let round = match solver.run_round(smooth, trace)? {
            ControlFlow::Break(termination) => return Ok(termination),
            ControlFlow::Continue(round) => round,
        };
        let next = slopes_by_row(&smooth, &solver.point);
        drop(smoothed);
        duals = next;
        width = round.next_width(width, last_fenchel_gap);
        last_fenchel_gap = round.fenchel_gap;
    }
}

/// How a round ended, if the fit goes on.
struct Round {
    fenchel_gap: f64,
    steps: usize,
    /// Whether the Fenchel gap alone keeps the fit from its tolerance.
    needs_better_duals: bool,
}

impl Round {
    fn next_width(&self, width: f64, last_fenchel_gap: f64) -> f64 {
        let is_slow = self.needs_better_duals && self.fenchel_gap > SLOW_ROUND * last_fenchel_gap;
        if is_slow && self.steps <= EASY_STEPS { (width * NARROWING).max(MIN_WIDTH) } else { width }
    }
}

/// What lasts from one round to the next.
struct Multipliers<'a> {
    problem: Problem<'a>,
    kinked: &'a dyn Kinked,
    /// It is evaluated under the present round's smooth loss.
    point: Point,
    descent: Descent,
    /// The true cost does not fall at every step, so the best weights are kept apart.
    best_weights: &'a mut [f32],
    best_cost: f64,
    /// The highest lower bound on the minimum so far.
    best_bound: f64,
    /// It ends the fit when many rounds in a row have gained nothing.
    round_stall: StallDetector,
}

impl Multipliers<'_> {
    /// Descends on one smooth problem, until either the fit is finished or the duals should be updated.
    fn run_round(&mut self, smooth: Problem, trace: &mut Trace) -> Result<ControlFlow<Termination, Round>> {
        let mut objective = Objective::new(smooth, trace.control);
        objective.evaluate(&mut self.point)?;
        let mut stall = StallDetector::default();
        let mut steps = 0;
        loop {
            let (cost, fenchel_gap) = self.measure(&objective, trace);
            let proven = self.proven();
            if steps > 0 {
                trace.record(cost, Some(proven.gap));
            }
            let allowed_gap = trace.allowed_gap(self.best_cost);
            if proven.gap.size <= allowed_gap {
                return Ok(ControlFlow::Break(proven));
            }
            let estimate = self.compute_step(&mut objective)?;
            if let Some(termination) = self.end_without_proof(&smooth, fenchel_gap, estimate, trace) {
                return Ok(ControlFlow::Break(termination));
            }

            let needs_better_duals = fenchel_gap > FINAL_FENCHEL_GAP * allowed_gap;
            let is_solved = needs_better_duals && steps > 0 && self.is_solved(fenchel_gap, estimate, trace);
            let is_stuck = !is_solved
                && (stall.is_stalled(self.point.cost(), self.descent.predicted_decrease())
                    || !self.descent.take_step(&mut objective, &mut self.point)?);
            if !is_solved && !is_stuck {
                steps += 1;
                continue;
            }
            // A descent that is stuck can prove no more, so a good estimate will do.
            let estimated = self.estimated(fenchel_gap, estimate);
            let is_close = estimated.gap.size <= allowed_gap && estimate <= UNPROVEN_ESTIMATE * allowed_gap;
            if (is_stuck && is_close) || self.round_stall.is_stalled(self.best_cost, fenchel_gap) {
                let stalled = Termination { stop: Stop::Precision, ..estimated };
                return Ok(ControlFlow::Break(check_estimate(stalled, &smooth, &self.point, trace)));
            }
            return Ok(ControlFlow::Continue(Round { fenchel_gap, steps, needs_better_duals }));
        }
    }

    /// Ends the fit if a rough one is close enough, if the estimated gap can be trusted, or at the iteration limit.
    fn end_without_proof(
        &self,
        smooth: &Problem,
        fenchel_gap: f64,
        estimate: f64,
        trace: &Trace,
    ) -> Option<Termination> {
        let allowed_gap = trace.allowed_gap(self.best_cost);
        if trace.rough && fenchel_gap + self.descent.predicted_decrease().abs() <= allowed_gap {
            return Some(self.proven());
        }
        let estimated = self.estimated(fenchel_gap, estimate);
        if estimated.gap.size <= allowed_gap && estimate <= self.trusted_estimate(allowed_gap) {
            return Some(check_estimate(estimated, smooth, &self.point, trace));
        }
        trace.is_exhausted().then(|| Termination { stop: Stop::IterationLimit, ..self.proven() })
    }

    /// Computes the next step, and returns an estimate of how far the smooth cost is above its minimum.
    fn compute_step(&mut self, objective: &mut Objective) -> Result<f64> {
        self.descent.raise_hessian_budget();
        let estimate = self.descent.compute_step(objective, &self.point)?;
        // Only the proximal Newton method's steps are close enough to true proximal steps for the tighter estimate.
        let is_proximal_newton = self.problem.penalty.l1 > 0.0;
        Ok(if is_proximal_newton { estimate.min(self.descent.gap_near_minimum(&self.point)) } else { estimate })
    }

    /// How small the descent's estimate must be to end the fit without a proof.
    fn trusted_estimate(&self, allowed_gap: f64) -> f64 {
        // Only L2 gives a duality gap that closes as fast as the cost falls.
        let share = if self.problem.penalty.l2 > 0.0 { NEGLIGIBLE_ESTIMATE } else { UNPROVEN_ESTIMATE };
        (share * allowed_gap).max(SMALLEST_PROVABLE_GAP * self.best_cost)
    }

    /// Returns the true cost and the Fenchel gap at the present point, and updates the best cost and bound.
    fn measure(&mut self, objective: &Objective, trace: &Trace) -> (f64, f64) {
        let loss = objective.mean_loss(self.problem.loss, &self.point.scores);
        let cost = loss + self.point.penalty;
        if cost < self.best_cost {
            self.best_cost = cost;
            self.best_weights.copy_from_slice(&self.point.weights);
        }
        let fenchel_gap = mean_fenchel_gap(objective, self.kinked, &self.point);
        let bound =
            lower_bound(&objective.problem, &self.point, loss - fenchel_gap, trace.needed_bound(self.best_cost));
        self.best_bound = self.best_bound.max(bound.unwrap_or(0.0));
        (cost, fenchel_gap)
    }

    /// The best cost with its duality gap.
    fn proven(&self) -> Termination {
        let gap = Gap::above(Some(self.best_bound), self.best_cost);
        let is_zero = self.problem.penalty.is_none() && self.best_cost <= ZERO_COST;
        Termination {
            cost: self.best_cost,
            gap: if is_zero { gap.or_estimate(0.0) } else { gap },
            stop: Stop::Tolerance,
        }
    }

    /// The best cost with a gap from the descent's `estimate`, unless the duality gap is smaller.
    fn estimated(&self, fenchel_gap: f64, estimate: f64) -> Termination {
        let proven = self.proven();
        Termination { gap: proven.gap.or_estimate(FENCHEL_SAFETY_FACTOR * fenchel_gap + estimate), ..proven }
    }

    /// Whether the smooth problem is solved well enough for its slopes to be better duals than the present ones.
    fn is_solved(&self, fenchel_gap: f64, estimate: f64, trace: &Trace) -> bool {
        // A rough fit ends by the predicted decrease, before the residual could matter.
        self.descent.predicted_decrease() < ROUND_DECREASE * fenchel_gap
            && (trace.rough
                || estimate < ROUND_ESTIMATE * fenchel_gap
                || residual(&self.problem, &self.point) < fenchel_gap)
    }
}

/// How far a smooth cost may be above its minimum, judged by its gradient: `‖subgradient‖² / (2 · curvature)`.
/// The curvature is the penalty's, which is all there is along a category's levels or for a rare one. Under L2 this
/// is the smooth problem's duality gap. L1 counts as the L2 that would pull as hard on a weight of the mean size.
fn residual(problem: &Problem, point: &Point) -> f64 {
    let Penalty { l1, l2 } = problem.penalty;
    let weights = &point.weights[..problem.penalised()];
    let gradient = problem.projected_gradient(weights, &point.gradient[..weights.len()]);
    let squared_norm = vector::sum(weights, &gradient, |weight, gradient| {
        let gradient = f64::from(gradient);
        let subgradient =
            if weight == 0.0 { soft_threshold(gradient, l1) } else { gradient + l1.copysign(weight.into()) };
        subgradient * subgradient
    });
    let l1_norm = vector::sum(weights, weights, |weight, _| weight.abs().into());
    let support = weights.iter().filter(|&&weight| weight != 0.0).count();
    let curvature = l2 + if support > 0 { l1 * support as f64 / l1_norm } else { l1 };
    let floor = MIN_PENALTY_SHARE * point.cost().abs() / vector::dot(weights, weights);
    squared_norm / (2.0 * curvature.max(floor))
}

/// The slopes of the smooth loss, each at its row of the design.
fn slopes_by_row(smooth: &Problem, point: &Point) -> Vec<f32> {
    let examples = smooth.examples;
    let outputs = smooth.outputs();
    let mut slopes = memory::filled(0.0, point.scores.len());
    smooth.loss.evaluate(
        examples.tile(0..examples.len(), &point.scores),
        &mut memory::filled(0.0, examples.len()),
        &mut slopes,
    );
    let mut by_row = memory::filled(0.0, smooth.design.rows() * outputs);
    for (&row, slopes) in examples.rows.iter().zip(slopes.chunks_exact(outputs)) {
        by_row[row as usize * outputs..][..outputs].copy_from_slice(slopes);
    }
    by_row
}

/// How far the plane of the smooth loss's slopes lies under the true loss at `point`.
fn mean_fenchel_gap(objective: &Objective, kinked: &dyn Kinked, point: &Point) -> f64 {
    let problem = &objective.problem;
    let outputs = problem.outputs();
    objective.mean(|range, scratch| {
        let tile = problem.examples.tile(range.clone(), &point.scores[problem.entries(&range)]);
        scratch.resize(range.len() + tile.scores.len(), 0.0);
        let (losses, slopes) = scratch.split_at_mut(range.len());
        problem.loss.evaluate(tile, losses, slopes);
        let rows = tile.scores.chunks_exact(outputs).zip(slopes.chunks_exact(outputs)).zip(tile.labels);
        let gaps = rows.map(|((scores, slopes), &label)| kinked.fenchel_gap(label, scores, slopes));
        gaps.zip(&problem.examples.weights[range]).map(|(gap, &weight)| f64::from(gap * weight)).sum()
    })
}
