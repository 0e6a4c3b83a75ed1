//! Chooses the algorithm from the loss, the penalty and the shape of the data.

use super::audit::audited;
use super::descent::Descent;
use super::dual_ascent::DualAscent;
use super::fit::{Gap, Method, Outcome, Stop, Trace};
use super::multipliers;
use super::objective::{Objective, Point};
use super::problem::Problem;
use crate::control::Control;
use crate::error::Result;

/// The first steps on tall data use one row in this many.
const THINNING: usize = 12;

/// Minimises from `point`'s weights, which are zero unless `warm`. Its scores are left either right or empty.
pub fn minimise(problem: Problem, point: &mut Point, mut warm: bool, trace: &mut Trace) -> Result<(Method, Outcome)> {
    let (mut duals, mut method) = (None, None);
    if let Some(dual) = problem.loss.dual().filter(|_| suits_dual_ascent(&problem, warm) && !trace.is_exhausted()) {
        let mut ascent = DualAscent::new(Objective::new(problem, trace.control), dual);
        let (cost, gap) = ascent.run(trace)?;
        (point.weights, duals, warm) = (ascent.weights, Some(ascent.duals), true);
        if let Some(gap) = gap.filter(|gap| gap.size <= trace.allowed(cost)) {
            point.scores = ascent.scores;
            return Ok((Method::DualAscent, Outcome { cost, gap, stop: Stop::Tolerance }));
        }
        method = Some(Method::DualAscent);
    }
    if let Some(kinked) = problem.loss.kinked() {
        let duals = duals.unwrap_or_else(|| vec![0.0; problem.design.rows() * problem.outputs()]);
        if !warm && !trace.is_exhausted() {
            start_on_sample(Problem { loss: &*kinked.rounded(&duals, 1.0), ..problem }, point, trace.control)?;
            point.scores.clear();
        }
        let outcome = multipliers::minimise(problem, kinked, &mut point.weights, duals, trace)?;
        return Ok((method.unwrap_or(Method::Multipliers), outcome));
    }
    if !warm && !trace.is_exhausted() {
        start_on_sample(problem, point, trace.control)?;
    }
    let mut objective = Objective::new(problem, trace.control);
    objective.evaluate(point)?;
    let outcome = Descent::new(&problem).minimise(&mut objective, point, trace)?;
    let outcome = audited(outcome, &problem, point, trace);
    Ok((method.unwrap_or(if problem.penalty.l1 > 0.0 { Method::ProximalNewton } else { Method::QuasiNewton }), outcome))
}

/// The cost at `weights` and its gap, for solvers that have no measure of their own.
pub fn assess(problem: Problem, weights: &[f32], trace: &Trace) -> Result<(f64, Gap)> {
    let mut standing_still = Trace::new(trace.control, trace.tolerance(), 0, false);
    let (_, outcome) = minimise(problem, &mut Point::at(weights.to_vec()), true, &mut standing_still)?;
    Ok((outcome.cost, outcome.gap))
}

fn suits_dual_ascent(problem: &Problem, warm: bool) -> bool {
    let Problem { design, examples, penalty, loss } = problem;
    let (dense, sparse) = design.values_per_row();
    let is_wide = design.features() > 1000 && design.features() * 4 > examples.len() && sparse > 4.0 * dense;
    // A smooth loss has a good second-order method, which also gains more from a warm start.
    let is_stiff = || {
        let norms: f64 = examples.spread(64).map(|place| f64::from(design.squared_norm(examples.rows[place]))).sum();
        norms / 64.0 / (examples.len() as f64 * penalty.l2) > 100.0
    };
    penalty.l1 == 0.0 && penalty.l2 > 0.0 && is_wide && (loss.kinked().is_some() || !(warm || is_stiff()))
}

/// On tall data the first, rough steps need only some of the rows.
fn start_on_sample(problem: Problem, point: &mut Point, control: &Control) -> Result<()> {
    let count = problem.examples.len() / THINNING;
    if count < 2000 || count < 5 * problem.design.columns() {
        return Ok(());
    }
    let sample = problem.examples.select(problem.examples.spread(count));
    // Fewer rows overfit more, and may be separable.
    let l2 = problem.penalty.l2 * THINNING as f64 + 1e-2 / count as f64;
    let problem = Problem { examples: &sample, penalty: super::Penalty { l2, ..problem.penalty }, ..problem };
    start_on_sample(problem, point, control)?;
    let mut objective = Objective::new(problem, control);
    let mut descent = Descent::new(&problem);
    objective.evaluate(point)?;
    for _ in 0..20 {
        descent.plan(&mut objective, point)?;
        // Beyond this the steps fit the sample's own noise.
        let noise = 0.1 * (problem.parameters() as f64 / count as f64).min(point.cost());
        let is_last = descent.promise() < noise;
        if !descent.advance(&mut objective, point)? || is_last {
            break;
        }
    }
    Ok(())
}
