//! Writes a model's card, which says how it was made and how good it is, and its profiles of the training rows.

mod coefficients;
mod diagnosis;
mod drift_profile;
mod leaks;
mod profile;
mod resolved_spec;
mod warnings;

use std::borrow::Cow;

use super::decide::Decided;
use super::fit::TrainingContext;
use super::plan::TimePart;
use super::refit::Fitted;
use crate::error::Warning;
use crate::features::{Encoder, Features, Input};
use crate::memory;
use crate::metrics::Metrics;
use crate::model::drift::DriftProfile;
use crate::model::overlap::TrainingSample;
use crate::model::{Card, EffectProfile, InputInfo, Mistake, ModelMetrics};

/// A card lists the levels of a category that has at most this many.
const MAX_LISTED_LEVELS: usize = 100;
/// The training metrics come from an even sample of at most this many rows, which gives them to three digits.
const MAX_MEASURED_ROWS: usize = 1_000_000;

pub struct Report {
    pub card: Card,
    pub profile: Vec<EffectProfile>,
    pub drift_profile: DriftProfile,
    /// There are none without validation.
    pub mistakes: Option<Vec<Mistake>>,
}

/// `warnings` are those of the earlier steps.
pub fn report(
    context: TrainingContext,
    fitted: &Fitted,
    Decided { head, report }: &Decided,
    time_parts: &[(usize, TimePart)],
    training_sample: &TrainingSample,
    mut warnings: Vec<Warning>,
) -> Report {
    let target = &context.plan.target;
    let (profile, unweighted_means) = profile::measure(context, fitted);
    let importance = profile::importance(&fitted.features, &profile);
    warnings.extend(warnings::of_inputs(context, fitted, time_parts));
    warnings.extend(warnings::of_monotone(context, fitted));
    warnings.extend(leaks::find(context, &fitted.input_indices));
    warnings.extend(warnings::of_validation(context, fitted, training_sample));
    warnings.extend(warnings::of_fit(context, fitted, head, &importance));
    let coefficients = coefficients::wald(context, fitted, &mut warnings);

    let examples = &target.examples;
    let outputs = fitted.solution.weights.ncols();
    let (mut measured, mut scores) = (Cow::Borrowed(examples), Cow::from(&fitted.solution.scores));
    if examples.len() > MAX_MEASURED_ROWS {
        let indices = examples.sample_evenly(MAX_MEASURED_ROWS);
        scores =
            memory::collect(indices.clone().flat_map(|index| &scores[index * outputs..][..outputs]).copied()).into();
        measured = Cow::Owned(examples.select(indices));
    }
    let trained_on = head.outcomes(&scores, measured.len(), |row| (measured.labels[row], measured.weights[row]));
    let held_out = fitted.held_out_outcomes(head);
    let measure = |outcomes| Metrics::new(outcomes, &target.classes.labels);
    let ((training, validation), drift_profile) = rayon::join(
        || rayon::join(|| measure(&trained_on), || held_out.as_ref().map(measure)),
        || drift_profile::measure(context, fitted, head, &unweighted_means, &importance),
    );
    let evidence = fitted.evidence.as_ref();
    let mistakes = held_out.zip(evidence).map(|(outcomes, evidence)| {
        // The rows of a validation dataset follow those of the training one.
        let within_dataset = |row: u32| row.checked_sub(context.plan.table.rows() as u32).unwrap_or(row);
        Mistake::worst(&outcomes, |index| within_dataset(evidence.folds.held_out.rows[index]))
    });
    let card = Card {
        classes: target.classes.labels.clone(),
        inputs: describe_inputs(&fitted.features),
        rows: examples.len(),
        features: fitted.features.width(),
        spec: (&resolved_spec::resolve(context, fitted, time_parts)).into(),
        fit: fitted.solution.fit.clone(),
        metrics: ModelMetrics { training, validation },
        probabilities: head.has_probabilities(),
        calibrated: evidence.is_some_and(|evidence| evidence.best.is_calibrated),
        search: evidence.map(|evidence| evidence.trials.clone()).unwrap_or_default(),
        decision: report.clone(),
        importance,
        coefficients,
        warnings,
    };
    Report { card, profile, drift_profile, mistakes }
}

fn describe_inputs(features: &Features) -> Vec<InputInfo> {
    let describe = |input: &Input| InputInfo {
        name: input.name.clone(),
        kind: input.kind,
        levels: (input.kind.has_levels() && input.levels.len() <= MAX_LISTED_LEVELS)
            .then(|| input.levels.names().to_vec()),
        width: (!input.kind.is_scalar()).then_some(input.width),
        imputed: None,
        range: input.range,
    };
    let mut inputs: Vec<InputInfo> = features.inputs.iter().map(describe).collect();
    for encoder in &features.encoders {
        if let Encoder::Number(number) = encoder
            && number.since.is_none()
        {
            inputs[number.input].imputed = Some(number.fill);
        }
    }
    inputs
}
