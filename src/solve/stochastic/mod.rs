//! Mini-batch gradient descent with momentum and a rate that falls linearly to zero: the `sgd` solver.
//! It is the only solver that can apply the regularisers in [`augment`] and [`batch_norm`], which act on batches.

mod augment;
mod batch_norm;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

pub use self::augment::{Augment, Cutout};
use self::batch_norm::BatchNorm;
use super::fit::{Stop, Termination, Trace};
use super::gradient_descent::DivergenceCheck;
use super::moments::{moments, top_eigenvalue};
use super::objective::Objective;
use super::problem::{Examples, Problem, TINY};
use crate::error::{Code, Result};
use crate::linalg::vector;
use crate::memory;

/// A default batch is small enough to give an epoch this many steps.
const BATCHES_PER_EPOCH: usize = 100;
/// On wide data a batch grows, but an epoch keeps at least this many steps.
const MIN_BATCHES_PER_EPOCH: usize = 20;
/// Smaller batches than this do not fill the vector kernels.
const MIN_BATCH_SIZE: usize = 16;
/// Larger batches than this give fewer steps without making a row any cheaper.
const MAX_BATCH_SIZE: usize = 256;
/// Reading one value of a batch takes as long as updating this many weights.
const WEIGHTS_PER_VALUE: f64 = 4.0;
/// A default schedule has about this many steps, which bring a linear model close to its minimum.
const DEFAULT_STEPS: usize = 4000;
/// A default schedule visits each row at least this often, however many rows there are.
const MIN_EPOCHS: usize = 20;
/// Each epoch ends with a pass for its cost, so tiny data gets no more epochs than this.
const MAX_EPOCHS: usize = 500;
/// A chosen rate that diverges is divided by this, which is enough to leave the unstable range in a try or two.
const RATE_BACKOFF: f64 = 4.0;
/// If a rate scaled by this still diverges, the rate is not the cause.
const MIN_RATE_SCALE: f64 = 1e-6;
/// Early stopping waits for one epoch in this many of the schedule, since the falling rate brings late gains.
const PATIENCE_DIVISOR: usize = 4;
/// Early stopping waits at least this many epochs, so that noise alone does not end it.
const MIN_PATIENCE: usize = 5;
/// Batch normalisation learns a gain as well as each weight, which doubles the effect of a step.
const BATCH_NORM_RATE: f64 = 0.5;

#[derive(Clone)]
pub struct Sgd<'a> {
    /// It is chosen from the data if not given.
    pub learning_rate: Option<f64>,
    /// The length of the schedule. The iteration limit may end it sooner.
    pub epochs: usize,
    pub batch_size: usize,
    pub momentum: f64,
    pub seed: u64,
    pub augment: Augment,
    pub batch_norm: bool,
    /// Rows of the same design. Training stops when their loss has stopped falling, and keeps its best epoch.
    pub watch: Option<&'a Examples>,
}

