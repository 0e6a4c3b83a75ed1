//! What a user should know about the inputs, the validation and the final fit.

use ndarray::s;

use super::diagnosis;
use crate::error::{Warning, listed, quoted};
use crate::features::Encoder;
use crate::model::overlap::{Overlap, TrainingSample};
use crate::model::{Head, Importance};
use crate::solve::Stop;
use crate::spec::SolverKind;
use crate::train::fit::TrainingContext;
use crate::train::plan::{Scheme, TimePart, TimePlan, constants_warning};
use crate::train::refit::Fitted;
use crate::train::split::unvalidated_warning;
use crate::train::training_sample::fingerprint;

/// Names the inputs that turned out to be of no use.
pub fn of_inputs(context: TrainingContext, fitted: &Fitted, time_parts: &[(usize, TimePart)]) -> Vec<Warning> {
    let mut constants = Vec::new();
    let mut idle_times = Vec::new();
    for (input, (plan, described)) in context.plan.features.inputs.iter().zip(&context.prepared.inputs).enumerate() {
        let has_parts = time_parts.iter().any(|&(own, part)| own == input || part == TimePart::Since(input));
        if plan.time == Some(TimePlan::WhatHelps) && !has_parts {
            idle_times.push(&described.name);
        } else if (plan.time.is_none() || has_parts) && fitted.input_indices.binary_search(&input).is_err() {
            constants.push(&described.name);
        }
    }
    let of_times = (!idle_times.is_empty()).then(|| {
        let detail = format!(
            "these times are not used, because nothing in them helped to predict later rows from earlier ones: {}; `time_features` overrides this",
            listed(&idle_times)
        );
        Warning::new("time_left_out", detail)
    });
    constants_warning(&constants).into_iter().chain(of_times).collect()
}

/// Names the monotone columns that came to have no effect, which mostly means that a direction is the wrong way round.
pub fn of_monotone(context: TrainingContext, fitted: &Fitted) -> Option<Warning> {
    let positive = context.plan.target.positive?;
    let mut is_flat: Vec<bool> = fitted.input_indices.iter().map(|&input| context.monotone(input).is_some()).collect();
    for (encoder, start) in
        fitted.features.spans().filter(|(encoder, _)| matches!(encoder, Encoder::Number(_) | Encoder::Bins(_)))
    {
        let weights = fitted.solution.weights.slice(s![start..start + encoder.width(), ..]);
        is_flat[encoder.input()] &= weights.iter().all(|&weight| weight == 0.0);
    }
    let flat = fitted.features.inputs.iter().zip(is_flat).filter(|(_, is_flat)| *is_flat);
    let names: Vec<&String> = flat.map(|(input, _)| &input.name).collect();
    let detail = || {
        format!(
            "these columns have no effect of their own, since the data goes against their `monotone` direction: {}. A direction is that of the probability of {}; `positive` names another class",
            listed(&names),
            quoted(context.plan.target.classes.key(positive))
        )
    };
    (!names.is_empty()).then(|| Warning::new("monotone_flat", detail()))
}

pub fn of_validation(context: TrainingContext, fitted: &Fitted, sample: &TrainingSample) -> Vec<Warning> {
    /// Copies are worth a word if they are this share of the rows.
    const NOTABLE_COPIES: f64 = 0.01;
    let Some(evidence) = &fitted.evidence else { return Vec::new() };
    let target = &context.plan.target;
    let held_out = &evidence.folds.held_out;
    if let Scheme::Table { .. } = context.plan.validation.scheme {
        let mut overlap = Overlap::new(sample);
        overlap.observe(&held_out.rows.iter().map(|&row| fingerprint(context, fitted, row)).collect::<Vec<_>>());
        let warn = |share: f64| {
            let detail = format!(
                "about {:.0}% of the validation rows are training rows too, so their figures flatter the model",
                100.0 * share
            );
            Warning::new("trained_on_this", detail)
        };
        return Vec::from_iter(overlap.notable_share(target.examples.len()).map(warn));
    }
    let originals = context.prepared.copies.originals.iter().flatten();
    let copies = originals.zip(0..).filter(|&(&original, index)| original != index).count();
    let is_random =
        matches!(context.plan.validation.scheme, Scheme::Random { .. }) && evidence.description.column.is_none();
    let of_copies = (is_random && copies as f64 >= NOTABLE_COPIES * target.examples.len() as f64).then(|| {
        Warning::new(
            "copied_rows",
            format!("{copies} rows are copies of other rows; each was validated in the same fold as its original"),
        )
    });
    unvalidated_warning(&target.classes, &held_out.labels).into_iter().chain(of_copies).collect()
}

pub fn of_fit(context: TrainingContext, fitted: &Fitted, head: &Head, importance: &[Importance]) -> Vec<Warning> {
    let fit = &fitted.solution.fit;
    let mut warnings = Vec::new();
    if fitted.is_separable() {
        let together = || {
            let columns = importance.iter().take(5).map(|share| quoted(&share.column));
            format!("the columns together, above all {}, separate the classes", columns.collect::<Vec<_>>().join(", "))
        };
        let detail = format!(
            "{}, and there is no penalty, so the size of the weights is arbitrary; give `strength` a positive value",
            diagnosis::separating_features(context, fitted).unwrap_or_else(together)
        );
        warnings.push(Warning::new("separable", detail));
    }
    let distance = format!("the cost may be {:.1e} of itself above the minimum", fit.gap);
    let steps = fit.iterations;
    let solver = &context.plan.solver;
    let detail = match fit.stop {
        Stop::EarlyStopping if solver.kind == SolverKind::Online => {
            let detail = format!(
                "on so many rows, training stopped where more steps would hardly show on new ones: {distance}. Give a `tolerance` to go on"
            );
            warnings.push(Warning::new("stopped_early", detail));
            None
        }
        Stop::IterationLimit if solver.has_batch_regulariser => {
            Some(format!("{distance}, as is to be expected when mini-batches are regularised"))
        }
        Stop::IterationLimit if !solver.kind.is_first_order() => {
            Some(format!("`max_iterations` ran out after {steps}, and {distance}"))
        }
        Stop::IterationLimit => Some(format!(
            "after {steps} epochs {distance}; raise `epochs` or `max_iterations`, or use the `auto` solver"
        )),
        Stop::EarlyStopping => {
            Some(format!("training stopped after {steps} epochs, where the validation loss was lowest; {distance}"))
        }
        Stop::Precision => Some(format!(
            "precision stopped the solver short of `tolerance`: {distance}; if two columns are nearly equal, give their difference instead"
        )),
        Stop::Tolerance | Stop::Separable => None,
    };
    warnings.extend(detail.map(|detail| Warning::new("not_converged", detail)));
    if !head.has_probabilities() {
        let detail = "this loss gets its probabilities from validation rows, and there were none, so predictions have only a label";
        warnings.push(Warning::new("no_probabilities", detail));
    }
    warnings
}
