//! What metrics need to know of each prediction.

use rayon::prelude::*;

use super::Abstention;
use crate::memory;

/// One row's prediction beside its true class.
#[derive(Clone, Copy, Default)]
pub struct RowOutcome {
    pub actual: u32,
    pub predicted: u32,
    pub weight: f32,
    pub log_loss: f32,
    pub brier: f32,
    /// The probability of the predicted class.
    pub confidence: f32,
    /// How many classes came before the true one.
    pub rank: u16,
    pub abstains: bool,
}

impl RowOutcome {
    pub fn is_right(&self) -> bool {
        self.actual == self.predicted
    }
}

/// The predictions for some rows, from which every metric is worked out.
#[derive(Clone, Default)]
pub struct Outcomes {
    pub classes: usize,
    /// The positive class, when there are two.
    pub positive: Option<usize>,
    pub has_probabilities: bool,
    pub may_abstain: bool,
    pub rows: Vec<RowOutcome>,
    /// For each row, the odds of each ranked class, or its score if there are no probabilities.
    /// Unlike probabilities, odds keep their digits near certainty.
    pub ranking_scores: Vec<f32>,
}

impl Outcomes {
    /// The classes that rows are ranked for: the positive one if there are two, and otherwise all.
    pub fn ranked_classes(&self) -> std::ops::Range<usize> {
        self.positive.map_or(0..self.classes, |positive| positive..positive + 1)
    }

    /// Reserves memory for so many more rows.
    pub fn make_room(&mut self, rows: usize) {
        let scores = rows * self.ranked_classes().len();
        memory::grow(&mut self.rows, rows);
        memory::grow(&mut self.ranking_scores, scores);
    }

    pub fn append(&mut self, mut other: Self) {
        self.make_room(other.rows.len());
        self.rows.append(&mut other.rows);
        self.ranking_scores.append(&mut other.ranking_scores);
    }

    /// The weighted mean of a figure.
    pub fn mean(&self, figure: impl Fn(&RowOutcome) -> f64 + Sync) -> f64 {
        let add = |sums: (f64, f64), row: &RowOutcome| {
            (sums.0 + f64::from(row.weight) * figure(row), sums.1 + f64::from(row.weight))
        };
        let parts: Vec<_> = self.rows.par_chunks(1 << 16).map(|rows| rows.iter().fold((0.0, 0.0), add)).collect();
        parts.iter().map(|part| part.0).sum::<f64>() / parts.iter().map(|part| part.1).sum::<f64>()
    }

    /// Only these rows.
    pub fn select(&self, rows: impl ExactSizeIterator<Item = usize>) -> Self {
        let mut selected = Self { rows: Vec::new(), ranking_scores: Vec::new(), ..*self };
        selected.make_room(rows.len());
        let ranked = self.ranked_classes().len();
        for row in rows {
            selected.rows.push(self.rows[row]);
            selected.ranking_scores.extend_from_slice(&self.ranking_scores[row * ranked..][..ranked]);
        }
        selected
    }

    /// A ranking score as users see it: a probability, or a score.
    pub fn display_score(&self, score: f32) -> f64 {
        if self.has_probabilities { 1.0 / (1.0 + 1.0 / f64::from(score)) } else { score.into() }
    }

    pub fn abstention(&self) -> Abstention {
        let coverage = self.mean(|row| f64::from(u8::from(!row.abstains)));
        let right = self.mean(|row| f64::from(u8::from(!row.abstains && row.is_right())));
        Abstention { coverage, precision: (coverage > 0.0).then(|| right / coverage) }
    }
}
