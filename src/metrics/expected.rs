//! The figures that predictions would have if their probabilities were right. They need no labels.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::confusion::Confusion;
use crate::linalg::math::accumulate;

/// What the model's own probabilities predict. They cannot show a change in what the inputs mean.
#[derive(Clone, Serialize, ToSchema)]
pub struct Expected {
    pub accuracy: f64,
    pub balanced_accuracy: f64,
    pub log_loss: f64,
    pub brier: f64,
    /// These three are of the positive class when there are two, and otherwise means over the classes.
    pub f1: f64,
    pub precision: f64,
    pub recall: f64,
    /// The share of rows that got a label. The other figures count the best guess where the model abstained.
    pub coverage: f64,
}

/// Weighted sums over predictions, in which a row belongs to each class by its probability.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ExpectedSums {
    confusion: Confusion,
    entropy: f64,
    impurity: f64,
    answered: f64,
}

impl ExpectedSums {
    pub fn add(&mut self, probabilities: &[f64], predicted: usize, abstains: bool, weight: f64) {
        let Confusion { actual, predicted: given, right } = &mut self.confusion;
        [&mut *actual, given, right].into_iter().for_each(|sums| sums.resize(probabilities.len(), 0.0));
        given[predicted] += weight;
        right[predicted] += weight * probabilities[predicted];
        for (sum, &probability) in actual.iter_mut().zip(probabilities) {
            *sum += weight * probability;
            self.entropy -= weight * probability * probability.max(f64::EPSILON).ln();
            self.impurity += weight * probability * (1.0 - probability);
        }
        self.answered += if abstains { 0.0 } else { weight };
    }

    pub fn merge(&mut self, other: &Self) {
        accumulate(&mut self.confusion.actual, &other.confusion.actual);
        accumulate(&mut self.confusion.predicted, &other.confusion.predicted);
        accumulate(&mut self.confusion.right, &other.confusion.right);
        self.entropy += other.entropy;
        self.impurity += other.impurity;
        self.answered += other.answered;
    }

    /// Returns nothing if no row has been added.
    pub fn figures(&self, positive: Option<usize>) -> Option<Expected> {
        let weight = Some(self.confusion.predicted.iter().sum::<f64>()).filter(|&weight| weight > 0.0)?;
        let main = self.confusion.main(positive);
        Some(Expected {
            accuracy: self.confusion.accuracy(),
            balanced_accuracy: self.confusion.balanced_accuracy(),
            log_loss: self.entropy / weight,
            brier: self.impurity / weight / if positive.is_some() { 2.0 } else { 1.0 },
            f1: main.f1,
            precision: main.precision,
            recall: main.recall,
            coverage: self.answered / weight,
        })
    }
}