impl Sgd<'_> {
    /// A batch size at which updating every weight takes no longer than the batch itself.
    pub fn suitable_batch_size(design: &crate::linalg::Design, rows: usize) -> usize {
        let (dense, sparse) = design.values_per_row();
        let balanced = (design.columns() as f64 / (dense + sparse + 1.0) / WEIGHTS_PER_VALUE) as usize;
        (rows / BATCHES_PER_EPOCH).clamp(MIN_BATCH_SIZE, MAX_BATCH_SIZE).max(balanced.min(rows / MIN_BATCHES_PER_EPOCH))
    }

    /// Enough epochs for a few thousand steps.
    pub fn suitable_epochs(rows: usize, batch_size: usize) -> usize {
        (DEFAULT_STEPS / rows.div_ceil(batch_size)).clamp(MIN_EPOCHS, MAX_EPOCHS)
    }

    pub(super) fn minimise(&self, problem: Problem, weights: &mut Vec<f32>, trace: &mut Trace) -> Result<Termination> {
        let start = memory::cloned(weights);
        let mut rate_scale = 1.0;
        loop {
            match self.attempt(problem, weights, rate_scale, trace) {
                // A rate that was not the user's is not the user's to fix.
                Err(error)
                    if error.code == Code::Diverged && self.learning_rate.is_none() && rate_scale > MIN_RATE_SCALE =>
                {
                    rate_scale /= RATE_BACKOFF
                }
                termination => return termination,
            }
            weights.clone_from(&start);
            trace.rewind(0);
        }
    }

    /// Runs the whole schedule once, with the rate multiplied by `rate_scale`.
    fn attempt(
        &self,
        problem: Problem,
        weights: &mut Vec<f32>,
        rate_scale: f64,
        trace: &mut Trace,
    ) -> Result<Termination> {
        let objective = Objective::new(problem, trace.control);
        let mean_loss = |objective: &Objective, weights: &[f32]| {
            Ok::<_, crate::Error>(objective.mean_loss(problem.loss, &objective.scores(weights)?))
        };
        let cost = |weights: &[f32]| {
            mean_loss(&objective, weights).map(|loss| loss + problem.penalty.value(&weights[..problem.penalised()]))
        };
        let divergence = DivergenceCheck::new(&objective, cost(weights)?);
        let watched = self.watch.map(|examples| Objective::new(Problem { examples, ..problem }, trace.control));

        let mut state = SgdState::new(self, problem, weights, trace)?;
        state.rate *= rate_scale;
        let mut order: Vec<usize> = memory::collect(0..problem.examples.len());
        let batches = order.len().div_ceil(self.batch_size);
        let mut best_loss = f64::INFINITY;
        let mut best_epoch = 0;
        let mut stop = Stop::IterationLimit;
        for epoch in 0..self.epochs {
            if trace.is_exhausted() {
                break;
            }
            order.shuffle(&mut state.random);
            for batch in 0..batches {
                trace.control.proceed()?;
                // Batches differ by one row at most, so none is too small to normalise.
                let indices = &order[batch * order.len() / batches..(batch + 1) * order.len() / batches];
                let remaining = 1.0 - (epoch as f64 + batch as f64 / batches as f64) / self.epochs as f64;
                state.step(&problem.examples.select(indices.iter().copied()), remaining);
            }
            let current = state.weights();
            let cost = cost(&current)?;
            divergence.check_finite(cost, state.rate)?;
            trace.record(cost, None);
            let loss = watched.as_ref().map(|watched| mean_loss(watched, &current)).transpose()?;
            if loss.is_none_or(|loss| loss < best_loss) {
                best_loss = loss.unwrap_or_default();
                best_epoch = epoch;
                *weights = current;
            } else if epoch - best_epoch >= (self.epochs / PATIENCE_DIVISOR).max(MIN_PATIENCE) {
                stop = Stop::EarlyStopping;
                break;
            }
        }
        trace.rewind(best_epoch + 1);
        divergence.finish(problem, weights, state.rate, stop, trace)
    }
}

/// What changes from one batch to the next.
struct SgdState<'a> {
    settings: &'a Sgd<'a>,
    problem: Problem<'a>,
    random: Pcg64Mcg,
    rate: f64,
    norm: Option<BatchNorm>,
    /// The flat weights, then whatever batch normalisation learns.
    parameters: Vec<f32>,
    velocity: Vec<f32>,
    gradient: Vec<f32>,
    /// The L1 shrinkage due so far, and how much of it each weight has had (Tsuruoka, Tsujii and Ananiadou, 2009).
    /// What a weight at zero is spared stays due, so noise does not lift it off again.
    l1_total: Vec<f32>,
    l1_applied: Vec<f32>,
}

