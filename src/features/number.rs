//! A number, a time, or the span between two times, as one feature: imputed, clipped, centred and scaled.

use serde::{Deserialize, Serialize};

use super::interval::Interval;
use super::value::Value;
use super::weighted_numbers::WeightedNumbers;
use crate::error::{Result, ensure};
use crate::table::Moments;

/// The largest value whose square leaves room in an `f32`.
const LARGEST_UNSCALED: f64 = 1e15;
/// Any score this far out is certain, and sums of such features stay finite.
const LARGEST_FEATURE: f64 = 1e30;

/// `feature = (raw − center) · factor`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Affine {
    pub center: f64,
    pub factor: f64,
}

/// How numbers and vectors are standardised.
#[derive(Clone, Copy)]
pub struct Scaling {
    pub has_bias: bool,
    pub centers: bool,
    pub scales: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Number {
    pub input: usize,
    /// Another time that is subtracted from the input, to give the span between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<usize>,
    /// The mean, which stands in for a missing value.
    pub fill: f64,
    /// A value outside these counts as the nearer one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bounds: Option<Interval>,
    pub affine: Affine,
}

/// What a [`Number`] needs to know of its training values.
pub struct NumberSummary {
    /// The moments are measured in `unit`s, so that squares neither overflow nor vanish.
    moments: Moments,
    unit: f64,
    bounds: Option<Interval>,
    has_missing: bool,
}

impl NumberSummary {
    pub fn of(numbers: &WeightedNumbers, bounds: Option<Interval>) -> Self {
        let measure =
            |unit: f64| numbers.moments(|value| bounds.map_or(value, |bounds| bounds.clip(value)) * (1.0 / unit));
        let moments = measure(1.0);
        let size = moments.max.abs().max(moments.min.abs());
        let unit = if size.is_normal() && !(1e-100..1e100).contains(&size) { size } else { 1.0 };
        let has_missing = numbers.has_missing();
        Self { moments: if unit == 1.0 { moments } else { measure(unit) }, unit, bounds, has_missing }
    }

    fn is_empty(&self) -> bool {
        self.moments.count == 0.0
    }

    pub fn is_partly_missing(&self) -> bool {
        self.has_missing && !self.is_empty()
    }

    /// Differences of a few roundings do not count.
    pub fn is_constant(&self) -> bool {
        let Moments { min, max, .. } = self.moments;
        self.is_empty() || max - min <= 4.0 * f64::EPSILON * max.abs() || (max - min) * self.unit < 1e-290
    }
}

impl Number {
    pub fn fit(input: usize, summary: &NumberSummary, scaling: Scaling) -> Result<Self> {
        let NumberSummary { moments, unit, bounds, .. } = *summary;
        let fill = moments.mean * unit;
        let deviation = if summary.is_constant() { 0.0 } else { moments.deviation() * unit };
        let center = if scaling.centers { fill } else { 0.0 };
        let largest = match summary.is_empty() {
            true => 0.0,
            false => (moments.max * unit - center).abs().max((moments.min * unit - center).abs()),
        };
        ensure!(largest < 1e300, InvalidColumn, "its values reach {largest:e}, which is too large to compute with");
        ensure!(
            scaling.scales || largest <= LARGEST_UNSCALED,
            InvalidColumn,
            "its values reach {largest:e}; beyond {LARGEST_UNSCALED:e} they need `standardize`"
        );
        let factor = match deviation.hypot(fill - center) {
            size if size < 1e-300 => 0.0,
            size if scaling.scales => 1.0 / size,
            _ => 1.0,
        };
        Ok(Self { input, since: None, fill, bounds, affine: Affine { center, factor } })
    }

    /// The number before it is clipped and scaled, unless it is missing.
    #[inline(always)]
    pub fn raw<'v>(&self, value: impl Fn(usize) -> Value<'v>) -> Option<f64> {
        let number = value(self.input).number()?;
        self.since.map_or(Some(number), |start| Some(number - value(start).number()?))
    }

    #[inline(always)]
    pub fn encode<'v>(&self, value: impl Fn(usize) -> Value<'v>) -> f64 {
        let number = self.raw(value).unwrap_or(self.fill);
        let number = self.bounds.map_or(number, |bounds| bounds.clip(number));
        // A factor of 0 must give 0 even if the difference overflows.
        match self.affine.factor {
            0.0 => 0.0,
            factor => ((number - self.affine.center) * factor).clamp(-LARGEST_FEATURE, LARGEST_FEATURE),
        }
    }
}
