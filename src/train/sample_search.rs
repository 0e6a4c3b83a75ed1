//! On very many rows, searches on a sample and carries the result over, so that all rows are fitted only once.
//!
//! What a search finds is a prior: which terms there are, and how large their weights tend to be. That holds for any
//! number of rows, so only the strength has to be converted.

use super::copies::Copies;
use super::fit::{Hyperparameters, TrainingContext};
use super::plan::{Extra, Plan, Scheme, Term, TimePart};
use super::prepare::Prepared;
use super::select::select;
use super::terms::Shapes;
use super::times;
use crate::control::Control;
use crate::error::{Result, Warning};
use crate::memory;
use crate::model::Trial;
use crate::spec::{SolverKind, Validation};

/// The search counts as this share of what is left of its stage.
const PROGRESS_SHARE: f64 = 0.15;
/// With fewer rows a feature than this, as in most text, one pass falls well short of the minimum.
const MIN_ONLINE_ROWS_PER_FEATURE: usize = 4;
/// With more copies among them than this, rows do not count as independent.
const MAX_COPIED_SHARE: f64 = 0.2;

/// What a search on a sample found.
pub struct SampleSearch {
    setting: Hyperparameters,
    /// The share of all rows that the sample had.
    share: f64,
    terms: Vec<Term>,
    has_extras: bool,
    /// It is there if the latest rows turned out to do worse than rows at random.
    by_time: Option<Validation>,
    pub time_parts: Vec<(usize, TimePart)>,
    pub trials: Vec<Trial>,
    pub warnings: Vec<Warning>,
}

impl SampleSearch {
    /// Returns nothing if the plan has no sampling, or if a sample has nothing to search by.
    pub fn run(plan: &Plan, control: &Control) -> Result<Option<Self>> {
        let Some(sampling) = plan.sampling else { return Ok(None) };
        let Some(mut found) = Self::on_rows(plan, sampling.first_rows, &control.muted())? else { return Ok(None) };
        let has_interactions = plan.terms.searches && found.terms.iter().any(Term::is_table);
        if has_interactions
            && sampling.most_rows > sampling.first_rows
            && let Some(second) = Self::on_rows(plan, sampling.most_rows, &control.muted())?
        {
            found = Self { trials: [found.trials, second.trials].concat(), ..second };
        }
        control.report(|progress| progress.trials += found.trials.len());
        control.advance(PROGRESS_SHARE);
        Ok(Some(found))
    }

    fn on_rows(whole: &Plan, rows: usize, control: &Control) -> Result<Option<Self>> {
        let indices = whole.sample_indices(rows);
        let all = &whole.target.examples;
        let table = whole.table.take(&memory::collect(indices.iter().map(|&index| all.rows[index])), &whole.spill)?;
        let plan = &whole.on_sample(&table, &indices);
        let prepared = &Prepared::new(plan, control, &mut Vec::new())?;
        let context = TrainingContext { plan, prepared, shapes: &Shapes::default(), control };

        let mut groups = context.base_features()?;
        let time_parts = times::choose_parts(context, &groups)?;
        groups.extend(context.time_features(&time_parts)?);
        let plain_groups = groups.len();
        if groups.is_empty() {
            return Ok(None);
        }
        let mut warnings = Vec::new();
        let selection = select(context, groups, &mut warnings)?;
        let Some(evidence) = selection.evidence else { return Ok(None) };
        let on_sample = |trial: Trial| Trial { rows: Some(indices.len()), chosen: false, ..trial };
        Ok(Some(Self {
            setting: selection.setting,
            share: indices.len() as f64 / all.len() as f64,
            terms: selection.terms,
            has_extras: selection.groups.len() > plain_groups,
            by_time: Some(evidence.description).filter(|found| found.column != plan.validation.description.column),
            time_parts,
            trials: evidence.trials.into_iter().map(on_sample).collect(),
            warnings,
        }))
    }

    /// The plan with everything that was found given, so that it has one trial left, or a few.
    pub fn settle<'a>(&self, plan: &Plan<'a>, copies: &Copies) -> Result<Plan<'a>> {
        let mut settled = plan.clone();
        settled.terms.are_from_sample = plan.terms.searches;
        settled.terms.settle(self.terms.clone());
        for input in settled.features.inputs.iter_mut().filter(|input| input.extra == Extra::IfItHelps) {
            input.extra = if self.has_extras { Extra::Yes } else { Extra::No };
        }
        settled.search.losses = vec![self.setting.loss];
        settled.search.strengths = Some(self.strengths(plan, copies));
        settled.validation.may_follow_time = false;
        if let Some(description) = &self.by_time {
            settled.validation.follow_time(description.clone(), plan.table, &plan.target)?;
        }
        Ok(settled)
    }

    /// More rows of the same groups, or more copies, add less than new rows would. The best strength then lies somewhere
    /// between the sample's own and the converted one.
    fn strengths(&self, plan: &Plan, copies: &Copies) -> Vec<f64> {
        let originals = copies.originals.as_deref().unwrap_or_default();
        let copied = (0..).zip(originals).filter(|&(index, &original)| index != original).count();
        let are_independent = !matches!(plan.validation.scheme, Scheme::Grouped(_))
            && copied as f64 <= MAX_COPIED_SHARE * plan.target.examples.len() as f64;
        let exponents: &[f64] = if are_independent { &[1.0] } else { &[0.0, 0.5, 1.0] };
        exponents.iter().map(|&exponent| self.setting.strength * self.share.powf(exponent)).collect()
    }
}

/// The solver for all rows of a settled plan, which have so many `features`.
pub fn solver(plan: &Plan, features: usize) -> SolverKind {
    let is_tall = plan.target.examples.len() >= MIN_ONLINE_ROWS_PER_FEATURE * features;
    if plan.solver.may_go_online && is_tall { SolverKind::Online } else { plan.solver.kind }
}
