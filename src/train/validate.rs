//! One trial: fits a candidate at one setting on each fold's training rows, and scores the rows that the fold held out.

use ndarray::Array2;
use rayon::prelude::*;

use super::calibrate::calibrate;
use super::candidate::Candidate;
use super::fit::{FitOptions, Hyperparameters, TrainingContext};
use super::temperature::Tempering;
use crate::error::Result;
use crate::memory;
use crate::metrics::{Estimate, estimate};
use crate::model::Head;
use crate::solve::{Objective, Penalty, Problem};
use crate::spec::{Metric, SolverKind};

/// The fits of a search only have to be good enough to compare.
pub const SEARCH_TOLERANCE: f64 = 1e-3;
/// A hinge is far slower to solve closely, and its held-out scores settle long before its cost does.
const HINGE_SLACK: f64 = 3.0;
/// More features are worth having if they gain this many standard errors, and this share of the metric.
const CLEAR_STANDARD_ERRORS: f64 = 2.0;
const CLEAR_SHARE: f64 = 0.003;

/// A setting, with what validation found.
pub struct Validated {
    pub setting: Hyperparameters,
    /// The weights of each fold.
    pub weights: Vec<Array2<f32>>,
    /// What the `online` solver needs to go on from the first fold's weights.
    pub curvature: Vec<f32>,
    pub mean_iterations: f64,
    /// The scores of the held-out rows, in the order of `Folds::held_out`.
    pub scores: Vec<f32>,
    /// The scores have been divided by this, and the weights have not.
    pub temperature: f64,
    /// Whether the held-out rows chose the temperature.
    pub is_tempered: bool,
    pub head: Head,
    pub is_calibrated: bool,
    /// The metric that the job chooses by, and its value on the held-out rows.
    pub metric: Metric,
    pub estimate: Estimate,
    pub log_loss: f64,
}

impl Clone for Validated {
    fn clone(&self) -> Self {
        memory::reserve_for::<f32>(self.weights.iter().map(Array2::len).sum());
        let weights = self.weights.clone();
        let (curvature, scores) = (memory::cloned(&self.curvature), memory::cloned(&self.scores));
        Self { weights, curvature, scores, head: self.head.clone(), estimate: self.estimate.clone(), ..*self }
    }
}

impl Validated {
    /// The metric, with its sign changed if need be so that lower is better.
    pub fn validation_loss(&self) -> f64 {
        self.metric.as_cost(self.estimate.value)
    }

    /// Log loss settles ties, which metrics that count rows often have.
    pub fn beats(&self, other: &Self) -> bool {
        (self.validation_loss(), self.log_loss) < (other.validation_loss(), other.log_loss)
    }

    /// Whether it wins by more than chance would, and by enough to be worth a more complicated model.
    pub fn clearly_beats(&self, other: &Self) -> bool {
        let gain = other.validation_loss() - self.validation_loss();
        let standard_error = self.estimate.minus(&other.estimate).standard_error();
        gain > CLEAR_STANDARD_ERRORS * standard_error && gain > CLEAR_SHARE * other.estimate.value.abs()
    }
}

/// What one fold's fit gave.
struct FoldResult {
    weights: Array2<f32>,
    curvature: Vec<f32>,
    iterations: usize,
    held_out_scores: Vec<f32>,
}

/// Each fold starts from its own entry in `starts`, so that no held-out row reaches it through the weights.
pub fn validate(
    context: TrainingContext,
    candidate: &Candidate,
    setting: Hyperparameters,
    starts: Option<&[Array2<f32>]>,
    tolerance: f64,
) -> Result<Validated> {
    let plan = context.plan;
    let loss = context.loss(setting.loss);
    // The other solvers always start from zero.
    let starts = starts.filter(|_| plan.solver.kind == SolverKind::Auto);
    let tolerance = if loss.kinked().is_some() { (HINGE_SLACK * tolerance).max(SEARCH_TOLERANCE) } else { tolerance };
    let fit_fold = |index: usize| {
        let fold = &candidate.folds.folds[index];
        let set = &candidate.sets[index];
        let options = FitOptions {
            start: starts.map(|starts| starts[index].view()),
            rough_tolerance: Some(tolerance),
            early_stopping_rows: Some(&fold.held_out),
            last_epoch: None,
            resume: None,
            cutout: context.cutout(set.encoders(), &set.design),
        };
        let solution = context.fit(&set.design, setting, &fold.training, options)?;
        let held_out =
            Problem { design: &set.design, examples: &fold.held_out, loss: &*loss, penalty: Penalty::default() };
        let held_out_scores =
            Objective::new(held_out, context.control).scores(&set.design.flatten(solution.weights.view()))?;
        Ok(FoldResult {
            weights: solution.weights,
            curvature: solution.curvature,
            iterations: solution.fit.iterations,
            held_out_scores,
        })
    };
    let mut results: Vec<FoldResult> =
        (0..candidate.sets.len()).into_par_iter().map(fit_fold).collect::<Result<_>>()?;

    let mut scores: Vec<f32> = memory::collect(results.iter().flat_map(|result| &result.held_out_scores).copied());
    let mut head = context.head(setting.loss);
    let is_calibrated = !head.has_probabilities() || plan.target.has_class_weights();
    let tempering = Tempering::new(context, loss.outputs());
    let is_tempered = plan.search.temperature.is_none() && !is_calibrated && candidate.sees_target(context);
    let temperature = match is_tempered {
        true => tempering.fit(&*loss, &scores, &context.for_solver(&candidate.folds.held_out, loss.outputs())),
        false => plan.search.given_temperature(setting.loss),
    };
    tempering.apply(temperature, &mut scores);
    if is_calibrated {
        head.calibration = Some(calibrate(&head, &scores, &candidate.folds.held_out, &plan.target.class_weights));
    }
    let outcomes = candidate.folds.outcomes(&head, &scores);
    // A ranking metric is undefined when one class is all that was held out.
    let measure = |metric: Metric| Some((metric, estimate(&outcomes, metric)?));
    let (metric, estimate) =
        measure(plan.search.metric).or_else(|| measure(Metric::LogLoss)).expect("validation gives probabilities");
    Ok(Validated {
        setting,
        curvature: std::mem::take(&mut results[0].curvature),
        mean_iterations: results.iter().map(|result| result.iterations as f64).sum::<f64>() / results.len() as f64,
        weights: results.into_iter().map(|result| result.weights).collect(),
        scores,
        temperature,
        is_tempered,
        head,
        is_calibrated,
        metric,
        estimate,
        log_loss: outcomes.mean(|row| row.log_loss.into()),
    })
}