impl<'a> SgdState<'a> {
    fn new(settings: &'a Sgd, problem: Problem<'a>, start: &[f32], trace: &Trace) -> Result<Self> {
        let Problem { design, examples, loss, penalty } = problem;
        let (means, squares) = moments(design, examples, trace.control)?;
        let norm = settings.batch_norm.then(|| BatchNorm::new(&problem, &means, &squares));
        let (centers, scales) = match &norm {
            Some(norm) => norm.standardisation(),
            None => (memory::filled(0.0, means.len()), memory::filled(1.0, means.len())),
        };
        let rate = settings.learning_rate.unwrap_or_else(|| {
            // A batch curves as the whole data does, plus as much as its few rows stick out.
            let variance =
                |column: usize| f64::from((squares[column] - centers[column].powi(2)) * scales[column].powi(2));
            let row = (0..means.len()).map(variance).sum::<f64>() / (1.0 - settings.augment.dropout);
            let noise = 2.0 * row / (settings.batch_size.min(examples.len()) as f64 * (1.0 - settings.momentum));
            let ridge = penalty.l2 * f64::from(scales.iter().fold(1.0, |a: f32, &b| a.max(b))).powi(2);
            let curvature =
                loss.curvature_bound() * (top_eigenvalue(design, examples, &centers, &scales) + noise) + ridge;
            (if norm.is_some() { BATCH_NORM_RATE } else { 1.0 }) / curvature.max(TINY)
        });
        let parameters = norm.as_ref().map_or_else(|| memory::cloned(start), |norm| norm.parameters_for(start));
        let [velocity, gradient, l1_total, l1_applied] = [(); 4].map(|()| memory::filled(0.0, parameters.len()));
        let random = Pcg64Mcg::seed_from_u64(settings.seed);
        Ok(Self { settings, problem, random, rate, norm, parameters, velocity, gradient, l1_total, l1_applied })
    }

    /// The weights as a model would use them.
    fn weights(&self) -> Vec<f32> {
        self.norm.as_ref().map_or_else(|| memory::cloned(&self.parameters), |norm| norm.fold_running(&self.parameters))
    }

    /// `remaining` is the share of the schedule that remains.
    fn step(&mut self, batch: &Examples, remaining: f64) {
        self.compute_gradient(batch);
        let rate = self.rate * remaining;
        let momentum = self.settings.momentum;
        vector::update(&mut self.velocity, &self.gradient, |velocity, gradient| {
            // A velocity that only decays would end among the slow subnormal numbers.
            let velocity = momentum as f32 * velocity + gradient;
            if velocity.abs() < TINY as f32 { 0.0 } else { velocity }
        });
        vector::add_scaled(&mut self.parameters, -rate, &self.velocity);
        if self.problem.penalty.l1 > 0.0 {
            self.apply_l1((rate / (1.0 - momentum) * self.problem.penalty.l1) as f32);
        }
    }

    /// Fills `self.gradient` from one batch, after the regularisers have altered it.
    fn compute_gradient(&mut self, batch: &Examples) {
        let problem = self.problem;
        let augment = &self.settings.augment;
        let outputs = problem.outputs();
        let penalised = problem.penalised();
        let corrupted = augment.corrupt(problem.design, &batch.rows, &mut self.random);
        let indices: Vec<u32> = (0..batch.len() as u32).collect();
        let (design, rows) = corrupted.as_ref().map_or((problem.design, &batch.rows[..]), |design| (design, &indices));
        let folded = self.norm.as_mut().map(|norm| norm.fold_batch(design, rows, &self.parameters));
        let weights = folded.as_ref().unwrap_or(&self.parameters);

        let mut scores = memory::filled(0.0, rows.len() * outputs);
        design.scores(rows, outputs, weights, &mut scores);
        let mut slopes = augment.slopes(Problem { examples: batch, ..problem }, &scores, &mut self.random);
        let share = (problem.examples.len() as f64 / (problem.examples.total_weight() * rows.len() as f64)) as f32;
        slopes.iter_mut().for_each(|slope| *slope *= share);
        let gradient = &mut self.gradient[..weights.len()];
        vector::update(&mut gradient[..penalised], &weights[..penalised], |_, weight| {
            problem.penalty.l2 as f32 * weight
        });
        gradient[penalised..].fill(0.0);
        design.add_gradient(rows, outputs, &slopes, gradient, &[]);
        if let Some(norm) = &self.norm {
            norm.backpropagate(&self.parameters, problem.penalty.l1 as f32, &mut self.gradient);
        }
    }

    /// Adds `amount` to the cumulative L1 penalty, and moves each weight towards zero by what it has not yet had.
    fn apply_l1(&mut self, amount: f32) {
        for position in 0..self.problem.penalised() {
            let unit = self.norm.as_ref().map_or(1.0, |norm| norm.unit(position, &self.parameters));
            self.l1_total[position] += amount * unit;
            let weight = &mut self.parameters[position];
            let pending = (self.l1_total[position] - weight.signum() * self.l1_applied[position]).max(0.0);
            let shrinkage = weight.clamp(-pending, pending);
            *weight -= shrinkage;
            self.l1_applied[position] += shrinkage;
        }
    }
}
