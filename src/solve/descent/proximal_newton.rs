//! The proximal Newton method, for smooth losses with L1, as in glmnet and LIBLINEAR.
//!
//! A step minimises a quadratic model of the loss plus the L1 penalty itself, so weights land on exact zeros.
//! Only a working set of weights may move: those that are not zero, the biases, and the zeros that most violate the
//! optimality (KKT) condition `|gradient| ≤ l1`. Coordinate descent solves that subproblem.

use super::coordinate_descent::Subproblem;
use super::damping::Damping;
use super::gram::Gram;
use super::implicit_hessian::{ColumnCache, ImplicitHessian};
use super::step_model::{Accuracy, HessianBudget, StepModel};
use crate::error::Result;
use crate::memory;
use crate::solve::curvature::{Coordinate, Curvature};
use crate::solve::objective::{Objective, Point};
use crate::solve::problem::{NEGLIGIBLE_FLOPS, Problem};

/// This many zeros may always join the working set at once, times the root of the number of outputs.
/// A working set that is larger than that may double.
const MIN_ADDITIONS: usize = 200;
/// `min(violators, rows)` divided by this may always join, so that a dense solution is reached in a few steps.
/// The rows are a cap because an L1 solution has fewer weights than rows.
const ADDITIONS_DIVISOR: usize = 4;
/// A zero whose gradient is above this share of `l1` is likely to join the working set soon.
const NEARLY_VIOLATING: f64 = 0.85;

/// The sample for a Gram matrix may cost this many passes, which keeps it in balance with the rest of a step.
const GRAM_SAMPLE_PASSES: f64 = 2.0;
/// With fewer rows a weight than this, a Gram matrix is too noisy to tell which weights are zero.
const MIN_ROWS_PER_WEIGHT: f64 = 10.0;
/// More rows a weight than this no longer save steps.
const MAX_ROWS_PER_WEIGHT: f64 = 200.0;
/// A sample may have this many rows besides, so that rare values are seen.
const EXTRA_ROWS: f64 = 5000.0;
/// The most weights in a Gram matrix, which then takes 128 MB.
const MAX_GRAM_SIZE: f64 = 4000.0;
/// A Gram matrix of dense rows may cost this many passes, because sweeps over dense columns would cost more.
const GRAM_PASSES_DENSE: f64 = 40.0;
/// Sweeps over sparse columns are cheap, so there a Gram matrix may cost only this many passes.
const GRAM_PASSES_SPARSE: f64 = 4.0;

#[derive(Default)]
pub struct ProximalNewton {
    columns: ColumnCache,
    /// Set once a step has failed, which momentum in the coordinate descent may have caused.
    momentum_disabled: bool,
}

impl StepModel for ProximalNewton {
    fn propose(
        &mut self,
        objective: &mut Objective,
        point: &Point,
        damping: &mut Damping,
        budget: HessianBudget,
        step: &mut [f32],
    ) -> Result<Accuracy> {
        let problem = objective.problem;
        let curvature = Curvature::new(objective, &point.scores)?;
        let ridge = damping.ridge(objective, &curvature)?;
        let working_set = WorkingSet::new(&problem, point, &curvature.diagonal, &ridge);
        let WorkingSet { coordinates, positions, has_all_violators } = &working_set;
        step.fill(0.0);
        if positions.is_empty() {
            return Ok(Accuracy::NearNewton);
        }

        let l1_at = |&position: &usize| if position < problem.penalised() { problem.penalty.l1 } else { 0.0 };
        let mut signs = memory::filled(0.0, step.len());
        problem.constraints().for_each(|constraint| signs[constraint.position] = constraint.sign);
        let mut subproblem = Subproblem {
            weights: working_set.gather(&point.weights),
            gradient: working_set.gather(&point.gradient),
            l1: memory::collect(positions.iter().map(l1_at)),
            signs: working_set.gather(&signs),
            has_all_violators: *has_all_violators,
            has_momentum: !self.momentum_disabled,
            control: objective.control,
        };
        let accuracy = if let Some(sample_size) = gram_sample_size(&problem, budget, positions.len()) {
            let hessian = curvature.block(objective, &point.scores, coordinates, sample_size)?;
            let is_solved = subproblem.solve(&mut Gram::new(hessian.as_ref(), &working_set.gather(&ridge)))?;
            Accuracy::near_newton_if(is_solved && *has_all_violators)
        } else {
            // While some violators must still wait, there is no point in loading columns that only nearly violate.
            let likely = has_all_violators.then(|| nearly_violating_columns(&problem, point)).into_iter().flatten();
            self.columns.load(&problem, &curvature, coordinates, likely);
            subproblem.solve(&mut ImplicitHessian::new(
                &problem,
                point,
                &curvature,
                &self.columns,
                coordinates,
                &ridge,
            ))?;
            Accuracy::Approximate
        };
        for (&position, &weight) in positions.iter().zip(&subproblem.weights) {
            step[position] = (weight - f64::from(point.weights[position])) as f32;
        }
        Ok(accuracy)
    }

