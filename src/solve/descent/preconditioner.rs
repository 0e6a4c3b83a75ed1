//! A cheap estimate of the inverse Hessian: factored blocks where they pay, and the diagonal elsewhere.

use std::sync::Arc;

use rayon::prelude::*;

use super::damping::Damping;
use crate::error::Result;
use crate::linalg::factor::Cholesky;
use crate::linalg::vector;
use crate::solve::curvature::{Coordinate, Curvature};
use crate::solve::objective::{Objective, Point};
use crate::solve::problem::Problem;

/// Operations that take about a millisecond, and are never worth saving.
pub const TRIFLE: f64 = 4e7;
/// The most values that all factors together may hold.
const ROOM: f64 = 6e7;

/// Which blocks of the Hessian are estimated, and from how many rows.
#[derive(Clone, Copy)]
pub struct Plan {
    /// The dense columns, the bias and the most curved of the others: this many in all.
    columns: usize,
    /// They are factored in runs of at most this many.
    run: usize,
    /// Whether the outputs are factored together.
    coupled: bool,
    sample: usize,
    /// The price of a renewal, in passes. 0 if it is worth making at every step.
    pub price: f64,
    /// Whether the estimate is close to the whole Hessian.
    pub faithful: bool,
}

impl Plan {
    pub fn new(problem: &Problem) -> Self {
        let (design, pass) = (problem.design, problem.pass_price());
        let (rows, outputs, all) = (problem.examples.len() as f64, problem.outputs() as f64, design.columns());
        let sample_for = |size: f64, blocks: f64| {
            // How many passes a renewal may cost, and the fewest rows a column. Sparse rows are dear to spread out.
            let (passes, fewest) =
                if blocks > 1.0 { (8.0, 2.0) } else { (if design.values_per_row().1 > 0.0 { 1.0 } else { 3.0 }, 5.0) };
            let affordable = (passes * pass).max(TRIFLE / 10.0) / (blocks * size * size);
            affordable.clamp(fewest * size, (200.0 * size).max(5000.0)).min(rows)
        };
        let price_of = |size: f64, blocks: f64, sample: f64| blocks * size * (size + 60.0) * (sample + size / 2.0);

        let whole = all as f64 * outputs;
        let whole_sample = sample_for(whole, 1.0).max(20.0 * whole).min(rows);
        let whole_price = 2.0 * price_of(whole, 1.0, whole_sample);
        if problem.loss.is_relative() && whole_price <= (4.0 * pass).max(2.0 * TRIFLE) {
            let price = if whole_price <= 2.0 * TRIFLE { 0.0 } else { 1.0 + whole_price / pass };
            return Self {
                columns: all,
                run: all,
                coupled: true,
                sample: whole_sample as usize,
                price,
                faithful: true,
            };
        }

        let dense = design.dense_columns().count() + usize::from(design.has_bias());
        let affordable = ((2.0 * pass).max(TRIFLE) / (8.0 * outputs)).cbrt() as usize;
        let columns = dense.max(affordable.min(all));
        let mut runs = 1;
        loop {
            let (run, blocks) = (columns.div_ceil(runs), runs as f64 * outputs);
            let sample = sample_for(run as f64, blocks);
            let price = price_of(run as f64, blocks, sample);
            let fits = blocks * (run * run) as f64 / 2.0 <= ROOM && run <= 3100;
            if run <= 1 || (fits && price <= (40.0 * pass).max(10.0 * TRIFLE)) {
                let complete = run == all && !problem.loss.is_relative();
                let faithful = complete && (sample == rows || sample >= 20.0 * run as f64);
                let price = if price + pass <= if problem.penalty.is_none() { TRIFLE } else { TRIFLE / 10.0 } {
                    0.0
                } else {
                    1.0 + price / pass
                };
                return Self { columns, run: run.max(1), coupled: false, sample: sample as usize, price, faithful };
            }
            runs += runs.div_ceil(2);
        }
    }

    /// The columns that are factored, in ascending order.
    fn choose_columns(&self, problem: &Problem, curvature: &Curvature) -> Vec<usize> {
        let (design, outputs) = (problem.design, problem.outputs());
        if self.columns == design.columns() {
            return (0..self.columns).collect();
        }
        let mut merit: Vec<f32> = curvature.diagonal.chunks_exact(outputs).map(crate::linalg::math::total).collect();
        design
            .dense_columns()
            .chain(design.features()..design.columns())
            .for_each(|column| merit[column] = f32::INFINITY);
        let mut columns: Vec<usize> = (0..design.columns()).collect();
        columns.select_nth_unstable_by(self.columns, |&a, &b| merit[b].total_cmp(&merit[a]));
        columns.truncate(self.columns);
        columns.sort_unstable();
        columns
    }
}

