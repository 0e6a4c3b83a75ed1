//! From a row's scores to its probabilities and its label.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::memory;
use crate::metrics::{Outcomes, RowOutcome};

/// One task judges about this many scores.
const CHUNK_SCORES: usize = 8192;

/// `probabilities = softmax(scale · logits + offsets)`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Calibration {
    pub scale: f64,
    pub offsets: Vec<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// The class whose probability is largest after it is multiplied by its weight here.
    Weighted(Vec<f64>),
    /// The positive class from this probability up.
    Threshold(f64),
    /// The class of least expected cost. There is a row for each predicted class, and a column for each true one.
    Costs(Vec<Vec<f64>>),
}

/// What follows the linear scores: the calibration and the decision rule.
#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    pub classes: usize,
    /// The positive class, which is set when there are two.
    pub positive: Option<usize>,
    /// Where a single score is even between the classes.
    pub cut: f64,
    /// Without it there are no probabilities, and the top score wins.
    pub calibration: Option<Calibration>,
    pub rule: Rule,
    pub min_confidence: Option<f64>,
}

/// The class that a row gets, and whether the model is too unsure to give it.
#[derive(Clone, Copy)]
pub struct Verdict {
    pub class: usize,
    pub abstains: bool,
}

/// The index of the largest value. Among equals it is the first.
#[inline(always)]
fn argmax(values: impl Iterator<Item = f64>) -> usize {
    values.enumerate().fold((0, f64::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best }).0
}

impl Head {
    pub fn has_probabilities(&self) -> bool {
        self.calibration.is_some()
    }

    /// Writes one score for each class, even if the model has a single output.
    #[inline(always)]
    pub fn logits(&self, scores: impl ExactSizeIterator<Item = f64>, logits: &mut [f64]) {
        match (scores.len(), self.positive) {
            (1, Some(positive)) => (logits[1 - positive], logits[positive]) = (0.0, scores.sum::<f64>() - self.cut),
            _ => logits.iter_mut().zip(scores).for_each(|(logit, score)| *logit = score),
        }
    }

    /// Leaves in `probabilities` each class's probability, or its logit if the model has no probabilities.
    #[inline(always)]
    pub fn decide(&self, scores: impl ExactSizeIterator<Item = f64>, probabilities: &mut [f64]) -> Verdict {
        self.logits(scores, probabilities);
        let Some(Calibration { scale, offsets }) = &self.calibration else {
            return Verdict { class: argmax(probabilities.iter().copied()), abstains: false };
        };
        probabilities.iter_mut().zip(offsets).for_each(|(logit, offset)| *logit = scale * *logit + offset);
        crate::linalg::math::softmax(probabilities);
        let class = match (&self.rule, self.positive) {
            (Rule::Threshold(threshold), Some(positive)) if probabilities[positive] >= *threshold => positive,
            (Rule::Threshold(_), positive) => 1 - positive.unwrap_or(1),
            (Rule::Weighted(weights), _) => {
                argmax(probabilities.iter().zip(weights).map(|(probability, weight)| probability * weight))
            }
            (Rule::Costs(costs), _) => argmax(costs.iter().map(|costs| {
                -costs.iter().zip(&*probabilities).map(|(cost, probability)| cost * probability).sum::<f64>()
            })),
        };
        Verdict { class, abstains: self.min_confidence.is_some_and(|least| probabilities[class] < least) }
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
    pub fn winning_margin(&self) -> f64 {
        match (self.threshold(), &self.calibration, self.positive) {
            (Some(threshold), Some(Calibration { scale, offsets }), Some(positive)) => {
                let threshold = threshold.clamp(1e-300, 1.0 - 1e-16);
                ((threshold / (1.0 - threshold)).ln() - offsets[positive] + offsets[1 - positive]) / scale
            }
            _ => 0.0,
        }
    }

    /// Judges rows by their `scores`, one row after another. `actual` gives a row's class and weight.
    pub fn outcomes<T: Copy + Into<f64> + Sync>(
        &self,
        scores: &[T],
        rows: usize,
        actual: impl Fn(usize) -> (u32, f32) + Sync,
    ) -> Outcomes {
        let classes = self.classes;
        let mut outcomes = Outcomes {
            classes,
            positive: self.positive,
            has_probabilities: self.has_probabilities(),
            may_abstain: self.min_confidence.is_some(),
            ..Outcomes::default()
        };
        let ranked = outcomes.ranked_classes();
        let outputs = scores.len() / rows.max(1);
        outcomes.rows = memory::filled(RowOutcome::default(), rows);
        outcomes.ranking_scores = memory::filled(0.0, rows * ranked.len());
        let length = (CHUNK_SCORES / classes).max(1);
        let chunks = outcomes
            .rows
            .par_chunks_mut(length)
            .zip(outcomes.ranking_scores.par_chunks_mut(length * ranked.len()))
            .enumerate();
        chunks.for_each(|(chunk, (row_outcomes, ranking_scores))| {
            let mut probabilities = vec![0.0; classes];
            for (row, (row_outcomes, ranking_scores)) in
                (chunk * length..).zip(row_outcomes.iter_mut().zip(ranking_scores.chunks_exact_mut(ranked.len())))
            {
                let verdict = self
                    .decide(scores[row * outputs..][..outputs].iter().map(|&score| score.into()), &mut probabilities);
                *row_outcomes = self.judge(verdict, &probabilities, actual(row));
                self.ranking_scores(&probabilities, ranking_scores);
            }
        });
        outcomes
    }

    #[inline(always)]
    fn judge(&self, verdict: Verdict, probabilities: &[f64], (actual, weight): (u32, f32)) -> RowOutcome {
        let own = probabilities[actual as usize];
        let squares = probabilities.iter().map(|probability| probability * probability).sum::<f64>() - 2.0 * own + 1.0;
        // Among equals the later class comes first, as in scikit-learn.
        let ahead = probabilities
            .iter()
            .enumerate()
            .filter(|&(class, &probability)| (probability > own) | ((probability == own) & (class > actual as usize)));
        RowOutcome {
            actual,
            predicted: verdict.class as u32,
            weight,
            log_loss: -own.max(f64::EPSILON).ln() as f32,
            brier: if self.positive.is_some() { squares / 2.0 } else { squares } as f32,
            confidence: probabilities[verdict.class] as f32,
            rank: ahead.count().min(u16::MAX.into()) as u16,
            abstains: verdict.abstains,
        }
    }

    #[inline(always)]
    fn ranking_scores(&self, probabilities: &[f64], ranking_scores: &mut [f32]) {
        let finite = |score: f64| score.clamp(-3e38, 3e38) as f32;
        match (self.positive, self.has_probabilities()) {
            (Some(positive), true) => ranking_scores[0] = finite(probabilities[positive] / probabilities[1 - positive]),
            (Some(positive), false) => {
                ranking_scores[0] = finite(probabilities[positive] - probabilities[1 - positive] + self.cut)
            }
            (None, true) => ranking_scores
                .iter_mut()
                .zip(probabilities)
                .for_each(|(odds, probability)| *odds = finite(probability / (1.0 - probability))),
            (None, false) => {
                ranking_scores.iter_mut().zip(probabilities).for_each(|(score, &logit)| *score = finite(logit))
            }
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
