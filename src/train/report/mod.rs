//! Turns the final fit into a model, with the card that says how it was made and how good it is.

mod coefficients;
mod diagnosis;
mod importance;
mod leaks;
mod resolved_spec;
mod warnings;

use ndarray::{Array2, Axis};

use super::decide::decide;
use super::fit::Fitter;
use super::plan::TimePart;
use super::refit::Fitted;
use crate::error::{Result, Warning};
use crate::features::{Encoder, Features, Input, row_fingerprint};
use crate::metrics::Metrics;
use crate::model::overlap::{SAMPLED_ROWS, TrainingSample};
use crate::model::{Card, Definition, Head, InputInfo, Model, ModelMetrics};

/// A card lists the levels of a category that has at most this many.
const MAX_LISTED_LEVELS: usize = 100;
/// If more than this share of the rows recur by nature, meeting a training row again says nothing.
const MAX_RECURRING_SHARE: f64 = 0.03;

pub fn finish(
    fitter: Fitter,
    fitted: Fitted,
    time_parts: &[(usize, TimePart)],
    mut warnings: Vec<Warning>,
) -> Result<Model> {
    let plan = fitter.plan;
    let target = &plan.target;
    let evidence = fitted.evidence.as_ref();
    let judge_held_out = |head: &Head| evidence.map(|evidence| evidence.folds.outcomes(head, &evidence.best.scores));
    let mut head = evidence.map_or_else(|| fitter.head(fitted.setting.loss), |evidence| evidence.best.head.clone());
    let training_sample = training_sample(fitter, &fitted)?;

    warnings.extend(warnings::of_inputs(fitter, &fitted, time_parts));
    warnings.extend(leaks::find(fitter, &fitted.input_indices));
    warnings.extend(warnings::of_validation(fitter, &fitted, &training_sample));
    let decision = plan.decision.as_ref().map(|decision| decide(decision, &mut head, judge_held_out, &mut warnings));
    let importance = importance::of_columns(fitter, &fitted);
    warnings.extend(warnings::of_fit(fitter, &fitted, &head, &importance));
    let coefficients = coefficients::wald(fitter, &fitted, &mut warnings);

    let examples = &target.examples;
    let trained_on =
        head.outcomes(&fitted.solution.scores, examples.len(), |row| (examples.labels[row], examples.weights[row]));
    let measure = |outcomes| Metrics::new(&outcomes, &target.classes.labels);
    let (training, validation) = rayon::join(|| measure(trained_on), || judge_held_out(&head).map(measure));
    let spec = (&resolved_spec::resolve(fitter, &fitted, time_parts)).into();

    let Fitted { features, design, solution, evidence, .. } = fitted;
    let card = Card {
        classes: target.classes.labels.clone(),
        inputs: describe_inputs(&features),
        rows: examples.len(),
        features: features.width(),
        spec,
        fit: solution.fit,
        metrics: ModelMetrics { training, validation },
        probabilities: head.has_probabilities(),
        calibrated: evidence.as_ref().is_some_and(|evidence| evidence.best.is_calibrated),
        search: evidence.map(|evidence| evidence.trials).unwrap_or_default(),
        decision,
        importance,
        coefficients,
        warnings,
    };
    let mut weights = solution.weights;
    if !design.has_bias() {
        weights.append(Axis(0), Array2::zeros((1, weights.ncols())).view()).expect("the outputs are the same");
    }
    let pixels =
        plan.features.image.as_ref().and_then(|image| image.pixels(features.encoders.iter(), &features.inputs));
    let weight_options = target.weight_column.map(|column| plan.table.columns[column].parse_options.clone());
    let definition = Definition { card, classes: target.classes.clone(), features, head, pixels, weight_options };
    Ok(Model::new(definition, weights)?.with_training_sample(training_sample))
}

/// The fingerprint of a row of the frame, as the model will compute it.
fn fingerprint(fitter: Fitter, fitted: &Fitted, row: u32) -> u64 {
    row_fingerprint(fitted.input_indices.iter().map(|&input| fitter.prepared.frame.value(input, row as usize)))
}

fn training_sample(fitter: Fitter, fitted: &Fitted) -> Result<TrainingSample> {
    let Fitter { plan, prepared, control } = fitter;
    let mut recurring_share = prepared.copies.recurring_share;
    // Rows that only an unused time told apart are alike to the model.
    let is_unused_time =
        |input: usize| plan.features.inputs[input].time.is_some() && !fitted.input_indices.contains(&input);
    if recurring_share.is_some() && (0..prepared.inputs.len()).any(is_unused_time) {
        recurring_share = prepared.copies_by(&fitted.input_indices, plan, control)?.recurring_share;
    }
    let count = if recurring_share.is_some_and(|share| share <= MAX_RECURRING_SHARE) { SAMPLED_ROWS } else { 0 };
    let examples = &plan.target.examples;
    Ok(TrainingSample(examples.spread(count).map(|index| fingerprint(fitter, fitted, examples.rows[index])).collect()))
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
