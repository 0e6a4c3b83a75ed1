//! L-BFGS that starts each step from an estimate of the true Hessian, renewed as the curvature drifts.

use std::collections::VecDeque;

use super::Stepper;
use super::damping::Damping;
use super::preconditioner::{Plan, Preconditioner};
use crate::error::Result;
use crate::linalg::vector;
use crate::solve::curvature::second_derivatives;
use crate::solve::objective::{Objective, Point, sized};
use crate::solve::problem::Problem;

/// A drift of this size is worth a renewal once the steps since the last have cost as much as one does.
const NOTABLE_DRIFT: f64 = 0.15;

/// A step, and the change of gradient that it caused.
#[derive(Default)]
struct Pair {
    step: Vec<f32>,
    change: Vec<f32>,
    curvature: f64,
}

struct Estimate {
    preconditioner: Preconditioner,
    /// What [`probe`] gave when it was made.
    probe: Vec<f32>,
    age: usize,
}

#[derive(Default)]
pub struct QuasiNewton {
    estimate: Option<Estimate>,
    pairs: VecDeque<Pair>,
    memory: usize,
}

impl Stepper for QuasiNewton {
    fn propose(
        &mut self,
        objective: &mut Objective,
        point: &Point,
        damping: &mut Damping,
        step: &mut [f32],
    ) -> Result<bool> {
        let problem = objective.problem;
        let plan = Plan::new(&problem);
        // The pairs may take about as long to read as the data does.
        self.memory = ((problem.pass_price() / (150.0 * step.len() as f64)) as usize).clamp(3, 40);
        let probe = probe(&problem, point);
        let is_stale = |estimate: &Estimate| {
            let (drift, age) = (drift(&estimate.probe, &probe), estimate.age as f64);
            (drift > NOTABLE_DRIFT || plan.price == 0.0) && drift * age >= NOTABLE_DRIFT * plan.price
        };
        let estimate = match self.estimate.take().filter(|estimate| !is_stale(estimate)) {
            Some(estimate) => estimate,
            None => {
                self.pairs.clear();
                Estimate { preconditioner: Preconditioner::new(objective, point, &plan, damping)?, probe, age: 0 }
            }
        };
        let preconditioner = &self.estimate.insert(estimate).preconditioner;

        vector::update(step, &point.gradient, |_, gradient| -gradient);
        let mut shares = Vec::with_capacity(self.pairs.len());
        for pair in self.pairs.iter().rev() {
            shares.push(vector::dot(&pair.step, step) / pair.curvature);
            vector::add_scaled(step, -shares[shares.len() - 1], &pair.change);
        }
        let scale = self.pairs.back().map_or(1.0, |pair| pair.curvature / preconditioner.measure(&pair.change));
        preconditioner.apply(step, if scale.is_finite() && scale > 0.0 { scale as f32 } else { 1.0 });
        for (pair, share) in self.pairs.iter().zip(shares.iter().rev()) {
            vector::add_scaled(step, share - vector::dot(&pair.change, step) / pair.curvature, &pair.step);
        }
        if problem.loss.is_relative() {
            // Moving all of a feature's weights together changes nothing but the penalty.
            problem.design.center_outputs(step, problem.outputs());
        }
        Ok(plan.faithful)
    }

    fn observe(&mut self, before: &Point, after: &Point) {
        let recycled = if self.pairs.len() >= self.memory { self.pairs.pop_front() } else { None };
        let mut pair = recycled.unwrap_or_default();
        for (difference, after, before) in
            [(&mut pair.step, &after.weights, &before.weights), (&mut pair.change, &after.gradient, &before.gradient)]
        {
            sized(difference, after.len());
            vector::combine(difference, after, before, |_, after, before| after - before);
        }
        pair.curvature = vector::dot(&pair.step, &pair.change);
        if pair.curvature > 0.0 {
            self.pairs.push_back(pair);
        }
        self.estimate.iter_mut().for_each(|estimate| estimate.age += 1);
    }

    fn reset(&mut self) -> bool {
        self.pairs.clear();
        self.estimate.take().is_some_and(|estimate| estimate.age > 0)
    }
}

/// The curvature of a few fixed rows.
fn probe(problem: &Problem, point: &Point) -> Vec<f32> {
    let (examples, outputs) = (problem.examples, problem.outputs());
    let sample = examples.select(examples.spread(1024));
    let scores: Vec<f32> =
        examples.spread(1024).flat_map(|place| &point.scores[place * outputs..][..outputs]).copied().collect();
    let mut curvature = vec![0.0; scores.len()];
    second_derivatives(
        problem,
        sample.tile(0..sample.len(), &scores),
        &sample.weights,
        &mut curvature,
        &mut Vec::new(),
    );
    curvature
}

/// How much two probes differ, from 0 to 1.
fn drift(then: &[f32], now: &[f32]) -> f64 {
    if then.len() != now.len() {
        return 1.0;
    }
    let size = vector::sum(then, now, |then, now| f64::from(then.max(now)));
    if size > 0.0 { vector::sum(then, now, |then, now| f64::from((then - now).abs())) / size } else { 1.0 }
}
