//! From a table and a spec to a model: encode, search by validation, refit on all rows, decide, and describe.
//!
//! ```
//! use linclass::formats::{Source, read_table};
//! use linclass::train::{Job, Task};
//! use linclass::{limits::Limits, spec::Spec};
//!
//! let (csv, limits) = ("hours,passed\n1,no\n2,no\n3,yes\n4,no\n5,yes\n6,yes\n", Limits::default());
//! let (table, _) = read_table(Source::memory(csv, std::env::temp_dir().into()), &Default::default(), &limits)?;
//! let spec = Spec { target: "passed".into(), ..Spec::default() };
//! let job = Job { spec: &spec, table: &table, validation_table: None, warm_start: None, limits: &limits };
//! let model = Task::new(job)?.train(&Default::default())?;
//! assert!(model.raw_weights().weights[(0, 0)] > 0.0);
//! # Ok::<(), linclass::Error>(())
//! ```

mod calibrate;
mod columns;
mod decide;
mod describe;
mod encode;
mod fitter;
mod image;
mod insight;
mod memory;
mod search;
mod split;
mod target;
mod task;
mod validate;
mod warm;

use ndarray::{Array2, Axis, s};

use self::encode::Encoding;
use self::fitter::{FitOptions, Fitter, Setting};
use self::search::Search;
pub use self::task::{Job, Task};
use self::validate::{Folds, Validated};
use crate::control::{Control, Stage};
use crate::error::Result;
use crate::features::{Encoder, Features};
use crate::metrics::Metrics;
use crate::model::{Card, Definition, Model, ModelMetrics, Trial};
use crate::solve::Solution;
use crate::spec::SolverKind;

/// The features and the setting that will be fitted on all rows.
struct Choice<'a> {
    features: Features,
    fitter: Fitter<'a>,
    is_extended: bool,
    setting: Setting,
    validated: Option<Validated>,
    trials: Vec<Trial>,
}

