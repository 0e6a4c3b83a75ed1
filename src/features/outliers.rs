//! Finds the few values that lie so far from the rest of a column that they would decide its scale.

use super::interval::Interval;
use super::weighted_numbers::WeightedNumbers;
use crate::table::number::spell;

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
/// No measurement is this large, so such a value is a code.
const HUGE: f64 = 1e30;
/// A range of outliers gets a feature of its own from this many rows. The next range starts twice as far out or more.
const TAIL_ROWS: usize = 5;
const MAX_TAIL_RANGES: usize = 4;

/// The edges that cut a column's outliers into ranges, from the inliers outwards.
#[derive(Clone, Default)]
pub struct Tails {
    pub below: Vec<f64>,
    pub above: Vec<f64>,
}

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
        let mut distinct = numbers.distinct_sample(SAMPLED_ROWS);
        let codes = take_codes(&mut distinct);
        let fences = fences(&distinct);
        let mut inliers = Interval::EMPTY;
        let mut outliers = Vec::new();
        let is_code = |value: f64| (value == codes[0]) | (value == codes[1]);
        let is_outlier = |value: f64| (value < fences.low) | (value > fences.high) | is_code(value);
        numbers.for_each(
            |value| (value, is_outlier(value)),
            #[inline(always)]
            |(value, is_outlier)| match is_outlier {
                true => outliers.push(value),
                false => inliers = inliers.including(value),
            },
        );
        outliers.sort_unstable_by(f64::total_cmp);
        let (below, above) = outliers.split_at(outliers.partition_point(|&value| value < inliers.low));
        let widen = |range: Interval, &value: &f64| {
            let gap = (range.clip(value) - value).abs();
            if gap <= GAP_RANGES * range.width() && !is_code(value) { range.including(value) } else { range }
        };
        let range = below.iter().rev().fold(above.iter().fold(inliers, widen), widen);
        let values = outliers.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect();
        (inliers != Interval::EMPTY).then_some(Self { inliers, range, values })
    }

    /// Removes and returns the isolated values that several rows share, each with its number of rows.
    /// Such a time is always a code. A number may be a real price or limit, unless it looks like a code.
    pub fn take_sentinels(&mut self, is_time: bool) -> Vec<(f64, usize)> {
        let range = self.range;
        let is_sentinel = |&mut (value, rows): &mut (f64, usize)| {
            let looks_like_one = || is_time || repeated_digit(value).is_some() || value.abs() >= HUGE;
            !range.contains(value) && rows >= SENTINEL_ROWS && looks_like_one()
        };
        self.values.extract_if(.., is_sentinel).take(MAX_SENTINELS).collect()
    }

    pub fn tails(&self) -> Tails {
        let Interval { low, high } = self.inliers;
        Tails {
            below: tail_edges(low, self.values.iter().rev().filter(|&&(value, _)| value < low)),
            above: tail_edges(high, self.values.iter().filter(|&&(value, _)| value > high)),
        }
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

/// The one digit that a number such as −999, 99.9 or 0 is written with, and how often.
fn repeated_digit(value: f64) -> Option<(char, usize)> {
    let digits: Vec<char> = spell(value).chars().filter(|c| !matches!(c, '-' | '.')).collect();
    digits.iter().all(|&digit| digit == digits[0]).then(|| (digits[0], digits.len()))
}

/// Removes the least and the greatest of some distinct values if they are plainly codes, and returns them or else NaN.
/// Among few distinct values, such as 0 and 1, a frequent code would otherwise be taken for part of the body.
fn take_codes(distinct: &mut Vec<(f64, f64)>) -> [f64; 2] {
    let is_nines = |&(value, _): &(f64, f64)| matches!(repeated_digit(value), Some(('9', 2..)));
    let ends = [distinct.first(), distinct.last()].map(|end| end.filter(|end| is_nines(end)).map(|end| end.0));
    let others = distinct.iter().map(|&(value, _)| value).filter(|&value| !ends.contains(&Some(value)));
    let others = others.fold(Interval::EMPTY, Interval::including);
    let stands_apart = |&end: &f64| {
        let is_isolated = (others.clip(end) - end).abs() > GAP_RANGES * others.width();
        others.width() > 0.0 && (is_isolated || (end < 0.0 && others.low >= 0.0))
    };
    let codes = ends.map(|end| end.filter(stands_apart).unwrap_or(f64::NAN));
    distinct.retain(|(value, _)| !codes.contains(value));
    codes
}

/// Cuts one side's outliers, which come from `edge` outwards with their rows, into ranges of enough rows each.
fn tail_edges<'a>(edge: f64, outliers: impl Iterator<Item = &'a (f64, usize)>) -> Vec<f64> {
    struct TailRange {
        inner_edge: f64,
        first_distance: f64,
        rows: usize,
    }
    let mut ranges = Vec::<TailRange>::new();
    let mut previous = edge;
    for &(value, rows) in outliers {
        let distance = (value - edge).abs();
        match ranges.last_mut() {
            Some(last) if last.rows < TAIL_ROWS || distance < 2.0 * last.first_distance => last.rows += rows,
            _ => ranges.push(TailRange { inner_edge: round_between(previous, value), first_distance: distance, rows }),
        }
        previous = value;
    }
    ranges.iter().filter(|range| range.rows >= TAIL_ROWS).map(|range| range.inner_edge).take(MAX_TAIL_RANGES).collect()
}

/// A number between two others, with few digits, since it will be part of a feature's name.
pub fn round_between(a: f64, b: f64) -> f64 {
    let middle = a.midpoint(b);
    let rounded = (1..f64::DIGITS as usize).filter_map(|digits| format!("{middle:.digits$e}").parse::<f64>().ok());
    rounded.into_iter().find(|&value| a.min(b) < value && value < a.max(b)).unwrap_or(middle)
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
