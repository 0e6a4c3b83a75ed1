//! A number's curve: its knots, and the functions over them that its weights multiply.

use std::sync::Arc;

use ndarray::Axis;

use super::functions::{centred, cosines, decorrelated, normalised, ramps, ranks};
use crate::features::{Bins, QUANTILE_ROWS, Value, quantiles_of_distinct};
use crate::linalg::Basis;
use crate::spec::Monotone;
use crate::train::fit::TrainingContext;

/// A value is a knot too from about this many rows, if it is among so many of the commonest.
const SPIKE_ROWS: f64 = 4.5;
const MAX_SPIKES: usize = 128;
/// A curve is a sum of this many cosines. With sizes that fall as their frequency, its prior is a random walk.
const COSINES: usize = 24;
const DECAY: f64 = 1.0;
/// A monotone curve is a sum of ramps at these resolutions, each with its size.
const RAMPS: [(usize, f64); 3] = [(1, 1.0), (4, 0.7), (16, 0.35)];

pub struct Curve {
    pub bins: Bins,
    pub basis: Arc<Basis>,
}

impl Curve {
    /// Returns nothing if the number has too few values to bend between.
    pub fn fit(context: TrainingContext, input: usize) -> Option<Self> {
        let prepared = context.prepared;
        let mut values = prepared.training_rows().numbers(input).distinct_sample(QUANTILE_ROWS);
        if let Some(range) = prepared.inputs[input].range.filter(|_| context.plan.features.clips) {
            values.iter_mut().for_each(|(value, _)| *value = range.clip(*value));
        }
        let bins = Bins { input, knots: knots(&values, context.plan.terms.bins, context.plan.target.examples.len()) };
        (bins.knots.len() > 2).then(|| {
            let shares = shares(&bins, &values);
            let ranks = ranks(&shares);
            let functions = match context.monotone(input) {
                Some(direction) => {
                    let resolutions = RAMPS.map(|(count, size)| ramps(&ranks, count, direction) * size);
                    let views = resolutions.each_ref().map(|ramps| ramps.view());
                    centred(ndarray::concatenate(Axis(1), &views).expect("the knots are the same"), &shares)
                }
                None => {
                    let functions = cosines(&ranks, COSINES, DECAY);
                    decorrelated(centred(functions, &shares), &shares)
                }
            };
            Self { bins, basis: normalised(functions, &shares) }
        })
    }
}

/// Quantiles, and the commonest of the values that several rows share.
fn knots(values: &[(f64, f64)], bins: usize, rows: usize) -> Vec<f64> {
    let row_weight = values.iter().map(|&(_, weight)| weight).sum::<f64>() / rows.min(QUANTILE_ROWS) as f64;
    let mut common: Vec<(f64, f64)> =
        values.iter().copied().filter(|&(_, weight)| weight >= SPIKE_ROWS * row_weight).collect();
    common.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut knots = quantiles_of_distinct(values.to_vec(), bins);
    knots.extend(common.iter().take(MAX_SPIKES).map(|&(value, _)| value));
    knots.sort_unstable_by(f64::total_cmp);
    knots.dedup();
    knots
}

/// Each knot's share of the rows.
fn shares(bins: &Bins, values: &[(f64, f64)]) -> Vec<f64> {
    let total: f64 = values.iter().map(|&(_, weight)| weight).sum();
    let mut shares = vec![0.0; bins.knots.len()];
    for &(value, weight) in values {
        bins.encode(Value::Number(value), |knot, share| shares[knot] += share * weight / total);
    }
    shares
}

/// For bins that a spec has asked for: a step from each knot to the next, so that weights of one sign make them monotone.
pub fn steps(bins: &Bins, direction: Monotone) -> Arc<Basis> {
    let intervals = bins.knots.len() - 1;
    let ranks: Vec<f64> = (0..=intervals).map(|knot| knot as f64 / intervals as f64).collect();
    Arc::new(Basis::new((ramps(&ranks, intervals, direction) - 0.5).view()))
}
