//! The rows that each fold trains on, and those that it is judged on.

use rayon::prelude::*;

use super::plan::{Plan, Scheme};
use super::split::{self, NEVER_HELD_OUT};
use crate::metrics::Outcomes;
use crate::model::Head;
use crate::solve::Examples;

pub struct Fold {
    pub training: Examples,
    pub held_out: Examples,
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
            each().flat_map(|examples| &examples.rows).copied().collect(),
            each().flat_map(|examples| &examples.labels).copied().collect(),
            each().flat_map(|examples| &examples.weights).copied().collect(),
        );
        (!folds.is_empty()).then_some(Self { folds, held_out })
    }

    /// The folds that the plan asks for. `originals` is what `Copies` found, if there are any.
    pub fn of_plan(plan: &Plan, originals: Option<&[u32]>) -> Option<Self> {
        let examples = &plan.target.examples;
        match &plan.validation.scheme {
            Scheme::None => None,
            Scheme::Assigned(folds) => Self::assigned(examples, folds),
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

    /// `assignment` gives each example's fold.
    pub fn assigned(examples: &Examples, assignment: &[u8]) -> Option<Self> {
        let last = assignment.iter().copied().filter(|&fold| fold != NEVER_HELD_OUT).max()?;
        let select = |fold: u8, is_in: bool| {
            examples.select((0..assignment.len()).filter(|&index| (assignment[index] == fold) == is_in))
        };
        let fold = |fold: u8| Fold { training: select(fold, false), held_out: select(fold, true) };
        Self::new((0..=last).into_par_iter().map(fold).collect())
    }

    /// Judges the held-out rows by their scores.
    pub fn outcomes(&self, head: &Head, scores: &[f32]) -> Outcomes {
        let Examples { labels, weights, .. } = &self.held_out;
        head.outcomes(scores, labels.len(), |index| (labels[index], weights[index]))
    }
}
