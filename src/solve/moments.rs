//! Summaries of a design's columns that step sizes are chosen by.

use std::ops::Range;

use super::problem::{Examples, TINY, golden_sequence};
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Design, Sweep, vector};
use crate::memory;

/// The top eigenvalue stands out from the rest, so this many rows give it to within a few percent.
const EIGENVALUE_ROWS: usize = 4096;
/// This many power iterations are enough for a step size.
const POWER_ITERATIONS: usize = 20;
/// Every entry of the first direction is at least this, so that no column is left out of it.
const MIN_START_ENTRY: f32 = 0.1;

/// The weighted mean and mean square of each column.
pub fn moments(design: &Design, examples: &Examples, control: &Control) -> Result<(Vec<f32>, Vec<f32>)> {
    let mut sweep = Sweep::new(design, examples.len(), 1);
    let mut weights = memory::cloned(&examples.weights);
    let [means, squares] = [false, true].map(|squared| {
        let add = if squared { Design::add_squares } else { Design::add_gradient };
        let tile = |range: Range<usize>, weights: &mut [f32], _: &mut Vec<f32>, sums: &mut [f32]| {
            if !control.is_cancelled() {
                add(design.stored(), &examples.rows[range.clone()], 1, weights, sums, examples.upcoming(&range));
            }
            0.0
        };
        let mut sums = memory::filled(0.0, design.columns());
        let share = 1.0 / examples.total_weight();
        design.unfold(&mut sums, 1, squared, |sums| sweep.accumulate(&mut weights, sums, share, tile));
        sums
    });
    control.proceed().map(|()| (means, squares))
}

/// The largest eigenvalue of the mean of `x xᵀ`, where `x = (row − centers) · scales`, by power iteration on a sample.
pub fn top_eigenvalue(design: &Design, examples: &Examples, centers: &[f32], scales: &[f32]) -> f64 {
    let sample = examples.select(examples.sample_evenly(EIGENVALUE_ROWS));
    let mut direction: Vec<f32> =
        memory::collect((0..design.columns()).map(|column| MIN_START_ENTRY + golden_sequence(column) as f32));
    let mut scores = memory::filled(0.0, sample.len());
    let mut product = memory::filled(0.0, design.columns());
    let mut eigenvalue = 1.0;
    for _ in 0..POWER_ITERATIONS {
        let inverse_norm = (1.0 / vector::dot(&direction, &direction).sqrt().max(TINY)) as f32;
        vector::update(&mut direction, scales, |entry, scale| entry * inverse_norm * scale);
        design.scores(&sample.rows, 1, &direction, &mut scores);
        let offset = vector::dot(&direction, centers) as f32;
        let share = 1.0 / sample.total_weight() as f32;
        vector::update(&mut scores, &sample.weights, |score, weight| (score - offset) * weight * share);
        product.fill(0.0);
        design.add_gradient(&sample.rows, 1, &scores, &mut product, &[]);
        vector::add_scaled(&mut product, -f64::from(scores.iter().sum::<f32>()), centers);
        vector::combine(&mut direction, &product, scales, |_, product, scale| product * scale);
        eigenvalue = vector::dot(&direction, &direction).sqrt();
    }
    eigenvalue
}
