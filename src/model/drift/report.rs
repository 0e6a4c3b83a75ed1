//! Compares a tally of new rows with a model's profile.

use std::sync::{Mutex, PoisonError};

use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::column::ColumnProfile;
use super::distribution::{Distribution, Measure};
use super::profile::DriftProfile;
use super::statistics::{compare, shares_and_rows};
use super::tally::Tally;
use crate::error::{Result, Warning, ensure};
use crate::memory;
use crate::metrics::Expected;
use crate::model::{Model, PredictOptions, Recorded, Recorder, Rows, Sampling};

/// With no shift, at most this share of reports say that anything has drifted.
const FALSE_ALARM_RATE: f64 = 0.05;

pub const NO_PROFILE: &str = "this model was made by a release before 0.6.0, and has no profile of its training rows; train it again to see drift";

#[derive(Default, Serialize, ToSchema)]
pub struct Drift {
    pub rows: u64,
    /// Whether any column, the scores or the labels have drifted. Null if the model has no profile.
    pub drifted: Option<bool>,
    /// How far the mean score has moved since training. With two classes it is the sum of the columns' effects.
    pub effect: Option<f64>,
    /// With a score for each class, the class whose score moved most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<Json>,
    /// Null if the model has no probabilities, or there are no rows.
    pub expected: Option<Expected>,
    /// The column with the largest effect comes first.
    pub columns: Vec<ColumnDrift>,
    /// These two are compared with validation's.
    pub scores: Option<Shift>,
    pub labels: Option<Shift>,
}

#[derive(Serialize, ToSchema)]
pub struct ColumnDrift {
    pub name: String,
    /// How far this column has moved the mean score. An interaction's part is shared equally among its columns.
    pub effect: f64,
    /// With a score for each class, the class whose score it moved most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<Json>,
    /// The share of rows with no value.
    pub missing: Shares,
    /// The share of rows with an unseen level, or of a text's words that are unseen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unseen: Option<Shares>,
    /// This is of the column's measure that has shifted most.
    #[serde(flatten)]
    pub shift: Shift,
}

#[derive(Serialize, ToSchema)]
pub struct Shift {
    /// Whether the shift is beyond chance, and its `psi` at least 0.1.
    pub drifted: bool,
    /// The population stability index over the `bins`. On few rows it is high by chance alone.
    pub psi: f64,
    pub measure: Measure,
    /// Those that any row is in.
    pub bins: Vec<Bin>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = DriftBin)]
pub struct Bin {
    /// A level or a class, or one of `(other)`, `(unseen)`, `(present)` and `(missing)`. A range has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A range runs from `low` up to, but not including, `high`. The outermost ones lack an end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub low: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub high: Option<f64>,
    #[serde(flatten)]
    pub shares: Shares,
}

/// A share of training's rows, and of the new ones.
#[derive(Clone, Copy, Serialize, ToSchema)]
pub struct Shares {
    pub training: f64,
    pub current: f64,
}

impl Model {
    /// Compares rows with those that the model was trained on. It also returns the warnings of scoring them.
    pub fn drift(&self, rows: Rows, absent_is_missing: bool) -> Result<(Drift, Vec<Warning>)> {
        ensure!(self.drift_profile.is_some(), Unsupported, "{NO_PROFILE}");
        let tally = Mutex::new(Tally::default());
        let sink = |chunk: Recorded| tally.lock().unwrap_or_else(PoisonError::into_inner).merge(&chunk.tally);
        let options = PredictOptions { absent_is_missing, ..PredictOptions::default() };
        let recorder = Recorder { sampling: Sampling::All, log: None, sink: &sink };
        let warnings = self.predict(rows, &options).with_recorder(recorder).run(|_| Ok(()), Ok)?;
        let tally = tally.into_inner().unwrap_or_else(PoisonError::into_inner);
        ensure!(tally.rows > 0, InvalidRow, "there are no rows to compare");
        Ok((Drift::new(self, &tally), warnings))
    }
}

