//! Full Newton steps in `f64` for a small logistic or softmax fit with no penalty, whose coefficients people read.
//! A cost within 1e-5 of its minimum can still leave a coefficient some percent off.

use faer::{Mat, MatRef};
use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use super::audit::RESOLUTION;
use super::problem::Problem;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::factor::{Cholesky, add_gram};

/// How Newton's method ended.
pub enum Polished {
    /// With the cost at the new weights, and how far above the minimum it is.
    Finite { cost: f64, gap: f64 },
    /// Some weights want to grow without end. They are left as they were.
    Unbounded,
}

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
        (problem.loss.is_likelihood() && problem.penalty.is_none() && is_small)
            .then_some(Self { problem, free_classes })
    }

    /// Improves `weights`, which have one row a column.
    pub fn polish(&self, weights: &mut Array2<f32>, control: &Control) -> Result<Polished> {
        let mut free = self.free_weights(weights);
        let (mut cost, mut promise, mut idle_leaps) = (self.cost(&free), 0.0, 0);
        for _ in 0..40 {
            control.proceed()?;
            let (gradient, information) = self.derivatives(&free);
            let mut step = gradient.clone();
            Cholesky::new(information.as_ref(), RESOLUTION).solve(&mut step);
            promise = gradient.iter().zip(&step).map(|(slope, change)| slope * change).sum();
            let leap = self.over_rows(
                &step,
                |_, scores| scores.iter().fold(0.0, |most: f64, moved| most.max(moved.abs())),
                f64::max,
            );
            // Towards a finite optimum the steps collapse. Towards an infinite one each moves some score by about 1, for nothing.
            idle_leaps += usize::from(leap > 0.3 && promise < 1e-4 * cost);
            if !leap.is_finite() || idle_leaps > 3 {
                return Ok(Polished::Unbounded);
            }
            let step = Array2::from_shape_vec(free.dim(), step).expect("one entry a weight");
            let mut trials =
                (0..30).map(|halvings| &free - &step * 0.5f64.powi(halvings)).map(|trial| (self.cost(&trial), trial));
            let Some(better) = trials.find(|(found, _)| *found <= cost * (1.0 + 1e-13)) else { break };
            (cost, free) = better;
            if leap < 3e-3 {
                break;
            }
        }
        let mut all = Array2::zeros(weights.dim());
        all.slice_mut(s![.., weights.ncols() - self.free_classes..]).assign(&free.t());
        if weights.ncols() > 1 {
            all -= &(all.sum_axis(Axis(1)) / weights.ncols() as f64).insert_axis(Axis(1));
        }
        *weights = all.mapv(|weight| weight as f32);
        let rounded = self.cost(&self.free_weights(weights));
        Ok(Polished::Finite { cost: rounded, gap: (rounded - cost).max(0.0) + promise })
    }

    fn cost(&self, free: &Array2<f64>) -> f64 {
        let examples = self.problem.examples;
        let loss = |place: usize, scores: &[f64]| {
            let top = scores.iter().fold(0.0, |top: f64, &score| top.max(score));
            let own = examples.labels[place].checked_sub(1).map_or(0.0, |class| scores[class as usize]);
            f64::from(examples.weights[place])
                * (scores.iter().fold((-top).exp(), |sum, score| sum + (score - top).exp()).ln() + top - own)
        };
        self.over_rows(free.as_slice().expect("contiguous"), loss, |a, b| a + b) / examples.total_weight()
    }

    /// Combines `figure(place, scores)` over the examples, in a fixed order.
    fn over_rows(
        &self,
        free: &[f64],
        figure: impl Fn(usize, &[f64]) -> f64 + Sync,
        combine: fn(f64, f64) -> f64,
    ) -> f64 {
        let rows = self.problem.examples.rows.par_iter().enumerate().with_min_len(1024);
        rows.map(|(place, &row)| figure(place, &self.scores(row, free)))
            .collect::<Vec<_>>()
            .into_iter()
            .fold(0.0, combine)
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
        (0..size).all(|i| (0.5..1e10).contains(&inflation(i))).then_some(covariance)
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
            scores
                .iter_mut()
                .enumerate()
                .for_each(|(class, score)| *score += f64::from(value) * free[class * columns + column]);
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
                            let error =
                                |truth: usize| f64::from(value) * (chance - f64::from(u8::from(truth == class)));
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
        let add = |a: (Vec<f64>, Mat<f64>), b: (Vec<f64>, Mat<f64>)| {
            (a.0.iter().zip(b.0).map(|(a, b)| a + b).collect(), a.1 + b.1)
        };
        parts.into_iter().reduce(add).expect("there are examples")
    }
}
