//! One fit: turns the plan, some features and one setting into a problem for a solver.

use std::borrow::Cow;

use ndarray::ArrayView2;

use super::plan::Plan;
use super::prepare::Prepared;
use super::terms::Shapes;
use crate::control::Control;
use crate::error::Result;
use crate::features::Encoder;
use crate::linalg::Design;
use crate::memory;
use crate::model::{Calibration, Head, Rule};
use crate::solve::loss::Loss;
use crate::solve::{
    Augment, Cutout, Examples, Gd, LossKind, Online, Penalty, Problem, Resume, Sgd, Solution, Solver, SolverOptions,
    solve,
};
use crate::spec::{Monotone, SolverKind};

/// However loose the job's own tolerance is, a fold is solved to within this many times what the search asks for.
const LOOSEST_FOLD_TOLERANCE: f64 = 10.0;

/// What a search varies. One choice of them is also called a setting.
#[derive(Clone, Copy)]
pub struct Hyperparameters {
    pub loss: LossKind,
    pub l1_ratio: f64,
    pub strength: f64,
}

/// How one fit differs from what the plan says.
#[derive(Clone, Default)]
pub struct FitOptions<'a> {
    /// The weights to start from.
    pub start: Option<ArrayView2<'a, f32>>,
    /// With this, the fit stops once its next step would gain less than this share of the cost. It proves no gap.
    pub rough_tolerance: Option<f64>,
    /// For `online`, where the fit that gave `start` ended.
    pub resume: Option<Resume<'a>>,
    /// The last three are for `sgd` alone. It stops early when the loss of these rows stops falling.
    pub early_stopping_rows: Option<&'a Examples>,
    pub last_epoch: Option<usize>,
    pub cutout: Option<Cutout>,
}

/// What every step of a job needs. Its methods here fit weights, and those in `encode` fit encoders.
#[derive(Clone, Copy)]
pub struct TrainingContext<'a> {
    pub plan: &'a Plan<'a>,
    pub prepared: &'a Prepared<'a>,
    pub shapes: &'a Shapes,
    pub control: &'a Control,
}

