//! Chooses the loss, the L1 ratio and the strength by validation.

use ndarray::Array2;

use super::fitter::{Fitter, Setting};
use super::validate::{Folds, Validated};
use crate::error::Result;
use crate::model::Trial;
use crate::solve::{Objective, Penalty, Point, Problem};

/// Fits along a path only have to be good enough to compare.
const PATH_TOLERANCE: f64 = 1e-3;
const SINGLE_TOLERANCE: f64 = 1e-5;
/// With fewer held-out rows a search would follow noise.
const FEWEST_ROWS: usize = 20;
/// How far a path may go from its start, in powers of ten.
const REACH: f64 = 9.0;

pub struct Search<'a> {
    fitter: &'a Fitter<'a>,
    folds: &'a Folds,
    is_extended: bool,
    trials: Vec<Trial>,
    best: Option<Validated>,
    /// An earlier trial, and so mostly a stronger penalty, that is all but as good as the best.
    /// It is the place to try more features from.
    pub plainest: Option<Validated>,
}

/// A smaller fall from this log loss is not worth another step.
fn worthwhile(log_loss: f64) -> f64 {
    2e-3 * log_loss.clamp(0.1, 0.5)
}

/// With nothing to go by, `"auto"` is this.
pub fn default_strength(fitter: &Fitter) -> f64 {
    1.0 / fitter.task.examples.len() as f64
}

impl<'a> Search<'a> {
    pub fn new(fitter: &'a Fitter, folds: &'a Folds, is_extended: bool) -> Self {
        Self { fitter, folds, is_extended, trials: Vec::new(), best: None, plainest: None }
    }

    /// Tries everything that the spec lists.
    pub fn run(&mut self) -> Result<()> {
        let spec = self.fitter.task.job.spec;
        let mut strengths = spec
            .strengths()
            .map(<[_]>::to_vec)
            .or_else(|| (self.folds.held.len() < FEWEST_ROWS).then(|| vec![default_strength(self.fitter)]));
        strengths.iter_mut().for_each(|strengths| strengths.sort_by(|a, b| b.total_cmp(a)));
        let count = spec.losses().len() * spec.l1_ratios().len() * strengths.as_ref().map_or(2, Vec::len);
        for (loss, l1_ratio) in
            spec.losses().into_iter().flat_map(|loss| spec.l1_ratios().into_iter().map(move |ratio| (loss, ratio)))
        {
            let setting = Setting { loss, l1_ratio, strength: 0.0 };
            let Some(strengths) = &strengths else {
                let first = self.validate(Setting { strength: self.first_strength(setting)?, ..setting }, None)?;
                self.walk(first)?;
                continue;
            };
            let mut starts = None;
            for &strength in strengths {
                let tolerance = if count > 1 { PATH_TOLERANCE } else { SINGLE_TOLERANCE };
                starts = Some(self.validate_to(Setting { strength, ..setting }, starts.as_deref(), tolerance)?.weights);
            }
        }
        Ok(())
    }

    /// The best, and all that was tried. Something must have been.
    pub fn finish(self) -> (Validated, Vec<Trial>) {
        (self.best.expect("a setting was validated"), self.trials)
    }

    pub fn validate(&mut self, setting: Setting, starts: Option<&[Array2<f32>]>) -> Result<Validated> {
        self.validate_to(setting, starts, PATH_TOLERANCE)
    }

    fn validate_to(&mut self, setting: Setting, starts: Option<&[Array2<f32>]>, tolerance: f64) -> Result<Validated> {
        let found = self.folds.validate(self.fitter, setting, starts, tolerance)?;
        self.fitter.control.report(|progress| progress.trials += 1);
        let chosen = self.best.as_ref().is_none_or(|best| found.rank() < best.rank());
        if chosen {
            self.trials.iter_mut().for_each(|trial| trial.chosen = false);
            self.best = Some(found.clone());
        }
        let is_as_good = |other: &Validated| {
            self.best
                .as_ref()
                .is_some_and(|best| other.log_loss <= best.log_loss * 1.006 && other.setting.loss == best.setting.loss)
        };
        if !self.plainest.as_ref().is_some_and(is_as_good) {
            self.plainest.clone_from(&self.best);
        }
        let (Setting { loss, l1_ratio, strength }, metric, value) = (setting, found.metric, found.figure.value);
        self.trials.push(Trial {
            loss,
            l1_ratio,
            strength,
            extended: self.is_extended,
            metric,
            value,
            spread: found.figure.standard_error(),
            chosen,
        });
        Ok(found)
    }

