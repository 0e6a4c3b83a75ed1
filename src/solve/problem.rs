//! What is to be minimised: the weighted mean of a loss over some rows, plus a penalty.

use std::ops::Range;

use ndarray::ArrayView1;

use super::loss::{Loss, Tile};
use super::penalty::Penalty;
use crate::linalg::Design;

/// Rows of a design, each with its class and a positive weight.
#[derive(Clone, Default)]
pub struct Examples {
    pub rows: Vec<u32>,
    pub labels: Vec<u32>,
    pub weights: Vec<f32>,
    total: f64,
}

impl Examples {
    pub fn new(rows: Vec<u32>, labels: Vec<u32>, weights: Vec<f32>) -> Self {
        assert!(rows.len() == labels.len() && rows.len() == weights.len());
        let total = crate::linalg::vector::sum(&weights, &weights, |weight, _| f64::from(weight));
        Self { rows, labels, weights, total }
    }

    /// Every row, with the same weight.
    pub fn all(labels: ArrayView1<u32>) -> Self {
        Self::new((0..labels.len() as u32).collect(), labels.to_vec(), vec![1.0; labels.len()])
    }

    /// The examples at `places`.
    pub fn select(&self, places: impl IntoIterator<Item = usize>) -> Self {
        let picked = places.into_iter().map(|place| (self.rows[place], (self.labels[place], self.weights[place])));
        let (rows, (labels, weights)) = picked.unzip();
        Self::new(rows, labels, weights)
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

    /// The places of about `count` examples, spread evenly but not regularly, since files have patterns.
    pub fn spread(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        let (length, count) = (self.len(), count.min(self.len()));
        (0..count).map(move |stratum| {
            let (start, end) = (stratum * length / count, (stratum + 1) * length / count);
            start + (scatter(stratum) * (end - start) as f64) as usize
        })
    }

    pub(super) fn tile<'a>(&'a self, places: Range<usize>, scores: &'a [f32]) -> Tile<'a> {
        Tile { rows: &self.rows[places.clone()], labels: &self.labels[places], scores }
    }

    /// The rows after `places`, as many again.
    pub(super) fn upcoming(&self, places: &Range<usize>) -> &[u32] {
        &self.rows[places.end..self.len().min(places.end + places.len())]
    }
}

/// A fixed sequence that covers [0, 1) evenly: the multiples of the golden ratio.
pub(super) fn scatter(index: usize) -> f64 {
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

    /// The rough price of an iteration, in the operations that a matrix product would do meanwhile.
    pub fn pass_price(&self) -> f64 {
        let ((dense, sparse), outputs) = (self.design.values_per_row(), self.outputs() as f64);
        let row = dense * (4.0 * outputs).max(16.0) + sparse * (100.0 + 12.0 * outputs) + 150.0 * outputs;
        self.examples.len() as f64 * row + 300.0 * self.parameters() as f64
    }
}
