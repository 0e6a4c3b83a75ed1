//! The Hessian `Xᵀ D X` of a large working set, which is never formed. It keeps `X · step`, the change of each row's
//! scores, so that reading or updating one coordinate goes through one column of `X`. glmnet calls this "naive
//! updates". The design is stored by rows, so the columns that are needed are first copied into a [`ColumnCache`].

use hashbrown::HashMap;
use rayon::prelude::*;

use super::quadratic::{Quadratic, extrapolate};
use crate::linalg::ColumnSubset;
use crate::linalg::math::total;
use crate::memory;
use crate::solve::curvature::{Coordinate, Curvature, RowHessians, to_diagonal};
use crate::solve::objective::Point;
use crate::solve::problem::Problem;

/// The most values that are copied into columns, which then take 64 MB. Beyond it, rows are sampled.
const MAX_CACHED_VALUES: f64 = 8e6;
/// With fewer rows a column than this, the Hessian is too noisy to use, whatever memory that would save.
const MIN_ROWS_PER_COLUMN: usize = 10;
/// Every sweep reads the whole sample, so more rows a column than this cost more than they save.
const MAX_ROWS_PER_COLUMN: usize = 25;
/// A sample may have this many rows besides, so that rare features are seen.
const EXTRA_ROWS: usize = 20_000;

/// A column's values that are not zero, each after the index of its row in the sample.
type SparseColumn = Vec<(u32, f32)>;

/// Columns of a sample of the rows. They are kept for as long as the sample stays the same.
#[derive(Default)]
pub struct ColumnCache {
    /// Indices of examples, each with the inverse of its probability of being drawn.
    sample: Vec<(usize, f32)>,
    columns: HashMap<usize, SparseColumn>,
}

impl ColumnCache {
    /// Draws the sample, and copies the `needed` columns that are missing. If the data has to be read for them and
    /// the sample will last, the columns that are `likely` to be needed later are copied too.
    pub fn load(
        &mut self,
        problem: &Problem,
        curvature: &Curvature,
        needed: &[Coordinate],
        likely: impl Iterator<Item = usize>,
    ) {
        let rows = problem.examples.len();
        let sample_size = sample_size(problem, needed.len());
        // Under a hinge most rows have no curvature, and which have it keeps changing.
        let takes_all_rows = sample_size >= rows && problem.loss.is_likelihood();
        let sample = match takes_all_rows {
            true => memory::collect((0..rows).map(|index| (index, 1.0))),
            false => curvature.sample(problem.outputs(), None, sample_size),
        };
        if sample != self.sample {
            *self = Self { sample, columns: HashMap::new() };
        }
        let needed = needed.iter().map(|coordinate| coordinate.column);
        let is_missing = |column: &usize| !self.columns.contains_key(column);
        if needed.clone().any(|column| is_missing(&column)) {
            let missing = needed.chain(likely.take_while(|_| takes_all_rows)).filter(is_missing);
            let subset = ColumnSubset::new(problem.design, memory::collect(missing));
            memory::grow_map(&mut self.columns, subset.columns().len());
            self.columns.extend(subset.columns().iter().copied().zip(transpose(problem, &subset, &self.sample)));
        }
    }
}

/// How many rows to copy for a working set of `weights` weights.
fn sample_size(problem: &Problem, weights: usize) -> usize {
    let outputs = problem.outputs() as f64;
    let (dense, sparse) = problem.design.values_per_row();
    let values_per_row = dense.min(weights as f64 / outputs) * outputs + sparse;
    let columns = weights.min(problem.design.columns());
    let affordable = (MAX_CACHED_VALUES / values_per_row.max(1.0)) as usize;
    affordable.clamp(MIN_ROWS_PER_COLUMN * columns, MAX_ROWS_PER_COLUMN * columns + EXTRA_ROWS)
}

