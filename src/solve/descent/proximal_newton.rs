//! Newton's method with an L1 penalty: minimises a quadratic model plus the penalty itself, over the
//! weights that are not zero and the zeros that most want to move.

use super::Stepper;
use super::columns::{Columns, Transposed};
use super::coordinates::{Gram, Subproblem};
use super::damping::Damping;
use super::preconditioner::TRIFLE;
use crate::error::Result;
use crate::solve::curvature::{Coordinate, Curvature};
use crate::solve::objective::{Objective, Point};
use crate::solve::problem::Problem;

/// The most zeros that join a small working set at once. A large one may double.
const NEWCOMERS: usize = 200;

#[derive(Default)]
pub struct ProximalNewton {
    data: Transposed,
    /// Set once a step has failed, which momentum may have caused.
    is_wary: bool,
}

impl Stepper for ProximalNewton {
    fn propose(
        &mut self,
        objective: &mut Objective,
        point: &Point,
        damping: &mut Damping,
        step: &mut [f32],
    ) -> Result<bool> {
        let problem = objective.problem;
        let (design, outputs, l1) = (problem.design, problem.outputs(), problem.penalty.l1);
        let curvature = Curvature::new(objective, &point.scores)?;
        let ridge = damping.ridge(objective, &curvature)?;

        let (positions, complete) = working_set(&problem, point, &curvature.diagonal, &ridge);
        step.fill(0.0);
        if positions.is_empty() {
            return Ok(true);
        }

        let locate = |&position: &usize| {
            let (column, output) = design.coordinate(position, outputs);
            (Coordinate { output, column }, position)
        };
        let mut located: Vec<_> = positions.iter().map(locate).collect();
        located.sort_unstable();
        let (coordinates, positions): (Vec<_>, Vec<_>) = located.iter().copied().unzip();
        let pick = |flat: &[f32]| positions.iter().map(|&position| f64::from(flat[position])).collect::<Vec<_>>();
        let mut subproblem = Subproblem {
            weights: pick(&point.weights),
            gradient: pick(&point.gradient),
            l1: positions.iter().map(|&position| if position < problem.penalised() { l1 } else { 0.0 }).collect(),
            is_complete: complete,
            has_momentum: !self.is_wary,
            control: objective.control,
        };

        let solved = if let Some(sample) = gram_sample(&problem, positions.len()) {
            let hessian = curvature.block(objective, &point.scores, &coordinates, sample)?;
            subproblem.solve(&mut Gram::new(hessian, &pick(&ridge)))?
        } else {
            let is_near = |&position: &usize| complete && f64::from(point.gradient[position].abs()) > 0.85 * l1;
            let likely = (0..step.len()).filter(is_near).map(|position| design.coordinate(position, outputs).0);
            self.data.cover(&problem, &curvature, &coordinates, likely);
            let mut columns = Columns::new(&problem, point, &curvature, &self.data, &located, &ridge);
            subproblem.solve(&mut columns)?;
            false
        };
        for (&position, &weight) in positions.iter().zip(&subproblem.weights) {
            step[position] = (weight - f64::from(point.weights[position])) as f32;
        }
        Ok(solved && complete)
    }

    fn reset(&mut self) -> bool {
        !std::mem::replace(&mut self.is_wary, true)
    }
}

/// The positions of the weights that may move, and whether every zero that wants to is among them.
fn working_set(problem: &Problem, point: &Point, diagonal: &[f32], ridge: &[f32]) -> (Vec<usize>, bool) {
    let is_free = |position: usize| point.weights[position] != 0.0 || position >= problem.penalised();
    let mut positions: Vec<usize> = (0..point.weights.len()).filter(|&position| is_free(position)).collect();
    let urge = |position: usize| {
        let excess = point.gradient[position].abs() - problem.penalty.l1 as f32;
        (excess > 0.0 && !is_free(position))
            .then(|| (excess * (excess / (diagonal[position] + ridge[position])), position))
    };
    let mut eager: Vec<(f32, usize)> = (0..point.weights.len()).filter_map(urge).collect();
    let room = (NEWCOMERS * problem.outputs().isqrt())
        .max(positions.len())
        .max((eager.len() / 4).min(problem.examples.len() / 4));
    let complete = eager.len() <= room;
    if !complete {
        eager.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0));
    }
    positions.extend(eager.iter().take(room).map(|&(_, position)| position));
    (positions, complete)
}

/// How many rows to form the Hessian of `size` weights from, unless working on the columns themselves is cheaper.
fn gram_sample(problem: &Problem, size: usize) -> Option<usize> {
    let (size, pass, (dense, sparse)) =
        (size as f64, problem.pass_price().max(TRIFLE), problem.design.values_per_row());
    let sample =
        (2.0 * pass / (size * size)).clamp(10.0 * size, 200.0 * size + 5000.0).min(problem.examples.len() as f64);
    let price = size * size * (sample + size) * if problem.outputs() > 1 { 2.0 } else { 1.0 };
    (size <= 4000.0 && price <= pass * if dense > sparse { 40.0 } else { 4.0 }).then_some(sample as usize)
}