    /// Follows the path from a strength that has been validated: to weaker penalties while that helps, or else to
    /// stronger ones, and then between the best and its neighbours.
    pub fn walk(&mut self, first: Validated) -> Result<()> {
        let is_cheap = self.problem(first.setting, |problem| problem.pass_price()) < 3e6;
        // In powers of ten.
        let step = if is_cheap || first.setting.l1_ratio > 0.0 { 0.5 } else { 1.0 };
        // Steps in a row that may gain next to nothing. Weak penalties are the slowest to fit, so large data gets one.
        let patience = if is_cheap { 3 } else { 1 };
        let at = |decades: f64| Setting { strength: first.setting.strength * 10f64.powf(decades), ..first.setting };
        // Each is a distance from the start, and the metric there.
        let (mut curve, mut best) = (vec![(0.0, first.rank().0)], (0.0, first.clone()));
        for direction in [-step, step] {
            let (mut here, mut last, mut flat_steps) = (0.0, first.clone(), 0);
            while f64::abs(here) < REACH && flat_steps < patience {
                here += direction;
                let next = self.validate(at(here), Some(&last.weights))?;
                curve.push((here, next.rank().0));
                let worthwhile = worthwhile(last.log_loss);
                let helps = last.log_loss - next.log_loss > worthwhile || best.1.rank().0 - next.rank().0 > worthwhile;
                if next.rank() < best.1.rank() {
                    best = (here, next.clone());
                } else if !helps {
                    break;
                }
                flat_steps = if helps { 0 } else { flat_steps + 1 };
                last = next;
            }
            if best.0 != 0.0 {
                break;
            }
        }
        let metric_at = |decades: f64| curve.iter().find(|point| point.0 == decades).map(|point| point.1);
        if let (Some(weaker), Some(stronger)) = (metric_at(best.0 - step), metric_at(best.0 + step)) {
            let bend = weaker + stronger - 2.0 * best.1.rank().0;
            let offset = if bend > 0.0 { (weaker - stronger) / (2.0 * bend) } else { 0.0 };
            if bend * offset * offset / 2.0 > worthwhile(best.1.log_loss) / 2.0 {
                self.validate(at(best.0 + offset * step), Some(&best.1.weights))?;
            }
        }
        Ok(())
    }

    fn problem<T>(&self, setting: Setting, with: impl FnOnce(Problem) -> T) -> T {
        let (fitter, loss) = (self.fitter, self.fitter.loss(setting.loss));
        let examples = fitter.for_solver(&fitter.task.examples, loss.outputs());
        with(Problem { design: &fitter.design, examples: &examples, loss: &*loss, penalty: Penalty::default() })
    }

    /// Strong, but not so strong that every weight is zero.
    fn first_strength(&self, setting: Setting) -> Result<f64> {
        self.problem(setting, |problem| {
            let Problem { design, examples, .. } = problem;
            let norms: Vec<f32> = examples.spread(256).map(|place| design.squared_norm(examples.rows[place])).collect();
            let norm = f64::from(norms.iter().sum::<f32>() / norms.len() as f32).clamp(1e-12, 1e12);
            // Wide data, such as text, does best with far weaker penalties than narrow data.
            let is_wide = design.features() > examples.len() / 30;
            let ridge = if is_wide { 1.0 } else { 10.0 } * norm.min(norm.sqrt()).min(3.0) / examples.len() as f64;
            if setting.l1_ratio == 0.0 {
                return Ok(ridge);
            }
            let mut origin = Point::at(vec![0.0; problem.parameters()]);
            Objective::new(problem, self.fitter.control).evaluate(&mut origin)?;
            let steepest =
                f64::from(origin.gradient[..problem.penalised()].iter().fold(0.0, |a: f32, b| a.max(b.abs())));
            Ok((0.03 * steepest / setting.l1_ratio).min(10.0 * ridge / (1.0 - setting.l1_ratio)).max(1e-12))
        })
    }
}
