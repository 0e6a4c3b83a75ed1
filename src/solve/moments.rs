//! Summaries of a design's columns that step sizes are chosen by.

use super::problem::Examples;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Design, Sweep, vector};

/// The weighted mean and mean square of each column.
pub fn moments(design: &Design, examples: &Examples, control: &Control) -> Result<(Vec<f32>, Vec<f32>)> {
    let mut sweep = Sweep::new(design, examples.len(), 1);
    let mut weights = examples.weights.clone();
    let [means, squares] = [Design::add_gradient, Design::add_squares].map(|add| {
        let mut sums = vec![0.0; design.columns()];
        sweep.accumulate(&mut weights, &mut sums, 1.0 / examples.total_weight(), |places, weights, _, sums| {
            if !control.is_cancelled() {
                add(design, &examples.rows[places.clone()], 1, weights, sums, examples.upcoming(&places));
            }
            0.0
        });
        sums
    });
    control.proceed().map(|()| (means, squares))
}

/// The largest eigenvalue of the mean of `x xᵀ`, where `x = (row − centers) · scales`, by power iteration on a sample.
pub fn top_eigenvalue(design: &Design, examples: &Examples, centers: &[f32], scales: &[f32]) -> f64 {
    let sample = examples.select(examples.spread(4096));
    let mut direction: Vec<f32> =
        (0..design.columns()).map(|column| 0.1 + super::problem::scatter(column) as f32).collect();
    let (mut scores, mut product) = (vec![0.0; sample.len()], vec![0.0; design.columns()]);
    let mut eigenvalue = 1.0;
    for _ in 0..20 {
        let shrink = (1.0 / vector::dot(&direction, &direction).sqrt().max(1e-30)) as f32;
        vector::update(&mut direction, scales, |entry, scale| entry * shrink * scale);
        design.scores(&sample.rows, 1, &direction, &mut scores);
        let (offset, share) = (vector::dot(&direction, centers) as f32, 1.0 / sample.total_weight() as f32);
        vector::update(&mut scores, &sample.weights, |score, weight| (score - offset) * weight * share);
        product.fill(0.0);
        design.add_gradient(&sample.rows, 1, &scores, &mut product, &[]);
        vector::add_scaled(&mut product, -f64::from(scores.iter().sum::<f32>()), centers);
        vector::combine(&mut direction, &product, scales, |_, product, scale| product * scale);
        eigenvalue = vector::dot(&direction, &direction).sqrt();
    }
    eigenvalue
}
