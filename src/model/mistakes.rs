//! The validation rows that a model got most wrong.

use serde::{Deserialize, Serialize};

use crate::memory;
use crate::metrics::Outcomes;

/// A model keeps at most this many.
const MAX_MISTAKES: usize = 1000;

/// It stays in the stored model and is never exported, since it gives away a row's label.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Mistake {
    /// Its index in the dataset that validation took it from.
    pub row: u32,
    pub actual: u32,
    pub predicted: u32,
    /// The probabilities of those two classes.
    pub probability: f32,
    pub confidence: f32,
}

impl Mistake {
    /// The wrong predictions, from the lowest probability of the true class up. `row` gives each outcome's row.
    pub fn worst(outcomes: &Outcomes, row: impl Fn(usize) -> u32) -> Vec<Self> {
        let outcome = |index: u32| &outcomes.rows[index as usize];
        let mut wrong = memory::collect((0..outcomes.rows.len() as u32).filter(|&index| !outcome(index).is_right()));
        let order = |&a: &u32, &b: &u32| outcome(b).log_loss.total_cmp(&outcome(a).log_loss).then(a.cmp(&b));
        if wrong.len() > MAX_MISTAKES {
            wrong.select_nth_unstable_by(MAX_MISTAKES, order);
            wrong.truncate(MAX_MISTAKES);
        }
        wrong.sort_unstable_by(order);
        let describe = |&index: &u32| {
            let own = outcome(index);
            let (probability, confidence) = ((-own.log_loss).exp(), own.confidence);
            Self { row: row(index as usize), actual: own.actual, predicted: own.predicted, probability, confidence }
        };
        wrong.iter().map(describe).collect()
    }
}
