//! A block-diagonal estimate of the inverse Hessian, which L-BFGS starts each step from. The blocks that a
//! [`BlockLayout`] names are estimated from a sample of the rows and held as Cholesky factors. Every other weight
//! is divided by its entry on the Hessian's diagonal, as in Jacobi's preconditioner.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::block_layout::BlockLayout;
use super::damping::Damping;
use super::step_model::HessianBudget;
use crate::error::Result;
use crate::linalg::factor::Cholesky;
use crate::linalg::vector;
use crate::solve::curvature::{Coordinate, Curvature};
use crate::solve::objective::{Objective, Point};
use crate::solve::problem::Problem;

/// A block's diagonal is raised by this share, which covers the rounding of its `f32` sums.
const JITTER: f64 = 1e-6;
/// The inverse of a smaller diagonal entry could overflow, so its weight is left where it is.
const MIN_DIAGONAL: f32 = 1e-35;

struct FactoredBlock {
    /// Where the block's weights lie among the flat weights.
    positions: Vec<usize>,
    /// Outputs that have the same Hessian share one factor.
    factor: Arc<Cholesky<f32>>,
}

pub struct Preconditioner {
    inverse_diagonal: Vec<f32>,
    blocks: Vec<FactoredBlock>,
}

impl Preconditioner {
    pub(super) fn new(
        objective: &mut Objective,
        point: &Point,
        layout: &BlockLayout,
        damping: &mut Damping,
    ) -> Result<Self> {
        let curvature = Curvature::new(objective, &point.scores)?;
        Self::of_curvature(objective, point, &curvature, layout, damping)
    }

    /// With the usual layout, for a `curvature` that is known already.
    pub fn undamped(objective: &mut Objective, point: &Point, curvature: &Curvature) -> Result<Self> {
        let layout = BlockLayout::new(&objective.problem, HessianBudget::USUAL);
        Self::of_curvature(objective, point, curvature, &layout, &mut Damping::default())
    }

    fn of_curvature(
        objective: &mut Objective,
        point: &Point,
        curvature: &Curvature,
        layout: &BlockLayout,
        damping: &mut Damping,
    ) -> Result<Self> {
        let ridge = damping.ridge(objective, curvature)?;
        let blocks = factor_blocks(objective, point, layout, curvature, &ridge)?;
        let mut inverse_diagonal = ridge;
        vector::update(&mut inverse_diagonal, &curvature.diagonal, |ridge, diagonal| inverse(ridge + diagonal));
        Ok(Self { inverse_diagonal, blocks })
    }

    /// Takes a newer diagonal of the loss's Hessian, and the problem's penalty, for the weights that are in no block.
    pub fn set_diagonal(&mut self, problem: &Problem, diagonal: &[f32]) {
        let (penalised, l2) = (problem.penalised(), problem.penalty.l2 as f32);
        vector::update(&mut self.inverse_diagonal[..penalised], &diagonal[..penalised], |_, own| inverse(own + l2));
    }

    /// Multiplies `vector` by the estimated inverse Hessian, and by `scale`.
    pub fn apply(&self, vector: &mut [f32], scale: f32) {
        let solved = self.solve_blocks(vector);
        vector::update(vector, &self.inverse_diagonal, |entry, inverse| entry * inverse * scale);
        for (block, solved) in self.blocks.iter().zip(solved) {
            block.positions.iter().zip(solved).for_each(|(&position, entry)| vector[position] = entry * scale);
        }
    }

    /// `vectorᵀ H⁻¹ vector`, where `H⁻¹` is the estimated inverse Hessian.
    pub fn quadratic_form(&self, vector: &[f32]) -> f64 {
        let diagonal_term = |entry: f32, inverse: f32| f64::from(entry * inverse) * f64::from(entry);
        let mut sum = vector::sum(vector, &self.inverse_diagonal, diagonal_term);
        // For the weights in blocks, the block's term replaces the diagonal's.
        for (block, solved) in self.blocks.iter().zip(self.solve_blocks(vector)) {
            for (&position, solved) in block.positions.iter().zip(solved) {
                let entry = vector[position];
                sum += f64::from(entry) * f64::from(solved) - diagonal_term(entry, self.inverse_diagonal[position]);
            }
        }
        sum
    }

    /// Each block's inverse times its part of `vector`.
    fn solve_blocks(&self, vector: &[f32]) -> Vec<Vec<f32>> {
        let solve = |block: &FactoredBlock| {
            let mut part: Vec<f32> = block.positions.iter().map(|&position| vector[position]).collect();
            block.factor.solve(&mut part);
            part
        };
        self.blocks.par_iter().map(solve).collect()
    }
}

#[inline(always)]
fn inverse(diagonal: f32) -> f32 {
    if diagonal > MIN_DIAGONAL { 1.0 / diagonal } else { 0.0 }
}

fn factor_blocks(
    objective: &Objective,
    point: &Point,
    layout: &BlockLayout,
    curvature: &Curvature,
    ridge: &[f32],
) -> Result<Vec<FactoredBlock>> {
    let problem = &objective.problem;
    let outputs = problem.outputs();
    let factor = |coordinates: Vec<Coordinate>| {
        let mut hessian = curvature.block(objective, &point.scores, &coordinates, layout.sample_size)?;
        let positions = positions(problem, &coordinates);
        positions.iter().enumerate().for_each(|(i, &position)| hessian[(i, i)] += ridge[position]);
        Ok(FactoredBlock { positions, factor: Arc::new(Cholesky::new(hessian.as_ref(), JITTER)) })
    };

    let shares_factors = outputs > 1 && !layout.couples_outputs && curvature.is_same_for_all_outputs(outputs);
    let mut blocks = Vec::new();
    for group in layout.choose_columns(problem, curvature).chunks(layout.group_size) {
        let of_output = |output: usize| coordinates(group, output..output + 1);
        if layout.couples_outputs {
            blocks.push(factor(coordinates(group, 0..outputs))?);
        } else if shares_factors {
            let shared = factor(of_output(0))?.factor;
            for output in 0..outputs {
                blocks
                    .push(FactoredBlock { positions: positions(problem, &of_output(output)), factor: shared.clone() });
            }
        } else {
            let each = (0..outputs).into_par_iter().map(|output| factor(of_output(output)));
            blocks.extend(each.collect::<Result<Vec<_>>>()?);
        }
    }
    Ok(blocks)
}

/// Every pair of one of `columns` and one of `outputs`, in sorted order.
fn coordinates(columns: &[usize], outputs: Range<usize>) -> Vec<Coordinate> {
    outputs.flat_map(|output| columns.iter().map(move |&column| Coordinate { output, column })).collect()
}

fn positions(problem: &Problem, coordinates: &[Coordinate]) -> Vec<usize> {
    coordinates.iter().map(|coordinate| coordinate.position(problem)).collect()
}
