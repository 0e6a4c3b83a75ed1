//! Curves, interactions, and a scale for each column: what makes a linear model as accurate as boosted trees.
//!
//! The L2 penalty is a Gaussian prior on the weights, and a term's scale is its standard deviation. So each scale is set
//! by the *evidence*, which is the likelihood of the training rows with the weights integrated out. `scales` does that
//! for the terms that a fit has, and `bends` and `interactions` for those that it could have. They see the target, so
//! every fold runs them on its own training rows. The `shapes` that the terms are made of do not see it, and are shared.

mod axis;
mod bends;
mod curve;
mod evidence;
mod functions;
mod interactions;
mod scales;
mod shapes;

use std::ops::Range;

use indexmap::IndexMap;
use ndarray::Array2;
use rayon::prelude::*;

pub use self::curve::steps;
pub use self::shapes::Shapes;
use super::candidate::Candidate;
use super::feature_set::FeatureSet;
use super::fit::TrainingContext;
use super::plan::{MAX_FOUND_MONOTONE_WEIGHTS, Term, TermKind};
use super::validate::Validated;
use crate::error::Result;
use crate::solve::{Derivatives, Examples, Penalty, Problem};

/// What a round does, besides setting the scales of the terms that are there.
#[derive(Clone, Copy)]
pub enum Round {
    Rescale,
    AddCurves,
    /// It adds at most this many.
    AddInteractions(usize),
}

/// One fold's fit under a likelihood, with what the evidence for its terms is worked out from.
struct FoldFit<'f> {
    set: &'f FeatureSet,
    examples: &'f Examples,
    weights: &'f Array2<f32>,
    derivatives: Derivatives,
    strength: f64,
    /// How many rows of equal weight would tell as much as the examples do.
    effective_rows: f64,
}

impl FoldFit<'_> {
    /// The scale at which a term's effect has this prior standard deviation.
    fn scale_for(&self, deviation: f64) -> f64 {
        deviation * (self.strength * self.effective_rows).sqrt()
    }

    /// Under uneven row weights, the slopes' noise is not what their curvature says. Multiplying both by this makes up for it.
    fn derivative_factor(&self) -> f32 {
        (self.effective_rows / self.examples.total_weight()) as f32
    }

    /// The weights of some columns, and their entries on the diagonal of the Hessian.
    fn weights_and_curvatures(&self, columns: Range<usize>) -> (&[f32], &[f32]) {
        let entries = columns.start * self.weights.ncols()..columns.end * self.weights.ncols();
        let [weights, curvatures] =
            [self.weights, &self.derivatives.diagonal].map(|all| all.as_slice().expect("standard layout"));
        (&weights[entries.clone()], &curvatures[entries])
    }
}

/// How many times as noisy the weighted `slopes` are as those of equal rows would be. It goes by the slopes rather than
/// by the weights alone, since weights that follow the class can make them less noisy.
fn dispersion(examples: &Examples, slopes: &[f32]) -> f64 {
    let rows = slopes.chunks_exact(slopes.len() / examples.len()).zip(&examples.weights);
    let (mut weighted, mut plain) = (0.0, 0.0);
    for (slopes, &weight) in rows.filter(|(_, weight)| **weight > 0.0) {
        let squares: f64 = slopes.iter().map(|&slope| f64::from(slope).powi(2)).sum();
        weighted += squares;
        plain += squares / f64::from(weight);
    }
    if plain > 0.0 { weighted / plain } else { 1.0 }
}

