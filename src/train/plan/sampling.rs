//! Whether a job has so many rows that it searches on a sample, and the plan for such a sample.

use std::sync::Arc;

use super::Plan;
use super::target::Target;
use super::validation::{HOLDOUT_FRACTION, Scheme};
use crate::memory;
use crate::solve::Examples;
use crate::spec::{SolverKind, Spec, ValidationMethod};
use crate::table::Table;
use crate::train::split::NEVER_HELD_OUT;

/// A job with more rows than this searches on a sample of `FIRST_ROWS`. If that shows interactions, which take more rows
/// to find, it searches again on this many.
const LARGE_ROWS: usize = 500_000;
const FIRST_ROWS: usize = 100_000;
/// A sample grows, up to so many rows, until it has this many outside the commonest class.
const MAX_ROWS: usize = 2_000_000;
const MIN_MINORITY_ROWS: usize = 5000;
/// It has at least this many rows of each class that has them.
const MIN_CLASS_ROWS: usize = 20;
/// The final model is validated on this many times the rows of the first sample. More would hardly move its figures.
const HELD_OUT_FACTOR: usize = 2;

/// The rows of the samples that a job searches on.
#[derive(Clone, Copy)]
pub struct Sampling {
    pub first_rows: usize,
    pub most_rows: usize,
}

impl Sampling {
    /// An L2 penalty stands for a prior, which holds for any number of rows. No such rule carries L1 over from a sample.
    pub(super) fn of(spec: &Spec, target: &Target) -> Option<Self> {
        let rows = target.examples.len();
        let is_validated =
            spec.validation.as_ref().is_none_or(|validation| validation.method() != ValidationMethod::None);
        if rows <= LARGE_ROWS || !spec.is_default_job() || spec.l1_ratios() != [0.0] || !is_validated {
            return None;
        }
        let minority = rows - target.rows_by_class().into_iter().max().unwrap_or(0);
        let first_rows = (rows * MIN_MINORITY_ROWS / minority).clamp(FIRST_ROWS, MAX_ROWS);
        (2 * first_rows <= rows).then_some(Self { first_rows, most_rows: first_rows.max(LARGE_ROWS) })
    }

    /// The share of so many `rows` to hold out, with two digits.
    pub(super) fn holdout_fraction(self, rows: usize) -> f64 {
        let share = (HELD_OUT_FACTOR * self.first_rows) as f64 / rows as f64;
        format!("{share:.1e}").parse().unwrap_or(share).min(HOLDOUT_FRACTION)
    }
}

impl<'a> Plan<'a> {
    /// The indices of about `count` examples, in ascending order and evenly spread within each class. Where the rows that
    /// are held out have been settled, a fifth of the sample is from those.
    pub(in crate::train) fn sample_indices(&self, count: usize) -> Vec<usize> {
        let examples = &self.target.examples;
        let sole_fold = match &self.validation.scheme {
            Scheme::Grouped(folds) | Scheme::Latest(folds) if self.validation.folds() == 1 => Some(folds),
            _ => None,
        };
        let side = |index: usize| usize::from(sole_fold.is_some_and(|folds| folds[index] != NEVER_HELD_OUT));
        let mut sizes = vec![[0usize; 2]; self.target.classes.len()];
        (0..examples.len()).for_each(|index| sizes[examples.labels[index] as usize][side(index)] += 1);
        let shares = if sole_fold.is_some() { [1.0 - HOLDOUT_FRACTION, HOLDOUT_FRACTION] } else { [1.0, 0.0] };
        let rates =
            [0, 1].map(|side| shares[side] * count as f64 / sizes.iter().map(|own| own[side]).sum::<usize>() as f64);

        let mut strata: Vec<_> = sizes.iter().map(|own| [0, 1].map(|side| draws(own[side], rates[side]))).collect();
        let is_drawn = |&index: &usize| strata[examples.labels[index] as usize][side(index)].next() == Some(true);
        memory::collect((0..examples.len()).filter(is_drawn))
    }

    /// This plan for a `table` that holds only the examples at `indices`.
    pub(in crate::train) fn on_sample<'s>(&self, table: &'s Table, indices: &[usize]) -> Plan<'s>
    where
        'a: 's,
    {
        let Examples { labels, weights, .. } = self.target.examples.select(indices.iter().copied());
        let examples =
            Examples::new(memory::collect(0..indices.len() as u32), memory::cloned(&labels), memory::cloned(&weights));
        let (classes, class_weights) = (self.target.classes.clone(), self.target.class_weights.clone());
        let target = Arc::new(Target { examples, classes, class_weights, ..*self.target });
        let mut plan: Plan<'s> = Plan { table, target, sampling: None, ..self.clone() };
        plan.solver.kind = SolverKind::Auto;
        match &mut plan.validation.scheme {
            Scheme::Random { shares } if shares.len() == 1 => shares[0] = HOLDOUT_FRACTION,
            Scheme::None | Scheme::Random { .. } => {}
            Scheme::Grouped(folds) | Scheme::Latest(folds) => {
                *folds = memory::collect(indices.iter().map(|&index| folds[index]))
            }
            Scheme::Table { examples, .. } => {
                let left_out = (self.table.rows() - table.rows()) as u32;
                examples.rows = memory::collect(examples.rows.iter().map(|row| row - left_out)).into();
            }
        }
        plan
    }
}

/// Says of each member of a stratum in turn whether it is in the sample.
fn draws(size: usize, rate: f64) -> impl Iterator<Item = bool> {
    let mut drawn = Examples::even_sample(size, ((size as f64 * rate) as usize).max(MIN_CLASS_ROWS)).peekable();
    (0..size).map(move |member| drawn.next_if_eq(&member).is_some())
}
