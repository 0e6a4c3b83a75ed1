//! The Hessian of the mean loss: its diagonal from every row, and blocks of it from a sample.

use std::sync::OnceLock;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use rayon::prelude::*;

use super::loss::Tile;
use super::objective::{Objective, scale_rows, without_flat_rows};
use super::problem::{Problem, scatter};
use crate::error::Result;
use crate::linalg::math::{total, transposed};
use crate::linalg::{Selection, TILE_ROWS, factor, vectorised};

/// Rows gathered for one matrix product.
const CHUNK: usize = 256;

/// One weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Coordinate {
    pub output: usize,
    pub column: usize,
}

/// The Hessians of some rows by their scores, as [`super::loss::Loss::curvature`] gives them.
pub struct RowHessians {
    pub outputs: usize,
    /// Already multiplied by each row's factor.
    pub spread: Vec<f32>,
    pub reference: Vec<f32>,
}

impl RowHessians {
    /// For the examples at the `(place, factor)` pairs, each counted by its share of the weight times its factor.
    pub fn new(problem: &Problem, scores: &[f32], sample: &[(usize, f32)]) -> Self {
        let (outputs, share) = (problem.outputs(), 1.0 / problem.examples.total_weight());
        let picked = problem.examples.select(sample.iter().map(|&(place, _)| place));
        let scores: Vec<f32> =
            sample.iter().flat_map(|&(place, _)| &scores[place * outputs..][..outputs]).copied().collect();
        let (mut spread, mut reference) = (vec![0.0; scores.len()], vec![0.0; scores.len()]);
        if !sample.is_empty() {
            problem.loss.curvature(picked.tile(0..sample.len(), &scores), &mut spread, &mut reference);
            let factor = |(&(_, factor), weight): (&(usize, f32), &f32)| factor * weight * share as f32;
            scale_rows(&mut spread, &sample.iter().zip(&picked.weights).map(factor).collect::<Vec<_>>());
        }
        Self { outputs, spread, reference }
    }

    pub fn rows(&self) -> impl Iterator<Item = (&[f32], &[f32])> {
        self.spread.chunks_exact(self.outputs).zip(self.reference.chunks_exact(self.outputs))
    }
}

/// The entries on the diagonal of a row's Hessian, written over `spread`.
#[inline(always)]
pub fn diagonalise(spread: &mut [f32], reference: &[f32]) {
    let all = total(spread);
    for (spread, &reference) in spread.iter_mut().zip(reference) {
        *spread = *spread * (1.0 - reference) * (1.0 - reference) + reference * reference * (all - *spread).max(0.0);
    }
}

pub struct Curvature {
    /// Each example's weighted second derivative by each of its scores.
    by_score: Vec<f32>,
    /// The same, one output after another, once a single output has been sampled.
    by_output: OnceLock<Vec<f32>>,
    /// As flat weights.
    pub diagonal: Vec<f32>,
    /// The mean second derivative by a score.
    pub mean: f64,
}

impl Curvature {
    pub fn new(objective: &mut Objective, scores: &[f32]) -> Result<Self> {
        let (problem, control) = (objective.problem, objective.control);
        let (examples, outputs) = (problem.examples, problem.outputs());
        let (mut by_score, mut diagonal) = (vec![0.0; scores.len()], vec![0.0; problem.parameters()]);
        let share = 1.0 / examples.total_weight();
        let sum = objective.sweep.accumulate(&mut by_score, &mut diagonal, share, |places, by_score, scratch, sums| {
            if control.is_cancelled() {
                return 0.0;
            }
            let tile = examples.tile(places.clone(), &scores[problem.entries(&places)]);
            second_derivatives(&problem, tile, &examples.weights[places.clone()], by_score, scratch);
            scratch.copy_from_slice(by_score);
            let mut curved = [0; TILE_ROWS];
            let (rows, factors) = without_flat_rows(tile.rows, scratch, &mut curved);
            problem.design.add_squares(rows, outputs, factors, sums, examples.upcoming(&places));
            f64::from(total(factors))
        });
        control.proceed().map(|()| Self {
            by_score,
            by_output: OnceLock::new(),
            diagonal,
            mean: sum * share / outputs as f64,
        })
    }

    /// Whether every output has the same Hessian, as at the start or under the square loss.
    pub fn is_shared(&self, outputs: usize) -> bool {
        self.by_score.chunks_exact(outputs).all(|row| row.iter().all(|&entry| (entry - row[0]).abs() <= 0.01 * row[0]))
    }

    fn of_output(&self, output: usize, outputs: usize) -> &[f32] {
        let rows = self.by_score.len() / outputs;
        &self.by_output.get_or_init(|| transposed(&self.by_score, outputs))[output * rows..][..rows]
    }

    /// About `size` places, drawn in proportion to their curvature in one `output` or in all,
    /// each with the inverse of its chance.
    pub fn sample(&self, outputs: usize, output: Option<usize>, size: usize) -> Vec<(usize, f32)> {
        let (entries, run) = output
            .filter(|_| outputs > 1)
            .map_or((&self.by_score[..], outputs), |output| (self.of_output(output, outputs), 1));
        let importances = || entries.chunks_exact(run).map(|row| if let [only] = row { *only } else { total(row) });
        let (sum, curved) =
            importances().fold((0.0, 0), |(sum, curved), h| (sum + f64::from(h), curved + usize::from(h > 0.0)));
        let rate = if curved <= size { f32::MAX } else { (size as f64 / sum) as f32 };
        let (mut drawn, mut reached, mut next) = (Vec::new(), 0.0, scatter(0));
        let mut strata = 0;
        for (place, importance) in importances().enumerate() {
            let chance = importance * rate;
            if chance >= 1.0 {
                drawn.push((place, 1.0));
                continue;
            }
            reached += f64::from(chance);
            while reached > next {
                drawn.push((place, 1.0 / chance));
                strata += 1;
                next = strata as f64 + scatter(strata);
            }
        }
        drawn
    }

