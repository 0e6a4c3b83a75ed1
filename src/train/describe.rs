//! The parts of a model's card that restate what was done.

use super::Choice;
use crate::error::Warning;
use crate::features::{Encoder, Features, Unit};
use crate::model::{Head, InputInfo};
use crate::solve::{Fit, Solver, Stop};
use crate::spec::{Auto, Choices, SolverKind, Spec};

/// The spec with its choices filled in. Posted again, it gives the same model.
pub fn resolved_spec(Choice { features, fitter, is_extended, setting, .. }: &Choice, auto_bins: usize) -> Spec {
    let (task, given, settings) = (fitter.task, fitter.task.job.spec, fitter.settings(None));
    let has = |wanted: fn(&Encoder) -> bool| features.encoders.iter().any(wanted);
    let bins = if *is_extended && has(|encoder| matches!(encoder, Encoder::Bins(_))) { auto_bins } else { 0 };
    let has_characters = has(|encoder| matches!(encoder, Encoder::Text(text) if text.unit == Unit::Characters));
    let mut spec = Spec {
        positive: task.positive.map(|positive| task.classes.labels[positive].clone()),
        loss: Some(Choices(vec![setting.loss])),
        margin: setting.loss.has_margin().then(|| given.margin.unwrap_or(1.0)),
        strength: Some(Auto::Given(Choices(vec![setting.strength]))),
        l1_ratio: Some(Choices(vec![setting.l1_ratio])),
        metric: Some(given.metric.unwrap_or_default()),
        bias: Some(given.has_bias()),
        standardize: Some(given.standardizes()),
        bins: Some(Auto::Given(given.bins.as_ref().and_then(Auto::given).copied().unwrap_or(bins))),
        char_ngrams: Some(Auto::Given(has_characters)),
        solver: Some(given.solver()),
        tolerance: Some(settings.tolerance),
        max_iterations: Some(settings.max_iterations),
        seed: Some(given.seed.unwrap_or(0)),
        validation: Some(task.validation.clone()),
        ..given.clone()
    };
    if let Solver::Sgd(sgd) = settings.solver {
        (spec.epochs, spec.batch_size, spec.momentum) = (Some(sgd.epochs), Some(sgd.batch_size), Some(sgd.momentum));
    }
    spec
}

pub fn inputs(features: &Features) -> Vec<InputInfo> {
    let describe = |input: &crate::features::Input| InputInfo {
        name: input.name.clone(),
        kind: input.kind,
        levels: (input.kind.has_levels() && input.levels.len() <= 100).then(|| input.levels.names().to_vec()),
        width: (!input.kind.is_scalar()).then_some(input.width),
        imputed: None,
    };
    let mut inputs: Vec<InputInfo> = features.inputs.iter().map(describe).collect();
    for encoder in &features.encoders {
        if let Encoder::Number(number) = encoder {
            inputs[number.input].imputed = Some(number.fill);
        }
    }
    inputs
}

pub fn fit_warnings(spec: &Spec, fit: &Fit, separable: bool, head: &Head) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if separable || fit.stop == Stop::Separable {
        let detail = "the classes are separable, wholly or in part, and there is no penalty, so the size of the weights is arbitrary; give `strength` a positive value";
        warnings.push(Warning::new("separable", detail));
    }
    let distance = format!("the cost may be {:.1e} of itself above the minimum", fit.gap);
    let detail = match fit.stop {
        Stop::IterationLimit if spec.regulariser().is_some() => {
            Some(format!("{distance}, as is to be expected when mini-batches are regularised"))
        }
        Stop::IterationLimit if spec.solver() == SolverKind::Auto => {
            Some(format!("`max_iterations` ran out after {}, and {distance}", fit.iterations))
        }
        Stop::IterationLimit => Some(format!(
            "after {} epochs {distance}; raise `epochs` or `max_iterations`, or use the `auto` solver",
            fit.iterations
        )),
        Stop::EarlyStopping => Some(format!(
            "training stopped after {} epochs, where the validation loss was lowest; {distance}",
            fit.iterations
        )),
        Stop::Precision => Some(format!(
            "precision stopped the solver short of `tolerance`: {distance}; if two columns are nearly equal, give their difference instead"
        )),
        Stop::Tolerance | Stop::Separable => None,
    };
    warnings.extend(detail.map(|detail| Warning::new("not_converged", detail)));
    if !head.has_probabilities() {
        warnings.push(Warning::new("no_probabilities", "this loss gets its probabilities from validation rows, and there were none, so predictions have only a label"));
    }
    warnings
}
