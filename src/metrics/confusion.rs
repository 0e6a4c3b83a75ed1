//! The figures that depend only on which label was given.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Headline, Outcomes};

/// A figure with nothing to divide by is 0.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Averages {
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
}

/// For each class, the weight of the rows that have it, that were given it, and both.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Confusion {
    pub actual: Vec<f64>,
    pub predicted: Vec<f64>,
    pub right: Vec<f64>,
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl Confusion {
    pub fn new(outcomes: &Outcomes) -> Self {
        let [mut actual, mut predicted, mut right] = [(); 3].map(|()| vec![0.0; outcomes.classes]);
        for row in &outcomes.rows {
            actual[row.actual as usize] += f64::from(row.weight);
            predicted[row.predicted as usize] += f64::from(row.weight);
            right[row.actual as usize] += f64::from(row.weight) * f64::from(u8::from(row.is_right()));
        }
        Self { actual, predicted, right }
    }

    pub fn accuracy(&self) -> f64 {
        share(self.right.iter().sum(), self.actual.iter().sum())
    }

    /// The classes that some row has.
    pub fn present(&self) -> impl Iterator<Item = usize> {
        (0..self.actual.len()).filter(|&class| self.actual[class] > 0.0)
    }

    /// The classes that some row has or was given.
    pub fn involved(&self) -> impl Iterator<Item = usize> {
        (0..self.actual.len()).filter(|&class| self.actual[class] + self.predicted[class] > 0.0)
    }

    pub fn balanced_accuracy(&self) -> f64 {
        self.present().map(|class| self.of_class(class).recall).sum::<f64>() / self.present().count() as f64
    }

    pub fn of_class(&self, class: usize) -> Averages {
        let actual = self.actual[class];
        let predicted = self.predicted[class];
        let right = self.right[class];
        Averages {
            precision: share(right, predicted),
            recall: share(right, actual),
            f1: share(2.0 * right, actual + predicted),
        }
    }

    fn average(&self, weight: impl Fn(usize) -> f64) -> Averages {
        let mean = |figure: fn(Averages) -> f64| {
            share(
                self.involved().map(|class| weight(class) * figure(self.of_class(class))).sum(),
                self.involved().map(&weight).sum(),
            )
        };
        Averages {
            precision: mean(|class| class.precision),
            recall: mean(|class| class.recall),
            f1: mean(|class| class.f1),
        }
    }

    pub fn macro_average(&self) -> Averages {
        self.average(|_| 1.0)
    }

    /// The figures of the positive class if there is one, and otherwise their mean over the classes.
    pub fn main(&self, positive: Option<usize>) -> Averages {
        positive.map_or_else(|| self.macro_average(), |positive| self.of_class(positive))
    }

    pub fn weighted_average(&self) -> Averages {
        self.average(|class| self.actual[class])
    }

    /// The figures of a model that always answers with the commonest class, at the classes' own frequencies.
    pub fn baseline(&self, positive: Option<usize>) -> Headline {
        let total: f64 = self.actual.iter().sum();
        let classes = self.present().count() as f64;
        let shares = || self.present().map(|class| self.actual[class] / total);
        let majority = shares().fold(0.0, f64::max);
        let positive_share = positive.map(|positive| self.actual[positive] / total);
        let majority_f1 = 2.0 * majority / (1.0 + majority);
        Headline {
            accuracy: Some(majority),
            balanced_accuracy: Some(1.0 / classes),
            log_loss: Some(shares().map(|share| -share * share.ln()).sum()),
            brier: Some(
                (1.0 - shares().map(|share| share * share).sum::<f64>()) / if positive.is_some() { 2.0 } else { 1.0 },
            ),
            roc_auc: Some(0.5),
            average_precision: Some(positive_share.unwrap_or(1.0 / classes)),
            f1: Some(
                positive_share.map_or(majority_f1 / classes, |share| if share == majority { majority_f1 } else { 0.0 }),
            ),
        }
    }
}

/// The confusion matrix, with one row a true class and one column a predicted one.
pub fn matrix(outcomes: &Outcomes) -> Vec<Vec<f64>> {
    let mut matrix = vec![vec![0.0; outcomes.classes]; outcomes.classes];
    outcomes.rows.iter().for_each(|row| matrix[row.actual as usize][row.predicted as usize] += f64::from(row.weight));
    matrix
}
