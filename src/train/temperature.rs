//! Temperature scaling: divides a fit's scores by one number that the held-out rows choose.
//!
//! The strength that ranks rows best leaves the probabilities of a wide model too timid. With a temperature the search
//! need not weaken the penalty to mend that, which gives a better model and a much quicker fit. The temperature is folded
//! into the weights, so the scores stay log-odds.

use ndarray::{ArrayView1, s};

use super::fit::TrainingContext;
use crate::memory;
use crate::solve::loss::{Loss, Tile};
use crate::solve::{Examples, Solution};

/// So few scores are enough to choose one number by.
const SAMPLED_SCORES: usize = 400_000;
/// A temperature stays within these, since held-out rows that are all right would drive it to zero.
const BOUNDS: (f64, f64) = (0.25, 2.0);
/// Bisection narrows the range to under a hundredth in this many steps.
const STEPS: usize = 8;

/// Scores are scaled about those of the classes' frequencies, so that an infinite temperature would give the baseline.
pub struct Tempering {
    /// One score for each output.
    pivot: Vec<f32>,
    has_bias: bool,
}

impl Tempering {
    pub fn new(context: TrainingContext, outputs: usize) -> Self {
        let target = &context.plan.target;
        let has_bias = context.plan.features.scaling.has_bias;
        let mut totals = vec![0.0; target.classes.len()];
        for (&label, &weight) in target.examples.labels.iter().zip(&target.examples.weights) {
            totals[label as usize] += f64::from(weight) * target.class_weights[label as usize];
        }
        let logits: Vec<f64> = totals.iter().map(|total| total.max(f64::MIN_POSITIVE).ln()).collect();
        let mean = logits.iter().sum::<f64>() / logits.len() as f64;
        let pivot = match target.positive.filter(|_| outputs == 1) {
            _ if !has_bias => vec![0.0; outputs],
            Some(positive) => vec![(logits[positive] - logits[1 - positive]) as f32],
            None => logits.iter().map(|logit| (logit - mean) as f32).collect(),
        };
        Self { pivot, has_bias }
    }

    /// The temperature at which the `scores` of some examples, as a solver wants those, have the least loss.
    pub fn fit(&self, loss: &dyn Loss, scores: &[f32], examples: &Examples) -> f64 {
        let outputs = self.pivot.len();
        let indices: Vec<usize> = examples.sample_evenly(SAMPLED_SCORES / outputs).collect();
        let sample = examples.select(indices.iter().copied());
        let scores: Vec<f32> =
            memory::collect(indices.iter().flat_map(|index| &scores[index * outputs..][..outputs]).copied());
        let (mut losses, mut slopes) = (memory::filled(0.0, sample.len()), memory::filled(0.0, scores.len()));
        // The loss is convex in the inverse temperature, so the sign of its slope says where the minimum is.
        let mut is_too_sure = |temperature: f64| {
            let mut tempered = scores.clone();
            self.apply(temperature, &mut tempered);
            loss.evaluate(
                Tile { rows: &sample.rows, labels: &sample.labels, scores: &tempered },
                &mut losses,
                &mut slopes,
            );
            let of_row = |((slopes, scores), &weight): ((&[f32], &[f32]), &f32)| {
                let changes = scores.iter().zip(&self.pivot).map(|(score, pivot)| score - pivot);
                f64::from(weight * slopes.iter().zip(changes).map(|(slope, change)| slope * change).sum::<f32>())
            };
            slopes.chunks_exact(outputs).zip(scores.chunks_exact(outputs)).zip(&sample.weights).map(of_row).sum::<f64>()
                > 0.0
        };
        let (mut low, mut high) = BOUNDS;
        for _ in 0..STEPS {
            let middle = (low * high).sqrt();
            if is_too_sure(middle) { low = middle } else { high = middle }
        }
        // It is shown in the model's spec.
        (100.0 * (low * high).sqrt()).round() / 100.0
    }

    /// `scores` has one row after another.
    pub fn apply(&self, temperature: f64, scores: &mut [f32]) {
        if temperature == 1.0 {
            return;
        }
        let factor = temperature.recip() as f32;
        for row in scores.chunks_exact_mut(self.pivot.len()) {
            row.iter_mut().zip(&self.pivot).for_each(|(score, pivot)| *score = pivot + factor * (*score - pivot));
        }
    }

    pub fn apply_to_solution(&self, temperature: f64, solution: &mut Solution) {
        if temperature == 1.0 {
            return;
        }
        self.apply(temperature, &mut solution.scores);
        let factor = temperature.recip() as f32;
        solution.weights *= factor;
        if self.has_bias {
            solution.weights.slice_mut(s![-1, ..]).scaled_add(1.0 - factor, &ArrayView1::from(&self.pivot));
        }
    }
}
