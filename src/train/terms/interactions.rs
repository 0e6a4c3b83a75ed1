//! Finds the interactions that a fit lacks most.
//!
//! For a pair of variables, the rows' slopes and curvatures are summed by cell, as a boosting library does, and then by
//! basis function. That gives the evidence for the pair's table without fitting it. Triples are judged the same way, but
//! only those that extend one of the strongest pairs.

use std::sync::Arc;

use hashbrown::HashMap;
use rayon::prelude::*;

use super::FoldFit;
use super::axis::TableAxis;
use super::evidence::{EvidenceGain, TermDerivatives};
use crate::error::Result;
use crate::features::{Aspect, Encoder};
use crate::linalg::{Basis, Direction, TensorProduct, vector};
use crate::memory;
use crate::train::feature_set::FeatureSet;
use crate::train::fit::TrainingContext;
use crate::train::plan::{Term, TermKind, TimePart, Variable};

/// Tables are judged on at most this many rows.
const SAMPLED_ROWS: usize = 100_000;
/// This many variables are always paired. More are for as long as the pairs times the rows stay within `SEARCH_WORK`,
/// where judging a pair counts as so many rows more.
const MIN_VARIABLES: usize = 40;
const SEARCH_WORK: usize = 10_000_000;
const PAIR_OVERHEAD_ROWS: usize = 5000;
/// Triples are tried that extend this many pairs.
const EXTENDED_PAIRS: usize = 3;
/// A table must gain this share of what chance gives the best of all that were tried. The bar is low, since a table with
/// little evidence gets a small scale and does little harm.
const MIN_GAIN_SHARE: f64 = 0.2;
/// The tables that are chosen are those that chance has flattered, so each starts with this share of its best variance.
const FIRST_VARIANCE_SHARE: f64 = 0.7;
/// The terms that are there already have taken up some of a new table's curvature, and leave about this share.
const CURVATURE_LEFT: f32 = 0.9;

/// Fits the axes that every fold is sure to use, if there are so few. Otherwise each is fitted when it is first needed.
pub(super) fn fit_axes(context: TrainingContext, set: &FeatureSet) -> Result<()> {
    let variables = Some(variables(context, set)).filter(|variables| variables.len() <= MIN_VARIABLES);
    let table_axes = if set.terms.iter().any(Term::is_table) { 3 } else { 2 };
    variables.unwrap_or_default().into_par_iter().try_for_each(|variable| context.axis(variable, table_axes).map(drop))
}

/// The numbers and categories that have features, and the calendar parts of times that do.
fn variables(context: TrainingContext, set: &FeatureSet) -> Vec<Variable> {
    let variable = |encoder: &Encoder| {
        let input = encoder.input();
        let part = match encoder {
            Encoder::Number(_) if context.plan.features.inputs[input].time.is_none() => None,
            Encoder::OneHot(one_hot) if one_hot.factors.len() == 1 => match one_hot.factors[0].aspect {
                Aspect::Level(_) => None,
                Aspect::Month => Some(TimePart::Month),
                Aspect::Weekday => Some(TimePart::Weekday),
                Aspect::Hour => Some(TimePart::Hour),
                Aspect::Range(_) => return None,
            },
            _ => return None,
        };
        Some(Variable { input, part })
    };
    set.encoders().filter_map(variable).collect()
}

/// A table that could be added.
struct Proposal {
    variables: Vec<Variable>,
    evidence: EvidenceGain,
}

