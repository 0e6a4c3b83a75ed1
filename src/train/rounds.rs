//! Grows a candidate's terms in rounds: first curves and scales, and then interactions for as long as they help.
//! Each round sets the terms from the last fit, fits them, and is judged on the held-out rows.

use std::rc::Rc;

use super::candidate::Candidate;
use super::fit::{Hyperparameters, TrainingContext};
use super::plan::Term;
use super::search::{Search, SearchResult, first_strength};
use super::terms::{Round, next_candidate};
use super::validate::{SEARCH_TOLERANCE, Validated, validate};
use crate::error::Result;
use crate::model::Trial;
use crate::solve::LossKind;

/// Curves are rescaled again, up to so many times, for as long as that gains this share of the log loss.
const MAX_RESCALES: usize = 4;
const RESCALE_SHARE: f64 = 0.01;
/// The first round of interactions adds up to this many, and each later one up to twice as many as the last.
const FIRST_INTERACTIONS: usize = 8;
const MAX_INTERACTION_ROUNDS: usize = 5;
/// A round is idle if it gains less than this share of the log loss. One idle round may be chance, so two end the search.
const IDLE_SHARE: f64 = 1e-3;
const MAX_IDLE_ROUNDS: usize = 2;

/// How some terms were found, so that they can be found the same way on other rows.
#[derive(Clone)]
pub struct Recipe {
    /// The rounds are fitted at this setting, which has a likelihood and no L1.
    setting: Hyperparameters,
    rounds: Vec<Round>,
}

impl Recipe {
    pub fn follow<'f>(&self, context: TrainingContext, plain: Candidate<'f>) -> Result<Candidate<'f>> {
        let mut candidate = plain;
        let mut starts = None;
        for &round in &self.rounds {
            let fitted = validate(context, &candidate, self.setting, starts.as_deref(), SEARCH_TOLERANCE)?;
            let next = next_candidate(context, &candidate, &fitted, round)?;
            starts = Some(next.carry(&candidate, &fitted.weights));
            candidate = next;
        }
        Ok(candidate)
    }
}

pub struct Grown<'f> {
    pub candidate: Candidate<'f>,
    /// It lists the trials of every round.
    pub result: SearchResult,
    pub recipe: Recipe,
}

/// Returns the best round's candidate, which need not beat the `plain` one. `best` is the best trial of that.
pub fn grow<'f>(context: TrainingContext, plain: &Candidate<'f>, best: &Validated) -> Result<Option<Grown<'f>>> {
    let has_single_values = plain.sets[0].encoders().any(|encoder| context.is_single_value(encoder.input()));
    if !context.plan.terms.searches || !has_single_values {
        return Ok(None);
    }
    let has_likelihood = best.setting.loss.is_likelihood() && best.setting.l1_ratio == 0.0;
    let pilot = if has_likelihood { best.clone() } else { pilot(context, plain)? };
    let growth = Growth { context, plain, pilot, latest: None, best: None, trials: Vec::new() };
    let Some((Step { candidate, fitted, recipe }, trials)) = growth.run()? else { return Ok(None) };

    let mut search = Search::new(context, &candidate);
    let is_strength_given = context.plan.search.strengths.is_some();
    if has_likelihood {
        search.resume(fitted.clone(), trials);
        if !is_strength_given {
            search.follow_temperature(fitted)?;
        }
    } else if is_strength_given {
        // The rounds were judged under another loss than the job's, so they are not among its trials.
        search.try_all()?;
    } else {
        let first = search.try_setting(Hyperparameters { strength: fitted.setting.strength, ..best.setting }, None)?;
        search.follow_path(first)?;
    }
    let result = search.finish();
    Ok(Some(Grown { candidate, result, recipe }))
}

