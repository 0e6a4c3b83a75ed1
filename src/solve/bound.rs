//! A lower bound on the minimum of a penalised cost, by duality.
//!
//! The slopes at any point give a plane under the mean loss. The plane plus the penalty has a minimum in
//! closed form, provided that the plane is level along the unpenalised biases.

use super::curvature::RowHessians;
use super::objective::Point;
use super::problem::Problem;
use crate::linalg::vector;

/// Rows whose slopes are adjusted to level the plane.
const LEVELLING_ROWS: usize = 2048;

/// `height` is the plane's value at `point`. A bound that would fall short of `wanted` is not worked out.
pub fn lower_bound(problem: &Problem, point: &Point, height: f64, wanted: f64) -> Option<f64> {
    if problem.penalty.is_none() {
        return None;
    }
    let unlevelled = plane_minimum(problem, &point.weights, &point.gradient, height);
    if !problem.design.has_bias() {
        return Some(unlevelled);
    }
    // Levelling also removes the part of the gradient that follows the features' means, often most of it.
    let cost = height + point.penalty;
    if cost - unlevelled > 4.0 * (cost - wanted) {
        return None;
    }
    let (gradient, drop) = level(problem, point)?;
    Some(plane_minimum(problem, &point.weights, &gradient, height - drop))
}

fn plane_minimum(problem: &Problem, weights: &[f32], gradient: &[f32], height: f64) -> f64 {
    let (weights, gradient) = (&weights[..problem.penalised()], &gradient[..problem.penalised()]);
    let super::Penalty { l1, l2 } = problem.penalty;
    let slope = |weight: f32, gradient: f32| f64::from(gradient) - l2 * f64::from(weight);
    let give = 0.5 / l2;
    let fall = |weight: f32, gradient: f32| {
        let excess = (slope(weight, gradient).abs() - l1).max(0.0);
        slope(weight, gradient) * f64::from(weight) + excess * excess * give
    };
    let curved = if l2 > 0.0 { height - vector::sum(weights, gradient, fall) } else { 0.0 };
    if l1 == 0.0 {
        return curved;
    }
    // The loss is never negative, so the plane is still under it when tilted towards zero until L1 outweighs it.
    let steepest = weights.iter().zip(gradient).map(|(&w, &g)| slope(w, g).abs()).fold(l1, f64::max);
    let at_origin = height - vector::sum(weights, gradient, |w, g| slope(w, g) * f64::from(w));
    curved.max(at_origin * l1 / steepest)
}

/// Takes the slopes of some rows at shifted scores, so that the biases' gradient vanishes.
/// Returns the new gradient and how much lower its plane lies, both to second order in the shift.
fn level(problem: &Problem, point: &Point) -> Option<(Vec<f32>, f64)> {
    let outputs = problem.outputs();
    let mut wanted: Vec<f64> = point.gradient[problem.penalised()..].iter().map(|&slope| -f64::from(slope)).collect();
    if problem.loss.is_relative() {
        let rounding = wanted.iter().sum::<f64>() / outputs as f64;
        wanted.iter_mut().for_each(|slope| *slope -= rounding);
    }
    // A class may have no curvature in a sample, above all under a hinge.
    let attempt = |count: usize| {
        let sample: Vec<_> = problem.examples.spread(count).map(|place| (place, 1.0)).collect();
        let hessians = RowHessians::new(problem, &point.scores, &sample);
        let shift = conjugate_gradients(&wanted, |shift| {
            let mut sum = vec![0.0; outputs];
            hessians.rows().for_each(|row| multiply(row, shift, |output, change| sum[output] += change));
            sum
        })?;
        shift.iter().all(|shift| shift.abs() < 0.5).then_some((sample, hessians, shift))
    };
    let (sample, hessians, shift) = attempt(LEVELLING_ROWS).or_else(|| attempt(usize::MAX))?;
    let (mut gradient, mut rows, mut changes) = (point.gradient.clone(), Vec::new(), Vec::new());
    for (&(place, _), row) in sample.iter().zip(hessians.rows()).filter(|(_, row)| row.0.iter().any(|&h| h > 0.0)) {
        rows.push(problem.examples.rows[place]);
        multiply(row, &shift, |_, change| changes.push(change as f32));
    }
    problem.design.add_gradient(&rows, outputs, &changes, &mut gradient, &[]);
    Some((gradient, inner(&shift, &wanted) / 2.0))
}

/// Hands over each entry of a row's Hessian times `shift`.
fn multiply((spread, reference): (&[f32], &[f32]), shift: &[f64], mut entry: impl FnMut(usize, f64)) {
    let common: f64 = reference.iter().zip(shift).map(|(&q, shift)| f64::from(q) * shift).sum();
    let pull = |output: usize| f64::from(spread[output]) * (shift[output] - common);
    let all: f64 = (0..shift.len()).map(pull).sum();
    (0..shift.len()).for_each(|output| entry(output, pull(output) - f64::from(reference[output]) * all));
}

fn inner(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn conjugate_gradients(target: &[f64], multiply: impl Fn(&[f64]) -> Vec<f64>) -> Option<Vec<f64>> {
    let (mut solution, mut residual, mut direction) = (vec![0.0; target.len()], target.to_vec(), target.to_vec());
    let mut left = inner(target, target);
    let enough = (1e-4 * left).max(1e-20);
    for _ in 0..50 {
        if left <= enough {
            return Some(solution);
        }
        let product = multiply(&direction);
        let step = Some(left / inner(&direction, &product)).filter(|step| step.is_finite() && *step > 0.0)?;
        solution.iter_mut().zip(&direction).for_each(|(x, d)| *x += step * d);
        residual.iter_mut().zip(&product).for_each(|(r, p)| *r -= step * p);
        let before = std::mem::replace(&mut left, inner(&residual, &residual));
        direction.iter_mut().zip(&residual).for_each(|(d, r)| *d = r + left / before * *d);
    }
    None
}
