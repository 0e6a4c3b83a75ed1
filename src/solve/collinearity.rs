//! A check in `f64` on a gap that was only estimated.
//!
//! Two columns may differ by so little, as a start and an end in epoch seconds do, that an `f32` Hessian cannot
//! tell them apart. Their difference may still lower the cost, and the estimate would not know.

use faer::{Mat, MatRef};

use super::fit::{Gap, GapKind, Stop, Termination, Trace};
use super::objective::Point;
use super::penalty::{Penalty, soft_threshold};
use super::problem::{Examples, Problem};
use crate::linalg::ColumnSubset;
use crate::linalg::factor::{Cholesky, add_gram};
use crate::memory;

/// Columns that differ by less than this, squared, differ by their own rounding.
pub const RESOLUTION: f64 = 1e-11;
/// The most multiplications that the check may take, which is about a fifth of a second.
const MAX_PRODUCTS: usize = 1 << 32;
/// The sample has this many rows a column, so that chance alone makes no columns look collinear.
const ROWS_PER_COLUMN: usize = 5;
/// The sample has this many rows besides, so that rare values are seen.
const EXTRA_ROWS: usize = 2000;
/// If every column has at least this share of its length to itself, `f32` tells them all apart.
const SAFE_PIVOT: f64 = 1e-2;

/// Withdraws an estimated gap if collinear columns hide more than it. `point` is evaluated under `problem`,
/// whose loss is smooth.
pub fn check_estimate(termination: Termination, problem: &Problem, point: &Point, trace: &Trace) -> Termination {
    let Termination { cost, gap, stop } = termination;
    let is_in_doubt = gap.kind == GapKind::Estimate && gap.size > 0.0 && !trace.rough;
    if is_in_doubt && hidden_gain(problem, point) > gap.size.max(trace.allowed_gap(cost)) {
        let stop = if stop == Stop::Tolerance { Stop::Precision } else { stop };
        return Termination { cost, gap: Gap::above(None, cost), stop };
    }
    termination
}

/// About what a Newton step in the dense columns would gain, if some of them are nearly collinear.
fn hidden_gain(problem: &Problem, point: &Point) -> f64 {
    let Problem { design, examples, .. } = *problem;
    let free = design.dense_columns().filter(|column| design.nonnegative_columns().binary_search(column).is_err());
    let subset = ColumnSubset::new(design, free.chain(design.features()..design.columns()).collect());
    let size = subset.columns().len();
    let sample = examples.select(examples.sample_evenly(ROWS_PER_COLUMN * size + EXTRA_ROWS));
    if size < 2 || sample.len() * size * size > MAX_PRODUCTS || examples.len() * size * problem.outputs() > MAX_PRODUCTS
    {
        return 0.0;
    }
    let factor = Cholesky::new(second_moments(problem, &subset, &sample).as_ref(), RESOLUTION);
    if factor.least_pivot() > SAFE_PIVOT {
        return 0.0;
    }
    let gain = |gradient: Vec<f64>| {
        let mut step = gradient.clone();
        factor.solve(&mut step);
        gradient.iter().zip(step).map(|(slope, change)| slope * change).sum::<f64>() / 2.0
    };
    subgradients(problem, point, &subset).into_iter().map(gain).sum()
}

fn penalty_on(problem: &Problem, column: usize) -> Penalty {
    if column < problem.design.features() { problem.penalty } else { Penalty::default() }
}

/// The mean of `x xᵀ` over the sample, plus the L2 penalty. It stands in for the Hessian.
fn second_moments(problem: &Problem, subset: &ColumnSubset, sample: &Examples) -> Mat<f64> {
    let size = subset.columns().len();
    let mut values = memory::filled(0.0, size * sample.len());
    for ((&row, &weight), values) in sample.rows.iter().zip(&sample.weights).zip(values.chunks_exact_mut(size)) {
        let root = (f64::from(weight) / sample.total_weight()).sqrt();
        subset.visit(row, |index, value| values[index] = root * f64::from(value));
    }
    let mut moments = Mat::zeros(size, size);
    add_gram(moments.as_mut(), MatRef::from_column_major_slice(&values, size, sample.len()));
    for (index, &column) in subset.columns().iter().enumerate() {
        moments[(index, index)] += penalty_on(problem, column).l2;
    }
    moments
}

/// For each output, the cost's smallest subgradient by the subset's weights, summed in `f64`.
fn subgradients(problem: &Problem, point: &Point, subset: &ColumnSubset) -> Vec<Vec<f64>> {
    let examples = problem.examples;
    let outputs = problem.outputs();
    let mut gradients = vec![vec![0.0; subset.columns().len()]; outputs];
    let mut scratch = Vec::new();
    let (_, slopes) = problem.weighted_slopes(problem.loss, 0..examples.len(), &point.scores, &mut scratch);
    for (&row, slopes) in examples.rows.iter().zip(slopes.chunks_exact(outputs)) {
        for (gradient, &slope) in gradients.iter_mut().zip(slopes).filter(|(_, slope)| **slope != 0.0) {
            let share = f64::from(slope) / examples.total_weight();
            subset.visit(row, |index, value| gradient[index] += share * f64::from(value));
        }
    }
    for (output, gradient) in gradients.iter_mut().enumerate() {
        for (slope, &column) in gradient.iter_mut().zip(subset.columns()) {
            let weight = f64::from(point.weights[problem.design.position(column, output, outputs)]);
            let Penalty { l1, l2 } = penalty_on(problem, column);
            *slope =
                if weight == 0.0 { soft_threshold(*slope, l1) } else { *slope + l2 * weight + l1.copysign(weight) };
        }
    }
    gradients
}
