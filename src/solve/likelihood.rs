//! Full Newton steps in `f64` for a small logistic or softmax fit with no penalty, whose coefficients people read.
//! A cost within 1e-5 of its minimum can still leave a coefficient some percent off.

use faer::{Mat, MatRef};
use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use super::problem::Problem;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::factor::{Cholesky, add_gram};

/// Columns that only rounding to `f32` tells apart must not be fitted as different.
const JITTER: f64 = 1e-8;

/// The unpenalised likelihood, with the first class's weights held at zero so that its maximum is unique.
/// The free weights lie one class after another.
pub struct Likelihood<'a> {
    problem: Problem<'a>,
    free_classes: usize,
}

impl<'a> Likelihood<'a> {
    /// Nothing unless the problem is of this kind and small.
    pub fn of(problem: Problem<'a>) -> Option<Self> {
        let free_classes = problem.outputs().max(2) - 1;
        let size = (problem.design.columns() * free_classes) as f64;
        let work = (problem.examples.len() * (free_classes + 1)) as f64 * size * size;
        let is_small = (1.0..=1000.0).contains(&size) && work <= 4e9;
        (problem.loss.is_likelihood() && problem.penalty.is_none() && is_small).then_some(Self { problem, free_classes })
    }

    /// Improves `weights` (one row a column), and returns false if some of them want to grow without end.
    pub fn polish(&self, weights: &mut Array2<f32>, control: &Control) -> Result<bool> {
        let mut free = self.free_weights(weights);
        for round in 0..8 {
            control.proceed()?;
            let (mut step, information) = self.derivatives(&free);
            Cholesky::new(information.as_ref(), JITTER).solve(&mut step);
            free.iter_mut().zip(&step).for_each(|(weight, change)| *weight -= change);
            let moves = self.problem.examples.rows.iter().flat_map(|&row| self.scores(row, &step));
            match moves.fold(0.0, |largest: f64, moved| largest.max(moved.abs())) {
                // Towards a finite optimum the steps collapse. Towards an infinite one each moves some score by about 1.
                moved if !moved.is_finite() || (moved > 0.3 && round >= 3) => return Ok(false),
                moved if moved < 1e-5 => break,
                _ => {}
            }
        }
        let mut all = Array2::zeros(weights.dim());
        all.slice_mut(s![.., weights.ncols() - self.free_classes..]).assign(&free.t());
        if weights.ncols() > 1 {
            all -= &(all.sum_axis(Axis(1)) / weights.ncols() as f64).insert_axis(Axis(1));
        }
        *weights = all.mapv(|weight| weight as f32);
        Ok(true)
    }

    /// The covariance of the free weights for one unit of total row weight, or nothing if columns are collinear.
    pub fn covariance(&self, weights: &Array2<f32>) -> Option<Array2<f64>> {
        let (_, information) = self.derivatives(&self.free_weights(weights));
        let (factor, size) = (Cholesky::new(information.as_ref(), 1e-13), information.nrows());
        let mut covariance = Array2::eye(size);
        for mut row in covariance.rows_mut() {
            factor.solve(row.as_slice_mut().expect("rows are contiguous"));
        }
        let inflation = |i: usize| covariance[(i, i)] * information[(i, i)];
        (0..size).all(|i| (0.5..1e9).contains(&inflation(i))).then_some(covariance)
    }

    /// One row a class after the first.
    pub fn free_weights(&self, weights: &Array2<f32>) -> Array2<f64> {
        let first = weights.ncols() - self.free_classes;
        Array2::from_shape_fn((self.free_classes, weights.nrows()), |(class, column)| {
            f64::from(weights[(column, first + class)]) - if first == 1 { f64::from(weights[(column, 0)]) } else { 0.0 }
        })
    }

    fn scores(&self, row: u32, free: &[f64]) -> Vec<f64> {
        let (mut scores, columns) = (vec![0.0; self.free_classes], self.problem.design.columns());
        self.problem.design.visit(row, |column, value| {
            scores.iter_mut().enumerate().for_each(|(class, score)| *score += f64::from(value) * free[class * columns + column]);
        });
        scores
    }

    /// The gradient and the Hessian of the mean loss.
    fn derivatives(&self, free: &Array2<f64>) -> (Vec<f64>, Mat<f64>) {
        let Problem { design, examples, .. } = self.problem;
        let (free, columns) = (free.as_slice().expect("contiguous"), design.columns());
        let (size, places) = (free.len(), (0..examples.len()).collect::<Vec<_>>());
        let part = |places: &[usize]| {
            let (mut gradient, mut hessian) = (vec![0.0; size], Mat::zeros(size, size));
            for places in places.chunks(256) {
                // A row's Hessian is Σⱼ pⱼ (eⱼ − p)(eⱼ − p)ᵀ: one vector for each class j.
                let mut roots = vec![0.0; size * places.len() * (self.free_classes + 1)];
                for (&place, roots) in places.iter().zip(roots.chunks_exact_mut(size * (self.free_classes + 1))) {
                    let share = f64::from(examples.weights[place]) / examples.total_weight();
                    let mut chances = [vec![0.0], self.scores(examples.rows[place], free)].concat();
                    crate::linalg::math::softmax(&mut chances);
                    let sizes: Vec<f64> = chances.iter().map(|chance| (share * chance).sqrt()).collect();
                    design.visit(examples.rows[place], |column, value| {
                        for (class, chance) in chances.iter().enumerate().skip(1) {
                            let error = |truth: usize| f64::from(value) * (chance - f64::from(u8::from(truth == class)));
                            let index = (class - 1) * columns + column;
                            gradient[index] += share * error(examples.labels[place] as usize);
                            sizes.iter().enumerate().for_each(|(j, root)| roots[j * size + index] = root * error(j));
                        }
                    });
                }
                add_gram(hessian.as_mut(), MatRef::from_column_major_slice(&roots, size, roots.len() / size));
            }
            (gradient, hessian)
        };
        let parts: Vec<_> = places.par_chunks(places.len().div_ceil(rayon::current_num_threads())).map(part).collect();
        let add = |a: (Vec<f64>, Mat<f64>), b: (Vec<f64>, Mat<f64>)| (a.0.iter().zip(b.0).map(|(a, b)| a + b).collect(), a.1 + b.1);
        parts.into_iter().reduce(add).expect("there are examples")
    }
}
