//! What is to be minimised: the weighted mean of a loss over some rows, plus a penalty.
//!
//! A *row* is a row of the design, and an *index* counts the [`Examples`], which may be any of those rows. An *output* is
//! one of a row's scores. A *position* is an offset into the flat weights, which hold one weight a column and output.

use std::ops::Range;

use arrow_buffer::ScalarBuffer;
use ndarray::ArrayView1;

use super::loss::{Loss, Tile};
use super::penalty::Penalty;
use crate::error::Result;
use crate::linalg::Design;
use crate::memory;
use crate::spill::Spill;

/// This many operations take about a millisecond, and are never worth saving.
pub(super) const NEGLIGIBLE_FLOPS: f64 = 4e7;

/// A divisor is raised to this, so that a column of zeros gives a finite result in `f32`.
pub(super) const TINY: f64 = 1e-30;

// What the parts of an iteration cost, in the operations that a matrix product would do in the same time.
/// A dense value takes a multiplication and an addition in each of the two products, for each output.
const DENSE_VALUE_FLOPS: f64 = 4.0;
/// With few outputs, reading a dense value from memory is what takes the time.
const DENSE_READ_FLOPS: f64 = 16.0;
/// A sparse value needs two reads at scattered addresses.
const SPARSE_READ_FLOPS: f64 = 100.0;
/// A sparse value also loads and stores a weight for each output.
const SPARSE_VALUE_FLOPS: f64 = 12.0;
/// Each score goes through the loss, which may take an exponential.
const SCORE_FLOPS: f64 = 150.0;
/// Each weight goes through a few dozen vector operations.
const WEIGHT_FLOPS: f64 = 300.0;

/// Rows of a design, each with its class and a positive weight. A clone shares them.
#[derive(Clone, Default)]
pub struct Examples {
    pub rows: ScalarBuffer<u32>,
    pub labels: ScalarBuffer<u32>,
    pub weights: ScalarBuffer<f32>,
    total: f64,
    has_unit_weights: bool,
}

impl Examples {
    pub fn new(rows: Vec<u32>, labels: Vec<u32>, weights: Vec<f32>) -> Self {
        Self::of_buffers(rows.into(), labels.into(), weights.into())
    }

    fn of_buffers(rows: ScalarBuffer<u32>, labels: ScalarBuffer<u32>, weights: ScalarBuffer<f32>) -> Self {
        assert!(rows.len() == labels.len() && rows.len() == weights.len());
        let total = crate::linalg::vector::sum(&weights, &weights, |weight, _| f64::from(weight));
        let has_unit_weights = weights.iter().fold(true, |all, &weight| all & (weight == 1.0));
        Self { rows, labels, weights, total, has_unit_weights }
    }

    /// Every row, with the same weight.
    pub fn all(labels: ArrayView1<u32>) -> Self {
        Self::new((0..labels.len() as u32).collect(), labels.to_vec(), vec![1.0; labels.len()])
    }

    /// The examples at `indices`.
    pub fn select(&self, indices: impl IntoIterator<Item = usize, IntoIter: Clone>) -> Self {
        let indices = indices.into_iter();
        // Growing would leave up to as much again unused, which counts against a limit on memory.
        let count = indices.clone().count();
        let mut picked = (memory::with_capacity(count), memory::with_capacity(count));
        picked.extend(indices.clone().map(|index| (self.rows[index], self.labels[index])));
        if self.has_unit_weights && count <= self.len() {
            return Self::of_buffers(picked.0.into(), picked.1.into(), self.weights.slice(0, count));
        }
        let mut weights = memory::with_capacity(count);
        weights.extend(indices.map(|index| self.weights[index]));
        Self::new(picked.0, picked.1, weights)
    }

    /// The same examples, kept where `spill` says.
    pub fn spilled(self, spill: &Spill) -> Result<Self> {
        let [rows, labels, weights] = spill.keep_all([self.rows.into(), self.labels.into(), self.weights.into()])?;
        Ok(Self { rows: rows.into(), labels: labels.into(), weights: weights.into(), ..self })
    }

    pub fn has_unit_weights(&self) -> bool {
        self.has_unit_weights
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn total_weight(&self) -> f64 {
        self.total
    }

    /// The indices of about `count` examples, one from each of that many equal runs of them.
    /// Its position within the run varies, since files have patterns.
    pub fn sample_evenly(&self, count: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        Self::even_sample(self.len(), count)
    }

    /// As [`Self::sample_evenly`], among so many indices.
    pub fn even_sample(length: usize, count: usize) -> impl Iterator<Item = usize> + Clone {
        let count = count.min(length);
        (0..count).map(move |stratum| {
            let (start, end) = (stratum * length / count, (stratum + 1) * length / count);
            start + (golden_sequence(stratum) * (end - start) as f64) as usize
        })
    }

    pub(super) fn tile<'a>(&'a self, range: Range<usize>, scores: &'a [f32]) -> Tile<'a> {
        Tile { rows: &self.rows[range.clone()], labels: &self.labels[range], scores }
    }

    /// The rows that follow `range`, as many as it has, for prefetching.
    pub(super) fn upcoming(&self, range: &Range<usize>) -> &[u32] {
        &self.rows[range.end..self.len().min(range.end + range.len())]
    }
}

/// A fixed sequence that covers [0, 1) evenly: the multiples of the golden ratio.
pub(super) fn golden_sequence(index: usize) -> f64 {
    ((index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 11) as f64 / (1u64 << 53) as f64
}

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub design: &'a Design<'a>,
    pub examples: &'a Examples,
    pub loss: &'a dyn Loss,
    pub penalty: Penalty,
}

impl Problem<'_> {
    pub fn outputs(&self) -> usize {
        self.loss.outputs()
    }

    /// The length of the flat weights.
    pub fn parameters(&self) -> usize {
        self.design.columns() * self.outputs()
    }

    /// How many of the flat weights are penalised. The rest are biases.
    pub fn penalised(&self) -> usize {
        self.design.features() * self.outputs()
    }

    /// Roughly what an iteration costs, in the operations that a matrix product would do in the same time.
    pub fn pass_flops(&self) -> f64 {
        let (dense, sparse) = self.design.values_per_row();
        let outputs = self.outputs() as f64;
        let row = dense * (DENSE_VALUE_FLOPS * outputs).max(DENSE_READ_FLOPS)
            + sparse * (SPARSE_READ_FLOPS + SPARSE_VALUE_FLOPS * outputs)
            + SCORE_FLOPS * outputs;
        self.examples.len() as f64 * row + WEIGHT_FLOPS * self.parameters() as f64
    }
}
