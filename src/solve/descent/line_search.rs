//! Chooses how far to go along a step. The whole step is tried first, and is kept if it lowers the cost enough
//! (Armijo's condition). Otherwise the search looks for the length at which the cost's slope is nearly zero.
//! Scores are linear in the weights, so those at both ends give the scores anywhere between, and that search
//! does not read the features.

use crate::error::Result;
use crate::linalg::vector;
use crate::solve::objective::{Objective, Point, ensure_length};
use crate::solve::penalty::Penalty;

/// The share of a cost that rounding in `f32` can account for.
const COST_NOISE: f64 = 1e-6;
/// A whole step must gain this share of its predicted decrease. An exact Newton step gains half.
const SUFFICIENT_DECREASE: f64 = 0.05;
/// Where noise hides the gain, a whole step is kept if it ends on an upward slope of less than this share of the
/// downward slope that it began with. On a parabola, any share below 1 means that the cost fell.
const MAX_END_SLOPE: f64 = 0.8;
/// A step whose cost overflows is wrong by orders of magnitude, so it is shortened by this factor at a time.
const OVERFLOW_BACKOFF: f64 = 1e-6;
/// A step that still overflows at this length is given up, since `f32` cannot hold a much shorter one.
const MIN_LENGTH: f64 = 1e-30;
/// The slopes that count as nearly zero, as shares of the initial slope's size (Wolfe's curvature condition).
/// Stopping short of the minimum always lowers the cost, so more is allowed on that side.
const ACCEPTED_SLOPES: (f64, f64) = (-0.25, 0.05);
/// This many trials narrow the bracket to any length that `f32` weights can show.
const MAX_TRIALS: usize = 40;
/// Until a length with a downward slope is known, the bracket is narrowed by this factor.
const BACKTRACKING_FACTOR: f64 = 10.0;
/// A bracket whose ends have this ratio holds a kink, at which the slope jumps over zero.
const TIGHT_BRACKET: f64 = 0.95;

/// Leaves the new point in `trial` and returns the step's length, or nothing if no length is an improvement.
pub fn search(
    objective: &mut Objective,
    from: &Point,
    step: &mut [f32],
    predicted_decrease: f64,
    trial: &mut Point,
) -> Result<Option<f64>> {
    if predicted_decrease.is_nan() || predicted_decrease <= 0.0 {
        return Ok(None);
    }
    let Some(scale) = shorten_until_finite(objective, from, step, trial)? else { return Ok(None) };
    let predicted_decrease = predicted_decrease * scale;
    let end_slope = end_slope(objective, from, step, trial);
    let noise = COST_NOISE * from.cost().abs();
    let gain = from.cost() - trial.cost();
    let gains_enough = gain > noise.max(SUFFICIENT_DECREASE * predicted_decrease);
    // Where the cost is too flat to measure, its slope is still accurate.
    if gains_enough || (gain > -noise && end_slope < MAX_END_SLOPE * predicted_decrease) {
        return Ok(Some(scale));
    }
    let slope_at = |length| slope_between(objective, from, trial, step, length);
    let Some(length) = find_zero_slope(slope_at, predicted_decrease, end_slope) else { return Ok(None) };
    move_to(objective, from, step, length, trial)?;
    Ok((trial.cost() <= from.cost() + noise).then_some(scale * length))
}

/// Evaluates `trial` at the end of `step`, which is first scaled down if the cost overflows. Returns that scale.
fn shorten_until_finite(
    objective: &mut Objective,
    from: &Point,
    step: &mut [f32],
    trial: &mut Point,
) -> Result<Option<f64>> {
    let mut scale = 1.0;
    loop {
        move_to(objective, from, step, 1.0, trial)?;
        if trial.cost().is_finite() {
            return Ok(Some(scale));
        }
        if scale < MIN_LENGTH {
            return Ok(None);
        }
        scale *= OVERFLOW_BACKOFF;
        step.iter_mut().for_each(|change| *change *= OVERFLOW_BACKOFF as f32);
    }
}

fn move_to(objective: &mut Objective, from: &Point, step: &[f32], length: f64, trial: &mut Point) -> Result<()> {
    ensure_length(&mut trial.weights, step.len());
    vector::combine(&mut trial.weights, &from.weights, step, |_, weight, change| weight + length as f32 * change);
    objective.evaluate(trial)
}

/// The cost's derivative along `step` at its end, `trial`.
fn end_slope(objective: &Objective, from: &Point, step: &[f32], trial: &Point) -> f64 {
    let problem = &objective.problem;
    let smooth = vector::dot(&trial.gradient, step);
    if problem.penalty.l1 == 0.0 {
        return smooth;
    }
    // The gradient already holds the L2 penalty's part.
    let l1_only = Penalty { l2: 0.0, ..problem.penalty };
    smooth + l1_only.slope(&from.weights[..problem.penalised()], &step[..problem.penalised()], 1.0)
}

/// The cost's derivative along `step` at `length`, from scores interpolated between the two ends.
fn slope_between(objective: &Objective, from: &Point, to: &Point, step: &[f32], length: f64) -> f64 {
    let problem = &objective.problem;
    let loss = objective.mean(|range, scratch| {
        let ends = from.scores[problem.entries(&range)].iter().zip(&to.scores[problem.entries(&range)]);
        let scores: Vec<f32> = ends.clone().map(|(from, to)| from + length as f32 * (to - from)).collect();
        let (_, slopes) = problem.weighted_slopes(problem.loss, range, &scores, scratch);
        slopes.iter().zip(ends).map(|(&slope, (from, to))| f64::from(slope) * f64::from(to - from)).sum()
    });
    loss + problem.penalty.slope(&from.weights[..problem.penalised()], &step[..problem.penalised()], length)
}

/// One end of the interval that holds the best length.
struct Endpoint {
    length: f64,
    slope: f64,
}

/// A length in (0, 1) at which the slope, which rises from `−predicted_decrease`, is nearly zero.
fn find_zero_slope(slope_at: impl Fn(f64) -> f64, predicted_decrease: f64, end_slope: f64) -> Option<f64> {
    let accepted = ACCEPTED_SLOPES.0 * predicted_decrease..=ACCEPTED_SLOPES.1 * predicted_decrease;
    let mut low = Endpoint { length: 0.0, slope: -predicted_decrease };
    let mut high = Endpoint { length: 1.0, slope: end_slope.max(predicted_decrease) };
    for trial in 0..MAX_TRIALS {
        // The secant method crawls where the slope bends sharply, so every other trial just narrows the bracket.
        let length = if trial % 2 == 0 {
            low.length + (high.length - low.length) * low.slope / (low.slope - high.slope)
        } else if low.length == 0.0 {
            high.length / BACKTRACKING_FACTOR
        } else {
            (low.length * high.length).sqrt()
        };
        match slope_at(length) {
            slope if accepted.contains(&slope) => return Some(length),
            slope if slope < 0.0 => low = Endpoint { length, slope },
            slope => high = Endpoint { length, slope },
        }
        if low.length > TIGHT_BRACKET * high.length {
            break;
        }
    }
    (low.length > 0.0).then_some(low.length)
}
