//! Mini-batch gradient descent with momentum and a rate that falls linearly to zero.

mod augment;
mod batch_norm;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

pub use self::augment::{Augment, Cutout};
use self::batch_norm::BatchNorm;
use super::fit::{Outcome, Stop, Trace};
use super::gradient_descent::Divergence;
use super::moments::{moments, top_eigenvalue};
use super::objective::Objective;
use super::problem::{Examples, Problem};
use crate::error::{Code, Result};
use crate::linalg::vector;

#[derive(Clone)]
pub struct Sgd<'a> {
    /// Chosen from the data if not given.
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
        let balanced = (design.columns() as f64 / (dense + sparse + 1.0) / 4.0) as usize;
        (rows / 100).clamp(16, 256).max(balanced.min(rows / 20))
    }

    /// Enough epochs for a few thousand steps.
    pub fn suitable_epochs(rows: usize, batch_size: usize) -> usize {
        (4000 / rows.div_ceil(batch_size)).clamp(20, 500)
    }

    pub(super) fn minimise(&self, problem: Problem, weights: &mut Vec<f32>, trace: &mut Trace) -> Result<Outcome> {
        let (start, mut caution) = (weights.clone(), 1.0);
        loop {
            match self.attempt(problem, weights, caution, trace) {
                // A rate that was not the user's is not the user's to fix.
                Err(error) if error.code == Code::Diverged && self.learning_rate.is_none() && caution > 1e-6 => {
                    caution /= 4.0
                }
                outcome => return outcome,
            }
            weights.clone_from(&start);
            trace.rewind(0);
        }
    }

    /// `caution` scales the rate.
    fn attempt(&self, problem: Problem, weights: &mut Vec<f32>, caution: f64, trace: &mut Trace) -> Result<Outcome> {
        let objective = Objective::new(problem, trace.control);
        let mean_loss = |objective: &Objective, weights: &[f32]| {
            Ok::<_, crate::Error>(objective.mean_loss(problem.loss, &objective.scores(weights)?))
        };
        let cost = |weights: &[f32]| {
            mean_loss(&objective, weights).map(|loss| loss + problem.penalty.value(&weights[..problem.penalised()]))
        };
        let limit = Divergence::new(&objective, cost(weights)?);
        let watched = self.watch.map(|examples| Objective::new(Problem { examples, ..problem }, trace.control));

        let mut learner = Learner::new(self, problem, weights, trace)?;
        learner.rate *= caution;
        let mut order: Vec<usize> = (0..problem.examples.len()).collect();
        let batches = order.len().div_ceil(self.batch_size);
        let (mut best_loss, mut best_epoch, mut stop) = (f64::INFINITY, 0, Stop::IterationLimit);
        for epoch in 0..self.epochs {
            if trace.is_exhausted() {
                break;
            }
            order.shuffle(&mut learner.random);
            for batch in 0..batches {
                trace.control.proceed()?;
                // Batches differ by one row at most, so none is too small to normalise.
                let places = &order[batch * order.len() / batches..(batch + 1) * order.len() / batches];
                let left = 1.0 - (epoch as f64 + batch as f64 / batches as f64) / self.epochs as f64;
                learner.step(&problem.examples.select(places.iter().copied()), left);
            }
            let current = learner.weights();
            let cost = cost(&current)?;
            limit.check_finite(cost, learner.rate)?;
            trace.record(cost, None);
            let loss = watched.as_ref().map(|watched| mean_loss(watched, &current)).transpose()?;
            if loss.is_none_or(|loss| loss < best_loss) {
                (best_loss, best_epoch, *weights) = (loss.unwrap_or_default(), epoch, current);
            } else if epoch - best_epoch >= (self.epochs / 4).max(5) {
                stop = Stop::EarlyStopping;
                break;
            }
        }
        trace.rewind(best_epoch + 1);
        limit.finish(problem, weights, learner.rate, stop, trace)
    }
}

struct Learner<'a> {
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
    l1_due: Vec<f32>,
    l1_paid: Vec<f32>,
}

