//! Fits `softmax(scale · logits + offsets)` to held-out rows by Newton's method. That is Platt's method for two
//! classes, and for more it is a temperature with an offset for each class.

use rayon::prelude::*;

use crate::linalg::math::softmax;
use crate::memory;
use crate::model::{Calibration, Head};
use crate::solve::Examples;

/// So few parameters need no more scores than this, as long as there are this many rows for each class.
const SAMPLED_SCORES: usize = 400_000;
const MIN_ROWS_A_CLASS: usize = 50;
/// One task handles about this many scores.
const CHUNK_SCORES: usize = 16_384;
const MAX_STEPS: usize = 50;
const MAX_HALVINGS: i32 = 12;
/// Newton's method ends when a step gains less than this share of the cost.
const TOLERANCE: f64 = 1e-6;
/// Scores that tell nothing must not be turned upside down, so the scale stays above this.
const MIN_SCALE: f64 = 1e-3;
/// An offset is held to its prior as if by this many rows. With many classes each has few rows of its own to go by.
const MULTICLASS_PRIOR_ROWS: f64 = 4.0;
const BINARY_PRIOR_ROWS: f64 = 0.1;
/// Eliminating the offsets is inexact, so it may not take the scale's curvature below this share of what it was.
const MIN_CURVATURE_SHARE: f64 = 1e-3;

struct Sample {
    classes: usize,
    /// The logits of one row after another. Each row has a mean of 0, and all together have a standard deviation of 1.
    logits: Vec<f64>,
    labels: Vec<u32>,
    /// Each row's share of the weight.
    shares: Vec<f64>,
    /// The share of one more row. Labels are smoothed by this much, which keeps the scale finite.
    smoothing: f64,
    /// The offsets that would just undo the class weights.
    prior: Vec<f64>,
}

/// The cost at some parameters, with its derivatives. The scale comes first in each list, and then the offsets.
#[derive(Clone)]
struct Derivatives {
    cost: f64,
    gradient: Vec<f64>,
    /// The Hessian's diagonal, and its row for the scale.
    diagonal: Vec<f64>,
    scale_row: Vec<f64>,
}

/// `scores` are those of `held_out`, and `class_weights` are those that the model was fitted under.
pub fn calibrate(head: &Head, scores: &[f32], held_out: &Examples, class_weights: &[f64]) -> Calibration {
    let (sample, deviation) = Sample::new(head, scores, held_out, class_weights);
    let mut parameters = [&[1.0], &sample.prior[..]].concat();
    let mut current = sample.derivatives(&parameters);
    for _ in 0..MAX_STEPS {
        let step = current.newton_step(sample.classes);
        let try_step = |halvings: i32| {
            let moved = parameters.iter().zip(&step).map(|(value, change)| value - 0.5f64.powi(halvings) * change);
            let mut moved: Vec<f64> = moved.collect();
            moved[0] = moved[0].max(MIN_SCALE);
            (sample.derivatives(&moved), moved)
        };
        let Some((next, moved)) = (0..MAX_HALVINGS).map(try_step).find(|(next, _)| next.cost < current.cost) else {
            break;
        };
        let gain = current.cost - next.cost;
        (current, parameters) = (next, moved);
        if gain < TOLERANCE * current.cost {
            break;
        }
    }
    Calibration { scale: parameters[0] / deviation, offsets: parameters.split_off(1) }
}

impl Sample {
    /// Also returns the standard deviation that the logits were divided by.
    fn new(head: &Head, scores: &[f32], held_out: &Examples, class_weights: &[f64]) -> (Self, f64) {
        let classes = head.classes;
        let outputs = scores.len() / held_out.len();
        let indices: Vec<usize> =
            held_out.sample_evenly((SAMPLED_SCORES / classes).max(MIN_ROWS_A_CLASS * classes)).collect();
        let mut logits = memory::filled(0.0, indices.len() * classes);
        for (&index, logits) in indices.iter().zip(logits.chunks_exact_mut(classes)) {
            head.logits(scores[index * outputs..][..outputs].iter().map(|&score| score.into()), logits);
            let mean = logits.iter().sum::<f64>() / classes as f64;
            logits.iter_mut().for_each(|logit| *logit -= mean);
        }
        let deviation = (logits.iter().map(|logit| logit * logit).sum::<f64>() / logits.len() as f64).sqrt().max(1e-12);
        logits.iter_mut().for_each(|logit| *logit /= deviation);
        let rows = held_out.select(indices);
        let shares = rows.weights.iter().map(|&weight| f64::from(weight) / rows.total_weight()).collect();
        let mean_log = class_weights.iter().map(|weight| weight.ln()).sum::<f64>() / classes as f64;
        let prior = class_weights.iter().map(|weight| mean_log - weight.ln()).collect();
        let smoothing = 1.0 / (rows.len() as f64 + 1.0);
        (Self { classes, logits, labels: rows.labels.to_vec(), shares, smoothing, prior }, deviation)
    }

