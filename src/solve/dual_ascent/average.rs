//! Iterate averaging, which takes the noise of single updates out of the weights.

use crate::memory;
use crate::solve::problem::Problem;

/// The mean of the weights at regular moments.
pub struct Average {
    sums: Vec<f64>,
    count: usize,
    /// The weights are added after this many batches, which hold about as many values as there are columns.
    interval: usize,
    batches: usize,
}

impl Average {
    pub fn new(problem: &Problem, batch_rows: usize) -> Self {
        let (dense, sparse) = problem.design.values_per_row();
        let interval = (problem.design.columns() as f64 / (batch_rows as f64 * (dense + sparse))).ceil() as usize;
        Self { sums: memory::filled(0.0, problem.parameters()), count: 0, interval: interval.max(1), batches: 0 }
    }

    pub fn clear(&mut self) {
        self.sums.fill(0.0);
        self.count = 0;
    }

    /// Takes note of the weights after a batch.
    pub fn observe(&mut self, weights: &[f32]) {
        self.batches += 1;
        if self.batches.is_multiple_of(self.interval) {
            self.sums.iter_mut().zip(weights).for_each(|(sum, &weight)| *sum += f64::from(weight));
            self.count += 1;
        }
    }

    pub fn mean(&self) -> Option<Vec<f32>> {
        (self.count > 0).then(|| memory::collect(self.sums.iter().map(|sum| (sum / self.count as f64) as f32)))
    }
}
