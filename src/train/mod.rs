//! From a table and a spec to a model.
//!
//! A job goes through these steps, each in the module that is named:
//!
//! 1. `plan` checks the spec against the table and fills in its defaults. Nothing after it reads the spec.
//! 2. `prepare` reads each column once, and finds outliers, sentinels and `copies` of rows.
//! 3. `encode` fits the encoders that do not see the target, and runs them into blocks of features.
//!    `times` chooses what each time becomes.
//! 4. `select` splits the rows into `folds`, and compares each `candidate`, which has a `feature_set` in each fold. For a
//!    candidate, `search` walks over the strengths. At each, `validate` has `fit` solve every fold, and `calibrate`s the
//!    held-out scores. Texts get a `contrast`, and tables get `terms` in `rounds`: curves, scales and interactions.
//!    `latest_rows` then checks the winner on the latest rows.
//! 5. `refit` fits the winner on all rows, from the folds' weights or from a `warm_start`.
//! 6. `decide` turns the held-out scores into a threshold, and `report` writes the model's card.
//!
//! On very many rows, `sample_search` first takes steps 2 to 4 on a sample, which leaves step 4 one trial or a few.
//!
//! The crate's front page has an example.

mod calibrate;
mod candidate;
mod contrast;
mod copies;
mod decide;
mod encode;
mod feature_set;
mod fit;
mod folds;
mod latest_rows;
mod plan;
mod prepare;
mod refit;
mod report;
mod rounds;
mod sample_search;
mod search;
mod select;
mod split;
mod temperature;
mod terms;
mod times;
mod training_sample;
mod validate;
mod warm_start;

use self::candidate::FeatureGroup;
use self::fit::TrainingContext;
pub use self::plan::{Plan, TrainingData};
use self::prepare::Prepared;
use self::sample_search::SampleSearch;
use self::terms::Shapes;
use crate::control::{Control, Stage};
use crate::error::{Result, ensure};
use crate::limits::Limits;
use crate::model::Model;
use crate::spec::Spec;
use crate::spill::Spill;
use crate::table::Table;

/// Trains a model with the default limits. [`Plan`] also takes a validation table, a warm start, and a [`Control`].
pub fn train(table: &Table, spec: &Spec) -> Result<Model> {
    let data = TrainingData { spec, table, validation_table: None, warm_start: None, limits: &Limits::default() };
    Plan::new(data)?.with_spill(Spill::when_short(std::env::temp_dir().into()))?.train(&Control::default())
}

impl Plan<'_> {
    /// `control` is told of the progress, and can cancel it.
    pub fn train(&self, control: &Control) -> Result<Model> {
        control.enter(Stage::Encoding)?;
        let mut warnings = self.warnings.clone();
        let found = SampleSearch::run(self, control)?;
        let (prepared, shapes) = (&Prepared::new(self, control, &mut warnings)?, &Shapes::default());
        let mut plan = found.as_ref().map_or_else(|| Ok(self.clone()), |found| found.settle(self, &prepared.copies))?;
        let context = TrainingContext { plan: &plan, prepared, shapes, control };

        let mut groups = context.base_features()?;
        let time_parts = found
            .as_ref()
            .map_or_else(|| times::choose_parts(context, &groups), |found| Ok(found.time_parts.clone()))?;
        groups.extend(context.time_features(&time_parts)?);
        ensure!(!groups.is_empty(), InvalidColumn, "no column varies among the rows that have a label");
        if found.is_some() {
            plan.solver.kind = sample_search::solver(&plan, groups.iter().map(FeatureGroup::width).sum());
        }
        let context = TrainingContext { plan: &plan, prepared, shapes, control };
        let mut selection = select::select(context, groups, &mut warnings)?;
        if let Some((found, evidence)) = found.zip(selection.evidence.as_mut()) {
            evidence.trials.splice(..0, found.trials);
            warnings.extend(found.warnings);
        }

        control.enter(Stage::Fitting)?;
        let fitted = refit::refit(context, selection)?;
        let decided = decide::decide(context, &fitted, &mut warnings);
        let sample = training_sample::training_sample(context, &fitted)?;
        let report = report::report(context, &fitted, &decided, &time_parts, &sample, warnings);
        let model = fitted.into_model(&plan, decided.head, report.card, report.profile, report.drift_profile)?;
        let model = model.with_training_rows(sample, report.mistakes);
        control.proceed().map(|()| model)
    }
}
