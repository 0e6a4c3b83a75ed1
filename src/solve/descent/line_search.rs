//! Tries the whole step. If that is too far, the scores at both ends give the scores anywhere between,
//! so the best length is found without reading the data.

use crate::error::Result;
use crate::linalg::vector;
use crate::solve::objective::{Objective, Point, sized};

/// The share of a cost that rounding in `f32` can account for.
const NOISE: f64 = 1e-6;

/// Leaves the new point in `trial` and returns the step's length, or nothing if no length is an improvement.
pub fn search(
    objective: &mut Objective,
    from: &Point,
    step: &mut [f32],
    promise: f64,
    trial: &mut Point,
) -> Result<Option<f64>> {
    if promise.is_nan() || promise <= 0.0 {
        return Ok(None);
    }
    let mut reach = 1.0;
    move_to(objective, from, step, 1.0, trial)?;
    while !trial.cost().is_finite() {
        if reach < 1e-30 {
            return Ok(None);
        }
        reach *= 1e-6;
        step.iter_mut().for_each(|change| *change *= 1e-6);
        move_to(objective, from, step, 1.0, trial)?;
    }
    let promise = promise * reach;
    let end_slope = end_slope(objective, from, step, trial);
    let noise = NOISE * from.cost().abs();
    let gain = from.cost() - trial.cost();
    // Where the cost is too flat to measure, its slope is still accurate.
    if gain > noise.max(0.05 * promise) || (gain > -noise && end_slope < 0.8 * promise) {
        return Ok(Some(reach));
    }
    let Some(length) = level_length(|length| slope_between(objective, from, trial, step, length), promise, end_slope)
    else {
        return Ok(None);
    };
    move_to(objective, from, step, length, trial)?;
    Ok((trial.cost() <= from.cost() + noise).then_some(reach * length))
}

fn move_to(objective: &mut Objective, from: &Point, step: &[f32], length: f64, trial: &mut Point) -> Result<()> {
    sized(&mut trial.weights, step.len());
    vector::combine(&mut trial.weights, &from.weights, step, |_, weight, change| weight + length as f32 * change);
    objective.evaluate(trial)
}

fn end_slope(objective: &Objective, from: &Point, step: &[f32], trial: &Point) -> f64 {
    let (penalised, penalty) = (objective.problem.penalised(), objective.problem.penalty);
    let smooth = vector::dot(&trial.gradient, step);
    if penalty.l1 == 0.0 {
        return smooth;
    }
    smooth + crate::solve::Penalty { l2: 0.0, ..penalty }.slope(&from.weights[..penalised], &step[..penalised], 1.0)
}

fn slope_between(objective: &Objective, from: &Point, to: &Point, step: &[f32], length: f64) -> f64 {
    let (problem, penalised) = (&objective.problem, objective.problem.penalised());
    let loss = objective.mean(|places, scratch| {
        let ends = from.scores[problem.entries(&places)].iter().zip(&to.scores[problem.entries(&places)]);
        let scores: Vec<f32> = ends.clone().map(|(from, to)| from + length as f32 * (to - from)).collect();
        let (_, slopes) = problem.weighted_slopes(problem.loss, places, &scores, scratch);
        slopes.iter().zip(ends).map(|(&slope, (from, to))| f64::from(slope) * f64::from(to - from)).sum()
    });
    loss + problem.penalty.slope(&from.weights[..penalised], &step[..penalised], length)
}

/// A length at which the rising `slope` is nearly level, given that it starts at `−promise`.
fn level_length(slope: impl Fn(f64) -> f64, promise: f64, end_slope: f64) -> Option<f64> {
    let (mut low, mut high) = ((0.0, -promise), (1.0, end_slope.max(promise)));
    for round in 0..40 {
        let secant = low.0 + (high.0 - low.0) * low.1 / (low.1 - high.1);
        // The secant crawls where the slope bends sharply, so every other guess just narrows the bracket.
        let length = match round % 2 {
            0 => secant,
            _ if low.0 == 0.0 => high.0 / 10.0,
            _ => (low.0 * high.0).sqrt(),
        };
        match slope(length) {
            found if (-0.25 * promise..=0.05 * promise).contains(&found) => return Some(length),
            found if found < 0.0 => low = (length, found),
            found => high = (length, found),
        }
        if low.0 > 0.95 * high.0 {
            break;
        }
    }
    (low.0 > 0.0).then_some(low.0)
}
