//! One fit: a task's spec and one setting, turned into a problem for a solver.

use std::borrow::Cow;

use ndarray::ArrayView2;

use super::image;
use super::task::Task;
use crate::control::Control;
use crate::error::Result;
use crate::features::{Features, Frame};
use crate::limits::within;
use crate::linalg::Design;
use crate::model::{Calibration, Head, Rule};
use crate::solve::loss::Loss;
use crate::solve::{Augment, Examples, Gd, LossKind, Penalty, Problem, Settings, Sgd, Solution, Solver, solve};
use crate::spec::SolverKind;

/// What a search varies.
#[derive(Clone, Copy)]
pub struct Setting {
    pub loss: LossKind,
    pub l1_ratio: f64,
    pub strength: f64,
}

/// How one fit differs from the spec's.
#[derive(Clone, Copy, Default)]
pub struct FitOptions<'a> {
    pub start: Option<ArrayView2<'a, f32>>,
    /// A tolerance that only needs to be met roughly.
    pub rough_tolerance: Option<f64>,
    /// For `sgd`: rows to stop early by, or the epoch to stop after.
    pub watch: Option<&'a Examples>,
    pub last_epoch: Option<usize>,
}

pub struct Fitter<'a> {
    pub task: &'a Task<'a>,
    pub design: Design<'a>,
    pub control: &'a Control,
    augment: Augment,
}

impl<'a> Fitter<'a> {
    pub fn new(task: &'a Task, features: &Features, frame: &Frame<'a>, control: &'a Control) -> Result<Self> {
        let (spec, classes) = (task.job.spec, task.classes.len());
        within!(task.job.limits, max_weights, features.width() * if classes == 2 { 1 } else { classes }, "weights");
        let augment = Augment {
            dropout: spec.dropout.unwrap_or(0.0),
            cutout: image::cutout(task, features),
            mixup: spec.mixup.unwrap_or(0.0),
        };
        Ok(Self { task, design: features.design(frame, spec.has_bias(), control)?, control, augment })
    }

    pub fn loss(&self, kind: LossKind) -> Box<dyn Loss> {
        kind.build(self.task.classes.len(), self.task.job.spec.margin.unwrap_or(1.0))
    }

    /// As a solver wants them: with class weights, scaled to a mean near 1, and with 1 for the positive class of a single output.
    pub fn for_solver<'e>(&self, examples: &'e Examples, outputs: usize) -> Cow<'e, Examples> {
        let task = self.task;
        let is_flipped = outputs == 1 && task.positive == Some(0);
        if !is_flipped && !task.has_class_weights() && task.job.spec.weight.is_none() {
            return Cow::Borrowed(examples);
        }
        let weights = || {
            examples
                .labels
                .iter()
                .zip(&examples.weights)
                .map(|(&label, &weight)| f64::from(weight) * task.class_weights[label as usize])
        };
        let mean = weights().sum::<f64>() / examples.len() as f64;
        let labels = examples.labels.iter().map(|&label| if is_flipped { 1 - label } else { label }).collect();
        Cow::Owned(Examples::new(
            examples.rows.clone(),
            labels,
            weights().map(|weight| (weight / mean) as f32).collect(),
        ))
    }

    /// The batch size and the epochs of `sgd`.
    pub fn schedule(&self) -> (usize, usize) {
        let (spec, rows) = (self.task.job.spec, self.task.examples.len());
        let batch_size = spec.batch_size.unwrap_or_else(|| Sgd::suitable_batch_size(&self.design, rows)).min(rows);
        (batch_size, spec.epochs.unwrap_or_else(|| Sgd::suitable_epochs(rows, batch_size)))
    }

    pub fn settings<'s>(&self, watch: Option<&'s Examples>) -> Settings<'s> {
        let (spec, defaults) = (self.task.job.spec, Settings::default());
        let (solver, epochs) = match spec.solver() {
            SolverKind::Auto => (Solver::Auto, None),
            SolverKind::Gd => (
                Solver::Gd(Gd {
                    learning_rate: spec.learning_rate,
                    exhaustive: spec.learning_rate.and(spec.epochs).is_some(),
                }),
                spec.epochs,
            ),
            SolverKind::Sgd => {
                let (batch_size, epochs) = self.schedule();
                let (momentum, seed, batch_norm) =
                    (spec.momentum.unwrap_or(0.9), spec.seed.unwrap_or(0), spec.batch_norm == Some(true));
                let augment = self.augment.clone();
                (
                    Solver::Sgd(Sgd {
                        learning_rate: spec.learning_rate,
                        epochs,
                        batch_size,
                        momentum,
                        seed,
                        augment,
                        batch_norm,
                        watch,
                    }),
                    Some(epochs),
                )
            }
        };
        let max_iterations = spec.max_iterations.into_iter().chain(epochs).min().unwrap_or(defaults.max_iterations);
        Settings { solver, tolerance: spec.tolerance.unwrap_or(defaults.tolerance), max_iterations, rough: false }
    }

    pub fn fit(&self, setting: Setting, examples: &Examples, manner: FitOptions) -> Result<Solution> {
        let loss = self.loss(setting.loss);
        let (examples, watch) = (
            self.for_solver(examples, loss.outputs()),
            manner.watch.map(|watch| self.for_solver(watch, loss.outputs())),
        );
        let mut settings = self.settings(watch.as_deref());
        if let Some(tolerance) = manner.rough_tolerance {
            (settings.tolerance, settings.rough) = (settings.tolerance.max(tolerance).min(10.0 * tolerance), true);
        }
        settings.max_iterations = manner.last_epoch.unwrap_or(settings.max_iterations);
        let problem = Problem {
            design: &self.design,
            examples: &examples,
            loss: &*loss,
            penalty: Penalty::new(setting.strength, setting.l1_ratio),
        };
        solve(problem, &settings, manner.start, self.control)
    }

    /// Before any calibration. A likelihood gives probabilities by itself, once the class weights are taken out.
    pub fn head(&self, loss: LossKind) -> Head {
        let task = self.task;
        let offsets = task.class_weights.iter().map(|weight| (task.class_weights[0] / weight).ln()).collect();
        Head {
            classes: task.classes.len(),
            positive: task.positive,
            cut: loss.cut(),
            calibration: loss.is_likelihood().then_some(Calibration { scale: 1.0, offsets }),
            rule: Rule::Weighted(task.class_weights.clone()),
            min_confidence: None,
        }
    }
}
