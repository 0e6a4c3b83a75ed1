//! From a row's scores to its probabilities and its label.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::metrics::{Judged, Outcomes};

/// `probabilities = softmax(scale · logits + offsets)`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Calibration {
    pub scale: f64,
    pub offsets: Vec<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// The largest of these times the probabilities.
    Weighted(Vec<f64>),
    /// The positive class from this probability up.
    Threshold(f64),
    /// The least expected cost. One row a predicted class and one column a true one.
    Costs(Vec<Vec<f64>>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    pub classes: usize,
    /// Set when there are two classes.
    pub positive: Option<usize>,
    /// Where a single score is even between the classes.
    pub cut: f64,
    /// Without it there are no probabilities, and the top score wins.
    pub calibration: Option<Calibration>,
    pub rule: Rule,
    pub min_confidence: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct Verdict {
    pub class: usize,
    pub abstains: bool,
}

/// The first of the largest.
#[inline(always)]
fn argmax(values: impl Iterator<Item = f64>) -> usize {
    values.enumerate().fold((0, f64::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best }).0
}

impl Head {
    pub fn has_probabilities(&self) -> bool {
        self.calibration.is_some()
    }

    /// One score a class, even if the model has a single output.
    #[inline(always)]
    pub fn logits(&self, scores: impl ExactSizeIterator<Item = f64>, logits: &mut [f64]) {
        match (scores.len(), self.positive) {
            (1, Some(positive)) => (logits[1 - positive], logits[positive]) = (0.0, scores.sum::<f64>() - self.cut),
            _ => logits.iter_mut().zip(scores).for_each(|(logit, score)| *logit = score),
        }
    }

    /// Leaves in `chances` each class's probability, or its logit if the model has no probabilities.
    #[inline(always)]
    pub fn decide(&self, scores: impl ExactSizeIterator<Item = f64>, chances: &mut [f64]) -> Verdict {
        self.logits(scores, chances);
        let Some(Calibration { scale, offsets }) = &self.calibration else {
            return Verdict { class: argmax(chances.iter().copied()), abstains: false };
        };
        chances.iter_mut().zip(offsets).for_each(|(logit, offset)| *logit = scale * *logit + offset);
        crate::linalg::math::softmax(chances);
        let class = match (&self.rule, self.positive) {
            (Rule::Threshold(threshold), Some(positive)) if chances[positive] >= *threshold => positive,
            (Rule::Threshold(_), positive) => 1 - positive.unwrap_or(1),
            (Rule::Weighted(weights), _) => argmax(chances.iter().zip(weights).map(|(chance, weight)| chance * weight)),
            (Rule::Costs(costs), _) => argmax(
                costs.iter().map(|costs| -costs.iter().zip(&*chances).map(|(cost, chance)| cost * chance).sum::<f64>()),
            ),
        };
        Verdict { class, abstains: self.min_confidence.is_some_and(|least| chances[class] < least) }
    }

    /// For two classes, the probability from which the positive one wins.
    pub fn threshold(&self) -> Option<f64> {
        let positive = self.positive.filter(|_| self.has_probabilities())?;
        match &self.rule {
            Rule::Threshold(threshold) => Some(*threshold),
            Rule::Weighted(weights) => Some(weights[1 - positive] / (weights[0] + weights[1])),
            Rule::Costs(_) => None,
        }
    }

    /// For two classes, by how much the positive one's logit must lead for it to win.
    pub fn winning_lead(&self) -> f64 {
        match (self.threshold(), &self.calibration, self.positive) {
            (Some(threshold), Some(Calibration { scale, offsets }), Some(positive)) => {
                let threshold = threshold.clamp(1e-300, 1.0 - 1e-16);
                ((threshold / (1.0 - threshold)).ln() - offsets[positive] + offsets[1 - positive]) / scale
            }
            _ => 0.0,
        }
    }

    /// Judges rows by their `scores`, one row after another. `truth` gives a row's class and weight.
    pub fn outcomes<T: Copy + Into<f64> + Sync>(
        &self,
        scores: &[T],
        rows: usize,
        truth: impl Fn(usize) -> (u32, f32) + Sync,
    ) -> Outcomes {
        let (classes, has_probabilities) = (self.classes, self.has_probabilities());
        let mut outcomes = Outcomes {
            classes,
            positive: self.positive,
            has_probabilities,
            may_abstain: self.min_confidence.is_some(),
            ..Outcomes::default()
        };
        let (ranked, outputs) = (outcomes.ranked_classes(), scores.len() / rows.max(1));
        (outcomes.rows, outcomes.strengths) = (vec![Judged::default(); rows], vec![0.0; rows * ranked.len()]);
        let length = (8192 / classes).max(1);
        let stretches = outcomes
            .rows
            .par_chunks_mut(length)
            .zip(outcomes.strengths.par_chunks_mut(length * ranked.len()))
            .enumerate();
        stretches.for_each(|(stretch, (judged, strengths))| {
            let mut chances = vec![0.0; classes];
            for (row, (judged, strengths)) in
                (stretch * length..).zip(judged.iter_mut().zip(strengths.chunks_exact_mut(ranked.len())))
            {
                let verdict =
                    self.decide(scores[row * outputs..][..outputs].iter().map(|&score| score.into()), &mut chances);
                *judged = self.judge(verdict, &chances, truth(row));
                self.strengths(&chances, strengths);
            }
        });
        outcomes
    }

    #[inline(always)]
    fn judge(&self, verdict: Verdict, chances: &[f64], (truth, weight): (u32, f32)) -> Judged {
        let own = chances[truth as usize];
        let squares = chances.iter().map(|chance| chance * chance).sum::<f64>() - 2.0 * own + 1.0;
        // Among equals the later class comes first, as in scikit-learn.
        let ahead = chances
            .iter()
            .enumerate()
            .filter(|&(class, &chance)| (chance > own) | ((chance == own) & (class > truth as usize)));
        Judged {
            truth,
            predicted: verdict.class as u32,
            weight,
            log_loss: -own.max(f64::EPSILON).ln() as f32,
            brier: if self.positive.is_some() { squares / 2.0 } else { squares } as f32,
            confidence: chances[verdict.class] as f32,
            rank: ahead.count().min(u16::MAX.into()) as u16,
            abstains: verdict.abstains,
        }
    }

    #[inline(always)]
    fn strengths(&self, chances: &[f64], strengths: &mut [f32]) {
        let finite = |strength: f64| strength.clamp(-3e38, 3e38) as f32;
        match (self.positive, self.has_probabilities()) {
            (Some(positive), true) => strengths[0] = finite(chances[positive] / chances[1 - positive]),
            (Some(positive), false) => strengths[0] = finite(chances[positive] - chances[1 - positive] + self.cut),
            (None, true) => {
                strengths.iter_mut().zip(chances).for_each(|(odds, chance)| *odds = finite(chance / (1.0 - chance)))
            }
            (None, false) => strengths.iter_mut().zip(chances).for_each(|(strength, &logit)| *strength = finite(logit)),
        }
    }

    pub(super) fn check(&self, classes: usize, outputs: usize) -> Result<()> {
        let is_rule_sound = match &self.rule {
            Rule::Weighted(weights) => weights.len() == classes && weights.iter().all(|&weight| weight > 0.0),
            Rule::Threshold(_) => classes == 2,
            Rule::Costs(costs) => costs.len() == classes && costs.iter().all(|row| row.len() == classes),
        };
        let is_sound = |calibration: &Calibration| {
            calibration.offsets.len() == classes
                && (1e-30..1e30).contains(&calibration.scale)
                && calibration.offsets.iter().all(|offset| offset.abs() < 1e30)
        };
        let is_shaped = classes >= 2 && self.classes == classes && (outputs == classes || (outputs, classes) == (1, 2));
        let has_positive = self.positive.map_or(classes > 2, |positive| classes == 2 && positive < 2);
        ensure!(
            is_shaped && has_positive && is_rule_sound && self.calibration.iter().all(is_sound),
            InvalidFile,
            "the model's decision rule does not fit its classes"
        );
        Ok(())
    }
}
