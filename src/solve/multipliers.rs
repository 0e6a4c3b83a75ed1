//! The method of multipliers: a kinked loss as a short series of smooth problems, under any penalty.

use super::audit::audited;
use super::bound::lower_bound;
use super::descent::{BEYOND_PROOF, Descent, Stall};
use super::fit::{Gap, Outcome, Stop, Trace, ZERO_COST};
use super::loss::Kinked;
use super::objective::{Objective, Point};
use super::problem::Problem;
use crate::error::Result;

/// Narrower rounding than this drowns in the error of `f32` scores.
const NARROWEST: f64 = 1e-3;

/// `duals` holds every row of the design. Leaves the best weights found in `weights`.
pub fn minimise(
    problem: Problem,
    kinked: &dyn Kinked,
    weights: &mut [f32],
    mut duals: Vec<f32>,
    trace: &mut Trace,
) -> Result<Outcome> {
    let mut point = Point::at(weights.to_vec());
    let mut descent = Descent::new(&problem);
    let mut best = Outcome { cost: f64::INFINITY, gap: Gap::above(None, f64::INFINITY), stop: Stop::Tolerance };
    let (mut bound, mut width, mut rounds) = (0.0f64, 1.0, Stall::default());
    let mut last_mismatch = f64::INFINITY;
    loop {
        let rounded = kinked.rounded(&duals, width);
        let smooth = Problem { loss: &*rounded, ..problem };
        let mut objective = Objective::new(smooth, trace.control);
        objective.evaluate(&mut point)?;
        let (mut stall, mut steps) = (Stall::default(), 0);
        let mismatch = loop {
            let loss = objective.mean_loss(problem.loss, &point.scores);
            let (cost, mismatch) = (loss + point.penalty, mean_mismatch(&objective, kinked, &point));
            if cost < best.cost {
                best.cost = cost;
                weights.copy_from_slice(&point.weights);
            }
            let allowed = trace.allowed(best.cost);
            let wanted = if trace.is_exhausted() { 0.0 } else { best.cost - allowed };
            bound = bound.max(lower_bound(&smooth, &point, loss - mismatch, wanted).unwrap_or(0.0));
            best.gap = Gap::above(Some(bound), best.cost);
            if steps > 0 {
                trace.record(cost, Some(best.gap));
            }
            if problem.penalty.is_none() && cost <= ZERO_COST {
                best.gap = best.gap.or_estimate(0.0);
            }
            if best.gap.size <= allowed {
                return Ok(best);
            }
            let estimate = descent.plan(&mut objective, &point)?;
            let settled = Outcome { gap: best.gap.or_estimate(2.0 * mismatch + estimate), ..best };
            if trace.rough && mismatch + descent.promise().abs() <= allowed {
                return Ok(best);
            }
            if estimate <= (BEYOND_PROOF * cost).max(1e-4 * allowed) && settled.gap.size <= allowed {
                return Ok(audited(settled, &smooth, &point, trace));
            }
            if trace.is_exhausted() {
                return Ok(Outcome { stop: Stop::IterationLimit, ..best });
            }
            let duals_lag = mismatch > allowed / 3.0 && steps > 0 && descent.promise() < 0.02 * mismatch;
            if duals_lag
                || stall.is_reached(point.cost(), descent.promise())
                || !descent.advance(&mut objective, &mut point)?
            {
                if !duals_lag && settled.gap.size <= allowed {
                    return Ok(audited(settled, &smooth, &point, trace));
                }
                if rounds.is_reached(best.cost, mismatch) {
                    return Ok(Outcome {
                        stop: Stop::Precision,
                        ..if duals_lag { best } else { audited(settled, &smooth, &point, trace) }
                    });
                }
                break mismatch;
            }
            steps += 1;
        };
        let next = next_duals(&smooth, &point);
        drop(objective);
        drop(rounded);
        duals = next;
        // Narrower rounding makes the duals move faster, and each smooth problem harder.
        if mismatch > 0.3 * last_mismatch {
            width = (width * 0.4).max(NARROWEST);
        }
        last_mismatch = mismatch;
    }
}

/// The slopes of the rounded loss, each at its row of the design.
fn next_duals(smooth: &Problem, point: &Point) -> Vec<f32> {
    let (examples, outputs) = (smooth.examples, smooth.outputs());
    let (mut losses, mut slopes) = (vec![0.0; examples.len()], vec![0.0; point.scores.len()]);
    smooth.loss.evaluate(examples.tile(0..examples.len(), &point.scores), &mut losses, &mut slopes);
    let mut duals = vec![0.0; smooth.design.rows() * outputs];
    for (&row, slopes) in examples.rows.iter().zip(slopes.chunks_exact(outputs)) {
        duals[row as usize * outputs..][..outputs].copy_from_slice(slopes);
    }
    duals
}

/// How far the plane of the rounded loss's slopes lies under the true loss at `point`.
fn mean_mismatch(objective: &Objective, kinked: &dyn Kinked, point: &Point) -> f64 {
    let (problem, outputs) = (&objective.problem, objective.problem.outputs());
    objective.mean(|places, scratch| {
        let tile = problem.examples.tile(places.clone(), &point.scores[problem.entries(&places)]);
        scratch.resize(places.len() + tile.scores.len(), 0.0);
        let (losses, slopes) = scratch.split_at_mut(places.len());
        problem.loss.evaluate(tile, losses, slopes);
        let rows = tile.scores.chunks_exact(outputs).zip(slopes.chunks_exact(outputs)).zip(tile.labels);
        let mismatches = rows.map(|((scores, slopes), &label)| kinked.mismatch(label, scores, slopes));
        mismatches.zip(&problem.examples.weights[places]).map(|(mismatch, &weight)| f64::from(mismatch * weight)).sum()
    })
}
