//! A random split flatters a model whose rows drift with time. This finds out, by predicting the latest rows from the
//! earlier ones.

use super::candidate::{Candidate, FeatureGroup};
use super::fit::TrainingContext;
use super::folds::Folds;
use super::plan::{HOLDOUT_FRACTION, is_time_like};
use super::rounds::Recipe;
use super::split;
use super::validate::{SEARCH_TOLERANCE, Validated, validate};
use crate::error::{Result, Warning, quoted};
use crate::metrics::estimate;
use crate::spec::{Metric, Validation, ValidationMethod};

/// The latest rows are compared with rows at random if there are this many of them, for at most this many times.
const MIN_LATEST_ROWS: usize = 50;
const MAX_COMPARED_TIMES: usize = 3;
/// They do worse if their log loss is higher by this many standard errors, which chance gives one time in twenty.
const WORSE_STANDARD_ERRORS: f64 = 1.645;

/// The latest rows by one time, and how they did.
pub struct LatestRows {
    column: String,
    pub folds: Folds,
    pub found: Validated,
}

impl LatestRows {
    /// This split in the spec's terms.
    pub fn description(&self) -> Validation {
        Validation {
            method: Some(ValidationMethod::Time),
            column: Some(self.column.clone()),
            fraction: Some(HOLDOUT_FRACTION),
            ..Validation::default()
        }
    }

    pub fn warning(&self, random_log_loss: f64) -> Warning {
        let detail = format!(
            "the latest rows by {} have a log loss of {:.3}, against {random_log_loss:.3} for rows held out at random. New \
             rows will be later still, so the validation figures are those of the latest rows",
            quoted(&self.column),
            self.found.log_loss,
        );
        Warning::new("validated_by_time", detail)
    }
}

/// Returns the time by which the latest rows do worst, if that is clearly worse than rows did `at_random`.
pub fn worse_latest_rows(
    context: TrainingContext,
    groups: &[FeatureGroup],
    recipe: Option<&Recipe>,
    at_random: &Validated,
) -> Result<Option<LatestRows>> {
    let plan = context.plan;
    let inputs = plan.features.inputs.iter().enumerate();
    let times = inputs.filter(|(_, input)| {
        plan.validation.may_follow_time && is_time_like(&plan.table.columns[input.column], input.kind)
    });
    let mut worst: Option<LatestRows> = None;
    for (input, _) in times.take(MAX_COMPARED_TIMES) {
        let Some(folds) = latest_rows(context, input) else { continue };
        let mut candidate = Candidate::new(groups, &folds, context)?;
        // The terms are found again, since the folds found theirs on rows that include the latest.
        if let Some(recipe) = recipe {
            candidate = recipe.follow(context, candidate)?;
        }
        let found = validate(context, &candidate, at_random.setting, None, SEARCH_TOLERANCE)?;
        let log_loss = estimate(&folds.outcomes(&found.head, &found.scores), Metric::LogLoss);
        let margin = WORSE_STANDARD_ERRORS * log_loss.map_or(0.0, |log_loss| log_loss.standard_error());
        if found.log_loss > (at_random.log_loss + margin).max(worst.as_ref().map_or(0.0, |worst| worst.found.log_loss))
        {
            worst = Some(LatestRows { column: context.prepared.inputs[input].name.clone(), folds, found });
        }
    }
    Ok(worst)
}

/// Returns nothing if they are too few to judge by, or if some class would be left with no row to train on.
fn latest_rows(context: TrainingContext, input: usize) -> Option<Folds> {
    let target = &context.plan.target;
    let times = context.prepared.numbers_of(input, &target.examples.rows);
    let folds = Folds::assigned(&target.examples, &split::latest(&times, HOLDOUT_FRACTION)?)?;
    let trains_every_class = split::unvalidated_warning(&target.classes, &folds.folds[0].training.labels).is_none();
    (folds.held_out.len() >= MIN_LATEST_ROWS && trains_every_class).then_some(folds)
}