/// The candidate that follows from one which has been `fitted` under a likelihood and L2.
pub fn next_candidate<'f>(
    context: TrainingContext,
    candidate: &Candidate<'f>,
    fitted: &Validated,
    round: Round,
) -> Result<Candidate<'f>> {
    let loss = context.loss(fitted.setting.loss);
    // These are fitted before the folds start, so that no two folds fit the same.
    let curves = if let Round::AddCurves = round { Some(context.curves()?) } else { None };
    if let Round::AddInteractions(_) = round {
        interactions::fit_axes(context, &candidate.sets[0])?;
    }
    let terms_of_fold = |index: usize| {
        let set = &candidate.sets[index];
        let examples = &*context.for_solver(&candidate.folds.folds[index].training, loss.outputs());
        let problem = Problem { design: &set.design, examples, loss: &*loss, penalty: Penalty::default() };
        let weights = &fitted.weights[index];
        let derivatives = Derivatives::at(problem, weights.view(), context.control)?;
        let effective_rows = examples.total_weight() / dispersion(examples, &derivatives.slopes);
        let fit = FoldFit { set, examples, weights, derivatives, strength: fitted.setting.strength, effective_rows };
        let mut terms = scales::updated(context, &fit);
        terms.extend(curves.into_iter().flat_map(|curves| bends::curve_terms(context, &fit, curves)));
        if let Round::AddInteractions(count) = round {
            let room = context.plan.terms.max_interactions - terms.iter().filter(|term| term.is_table()).count();
            terms.extend(interactions::best(context, &fit, count.min(room))?);
            limit_monotone_tables(context, &mut terms);
        }
        Ok(terms)
    };
    let mut terms: Vec<Vec<Term>> =
        (0..candidate.sets.len()).into_par_iter().map(terms_of_fold).collect::<Result<_>>()?;
    // What most folds see no sign of is chance in the others.
    for is_of_kind in [Term::is_curve, Term::is_table] {
        if 2 * terms.iter().filter(|own| own.iter().any(is_of_kind)).count() < terms.len() {
            terms.iter_mut().for_each(|own| own.retain(|term| !is_of_kind(term)));
        }
    }
    candidate.with_terms(terms, context)
}

/// The terms for a fit on all rows. Each gets the mean of the prior variances that the folds gave it, so an interaction
/// that only some folds found is held closer to zero. The interactions come last, the largest first.
pub fn consensus(context: TrainingContext, candidate: &Candidate) -> Vec<Term> {
    if !context.plan.terms.searches {
        return context.plan.terms.given.clone();
    }
    let mut variances = IndexMap::<&TermKind, f64>::new();
    for (set, fold) in candidate.sets.iter().zip(&candidate.folds.folds) {
        // The same strength on more rows is a narrower prior.
        let widening = context.plan.target.examples.len() as f64 / fold.training.len() as f64;
        for term in &set.terms {
            *variances.entry(&term.kind).or_default() +=
                term.scale * term.scale * widening / candidate.sets.len() as f64;
        }
    }
    let term = |(kind, variance): (&TermKind, f64)| Term { kind: kind.clone(), scale: rounded(variance.sqrt()) };
    let (mut tables, mut terms): (Vec<Term>, Vec<Term>) = variances.into_iter().map(term).partition(Term::is_table);
    tables.sort_by(|a, b| b.scale.total_cmp(&a.scale));
    limit_monotone_tables(context, &mut tables);
    tables.truncate(context.plan.terms.max_interactions);
    terms.extend(tables);
    terms
}

/// Drops the monotone tables that there is no room for, after those that come before them.
fn limit_monotone_tables(context: TrainingContext, terms: &mut Vec<Term>) {
    let mut room = MAX_FOUND_MONOTONE_WEIGHTS;
    terms.retain(|term| {
        let TermKind::Table(variables) = &term.kind else { return true };
        // The search has fitted these axes, so nothing can fail here.
        let bases = context.table_axes(variables).ok().flatten().and_then(|axes| context.monotone_bases(&axes));
        let weights = bases.map_or(0, |bases| bases.iter().map(|basis| basis.functions()).product());
        room.checked_sub(weights).map(|left| room = left).is_some()
    });
}

/// A scale is shown in the model's spec, where three digits are plenty.
fn rounded(scale: f64) -> f64 {
    format!("{scale:.2e}").parse().unwrap_or(scale)
}
