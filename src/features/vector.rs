//! Dense vectors and sparse rows, which are trained on where they lie whenever that is possible.

use serde::{Deserialize, Serialize};

use super::frame::{FrameColumn, TrainingRows};
use super::interval::Interval;
use super::number::{Affine, Scaling};
use super::value::Value;
use crate::error::{Result, ensure};
use crate::linalg::vector::dot;
use crate::memory;
use crate::table::Column;

/// A vector's scale is found from this many values, and at least `MIN_SAMPLED_ROWS` rows.
const SAMPLED_VALUES: usize = 1 << 22;
const MIN_SAMPLED_ROWS: usize = 64;
/// Where only a rough picture is needed, this many rows give it.
const GLANCED_ROWS: usize = 256;
/// A vector is an outlier if it is this many times longer than three in four, or shorter than 99 in 100.
const OUTLIER_RATIO: f64 = 10.0;
/// A position is centred if its squared mean is this many times its variance, since `f32` would lose digits there.
const FAR_FROM_ZERO: f64 = 1e3;
/// No row of `f32` values has a norm this large.
const LARGEST_NORM: f64 = 1e50;

/// The L2 norms of a vector or sparse input's training rows. Rows of zeros are left out.
pub struct VectorNorms {
    /// The range of the norms that are not outliers.
    pub range: Interval,
    /// How many of the rows that were looked at are too long.
    pub outliers: usize,
}

impl VectorNorms {
    /// Looks at every row if `is_exact`, and otherwise at a sample.
    pub fn of(training: TrainingRows, input: usize, is_exact: bool) -> Option<Self> {
        let mut norms: Vec<f64> = match is_exact {
            true => {
                let norms = training.frame.map_parts(|part, norms: &mut [f64]| {
                    norms.iter_mut().enumerate().for_each(|(row, own)| *own = norm(part.columns[input].value(row)))
                });
                norms
                    .into_iter()
                    .zip(training.weights)
                    .filter(|(_, weight)| **weight > 0.0)
                    .map(|(norm, _)| norm)
                    .collect()
            }
            false => training.sample(input, GLANCED_ROWS).map(|(value, _)| norm(value)).collect(),
        };
        norms.retain(|&norm| norm > 0.0);
        let last = norms.len().checked_sub(1)?;
        let mut quantile = |share: f64| *norms.select_nth_unstable_by((share * last as f64) as usize, f64::total_cmp).1;
        let fences = Interval { low: quantile(0.01) / OUTLIER_RATIO, high: quantile(0.75) * OUTLIER_RATIO };
        let mut range =
            norms.iter().copied().filter(|&norm| fences.contains(norm)).fold(Interval::EMPTY, Interval::including);
        // Any sparse row may be short, and a sample misses the shortest vectors.
        match training.frame.value(input, 0) {
            Value::Sparse(..) => range.low = 0.0,
            _ if !is_exact => range.low = fences.low,
            _ => {}
        }
        Some(Self { range, outliers: norms.iter().filter(|&&norm| norm > fences.high).count() })
    }
}

#[inline(always)]
fn norm(value: Value) -> f64 {
    match value {
        Value::Vector(values) | Value::Sparse(_, values) => dot(values, values).sqrt(),
        _ => 0.0,
    }
}

/// What a row is multiplied by to bring its norm within `bounds`. A row of zeros stays as it is.
#[inline(always)]
pub(super) fn norm_clipping(bounds: Option<Interval>, value: Value) -> f64 {
    let clip = |bounds: Interval| Some(norm(value)).filter(|&norm| norm > 0.0).map(|norm| bounds.clip(norm) / norm);
    bounds.and_then(clip).unwrap_or(1.0)
}

