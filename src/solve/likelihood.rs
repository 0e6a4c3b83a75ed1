//! Full Newton steps in `f64` for a small logistic or softmax fit with no penalty, whose coefficients people read.
//! A cost within 1e-5 of its minimum can still leave a coefficient some percent off.

use faer::{Mat, MatRef};
use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use super::collinearity::RESOLUTION;
use super::problem::Problem;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::factor::{Cholesky, add_gram};
use crate::memory;

/// The most free weights. Their Hessian is factored at every step.
const MAX_WEIGHTS: f64 = 1000.0;
/// The most operations that forming one Hessian may take, which is about a tenth of a second.
const MAX_FLOPS: f64 = 4e9;
/// Newton's method needs two or three steps from a converged fit, so this limit is only a safeguard.
const MAX_STEPS: usize = 40;
/// Towards an optimum at infinity each step moves some score by about 1, and so by more than this.
const DIVERGING_SCORE_CHANGE: f64 = 0.3;
/// Such a step also gains less than this share of the cost, which tells it from an early step to a finite optimum.
const DIVERGING_GAIN: f64 = 1e-4;
/// Towards a finite optimum the steps collapse, so more such steps than this mean that there is none.
const MAX_DIVERGING_STEPS: usize = 3;
/// A step that is halved this often without lowering the cost is lost in rounding.
const MAX_HALVINGS: i32 = 30;
/// The cost may rise by this share, which is the rounding of its `f64` sum.
const COST_NOISE: f64 = 1e-13;
/// After a step that moves no score by more than this, the error that is left is about its square.
const FINAL_SCORE_CHANGE: f64 = 3e-3;
/// The information matrix gets just enough jitter to cover its rounding, so that standard errors keep their digits.
const COVARIANCE_JITTER: f64 = 1e-13;
/// A variance inflation factor is at least 1, and is huge for a collinear column. Others are artefacts of the jitter.
const VALID_INFLATION: std::ops::Range<f64> = 0.5..1e10;
/// This many rows are gathered for one matrix product, which is enough for it to run at full speed.
const CHUNK: usize = 256;

/// How Newton's method ended.
pub enum Polished {
    /// The minimum is finite. This holds the cost at the new weights, and how far above the minimum it is.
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
    /// Returns nothing unless the problem is of this kind and small.
    pub fn of(problem: Problem<'a>) -> Option<Self> {
        let free_classes = problem.outputs().max(2) - 1;
        let size = (problem.design.columns() * free_classes) as f64;
        let work = (problem.examples.len() * (free_classes + 1)) as f64 * size * size;
        let is_small = (1.0..=MAX_WEIGHTS).contains(&size) && work <= MAX_FLOPS;
        (problem.loss.is_likelihood() && problem.penalty.is_none() && is_small)
            .then_some(Self { problem, free_classes })
    }

    /// Improves `weights`, which have one row a column.
    pub fn polish(&self, weights: &mut Array2<f32>, control: &Control) -> Result<Polished> {
        let mut free = self.free_weights(weights);
        let mut cost = self.cost(&free);
        let mut predicted_decrease = 0.0;
        let mut diverging_steps = 0;
        for _ in 0..MAX_STEPS {
            control.proceed()?;
            let (gradient, information) = self.derivatives(&free);
            let mut step = gradient.clone();
            Cholesky::new(information.as_ref(), RESOLUTION).solve(&mut step);
            predicted_decrease = gradient.iter().zip(&step).map(|(slope, change)| slope * change).sum();
            let score_change = self.over_rows(
                &step,
                |_, scores| scores.iter().fold(0.0, |most: f64, moved| most.max(moved.abs())),
                f64::max,
            );
            diverging_steps +=
                usize::from(score_change > DIVERGING_SCORE_CHANGE && predicted_decrease < DIVERGING_GAIN * cost);
            if !score_change.is_finite() || diverging_steps > MAX_DIVERGING_STEPS {
                return Ok(Polished::Unbounded);
            }
            let step = Array2::from_shape_vec(free.dim(), step).expect("one entry a weight");
            let mut trials = (0..MAX_HALVINGS)
                .map(|halvings| &free - &step * 0.5f64.powi(halvings))
                .map(|trial| (self.cost(&trial), trial));
            let Some(better) = trials.find(|(found, _)| *found <= cost * (1.0 + COST_NOISE)) else { break };
            (cost, free) = better;
            if score_change < FINAL_SCORE_CHANGE {
                break;
            }
        }
        *weights = self.full_weights(&free);
        let rounded = self.cost(&self.free_weights(weights));
        Ok(Polished::Finite { cost: rounded, gap: (rounded - cost).max(0.0) + predicted_decrease })
    }

    /// The inverse of [`Self::free_weights`]. With several outputs, each column's weights sum to zero.
    fn full_weights(&self, free: &Array2<f64>) -> Array2<f32> {
        let outputs = self.problem.outputs();
        let mut all = Array2::zeros((free.ncols(), outputs));
        all.slice_mut(s![.., outputs - self.free_classes..]).assign(&free.t());
        if outputs > 1 {
            all -= &(all.sum_axis(Axis(1)) / outputs as f64).insert_axis(Axis(1));
        }
        all.mapv(|weight| weight as f32)
    }

