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

        let is_free = |position: usize| point.weights[position] != 0.0 || position >= problem.penalised();
        let mut positions: Vec<usize> = (0..step.len()).filter(|&position| is_free(position)).collect();
        let urge = |position: usize| {
            let excess = point.gradient[position].abs() - l1 as f32;
            (excess > 0.0 && !is_free(position))
                .then(|| (excess * (excess / (curvature.diagonal[position] + ridge[position])), position))
        };
        let mut eager: Vec<(f32, usize)> = (0..step.len()).filter_map(urge).collect();
        let room =
            (NEWCOMERS * outputs.isqrt()).max(positions.len()).max((eager.len() / 4).min(problem.examples.len() / 4));
        let complete = eager.len() <= room;
        if !complete {
            eager.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0));
        }
        positions.extend(eager.iter().take(room).map(|&(_, position)| position));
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

        let (size, rows) = (positions.len() as f64, problem.examples.len() as f64);
        let passes = problem.pass_price().max(TRIFLE);
        let sample = (2.0 * passes / (size * size)).clamp(10.0 * size, 200.0 * size + 5000.0).min(rows);
        let gram_price = size * size * (sample + size) * if outputs > 1 { 2.0 } else { 1.0 };
        let is_dense = design.values_per_row().0 > design.values_per_row().1;
        let gram = gram_price <= passes * if is_dense { 40.0 } else { 4.0 } && size <= 4000.0;
        let solved = if gram {
            let hessian = curvature.block(objective, &point.scores, &coordinates, sample as usize)?;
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
