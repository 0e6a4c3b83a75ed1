//! A check in `f64` on a gap that was only estimated.
//!
//! Two columns may differ by so little, as a start and an end in epoch seconds do, that an `f32` Hessian cannot
//! tell them apart. Their difference may still lower the cost, and the estimate would not know.

use faer::{Mat, MatRef};

use super::fit::{Gap, GapKind, Outcome, Stop, Trace};
use super::objective::Point;
use super::penalty::shrink;
use super::problem::Problem;
use crate::linalg::Selection;
use crate::linalg::factor::{Cholesky, add_gram};

/// Columns that differ by less than this, squared, differ by their own rounding.
pub const RESOLUTION: f64 = 1e-11;
/// The most multiplications that the check may take.
const WORK: usize = 1 << 32;

/// `point` is evaluated under `problem`, whose loss is smooth.
pub fn audited(outcome: Outcome, problem: &Problem, point: &Point, trace: &Trace) -> Outcome {
    let is_in_doubt = outcome.gap.kind == GapKind::Estimate && outcome.gap.size > 0.0 && !trace.rough;
    if is_in_doubt && hidden_gain(problem, point) > outcome.gap.size.max(trace.allowed(outcome.cost)) {
        let stop = if outcome.stop == Stop::Tolerance { Stop::Precision } else { outcome.stop };
        return Outcome { gap: Gap::above(None, outcome.cost), stop, ..outcome };
    }
    outcome
}

/// About what a step in the dense columns would gain, if some of them are nearly collinear.
fn hidden_gain(problem: &Problem, point: &Point) -> f64 {
    let (Problem { design, examples, penalty, .. }, outputs) = (*problem, problem.outputs());
    let selection = Selection::new(design, design.dense_columns().chain(design.features()..design.columns()).collect());
    let size = selection.columns().len();
    let sample = examples.select(examples.spread(5 * size + 2000));
    if size < 2 || sample.len() * size * size > WORK || examples.len() * size * outputs > WORK {
        return 0.0;
    }
    let mut values = vec![0.0; size * sample.len()];
    for ((&row, &weight), values) in sample.rows.iter().zip(&sample.weights).zip(values.chunks_exact_mut(size)) {
        let root = (f64::from(weight) / sample.total_weight()).sqrt();
        selection.visit(row, |place, value| values[place] = root * f64::from(value));
    }
    let mut moments = Mat::zeros(size, size);
    add_gram(moments.as_mut(), MatRef::from_column_major_slice(&values, size, sample.len()));
    let penalty_of =
        |place: usize| if selection.columns()[place] < design.features() { penalty } else { Default::default() };
    (0..size).for_each(|place| moments[(place, place)] += penalty_of(place).l2);
    let factor = Cholesky::new(moments.as_ref(), RESOLUTION);
    if factor.least_pivot() > 1e-2 {
        return 0.0;
    }

    let (mut scratch, mut gradients) = (Vec::new(), vec![vec![0.0; size]; outputs]);
    let (_, slopes) = problem.weighted_slopes(problem.loss, 0..examples.len(), &point.scores, &mut scratch);
    for (&row, slopes) in examples.rows.iter().zip(slopes.chunks_exact(outputs)) {
        for (gradient, &slope) in gradients.iter_mut().zip(slopes).filter(|(_, slope)| **slope != 0.0) {
            let share = f64::from(slope) / examples.total_weight();
            selection.visit(row, |place, value| gradient[place] += share * f64::from(value));
        }
    }
    let gain = |(output, mut gradient): (usize, Vec<f64>)| {
        for (place, slope) in gradient.iter_mut().enumerate() {
            let (weight, own) = (
                f64::from(point.weights[design.position(selection.columns()[place], output, outputs)]),
                penalty_of(place),
            );
            *slope =
                if weight == 0.0 { shrink(*slope, own.l1) } else { *slope + own.l2 * weight + own.l1.copysign(weight) };
        }
        let mut step = gradient.clone();
        factor.solve(&mut step);
        gradient.iter().zip(step).map(|(slope, change)| slope * change).sum::<f64>() / 2.0
    };
    gradients.into_iter().enumerate().map(gain).sum()
}