    fn cost(&self, free: &Array2<f64>) -> f64 {
        let examples = self.problem.examples;
        let loss = |index: usize, scores: &[f64]| {
            let top = scores.iter().fold(0.0, |top: f64, &score| top.max(score));
            let own = examples.labels[index].checked_sub(1).map_or(0.0, |class| scores[class as usize]);
            f64::from(examples.weights[index])
                * (scores.iter().fold((-top).exp(), |sum, score| sum + (score - top).exp()).ln() + top - own)
        };
        self.over_rows(free.as_slice().expect("contiguous"), loss, |a, b| a + b) / examples.total_weight()
    }

    /// Combines `value(index, scores)` over the examples, in a fixed order.
    fn over_rows(
        &self,
        free: &[f64],
        value: impl Fn(usize, &[f64]) -> f64 + Sync,
        combine: fn(f64, f64) -> f64,
    ) -> f64 {
        let rows = self.problem.examples.rows.par_iter().enumerate().with_min_len(1024);
        rows.map(|(index, &row)| value(index, &self.scores(row, free)))
            .collect::<Vec<_>>()
            .into_iter()
            .fold(0.0, combine)
    }

    /// The covariance of the free weights for one unit of total row weight, or nothing if columns are collinear.
    pub fn covariance(&self, weights: &Array2<f32>) -> Option<Array2<f64>> {
        let (_, information) = self.derivatives(&self.free_weights(weights));
        let factor = Cholesky::new(information.as_ref(), COVARIANCE_JITTER);
        let size = information.nrows();
        let mut covariance = Array2::eye(size);
        for mut row in covariance.rows_mut() {
            factor.solve(row.as_slice_mut().expect("rows are contiguous"));
        }
        let inflation = |i: usize| covariance[(i, i)] * information[(i, i)];
        (0..size).all(|i| VALID_INFLATION.contains(&inflation(i))).then_some(covariance)
    }

    /// The weights relative to the first class, with one row for each other class.
    pub fn free_weights(&self, weights: &Array2<f32>) -> Array2<f64> {
        let first = weights.ncols() - self.free_classes;
        Array2::from_shape_fn((self.free_classes, weights.nrows()), |(class, column)| {
            f64::from(weights[(column, first + class)]) - if first == 1 { f64::from(weights[(column, 0)]) } else { 0.0 }
        })
    }

    fn scores(&self, row: u32, free: &[f64]) -> Vec<f64> {
        let mut scores = vec![0.0; self.free_classes];
        let columns = self.problem.design.columns();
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
        let free = free.as_slice().expect("contiguous");
        let size = free.len();
        let indices: Vec<usize> = memory::collect(0..self.problem.examples.len());
        let part = |indices: &[usize]| {
            let mut gradient = vec![0.0; size];
            let mut hessian = Mat::zeros(size, size);
            let values_per_row = size * (self.free_classes + 1);
            for indices in indices.chunks(CHUNK) {
                let mut roots = memory::filled(0.0, values_per_row * indices.len());
                for (&index, roots) in indices.iter().zip(roots.chunks_exact_mut(values_per_row)) {
                    self.add_example(index, free, &mut gradient, roots);
                }
                add_gram(hessian.as_mut(), MatRef::from_column_major_slice(&roots, size, roots.len() / size));
            }
            (gradient, hessian)
        };
        let parts: Vec<_> =
            indices.par_chunks(indices.len().div_ceil(rayon::current_num_threads())).map(part).collect();
        let add = |a: (Vec<f64>, Mat<f64>), b: (Vec<f64>, Mat<f64>)| {
            (a.0.iter().zip(b.0).map(|(a, b)| a + b).collect(), a.1 + b.1)
        };
        parts.into_iter().reduce(add).expect("there are examples")
    }

    /// Adds one example to `gradient`, and writes into `roots` the vectors whose Gram matrix is its Hessian.
    /// By the scores that Hessian is `Σⱼ pⱼ (eⱼ − p)(eⱼ − p)ᵀ`, so there is one vector for each class `j`.
    fn add_example(&self, index: usize, free: &[f64], gradient: &mut [f64], roots: &mut [f64]) {
        let Problem { design, examples, .. } = self.problem;
        let share = f64::from(examples.weights[index]) / examples.total_weight();
        let mut probabilities = [vec![0.0], self.scores(examples.rows[index], free)].concat();
        crate::linalg::math::softmax(&mut probabilities);
        let scales: Vec<f64> = probabilities.iter().map(|probability| (share * probability).sqrt()).collect();
        design.visit(examples.rows[index], |column, value| {
            for (class, probability) in probabilities.iter().enumerate().skip(1) {
                let error = |truth: usize| f64::from(value) * (probability - f64::from(u8::from(truth == class)));
                let position = (class - 1) * design.columns() + column;
                gradient[position] += share * error(examples.labels[index] as usize);
                for (j, scale) in scales.iter().enumerate() {
                    roots[j * free.len() + position] = scale * error(j);
                }
            }
        });
    }
}