/// Returns up to `count` new tables, with their first scales. A fit that has none yet gets some only if one of them is
/// clearly more than chance.
pub(super) fn best(context: TrainingContext, fit: &FoldFit, count: usize) -> Result<Vec<Term>> {
    let sample = Sample::new(fit);
    let sizes = effect_sizes(fit);
    let variables = leading_variables(variables(context, fit.set), &sizes, &sample);
    let pairs = strongest_pairs(&sizes);
    let fine = Grid::new(context, &variables, 2, &sample)?;
    let coarse = Grid::new(context, if pairs.is_empty() { &[] } else { &variables }, 3, &sample)?;
    let of_pairs = (0..fine.axes.len()).map(|first| (&fine, vec![first], first + 1));
    let of_triples = pairs.iter().filter_map(|pair| {
        Some((&coarse, pair.iter().map(|&variable| coarse.position(variable)).collect::<Option<_>>()?, 0))
    });
    let search = |(grid, anchor, first): (&Grid, Vec<usize>, usize)| {
        context.control.proceed().map(|()| grid.extensions(&anchor, first, &sample))
    };
    let found: Vec<_> =
        Vec::from_iter(of_pairs.chain(of_triples)).into_par_iter().map(search).collect::<Result<_>>()?;
    let mut proposals: Vec<Proposal> = found.into_iter().flatten().collect();

    let tried = proposals.len().max(2);
    if pairs.is_empty() && !proposals.iter().any(|proposal| proposal.evidence.is_significant(tried)) {
        return Ok(Vec::new());
    }
    proposals.retain(|proposal| proposal.evidence.gain > MIN_GAIN_SHARE * (tried as f64).ln());
    proposals.sort_by(|a, b| b.evidence.gain.total_cmp(&a.evidence.gain));
    let mut terms: Vec<Term> = Vec::new();
    for Proposal { variables, evidence } in proposals {
        let kind = TermKind::Table(variables);
        if terms.len() < count && !sizes.contains_key(&kind) && terms.iter().all(|term| term.kind != kind) {
            terms.push(Term { kind, scale: fit.scale_for((FIRST_VARIANCE_SHARE * evidence.variance).sqrt()) });
        }
    }
    Ok(terms)
}

type Sizes<'f> = HashMap<&'f TermKind, f64>;

/// About how much each term moves the scores: its weights' squares, each times its curvature.
fn effect_sizes<'f>(fit: &FoldFit<'f>) -> Sizes<'f> {
    let mut sizes = HashMap::new();
    for (kind, columns) in fit.set.spans() {
        let (weights, curvatures) = fit.weights_and_curvatures(columns);
        *sizes.entry(kind).or_default() +=
            vector::sum(weights, curvatures, |weight, curvature| (weight * weight * curvature).into());
    }
    sizes
}

/// The variables that do most on their own, as many as there is time to pair.
fn leading_variables(mut variables: Vec<Variable>, sizes: &Sizes, sample: &Sample) -> Vec<Variable> {
    let size = |variable: &Variable| -> f64 {
        [TermKind::Plain(variable.input), TermKind::Curve(variable.input)]
            .iter()
            .filter_map(|kind| sizes.get(kind))
            .sum()
    };
    variables.sort_by(|a, b| size(b).total_cmp(&size(a)));
    let pair_work = (sample.rows.len() + PAIR_OVERHEAD_ROWS) * sample.derivatives.len();
    variables.truncate((2 * SEARCH_WORK / pair_work).isqrt().max(MIN_VARIABLES));
    variables
}

fn strongest_pairs<'f>(sizes: &Sizes<'f>) -> Vec<&'f [Variable]> {
    let pair = |(&kind, &size): (&&'f TermKind, &f64)| match kind {
        TermKind::Table(variables) if variables.len() == 2 => Some((&variables[..], size)),
        _ => None,
    };
    let mut pairs: Vec<_> = sizes.iter().filter_map(pair).collect();
    pairs.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));
    pairs.into_iter().map(|(variables, _)| variables).take(EXTENDED_PAIRS).collect()
}

/// The rows that tables are judged on.
struct Sample {
    rows: Vec<u32>,
    /// For each output, each row's slope and curvature.
    derivatives: Vec<Vec<[f32; 2]>>,
}

impl Sample {
    fn new(fit: &FoldFit) -> Self {
        let outputs = fit.weights.ncols();
        let indices: Vec<usize> = fit.examples.sample_evenly(SAMPLED_ROWS).collect();
        let factor = fit.derivative_factor();
        // The first tables must be more than chance, which is only tested fairly with all of the curvature.
        let left = if fit.set.terms.iter().any(Term::is_table) { CURVATURE_LEFT } else { 1.0 };
        let of_output = |output: usize| {
            let entries = indices.iter().map(|index| index * outputs + output);
            entries
                .map(|at| [factor * fit.derivatives.slopes[at], left * factor * fit.derivatives.curvatures[at]])
                .collect()
        };
        Self {
            rows: indices.iter().map(|&index| fit.examples.rows[index]).collect(),
            derivatives: (0..outputs).map(of_output).collect(),
        }
    }
}

/// The sample's cells on several axes.
struct Grid {
    variables: Vec<Variable>,
    axes: Vec<Arc<TableAxis>>,
    /// Each axis has a slot for each of its cells, and one for rows in none. These are its first, and then the total.
    starts: Vec<usize>,
    /// Each row's slot on each axis, one row after another.
    slots: Vec<u16>,
}