impl Task<'_> {
    pub fn train(&self, control: &Control) -> Result<Model> {
        control.enter(Stage::Encoding)?;
        let mut warnings = self.warnings.clone();
        let mut encoding = Encoding::new(self, control, &mut warnings)?;
        warnings.extend(insight::leaks(self, &encoding));
        let folds = Folds::new(self);
        let choice = self.choose(&mut encoding, folds.as_ref(), control)?;
        control.enter(Stage::Fitting)?;
        let Solution { mut weights, scores, fit, separable } = self.refit(&choice)?;
        let spec = describe::resolved_spec(&choice, encoding.auto_bins());
        let Choice { features, fitter, setting, validated, trials, .. } = choice;

        let mut head = validated.as_ref().map_or_else(|| fitter.head(setting.loss), |validated| validated.head.clone());
        let held_out = |head: &_| {
            folds.as_ref().zip(validated.as_ref()).map(|(folds, validated)| folds.outcomes(head, &validated.scores))
        };
        let decision = self
            .job
            .spec
            .decision
            .as_ref()
            .map(|decision| decide::decide(self, decision, &mut head, held_out, &mut warnings));
        let trained_on =
            head.outcomes(&scores, self.examples.len(), |row| (self.examples.labels[row], self.examples.weights[row]));
        let measure = |outcomes| Metrics::new(&outcomes, &self.classes.labels);
        let (training, validation) = rayon::join(|| measure(trained_on), || held_out(&head).map(measure));
        warnings.extend(describe::fit_warnings(&spec, &fit, separable, &head));
        let card = Card {
            classes: self.classes.labels.clone(),
            inputs: describe::inputs(&features),
            rows: self.examples.len(),
            features: features.width(),
            spec,
            metrics: ModelMetrics { training, validation },
            search: trials,
            probabilities: head.has_probabilities(),
            calibrated: validated.is_some_and(|validated| validated.is_calibrated),
            decision,
            importance: insight::importance(&fitter, &features, &weights),
            coefficients: (fit.converged && !separable)
                .then(|| insight::coefficients(&fitter, &features, setting, &weights))
                .flatten(),
            fit,
            warnings,
        };
        if !fitter.design.has_bias() {
            weights.append(Axis(0), Array2::zeros((1, weights.ncols())).view()).expect("the same outputs");
        }
        control.proceed()?;
        Model::new(
            Definition { card, classes: self.classes.clone(), pixels: image::pixels(self, &features), features, head },
            weights,
        )
    }

    fn choose<'a>(
        &'a self,
        encoding: &mut Encoding<'a>,
        folds: Option<&Folds>,
        control: &'a Control,
    ) -> Result<Choice<'a>> {
        let (spec, fitter) = (self.job.spec, Fitter::new(self, &encoding.features, &encoding.frame, control)?);
        let Some(folds) = folds else {
            let strength = spec.strengths().map_or_else(|| search::default_strength(&fitter), |strengths| strengths[0]);
            let setting = Setting { loss: spec.losses()[0], l1_ratio: spec.l1_ratios()[0], strength };
            return Ok(Choice {
                features: encoding.take_features(),
                fitter,
                is_extended: false,
                setting,
                validated: None,
                trials: Vec::new(),
            });
        };
        control.enter(Stage::Validating)?;
        let mut search = Search::new(&fitter, folds, false);
        search.run()?;
        let (from, (plain, mut trials)) = (search.plainest.take(), search.finish());
        if let Some(features) = encoding.extended(control)? {
            let wider = Fitter::new(self, &features, &encoding.frame, control)?;
            let mut search = Search::new(&wider, folds, true);
            let from = from.as_ref().filter(|_| spec.strengths().is_none()).unwrap_or(&plain);
            let starts: Vec<_> =
                from.weights.iter().map(|weights| widen(weights, &encoding.features, &features)).collect();
            let first = search.validate(from.setting, Some(&starts))?;
            let is_better = first.clearly_beats(&plain);
            if is_better && spec.strengths().is_none() {
                search.walk(first)?;
            }
            let (extended, more) = search.finish();
            trials.extend(more);
            trials.iter_mut().for_each(|trial| trial.chosen &= trial.extended == is_better);
            if is_better {
                return Ok(Choice {
                    features,
                    fitter: wider,
                    is_extended: true,
                    setting: extended.setting,
                    validated: Some(extended),
                    trials,
                });
            }
        }
        Ok(Choice {
            features: encoding.take_features(),
            fitter,
            is_extended: false,
            setting: plain.setting,
            validated: Some(plain),
            trials,
        })
    }

    fn refit(&self, Choice { features, fitter, setting, validated, .. }: &Choice) -> Result<Solution> {
        let (solver, outputs) = (self.job.spec.solver(), fitter.loss(setting.loss).outputs());
        // The old model has seen the validation rows, so only this last fit may start from it.
        let from_model = self.job.warm_start.map(|old| warm::weights(self, old, features, outputs, setting.loss.cut()));
        let start = from_model.or_else(|| {
            validated
                .as_ref()
                .filter(|_| solver == SolverKind::Auto && setting.strength > 0.0)
                .map(Validated::mean_weights)
        });
        let last_epoch = validated
            .as_ref()
            .filter(|_| solver == SolverKind::Sgd)
            .map(|validated| validated.mean_iterations.ceil() as usize);
        let mut solution = fitter.fit(
            *setting,
            &self.examples,
            FitOptions { start: start.as_ref().map(|start| start.view()), last_epoch, ..FitOptions::default() },
        )?;
        if !solution.fit.converged && last_epoch.is_some_and(|last| last < fitter.settings(None).max_iterations) {
            solution.fit.stop = crate::solve::Stop::EarlyStopping;
        }
        Ok(solution)
    }
}

/// Weights for `wider`, with zeros for the features that it adds. Those come just before any stored sparse columns.
fn widen(weights: &Array2<f32>, plain: &Features, wider: &Features) -> Array2<f32> {
    let before: usize =
        plain.encoders.iter().filter(|encoder| !matches!(encoder, Encoder::Sparse(_))).map(Encoder::width).sum();
    let added = Array2::zeros((wider.width() - plain.width(), weights.ncols()));
    ndarray::concatenate![Axis(0), weights.slice(s![..before, ..]), added, weights.slice(s![before.., ..])]
}
