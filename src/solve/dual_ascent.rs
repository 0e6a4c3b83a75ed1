//! Dual coordinate ascent under an L2 penalty: one row at a time, each to its best duals.
//! It needs few passes when rows are nearly orthogonal, as they are in wide sparse data.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::fit::{Gap, Trace};
use super::loss::Dual;
use super::objective::Objective;
use super::problem::Problem;
use crate::error::Result;

/// After this many passes over the data it is not the right method, and a second-order one takes over.
const PATIENCE: f64 = 300.0;

pub struct DualAscent<'a> {
    objective: Objective<'a>,
    dual: &'a dyn Dual,
    /// Always `−Xᵀ (share · duals) / l2`.
    pub weights: Vec<f32>,
    /// For every row of the design.
    pub duals: Vec<f32>,
    /// As of the last review.
    pub scores: Vec<f32>,
    /// Each example's squared norm.
    norms: Vec<f32>,
    /// The bias acts as a feature of this squared size, whose penalty is re-centred after every epoch.
    bias_norm: f32,
    /// The part of the biases that the duals account for.
    bias_pull: Vec<f32>,
}

impl<'a> DualAscent<'a> {
    pub fn new(objective: Objective<'a>, dual: &'a dyn Dual) -> Self {
        let problem @ Problem { design, examples, .. } = objective.problem;
        let norms: Vec<f32> = examples.rows.par_iter().with_min_len(256).map(|&row| design.squared_norm(row)).collect();
        let typical = norms.iter().sum::<f32>() / norms.len() as f32;
        Self {
            objective,
            dual,
            weights: vec![0.0; problem.parameters()],
            duals: vec![0.0; design.rows() * problem.outputs()],
            scores: Vec::new(),
            norms,
            bias_norm: if design.has_bias() { 0.02 * typical.max(1e-6) } else { 0.0 },
            bias_pull: vec![0.0; problem.parameters() - problem.penalised()],
        }
    }

    /// Returns the cost and, without a bias, the duality gap.
    pub fn run(&mut self, trace: &mut Trace) -> Result<(f64, Option<Gap>)> {
        let problem = self.objective.problem;
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(0);
        // Each active example, with how many visits in a row have left it unchanged.
        let mut active: Vec<(u32, u8)> = (0..problem.examples.len() as u32).map(|place| (place, 0)).collect();
        let (mut passes, mut next_check, mut cost, mut last_mismatch) = (0.0, 12.0, None, f64::NAN);
        loop {
            if !trace.is_exhausted() {
                active.shuffle(&mut random);
                passes += active.len().max(problem.examples.len() / 100) as f64 / problem.examples.len() as f64;
                let mismatch = self.epoch(&mut active)?;
                active.retain(|&(_, idle)| idle < 2);
                // The mismatch was met along the way, so half an epoch's fall of it has already happened.
                let left = mismatch * (mismatch / last_mismatch).min(1.0).sqrt();
                last_mismatch = mismatch;
                // At the optimum of most problems the penalty is a good part of the cost.
                let scale = cost.unwrap_or_else(|| 3.0 * problem.penalty.value(&self.weights[..problem.penalised()]));
                if left > trace.allowed(scale) && passes < next_check {
                    continue;
                }
            }
            let (found, mismatch) = self.review(&mut active)?;
            let gap = Gap::above(Some(found - mismatch), found);
            if !trace.is_exhausted() {
                trace.record(found, Some(gap));
            }
            let margin = if problem.design.has_bias() { 0.5 } else { 1.0 };
            if gap.size <= margin * trace.allowed(found) || passes > PATIENCE || trace.is_exhausted() {
                return Ok((found, (!problem.design.has_bias()).then_some(gap)));
            }
            (cost, next_check) = (Some(found), passes + 8.0);
        }
    }

    /// Visits each active example once, and returns their share of the duality gap as it was found.
    fn epoch(&mut self, active: &mut [(u32, u8)]) -> Result<f64> {
        let problem @ Problem { design, examples, penalty, .. } = self.objective.problem;
        let (outputs, penalised) = (problem.outputs(), problem.penalised());
        let reach = (1.0 / (examples.total_weight() * penalty.l2)) as f32;
        let (mut scores, mut changes, mut mismatch) = (vec![0.0; outputs], vec![0.0; outputs], 0.0);
        // The mismatch only decides when to review, so a sample will do.
        let stride = (active.len() / 3000).max(1);
        for visit in 0..active.len() {
            if visit % 256 == 0 {
                self.objective.control.proceed()?;
            }
            let next = active.get(visit + 1).map(|&(next, _)| examples.rows[next as usize]);
            let (place, idle) = (active[visit].0 as usize, &mut active[visit].1);
            let (row, label, reach) = (examples.rows[place], examples.labels[place], reach * examples.weights[place]);
            design.scores_ahead(&[row], outputs, &self.weights, &mut scores, next.as_slice());
            let duals = &mut self.duals[row as usize * outputs..][..outputs];
            if visit % stride == 0 {
                mismatch +=
                    stride as f64 * f64::from(examples.weights[place] * self.dual.mismatch(label, &scores, duals));
            }
            changes.copy_from_slice(duals);
            self.dual.ascend(label, &scores, (reach * (self.norms[place] + self.bias_norm)).max(1e-20), duals);
            changes.iter_mut().zip(&*duals).for_each(|(before, after)| *before = (*before - after) * reach);
            if changes.iter().all(|&change| change == 0.0) {
                *idle += 1;
                continue;
            }
            *idle = 0;
            design.add_gradient(&[row], outputs, &changes, &mut self.weights, &[]);
            for ((bias, pull), change) in self.weights[penalised..].iter_mut().zip(&mut self.bias_pull).zip(&changes) {
                *bias += (self.bias_norm - 1.0) * change;
                *pull += self.bias_norm * change;
            }
        }
        self.weights[penalised..].iter_mut().zip(&self.bias_pull).for_each(|(bias, pull)| *bias += pull);
        Ok(mismatch / examples.total_weight())
    }

    /// Scores every example, wakes those whose duals are off, and returns the cost and the mean mismatch.
    fn review(&mut self, active: &mut Vec<(u32, u8)>) -> Result<(f64, f64)> {
        let problem @ Problem { examples, .. } = self.objective.problem;
        let outputs = problem.outputs();
        let scores = self.objective.scores(&self.weights)?;
        let mut awake = vec![false; examples.len()];
        active.iter().for_each(|&(place, _)| awake[place as usize] = true);
        let of_example = |(place, scores): (usize, &[f32])| {
            self.dual.mismatch(
                examples.labels[place],
                scores,
                &self.duals[examples.rows[place] as usize * outputs..][..outputs],
            )
        };
        let mismatches: Vec<f32> =
            scores.par_chunks_exact(outputs).enumerate().with_min_len(1024).map(of_example).collect();
        let total = crate::linalg::vector::dot(&mismatches, &examples.weights);
        for (place, mismatch) in mismatches.into_iter().enumerate() {
            if mismatch > 0.0 && !awake[place] {
                active.push((place as u32, 0));
            }
        }
        let cost = self.objective.mean_loss(problem.loss, &scores)
            + problem.penalty.value(&self.weights[..problem.penalised()]);
        self.scores = scores;
        Ok((cost, total / examples.total_weight()))
    }
}
