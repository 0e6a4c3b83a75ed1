//! Chooses the features and the setting that will be fitted on all rows.

use ndarray::Array2;

use super::candidate::{Candidate, FeatureGroup};
use super::feature_set::FeatureSet;
use super::fit::{Hyperparameters, TrainingContext};
use super::folds::Folds;
use super::latest_rows;
use super::plan::{Extra, Term};
use super::rounds::{self, Grown};
use super::search::{Search, SearchResult, default_strength, listed_strengths};
use super::terms;
use super::validate::Validated;
use crate::control::Stage;
use crate::error::{Result, Warning};
use crate::model::Trial;
use crate::spec::Validation;

pub struct Selection {
    pub groups: Vec<FeatureGroup>,
    pub terms: Vec<Term>,
    pub setting: Hyperparameters,
    /// Each fold's features and weights, for the last fit to start from.
    pub fold_fits: Vec<(FeatureSet, Array2<f32>)>,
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
pub fn select(context: TrainingContext, base: Vec<FeatureGroup>, warnings: &mut Vec<Warning>) -> Result<Selection> {
    let plan = context.plan;
    let folds = Folds::of_plan(plan, &context.prepared.copies).map(|folds| folds.spilled(&plan.spill));
    let Some(folds) = folds.transpose()? else {
        let search = &plan.search;
        let strength = search.strengths.as_ref().map_or_else(|| default_strength(context), |strengths| strengths[0]);
        let setting = Hyperparameters { loss: search.losses[0], l1_ratio: search.l1_ratios[0], strength };
        let terms = plan.terms.given.clone();
        return Ok(Selection { groups: base, terms, setting, fold_fits: Vec::new(), evidence: None });
    };
    let optional = context.extra_features(Extra::IfItHelps)?;

    context.control.enter(Stage::Validating)?;
    let mut leader = Leader::of(context, Candidate::new(&base, &folds, context)?)?;
    if !optional.is_empty() {
        leader.challenge(leader.candidate.extended(&optional, context)?)?;
    }
    let rounds = leader.grow()?;

    let Leader { candidate, result: SearchResult { mut best, trials, .. }, .. } = leader;
    let terms = terms::consensus(context, &candidate);
    let Candidate { groups, sets, .. } = candidate;
    let fold_fits = sets.into_iter().zip(std::mem::take(&mut best.weights)).collect();
    let setting = best.setting;
    // One period is too noisy to choose a setting by, so the choice stands and only its figures are replaced.
    let evidence = match latest_rows::worse_latest_rows(context, &groups, rounds.as_ref(), &best)? {
        Some(latest) => {
            warnings.push(latest.warning(best.log_loss));
            Evidence { description: latest.description(), folds: latest.folds, best: latest.found, trials }
        }
        None => Evidence { folds, description: plan.validation.description.clone(), best, trials },
    };
    Ok(Selection { groups, terms, setting, fold_fits, evidence: Some(evidence) })
}

/// The best candidate so far. Its result lists the trials of the others too.
struct Leader<'a, 'f> {
    context: TrainingContext<'a>,
    candidate: Candidate<'f>,
    result: SearchResult,
}

impl<'a, 'f> Leader<'a, 'f> {
    /// Searches the first candidate in full.
    fn of(context: TrainingContext<'a>, candidate: Candidate<'f>) -> Result<Self> {
        let mut search = Search::new(context, &candidate);
        search.try_all()?;
        let result = search.finish();
        Ok(Self { context, candidate, result })
    }

    /// Gives a candidate with more features one trial, and searches it further only if that clearly wins.
    fn challenge(&mut self, challenger: Candidate<'f>) -> Result<()> {
        let follows_path = listed_strengths(self.context, challenger.folds).is_none();
        let from = if follows_path { &self.result.extension_start } else { &self.result.best };
        let mut search = Search::new(self.context, &challenger);
        let first = search.try_setting(from.setting, Some(&challenger.carry(&self.candidate, &from.weights)))?;
        let wins = first.clearly_beats(&self.result.best);
        if wins && follows_path {
            search.follow_path(first)?;
        }
        let result = search.finish();
        self.record(challenger, result, wins);
        Ok(())
    }

    /// Looks for curves, scales and interactions. If they win, returns how they were found.
    fn grow(&mut self) -> Result<Option<rounds::Recipe>> {
        let Some(Grown { candidate, result, recipe }) = rounds::grow(self.context, &self.candidate, &self.result.best)?
        else {
            return Ok(None);
        };
        // Curves and interactions have passed a test of their own on the training rows. Scales alone have not.
        let wins = match candidate.count(Term::is_curve) + candidate.count(Term::is_table) {
            0 => result.best.clearly_beats(&self.result.best),
            _ => result.best.beats(&self.result.best),
        };
        self.record(candidate, result, wins);
        Ok(wins.then_some(recipe))
    }

    fn record(&mut self, challenger: Candidate<'f>, result: SearchResult, wins: bool) {
        let mut trials = std::mem::take(&mut self.result.trials);
        trials.iter_mut().for_each(|trial| trial.chosen &= !wins);
        trials.extend(result.trials.iter().map(|trial| Trial {
            extended: true,
            chosen: trial.chosen && wins,
            ..*trial
        }));
        if wins {
            (self.candidate, self.result) = (challenger, result);
        }
        self.result.trials = trials;
    }
}
