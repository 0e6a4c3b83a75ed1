//! Preconditioned L-BFGS, for smooth losses without L1.
//!
//! Plain L-BFGS corrects a multiple of the identity with the last few steps and their changes of gradient. This one
//! corrects a [`Preconditioner`], which is an estimate of the true inverse Hessian, so that correlated columns do not
//! slow it. The Hessian changes as the scores move. A few rows are watched for that drift, and the preconditioner is
//! rebuilt when the drift has lasted long enough to be worth the work.

use std::collections::VecDeque;

use super::block_layout::BlockLayout;
use super::bounded_step::BoundedStep;
use super::damping::Damping;
use super::preconditioner::Preconditioner;
use super::step_model::{Accuracy, HessianBudget, StepModel};
use crate::error::Result;
use crate::linalg::vector;
use crate::memory;
use crate::solve::curvature::second_derivatives;
use crate::solve::objective::{Objective, Point, ensure_length};
use crate::solve::problem::Problem;

/// A drift of this size is worth a rebuild once the steps since the last have cost as much as one does.
const NOTABLE_DRIFT: f64 = 0.15;
/// This many rows measure the drift to within a few hundredths.
const DRIFT_ROWS: usize = 1024;
/// What one correction pair costs a step for each weight, in the units of [`Problem::pass_flops`].
const PAIR_FLOPS_PER_WEIGHT: f64 = 150.0;
/// L-BFGS with fewer pairs than this is little better than gradient descent.
const MIN_PAIRS: usize = 3;
/// More pairs than this save hardly any steps.
const MAX_PAIRS: usize = 40;

/// A step and the change of gradient that it caused: `s` and `y` in the literature.
#[derive(Default)]
struct CorrectionPair {
    step: Vec<f32>,
    gradient_change: Vec<f32>,
    /// The dot product of the two.
    curvature: f64,
}

/// A preconditioner, with what tells when it is out of date.
struct CachedPreconditioner {
    preconditioner: Preconditioner,
    /// What [`sample_curvatures`] gave when it was built.
    curvatures: Vec<f32>,
    /// How many steps it has served.
    age: usize,
    /// It is there if some weights are held to one sign, and follows the preconditioner and the pairs.
    bounded: Option<BoundedStep>,
}

impl CachedPreconditioner {
    /// `rebuild_passes` is [`BlockLayout::rebuild_passes`].
    fn is_stale(&self, curvatures: &[f32], rebuild_passes: f64) -> bool {
        let drift = drift(&self.curvatures, curvatures);
        rebuild_passes == 0.0 || (drift > NOTABLE_DRIFT && drift * self.age as f64 >= NOTABLE_DRIFT * rebuild_passes)
    }
}

#[derive(Default)]
pub struct QuasiNewton {
    cached: Option<CachedPreconditioner>,
    /// The oldest comes first.
    pairs: VecDeque<CorrectionPair>,
    max_pairs: usize,
}

impl StepModel for QuasiNewton {
    fn propose(
        &mut self,
        objective: &mut Objective,
        point: &Point,
        damping: &mut Damping,
        budget: HessianBudget,
        step: &mut [f32],
    ) -> Result<Accuracy> {
        let problem = objective.problem;
        let layout = BlockLayout::new(&problem, budget);
        // The pairs may take about as long to read as the data does.
        let affordable_pairs = problem.pass_flops() / (PAIR_FLOPS_PER_WEIGHT * step.len() as f64);
        self.max_pairs =
            if problem.is_constrained() { MAX_PAIRS } else { (affordable_pairs as usize).clamp(MIN_PAIRS, MAX_PAIRS) };

        let curvatures = sample_curvatures(&problem, point);
        // A bounded step cannot forget a pair, so it starts afresh when the memory is full.
        let is_full = problem.is_constrained() && self.pairs.len() >= MAX_PAIRS;
        let is_fresh = |cached: &CachedPreconditioner| !is_full && !cached.is_stale(&curvatures, layout.rebuild_passes);
        let cached = match self.cached.take().filter(is_fresh) {
            Some(cached) => cached,
            None => {
                self.pairs.clear();
                let preconditioner = Preconditioner::new(objective, point, &layout, damping)?;
                let bounded = problem.is_constrained().then(|| {
                    BoundedStep::new(problem.constraints().collect(), point, |vector| preconditioner.apply(vector, 1.0))
                });
                CachedPreconditioner { preconditioner, curvatures, age: 0, bounded }
            }
        };
        let CachedPreconditioner { preconditioner, bounded, .. } = self.cached.insert(cached);
        if let Some(bounded) = bounded {
            let multiply = |vector: &mut [f32]| two_loop_recursion(&self.pairs, preconditioner, 1.0, vector);
            bounded.solve(point, multiply, objective.control, step)?;
        } else {
            vector::update(step, &point.gradient, |_, gradient| -gradient);
            two_loop_recursion(&self.pairs, preconditioner, latest_scale(&self.pairs, preconditioner), step);
        }
        if problem.loss.is_shift_invariant() {
            // Moving all of a feature's weights together changes nothing but the penalty.
            problem.design.center_outputs(step, problem.outputs());
        }
        bounded.iter().for_each(|bounded| bounded.snap(&point.weights, step));
        Ok(layout.accuracy)
    }

