//! Fits one setting on each fold's training rows and scores the rows that it held out.

use ndarray::Array2;
use rayon::prelude::*;

use super::calibrate::calibrate;
use super::fitter::{FitOptions, Fitter, Setting};
use super::split::KEPT;
use super::task::Task;
use crate::error::Result;
use crate::metrics::{Estimate, Outcomes, estimate};
use crate::model::Head;
use crate::solve::{Examples, Objective, Penalty, Problem};
use crate::spec::{Metric, SolverKind};

pub struct Folds {
    /// The rows that each trains on, and those that it holds out.
    parts: Vec<(Examples, Examples)>,
    /// All the held-out rows, one fold after another.
    pub held: Examples,
}

/// A setting with what validation found.
#[derive(Clone)]
pub struct Validated {
    pub setting: Setting,
    /// Of each fold.
    pub weights: Vec<Array2<f32>>,
    pub mean_iterations: f64,
    /// Of the held-out rows.
    pub scores: Vec<f32>,
    pub head: Head,
    pub is_calibrated: bool,
    pub metric: Metric,
    pub figure: Estimate,
    pub log_loss: f64,
}

impl Validated {
    /// Lower is better. Log loss settles ties, which counting metrics often have.
    pub fn rank(&self) -> (f64, f64) {
        (self.metric.as_cost(self.figure.value), self.log_loss)
    }

    /// By more than chance would, and by enough to be worth a more complicated model.
    pub fn clearly_beats(&self, other: &Self) -> bool {
        let gain = other.rank().0 - self.rank().0;
        gain > 2.0 * self.figure.minus(&other.figure).standard_error() && gain > 0.003 * other.figure.value.abs()
    }

    pub fn mean_weights(&self) -> Array2<f32> {
        self.weights[1..].iter().fold(self.weights[0].clone(), |sum, weights| sum + weights) / self.weights.len() as f32
    }
}

impl Folds {
    /// Nothing if the task holds nothing out.
    pub fn new(task: &Task) -> Option<Self> {
        if let Some(held) = &task.held_out {
            return Some(Self { parts: vec![(task.examples.clone(), held.clone())], held: held.clone() });
        }
        let last = task.folds.iter().copied().filter(|&fold| fold != KEPT).max()?;
        let places =
            |fold: u8, is_in: bool| (0..task.folds.len()).filter(move |&place| (task.folds[place] == fold) == is_in);
        let part = |fold| (task.examples.select(places(fold, false)), task.examples.select(places(fold, true)));
        let parts = (0..=last).into_par_iter().map(part).filter(|(_, held)| !held.is_empty()).collect();
        Some(Self { parts, held: task.examples.select((0..=last).flat_map(|fold| places(fold, true))) })
    }

    pub fn len(&self) -> usize {
        self.parts.len()
    }

    pub fn outcomes(&self, head: &Head, scores: &[f32]) -> Outcomes {
        head.outcomes(scores, self.held.len(), |row| (self.held.labels[row], self.held.weights[row]))
    }

    /// Each fold starts from its own entry in `starts`, so no held-out row reaches it.
    pub fn validate(
        &self,
        fitter: &Fitter,
        setting: Setting,
        starts: Option<&[Array2<f32>]>,
        tolerance: f64,
    ) -> Result<Validated> {
        let (task, loss) = (fitter.task, fitter.loss(setting.loss));
        let starts = starts.filter(|_| task.job.spec.solver() == SolverKind::Auto);
        let tolerance = if loss.kinked().is_some() { (3.0 * tolerance).max(1e-3) } else { tolerance };
        let fit = |(fold, (training, held)): (usize, &(Examples, Examples))| {
            let start = starts.map(|starts| starts[fold].view());
            let solution = fitter.fit(
                setting,
                training,
                FitOptions { start, rough_tolerance: Some(tolerance), watch: Some(held), last_epoch: None },
            )?;
            let problem = Problem { design: &fitter.design, examples: held, loss: &*loss, penalty: Penalty::default() };
            let scores =
                Objective::new(problem, fitter.control).scores(&fitter.design.flatten(solution.weights.view()))?;
            Ok((solution.weights, (solution.fit.iterations, scores)))
        };
        let fits: Vec<_> = self.parts.par_iter().enumerate().map(fit).collect::<Result<_>>()?;
        let (weights, (iterations, scores)): (_, (Vec<usize>, Vec<Vec<f32>>)) = fits.into_iter().unzip();
        let (scores, mut head) = (scores.concat(), fitter.head(setting.loss));
        let is_calibrated = !head.has_probabilities() || task.has_class_weights();
        if is_calibrated {
            head.calibration = Some(calibrate(&head, &scores, &self.held, &task.class_weights));
        }
        let (outcomes, wanted) = (self.outcomes(&head, &scores), task.job.spec.metric.unwrap_or_default());
        // A ranking metric is undefined when one class is all that was held out.
        let measured =
            [wanted, Metric::LogLoss].into_iter().find_map(|metric| Some((metric, estimate(&outcomes, metric)?)));
        let (metric, figure) = measured.expect("validation gives probabilities");
        let (log_loss, mean_iterations) =
            (outcomes.mean(|row| row.log_loss.into()), iterations.iter().sum::<usize>() as f64 / self.len() as f64);
        Ok(Validated { setting, weights, mean_iterations, scores, head, is_calibrated, metric, figure, log_loss })
    }
}
