//! Coordinate descent on a quadratic model plus an L1 penalty.

use faer::Mat;
use rand::SeedableRng;
use rand::seq::SliceRandom;

use crate::control::Control;
use crate::error::Result;
use crate::linalg::factor::Cholesky;
use crate::linalg::vectorised;
use crate::solve::penalty::shrink;

/// A Hessian `H` that keeps track of `H · step` as the step is built.
pub trait Quadratic {
    /// Descent ends when a sweep gains less than this share of all that was gained, or after this many.
    const ENOUGH: (f64, usize);

    fn diagonal(&self, index: usize) -> f64;
    fn product(&self, index: usize) -> f64;
    fn shift(&mut self, index: usize, change: f64);

    /// Goes on by `share` of how far the step has moved since the last call.
    fn coast(&mut self, share: f64);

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
    /// Whether every weight that wants to move is here. If not, accuracy would be wasted.
    pub is_complete: bool,
    pub has_momentum: bool,
    pub control: &'a Control,
}

impl Subproblem<'_> {
    /// Returns whether the model's minimum was reached.
    pub fn solve<Q: Quadratic>(&mut self, model: &mut Q) -> Result<bool> {
        let mut order: Vec<usize> = (0..self.weights.len()).collect();
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(0);
        let (mut gained, mut next_jump, mut streak) = (0.0, 20, 0.0);
        let (mut previous, sweeps) =
            (self.weights.clone(), if self.is_complete { Q::ENOUGH.1 } else { Q::ENOUGH.1 / 20 });
        for sweep in 1..=sweeps {
            self.control.proceed()?;
            order.shuffle(&mut random);
            let (mut gain, mut agreement) = (0.0, 0.0);
            for &index in &order {
                let (curvature, change) = (model.diagonal(index), self.descend(model, index));
                let moved = self.weights[index] - previous[index];
                gain += curvature * change * change;
                agreement += curvature * change * moved;
            }
            gained += gain;
            if gain <= Q::ENOUGH.0 * gained || sweep == sweeps {
                return Ok(sweep < sweeps);
            }
            // Nesterov's momentum, dropped whenever a sweep pushes back against it. It matters most along
            // the flat valleys that a category's levels make with the bias.
            streak = if agreement > 0.0 && self.has_momentum && sweep != next_jump { streak + 1.0 } else { 0.0 };
            let share = streak / (streak + 3.0);
            coast(&mut self.weights, &mut previous, share);
            model.coast(share);
            if sweep == next_jump {
                self.jump(model);
                next_jump += 20 + self.weights.len() / 8;
            }
        }
        Ok(false)
    }

    /// Moves one weight to its best value, and returns how far.
    #[inline(always)]
    fn descend(&mut self, model: &mut impl Quadratic, index: usize) -> f64 {
        let (curvature, weight) = (model.diagonal(index), self.weights[index]);
        if curvature <= 0.0 {
            return 0.0;
        }
        let (wish, threshold) =
            (weight - (self.gradient[index] + model.product(index)) / curvature, self.l1[index] / curvature);
        // A wish that passes the threshold only by rounding is a zero.
        self.weights[index] = if wish.abs() <= threshold * (1.0 + 1e-6) { 0.0 } else { shrink(wish, threshold) };
        let change = self.weights[index] - weight;
        if change != 0.0 {
            model.shift(index, change);
        }
        change
    }

    /// Coordinate descent crawls along correlated columns. This goes straight towards the minimum for the
    /// present signs, as far as the first weight that reaches zero.
    fn jump(&mut self, model: &mut impl Quadratic) {
        let free: Vec<usize> =
            (0..self.weights.len()).filter(|&i| self.weights[i] != 0.0 || self.l1[i] == 0.0).collect();
        let downhill = |&i: &usize| -(self.gradient[i] + model.product(i) + self.l1[i].copysign(self.weights[i]));
        let Some(changes) = model.solve_within(&free, &free.iter().map(downhill).collect::<Vec<_>>()) else { return };
        let to_zero =
            |i: usize, change: f64| Some(-self.weights[i] / change).filter(|&length| length > 0.0 && self.l1[i] > 0.0);
        let lengths: Vec<_> = free.iter().zip(&changes).map(|(&i, &change)| to_zero(i, change)).collect();
        let length = lengths.iter().flatten().fold(1.0, |a, &b| b.min(a));
        for ((&i, change), to_zero) in free.iter().zip(changes).zip(lengths) {
            let change = if to_zero == Some(length) { -self.weights[i] } else { length * change };
            self.weights[i] += change;
            model.shift(i, change);
        }
    }
}

/// Remembers `values` in `previous`, and moves them on by `share` of how far they had come from there.
pub fn coast(values: &mut [f64], previous: &mut [f64], share: f64) {
    values
        .iter_mut()
        .zip(previous)
        .for_each(|(value, previous)| *value += share * (*value - std::mem::replace(previous, *value)));
}

/// The Hessian itself, for a few coordinates.
pub struct Gram {
    matrix: Mat<f64>,
    product: Vec<f64>,
    previous_product: Vec<f64>,
}

impl Gram {
    pub fn new(lower: Mat<f32>, ridge: &[f64]) -> Self {
        let mut matrix = Mat::from_fn(ridge.len(), ridge.len(), |i, j| f64::from(lower[(i.max(j), i.min(j))]));
        // Rounding in `f32` must not leave a direction of negative curvature.
        ridge.iter().enumerate().for_each(|(i, ridge)| matrix[(i, i)] = matrix[(i, i)] * (1.0 + 1e-5) + ridge);
        Self { matrix, product: vec![0.0; ridge.len()], previous_product: vec![0.0; ridge.len()] }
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
        vectorised(
            #[inline(always)]
            || entries.for_each(|(product, entry)| *product += change * entry),
        );
    }

    fn coast(&mut self, share: f64) {
        coast(&mut self.product, &mut self.previous_product, share);
    }

    fn solve_within(&self, indices: &[usize], right: &[f64]) -> Option<Vec<f64>> {
        let within = Mat::from_fn(indices.len(), indices.len(), |i, j| self.matrix[(indices[i], indices[j])]);
        let mut solution = right.to_vec();
        Cholesky::new(within.as_ref(), 1e-12).solve(&mut solution);
        Some(solution)
    }
}