    /// The Hessian among sorted `coordinates`, estimated from about `size` rows.
    pub fn block(
        &self,
        objective: &Objective,
        scores: &[f32],
        coordinates: &[Coordinate],
        size: usize,
    ) -> Result<Mat<f32>> {
        let (problem, count) = (&objective.problem, coordinates.len());
        let outputs = problem.outputs();
        let only = Some(coordinates[0].output).filter(|&first| first == coordinates[count - 1].output);
        let sample = self.sample(outputs, only, size);
        let selection = Selection::new(problem.design, coordinates.iter().map(|at| at.column).collect());
        // With several outputs the callers already keep every thread busy.
        let threads = if outputs > 1 && only.is_some() { 1 } else { rayon::current_num_threads() };
        let part = |sample: &[(usize, f32)]| {
            let (mut block, mut values) = (Mat::zeros(count, count), Vec::new());
            for chunk in sample.chunks(CHUNK).take_while(|_| !objective.control.is_cancelled()) {
                match only {
                    Some(output) => self.add_one_output(problem, &selection, chunk, output, &mut values, &mut block),
                    None => add_coupled(problem, scores, &selection, chunk, coordinates, &mut block),
                }
            }
            block
        };
        let parts: Vec<Mat<f32>> = sample.par_chunks(sample.len().div_ceil(threads).max(CHUNK)).map(part).collect();
        let mut block = parts.into_iter().reduce(|sum, part| sum + part).unwrap_or_else(|| Mat::zeros(count, count));
        for (i, at) in coordinates.iter().enumerate() {
            block[(i, i)] = self.believable(block[(i, i)], problem.design.position(at.column, at.output, outputs));
        }
        objective.control.proceed().map(|()| block)
    }

    /// A sample can miss a rare feature, which would then look flat and draw a huge step.
    pub fn believable(&self, sampled: f32, position: usize) -> f32 {
        sampled.max(self.diagonal[position] / 2.0)
    }

    fn add_one_output(
        &self,
        problem: &Problem,
        selection: &Selection,
        chunk: &[(usize, f32)],
        output: usize,
        values: &mut Vec<f32>,
        block: &mut Mat<f32>,
    ) {
        let (count, share) = (block.nrows(), 1.0 / problem.examples.total_weight() as f32);
        values.resize(count * chunk.len(), 0.0);
        for (at, (&(place, factor), values)) in chunk.iter().zip(values.chunks_exact_mut(count)).enumerate() {
            if let Some(&(next, _)) = chunk.get(at + 2) {
                problem.design.prefetch(problem.examples.rows[next]);
            }
            let curvature = self.by_score[place * problem.outputs() + output] * factor * share;
            selection.read(problem.examples.rows[place], curvature.sqrt(), values);
        }
        factor::add_gram(block.as_mut(), MatRef::from_column_major_slice(values, count, chunk.len()));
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
    scratch.resize(by_score.len(), 0.0);
    problem.loss.curvature(tile, by_score, scratch);
    vectorised(
        #[inline(always)]
        || {
            if problem.loss.is_relative() {
                for (spread, reference) in by_score.chunks_exact_mut(outputs).zip(scratch.chunks_exact(outputs)) {
                    diagonalise(spread, reference);
                }
            }
            scale_rows(by_score, weights);
        },
    );
}

fn add_coupled(
    problem: &Problem,
    scores: &[f32],
    selection: &Selection,
    chunk: &[(usize, f32)],
    coordinates: &[Coordinate],
    block: &mut Mat<f32>,
) {
    // Off its diagonal a row's Hessian is −(pull · referenceᵀ + reference · pullᵀ).
    let [mut own, mut pulls, mut references] = [(); 3].map(|()| Mat::<f32>::zeros(coordinates.len(), chunk.len()));
    let mut values = vec![0.0; selection.columns().len()];
    for (row, (&(place, _), (spread, reference))) in
        chunk.iter().zip(RowHessians::new(problem, scores, chunk).rows()).enumerate()
    {
        selection.read(problem.examples.rows[place], 1.0, &mut values);
        let (all, mut roots) = (total(spread), spread.to_vec());
        diagonalise(&mut roots, reference);
        roots.iter_mut().for_each(|entry| *entry = entry.sqrt());
        let targets =
            own.col_as_slice_mut(row).iter_mut().zip(pulls.col_as_slice_mut(row)).zip(references.col_as_slice_mut(row));
        for (((own, pull), weighted), &Coordinate { output, column }) in targets.zip(coordinates) {
            let value = values[selection.place(column)];
            *own = value * roots[output];
            *pull = value * (spread[output] - all * reference[output] / 2.0);
            *weighted = value * reference[output];
        }
    }
    let mut start = 0;
    for run in coordinates.chunk_by(|a, b| a.output == b.output).map(<[_]>::len) {
        factor::add_gram(block.as_mut().submatrix_mut(start, start, run, run), own.as_ref().subrows(start, run));
        if problem.loss.is_relative() {
            for (left, right) in [(&pulls, &references), (&references, &pulls)] {
                let (left, right) = (left.as_ref().subrows(start, run), right.as_ref().subrows(0, start));
                matmul(
                    block.as_mut().submatrix_mut(start, 0, run, start),
                    Accum::Add,
                    left,
                    right.transpose(),
                    -1.0,
                    Par::Seq,
                );
            }
        }
        start += run;
    }
}
