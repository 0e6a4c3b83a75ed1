//! Fits `softmax(scale · logits + offsets)` to held-out rows: Platt's method for two classes, and a temperature
//! with an offset a class for more.

use rayon::prelude::*;

use crate::linalg::math::softmax;
use crate::model::{Calibration, Head};
use crate::solve::Examples;

const SAMPLED_SCORES: usize = 400_000;

struct Sample {
    classes: usize,
    /// Scaled to a spread of 1, one row after another.
    logits: Vec<f64>,
    labels: Vec<u32>,
    shares: Vec<f64>,
    /// Labels are softened by this much and offsets held near `prior`, as if by one more row. That keeps both finite.
    doubt: f64,
    prior: Vec<f64>,
}

/// The cost with its gradient and the Hessian's diagonal and first row. The scale comes first, then the offsets.
#[derive(Clone)]
struct Local {
    cost: f64,
    gradient: Vec<f64>,
    diagonal: Vec<f64>,
    coupling: Vec<f64>,
}

/// `scores` are those of `held`, and `class_weights` those that the model was fitted under.
pub fn calibrate(head: &Head, scores: &[f32], held: &Examples, class_weights: &[f64]) -> Calibration {
    let (classes, outputs) = (head.classes, scores.len() / held.len());
    let places: Vec<usize> = held.spread((SAMPLED_SCORES / classes).max(50 * classes)).collect();
    let mut logits = vec![0.0; places.len() * classes];
    for (&place, logits) in places.iter().zip(logits.chunks_exact_mut(classes)) {
        head.logits(scores[place * outputs..][..outputs].iter().map(|&score| score.into()), logits);
        let mean = logits.iter().sum::<f64>() / classes as f64;
        logits.iter_mut().for_each(|logit| *logit -= mean);
    }
    let spread = (logits.iter().map(|logit| logit * logit).sum::<f64>() / logits.len() as f64).sqrt().max(1e-12);
    logits.iter_mut().for_each(|logit| *logit /= spread);
    let picked = held.select(places);
    let shares = picked.weights.iter().map(|&weight| f64::from(weight) / picked.total_weight()).collect();
    let mean_log = class_weights.iter().map(|weight| weight.ln()).sum::<f64>() / classes as f64;
    let prior = class_weights.iter().map(|weight| mean_log - weight.ln()).collect();
    let sample =
        Sample { classes, logits, doubt: 1.0 / (picked.len() as f64 + 1.0), labels: picked.labels, shares, prior };

    let mut parameters = [&[1.0], &sample.prior[..]].concat();
    let mut here = sample.measure(&parameters);
    for _ in 0..50 {
        let step = here.step(classes);
        let moved = |length: f64| {
            let mut moved: Vec<f64> =
                parameters.iter().zip(&step).map(|(value, change)| value - length * change).collect();
            // Scores that tell nothing must not be turned upside down.
            moved[0] = moved[0].max(1e-3);
            (sample.measure(&moved), moved)
        };
        let Some((there, moved)) =
            (0..12).map(|halvings| moved(0.5f64.powi(halvings))).find(|(there, _)| there.cost < here.cost)
        else {
            break;
        };
        let gain = here.cost - there.cost;
        (here, parameters) = (there, moved);
        if gain < 1e-6 * here.cost {
            break;
        }
    }
    Calibration { scale: parameters[0] / spread, offsets: parameters.split_off(1) }
}

impl Sample {
    fn measure(&self, parameters: &[f64]) -> Local {
        let (classes, zeros) = (self.classes, vec![0.0; self.classes + 1]);
        let empty = Local { cost: 0.0, gradient: zeros.clone(), diagonal: zeros.clone(), coupling: zeros };
        let length = (16_384 / classes).max(1);
        let part = |(part, logits): (usize, &[f64])| {
            let mut local = empty.clone();
            let mut chances = vec![0.0; classes];
            for (row, logits) in (part * length..).zip(logits.chunks_exact(classes)) {
                self.add_row(row, logits, parameters, &mut chances, &mut local);
            }
            local
        };
        let parts: Vec<Local> = self.logits.par_chunks(length * classes).enumerate().map(part).collect();
        let mut total = empty;
        for part in parts {
            total.cost += part.cost;
            for (sums, more) in [
                (&mut total.gradient, part.gradient),
                (&mut total.diagonal, part.diagonal),
                (&mut total.coupling, part.coupling),
            ] {
                sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
            }
        }
        // With many classes each offset has few rows to go by, and is held more firmly.
        let pull = self.doubt * if classes > 2 { 4.0 } else { 0.1 };
        for (at, prior) in (1..).zip(&self.prior) {
            total.cost += pull * (parameters[at] - prior).powi(2) / 2.0;
            total.gradient[at] += pull * (parameters[at] - prior);
            total.diagonal[at] += pull;
        }
        total
    }

    fn add_row(&self, row: usize, logits: &[f64], parameters: &[f64], chances: &mut [f64], local: &mut Local) {
        let (share, label, even) = (self.shares[row], self.labels[row] as usize, self.doubt / self.classes as f64);
        let calibrated = |class: usize| parameters[0] * logits[class] + parameters[class + 1];
        chances.iter_mut().enumerate().for_each(|(class, chance)| *chance = calibrated(class));
        softmax(chances);
        let expected: f64 = chances.iter().zip(logits).map(|(chance, logit)| chance * logit).sum();
        let top = (0..self.classes).max_by(|&a, &b| chances[a].total_cmp(&chances[b])).unwrap_or(0);
        local.cost += share * (calibrated(top) - chances[top].ln());
        for (class, (&chance, &logit)) in chances.iter().zip(logits).enumerate() {
            let target = even + if class == label { 1.0 - self.doubt } else { 0.0 };
            local.cost -= share * target * calibrated(class);
            local.gradient[0] += share * (chance - target) * logit;
            local.diagonal[0] += share * chance * (logit - expected).powi(2);
            local.gradient[class + 1] += share * (chance - target);
            local.diagonal[class + 1] += share * chance * (1.0 - chance);
            local.coupling[class + 1] += share * chance * (logit - expected);
        }
    }
}

impl Local {
    /// Newton's step, with the offsets taken as independent of each other. The factor makes that exact when the classes are alike.
    fn step(&self, classes: usize) -> Vec<f64> {
        let give = |at: usize| (1.0 - 1.0 / classes as f64) / self.diagonal[at];
        let through_offsets =
            |values: &[f64]| (1..=classes).map(|at| self.coupling[at] * give(at) * values[at]).sum::<f64>();
        let curvature = (self.diagonal[0] - through_offsets(&self.coupling)).max(1e-3 * self.diagonal[0]) + 1e-12;
        let scale = (self.gradient[0] - through_offsets(&self.gradient)) / curvature;
        [scale]
            .into_iter()
            .chain((1..=classes).map(|at| give(at) * (self.gradient[at] - self.coupling[at] * scale)))
            .collect()
    }
}
