//! What a model remembers of its training inputs and its validation scores. It holds counts and means, and no row.

use serde::{Deserialize, Serialize};

use super::column::ColumnProfile;
use super::distribution::{Distribution, Measure};
use super::tally::EffectSlots;
use crate::features::Features;
use crate::memory;
use crate::model::{Head, Verdict};

/// A wider model has a profile of only its most important columns, which keeps each period's counts small.
pub const MAX_PROFILED_COLUMNS: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct DriftProfile {
    /// So many rows take a few milliseconds to measure. Training sampled at most that many, and so does each moment of traffic.
    pub(crate) affordable_rows: usize,
    pub(super) columns: Vec<ColumnProfile>,
    /// For each of those, and last for all other columns, its mean part of each output's score.
    pub(super) means: Vec<f64>,
    /// The distributions of the scores and of the predicted labels.
    pub(super) answers: [Distribution; 2],
    /// Without validation, those are of rows that the model has seen, and new rows may differ for that reason alone.
    pub(super) is_validated: bool,
}

impl DriftProfile {
    /// `effect_means` has the mean part of each output's score for each of the features' effects.
    /// `held_out` and `fitted` are the scores of some validation rows and of some training rows.
    pub fn new(
        (features, head): (&Features, &Head),
        columns: Vec<ColumnProfile>,
        effect_means: &[Vec<f64>],
        (held_out, fitted): (Option<&[&[f32]]>, &[&[f32]]),
        affordable_rows: usize,
    ) -> Self {
        let outputs = fitted[0].len();
        let slots = EffectSlots::of_inputs(features, &columns);
        let mut means = memory::filled(0.0, (columns.len() + 1) * outputs);
        for (effect, own) in features.effects().iter().zip(effect_means) {
            let inputs = effect.encoders[0].0.inputs();
            for &input in &inputs {
                let sums = means[slots[input] * outputs..].iter_mut().zip(own);
                sums.for_each(|(sum, mean)| *sum += mean / inputs.len() as f64);
            }
        }

        let mut probabilities = vec![0.0; head.classes];
        let mut read = |scores: &&[f32]| {
            let verdict = head.decide(scores.iter().map(|&score| score.into()), &mut probabilities);
            read_answer(head, verdict, &probabilities)
        };
        let [of_held_out, of_fitted] =
            [held_out.unwrap_or(fitted), fitted].map(|rows| rows.iter().map(&mut read).collect::<Vec<_>>());
        let answers = [(0, Measure::Score), (1, Measure::Label)].map(|(index, measure)| {
            let own = |rows: &[[f64; 2]]| rows.iter().map(|readings| readings[index]).collect::<Vec<_>>();
            Distribution::new(measure, head.classes, &own(&of_held_out), &own(&of_fitted))
        });
        Self { affordable_rows, columns, means, answers, is_validated: held_out.is_some() }
    }

    /// A tally's counts follow this order.
    pub(super) fn distributions(&self) -> impl Iterator<Item = &Distribution> {
        self.answers.iter().chain(self.columns.iter().flat_map(|column| &column.distributions))
    }

    /// Whether it can be used with this model, since it may come from a file.
    pub(crate) fn suits(&self, features: &Features, outputs: usize) -> bool {
        self.affordable_rows > 0
            && self.columns.len() <= MAX_PROFILED_COLUMNS
            && self.columns.iter().all(|column| column.suits(features))
            && self.means.len() == (self.columns.len() + 1) * outputs
            && self.answers.iter().all(Distribution::is_sound)
    }
}

/// The readings of a row's score and of its label. `probabilities` are as [`Head::decide`] left them.
pub(super) fn read_answer(head: &Head, verdict: Verdict, probabilities: &[f64]) -> [f64; 2] {
    let highest = || probabilities.iter().copied().fold(f64::MIN, f64::max);
    [head.positive.map_or_else(highest, |positive| probabilities[positive]), verdict.class as f64]
}
