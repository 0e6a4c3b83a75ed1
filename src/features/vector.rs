//! Dense vectors and sparse rows, which are trained on where they lie whenever that is possible.

use serde::{Deserialize, Serialize};

use super::frame::{Series, Training};
use super::input::Value;
use super::{Affine, Scaling};
use crate::error::{Result, ensure};
use crate::table::Column;

/// Values that are read to find a vector's scale.
const SAMPLED_VALUES: usize = 1 << 22;

#[derive(Clone, Serialize, Deserialize)]
pub struct Vector {
    pub input: usize,
    pub width: usize,
    /// With `standardize`, it makes the variances add up to 1, as a number's does.
    pub factor: f32,
    /// Empty unless some position lies so far from zero that `f32` would lose its variation.
    pub centers: Vec<f32>,
}

impl Vector {
    pub fn fit(training: Training, input: usize, width: usize, scaling: Scaling) -> Result<Self> {
        let rows = if scaling.scales { (SAMPLED_VALUES / width).max(64) } else { 256 };
        let vector = |(value, weight)| if let Value::Vector(vector) = value { Some((vector, weight)) } else { None };
        let (mut total, mut sums, mut squares) = (0.0, vec![0.0; width], vec![0.0; width]);
        let mut sample = training.sample(input, rows).filter_map(vector).peekable();
        let origin = sample.peek().map_or(&[][..], |&(first, _)| first);
        for (vector, weight) in sample {
            total += weight;
            for (((sum, square), &value), &origin) in sums.iter_mut().zip(&mut squares).zip(vector).zip(origin) {
                let offset = f64::from(value) - f64::from(origin);
                *sum += weight * offset;
                *square += weight * offset * offset;
            }
        }
        let moments = |at: usize| {
            (f64::from(origin[at]) + sums[at] / total, (squares[at] / total - (sums[at] / total).powi(2)).max(0.0))
        };
        let moments: Vec<(f64, f64)> = (0..origin.len()).map(moments).collect();
        let size = moments
            .iter()
            .map(|(mean, variance)| variance + if scaling.bias { 0.0 } else { mean * mean })
            .sum::<f64>()
            .sqrt();
        ensure!(
            size < if scaling.scales { 1e18 } else { 1e15 },
            InvalidColumn,
            "its values reach {size:.0e}, which is too large to compute with"
        );
        let is_far = scaling.centers
            && moments
                .iter()
                .any(|&(mean, variance)| mean * mean > 1e3 * if variance > 0.0 { variance } else { size * size });
        let centers = moments.iter().filter(|_| is_far).map(|&(mean, _)| mean as f32).collect();
        Ok(Self {
            input,
            width,
            factor: if scaling.scales && size > 1e-18 { size.recip() as f32 } else { 1.0 },
            centers,
        })
    }

    pub fn affine(&self, feature: usize) -> Affine {
        Affine { center: self.centers.get(feature).map_or(0.0, |&center| center.into()), factor: self.factor.into() }
    }

    /// A missing vector is its centre, or zeros.
    #[inline(always)]
    pub fn encode(&self, value: Value, mut emit: impl FnMut(usize, f64)) {
        let Value::Vector(vector) = value else { return };
        for (feature, &value) in vector.iter().enumerate() {
            let Affine { center, factor } = self.affine(feature);
            emit(feature, (f64::from(value) - center) * factor);
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sparse {
    pub input: usize,
    pub width: usize,
    /// When few of the positions are ever used, only those have features.
    pub used: Option<Vec<u32>>,
}

impl Sparse {
    pub fn fit(training: Training, input: usize, width: usize, outputs: usize) -> Self {
        let stored = training.frame.parts.iter().filter_map(|part| match part.series[input] {
            Series::Stored(Column::Sparse { indices, .. }) if part.rows.end <= training.weights.len() => {
                Some(&indices[..])
            }
            _ => None,
        });
        let values: usize = stored.clone().map(<[_]>::len).sum();
        let is_mostly_unused = width > values / 2 + 4096 / outputs;
        let used = is_mostly_unused.then(|| {
            let mut used: Vec<u32> = stored.flatten().copied().collect();
            used.sort_unstable();
            used.dedup();
            used
        });
        Self { input, width, used }
    }

    pub fn features(&self) -> usize {
        self.used.as_ref().map_or(self.width, Vec::len)
    }

    pub fn position(&self, feature: usize) -> usize {
        self.used.as_ref().map_or(feature, |used| used[feature] as usize)
    }

    pub fn feature(&self, position: u32) -> Option<usize> {
        self.used
            .as_ref()
            .map_or(Some(position as usize).filter(|&at| at < self.width), |used| used.binary_search(&position).ok())
    }

    #[inline(always)]
    pub fn encode(&self, value: Value, mut emit: impl FnMut(usize, f64)) {
        let Value::Sparse(indices, values) = value else { return };
        for (&position, &value) in indices.iter().zip(values) {
            self.feature(position).inspect(|&feature| emit(feature, value.into()));
        }
    }
}
