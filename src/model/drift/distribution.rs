//! How one measure of a row was distributed in training.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const QUANTILES: usize = 10;
/// The outermost edges lie this share of the range beyond the extremes.
const RANGE_MARGIN: f64 = 1e-3;
/// Numbers this close, for their size, are the same one rounded to `f32`. Norms are often those of rounded unit vectors.
const NUMBER_TOLERANCE: f64 = 1e-6;
const NORM_TOLERANCE: f64 = 2e-3;

/// What is counted in bins.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = DriftMeasure)]
pub enum Measure {
    /// A number itself.
    Value,
    /// Which level a category has.
    Level,
    /// Only whether there is a value.
    Presence,
    /// The length of a text.
    Words,
    /// The share of a text's words that the model does not know.
    UnseenWords,
    /// The L2 norm of a vector.
    Norm,
    /// A vector's projection on one of a few fixed directions.
    Projection,
    /// The positive class's probability, or with more classes the highest one. Without probabilities it is the score.
    Score,
    /// The predicted class.
    Label,
}

impl Measure {
    pub(super) fn is_ordered(self) -> bool {
        !matches!(self, Self::Level | Self::Label | Self::Presence)
    }
}

/// The last bin is for missing values, which are read as NaN. A measure that is not ordered is read as its bin's index.
#[derive(Clone, Serialize, Deserialize)]
pub struct Distribution {
    pub(super) measure: Measure,
    /// For an ordered measure, where each bin but the first begins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) edges: Vec<f64>,
    /// The rows in each bin, as they look to a model that has not seen them.
    pub(super) held_out: Vec<u32>,
    /// The same as the final model sees its own training rows, if that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) fitted: Option<Vec<u32>>,
}

impl Distribution {
    /// `states` is the number of values that a measure that is not ordered may have.
    pub(super) fn new(measure: Measure, states: usize, held_out: &[f64], fitted: &[f64]) -> Self {
        let tolerance = if measure == Measure::Norm { NORM_TOLERANCE } else { NUMBER_TOLERANCE };
        let edges = if measure.is_ordered() { edges(held_out, tolerance) } else { Vec::new() };
        let bins = if measure.is_ordered() { edges.len() + 2 } else { states + 1 };
        let empty = Self { measure, edges, held_out: vec![0; bins], fitted: None };
        let count = |readings: &[f64]| {
            let mut counts = vec![0; bins];
            readings.iter().for_each(|&reading| counts[empty.bin(reading)] += 1);
            counts
        };
        let (held_out, fitted) = (count(held_out), (!fitted.is_empty()).then(|| count(fitted)));
        Self { fitted: fitted.filter(|fitted| *fitted != held_out), held_out, ..empty }
    }

    pub(super) fn bins(&self) -> usize {
        self.held_out.len()
    }

    #[inline(always)]
    pub(super) fn bin(&self, reading: f64) -> usize {
        match () {
            () if reading.is_nan() => self.bins() - 1,
            () if self.measure.is_ordered() => self.edges.iter().filter(|&&edge| edge <= reading).count(),
            () => (reading as usize).min(self.bins() - 2),
        }
    }

    /// The sets of training counts that new rows are compared with.
    pub(super) fn references(&self) -> impl Iterator<Item = &[u32]> + Clone {
        [&self.held_out[..]].into_iter().chain(self.fitted.as_deref())
    }

    /// Whether it can be used, since it may come from a file.
    pub(super) fn is_sound(&self) -> bool {
        let has_own_bins =
            if self.measure.is_ordered() { self.bins() == self.edges.len() + 2 } else { self.bins() > 1 };
        has_own_bins
            && self.references().all(|counts| counts.len() == self.bins() && counts.iter().any(|&rows| rows > 0))
    }
}

/// Cuts at the deciles, and just outside the extremes. An edge lies between two different values, so that rounding moves
/// no row across it, and a value that many rows share has a bin to itself.
fn edges(readings: &[f64], tolerance: f64) -> Vec<f64> {
    let mut sorted: Vec<f64> = readings.iter().copied().filter(|reading| reading.is_finite()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let (Some(&low), Some(&high)) = (sorted.first(), sorted.last()) else { return Vec::new() };
    let margin = |value: f64| RANGE_MARGIN * high - RANGE_MARGIN * low + tolerance * value.abs() + f64::MIN_POSITIVE;
    let mut edges = vec![(low - margin(low)).max(f64::MIN), (high + margin(high)).min(f64::MAX)];
    for quantile in 1..QUANTILES {
        let value = sorted[quantile * sorted.len() / QUANTILES];
        let start = sorted.partition_point(|&other| other < value - tolerance * value.abs());
        let end = sorted.partition_point(|&other| other <= value + tolerance * value.abs());
        let is_common = 2 * QUANTILES * (end - start) >= sorted.len();
        let cuts = [start].into_iter().chain(is_common.then_some(end)).filter(|cut| (1..sorted.len()).contains(cut));
        edges.extend(cuts.map(|cut| sorted[cut - 1].midpoint(sorted[cut])));
    }
    edges.sort_unstable_by(f64::total_cmp);
    edges.dedup();
    edges
}
