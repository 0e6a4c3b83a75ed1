//! A Hessian as the data's own columns, for many coordinates: `H = Xᵀ D X` is never formed.

use hashbrown::HashMap;
use rayon::prelude::*;

use super::coordinates::{Quadratic, coast};
use crate::linalg::Selection;
use crate::linalg::math::total;
use crate::solve::curvature::{Coordinate, Curvature, RowHessians, diagonalise};
use crate::solve::objective::Point;
use crate::solve::problem::Problem;

/// The most values that are copied into columns. Beyond it, rows are sampled.
const COLUMN_VALUES: f64 = 8e6;

/// The rows that hold a column, each as its place in the sample, with their values.
type Entries = Vec<(u32, f32)>;

/// Columns that have been copied out. They are kept for as long as the sample stays the same.
#[derive(Default)]
pub struct Transposed {
    /// Places among the examples, each with the inverse of its chance.
    sample: Vec<(usize, f32)>,
    columns: HashMap<usize, Entries>,
}

impl Transposed {
    /// Makes sure of the `needed` columns. If the data has to be read for them, the `likely` ones come along.
    pub fn cover(
        &mut self,
        problem: &Problem,
        curvature: &Curvature,
        needed: &[Coordinate],
        likely: impl Iterator<Item = usize>,
    ) {
        let (outputs, (dense, sparse), rows) =
            (problem.outputs(), problem.design.values_per_row(), problem.examples.len());
        let per_row = dense.min(needed.len() as f64 / outputs as f64) * outputs as f64 + sparse;
        let columns = needed.len().min(problem.design.columns());
        let size = ((COLUMN_VALUES / per_row.max(1.0)) as usize).min(25 * columns + 20_000).max(10 * columns);
        // Under a hinge most rows have no curvature, and which have it keeps changing.
        let takes_all = size >= rows && problem.loss.is_likelihood();
        let sample = if takes_all {
            (0..rows).map(|place| (place, 1.0)).collect()
        } else {
            curvature.sample(outputs, None, size)
        };
        if sample != self.sample {
            *self = Self { sample, columns: HashMap::new() };
        }
        let needed = needed.iter().map(|at| at.column);
        if needed.clone().any(|column| !self.columns.contains_key(&column)) {
            let wanted =
                needed.chain(likely.take_while(|_| takes_all)).filter(|column| !self.columns.contains_key(column));
            let selection = Selection::new(problem.design, wanted.collect());
            self.columns.extend(selection.columns().iter().copied().zip(transpose(problem, &selection, &self.sample)));
        }
    }
}

pub struct Columns<'a> {
    /// Each coordinate's column and output.
    coordinates: Vec<(&'a [(u32, f32)], usize)>,
    diagonal: Vec<f64>,
    /// What the diagonal holds beyond the sampled rows.
    ridge: Vec<f64>,
    step: Vec<f64>,
    previous_step: Vec<f64>,
    /// Of each cell, and then of each coupling.
    previous_moves: Vec<f32>,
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

impl<'a> Columns<'a> {
    pub fn new(
        problem: &Problem,
        point: &Point,
        curvature: &Curvature,
        data: &'a Transposed,
        located: &[(Coordinate, usize)],
        ridge: &[f32],
    ) -> Self {
        let (outputs, hessians) = (problem.outputs(), RowHessians::new(problem, &point.scores, &data.sample));
        let rows = data.sample.len();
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
        let coordinates: Vec<_> = located.iter().map(|(at, _)| (&data.columns[&at.column][..], at.output)).collect();
        let measure = |&(Coordinate { column, output }, position): &(Coordinate, usize)| {
            let own = &own[output * rows..][..rows];
            let sampled = sum_over(&data.columns[&column], |row, value| value * value * own[row]);
            let diagonal = f64::from(curvature.believable(sampled, position)) + f64::from(ridge[position]);
            (diagonal, diagonal - f64::from(sampled))
        };
        let (diagonal, ridge) = located.par_iter().map(measure).unzip();
        let (step, previous_moves) = (vec![0.0; coordinates.len()], vec![0.0; cells.len() + 2 * couplings.len()]);
        Self {
            previous_step: step.clone(),
            step,
            previous_moves,
            coordinates,
            diagonal,
            ridge,
            rows,
            cells,
            couplings,
            references,
        }
    }
}

fn transpose(problem: &Problem, selection: &Selection, sample: &[(usize, f32)]) -> Vec<Entries> {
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

impl Quadratic for Columns<'_> {
    const ENOUGH: (f64, usize) = (1e-2, 200);

    fn diagonal(&self, index: usize) -> f64 {
        self.diagonal[index]
    }

    fn product(&self, index: usize) -> f64 {
        let (entries, output) = self.coordinates[index];
        let cells = &self.cells[output * self.rows..][..self.rows];
        let sum = if self.couplings.is_empty() {
            sum_over(entries, |row, value| value * cells[row].spread * cells[row].moved)
        } else {
            let references = &self.references[output * self.rows..][..self.rows];
            sum_over(entries, |row, value| {
                let (cell, coupling) = (cells[row], self.couplings[row]);
                value * (cell.spread * (cell.moved - coupling.common) - references[row] * coupling.pull)
            })
        };
        f64::from(sum) + self.ridge[index] * self.step[index]
    }

    fn coast(&mut self, share: f64) {
        coast(&mut self.step, &mut self.previous_step, share);
        let of_couplings = self.couplings.iter_mut().flat_map(|coupling| [&mut coupling.common, &mut coupling.pull]);
        for (moved, previous) in
            self.cells.iter_mut().map(|cell| &mut cell.moved).chain(of_couplings).zip(&mut self.previous_moves)
        {
            *moved += share as f32 * (*moved - std::mem::replace(previous, *moved));
        }
    }

    fn shift(&mut self, index: usize, change: f64) {
        let (entries, output) = self.coordinates[index];
        self.step[index] += change;
        let cells = &mut self.cells[output * self.rows..][..self.rows];
        let moves = entries.iter().map(|&(row, value)| (row as usize, change as f32 * value));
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