struct Block {
    positions: Vec<usize>,
    factor: Arc<Cholesky<f32>>,
}

pub struct Preconditioner {
    inverse_diagonal: Vec<f32>,
    blocks: Vec<Block>,
}

impl Preconditioner {
    pub fn new(objective: &mut Objective, point: &Point, plan: &Plan, damping: &mut Damping) -> Result<Self> {
        let curvature = Curvature::new(objective, &point.scores)?;
        let ridge = damping.ridge(objective, &curvature)?;
        let objective = &*objective;
        let (problem, outputs) = (&objective.problem, objective.problem.outputs());
        let coordinates = |columns: &[usize], outputs: std::ops::Range<usize>| -> Vec<Coordinate> {
            outputs.flat_map(|output| columns.iter().map(move |&column| Coordinate { output, column })).collect()
        };
        let positions = |coordinates: &[Coordinate]| -> Vec<usize> {
            coordinates.iter().map(|at| problem.design.position(at.column, at.output, outputs)).collect()
        };
        let factor = |coordinates: Vec<Coordinate>| {
            let mut hessian = curvature.block(objective, &point.scores, &coordinates, plan.sample)?;
            let positions = positions(&coordinates);
            positions.iter().enumerate().for_each(|(i, &position)| hessian[(i, i)] += ridge[position]);
            Ok(Block { positions, factor: Arc::new(Cholesky::new(hessian.as_ref(), 1e-6)) })
        };

        let columns = plan.choose_columns(problem, &curvature);
        let shared = outputs > 1 && !plan.coupled && curvature.is_shared(outputs);
        let mut blocks = Vec::new();
        for run in columns.chunks(plan.run) {
            if plan.coupled {
                blocks.push(factor(coordinates(run, 0..outputs))?);
            } else if shared {
                let common = factor(coordinates(run, 0..1))?.factor;
                blocks.extend(
                    (0..outputs)
                        .map(|k| Block { positions: positions(&coordinates(run, k..k + 1)), factor: common.clone() }),
                );
            } else {
                let each = (0..outputs).into_par_iter().map(|k| factor(coordinates(run, k..k + 1)));
                blocks.extend(each.collect::<Result<Vec<_>>>()?);
            }
        }
        let mut inverse_diagonal = ridge;
        vector::update(&mut inverse_diagonal, &curvature.diagonal, |ridge, diagonal| {
            if ridge + diagonal > 1e-35 { 1.0 / (ridge + diagonal) } else { 0.0 }
        });
        Ok(Self { inverse_diagonal, blocks })
    }

    /// Multiplies `vector` by the estimate, and by `scale`.
    pub fn apply(&self, vector: &mut [f32], scale: f32) {
        let solved = self.solve_blocks(vector);
        vector::update(vector, &self.inverse_diagonal, |entry, inverse| entry * inverse * scale);
        for (block, solved) in self.blocks.iter().zip(solved) {
            block.positions.iter().zip(solved).for_each(|(&position, entry)| vector[position] = entry * scale);
        }
    }

    /// `vectorᵀ · estimate · vector`.
    pub fn measure(&self, vector: &[f32]) -> f64 {
        let on_diagonal = |entry: f32, inverse: f32| f64::from(entry * inverse) * f64::from(entry);
        let mut sum = vector::sum(vector, &self.inverse_diagonal, on_diagonal);
        for (block, solved) in self.blocks.iter().zip(self.solve_blocks(vector)) {
            for (&position, solved) in block.positions.iter().zip(solved) {
                let entry = vector[position];
                sum += f64::from(entry) * f64::from(solved) - on_diagonal(entry, self.inverse_diagonal[position]);
            }
        }
        sum
    }

    fn solve_blocks(&self, vector: &[f32]) -> Vec<Vec<f32>> {
        let solve = |block: &Block| {
            let mut part: Vec<f32> = block.positions.iter().map(|&position| vector[position]).collect();
            block.factor.solve(&mut part);
            part
        };
        self.blocks.par_iter().map(solve).collect()
    }
}