impl Drift {
    /// `tally` must be of this model.
    pub fn new(model: &Model, tally: &Tally) -> Self {
        let expected = tally.expected.figures(model.head.positive);
        let drifted = model.drift_profile.as_ref().map(|_| false);
        let summary = Self { rows: tally.rows, drifted, expected, ..Self::default() };
        let Some(profile) = model.drift_profile.as_ref().filter(|_| !tally.counts.is_empty()) else { return summary };

        let moved =
            memory::collect(tally.effects.iter().zip(&profile.means).map(|(sum, old)| sum / tally.weight - old));
        let mut comparer = Comparer::new(profile, tally);
        let [scores, labels] = profile.answers.each_ref().map(|distribution| {
            let (shift, _) = comparer.next(distribution, |class| model.classes.keys.names().get(class).cloned());
            Shift { drifted: shift.drifted && profile.is_validated, ..shift }
        });
        let of_column = |((column, moved), unseen): ((&ColumnProfile, &[f64]), &f64)| {
            let input = &model.features.inputs[column.input];
            let name = |bin: usize| match column.levels.get(bin) {
                Some(&level) => Some(input.levels.names()[level as usize].clone()),
                None if !input.kind.has_levels() => Some("(present)".to_owned()),
                None => Some(if bin == column.levels.len() { "(other)" } else { "(unseen)" }.to_owned()),
            };
            let shifts = column.distributions.iter().map(|distribution| comparer.next(distribution, name));
            let most = shifts.max_by(|(a, _), (b, _)| a.drifted.cmp(&b.drifted).then(a.psi.total_cmp(&b.psi)));
            let (shift, missing) = most.expect("a column has a distribution");
            let (effect, class) = largest_move(model, moved);
            let unseen = column.unseen.map(|training| Shares { training, current: unseen / tally.weight });
            ColumnDrift { name: input.name.clone(), effect, class, missing, unseen, shift }
        };
        let each_moved = moved.chunks_exact(model.outputs());
        let mut columns = memory::collect(profile.columns.iter().zip(each_moved).zip(&tally.unseen).map(of_column));
        columns.sort_by(|a, b| b.effect.abs().total_cmp(&a.effect.abs()));

        let in_all = |output: usize| moved[output..].iter().step_by(model.outputs()).sum();
        let (effect, class) = largest_move(model, &Vec::from_iter((0..model.outputs()).map(in_all)));
        let drifted = scores.drifted || labels.drifted || columns.iter().any(|column| column.shift.drifted);
        let (scores, labels) = (Some(scores), Some(labels));
        Self { drifted: Some(drifted), effect: Some(effect), class, columns, scores, labels, ..summary }
    }

    pub fn drifted_columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().filter(|column| column.shift.drifted).map(|column| column.name.as_str())
    }
}

/// The move of a lone score. Of several, it is the largest move away from their mean, since a common one changes no answer.
fn largest_move(model: &Model, moved: &[f64]) -> (f64, Option<Json>) {
    if let [only] = moved {
        return (*only, None);
    }
    let mean = moved.iter().sum::<f64>() / moved.len() as f64;
    let each = moved.iter().map(|own| own - mean).zip(&model.classes.labels);
    let (effect, class) = each.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs())).expect("there are classes");
    (effect, Some(class.clone()))
}

/// Goes through a tally's counts, one distribution after another.
struct Comparer<'a> {
    tally: &'a Tally,
    counts: &'a [f64],
    /// Each distribution gets an equal part of the report's.
    false_alarm_rate: f64,
}

impl<'a> Comparer<'a> {
    fn new(profile: &DriftProfile, tally: &'a Tally) -> Self {
        Self {
            tally,
            counts: &tally.counts,
            false_alarm_rate: FALSE_ALARM_RATE / profile.distributions().count() as f64,
        }
    }

    /// Also returns the shares of missing values. `name` names a bin of a measure that is not ordered.
    fn next(&mut self, distribution: &Distribution, name: impl Fn(usize) -> Option<String>) -> (Shift, Shares) {
        let counts = self.counts.split_off(..distribution.bins()).expect("the tally is of this profile");
        let current: Vec<f64> = counts.iter().map(|count| count / self.tally.weight).collect();
        let (training, _) = shares_and_rows(&distribution.held_out);
        let shares = |bin: usize| Shares { training: training[bin], current: current[bin] };
        let missing = distribution.bins() - 1;
        let describe = |bin: usize| {
            let edge = |index: usize| distribution.edges.get(index).copied().filter(|_| bin != missing);
            let name = match () {
                () if bin == missing => Some("(missing)".to_owned()),
                () if distribution.measure.is_ordered() => None,
                () => name(bin),
            };
            Bin { name, low: bin.checked_sub(1).and_then(edge), high: edge(bin), shares: shares(bin) }
        };
        let bins = (0..=missing).filter(|&bin| training[bin] + current[bin] > 0.0).map(describe).collect();
        let found = compare(distribution, &current, self.tally.effective_rows(), self.false_alarm_rate);
        (Shift { drifted: found.has_drifted, psi: found.psi, measure: distribution.measure, bins }, shares(missing))
    }
}