    fn record_step(&mut self, before: &Point, after: &Point) {
        let recycled = if self.pairs.len() >= self.max_pairs { self.pairs.pop_front() } else { None };
        let mut pair = recycled.unwrap_or_default();
        subtract(&after.weights, &before.weights, &mut pair.step);
        subtract(&after.gradient, &before.gradient, &mut pair.gradient_change);
        pair.curvature = vector::dot(&pair.step, &pair.gradient_change);
        // Any other pair would make the model indefinite.
        if pair.curvature > 0.0 {
            if let Some(CachedPreconditioner { preconditioner, bounded: Some(bounded), .. }) = &mut self.cached {
                let mut product = memory::cloned(&pair.gradient_change);
                two_loop_recursion(&self.pairs, preconditioner, 1.0, &mut product);
                bounded.update(&pair.step, &pair.gradient_change, &product);
            }
            self.pairs.push_back(pair);
        }
        if let Some(cached) = &mut self.cached {
            cached.age += 1;
        }
    }

    fn reset(&mut self) -> bool {
        self.pairs.clear();
        self.cached.take().is_some_and(|cached| cached.age > 0)
    }
}

/// The factor that makes the preconditioner agree with the curvature along the latest step.
fn latest_scale(pairs: &VecDeque<CorrectionPair>, preconditioner: &Preconditioner) -> f32 {
    let scale = pairs.back().map_or(1.0, |pair| pair.curvature / preconditioner.quadratic_form(&pair.gradient_change));
    if scale.is_finite() && scale > 0.0 { scale as f32 } else { 1.0 }
}

/// Multiplies `step` by `H⁻¹`, which is the preconditioner times `scale` after a BFGS update with each pair.
fn two_loop_recursion(pairs: &VecDeque<CorrectionPair>, preconditioner: &Preconditioner, scale: f32, step: &mut [f32]) {
    let mut alphas = Vec::with_capacity(pairs.len());
    for pair in pairs.iter().rev() {
        let alpha = vector::dot(&pair.step, step) / pair.curvature;
        vector::add_scaled(step, -alpha, &pair.gradient_change);
        alphas.push(alpha);
    }
    preconditioner.apply(step, scale);
    for (pair, alpha) in pairs.iter().zip(alphas.iter().rev()) {
        let beta = vector::dot(&pair.gradient_change, step) / pair.curvature;
        vector::add_scaled(step, alpha - beta, &pair.step);
    }
}

fn subtract(after: &[f32], before: &[f32], difference: &mut Vec<f32>) {
    ensure_length(difference, after.len());
    vector::combine(difference, after, before, |_, after, before| after - before);
}

/// The loss's second derivatives at a few rows, which are the same rows every time.
fn sample_curvatures(problem: &Problem, point: &Point) -> Vec<f32> {
    let outputs = problem.outputs();
    let indices = || problem.examples.sample_evenly(DRIFT_ROWS);
    let sample = problem.examples.select(indices());
    let scores: Vec<f32> =
        memory::collect(indices().flat_map(|index| &point.scores[index * outputs..][..outputs]).copied());
    let mut curvatures = memory::filled(0.0, scores.len());
    let tile = sample.tile(0..sample.len(), &scores);
    second_derivatives(problem, tile, &sample.weights, &mut curvatures, &mut Vec::new());
    curvatures
}

/// How much two samples of the curvature differ, from 0 to 1.
fn drift(then: &[f32], now: &[f32]) -> f64 {
    let size = vector::sum(then, now, |then, now| f64::from(then.max(now)));
    if size > 0.0 { vector::sum(then, now, |then, now| f64::from((then - now).abs())) / size } else { 1.0 }
}
