//! Sets each term's scale by MacKay's update for the evidence, with the Hessian taken as diagonal.
//!
//! A weight counts as *determined* by the share that the data has in its curvature. A term's new prior variance is the
//! sum of its squared weights over the sum of those shares. A term with few weights says little about its own variance,
//! so it is drawn towards that of the other terms of its kind.

use std::mem::discriminant;
use std::ops::Range;

use hashbrown::HashMap;
use indexmap::IndexMap;

use super::FoldFit;
use super::evidence::free_share;
use crate::linalg::math::ln_1p;
use crate::linalg::vector;
use crate::train::fit::TrainingContext;
use crate::train::plan::{Term, TermKind};

/// The other terms of its kind count for as much as this many of a term's own determined weights.
const COLUMN_PRIOR_WEIGHTS: f64 = 1.0;
const DETAIL_PRIOR_WEIGHTS: f64 = 0.5;
/// A curve or a table overlaps with other terms, which a diagonal Hessian does not see. So its weights are less
/// determined than they seem, and its variance is raised by this factor.
const OVERLAP: f64 = 1.5;
/// Spikes with no evidence are dropped only if the data determines at most this many. More overlap with their curve, which
/// hides their evidence.
const NEGLIGIBLE_SPIKES: f64 = 5.0;
/// A term keeps this much of a scale, so that a later round can revive it.
const MIN_SCALE: f64 = 1e-6;

/// What a fit says about the size of some weights.
#[derive(Clone, Copy, Default)]
struct Spread {
    /// The sum of their squares, in units in which it estimates `determined · scale²`.
    squares: f64,
    determined: f64,
    /// What the weights add to the logarithm of the evidence, at their present scale.
    gain: f64,
}

/// A weighted geometric mean, which a few large terms do not sway.
#[derive(Default)]
struct GeometricMean {
    logarithms: f64,
    weight: f64,
}

/// The fit's terms with their new scales. Every column that is a single value gets one too, if the plan says so.
pub(super) fn updated(context: TrainingContext, fit: &FoldFit) -> Vec<Term> {
    let has_scale = |kind: &TermKind| match *kind {
        TermKind::Plain(input) => context.plan.terms.rescales && context.is_single_value(input),
        _ => true,
    };
    let mut spreads = IndexMap::<&TermKind, Spread>::new();
    for (kind, columns) in fit.set.spans().filter(|(kind, _)| has_scale(kind)) {
        spreads.entry(kind).or_default().add(fit, columns);
    }
    let mut usual = HashMap::<_, GeometricMean>::new();
    for (kind, spread) in spreads.iter().filter(|(_, spread)| spread.squares > 0.0 && spread.determined > 0.0) {
        let mean = usual.entry(discriminant(*kind)).or_default();
        let weight = spread.determined / (spread.determined + 1.0);
        mean.logarithms += weight * (spread.squares / spread.determined).ln();
        mean.weight += weight;
    }
    let term = |(kind, own): (&TermKind, Spread)| {
        let usual = usual.get(&discriminant(kind)).map_or(0.0, |mean| (mean.logarithms / mean.weight).exp());
        let (prior_weights, overlap) = match kind {
            TermKind::Plain(_) => (COLUMN_PRIOR_WEIGHTS, 1.0),
            TermKind::Curve(_) => (COLUMN_PRIOR_WEIGHTS, OVERLAP),
            TermKind::Spikes(_) => (DETAIL_PRIOR_WEIGHTS, 1.0),
            TermKind::Table(_) => (DETAIL_PRIOR_WEIGHTS, OVERLAP),
        };
        let variance = overlap * (own.squares + prior_weights * usual) / (own.determined + prior_weights);
        Term { kind: kind.clone(), scale: variance.sqrt().max(MIN_SCALE) }
    };
    // Spikes that the data does not call for would only roughen a curve.
    let is_kept = |(kind, own): &(&TermKind, Spread)| {
        !matches!(kind, TermKind::Spikes(_)) || own.gain > 0.0 || own.determined > NEGLIGIBLE_SPIKES
    };
    spreads.into_iter().filter(is_kept).map(term).collect()
}

impl Spread {
    /// Takes in some columns of one term, which have the same scale.
    fn add(&mut self, fit: &FoldFit, columns: Range<usize>) {
        let scale = f64::from(fit.set.design.scale(columns.start));
        let share = free_share(fit.weights.ncols());
        let (weights, curvatures) = fit.weights_and_curvatures(columns);
        self.squares += scale * scale * vector::dot(weights, weights) * fit.strength * fit.effective_rows;
        let penalty = (share * fit.strength) as f32;
        self.determined += share * vector::sum(curvatures, curvatures, |own, _| (own / (own + penalty)).into());
        let rows = fit.effective_rows as f32;
        let gain = |weight: f32, own: f32| {
            rows * weight * weight * (own + penalty) / share as f32 - share as f32 * ln_1p(own / penalty)
        };
        self.gain += vector::sum(weights, curvatures, |weight, own| gain(weight, own).into()) / 2.0;
    }
}
