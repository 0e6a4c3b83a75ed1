//! One number for each training row, with the row's weight. Encoders of numbers are fitted on these.

use super::frame::sampling_step;
use crate::memory;
use crate::table::{Floats, Moments};

/// NaN is missing.
pub struct WeightedNumbers<'a> {
    parts: Vec<NumbersPart<'a>>,
}

struct NumbersPart<'a> {
    values: &'a Floats,
    subtracted: Option<&'a Floats>,
    weights: &'a [f32],
}

impl NumbersPart<'_> {
    fn get(&self, row: usize) -> f64 {
        self.values.get(row) - self.subtracted.map_or(0.0, |subtracted| subtracted.get(row))
    }

    fn unpack<'b>(&'b self, buffer: &'b mut Vec<f64>) -> &'b [f64] {
        if self.subtracted.is_none() {
            return self.values.unpack(0..self.weights.len(), buffer);
        }
        *buffer = (0..self.weights.len()).map(|row| self.get(row)).collect();
        buffer
    }
}

impl<'a> WeightedNumbers<'a> {
    pub(super) fn new(parts: impl Iterator<Item = (&'a Floats, &'a [f32])>) -> Self {
        Self { parts: parts.map(|(values, weights)| NumbersPart { values, subtracted: None, weights }).collect() }
    }

    /// Subtracts another input's values, row by row.
    pub fn minus(mut self, other: &Self) -> Self {
        self.parts.iter_mut().zip(&other.parts).for_each(|(own, other)| own.subtracted = Some(other.values));
        self
    }

    /// Calls `visit(function(value))` for each row that has weight. `function` may be called once for equal values.
    #[inline(always)]
    pub fn for_each<T: Copy>(&self, function: impl Fn(f64) -> T, mut visit: impl FnMut(T)) {
        for part in &self.parts {
            let rows = 0..part.weights.len();
            let differences =
                part.subtracted.map(|_| Floats::Double(memory::collect(rows.clone().map(|row| part.get(row))).into()));
            differences.as_ref().unwrap_or(part.values).zip_map(
                rows,
                part.weights.iter(),
                &function,
                #[inline(always)]
                |&weight, result| {
                    if weight > 0.0 {
                        visit(result);
                    }
                },
            );
        }
    }

    /// The weighted moments of the values after `transform`.
    pub fn moments(&self, transform: impl Fn(f64) -> f64) -> Moments {
        let (mut buffer, mut transformed) = (Vec::new(), Vec::new());
        let of_part = |part: &NumbersPart| {
            transformed.clear();
            transformed.extend(part.unpack(&mut buffer).iter().map(|&value| transform(value)));
            Moments::of(&transformed, Some(part.weights))
        };
        self.parts.iter().map(of_part).fold(Moments::default(), Moments::merge)
    }

    pub fn has_missing(&self) -> bool {
        let mut buffer = Vec::new();
        self.parts.iter().any(|part| {
            let rows = part.unpack(&mut buffer).iter().zip(part.weights);
            rows.fold(false, |any, (value, &weight)| any | (value.is_nan() & (weight > 0.0)))
        })
    }

    /// The distinct values among up to about `count` evenly spaced rows, in ascending order and with their weights.
    pub fn distinct_sample(&self, count: usize) -> Vec<(f64, f64)> {
        let step = sampling_step(self.parts.iter().map(|part| part.weights.len()).sum(), count);
        let mut sample = Vec::new();
        let mut first_row = 0;
        for part in &self.parts {
            let rows = (usize::next_multiple_of(first_row, step) - first_row..part.weights.len()).step_by(step);
            sample.extend(rows.map(|row| (part.get(row), f64::from(part.weights[row]))));
            first_row += part.weights.len();
        }
        sample.retain(|&(value, weight)| !value.is_nan() && weight > 0.0);
        sample.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        sample.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.iter().map(|pair| pair.1).sum())).collect()
    }
}
