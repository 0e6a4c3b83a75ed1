//! Standard errors, p-values and odds ratios for a logistic or softmax fit with no penalty.

use ndarray::{Array1, Array2, s};
use serde_json::Value;

use super::diagnosis;
use crate::error::{Warning, listed};
use crate::features::{Affine, Encoder};
use crate::model::Coefficient;
use crate::model::evaluate::Z_95;
use crate::solve::{Likelihood, Penalty, Problem};
use crate::train::fit::TrainingContext;
use crate::train::refit::Fitted;

/// Returns Wald statistics, with row weights counted as frequencies. A fit of this kind that has none gets a warning.
pub fn wald(context: TrainingContext, fitted: &Fitted, warnings: &mut Vec<Warning>) -> Option<Vec<Coefficient>> {
    if fitted.setting.strength > 0.0 || !fitted.setting.loss.is_likelihood() {
        return None;
    }
    let warn = |reason| {
        warnings.push(Warning::new("no_coefficients", format!("there are no `coefficients`, because {reason}")))
    };
    try_wald(context, fitted).map_err(warn).ok()
}

/// The error is the reason why there are none.
fn try_wald(context: TrainingContext, fitted: &Fitted) -> Result<Vec<Coefficient>, String> {
    let target = &context.plan.target;
    if target.has_class_weights() {
        return Err("class weights leave standard errors with no meaning".to_owned());
    }
    if context.plan.terms.has_monotone() {
        return Err("the usual standard errors do not hold for `monotone` weights".to_owned());
    }
    if fitted.temperature != 1.0 || !fitted.terms.is_empty() {
        return Err("a `temperature` or `terms` rescale the weights; leave those out".to_owned());
    }
    let loss = context.loss(fitted.setting.loss);
    let examples = context.for_solver(&target.examples, loss.outputs());
    let problem = Problem { design: &fitted.design, examples: &examples, loss: &*loss, penalty: Penalty::default() };
    let likelihood = Likelihood::of(problem).ok_or("there are too many features and rows to work them out")?;
    let is_settled = fitted.solution.fit.converged && !fitted.is_separable();
    let covariance = is_settled.then(|| likelihood.covariance(&fitted.solution.weights)).flatten();
    let table = covariance.map(|covariance| {
        let estimates = likelihood.free_weights(&fitted.solution.weights);
        tabulate(context, fitted, &estimates, &(covariance / target.examples.total_weight()))
    });
    let is_finite = |row: &Coefficient| row.z.is_finite() && row.confidence_interval.iter().all(|end| end.is_finite());
    table.filter(|table| table.iter().all(is_finite)).ok_or_else(|| explain_absence(context, fitted))
}

fn explain_absence(context: TrainingContext, fitted: &Fitted) -> String {
    let collinear = diagnosis::collinear_columns(context, fitted);
    let has_bins = fitted.features.encoders.iter().any(|encoder| matches!(encoder, Encoder::Bins(_)));
    let advice = if has_bins {
        "a number's bins add up to the number itself, so set `bins` to 0"
    } else {
        "`exclude` one of them"
    };
    match () {
        () if !collinear.is_empty() => {
            format!("the features of {} are collinear, so their weights are not unique; {advice}", listed(&collinear))
        }
        () if fitted.is_separable() => "the classes are separable; the warning `separable` says by what".to_owned(),
        () if !fitted.solution.fit.converged => "the fit did not converge".to_owned(),
        () => "some columns are too nearly collinear for their weights to be told apart".to_owned(),
    }
}

/// `estimates` has a row for each class after the first, and `covariance` covers those rows laid end to end.
fn tabulate(
    context: TrainingContext,
    fitted: &Fitted,
    estimates: &Array2<f64>,
    covariance: &Array2<f64>,
) -> Vec<Coefficient> {
    let target = &context.plan.target;
    let columns = estimates.ncols();
    let affines: Vec<Affine> = fitted.features.each().map(|(encoder, feature)| encoder.affine(feature)).collect();
    // The bias of the raw columns is this combination of the fitted weights.
    let to_raw_bias: Array1<f64> = affines.iter().map(|affine| -affine.center * affine.factor).chain([1.0]).collect();
    let mut table = Vec::new();
    for (index, estimates) in estimates.rows().into_iter().enumerate() {
        let class = target.positive.filter(|_| fitted.solution.weights.ncols() == 1).unwrap_or(index + 1);
        let class = &target.classes.labels[class];
        let span = index * columns..(index + 1) * columns;
        let covariance = covariance.slice(s![span.clone(), span]);
        for (feature, (name, affine)) in fitted.features.names().zip(&affines).enumerate() {
            let standard_error = covariance[(feature, feature)].sqrt() * affine.factor;
            table.push(coefficient(class, name, estimates[feature] * affine.factor, standard_error));
        }
        if fitted.design.has_bias() {
            let standard_error = to_raw_bias.dot(&covariance.dot(&to_raw_bias)).sqrt();
            table.push(coefficient(class, "(bias)".to_owned(), estimates.dot(&to_raw_bias), standard_error));
        }
    }
    table
}

fn coefficient(class: &Value, feature: String, estimate: f64, standard_error: f64) -> Coefficient {
    let z = estimate / standard_error;
    Coefficient {
        class: class.clone(),
        feature,
        estimate,
        standard_error,
        z,
        p_value: libm::erfc(z.abs() / std::f64::consts::SQRT_2),
        confidence_interval: [estimate - Z_95 * standard_error, estimate + Z_95 * standard_error],
        odds_ratio: Some(estimate.exp()).filter(|ratio| ratio.is_finite()),
    }
}
