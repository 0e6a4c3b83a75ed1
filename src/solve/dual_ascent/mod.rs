//! Dual coordinate ascent under an L2 penalty, as in LIBLINEAR: one row at a time, in random order, to its best duals.
//!
//! It needs few passes when one row's duals hardly move the other rows' scores, as in sparse data. Rows whose duals
//! have stopped changing are skipped (*shrinking*). Now and then a *check* scores every row, measures the duality gap,
//! and brings back the rows that were skipped wrongly.
//!
//! On tall data thousands of rows share each weight, and every update jolts it. The duals still converge fast, but
//! the cost at the latest weights lags far behind, so the checks use the mean of the weights since the last check.

mod ascent;
mod average;

use self::ascent::DualAscent;
use super::fit::{Gap, Trace};
use super::loss::Dual;
use super::objective::{Objective, Point};
use super::problem::Problem;
use crate::error::Result;

/// Data is wide from this many features, which is more than a second-order method can factor cheaply.
const WIDE_FEATURES: usize = 1000;
/// Wide data has fewer rows a feature than this, so that its rows are nearly orthogonal.
const WIDE_ROWS_PER_FEATURE: usize = 4;
/// Data is sparse if a row has more than this many sparse values for each dense one. Dense columns correlate the rows.
const SPARSE_VALUES_PER_DENSE: f64 = 4.0;
/// The passes that are needed grow with the mean `q`. Above this, a smooth loss's second-order method is faster.
const MAX_SMOOTH_Q: f64 = 100.0;
/// On tall data, above this mean `q` the method of multipliers is faster.
const MAX_TALL_Q: f64 = 5.0;
/// Below this sum of `q` over the rows, the penalty is so strong that a bias takes many passes to move by one margin.
const MIN_TOTAL_Q_WITH_BIAS: f64 = 50.0;
/// This many rows give the mean `q` well enough to choose a method by.
const Q_SAMPLE_ROWS: usize = 64;

/// After this many passes over the data it is not the right method, and a second-order one takes over.
const MAX_PASSES: f64 = 300.0;
/// On tall data a second-order method is cheaper, so it takes over after this many passes.
const MAX_TALL_PASSES: f64 = 50.0;
/// With a bias another method proves the gap, so only this share of the allowed gap is used here.
const BIAS_GAP_SHARE: f64 = 0.5;

/// Whether this is likely to be the fastest method for the problem. It cannot use a warm start.
pub fn suits(problem: &Problem, is_warm: bool, is_rough: bool) -> bool {
    if problem.design.is_expanded() || problem.is_constrained() {
        return false;
    }
    let (dense, sparse) = problem.design.values_per_row();
    if problem.penalty.l1 > 0.0 || problem.penalty.l2 == 0.0 || sparse <= SPARSE_VALUES_PER_DENSE * dense {
        return false;
    }
    match (is_wide(problem), problem.loss.kinked().is_some()) {
        (true, true) => true,
        (true, false) => !is_warm && mean_q(problem) <= MAX_SMOOTH_Q,
        // From a warm start, the method of multipliers makes a rough fit in a few steps.
        (false, true) => !(is_warm && is_rough) && suits_tall(problem),
        (false, false) => false,
    }
}

fn suits_tall(problem: &Problem) -> bool {
    let q = mean_q(problem);
    let is_bias_slow = problem.design.has_bias() && q * (problem.examples.len() as f64) < MIN_TOTAL_Q_WITH_BIAS;
    q <= MAX_TALL_Q && !is_bias_slow
}

fn is_wide(problem: &Problem) -> bool {
    let features = problem.design.features();
    features > WIDE_FEATURES && features * WIDE_ROWS_PER_FEATURE > problem.examples.len()
}

/// How far a change of 1 in a typical row's dual moves its own score: `‖x‖² / (n · l2)`. See [`Dual::ascend`].
fn mean_q(problem: &Problem) -> f64 {
    let Problem { design, examples, penalty, .. } = problem;
    let norms = examples.sample_evenly(Q_SAMPLE_ROWS).map(|index| f64::from(design.squared_norm(examples.rows[index])));
    norms.sum::<f64>() / Q_SAMPLE_ROWS.min(examples.len()) as f64 / (examples.len() as f64 * penalty.l2)
}

/// Where the ascent ended.
pub struct DualSolution {
    /// The weights, with their scores, loss and penalty. It has no gradient.
    pub point: Point,
    /// These hold every row of the design.
    pub duals: Vec<f32>,
    /// The duality gap. With a bias there is none, because the duals do not quite sum to zero.
    pub gap: Option<Gap>,
}

/// Ascends from zero until the gap is within the tolerance, or this method has had its turn.
pub fn minimise(problem: Problem, dual: &dyn Dual, trace: &mut Trace) -> Result<DualSolution> {
    let is_tall = !is_wide(&problem);
    let mut ascent = DualAscent::new(Objective::new(problem, trace.control), dual, is_tall);
    let has_bias = problem.design.has_bias();
    let max_passes = if is_tall { MAX_TALL_PASSES } else { MAX_PASSES };
    let mut last_cost = None;
    loop {
        match is_tall {
            true => ascent.run_averaged()?,
            false => ascent.run_until_close(last_cost, trace)?,
        }
        let (point, gap) = ascent.check()?;
        trace.record(point.cost(), Some(gap));
        let allowed_gap = trace.allowed_gap(point.cost()) * if has_bias { BIAS_GAP_SHARE } else { 1.0 };
        if gap.size <= allowed_gap || ascent.passes > max_passes || trace.is_exhausted() {
            return Ok(DualSolution { point, duals: ascent.duals, gap: (!has_bias).then_some(gap) });
        }
        last_cost = Some(point.cost());
    }
}
