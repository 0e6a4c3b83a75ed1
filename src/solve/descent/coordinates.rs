//! Coordinate descent on a quadratic model plus an L1 penalty, with two ways to hold the model.

use faer::Mat;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::preconditioner::tune;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::factor::Cholesky;
use crate::linalg::math::total;
use crate::linalg::{Selection, vectorised};
use crate::solve::curvature::{Coordinate, Curvature, RowHessians, diagonalise};
use crate::solve::objective::Point;
use crate::solve::penalty::shrink;
use crate::solve::problem::Problem;

/// A Hessian `H` that keeps track of `H · step` as the step is built.
pub trait Quadratic {
    /// Descent ends when a sweep gains less than this share of all that was gained, or after this many.
    const ENOUGH: (f64, usize);

    fn diagonal(&self, index: usize) -> f64;
    fn product(&self, index: usize) -> f64;
    fn shift(&mut self, index: usize, change: f64);

    /// Solves `H x = right` within `indices`, if this form can.
    fn solve_within(&self, _indices: &[usize], _right: &[f64]) -> Option<Vec<f64>> {
        None
    }
}

pub struct Subproblem<'a> {
    pub weights: Vec<f64>,
    /// At the weights that it started with.
    pub gradient: Vec<f64>,
    pub l1: Vec<f64>,
    pub control: &'a Control,
}

impl Subproblem<'_> {
    /// Returns whether the model's minimum was reached.
    pub fn solve<Q: Quadratic>(&mut self, model: &mut Q) -> Result<bool> {
        let mut order: Vec<usize> = (0..self.weights.len()).collect();
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(0);
        let (mut gained, mut next_jump) = (0.0, 20);
        let enough = if Q::ENOUGH.0 > 1e-4 { tune("CD", Q::ENOUGH.0) } else { Q::ENOUGH.0 };
        for sweep in 1..=Q::ENOUGH.1 {
            self.control.proceed()?;
            order.shuffle(&mut random);
            let mut gain = 0.0;
            for &index in &order {
                let (curvature, weight) = (model.diagonal(index), self.weights[index]);
                if curvature > 0.0 {
                    let slope = self.gradient[index] + model.product(index);
                    self.weights[index] = shrink(weight - slope / curvature, self.l1[index] / curvature);
                    let change = self.weights[index] - weight;
                    if change != 0.0 {
                        model.shift(index, change);
                        gain += curvature * change * change;
                    }
                }
            }
            gained += gain;
            if gain <= enough * gained {
                if tune("V", 0.0) > 0.0 { eprintln!("   sweeps {sweep}"); }
                return Ok(true);
            }
            if sweep == next_jump {
                self.jump(model);
                next_jump += 20 + self.weights.len() / 8;
            }
        }
        Ok(false)
    }

    /// Coordinate descent crawls along correlated columns. This goes straight towards the minimum for the
    /// present signs, as far as the first weight that reaches zero.
    fn jump(&mut self, model: &mut impl Quadratic) {
        let free: Vec<usize> = (0..self.weights.len()).filter(|&i| self.weights[i] != 0.0 || self.l1[i] == 0.0).collect();
        let downhill = |&i: &usize| -(self.gradient[i] + model.product(i) + self.l1[i].copysign(self.weights[i]));
        let Some(changes) = model.solve_within(&free, &free.iter().map(downhill).collect::<Vec<_>>()) else { return };
        let to_zero = |i: usize, change: f64| Some(-self.weights[i] / change).filter(|&length| length > 0.0 && self.l1[i] > 0.0);
        let lengths: Vec<_> = free.iter().zip(&changes).map(|(&i, &change)| to_zero(i, change)).collect();
        let length = lengths.iter().flatten().fold(1.0, |a, &b| b.min(a));
        for ((&i, change), to_zero) in free.iter().zip(changes).zip(lengths) {
            let change = if to_zero == Some(length) { -self.weights[i] } else { length * change };
            self.weights[i] += change;
            model.shift(i, change);
        }
    }
}

