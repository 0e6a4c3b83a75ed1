//! Chooses the features and the setting that will be fitted on all rows.

use super::candidate::{Candidate, FeatureGroup};
use super::drift;
use super::fit::{Hyperparameters, TrainingContext};
use super::folds::Folds;
use super::plan::Extra;
use super::search::{Search, SearchResult, default_strength, listed_strengths};
use super::validate::Validated;
use crate::control::Stage;
use crate::error::{Result, Warning};
use crate::model::Trial;
use crate::spec::Validation;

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
    let (groups, mut evidence) = search_candidates(context, &base, &additions, folds)?;
    // One period is too noisy to choose a setting by, so the choice stands and only its figures are replaced.
    if let Some(latest) = drift::worse_latest_rows(context, &groups, &evidence.best)? {
        warnings.push(latest.warning(evidence.best.log_loss));
        evidence = Evidence { description: latest.description(), folds: latest.folds, best: latest.found, ..evidence };
    }
    Ok(Selection { groups, setting: evidence.best.setting, evidence: Some(evidence) })
}

/// Searches the base features in full. Each addition then gets one trial, and is searched further only if that clearly wins.
fn search_candidates<'a>(
    context: TrainingContext<'a>,
    base: &[FeatureGroup<'a>],
    additions: &[Vec<FeatureGroup<'a>>],
    folds: Folds,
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
    let description = context.plan.validation.description.clone();
    Ok((groups, Evidence { folds, description, best, trials }))
}
