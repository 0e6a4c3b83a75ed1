//! A problem's cost and gradient, in one fused pass over its rows. Every solver evaluates through an [`Objective`].
//! The derivatives of the loss by a row's scores are called its *slopes*, and the gradient is `Xᵀ slopes`.

use std::ops::Range;

use super::loss::Loss;
use super::problem::Problem;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Sweep, TILE_ROWS, vector, vectorised};
use crate::memory;

/// Flat weights, with what a pass found there.
#[derive(Clone, Default)]
pub struct Point {
    pub weights: Vec<f32>,
    /// The gradient of the loss and the L2 penalty. L1 has none, so solvers handle it themselves.
    pub gradient: Vec<f32>,
    /// The scores lie one example after another.
    pub scores: Vec<f32>,
    pub loss: f64,
    pub penalty: f64,
}

impl Point {
    pub fn at(weights: Vec<f32>) -> Self {
        Self { weights, ..Self::default() }
    }

    pub fn cost(&self) -> f64 {
        self.loss + self.penalty
    }
}

pub struct Objective<'a> {
    pub problem: Problem<'a>,
    pub control: &'a Control,
    pub(super) sweep: Sweep,
}

impl<'a> Objective<'a> {
    pub fn new(problem: Problem<'a>, control: &'a Control) -> Self {
        Self { problem, control, sweep: Sweep::new(problem.design, problem.examples.len(), problem.outputs()) }
    }

    /// Fills in `point` from its weights.
    pub fn evaluate(&mut self, point: &mut Point) -> Result<()> {
        let problem @ Problem { design, examples, loss, penalty } = self.problem;
        let control = self.control;
        let outputs = problem.outputs();
        let penalised = problem.penalised();
        let Point { weights, gradient, scores, .. } = point;
        let is_at_origin = weights[..penalised].iter().all(|&weight| weight == 0.0);
        ensure_length(gradient, weights.len());
        ensure_length(scores, examples.len() * outputs);
        let share = 1.0 / examples.total_weight();
        let stored = design.stored();
        let folded = design.fold(weights, outputs);
        let tile = |range: Range<usize>, scores: &mut [f32], scratch: &mut Vec<f32>, sums: &mut [f32]| {
            if control.is_cancelled() {
                return 0.0;
            }
            let rows = &examples.rows[range.clone()];
            match is_at_origin {
                true => stored.biases(outputs, &folded, scores),
                false => stored.scores(rows, outputs, &folded, scores),
            }
            let (total, slopes) = problem.weighted_slopes(loss, range.clone(), scores, scratch);
            let mut kept = [0; TILE_ROWS];
            let (rows, slopes) = without_zero_rows(rows, slopes, &mut kept);
            stored.add_gradient(rows, outputs, slopes, sums, examples.upcoming(&range));
            total
        };
        let total = design.unfold(gradient, outputs, false, |sums| self.sweep.accumulate(scores, sums, share, tile));
        if penalty.l2 > 0.0 && !is_at_origin {
            vector::add_scaled(&mut gradient[..penalised], penalty.l2, &weights[..penalised]);
        }
        point.loss = total * share;
        point.penalty = penalty.value(&point.weights[..penalised]);
        control.proceed()
    }

    /// The scores of every example at flat `weights`.
    pub fn scores(&self, weights: &[f32]) -> Result<Vec<f32>> {
        let Problem { design, examples, loss, .. } = self.problem;
        let mut scores = memory::filled(0.0, examples.len() * loss.outputs());
        let folded = design.fold(weights, loss.outputs());
        self.sweep.map(&mut scores, |range, scores, _| {
            if !self.control.is_cancelled() {
                design.stored().scores(&examples.rows[range], loss.outputs(), &folded, scores);
            }
            0.0
        });
        self.control.proceed().map(|()| scores)
    }

    /// The mean of `loss` at the given scores.
    pub fn mean_loss(&self, loss: &dyn Loss, scores: &[f32]) -> f64 {
        self.mean(|range, scratch| {
            let scores = &scores[self.problem.entries(&range)];
            self.problem.weighted_slopes(loss, range, scores, scratch).0
        })
    }

    /// Adds up `tile(range, scratch)` over all examples and divides by their weight.
    pub(super) fn mean(&self, tile: impl Fn(Range<usize>, &mut Vec<f32>) -> f64 + Sync) -> f64 {
        self.sweep.sum(tile) / self.problem.examples.total_weight()
    }
}

/// Gives `buffer` the length, with any contents. A fresh zeroed allocation is far cheaper than growing one.
pub(super) fn ensure_length(buffer: &mut Vec<f32>, length: usize) {
    if buffer.len() != length {
        *buffer = memory::filled(0.0, length);
    }
}

impl Problem<'_> {
    /// Where the examples at `range` lie in anything that has one entry an example and output.
    pub(super) fn entries(&self, range: &Range<usize>) -> Range<usize> {
        range.start * self.outputs()..range.end * self.outputs()
    }

    /// The weighted sum of `loss` over `range`, and its derivative by each of their `scores`.
    pub(super) fn weighted_slopes<'s>(
        &self,
        loss: &dyn Loss,
        range: Range<usize>,
        scores: &[f32],
        scratch: &'s mut Vec<f32>,
    ) -> (f64, &'s mut [f32]) {
        memory::resize(scratch, range.len() + scores.len(), 0.0);
        let (losses, slopes) = scratch.split_at_mut(range.len());
        let weights = &self.examples.weights[range.clone()];
        loss.evaluate(self.examples.tile(range, scores), losses, slopes);
        let total = vectorised(
            #[inline(always)]
            || {
                scale_rows(slopes, weights);
                vector::sum_chunk(losses, weights, |loss, weight| f64::from(loss) * f64::from(weight))
            },
        );
        (total, slopes)
    }
}

/// Multiplies each row's entries by its factor.
#[inline(always)]
pub(super) fn scale_rows(entries: &mut [f32], factors: &[f32]) {
    if entries.len() == factors.len() {
        return entries.iter_mut().zip(factors).for_each(|(entry, factor)| *entry *= factor);
    }
    for (entries, &factor) in entries.chunks_exact_mut(entries.len() / factors.len()).zip(factors) {
        if factor != 1.0 {
            entries.iter_mut().for_each(|entry| *entry *= factor);
        }
    }
}

/// Drops the rows whose entries are all zero, as most are under a hinge.
pub(super) fn without_zero_rows<'s>(
    rows: &'s [u32],
    entries: &'s mut [f32],
    kept: &'s mut [u32; TILE_ROWS],
) -> (&'s [u32], &'s [f32]) {
    if !entries.iter().fold(false, |any, &entry| any | (entry == 0.0)) {
        return (rows, entries);
    }
    let outputs = entries.len() / rows.len();
    let mut count = 0;
    for (index, &row) in rows.iter().enumerate() {
        let span = index * outputs..(index + 1) * outputs;
        if entries[span.clone()].iter().any(|&entry| entry != 0.0) {
            entries.copy_within(span, count * outputs);
            kept[count] = row;
            count += 1;
        }
    }
    (&kept[..count], &entries[..count * outputs])
}