/// The Hessian itself, for a few coordinates.
pub struct Gram {
    matrix: Mat<f64>,
    product: Vec<f64>,
}

impl Gram {
    pub fn new(lower: Mat<f32>, ridge: &[f64]) -> Self {
        let mut matrix = Mat::from_fn(ridge.len(), ridge.len(), |i, j| f64::from(lower[(i.max(j), i.min(j))]));
        // Rounding in `f32` must not leave a direction of negative curvature.
        ridge.iter().enumerate().for_each(|(i, ridge)| matrix[(i, i)] = matrix[(i, i)] * (1.0 + 1e-5) + ridge);
        Self { matrix, product: vec![0.0; ridge.len()] }
    }
}

impl Quadratic for Gram {
    const ENOUGH: (f64, usize) = (1e-7, 500);

    fn diagonal(&self, index: usize) -> f64 {
        self.matrix[(index, index)]
    }

    fn product(&self, index: usize) -> f64 {
        self.product[index]
    }

    fn shift(&mut self, index: usize, change: f64) {
        let entries = self.product.iter_mut().zip(self.matrix.col_as_slice(index));
        vectorised(#[inline(always)] || entries.for_each(|(product, entry)| *product += change * entry));
    }

    fn solve_within(&self, indices: &[usize], right: &[f64]) -> Option<Vec<f64>> {
        let within = Mat::from_fn(indices.len(), indices.len(), |i, j| self.matrix[(indices[i], indices[j])]);
        let mut solution = right.to_vec();
        Cholesky::new(within.as_ref(), 1e-12).solve(&mut solution);
        Some(solution)
    }
}

/// The most values that are copied into columns. Beyond it, rows are sampled.
const COLUMN_VALUES: f64 = 8e6;

/// The data's columns, for many coordinates: `H = Xᵀ D X` is never formed.
pub struct Columns {
    /// For each selected column, the sampled rows that hold it, with their values.
    entries: Vec<Vec<(u32, f32)>>,
    /// Each coordinate's selected column and output.
    coordinates: Vec<(usize, usize)>,
    diagonal: Vec<f64>,
    /// What the diagonal holds beyond the sampled rows.
    ridge: Vec<f64>,
    step: Vec<f64>,
    rows: usize,
    /// One output after another.
    cells: Vec<Cell>,
    /// Only for a relative loss.
    couplings: Vec<Coupling>,
    references: Vec<f32>,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    spread: f32,
    /// How far the step moves the score.
    moved: f32,
}

#[derive(Clone, Copy, Default)]
struct Coupling {
    total_spread: f32,
    /// `reference · moved`.
    common: f32,
    /// `spread · (moved − common)`.
    pull: f32,
}

impl Columns {
    pub fn new(problem: &Problem, point: &Point, curvature: &Curvature, coordinates: &[Coordinate], positions: &[usize], ridge: &[f32]) -> Self {
        let outputs = problem.outputs();
        let selection = Selection::new(problem.design, coordinates.iter().map(|at| at.column).collect());
        let (dense, sparse) = problem.design.values_per_row();
        let per_row = dense.min(coordinates.len() as f64 / outputs as f64) * outputs as f64 + sparse;
        let size = (COLUMN_VALUES / per_row.max(1.0)).max(10.0 * selection.columns().len() as f64);
        let sample = curvature.sample(outputs, None, size as usize);
        let hessians = RowHessians::new(problem, &point.scores, &sample);
        let entries = transpose(problem, &selection, &sample);

        let rows = sample.len();
        let relative = problem.loss.is_relative();
        let (mut cells, mut own) = (vec![Cell::default(); rows * outputs], vec![0.0; rows * outputs]);
        let (mut couplings, mut references) = (Vec::new(), vec![0.0; if relative { rows * outputs } else { 0 }]);
        let mut diagonal = vec![0.0; outputs];
        for (row, (spread, reference)) in hessians.rows().enumerate() {
            diagonal.copy_from_slice(spread);
            if relative {
                diagonalise(&mut diagonal, reference);
                couplings.push(Coupling { total_spread: total(spread), ..Coupling::default() });
                (0..outputs).for_each(|output| references[output * rows + row] = reference[output]);
            }
            for output in 0..outputs {
                cells[output * rows + row].spread = spread[output];
                own[output * rows + row] = diagonal[output];
            }
        }
        let coordinates: Vec<_> = coordinates.iter().map(|at| (selection.place(at.column), at.output)).collect();
        let measure = |(&(column, output), &position): (&(usize, usize), &usize)| {
            let own = &own[output * rows..][..rows];
            let sampled = sum_over(&entries[column], |row, value| value * value * own[row]);
            let diagonal = f64::from(curvature.believable(sampled, position)) + f64::from(ridge[position]);
            (diagonal, diagonal - f64::from(sampled))
        };
        let (diagonal, ridge) = coordinates.par_iter().zip(positions).map(measure).unzip();
        Self { entries, step: vec![0.0; coordinates.len()], coordinates, diagonal, ridge, rows, cells, couplings, references }
    }
}

fn transpose(problem: &Problem, selection: &Selection, sample: &[(usize, f32)]) -> Vec<Vec<(u32, f32)>> {
    let length = sample.len().div_ceil(rayon::current_num_threads()).max(1);
    let part = |(index, sample): (usize, &[(usize, f32)])| {
        let mut columns = vec![Vec::new(); selection.columns().len()];
        for (row, &(place, _)) in (index * length..).zip(sample) {
            selection.visit(problem.examples.rows[place], |column, value| {
                if value != 0.0 {
                    columns[column].push((row as u32, value));
                }
            });
        }
        columns
    };
    let parts: Vec<_> = sample.par_chunks(length).enumerate().map(part).collect();
    let join = |mut columns: Vec<Vec<_>>, more: Vec<Vec<_>>| {
        columns.par_iter_mut().zip(more).for_each(|(column, more)| column.extend(more));
        columns
    };
    parts.into_iter().reduce(join).unwrap_or_else(|| vec![Vec::new(); selection.columns().len()])
}

/// Four running sums, so that no addition waits for the one before.
#[inline(always)]
fn sum_over(entries: &[(u32, f32)], term: impl Fn(usize, f32) -> f32) -> f32 {
    let (fours, rest) = entries.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for four in fours {
        sums.iter_mut().zip(four).for_each(|(sum, &(row, value))| *sum += term(row as usize, value));
    }
    rest.iter().map(|&(row, value)| term(row as usize, value)).sum::<f32>() + total(&sums)
}

impl Quadratic for Columns {
    const ENOUGH: (f64, usize) = (3e-3, 100);

