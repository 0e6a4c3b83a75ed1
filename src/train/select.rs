//! Chooses the features and the setting that will be fitted on all rows.

use super::candidate::{Candidate, FeatureGroup};
use super::fit::{Hyperparameters, TrainingContext};
use super::folds::Folds;
use super::plan::{Extra, HOLDOUT_FRACTION, is_time_like};
use super::search::{Search, SearchResult, default_strength, listed_strengths};
use super::split;
use super::validate::{SEARCH_TOLERANCE, Validated, validate};
use crate::control::Stage;
use crate::error::{Result, Warning, quoted};
use crate::metrics::estimate;
use crate::model::Trial;
use crate::spec::{Metric, Validation, ValidationMethod};

/// The latest rows are compared with rows at random if there are this many of them, for at most this many times.
const MIN_LATEST_ROWS: usize = 50;
const MAX_COMPARED_TIMES: usize = 3;
/// They do worse if their log loss is higher by this many standard errors, which chance gives one time in twenty.
const WORSE_STANDARD_ERRORS: f64 = 1.645;

pub struct Selection<'a> {
    pub groups: Vec<FeatureGroup<'a>>,
    pub setting: Hyperparameters,
    /// What validation found for these, unless nothing was held out.
    pub evidence: Option<Evidence>,
}

pub struct Evidence {
    pub folds: Folds,
    /// How the folds were made, in the spec's terms.
    pub description: Validation,
    pub best: Validated,
    pub trials: Vec<Trial>,
}

/// `base` are the features that the model has whatever validation says.
pub fn select<'a>(
    context: TrainingContext<'a>,
    base: Vec<FeatureGroup<'a>>,
    warnings: &mut Vec<Warning>,
) -> Result<Selection<'a>> {
    let plan = context.plan;
    let Some(folds) = Folds::of_plan(plan, &context.prepared.copies) else {
        let search = &plan.search;
        let strength = search.strengths.as_ref().map_or_else(|| default_strength(context), |strengths| strengths[0]);
        let setting = Hyperparameters { loss: search.losses[0], l1_ratio: search.l1_ratios[0], strength };
        return Ok(Selection { groups: base, setting, evidence: None });
    };
    // Each candidate is the best one so far with the next of these added. Today there is one addition, so all the
    // optional bins and character n-grams are kept or dropped together.
    let mut additions = vec![context.extra_features(Extra::IfItHelps)?];
    additions.retain(|groups| !groups.is_empty());

    context.control.enter(Stage::Validating)?;
    let (mut groups, mut evidence) =
        search_candidates(context, &base, &additions, folds, plan.validation.description.clone())?;
    if let Some(latest) = worse_latest_rows(context, &groups, &evidence)? {
        let name = &context.prepared.inputs[latest.input].name;
        let detail = format!(
            "the latest rows by {} have a log loss of {:.3}, against {:.3} for rows held out at random. New rows will be \
             later still, so the validation figures are those of the latest rows",
            quoted(name),
            latest.log_loss,
            evidence.best.log_loss
        );
        warnings.push(Warning::new("validated_by_time", detail));
        let description = Validation {
            method: Some(ValidationMethod::Time),
            column: Some(name.clone()),
            fraction: Some(HOLDOUT_FRACTION),
            ..Validation::default()
        };
        drop(evidence);
        context.control.report(|progress| progress.trials = 0);
        (groups, evidence) = search_candidates(context, &base, &additions, latest.folds, description)?;
    }
    Ok(Selection { groups, setting: evidence.best.setting, evidence: Some(evidence) })
}

/// Searches the base features in full. Each addition then gets one trial, and is searched further only if that clearly wins.
fn search_candidates<'a>(
    context: TrainingContext<'a>,
    base: &[FeatureGroup<'a>],
    additions: &[Vec<FeatureGroup<'a>>],
    folds: Folds,
    description: Validation,
) -> Result<(Vec<FeatureGroup<'a>>, Evidence)> {
    let follows_path = listed_strengths(context, &folds).is_none();
    let mut candidate = Candidate::new(base, &folds, context)?;
    let mut search = Search::new(context, &candidate);
    search.try_all()?;
    let SearchResult { mut best, mut extension_start, mut trials } = search.finish();
    for addition in additions {
        let extended = candidate.extended(addition, context)?;
        let from = if follows_path { &extension_start } else { &best };
        let mut search = Search::new(context, &extended);
        let first = search.try_setting(from.setting, Some(&extended.pad(&from.weights)))?;
        let is_better = first.clearly_beats(&best);
        if is_better && follows_path {
            search.follow_path(first)?;
        }
        let result = search.finish();
        trials.iter_mut().for_each(|trial| trial.chosen &= !is_better);
        trials.extend(result.trials.into_iter().map(|trial| Trial {
            extended: true,
            chosen: trial.chosen && is_better,
            ..trial
        }));
        if is_better {
            (candidate, best, extension_start) = (extended, result.best, result.extension_start);
        }
    }
    let groups = candidate.groups;
    Ok((groups, Evidence { folds, description, best, trials }))
}

/// The latest rows by one time, and how they did.
struct LatestRows {
    input: usize,
    folds: Folds,
    log_loss: f64,
}

/// A random split flatters a model whose rows drift with time. This finds out by predicting the latest rows from the
/// earlier ones, and returns the time by which they do worst if that is clearly worse.
fn worse_latest_rows<'a>(
    context: TrainingContext<'a>,
    groups: &[FeatureGroup<'a>],
    evidence: &Evidence,
) -> Result<Option<LatestRows>> {
    let plan = context.plan;
    let inputs = plan.features.inputs.iter().enumerate();
    let times = inputs.filter(|(_, input)| {
        plan.validation.may_follow_time && is_time_like(&plan.table.columns[input.column], input.kind)
    });
    let mut worst: Option<LatestRows> = None;
    for (input, _) in times.take(MAX_COMPARED_TIMES) {
        let Some(folds) = latest_rows(context, input) else { continue };
        let candidate = Candidate::new(groups, &folds, context)?;
        let found = validate(context, &candidate, evidence.best.setting, None, SEARCH_TOLERANCE)?;
        let log_loss = estimate(&folds.outcomes(&found.head, &found.scores), Metric::LogLoss);
        let margin = WORSE_STANDARD_ERRORS * log_loss.map_or(0.0, |log_loss| log_loss.standard_error());
        if found.log_loss > (evidence.best.log_loss + margin).max(worst.as_ref().map_or(0.0, |worst| worst.log_loss)) {
            worst = Some(LatestRows { input, folds, log_loss: found.log_loss });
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
