//! The `auto` solver, which chooses the algorithm from the loss, the penalty and the shape of the data.
//!
//! Dual coordinate ascent goes first where it suits the data. Otherwise, or to finish its work, a kinked loss goes to
//! the method of multipliers and a smooth one to second-order descent. From a cold start on tall data, those two take
//! their first steps on a sample of the rows.

use super::collinearity::check_estimate;
use super::descent::Descent;
use super::dual_ascent::{self, DualSolution};
use super::fit::{Gap, Method, Stop, Termination, Trace};
use super::loss::Kinked;
use super::multipliers;
use super::objective::{Objective, Point};
use super::penalty::Penalty;
use super::problem::Problem;
use crate::control::Control;
use crate::error::Result;
use crate::memory;

/// The first steps on tall data use one row in this many, so that all of them together cost about one pass.
const SAMPLE_DIVISOR: usize = 12;
/// A smaller sample than this would save too little time to matter.
const MIN_SAMPLE_ROWS: usize = 2000;
/// With fewer rows a column than this, a sample's minimum is no better a start than zero.
const MIN_SAMPLE_ROWS_PER_COLUMN: usize = 5;
/// A sample may be separable, so it always gets an L2 penalty of this much, divided by its rows.
const SAMPLE_L2: f64 = 1e-2;
/// A sample's minimum is off by about `parameters / rows` in cost. Steps that gain less than this share of that
/// only fit noise.
const SAMPLE_NOISE_SHARE: f64 = 0.1;
/// A sample gets at most this many steps, which cost less than two passes over all rows.
const MAX_SAMPLE_STEPS: usize = 20;

/// Minimises from `point`'s weights, which are zero unless `is_warm`. Its scores are left either right or empty.
pub fn minimise(
    problem: Problem,
    point: &mut Point,
    mut is_warm: bool,
    trace: &mut Trace,
) -> Result<(Method, Termination)> {
    let mut duals = None;
    if let Some(dual) =
        problem.loss.dual().filter(|_| !trace.is_exhausted() && dual_ascent::suits(&problem, is_warm, trace.rough))
    {
        let DualSolution { point: found, duals: found_duals, gap } = dual_ascent::minimise(problem, dual, trace)?;
        *point = found;
        let cost = point.cost();
        if let Some(gap) = gap.filter(|gap| gap.size <= trace.allowed_gap(cost)) {
            return Ok((Method::DualAscent, Termination { cost, gap, stop: Stop::Tolerance }));
        }
        duals = Some(found_duals);
        is_warm = true;
    }
    let method = match problem.loss.kinked() {
        _ if duals.is_some() => Method::DualAscent,
        Some(_) => Method::Multipliers,
        None if problem.penalty.l1 > 0.0 => Method::ProximalNewton,
        None => Method::QuasiNewton,
    };
    let needs_start = !is_warm && !trace.is_exhausted();
    let termination = match problem.loss.kinked() {
        Some(kinked) => minimise_kinked(problem, kinked, point, duals, needs_start, trace)?,
        None => minimise_smooth(problem, point, needs_start, trace)?,
    };
    Ok((method, termination))
}

fn minimise_kinked(
    problem: Problem,
    kinked: &dyn Kinked,
    point: &mut Point,
    duals: Option<Vec<f32>>,
    needs_start: bool,
    trace: &mut Trace,
) -> Result<Termination> {
    let duals = duals.unwrap_or_else(|| memory::filled(0.0, problem.design.rows() * problem.outputs()));
    if needs_start {
        let smoothed = kinked.smoothed(&duals, multipliers::FIRST_WIDTH);
        start_on_sample(Problem { loss: &*smoothed, ..problem }, point, trace.control)?;
    }
    point.scores = Vec::new();
    multipliers::minimise(problem, kinked, &mut point.weights, duals, trace)
}

fn minimise_smooth(problem: Problem, point: &mut Point, needs_start: bool, trace: &mut Trace) -> Result<Termination> {
    if needs_start {
        start_on_sample(problem, point, trace.control)?;
    }
    let mut objective = Objective::new(problem, trace.control);
    objective.evaluate(point)?;
    let termination = Descent::new(&problem).minimise(&mut objective, point, trace)?;
    Ok(check_estimate(termination, &problem, point, trace))
}

/// The cost at `weights` and its gap, for solvers that have no measure of their own. It runs no iterations.
pub fn assess(problem: Problem, weights: &[f32], trace: &Trace) -> Result<(f64, Gap)> {
    let mut no_iterations = Trace::new(trace.control, trace.tolerance(), 0, false);
    let (_, termination) = minimise(problem, &mut Point::at(memory::cloned(weights)), true, &mut no_iterations)?;
    Ok((termination.cost, termination.gap))
}

/// Moves `point` to about the minimum of a sample of the rows, which itself starts from a smaller sample.
fn start_on_sample(problem: Problem, point: &mut Point, control: &Control) -> Result<()> {
    let rows = problem.examples.len() / SAMPLE_DIVISOR;
    if rows < MIN_SAMPLE_ROWS || rows < MIN_SAMPLE_ROWS_PER_COLUMN * problem.design.columns() {
        return Ok(());
    }
    let sample = problem.examples.select(problem.examples.sample_evenly(rows));
    // Fewer rows overfit more.
    let l2 = problem.penalty.l2 * SAMPLE_DIVISOR as f64 + SAMPLE_L2 / rows as f64;
    let problem = Problem { examples: &sample, penalty: Penalty { l2, ..problem.penalty }, ..problem };
    start_on_sample(problem, point, control)?;
    let mut objective = Objective::new(problem, control);
    objective.evaluate(point)?;
    let noise = |cost: f64| SAMPLE_NOISE_SHARE * (problem.parameters() as f64 / rows as f64).min(cost);
    minimise_to_noise(&mut objective, point, noise, MAX_SAMPLE_STEPS, None).map(drop)
}

/// Descends from an evaluated `point` up to and including the first step that promises less than `noise(cost)`.
/// Returns what the last step promised.
pub(super) fn minimise_to_noise(
    objective: &mut Objective,
    point: &mut Point,
    noise: impl Fn(f64) -> f64,
    max_steps: usize,
    mut trace: Option<&mut Trace>,
) -> Result<f64> {
    let mut descent = Descent::new(&objective.problem);
    for _ in 0..max_steps {
        descent.compute_step(objective, point)?;
        let is_last = descent.predicted_decrease() < noise(point.cost());
        if trace.as_ref().is_some_and(|trace| trace.is_exhausted()) || !descent.take_step(objective, point)? {
            break;
        }
        trace.iter_mut().for_each(|trace| trace.record(point.cost(), None));
        if is_last {
            break;
        }
    }
    Ok(descent.predicted_decrease())
}
