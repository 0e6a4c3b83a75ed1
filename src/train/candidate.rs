//! Candidate sets of features. A candidate is a list of groups, and candidates that have a group in common share its block.

use std::sync::Arc;

use ndarray::{Array2, s};
use rayon::prelude::*;

use super::fit::TrainingContext;
use super::folds::Folds;
use crate::error::Result;
use crate::features::{Encoder, FeatureBlock, Interval, Number};
use crate::limits::within;
use crate::linalg::Design;
use crate::solve::Examples;

/// Features that are added to a candidate, or left out of it, together.
///
/// A group that depends on which rows are held out is fitted again on each fold's training rows, so that the held-out
/// rows are as new to it as to the solver. Only trends are of that kind. An encoder that looked at the target would have
/// to be too, as a variant of its own.
#[derive(Clone)]
pub enum FeatureGroup<'a> {
    /// These were fitted once, and are the same in every fold.
    Shared(Arc<FeatureBlock<'a>>),
    /// The trends of times, which stop at the first and the last of the training rows.
    Trends(Vec<Number>),
}

impl<'a> FeatureGroup<'a> {
    fn fit(&self, context: TrainingContext<'a>, training: &Examples) -> Result<Arc<FeatureBlock<'a>>> {
        match self {
            Self::Shared(block) => Ok(block.clone()),
            Self::Trends(trends) => {
                let stop_at_training_rows = |trend: &Number| {
                    let times = context.prepared.numbers_of(trend.input, &training.rows);
                    let seen = times.into_iter().fold(Interval::EMPTY, Interval::including);
                    let narrow =
                        |bounds: Interval| Interval { low: bounds.clip(seen.low), high: bounds.clip(seen.high) };
                    Encoder::Number(Number { bounds: trend.bounds.map(narrow), ..trend.clone() })
                };
                let encoders = trends.iter().map(stop_at_training_rows).collect();
                Ok(Arc::new(FeatureBlock::encode(encoders, &context.prepared.frame, context.control)?.remove(0)))
            }
        }
    }
}

/// A candidate's groups as they were fitted on some rows: a block for each, and the design matrix of all.
pub struct FeatureSet<'a> {
    pub blocks: Vec<Arc<FeatureBlock<'a>>>,
    pub design: Design<'a>,
}

impl<'a> FeatureSet<'a> {
    pub fn fit(groups: &[FeatureGroup<'a>], context: TrainingContext<'a>, training: &Examples) -> Result<Self> {
        Self::extend(Vec::new(), groups, context, training)
    }

    fn extend(
        mut blocks: Vec<Arc<FeatureBlock<'a>>>,
        groups: &[FeatureGroup<'a>],
        context: TrainingContext<'a>,
        training: &Examples,
    ) -> Result<Self> {
        for group in groups {
            blocks.push(group.fit(context, training)?);
        }
        let plan = context.plan;
        let matrices = blocks.iter().map(|block| block.matrix.clone()).collect();
        let design = Design::shared(matrices, context.prepared.frame.rows(), plan.features.scaling.has_bias);
        within!(plan.limits, max_weights, design.features() * plan.target.outputs(), "weights");
        Ok(Self { blocks, design })
    }

    pub fn encoders(&self) -> impl Iterator<Item = &Encoder> {
        self.blocks.iter().flat_map(|block| &block.encoders)
    }

    /// Pads the weights of a candidate that this one extends with zeros for the features that it adds.
    pub fn pad(&self, weights: &Array2<f32>) -> Array2<f32> {
        let known = weights.nrows() - usize::from(self.design.has_bias());
        let mut padded = Array2::zeros((self.design.columns(), weights.ncols()));
        padded.slice_mut(s![..known, ..]).assign(&weights.slice(s![..known, ..]));
        padded.slice_mut(s![self.design.features().., ..]).assign(&weights.slice(s![known.., ..]));
        padded
    }
}

/// A list of groups, fitted in each fold.
pub struct Candidate<'a, 'f> {
    pub groups: Vec<FeatureGroup<'a>>,
    pub folds: &'f Folds,
    /// The features of each fold.
    pub sets: Vec<FeatureSet<'a>>,
}

impl<'a, 'f> Candidate<'a, 'f> {
    pub fn new(groups: &[FeatureGroup<'a>], folds: &'f Folds, context: TrainingContext<'a>) -> Result<Self> {
        let sets = folds.folds.par_iter().map(|fold| FeatureSet::fit(groups, context, &fold.training));
        Ok(Self { groups: groups.to_vec(), folds, sets: sets.collect::<Result<_>>()? })
    }

    /// This candidate with more groups after its own, which are not fitted again.
    pub fn extended(&self, more: &[FeatureGroup<'a>], context: TrainingContext<'a>) -> Result<Self> {
        let sets = self.sets.par_iter().zip(&self.folds.folds);
        let sets = sets.map(|(set, fold)| FeatureSet::extend(set.blocks.clone(), more, context, &fold.training));
        Ok(Self { groups: [&self.groups[..], more].concat(), folds: self.folds, sets: sets.collect::<Result<_>>()? })
    }

    /// Pads each fold's weights, from a candidate that this one extends.
    pub fn pad(&self, weights: &[Array2<f32>]) -> Vec<Array2<f32>> {
        self.sets.iter().zip(weights).map(|(set, weights)| set.pad(weights)).collect()
    }
}