impl TrainingContext<'_> {
    pub fn loss(self, kind: LossKind) -> Box<dyn Loss> {
        kind.build(self.plan.target.classes.len(), self.plan.solver.margin)
    }

    pub fn is_single_value(self, input: usize) -> bool {
        self.prepared.inputs[input].kind.is_single_value()
    }

    /// The way in which the score of the positive class must move with an input, if it is monotone.
    pub fn monotone(self, input: usize) -> Option<Monotone> {
        self.plan.terms.monotone[input]
    }

    /// Gives examples as a solver wants them. Their weights include the class weights and have a mean of 1, and with a
    /// single output the positive class has the label 1.
    pub fn for_solver(self, examples: &Examples, outputs: usize) -> Cow<'_, Examples> {
        let target = &self.plan.target;
        let is_flipped = outputs == 1 && target.positive == Some(0);
        if !is_flipped && !target.has_class_weights() && target.weight_column.is_none() {
            return Cow::Borrowed(examples);
        }
        let weights = examples.labels.iter().zip(&examples.weights);
        let weights = weights.map(|(&label, &weight)| f64::from(weight) * target.class_weights[label as usize]);
        let mean = weights.clone().sum::<f64>() / examples.len() as f64;
        let labels = memory::collect(examples.labels.iter().map(|&label| if is_flipped { 1 - label } else { label }));
        Cow::Owned(Examples::new(
            memory::cloned(&examples.rows),
            labels,
            memory::collect(weights.map(|weight| (weight / mean) as f32)),
        ))
    }

    /// Where each of these encoders' features lies in the image, if the job cuts squares out of it.
    pub fn cutout<'e>(self, encoders: impl Iterator<Item = &'e Encoder>, design: &Design) -> Option<Cutout> {
        let (side, image) = self.plan.solver.cutout.zip(self.plan.features.image.as_ref())?;
        Some(image.cutout(side, &image.pixels(encoders, &self.prepared.inputs)?, design.features()))
    }

    /// The solver and its limits, with what the plan leaves open chosen for this design.
    pub fn solver_options(self, design: &Design) -> SolverOptions<'static> {
        let plan = &self.plan.solver;
        let (solver, epochs) = match plan.kind {
            SolverKind::Auto => (Solver::Auto, None),
            SolverKind::Online => {
                (Solver::Online(Online { meets_tolerance: plan.is_tolerance_given, resume: None }), None)
            }
            SolverKind::Gd => {
                let exhaustive = plan.learning_rate.and(plan.epochs).is_some();
                (Solver::Gd(Gd { learning_rate: plan.learning_rate, exhaustive }), plan.epochs)
            }
            SolverKind::Sgd => {
                let sgd = self.sgd(design);
                let epochs = sgd.epochs;
                (Solver::Sgd(sgd), Some(epochs))
            }
        };
        let max_iterations = plan.max_iterations.into_iter().chain(epochs).min();
        let max_iterations = max_iterations.unwrap_or(SolverOptions::default().max_iterations);
        SolverOptions { solver, tolerance: plan.tolerance, max_iterations, rough: false }
    }

    fn sgd(self, design: &Design) -> Sgd<'static> {
        let plan = &self.plan.solver;
        let rows = self.plan.target.examples.len();
        let batch_size = plan.batch_size.unwrap_or_else(|| Sgd::suitable_batch_size(design, rows).min(rows));
        Sgd {
            learning_rate: plan.learning_rate,
            epochs: plan.epochs.unwrap_or_else(|| Sgd::suitable_epochs(rows, batch_size)),
            batch_size,
            momentum: plan.momentum,
            seed: plan.seed,
            augment: Augment { dropout: plan.dropout, cutout: None, mixup: plan.mixup },
            batch_norm: plan.batch_norm,
            watch: None,
        }
    }

    pub fn fit(
        self,
        design: &Design,
        setting: Hyperparameters,
        examples: &Examples,
        options: FitOptions,
    ) -> Result<Solution> {
        let loss = self.loss(setting.loss);
        let examples = self.for_solver(examples, loss.outputs());
        let early_stopping_rows = options.early_stopping_rows.filter(|_| self.plan.solver.kind == SolverKind::Sgd);
        let early_stopping_rows = early_stopping_rows.map(|rows| self.for_solver(rows, loss.outputs()));
        let mut solver_options = self.solver_options(design);
        match &mut solver_options.solver {
            Solver::Sgd(sgd) => (sgd.watch, sgd.augment.cutout) = (early_stopping_rows.as_deref(), options.cutout),
            Solver::Online(online) => online.resume = options.resume,
            Solver::Auto | Solver::Gd(_) => {}
        }
        if let Some(tolerance) = options.rough_tolerance {
            solver_options.tolerance = solver_options.tolerance.clamp(tolerance, LOOSEST_FOLD_TOLERANCE * tolerance);
            solver_options.rough = true;
        }
        solver_options.max_iterations = options.last_epoch.unwrap_or(solver_options.max_iterations);
        let penalty = Penalty::new(setting.strength, setting.l1_ratio);
        solve(
            Problem { design, examples: &examples, loss: &*loss, penalty },
            &solver_options,
            options.start,
            self.control,
        )
    }

    /// The head before any calibration. A likelihood gives probabilities by itself, once the class weights are taken out.
    pub fn head(self, loss: LossKind) -> Head {
        let target = &self.plan.target;
        let offsets = target.class_weights.iter().map(|weight| (target.class_weights[0] / weight).ln()).collect();
        Head {
            classes: target.classes.len(),
            positive: target.positive,
            cut: loss.cut(),
            calibration: loss.is_likelihood().then_some(Calibration { scale: 1.0, offsets }),
            rule: Rule::Weighted(target.class_weights.clone()),
            min_confidence: None,
        }
    }
}
