//! The Hessian of the mean loss, `Xᵀ D X`, where `D` holds each row's Hessian by its scores.
//!
//! Its diagonal takes one pass, so it comes from every row. A block of it costs far more, so it is estimated by importance
//! sampling: rows are drawn in proportion to their curvature, and weighted by the inverse of that probability.

use std::ops::Range;
use std::sync::OnceLock;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::loss::Tile;
use super::objective::{Objective, scale_rows, without_zero_rows};
use super::problem::{Problem, golden_sequence};
use crate::control::Control;
use crate::error::Result;
use crate::linalg::factor::prepare_thread;
use crate::linalg::math::{total, transposed};
use crate::linalg::{ColumnSubset, TILE_ROWS, factor, vectorised};
use crate::memory;

/// This many rows are gathered for one matrix product, which is enough for it to run at full speed.
const CHUNK: usize = 256;
/// Outputs whose curvatures differ by less than this share can use one preconditioner.
const SAME_CURVATURE: f32 = 0.01;
/// A sampled diagonal entry counts as at least this share of the exact one. Ordinary noise stays above it.
const DIAGONAL_FLOOR: f32 = 0.5;
/// A sampled row is prefetched this many rows before it is read.
const PREFETCH_DISTANCE: usize = 2;

/// One weight, named by its output and column. Coordinates sort by output first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Coordinate {
    pub output: usize,
    pub column: usize,
}

impl Coordinate {
    /// The weight at `position` among the flat weights.
    pub fn at(problem: &Problem, position: usize) -> Self {
        let (column, output) = problem.design.coordinate(position, problem.outputs());
        Self { output, column }
    }

    /// Where the weight lies among the flat weights.
    pub fn position(self, problem: &Problem) -> usize {
        problem.design.position(self.column, self.output, problem.outputs())
    }
}

/// The Hessians of some rows by their scores, as [`super::loss::Loss::curvature`] gives them.
pub struct RowHessians {
    pub outputs: usize,
    /// These are already multiplied by each row's factor.
    pub curvatures: Vec<f32>,
    pub centers: Vec<f32>,
}

impl RowHessians {
    /// For the examples at the `(index, factor)` pairs, each counted by its share of the weight times its factor.
    pub fn new(problem: &Problem, scores: &[f32], sample: &[(usize, f32)]) -> Self {
        let outputs = problem.outputs();
        let share = 1.0 / problem.examples.total_weight();
        let picked = problem.examples.select(sample.iter().map(|&(index, _)| index));
        let scores: Vec<f32> =
            memory::collect(sample.iter().flat_map(|&(index, _)| &scores[index * outputs..][..outputs]).copied());
        let mut curvatures = memory::filled(0.0, scores.len());
        let mut centers = memory::filled(0.0, scores.len());
        if !sample.is_empty() {
            problem.loss.curvature(picked.tile(0..sample.len(), &scores), &mut curvatures, &mut centers);
            let factor = |(&(_, factor), weight): (&(usize, f32), &f32)| factor * weight * share as f32;
            scale_rows(&mut curvatures, &sample.iter().zip(&picked.weights).map(factor).collect::<Vec<_>>());
        }
        Self { outputs, curvatures, centers }
    }

    /// Each row's curvatures and center.
    pub fn rows(&self) -> impl Iterator<Item = (&[f32], &[f32])> {
        self.curvatures.chunks_exact(self.outputs).zip(self.centers.chunks_exact(self.outputs))
    }
}

/// The entries on the diagonal of a row's Hessian, written over `curvatures`.
#[inline(always)]
pub fn to_diagonal(curvatures: &mut [f32], center: &[f32]) {
    let total_curvature = total(curvatures);
    for (curvatures, &center) in curvatures.iter_mut().zip(center) {
        *curvatures =
            *curvatures * (1.0 - center) * (1.0 - center) + center * center * (total_curvature - *curvatures).max(0.0);
    }
}

/// What one pass finds out about the Hessian at a point.
pub struct Curvature {
    /// Each example's weighted second derivative by each of its scores.
    by_score: Vec<f32>,
    /// The same, one output after another, once a single output has been sampled.
    by_output: OnceLock<Vec<f32>>,
    /// The Hessian's diagonal, laid out as flat weights.
    pub diagonal: Vec<f32>,
    /// The mean second derivative by a score.
    pub mean: f64,
}

impl Curvature {
    pub fn new(objective: &mut Objective, scores: &[f32]) -> Result<Self> {
        let Objective { problem, control, .. } = *objective;
        let examples = problem.examples;
        let outputs = problem.outputs();
        let mut by_score = memory::filled(0.0, scores.len());
        let mut diagonal = memory::filled(0.0, problem.parameters());
        let share = 1.0 / examples.total_weight();
        let tile = |range: Range<usize>, by_score: &mut [f32], scratch: &mut Vec<f32>, sums: &mut [f32]| {
            if control.is_cancelled() {
                return 0.0;
            }
            let tile = examples.tile(range.clone(), &scores[problem.entries(&range)]);
            second_derivatives(&problem, tile, &examples.weights[range.clone()], by_score, scratch);
            scratch.copy_from_slice(by_score);
            let mut curved = [0; TILE_ROWS];
            let (rows, factors) = without_zero_rows(tile.rows, scratch, &mut curved);
            problem.design.stored().add_squares(rows, outputs, factors, sums, examples.upcoming(&range));
            f64::from(total(factors))
        };
        let accumulate = |sums: &mut [f32]| objective.sweep.accumulate(&mut by_score, sums, share, tile);
        let sum = problem.design.unfold(&mut diagonal, outputs, true, accumulate);
        control.proceed().map(|()| Self {
            by_score,
            by_output: OnceLock::new(),
            diagonal,
            mean: sum * share / outputs as f64,
        })
    }