/// The evidence is a likelihood's, so a job with another loss or with L1 finds its terms under the plain logistic loss.
fn pilot(context: TrainingContext, plain: &Candidate) -> Result<Validated> {
    let mut setting = Hyperparameters { loss: LossKind::Logistic, l1_ratio: 0.0, strength: 0.0 };
    setting.strength = match &context.plan.search.strengths {
        Some(strengths) => strengths[strengths.len() / 2],
        None => first_strength(context, plain, setting)?,
    };
    validate(context, plain, setting, None, SEARCH_TOLERANCE)
}

/// The candidate that some rounds have made, and how it did.
struct Step<'f> {
    candidate: Candidate<'f>,
    fitted: Validated,
    recipe: Recipe,
}

struct Growth<'g, 'a, 'f> {
    context: TrainingContext<'a>,
    plain: &'g Candidate<'f>,
    /// The fit of the plain candidate that the first round starts from.
    pilot: Validated,
    latest: Option<Rc<Step<'f>>>,
    best: Option<Rc<Step<'f>>>,
    trials: Vec<Trial>,
}

impl<'a, 'f> Growth<'_, 'a, 'f> {
    /// Returns the best step, and the trials of all.
    fn run(mut self) -> Result<Option<(Step<'f>, Vec<Trial>)>> {
        let plan = &self.context.plan.terms;
        // Scales come first by themselves, so that curves are not credited with what those gain.
        if plan.rescales {
            self.take(Round::Rescale)?;
        }
        if !plan.curves.is_empty() && self.take(Round::AddCurves)?.is_some() {
            // The curves' first scales are only estimates, and each update takes them only part of the way.
            for _ in 0..MAX_RESCALES {
                if self.take(Round::Rescale)?.is_none_or(|gain| gain < RESCALE_SHARE) {
                    break;
                }
            }
        }
        let mut idle_rounds = 0;
        for count in (0..MAX_INTERACTION_ROUNDS).map(|round| FIRST_INTERACTIONS << round) {
            if idle_rounds == MAX_IDLE_ROUNDS || self.latest().0.interactions() >= plan.max_interactions {
                break;
            }
            let Some(gain) = self.take(Round::AddInteractions(count))? else { break };
            idle_rounds += usize::from(gain < IDLE_SHARE);
        }
        drop(self.latest);
        Ok(self.best.and_then(Rc::into_inner).map(|step| (step, self.trials)))
    }

    fn latest(&self) -> (&Candidate<'f>, &Validated) {
        self.latest.as_ref().map_or((self.plain, &self.pilot), |step| (&step.candidate, &step.fitted))
    }

    /// Returns the share of the log loss that the round gained, or nothing if it was to add terms and found none.
    fn take(&mut self, round: Round) -> Result<Option<f64>> {
        let (last, last_fit) = self.latest();
        let candidate = next_candidate(self.context, last, last_fit, round)?;
        // Each kind is counted apart, since any round may also drop spikes.
        let has_found_nothing = match round {
            Round::Rescale => false,
            Round::AddCurves => candidate.count(Term::is_curve) == 0,
            Round::AddInteractions(_) => candidate.count(Term::is_table) == last.count(Term::is_table),
        };
        if has_found_nothing {
            return Ok(None);
        }
        let mut search = Search::new(self.context, &candidate);
        let fitted = search.try_setting(last_fit.setting, Some(&candidate.carry(last, &last_fit.weights)))?;
        let gain = 1.0 - fitted.log_loss / last_fit.log_loss;
        let is_best = self.best.as_ref().is_none_or(|best| fitted.beats(&best.fitted));
        self.trials.iter_mut().for_each(|trial| trial.chosen &= !is_best);
        self.trials.push(Trial { chosen: is_best, ..search.finish().trials[0] });

        let earlier = self.latest.iter().flat_map(|step| &step.recipe.rounds).copied();
        let recipe = Recipe { setting: fitted.setting, rounds: earlier.chain([round]).collect() };
        self.latest = Some(Rc::new(Step { candidate, fitted, recipe }));
        if is_best {
            self.best = self.latest.clone();
        }
        Ok(Some(gain))
    }
}