impl<'a> Learner<'a> {
    fn new(settings: &'a Sgd, problem: Problem<'a>, start: &[f32], trace: &Trace) -> Result<Self> {
        let Problem { design, examples, loss, penalty } = problem;
        let (means, squares) = moments(design, examples, trace.control)?;
        let norm = settings.batch_norm.then(|| BatchNorm::new(&problem, &means, &squares));
        let (centers, scales) = match &norm {
            Some(norm) => norm.standardisation(),
            None => (vec![0.0; means.len()], vec![1.0; means.len()]),
        };
        let rate = settings.learning_rate.unwrap_or_else(|| {
            // A batch curves as the whole data does, plus as much as its few rows stick out.
            let spread =
                |column: usize| f64::from((squares[column] - centers[column].powi(2)) * scales[column].powi(2));
            let row = (0..means.len()).map(spread).sum::<f64>() / (1.0 - settings.augment.dropout);
            let noise = 2.0 * row / (settings.batch_size.min(examples.len()) as f64 * (1.0 - settings.momentum));
            let ridge = penalty.l2 * f64::from(scales.iter().fold(1.0, |a: f32, &b| a.max(b))).powi(2);
            let curvature =
                loss.curvature_bound() * (top_eigenvalue(design, examples, &centers, &scales) + noise) + ridge;
            (if norm.is_some() { 0.5 } else { 1.0 }) / curvature.max(1e-30)
        });
        let parameters = norm.as_ref().map_or_else(|| start.to_vec(), |norm| norm.parameters_for(start));
        let [velocity, gradient, l1_due, l1_paid] = [(); 4].map(|()| vec![0.0; parameters.len()]);
        let random = Pcg64Mcg::seed_from_u64(settings.seed);
        Ok(Self { settings, problem, random, rate, norm, parameters, velocity, gradient, l1_due, l1_paid })
    }

    /// The weights as a model would use them.
    fn weights(&self) -> Vec<f32> {
        self.norm.as_ref().map_or_else(|| self.parameters.clone(), |norm| norm.fold_running(&self.parameters))
    }

    /// `left` is the share of the schedule that remains.
    fn step(&mut self, batch: &Examples, left: f64) {
        let (problem, augment) = (self.problem, &self.settings.augment);
        let (outputs, penalised) = (problem.outputs(), problem.penalised());
        let corrupted = augment.corrupt(problem.design, &batch.rows, &mut self.random);
        let places: Vec<u32> = (0..batch.len() as u32).collect();
        let (design, rows) = corrupted.as_ref().map_or((problem.design, &batch.rows), |design| (design, &places));
        let folded = self.norm.as_mut().map(|norm| norm.fold_batch(design, rows, &self.parameters));
        let weights = folded.as_ref().unwrap_or(&self.parameters);

        let mut scores = vec![0.0; rows.len() * outputs];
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
            norm.pull_back(&self.parameters, problem.penalty.l1 as f32, &mut self.gradient);
        }

        let (rate, momentum) = (self.rate * left, self.settings.momentum);
        vector::update(&mut self.velocity, &self.gradient, |velocity, gradient| {
            // A velocity that only decays would end among the slow subnormal numbers.
            let velocity = momentum as f32 * velocity + gradient;
            if velocity.abs() < 1e-30 { 0.0 } else { velocity }
        });
        vector::add_scaled(&mut self.parameters, -rate, &self.velocity);
        if problem.penalty.l1 > 0.0 {
            let due = (rate / (1.0 - momentum) * problem.penalty.l1) as f32;
            for position in 0..penalised {
                let unit = self.norm.as_ref().map_or(1.0, |norm| norm.unit(position, &self.parameters));
                self.l1_due[position] += due * unit;
                let (weight, paid) = (&mut self.parameters[position], &mut self.l1_paid[position]);
                let owed = (self.l1_due[position] - weight.signum() * *paid).max(0.0);
                let payment = weight.clamp(-owed, owed);
                *weight -= payment;
                *paid += payment;
            }
        }
    }
}