    /// Whether every output has the same Hessian, as at the start or under the square loss.
    pub fn is_same_for_all_outputs(&self, outputs: usize) -> bool {
        self.by_score
            .chunks_exact(outputs)
            .all(|row| row.iter().all(|&entry| (entry - row[0]).abs() <= SAME_CURVATURE * row[0]))
    }

    fn of_output(&self, output: usize, outputs: usize) -> &[f32] {
        let rows = self.by_score.len() / outputs;
        &self.by_output.get_or_init(|| transposed(&self.by_score, outputs))[output * rows..][..rows]
    }

    /// About `size` indices of examples, each with the inverse of its probability of being drawn. They are drawn by
    /// stratified sampling, in proportion to their curvature in one `output` or in all.
    pub fn sample(&self, outputs: usize, output: Option<usize>, size: usize) -> Vec<(usize, f32)> {
        let (entries, per_row) = output
            .filter(|_| outputs > 1)
            .map_or((&self.by_score[..], outputs), |output| (self.of_output(output, outputs), 1));
        let importances = || entries.chunks_exact(per_row).map(|row| if let [only] = row { *only } else { total(row) });
        let (sum, curved) =
            importances().fold((0.0, 0), |(sum, curved), h| (sum + f64::from(h), curved + usize::from(h > 0.0)));
        let rate = if curved <= size { f32::MAX } else { (size as f64 / sum) as f32 };
        let mut drawn = Vec::new();
        // One row is drawn from each unit of the cumulative probability.
        let mut cumulative = 0.0;
        let mut next_draw = golden_sequence(0);
        let mut strata = 0;
        for (index, importance) in importances().enumerate() {
            let probability = importance * rate;
            if probability >= 1.0 {
                memory::push(&mut drawn, (index, 1.0));
                continue;
            }
            cumulative += f64::from(probability);
            while cumulative > next_draw {
                memory::push(&mut drawn, (index, 1.0 / probability));
                strata += 1;
                next_draw = strata as f64 + golden_sequence(strata);
            }
        }
        drawn
    }

    /// The lower triangle of the Hessian among sorted `coordinates`, estimated from about `size` rows.
    pub fn block(
        &self,
        objective: &Objective,
        scores: &[f32],
        coordinates: &[Coordinate],
        size: usize,
    ) -> Result<Mat<f32>> {
        let problem = &objective.problem;
        let count = coordinates.len();
        let outputs = problem.outputs();
        let sole_output = Some(coordinates[0].output).filter(|&first| first == coordinates[count - 1].output);
        let sample = self.sample(outputs, sole_output, size);
        let subset = ColumnSubset::new(problem.design, coordinates.iter().map(|at| at.column).collect());
        // With several outputs the callers already keep every thread busy.
        let threads = if outputs > 1 && sole_output.is_some() { 1 } else { rayon::current_num_threads() };
        let part = |sample: &[(usize, f32)]| {
            memory::reserve_for::<f32>(count * count);
            let mut block = Mat::zeros(count, count);
            let mut values = Vec::new();
            for chunk in sample.chunks(CHUNK).take_while(|_| !objective.control.is_cancelled()) {
                match sole_output {
                    Some(output) => self.add_one_output(problem, &subset, chunk, output, &mut values, &mut block),
                    None => add_coupled(problem, scores, &subset, chunk, coordinates, &mut block),
                }
            }
            block
        };
        let parts: Vec<Mat<f32>> = sample.par_chunks(sample.len().div_ceil(threads).max(CHUNK)).map(part).collect();
        let mut block = parts.into_iter().reduce(|sum, part| sum + part).unwrap_or_else(|| Mat::zeros(count, count));
        for (i, at) in coordinates.iter().enumerate() {
            block[(i, i)] = self.floor_diagonal(block[(i, i)], at.position(problem));
        }
        objective.control.proceed().map(|()| block)
    }

    /// Raises a sampled diagonal entry towards the exact one.
    /// A sample can miss a rare feature, which would then look flat and draw a huge step.
    pub fn floor_diagonal(&self, sampled: f32, position: usize) -> f32 {
        sampled.max(self.diagonal[position] * DIAGONAL_FLOOR)
    }

