//! A lower bound on the minimum of a penalised cost, by Fenchel duality. Its distance from the cost is the duality gap.
//!
//! The slopes at any point give a plane under the mean loss. The plane plus the penalty has a minimum in closed form,
//! which is the dual objective. The biases have no penalty, so the plane must first be made level along them, which
//! is the dual's constraint that the slopes sum to zero.

use std::borrow::Cow;

use super::curvature::RowHessians;
use super::objective::Point;
use super::penalty::Penalty;
use super::problem::Problem;
use crate::linalg::vector;
use crate::memory;

/// The slopes of this many rows are adjusted to level the plane. That is cheap, and keeps each adjustment small.
const LEVELLING_ROWS: usize = 2048;
/// If that fails, this many are tried. All of a very large table would take more memory than the rest of its fit.
const MAX_LEVELLING_ROWS: usize = 1 << 20;
/// Levelling removes the part of the gradient that follows the features' means, which is often most of it.
/// So it is tried when the gap before levelling is within this many times the gap that is needed.
const LEVELLING_GAIN: f64 = 4.0;
/// Levelling is done to second order, which does not hold for a larger shift of the scores than this.
const MAX_SHIFT: f64 = 0.5;
/// Conjugate gradients stop when the squared residual has fallen to this share. What is left is of higher order.
const CG_TOLERANCE: f64 = 1e-4;
/// A squared residual below this is the rounding of an `f32` gradient.
const CG_NOISE: f64 = 1e-20;
/// The biases' Hessian is well conditioned unless a class has no curvature, and then more iterations would not help.
const CG_ITERATIONS: usize = 50;

/// `height` is the plane's value at `point`. A bound that would fall short of `needed` may not be worked out.
pub fn lower_bound(problem: &Problem, point: &Point, height: f64, needed: f64) -> Option<f64> {
    if problem.penalty.is_none() {
        return None;
    }
    let unlevelled = dual_objective(problem, &point.weights, &point.gradient, height);
    if !problem.design.has_bias() {
        return Some(unlevelled);
    }
    let cost = height + point.penalty;
    if cost - unlevelled > LEVELLING_GAIN * (cost - needed) {
        return None;
    }
    let (gradient, drop) = level(problem, point)?;
    Some(dual_objective(problem, &point.weights, &gradient, height - drop))
}

/// The minimum of the penalty plus the plane that has `height` at `weights`. `gradient` includes the L2 penalty's.
fn dual_objective(problem: &Problem, weights: &[f32], gradient: &[f32], mut height: f64) -> f64 {
    let weights = &weights[..problem.penalised()];
    let mut gradient = Cow::from(&gradient[..problem.penalised()]);
    let Penalty { l1, l2 } = problem.penalty;
    let slope = |weight: f32, gradient: f32| f64::from(gradient) - l2 * f64::from(weight);
    // Where the plane falls towards a weight's bound, the level plane at that bound lies under it on the allowed side.
    for constraint in problem.constraints() {
        let weight = weights[constraint.position];
        let slope = slope(weight, gradient[constraint.position]);
        if constraint.blocks(slope as f32) {
            height -= slope * f64::from(weight);
            gradient.to_mut()[constraint.position] = l2 as f32 * weight;
        }
    }
    let gradient = &*gradient;
    let half_inverse_l2 = 0.5 / l2;
    let fall = |weight: f32, gradient: f32| {
        let excess = (slope(weight, gradient).abs() - l1).max(0.0);
        slope(weight, gradient) * f64::from(weight) + excess * excess * half_inverse_l2
    };
    let by_l2 = if l2 > 0.0 { height - vector::sum(weights, gradient, fall) } else { 0.0 };
    if l1 == 0.0 {
        return by_l2;
    }
    // The loss is never negative, so the plane is still under it when scaled towards zero until L1 outweighs it.
    let steepest = weights.iter().zip(gradient).map(|(&w, &g)| slope(w, g).abs()).fold(l1, f64::max);
    let at_origin = height - vector::sum(weights, gradient, |w, g| slope(w, g) * f64::from(w));
    by_l2.max(at_origin * l1 / steepest)
}

