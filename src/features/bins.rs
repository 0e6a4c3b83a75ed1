//! A piecewise-linear curve over a number, as one feature for each knot.

use serde::{Deserialize, Serialize};

use super::interval::Interval;
use super::value::Value;
use super::weighted_numbers::WeightedNumbers;

/// Quantiles are taken from a sample of this many rows.
pub const QUANTILE_ROWS: usize = 20_000;
/// Capping one value's weight lowers the cap for the others, so it is repeated this often.
const CAPPING_ROUNDS: usize = 8;

/// A knot's feature is 1 there, and falls linearly to 0 at its neighbours. Beyond the end knots it stays 1.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bins {
    pub input: usize,
    pub knots: Vec<f64>,
}

impl Bins {
    /// The knots stay within `bounds`. Returns nothing if the input has too few values to bend between.
    pub fn fit(input: usize, numbers: &WeightedNumbers, bins: usize, bounds: Option<Interval>) -> Option<Self> {
        let mut knots = quantiles(numbers, bins);
        knots.iter_mut().for_each(|knot| *knot = bounds.map_or(*knot, |bounds| bounds.clip(*knot)));
        knots.dedup();
        (knots.len() > 2).then_some(Self { input, knots })
    }

    /// The knot below a number, and the share that the next one gets.
    #[inline(always)]
    pub fn locate(&self, value: Value) -> Option<(usize, f64)> {
        let number = value.number()?;
        let above = self.knots.partition_point(|&knot| knot <= number).clamp(1, self.knots.len() - 1);
        let share = (number - self.knots[above - 1]) / (self.knots[above] - self.knots[above - 1]);
        Some((above - 1, share.clamp(0.0, 1.0)))
    }

    #[inline(always)]
    pub fn encode(&self, value: Value, mut emit: impl FnMut(usize, f64)) {
        let Some((lower, share)) = self.locate(value) else { return };
        for (knot, share) in [(lower, 1.0 - share), (lower + 1, share)] {
            if share > 0.0 {
                emit(knot, share);
            }
        }
    }
}

/// Distinct values, from the least to the greatest, that cut the numbers into up to `parts` even parts.
/// A value that most rows share, such as 0, takes no more than one part.
pub fn quantiles(numbers: &WeightedNumbers, parts: usize) -> Vec<f64> {
    quantiles_of_distinct(numbers.distinct_sample(QUANTILE_ROWS), parts)
}

/// As [`quantiles`], from distinct values in ascending order and their weights.
pub fn quantiles_of_distinct(mut values: Vec<(f64, f64)>, parts: usize) -> Vec<f64> {
    let mut part_weight = 0.0;
    if values.len() > parts + 1 {
        for _ in 0..CAPPING_ROUNDS {
            part_weight = values.iter().map(|&(_, weight)| weight).sum::<f64>() / parts as f64;
            values.iter_mut().for_each(|(_, weight)| *weight = weight.min(part_weight));
        }
    }
    let mut cuts = Vec::new();
    let mut since_cut = 0.0;
    for (index, &(value, weight)) in values.iter().enumerate() {
        since_cut += weight;
        if index == 0 || index + 1 == values.len() || since_cut >= part_weight {
            cuts.push(value);
            since_cut = if index == 0 { 0.0 } else { since_cut - part_weight };
        }
    }
    cuts
}
