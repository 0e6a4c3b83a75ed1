//! Finds the few values that lie so far from the rest of a column that they would decide its scale.

use super::frame::WeightedNumbers;
use super::interval::Interval;

/// The fences are set from a sample of this many rows.
const SAMPLED_ROWS: usize = 1024;
/// The body of a column is what is left without this share at each end.
const TAIL_SHARE: f64 = 0.1;
/// The fences stand this many of the body's widths beyond it. For normal data that is nine standard deviations.
const FENCE_WIDTHS: f64 = 3.0;
/// An outlier is isolated if the gap before it is this many times the range of all nearer values.
const GAP_RANGES: f64 = 3.0;
/// An isolated value that this many rows share is a code for "unknown" rather than a slip.
const SENTINEL_ROWS: usize = 3;
const MAX_SENTINELS: usize = 8;

pub struct Outliers {
    /// The range of the values that are not outliers.
    pub inliers: Interval,
    /// That range, stretched over any long tail that no wide gap parts from it.
    pub range: Interval,
    /// The outliers in ascending order, each with its number of rows.
    values: Vec<(f64, usize)>,
}

impl Outliers {
    /// Returns nothing if every value is missing.
    pub fn find(numbers: &WeightedNumbers) -> Option<Self> {
        let fences = fences(&numbers.distinct_sample(SAMPLED_ROWS));
        let mut inliers = Interval::EMPTY;
        let mut outliers = Vec::new();
        numbers.values().for_each(|value| match value < fences.low || value > fences.high {
            true => outliers.push(value),
            false => inliers = inliers.including(value),
        });
        outliers.sort_unstable_by(f64::total_cmp);
        let (below, above) = outliers.split_at(outliers.partition_point(|&value| value < fences.low));
        let stretch = |range: Interval, &value: &f64| {
            let gap = (range.clip(value) - value).abs();
            if gap <= GAP_RANGES * range.width() { range.including(value) } else { range }
        };
        let range = below.iter().rev().fold(above.iter().fold(inliers, stretch), stretch);
        let values = outliers.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect();
        (inliers != Interval::EMPTY).then_some(Self { inliers, range, values })
    }

    /// Removes and returns the isolated values that several rows share, each with its number of rows.
    pub fn take_sentinels(&mut self) -> Vec<(f64, usize)> {
        let range = self.range;
        let is_sentinel = |&mut (value, rows): &mut (f64, usize)| !range.contains(value) && rows >= SENTINEL_ROWS;
        self.values.extract_if(.., is_sentinel).take(MAX_SENTINELS).collect()
    }

    pub fn rows(&self) -> usize {
        self.values.iter().map(|&(_, rows)| rows).sum()
    }

    /// The outlier that lies farthest from the inliers.
    pub fn farthest(&self) -> Option<f64> {
        let distance = |value: &f64| (self.inliers.clip(*value) - value).abs();
        self.values.iter().map(|&(value, _)| value).max_by(|a, b| distance(a).total_cmp(&distance(b)))
    }
}

/// Each distinct value counts by the square root of its weight. So a column that is mostly 0 is judged by its other
/// values too, and a sentinel counts for little however many rows have it.
fn fences(distinct: &[(f64, f64)]) -> Interval {
    let tail = TAIL_SHARE * distinct.iter().map(|(_, weight)| weight.sqrt()).sum::<f64>();
    let past_tail = |values: &mut dyn Iterator<Item = &(f64, f64)>| {
        let mut passed = 0.0;
        Iterator::find_map(&mut { values }, |&(value, weight)| {
            passed += weight.sqrt();
            (passed > tail).then_some(value)
        })
    };
    match (past_tail(&mut distinct.iter()), past_tail(&mut distinct.iter().rev())) {
        (Some(low), Some(high)) if low < high => {
            Interval { low: low - FENCE_WIDTHS * (high - low), high: high + FENCE_WIDTHS * (high - low) }
        }
        _ => Interval { low: f64::NEG_INFINITY, high: f64::INFINITY },
    }
}