/// Whether a row that is brought within `bounds` still has finite scores.
pub(super) fn can_bound_norms(bounds: Option<Interval>) -> bool {
    bounds.is_none_or(|Interval { low, high }| low < LARGEST_NORM && high >= 0.0)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Vector {
    pub input: usize,
    pub width: usize,
    /// With `standardize`, it makes the variances add up to 1, as a number's does.
    pub factor: f32,
    /// It is empty unless some position lies so far from zero that `f32` would lose its variation.
    pub centers: Vec<f32>,
    /// A vector whose norm is outside these is scaled to the nearer one, before anything else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub norm_bounds: Option<Interval>,
}

impl Vector {
    pub fn fit(
        training: TrainingRows,
        input: usize,
        width: usize,
        scaling: Scaling,
        norm_bounds: Option<Interval>,
    ) -> Result<Self> {
        let rows = if scaling.scales { (SAMPLED_VALUES / width).max(MIN_SAMPLED_ROWS) } else { GLANCED_ROWS };
        let is_inlier = |(value, _): &(Value, f64)| norm_clipping(norm_bounds, *value) == 1.0;
        let moments = means_and_variances(training.sample(input, rows).filter(is_inlier), width);
        let square = |&(mean, variance): &(f64, f64)| variance + if scaling.has_bias { 0.0 } else { mean * mean };
        let size = moments.iter().map(square).sum::<f64>().sqrt();
        let largest = if scaling.scales { 1e18 } else { 1e15 };
        ensure!(size < largest, InvalidColumn, "its values reach {size:.0e}, which is too large to compute with");
        let is_far = |&(mean, variance): &(f64, f64)| {
            mean * mean > FAR_FROM_ZERO * if variance > 0.0 { variance } else { size * size }
        };
        let centers = match scaling.centers && moments.iter().any(is_far) {
            true => moments.iter().map(|&(mean, _)| mean as f32).collect(),
            false => Vec::new(),
        };
        let factor = if scaling.scales && size > 1e-18 { size.recip() as f32 } else { 1.0 };
        Ok(Self { input, width, factor, centers, norm_bounds })
    }

    pub fn affine(&self, feature: usize) -> Affine {
        Affine { center: self.centers.get(feature).map_or(0.0, |&center| center.into()), factor: self.factor.into() }
    }

    /// A missing vector is its centre, or zeros.
    #[inline(always)]
    pub fn encode(&self, value: Value, mut emit: impl FnMut(usize, f64)) {
        let Value::Vector(vector) = value else { return };
        let clipping = norm_clipping(self.norm_bounds, value);
        for (feature, &value) in vector.iter().enumerate() {
            let Affine { center, factor } = self.affine(feature);
            emit(feature, (f64::from(value) * clipping - center) * factor);
        }
    }
}

/// The weighted mean and variance of each position, or nothing if there are no vectors.
fn means_and_variances<'a>(sample: impl Iterator<Item = (Value<'a>, f64)>, width: usize) -> Vec<(f64, f64)> {
    let vector = |(value, weight)| if let Value::Vector(vector) = value { Some((vector, weight)) } else { None };
    let mut sample = sample.filter_map(vector).peekable();
    // Measuring from the first vector keeps the digits of values that lie far from zero.
    let origin = sample.peek().map_or(&[][..], |&(first, _)| first);
    let mut total = 0.0;
    let [mut sums, mut squares] = [(); 2].map(|()| memory::filled(0.0, width));
    for (vector, weight) in sample {
        total += weight;
        for (((sum, square), &value), &origin) in sums.iter_mut().zip(&mut squares).zip(vector).zip(origin) {
            let offset = f64::from(value) - f64::from(origin);
            *sum += weight * offset;
            *square += weight * offset * offset;
        }
    }
    let moments = |at: usize| {
        let offset = sums[at] / total;
        (f64::from(origin[at]) + offset, (squares[at] / total - offset * offset).max(0.0))
    };
    (0..origin.len()).map(moments).collect()
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sparse {
    pub input: usize,
    pub width: usize,
    /// When few of the positions are ever used, only those have features.
    pub used: Option<Vec<u32>>,
    /// A row whose norm is outside these is scaled to the nearer one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub norm_bounds: Option<Interval>,
}

impl Sparse {
    pub fn fit(
        training: TrainingRows,
        input: usize,
        width: usize,
        outputs: usize,
        norm_bounds: Option<Interval>,
    ) -> Self {
        /// This many weights cost too little to be worth a lookup for every value.
        const FREE_WEIGHTS: usize = 4096;
        let stored = training.frame.parts.iter().filter_map(|part| match part.columns[input] {
            FrameColumn::Stored(Column::Sparse { indices, .. }) if part.rows.end <= training.weights.len() => {
                Some(&indices[..])
            }
            _ => None,
        });
        let values: usize = stored.clone().map(<[_]>::len).sum();
        let is_mostly_unused = width > values / 2 + FREE_WEIGHTS / outputs;
        let used = is_mostly_unused.then(|| {
            let mut used: Vec<u32> = memory::collect(stored.flatten().copied());
            used.sort_unstable();
            used.dedup();
            used
        });
        Self { input, width, used, norm_bounds }
    }

    pub fn features(&self) -> usize {
        self.used.as_ref().map_or(self.width, Vec::len)
    }

    pub fn position(&self, feature: usize) -> usize {
        self.used.as_ref().map_or(feature, |used| used[feature] as usize)
    }

    pub fn feature(&self, position: u32) -> Option<usize> {
        match &self.used {
            Some(used) => used.binary_search(&position).ok(),
            None => Some(position as usize).filter(|&position| position < self.width),
        }
    }

    /// Positions past the model's width are ignored, so they do not count towards the norm either.
    #[inline(always)]
    pub(super) fn clipping(&self, value: Value) -> f64 {
        let Value::Sparse(indices, values) = value else { return 1.0 };
        let within = indices.partition_point(|&position| (position as usize) < self.width);
        norm_clipping(self.norm_bounds, Value::Vector(&values[..within]))
    }

    #[inline(always)]
    pub fn encode(&self, value: Value, mut emit: impl FnMut(usize, f64)) {
        let Value::Sparse(indices, values) = value else { return };
        let clipping = self.clipping(value);
        for (&position, &value) in indices.iter().zip(values) {
            self.feature(position).inspect(|&feature| emit(feature, f64::from(value) * clipping));
        }
    }
}