impl Grid {
    fn new(context: TrainingContext, variables: &[Variable], table_axes: usize, sample: &Sample) -> Result<Self> {
        let with_axis =
            |&variable: &Variable| Some(context.axis(variable, table_axes).transpose()?.map(|axis| (variable, axis)));
        let (variables, axes): (Vec<_>, Vec<_>) = variables.par_iter().filter_map(with_axis).collect::<Result<_>>()?;
        let mut starts = vec![0];
        let mut slots = memory::filled(0, sample.rows.len() * axes.len());
        for (index, axis) in axes.iter().enumerate() {
            for (slot, &row) in slots[index..].iter_mut().step_by(axes.len()).zip(&sample.rows) {
                *slot = starts[index] as u16 + u16::from(axis.cells[row as usize]);
            }
            starts.push(starts[index] + axis.states.len() + 1);
        }
        Ok(Self { variables, axes, starts, slots })
    }

    fn position(&self, variable: Variable) -> Option<usize> {
        self.variables.iter().position(|&own| own == variable)
    }

    /// Judges the tables that add one axis, from the `first` on, to those of the `anchor`.
    fn extensions(&self, anchor: &[usize], first: usize, sample: &Sample) -> Vec<Proposal> {
        let others: Vec<usize> = (first..self.axes.len()).filter(|other| !anchor.contains(other)).collect();
        let total_slots = self.starts[self.axes.len()];
        let mut sums_by_weight = vec![TermDerivatives::default(); others.len()];
        let mut product = TensorProduct::default();
        let mut cells = Vec::new();
        for derivatives in sample.derivatives.iter().filter(|_| !others.is_empty()) {
            let histogram = self.histogram(anchor, first, derivatives);
            for (&other, sums_by_weight) in others.iter().zip(&mut sums_by_weight) {
                let bases: Vec<&Arc<Basis>> =
                    anchor.iter().chain([&other]).map(|&axis| &self.axes[axis].basis).collect();
                let own = self.starts[other]..self.starts[other + 1] - 1;
                let parts = [
                    (&mut sums_by_weight.slopes, Direction::ToFunctions),
                    (&mut sums_by_weight.curvatures, Direction::ToSquares),
                ];
                for (part, (sums, direction)) in parts.into_iter().enumerate() {
                    cells.clear();
                    for line in histogram.chunks_exact(total_slots) {
                        cells.extend(line[own.clone()].iter().map(|sums| sums[part]));
                    }
                    sums.extend_from_slice(product.apply(&bases, direction, &cells, 1));
                }
            }
        }
        let propose = |(other, sums_by_weight): (usize, TermDerivatives)| {
            let mut variables: Vec<Variable> =
                anchor.iter().chain([&other]).map(|&axis| self.variables[axis]).collect();
            variables.sort_unstable();
            Proposal { variables, evidence: sums_by_weight.evidence(sample.derivatives.len(), 0.0) }
        };
        others.into_iter().zip(sums_by_weight).map(propose).collect()
    }

    /// Sums the derivatives by the anchor's cell, and within that by slot, for the axes from the `first` on.
    fn histogram(&self, anchor: &[usize], first: usize, derivatives: &[[f32; 2]]) -> Vec<[f32; 2]> {
        let total_slots = self.starts[self.axes.len()];
        let rows = || self.slots.chunks_exact(self.axes.len());
        let mut lines = vec![0u32; derivatives.len()];
        let mut cells = 1;
        for &axis in anchor {
            let length = self.axes[axis].states.len() as u32;
            for (line, slots) in lines.iter_mut().zip(rows()) {
                let cell = u32::from(slots[axis]) - self.starts[axis] as u32;
                *line = if cell < length { line.saturating_mul(length).saturating_add(cell) } else { u32::MAX };
            }
            cells *= length as usize;
        }
        let mut histogram = memory::filled([0.0; 2], cells * total_slots);
        for ((slots, &[slope, curvature]), line) in rows().zip(derivatives).zip(lines) {
            let Some(line) = histogram.get_mut(line as usize * total_slots..) else { continue };
            for &slot in &slots[first..] {
                let sums = &mut line[usize::from(slot)];
                *sums = [sums[0] + slope, sums[1] + curvature];
            }
        }
        histogram
    }
}