/// Copies the subset's columns out of the sampled rows.
fn transpose(problem: &Problem, subset: &ColumnSubset, sample: &[(usize, f32)]) -> Vec<SparseColumn> {
    let chunk_size = sample.len().div_ceil(rayon::current_num_threads()).max(1);
    let transpose_chunk = |(chunk, sample): (usize, &[(usize, f32)])| {
        let mut columns = memory::filled(Vec::new(), subset.columns().len());
        for (row, &(index, _)) in (chunk * chunk_size..).zip(sample) {
            subset.visit(problem.examples.rows[index], |column, value| {
                if value != 0.0 {
                    memory::push(&mut columns[column], (row as u32, value));
                }
            });
            memory::check();
        }
        columns
    };
    let chunks: Vec<_> = sample.par_chunks(chunk_size).enumerate().map(transpose_chunk).collect();
    let append = |mut columns: Vec<SparseColumn>, more: Vec<SparseColumn>| {
        columns.par_iter_mut().zip(more).for_each(|(column, more)| {
            memory::grow(column, more.len());
            column.extend(more);
            memory::check();
        });
        columns
    };
    chunks.into_iter().reduce(append).unwrap_or_else(|| vec![Vec::new(); subset.columns().len()])
}

/// `D` holds each row's Hessian by its scores, as curvatures and a center: see [`crate::solve::loss::Loss::curvature`].
pub struct ImplicitHessian<'a> {
    /// Each coordinate's column and output.
    coordinates: Vec<(&'a [(u32, f32)], usize)>,
    diagonal: Vec<f64>,
    /// What the diagonal holds beyond the sampled rows' part.
    ridge: Vec<f64>,
    step: Vec<f64>,
    previous_step: Vec<f64>,
    /// The changes in `scores` and then in `couplings`, as they were at the last extrapolation.
    previous_changes: Vec<f32>,
    /// How many rows the sample has.
    rows: usize,
    /// One entry a row and output, one output after another.
    scores: Vec<ScoreState>,
    /// One entry a row. It is empty unless the loss is relative, which couples a row's outputs.
    couplings: Vec<Coupling>,
    /// The rows' centers, laid out as `scores`. It too is empty unless the loss is relative.
    centers: Vec<f32>,
}

#[derive(Clone, Copy, Default)]
struct ScoreState {
    curvature: f32,
    /// How far the step moves the score.
    change: f32,
}

/// Sums over one row's outputs, which are kept so that one output's product need not visit the others.
#[derive(Clone, Copy, Default)]
struct Coupling {
    total_curvature: f32,
    /// `Σ center · change`.
    center_change: f32,
    /// `Σ curvature · (change − center_change)`.
    weighted_deviation: f32,
}

impl<'a> ImplicitHessian<'a> {
    /// `cache` must hold the columns of `coordinates`. `ridge` is laid out as flat weights.
    pub fn new(
        problem: &Problem,
        point: &Point,
        curvature: &Curvature,
        cache: &'a ColumnCache,
        coordinates: &[Coordinate],
        ridge: &[f32],
    ) -> Self {
        let outputs = problem.outputs();
        let rows = cache.sample.len();
        let is_shift_invariant = problem.loss.is_shift_invariant();
        let mut scores = memory::filled(ScoreState::default(), rows * outputs);
        let mut couplings = Vec::new();
        let mut centers = memory::filled(0.0, if is_shift_invariant { rows * outputs } else { 0 });
        let mut second_derivatives = memory::filled(0.0, rows * outputs);
        let mut row_diagonal = vec![0.0; outputs];
        for (row, (curvatures, center)) in RowHessians::new(problem, &point.scores, &cache.sample).rows().enumerate() {
            row_diagonal.copy_from_slice(curvatures);
            if is_shift_invariant {
                to_diagonal(&mut row_diagonal, center);
                couplings.push(Coupling { total_curvature: total(curvatures), ..Coupling::default() });
                (0..outputs).for_each(|output| centers[output * rows + row] = center[output]);
            }
            for output in 0..outputs {
                scores[output * rows + row].curvature = curvatures[output];
                second_derivatives[output * rows + row] = row_diagonal[output];
            }
        }

        let diagonal_and_ridge = |coordinate: &Coordinate| {
            let position = coordinate.position(problem);
            let of_output = &second_derivatives[coordinate.output * rows..][..rows];
            let sampled = sum_over(&cache.columns[&coordinate.column], |row, value| value * value * of_output[row]);
            let diagonal = f64::from(curvature.floor_diagonal(sampled, position)) + f64::from(ridge[position]);
            (diagonal, diagonal - f64::from(sampled))
        };
        let (diagonal, ridge) = coordinates.par_iter().map(diagonal_and_ridge).unzip();
        Self {
            coordinates: memory::collect(coordinates.iter().map(|at| (&cache.columns[&at.column][..], at.output))),
            diagonal,
            ridge,
            step: memory::filled(0.0, coordinates.len()),
            previous_step: memory::filled(0.0, coordinates.len()),
            previous_changes: memory::filled(0.0, scores.len() + 2 * couplings.len()),
            rows,
            scores,
            couplings,
            centers,
        }
    }
}