/// Takes the slopes of some rows at shifted scores, so that the biases' gradient vanishes.
/// Returns the new gradient and how much lower its plane lies, both to second order in the shift.
fn level(problem: &Problem, point: &Point) -> Option<(Vec<f32>, f64)> {
    let outputs = problem.outputs();
    let mut target: Vec<f64> = point.gradient[problem.penalised()..].iter().map(|&slope| -f64::from(slope)).collect();
    if problem.loss.is_shift_invariant() {
        let rounding = target.iter().sum::<f64>() / outputs as f64;
        target.iter_mut().for_each(|slope| *slope -= rounding);
    }
    let attempt = |count: usize| {
        let sample: Vec<_> = memory::collect(problem.examples.sample_evenly(count).map(|index| (index, 1.0)));
        let hessians = RowHessians::new(problem, &point.scores, &sample);
        let shift = conjugate_gradients(&target, |shift| {
            let mut sum = vec![0.0; outputs];
            hessians.rows().for_each(|row| multiply(row, shift, |output, change| sum[output] += change));
            sum
        })?;
        shift.iter().all(|shift| shift.abs() < MAX_SHIFT).then_some((sample, hessians, shift))
    };
    // A class may have no curvature in a sample, above all under a hinge.
    let (sample, hessians, shift) = attempt(LEVELLING_ROWS).or_else(|| attempt(MAX_LEVELLING_ROWS))?;
    let mut rows = Vec::new();
    let mut changes = Vec::new();
    for (&(index, _), row) in sample.iter().zip(hessians.rows()).filter(|(_, row)| row.0.iter().any(|&h| h > 0.0)) {
        rows.push(problem.examples.rows[index]);
        multiply(row, &shift, |_, change| memory::push(&mut changes, change as f32));
    }
    let mut gradient = memory::cloned(&point.gradient);
    problem.design.add_gradient(&rows, outputs, &changes, &mut gradient, &[]);
    Some((gradient, dot(&shift, &target) / 2.0))
}

/// Calls `entry(output, value)` for each entry of a row's Hessian times `shift`.
fn multiply((curvatures, center): (&[f32], &[f32]), shift: &[f64], mut entry: impl FnMut(usize, f64)) {
    let center_shift: f64 = center.iter().zip(shift).map(|(&share, shift)| f64::from(share) * shift).sum();
    let deviation = |output: usize| f64::from(curvatures[output]) * (shift[output] - center_shift);
    let total: f64 = (0..shift.len()).map(deviation).sum();
    (0..shift.len()).for_each(|output| entry(output, deviation(output) - f64::from(center[output]) * total));
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Solves `multiply(x) = target`, or returns nothing if the matrix is singular in that direction.
fn conjugate_gradients(target: &[f64], multiply: impl Fn(&[f64]) -> Vec<f64>) -> Option<Vec<f64>> {
    let mut solution = vec![0.0; target.len()];
    let mut residual = target.to_vec();
    let mut direction = target.to_vec();
    let mut squared_residual = dot(target, target);
    let tolerance = (CG_TOLERANCE * squared_residual).max(CG_NOISE);
    for _ in 0..CG_ITERATIONS {
        if squared_residual <= tolerance {
            return Some(solution);
        }
        let product = multiply(&direction);
        let step = Some(squared_residual / dot(&direction, &product)).filter(|step| step.is_finite() && *step > 0.0)?;
        solution.iter_mut().zip(&direction).for_each(|(x, d)| *x += step * d);
        residual.iter_mut().zip(&product).for_each(|(r, p)| *r -= step * p);
        let before = std::mem::replace(&mut squared_residual, dot(&residual, &residual));
        direction.iter_mut().zip(&residual).for_each(|(d, r)| *d = r + squared_residual / before * *d);
    }
    None
}
