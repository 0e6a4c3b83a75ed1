//! Numbers and the trend of a time: imputed, centred and scaled; and piecewise-linear bins.

use serde::{Deserialize, Serialize};

use super::frame::{Series, Training};
use super::input::Value;
use super::{Affine, Scaling};
use crate::error::{Result, ensure};
use crate::table::Moments;

/// The largest value whose square leaves room in an `f32`.
const LARGEST_UNSCALED: f64 = 1e15;

#[derive(Clone, Serialize, Deserialize)]
pub struct Number {
    pub input: usize,
    /// The mean, which stands in for a missing value.
    pub fill: f64,
    pub affine: Affine,
}

/// Of an input's values, which are measured in `unit`s so that their squares neither overflow nor vanish.
pub struct Spread {
    moments: Moments,
    unit: f64,
    pub has_missing: bool,
}

impl Spread {
    pub fn of(training: Training, input: usize) -> Self {
        let weighted = || {
            training.frame.parts.iter().map(|part| {
                let numbers: &[f64] = if let Series::Numbers(numbers) = &part.series[input] { numbers } else { &[] };
                numbers.iter().copied().zip(
                    training.weights.get(part.rows.clone()).unwrap_or_default().iter().map(|&weight| f64::from(weight)),
                )
            })
        };
        let measure = |unit: f64| {
            let parts = weighted().map(|part| Moments::of(part.map(|(value, weight)| (value * (1.0 / unit), weight))));
            parts.fold(Moments::default(), Moments::merge)
        };
        let moments = measure(1.0);
        let size = moments.max.abs().max(moments.min.abs());
        let unit = if size.is_normal() && !(1e-100..1e100).contains(&size) { size } else { 1.0 };
        let has_missing = weighted().any(|mut part| part.any(|(value, weight)| value.is_nan() && weight > 0.0));
        Self { moments: if unit == 1.0 { moments } else { measure(unit) }, unit, has_missing }
    }

    pub fn is_empty(&self) -> bool {
        self.moments.count == 0.0
    }

    /// Differences of a few roundings do not count.
    pub fn is_constant(&self) -> bool {
        let Moments { min, max, .. } = self.moments;
        self.is_empty() || max - min <= 4.0 * f64::EPSILON * max.abs() || (max - min) * self.unit < 1e-290
    }
}

impl Number {
    pub fn fit(input: usize, spread: &Spread, scaling: Scaling) -> Result<Self> {
        let Spread { moments, unit, .. } = *spread;
        let (fill, deviation) =
            (moments.mean * unit, if spread.is_constant() { 0.0 } else { moments.deviation() * unit });
        let center = if scaling.centers { fill } else { 0.0 };
        let reach = if spread.is_empty() {
            0.0
        } else {
            (moments.max * unit - center).abs().max((moments.min * unit - center).abs())
        };
        ensure!(reach < 1e300, InvalidColumn, "its values reach {reach:e}, which is too large to compute with");
        ensure!(
            scaling.scales || reach <= LARGEST_UNSCALED,
            InvalidColumn,
            "its values reach {reach:e}; beyond {LARGEST_UNSCALED:e} they need `standardize`"
        );
        let factor = match deviation.hypot(fill - center) {
            size if size < 1e-300 => 0.0,
            size if scaling.scales => 1.0 / size,
            _ => 1.0,
        };
        Ok(Self { input, fill, affine: Affine { center, factor } })
    }

    #[inline(always)]
    pub fn encode(&self, value: Value) -> f64 {
        let number = if let Value::Number(number) = value { number } else { self.fill };
        // Any score that far out is certain, and sums of them stay finite.
        if self.affine.factor == 0.0 {
            0.0
        } else {
            ((number - self.affine.center) * self.affine.factor).clamp(-1e30, 1e30)
        }
    }
}

/// One feature a knot, which is 1 there and falls linearly to 0 at its neighbours. Beyond the ends it stays 1.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bins {
    pub input: usize,
    pub knots: Vec<f64>,
}

impl Bins {
    /// Nothing if the input has too few values to bend between.
    pub fn fit(training: Training, input: usize, bins: usize) -> Option<Self> {
        Some(Self { input, knots: quantiles(training, input, bins) }).filter(|bins| bins.knots.len() > 2)
    }

    #[inline(always)]
    pub fn encode(&self, value: Value, mut emit: impl FnMut(usize, f64)) {
        let Value::Number(number) = value else { return };
        let above = self.knots.partition_point(|&knot| knot <= number).clamp(1, self.knots.len() - 1);
        let share = ((number - self.knots[above - 1]) / (self.knots[above] - self.knots[above - 1])).clamp(0.0, 1.0);
        for (knot, share) in [(above - 1, 1.0 - share), (above, share)] {
            if share > 0.0 {
                emit(knot, share);
            }
        }
    }
}

/// Distinct values, from the least to the greatest, that cut an input into up to `bins` even parts.
/// A value that most rows share, such as 0, takes no more than one part.
pub fn quantiles(training: Training, input: usize, bins: usize) -> Vec<f64> {
    let number = |(value, weight)| if let Value::Number(number) = value { Some((number, weight)) } else { None };
    let mut sample: Vec<(f64, f64)> = training.sample(input, 20_000).filter_map(number).collect();
    sample.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut values: Vec<(f64, f64)> =
        sample.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.iter().map(|pair| pair.1).sum())).collect();
    let mut part = 0.0;
    for _ in 0..if values.len() > bins + 1 { 8 } else { 0 } {
        part = values.iter().map(|pair| pair.1).sum::<f64>() / bins as f64;
        values.iter_mut().for_each(|pair| pair.1 = pair.1.min(part));
    }
    let (mut knots, mut since_knot) = (Vec::new(), 0.0);
    for (at, &(value, weight)) in values.iter().enumerate() {
        since_knot += weight;
        if at == 0 || at + 1 == values.len() || since_knot >= part {
            knots.push(value);
            since_knot = if at == 0 { 0.0 } else { since_knot - part };
        }
    }
    knots
}
