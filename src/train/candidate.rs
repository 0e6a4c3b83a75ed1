//! Candidate sets of features. A candidate is a list of groups with some terms, fitted in each fold.
//! Candidates that have a group in common share its block.

use std::sync::Arc;

use ndarray::Array2;
use rayon::prelude::*;

use super::contrast::contrasts;
use super::feature_set::{FeatureSet, FittedGroup};
use super::fit::TrainingContext;
use super::folds::Folds;
use super::plan::Term;
use crate::error::Result;
use crate::features::{Encoder, FeatureBlock, Interval, Number};
use crate::solve::Examples;

/// Features that are added to a candidate, or left out of it, together.
///
/// A group that depends on which rows are held out is fitted again on each fold's training rows, so that the held-out
/// rows are as new to it as to the solver.
#[derive(Clone)]
pub enum FeatureGroup {
    /// These were fitted once, and are the same in every fold.
    Shared(Arc<FeatureBlock>),
    /// The trends of times, which stop at the first and the last of the training rows.
    Trends(Vec<Number>),
    /// The terms of a text, each scaled by how unevenly the classes use it in the training rows.
    Contrasted(Arc<FeatureBlock>),
}

impl FeatureGroup {
    pub fn width(&self) -> usize {
        match self {
            Self::Shared(block) | Self::Contrasted(block) => block.width(),
            Self::Trends(trends) => trends.len(),
        }
    }

    pub fn fit(&self, context: TrainingContext, training: &Examples) -> Result<FittedGroup> {
        let (block, scales) = match self {
            Self::Shared(block) => (block.clone(), None),
            Self::Contrasted(block) => (block.clone(), Some(contrasts(context, block, training)?.into())),
            Self::Trends(trends) => {
                let stop_at_training_rows = |trend: &Number| {
                    let times = context.prepared.numbers_of(trend.input, &training.rows);
                    let seen = times.into_iter().fold(Interval::EMPTY, Interval::including);
                    let narrow =
                        |bounds: Interval| Interval { low: bounds.clip(seen.low), high: bounds.clip(seen.high) };
                    Encoder::Number(Number { bounds: trend.bounds.map(narrow), ..trend.clone() })
                };
                let encoders = trends.iter().map(stop_at_training_rows).collect();
                (Arc::new(FeatureBlock::compute(encoders, &context.prepared.frame, context.control)?), None)
            }
        };
        Ok(FittedGroup { block, scales })
    }
}

pub fn fit_groups(groups: &[FeatureGroup], context: TrainingContext, training: &Examples) -> Result<Vec<FittedGroup>> {
    groups.iter().map(|group| group.fit(context, training)).collect()
}

/// A list of groups, fitted in each fold. The terms may differ from fold to fold, since each finds its own.
pub struct Candidate<'f> {
    pub groups: Vec<FeatureGroup>,
    pub folds: &'f Folds,
    /// The features of each fold.
    pub sets: Vec<FeatureSet>,
}

impl<'f> Candidate<'f> {
    /// It has the terms that the plan gives.
    pub fn new(groups: &[FeatureGroup], folds: &'f Folds, context: TrainingContext) -> Result<Self> {
        let sets = folds.folds.par_iter().map(|fold| {
            FeatureSet::new(fit_groups(groups, context, &fold.training)?, context.plan.terms.given.clone(), context)
        });
        Ok(Self { groups: groups.to_vec(), folds, sets: sets.collect::<Result<_>>()? })
    }

    /// This candidate with more groups after its own, which are not fitted again.
    pub fn extended(&self, more: &[FeatureGroup], context: TrainingContext) -> Result<Self> {
        let sets = self.sets.par_iter().zip(&self.folds.folds).map(|(set, fold)| {
            let groups = [set.groups.clone(), fit_groups(more, context, &fold.training)?].concat();
            FeatureSet::new(groups, set.terms.clone(), context)
        });
        Ok(Self { groups: [&self.groups[..], more].concat(), folds: self.folds, sets: sets.collect::<Result<_>>()? })
    }

    /// This candidate with other terms in each fold.
    pub fn with_terms(&self, terms: Vec<Vec<Term>>, context: TrainingContext) -> Result<Self> {
        let sets =
            self.sets.par_iter().zip(terms).map(|(set, terms)| FeatureSet::new(set.groups.clone(), terms, context));
        Ok(Self { groups: self.groups.clone(), folds: self.folds, sets: sets.collect::<Result<_>>()? })
    }

    /// Translates each fold's weights, from a candidate whose groups this one has or extends.
    pub fn carry(&self, from: &Self, weights: &[Array2<f32>]) -> Vec<Array2<f32>> {
        let folds = self.sets.par_iter().zip(&from.sets).zip(weights);
        folds.map(|((set, old), weights)| set.carry(old, weights)).collect()
    }

    /// Whether its features were scaled by looking at the target, which leaves the scores too sure or too timid.
    pub fn sees_target(&self, context: TrainingContext) -> bool {
        let has_found_terms = (context.plan.terms.searches || context.plan.terms.are_from_sample)
            && self.sets.iter().any(|set| !set.terms.is_empty());
        has_found_terms || context.plan.terms.contrast
    }

    /// How many terms of a kind the folds have between them.
    pub fn count(&self, is_of_kind: fn(&Term) -> bool) -> usize {
        self.sets.iter().flat_map(|set| &set.terms).filter(|term| is_of_kind(term)).count()
    }

    /// The most interactions that any fold has.
    pub fn interactions(&self) -> usize {
        self.sets.iter().map(|set| set.terms.iter().filter(|term| term.is_table()).count()).max().unwrap_or(0)
    }
}