    fn diagonal(&self, index: usize) -> f64 {
        self.diagonal[index]
    }

    fn product(&self, index: usize) -> f64 {
        let (column, output) = self.coordinates[index];
        let cells = &self.cells[output * self.rows..][..self.rows];
        let sum = if self.couplings.is_empty() {
            sum_over(&self.entries[column], |row, value| value * cells[row].spread * cells[row].moved)
        } else {
            let references = &self.references[output * self.rows..][..self.rows];
            sum_over(&self.entries[column], |row, value| {
                let (cell, coupling) = (cells[row], self.couplings[row]);
                value * (cell.spread * (cell.moved - coupling.common) - references[row] * coupling.pull)
            })
        };
        f64::from(sum) + self.ridge[index] * self.step[index]
    }

    fn shift(&mut self, index: usize, change: f64) {
        let (column, output) = self.coordinates[index];
        self.step[index] += change;
        let cells = &mut self.cells[output * self.rows..][..self.rows];
        let moves = self.entries[column].iter().map(|&(row, value)| (row as usize, change as f32 * value));
        if self.couplings.is_empty() {
            return moves.for_each(|(row, moved)| cells[row].moved += moved);
        }
        let references = &self.references[output * self.rows..][..self.rows];
        for (row, moved) in moves {
            let coupling = &mut self.couplings[row];
            cells[row].moved += moved;
            coupling.common += references[row] * moved;
            coupling.pull += (cells[row].spread - references[row] * coupling.total_spread) * moved;
        }
    }
}
