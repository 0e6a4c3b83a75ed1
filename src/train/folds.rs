//! The rows that each fold trains on, and those that it is judged on.

use rayon::prelude::*;

use super::copies::Copies;
use super::plan::{Plan, Scheme};
use super::split::{self, NEVER_HELD_OUT};
use crate::error::Result;
use crate::memory;
use crate::metrics::Outcomes;
use crate::model::Head;
use crate::solve::Examples;
use crate::spill::Spill;

pub struct Fold {
    pub training: Examples,
    pub held_out: Examples,
}

impl Fold {
    /// The indices of those among `all` the examples that it does not train on.
    pub fn untrained(&self, all: &Examples) -> Vec<u32> {
        let mut training = self.training.rows.iter().peekable();
        memory::collect(
            (0..).zip(&all.rows).filter(|(_, row)| training.next_if_eq(row).is_none()).map(|(index, _)| index),
        )
    }
}

pub struct Folds {
    pub folds: Vec<Fold>,
    /// The held-out rows of all folds, one fold after another.
    pub held_out: Examples,
}

impl Folds {
    /// Returns nothing if no fold holds anything out.
    pub fn new(mut folds: Vec<Fold>) -> Option<Self> {
        folds.retain(|fold| !fold.held_out.is_empty() && !fold.training.is_empty());
        let each = || folds.iter().map(|fold| &fold.held_out);
        let held_out = Examples::new(
            memory::collect(each().flat_map(|examples| &examples.rows).copied()),
            memory::collect(each().flat_map(|examples| &examples.labels).copied()),
            memory::collect(each().flat_map(|examples| &examples.weights).copied()),
        );
        (!folds.is_empty()).then_some(Self { folds, held_out })
    }

    /// The folds that the plan asks for.
    pub fn of_plan(plan: &Plan, copies: &Copies) -> Option<Self> {
        let examples = &plan.target.examples;
        let originals = copies.originals.as_deref();
        match &plan.validation.scheme {
            Scheme::None => None,
            Scheme::Latest(assignment) => Self::assigned(examples, assignment),
            Scheme::Grouped(assignment) => {
                let originals = originals.filter(|_| copies.rows_are_distinct);
                let purged = originals.and_then(|originals| Self::purged(examples, assignment, originals));
                purged.or_else(|| Self::assigned(examples, assignment))
            }
            Scheme::Table { examples: held_out, .. } => {
                Self::new(vec![Fold { training: examples.clone(), held_out: held_out.clone() }])
            }
            Scheme::Random { shares } => {
                let classes = plan.target.classes.len();
                let seed = plan.validation.seed;
                let with_copies =
                    |originals| split::stratified_with_copies(&examples.labels, originals, classes, shares, seed);
                // If each class is one row and its copies, those are all that there is to hold out.
                let together = originals.and_then(|originals| Self::assigned(examples, &with_copies(originals)));
                together
                    .or_else(|| Self::assigned(examples, &split::stratified(&examples.labels, classes, shares, seed)))
            }
        }
    }

    /// The same folds, with their training rows kept where `spill` says.
    pub fn spilled(self, spill: &Spill) -> Result<Self> {
        let keep = |fold: Fold| Ok(Fold { training: fold.training.spilled(spill)?, ..fold });
        Ok(Self { folds: self.folds.into_iter().map(keep).collect::<Result<_>>()?, ..self })
    }

    /// `assignment` gives each example's fold.
    pub fn assigned(examples: &Examples, assignment: &[u8]) -> Option<Self> {
        Self::of_each(assignment, |fold| Fold {
            training: examples.select((0..assignment.len()).filter(|&index| assignment[index] != fold)),
            held_out: examples.select((0..assignment.len()).filter(|&index| assignment[index] == fold)),
        })
    }

    /// A copy may lie in another group than its original. A fold does not train on the copies of what it holds out.
    fn purged(examples: &Examples, assignment: &[u8], originals: &[u32]) -> Option<Self> {
        Self::of_each(assignment, |fold| {
            let held_out = || (0..assignment.len()).filter(|&index| assignment[index] == fold);
            let mut is_held_out = memory::filled(false, assignment.len());
            held_out().for_each(|index| is_held_out[originals[index] as usize] = true);
            let training = (0..assignment.len()).filter(|&index| !is_held_out[originals[index] as usize]);
            Fold { training: examples.select(training), held_out: examples.select(held_out()) }
        })
    }

    fn of_each(assignment: &[u8], make_fold: impl Fn(u8) -> Fold + Send + Sync) -> Option<Self> {
        let last = assignment.iter().copied().filter(|&fold| fold != NEVER_HELD_OUT).max()?;
        Self::new((0..=last).into_par_iter().map(make_fold).collect())
    }

    /// Judges the held-out rows by their scores.
    pub fn outcomes(&self, head: &Head, scores: &[f32]) -> Outcomes {
        let Examples { labels, weights, .. } = &self.held_out;
        head.outcomes(scores, labels.len(), |index| (labels[index], weights[index]))
    }
}