    fn derivatives(&self, parameters: &[f64]) -> Derivatives {
        let classes = self.classes;
        let zeros = || vec![0.0; classes + 1];
        let zero = Derivatives { cost: 0.0, gradient: zeros(), diagonal: zeros(), scale_row: zeros() };
        let chunk_rows = (CHUNK_SCORES / classes).max(1);
        let of_chunk = |(chunk, logits): (usize, &[f64])| {
            let mut sums = zero.clone();
            let mut probabilities = vec![0.0; classes];
            for (row, logits) in (chunk * chunk_rows..).zip(logits.chunks_exact(classes)) {
                self.add_row(row, logits, parameters, &mut probabilities, &mut sums);
            }
            sums
        };
        let chunks: Vec<Derivatives> = self.logits.par_chunks(chunk_rows * classes).enumerate().map(of_chunk).collect();
        let mut total = chunks.into_iter().fold(zero, Derivatives::plus);
        let ridge = self.smoothing * if classes > 2 { MULTICLASS_PRIOR_ROWS } else { BINARY_PRIOR_ROWS };
        for (offset, prior) in (1..).zip(&self.prior) {
            total.cost += ridge * (parameters[offset] - prior).powi(2) / 2.0;
            total.gradient[offset] += ridge * (parameters[offset] - prior);
            total.diagonal[offset] += ridge;
        }
        total
    }

    fn add_row(
        &self,
        row: usize,
        logits: &[f64],
        parameters: &[f64],
        probabilities: &mut [f64],
        sums: &mut Derivatives,
    ) {
        let share = self.shares[row];
        let calibrated = |class: usize| parameters[0] * logits[class] + parameters[class + 1];
        probabilities.iter_mut().enumerate().for_each(|(class, probability)| *probability = calibrated(class));
        softmax(probabilities);
        let mean_logit: f64 = probabilities.iter().zip(logits).map(|(probability, logit)| probability * logit).sum();
        // The log of the softmax's denominator is read off the likeliest class, where nothing has underflowed.
        let top = (0..self.classes).max_by(|&a, &b| probabilities[a].total_cmp(&probabilities[b])).unwrap_or(0);
        sums.cost += share * (calibrated(top) - probabilities[top].ln());
        for (class, (&probability, &logit)) in probabilities.iter().zip(logits).enumerate() {
            let own = if class == self.labels[row] as usize { 1.0 - self.smoothing } else { 0.0 };
            let target = self.smoothing / self.classes as f64 + own;
            sums.cost -= share * target * calibrated(class);
            sums.gradient[0] += share * (probability - target) * logit;
            sums.diagonal[0] += share * probability * (logit - mean_logit).powi(2);
            sums.gradient[class + 1] += share * (probability - target);
            sums.diagonal[class + 1] += share * probability * (1.0 - probability);
            sums.scale_row[class + 1] += share * probability * (logit - mean_logit);
        }
    }
}

impl Derivatives {
    fn plus(mut self, other: Self) -> Self {
        let add = |sums: &mut [f64], more: &[f64]| sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        self.cost += other.cost;
        add(&mut self.gradient, &other.gradient);
        add(&mut self.diagonal, &other.diagonal);
        add(&mut self.scale_row, &other.scale_row);
        self
    }

    /// The offsets are taken as independent of each other, and are eliminated to solve for the scale first.
    /// The factor `1 − 1/classes` makes that exact when the classes are alike.
    fn newton_step(&self, classes: usize) -> Vec<f64> {
        let inverse = |offset: usize| (1.0 - 1.0 / classes as f64) / self.diagonal[offset];
        let through_offsets = |values: &[f64]| {
            (1..=classes).map(|offset| self.scale_row[offset] * inverse(offset) * values[offset]).sum::<f64>()
        };
        let curvature =
            (self.diagonal[0] - through_offsets(&self.scale_row)).max(MIN_CURVATURE_SHARE * self.diagonal[0]) + 1e-12;
        let scale = (self.gradient[0] - through_offsets(&self.gradient)) / curvature;
        let offsets =
            (1..=classes).map(|offset| inverse(offset) * (self.gradient[offset] - self.scale_row[offset] * scale));
        [scale].into_iter().chain(offsets).collect()
    }
}