/// `Σ term(row, value)` over a column, in four running sums, so that no addition waits for the one before.
#[inline(always)]
fn sum_over(column: &[(u32, f32)], term: impl Fn(usize, f32) -> f32) -> f32 {
    let (fours, rest) = column.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for four in fours {
        sums.iter_mut().zip(four).for_each(|(sum, &(row, value))| *sum += term(row as usize, value));
    }
    rest.iter().map(|&(row, value)| term(row as usize, value)).sum::<f32>() + total(&sums)
}

impl Quadratic for ImplicitHessian<'_> {
    // A sweep costs about as much as a pass over the data, so a new Newton step soon gains more than another sweep.
    const TOLERANCE: f64 = 1e-2;
    const MAX_SWEEPS: usize = 200;

    fn diagonal(&self, index: usize) -> f64 {
        self.diagonal[index]
    }

    fn product(&self, index: usize) -> f64 {
        let (column, output) = self.coordinates[index];
        let scores = &self.scores[output * self.rows..][..self.rows];
        let sum = if self.couplings.is_empty() {
            sum_over(column, |row, value| value * scores[row].curvature * scores[row].change)
        } else {
            let centers = &self.centers[output * self.rows..][..self.rows];
            sum_over(column, |row, value| {
                let ScoreState { curvature, change } = scores[row];
                let Coupling { center_change, weighted_deviation, .. } = self.couplings[row];
                value * (curvature * (change - center_change) - centers[row] * weighted_deviation)
            })
        };
        f64::from(sum) + self.ridge[index] * self.step[index]
    }

    fn add_to_step(&mut self, index: usize, change: f64) {
        let (column, output) = self.coordinates[index];
        self.step[index] += change;
        let scores = &mut self.scores[output * self.rows..][..self.rows];
        let score_changes = column.iter().map(|&(row, value)| (row as usize, change as f32 * value));
        if self.couplings.is_empty() {
            return score_changes.for_each(|(row, change)| scores[row].change += change);
        }
        let centers = &self.centers[output * self.rows..][..self.rows];
        for (row, change) in score_changes {
            let coupling = &mut self.couplings[row];
            scores[row].change += change;
            coupling.center_change += centers[row] * change;
            coupling.weighted_deviation += (scores[row].curvature - centers[row] * coupling.total_curvature) * change;
        }
    }

    fn extrapolate(&mut self, momentum: f64) {
        extrapolate(&mut self.step, &mut self.previous_step, momentum);
        // These are all linear in the step, so they move with it.
        let of_scores = self.scores.iter_mut().map(|score| &mut score.change);
        let of_couplings =
            self.couplings.iter_mut().flat_map(|row| [&mut row.center_change, &mut row.weighted_deviation]);
        for (change, previous) in of_scores.chain(of_couplings).zip(&mut self.previous_changes) {
            *change += momentum as f32 * (*change - std::mem::replace(previous, *change));
        }
    }
}