    fn reset(&mut self) -> bool {
        !std::mem::replace(&mut self.momentum_disabled, true)
    }
}

/// The weights that may move in one step.
struct WorkingSet {
    /// These are sorted.
    coordinates: Vec<Coordinate>,
    /// Where each coordinate lies among the flat weights.
    positions: Vec<usize>,
    /// Whether there was room for every zero that violates the optimality condition.
    has_all_violators: bool,
}

impl WorkingSet {
    fn new(problem: &Problem, point: &Point, diagonal: &[f32], ridge: &[f32]) -> Self {
        let mut positions = Vec::new();
        let mut violators = Vec::new();
        let gradient = problem.projected_gradient(&point.weights, &point.gradient);
        for (position, (&weight, gradient)) in point.weights.iter().zip(&*gradient).enumerate() {
            let kkt_violation = gradient.abs() - problem.penalty.l1 as f32;
            if weight != 0.0 || position >= problem.penalised() {
                memory::push(&mut positions, position);
            } else if kkt_violation > 0.0 {
                // Violators are ranked by what moving each alone would gain.
                let gain = kkt_violation * (kkt_violation / (diagonal[position] + ridge[position]));
                memory::push(&mut violators, (gain, position));
            }
        }
        let max_additions = (MIN_ADDITIONS * problem.outputs().isqrt())
            .max(positions.len())
            .max(violators.len().min(problem.examples.len()) / ADDITIONS_DIVISOR);
        let has_all_violators = violators.len() <= max_additions;
        if !has_all_violators {
            violators.select_nth_unstable_by(max_additions, |a, b| b.0.total_cmp(&a.0));
        }
        positions.extend(violators.iter().take(max_additions).map(|&(_, position)| position));

        let mut members: Vec<_> =
            memory::collect(positions.iter().map(|&position| (Coordinate::at(problem, position), position)));
        members.sort_unstable();
        let (coordinates, positions) = members.into_iter().unzip();
        Self { coordinates, positions, has_all_violators }
    }

    /// The working set's entries of a vector that is laid out as flat weights.
    fn gather(&self, flat: &[f32]) -> Vec<f64> {
        memory::collect(self.positions.iter().map(|&position| f64::from(flat[position])))
    }
}

fn nearly_violating_columns(problem: &Problem, point: &Point) -> impl Iterator<Item = usize> {
    let threshold = NEARLY_VIOLATING * problem.penalty.l1;
    let positions = (0..point.gradient.len()).filter(move |&i| f64::from(point.gradient[i].abs()) > threshold);
    positions.map(|position| Coordinate::at(problem, position).column)
}

/// How many rows to form the Gram matrix of `size` weights from, or nothing if an implicit Hessian is cheaper.
fn gram_sample_size(problem: &Problem, budget: HessianBudget, size: usize) -> Option<usize> {
    let size = size as f64;
    let pass = problem.pass_flops().max(NEGLIGIBLE_FLOPS);
    let sample_size = (GRAM_SAMPLE_PASSES * pass / (size * size))
        .clamp(MIN_ROWS_PER_WEIGHT * size, MAX_ROWS_PER_WEIGHT * size + EXTRA_ROWS)
        .min(problem.examples.len() as f64);
    // The terms between outputs take a second matrix product.
    let products = if problem.outputs() > 1 { 2.0 } else { 1.0 };
    let flops = size * size * (sample_size + size) * products;
    let (dense, sparse) = problem.design.values_per_row();
    let affordable_passes = if dense > sparse { GRAM_PASSES_DENSE } else { GRAM_PASSES_SPARSE };
    (size <= MAX_GRAM_SIZE && flops <= pass * affordable_passes * budget.per_step()).then_some(sample_size as usize)
}
