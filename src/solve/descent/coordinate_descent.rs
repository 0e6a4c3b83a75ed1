//! Solves the proximal Newton method's subproblem: a quadratic model plus an L1 penalty, over a working set.
//!
//! Each sweep moves every weight, in random order, to its best value by soft thresholding. That alone crawls along
//! correlated columns, so two things speed it up: Nesterov's momentum between sweeps, and now and then a Newton step
//! on the weights that are not zero.

use rand::SeedableRng;
use rand::seq::SliceRandom;

use super::quadratic::{Quadratic, extrapolate};
use crate::control::Control;
use crate::error::Result;
use crate::memory;
use crate::solve::penalty::soft_threshold;

/// A working set that lacks some violators gets this many times fewer sweeps, since accuracy would be wasted on it.
const PARTIAL_SWEEPS_DIVISOR: usize = 20;
/// This many sweeps come before each Newton step, which lets the weights' signs settle.
const SWEEPS_PER_NEWTON_STEP: usize = 20;
/// A Newton step costs about one sweep for this many weights, so larger working sets wait that much longer.
const WEIGHTS_PER_EXTRA_SWEEP: usize = 8;
/// A weight that passes the L1 threshold by less than this share does so by rounding, and is set to zero.
const THRESHOLD_MARGIN: f64 = 1e-6;

/// Minimise `gradient · step + stepᵀ H step / 2 + Σ l1 |weight|`, where `step` is the change of the weights.
pub struct Subproblem<'a> {
    /// These start at the present point, and end at the solution.
    pub weights: Vec<f64>,
    /// The gradient at the present point.
    pub gradient: Vec<f64>,
    /// Each weight's L1 penalty, which is 0 for a bias.
    pub l1: Vec<f64>,
    /// The sign that each weight is held to, or 0 if it is free.
    pub signs: Vec<f64>,
    /// Whether every zero that violates the optimality condition is in the working set.
    pub has_all_violators: bool,
    pub has_momentum: bool,
    pub control: &'a Control,
}

impl Subproblem<'_> {
    /// Returns whether the minimum was reached before the sweeps ran out.
    pub fn solve<Q: Quadratic>(&mut self, hessian: &mut Q) -> Result<bool> {
        let max_sweeps = if self.has_all_violators { Q::MAX_SWEEPS } else { Q::MAX_SWEEPS / PARTIAL_SWEEPS_DIVISOR };
        let mut order: Vec<usize> = memory::collect(0..self.weights.len());
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(0);
        let mut previous = memory::cloned(&self.weights);
        let mut total_gain = 0.0;
        let mut next_newton_step = SWEEPS_PER_NEWTON_STEP;
        let mut sweeps_since_restart = 0.0;
        for sweep in 1..=max_sweeps {
            self.control.proceed()?;
            order.shuffle(&mut random);
            let mut gain = 0.0;
            // This is positive when the sweep goes the way that the weights were already moving.
            let mut alignment = 0.0;
            for &index in &order {
                let curvature = hessian.diagonal(index);
                let change = self.update_coordinate(hessian, index);
                gain += curvature * change * change;
                alignment += curvature * change * (self.weights[index] - previous[index]);
            }
            total_gain += gain;
            if gain <= Q::TOLERANCE * total_gain || sweep == max_sweeps {
                return Ok(sweep < max_sweeps);
            }
            // Momentum restarts whenever a sweep pushes back against it. It matters most along the flat valleys
            // that a category's levels make with the bias.
            let keeps_momentum = alignment > 0.0 && self.has_momentum && sweep != next_newton_step;
            sweeps_since_restart = if keeps_momentum { sweeps_since_restart + 1.0 } else { 0.0 };
            // Nesterov's schedule is k / (k + 3).
            let momentum = sweeps_since_restart / (sweeps_since_restart + 3.0);
            extrapolate(&mut self.weights, &mut previous, momentum);
            hessian.extrapolate(momentum);
            if sweep == next_newton_step {
                self.newton_step_on_support(hessian);
                next_newton_step += SWEEPS_PER_NEWTON_STEP + self.weights.len() / WEIGHTS_PER_EXTRA_SWEEP;
            }
        }
        Ok(false)
    }

    /// Moves one weight to its best value, and returns the change.
    #[inline(always)]
    fn update_coordinate(&mut self, hessian: &mut impl Quadratic, index: usize) -> f64 {
        let curvature = hessian.diagonal(index);
        if curvature <= 0.0 {
            return 0.0;
        }
        let weight = self.weights[index];
        let unpenalised = weight - (self.gradient[index] + hessian.product(index)) / curvature;
        let threshold = self.l1[index] / curvature;
        let is_zero =
            unpenalised.abs() <= threshold * (1.0 + THRESHOLD_MARGIN) || self.signs[index] * unpenalised < 0.0;
        self.weights[index] = if is_zero { 0.0 } else { soft_threshold(unpenalised, threshold) };
        let change = self.weights[index] - weight;
        if change != 0.0 {
            hessian.add_to_step(index, change);
        }
        change
    }

    /// Whether the subproblem has a kink or a bound where this weight is zero.
    fn stops_at_zero(&self, index: usize) -> bool {
        self.l1[index] > 0.0 || self.signs[index] != 0.0
    }

    /// With the weights' signs held fixed the subproblem is smooth. This goes straight towards its minimum, as far as
    /// the first weight that reaches zero.
    fn newton_step_on_support(&mut self, hessian: &mut impl Quadratic) {
        let support: Vec<usize> =
            memory::collect((0..self.weights.len()).filter(|&i| self.weights[i] != 0.0 || !self.stops_at_zero(i)));
        let downhill = |&i: &usize| -(self.gradient[i] + hessian.product(i) + self.l1[i].copysign(self.weights[i]));
        let right: Vec<f64> = support.iter().map(downhill).collect();
        let Some(changes) = hessian.solve_within(&support, &right) else { return };
        let length_to_zero = |i: usize, change: f64| {
            Some(-self.weights[i] / change).filter(|&length| length > 0.0 && self.stops_at_zero(i))
        };
        let crossings: Vec<_> = support.iter().zip(&changes).map(|(&i, &change)| length_to_zero(i, change)).collect();
        let length = crossings.iter().flatten().fold(1.0, |a, &b| b.min(a));
        for ((&i, change), crossing) in support.iter().zip(changes).zip(crossings) {
            let change = if crossing == Some(length) { -self.weights[i] } else { length * change };
            self.weights[i] += change;
            hessian.add_to_step(i, change);
        }
    }
}