    /// Adds a chunk of the sample to a block whose weights all belong to `output`.
    fn add_one_output(
        &self,
        problem: &Problem,
        subset: &ColumnSubset,
        chunk: &[(usize, f32)],
        output: usize,
        values: &mut Vec<f32>,
        block: &mut Mat<f32>,
    ) {
        let count = block.nrows();
        let share = 1.0 / problem.examples.total_weight() as f32;
        memory::resize(values, count * chunk.len(), 0.0);
        for (at, (&(index, factor), values)) in chunk.iter().zip(values.chunks_exact_mut(count)).enumerate() {
            if let Some(&(next, _)) = chunk.get(at + PREFETCH_DISTANCE) {
                problem.design.prefetch(problem.examples.rows[next]);
            }
            let curvature = self.by_score[index * problem.outputs() + output] * factor * share;
            subset.read(problem.examples.rows[index], curvature.sqrt(), values);
        }
        factor::add_gram(block.as_mut(), MatRef::from_column_major_slice(values, count, chunk.len()));
    }
}

/// The derivatives of a loss at some weights, from which the worth of a feature can be judged without fitting it.
pub struct Derivatives {
    /// The first and the second derivative of each example's weighted loss by each of its scores.
    pub slopes: Vec<f32>,
    pub curvatures: Vec<f32>,
    /// The diagonal of the mean loss's Hessian, in the shape of the weights.
    pub diagonal: Array2<f32>,
}

impl Derivatives {
    pub fn at(problem: Problem, weights: ArrayView2<f32>, control: &Control) -> Result<Self> {
        let mut objective = Objective::new(problem, control);
        let scores = objective.scores(&problem.design.flatten(weights))?;
        let Curvature { by_score, diagonal, .. } = Curvature::new(&mut objective, &scores)?;
        let slopes =
            problem.weighted_slopes(problem.loss, 0..problem.examples.len(), &scores, &mut Vec::new()).1.to_vec();
        Ok(Self { slopes, curvatures: by_score, diagonal: problem.design.unflatten(diagonal, problem.outputs()) })
    }
}

/// Writes the weighted diagonal of each row's Hessian into `by_score`, which comes zeroed.
pub fn second_derivatives(
    problem: &Problem,
    tile: Tile,
    weights: &[f32],
    by_score: &mut [f32],
    scratch: &mut Vec<f32>,
) {
    let outputs = problem.outputs();
    scratch.clear();
    memory::resize(scratch, by_score.len(), 0.0);
    problem.loss.curvature(tile, by_score, scratch);
    vectorised(
        #[inline(always)]
        || {
            if problem.loss.is_shift_invariant() {
                for (curvatures, center) in by_score.chunks_exact_mut(outputs).zip(scratch.chunks_exact(outputs)) {
                    to_diagonal(curvatures, center);
                }
            }
            scale_rows(by_score, weights);
        },
    );
}

/// Adds a chunk of the sample to a block whose weights belong to several outputs.
fn add_coupled(
    problem: &Problem,
    scores: &[f32],
    subset: &ColumnSubset,
    chunk: &[(usize, f32)],
    coordinates: &[Coordinate],
    block: &mut Mat<f32>,
) {
    // Off its diagonal a row's Hessian is −(cross · centerᵀ + center · crossᵀ),
    // where cross = curvatures − center · Σ curvatures / 2.
    let [mut diagonal_root, mut crosses, mut centers] =
        [(); 3].map(|()| Mat::<f32>::zeros(coordinates.len(), chunk.len()));
    let mut values = vec![0.0; subset.columns().len()];
    for (row, (&(index, _), (curvatures, center))) in
        chunk.iter().zip(RowHessians::new(problem, scores, chunk).rows()).enumerate()
    {
        subset.read(problem.examples.rows[index], 1.0, &mut values);
        let total_curvature = total(curvatures);
        let mut roots = curvatures.to_vec();
        to_diagonal(&mut roots, center);
        roots.iter_mut().for_each(|entry| *entry = entry.sqrt());
        let targets = diagonal_root
            .col_as_slice_mut(row)
            .iter_mut()
            .zip(crosses.col_as_slice_mut(row))
            .zip(centers.col_as_slice_mut(row));
        for (((diagonal_root, cross), weighted), &Coordinate { output, column }) in targets.zip(coordinates) {
            let value = values[subset.index_of(column)];
            *diagonal_root = value * roots[output];
            *cross = value * (curvatures[output] - total_curvature * center[output] / 2.0);
            *weighted = value * center[output];
        }
    }
    let mut start = 0;
    for length in coordinates.chunk_by(|a, b| a.output == b.output).map(<[_]>::len) {
        factor::add_gram(
            block.as_mut().submatrix_mut(start, start, length, length),
            diagonal_root.as_ref().subrows(start, length),
        );
        if problem.loss.is_shift_invariant() {
            for (left, right) in [(&crosses, &centers), (&centers, &crosses)] {
                let (left, right) = (left.as_ref().subrows(start, length), right.as_ref().subrows(0, start));
                prepare_thread();
                matmul(
                    block.as_mut().submatrix_mut(start, 0, length, start),
                    Accum::Add,
                    left,
                    right.transpose(),
                    -1.0,
                    Par::Seq,
                );
            }
        }
        start += length;
    }
}
