//! Chooses the loss, the L1 ratio and the strength for one candidate, by validation.

use ndarray::Array2;

use super::candidate::Candidate;
use super::fit::{Fitter, Setting};
use super::validate::{SEARCH_TOLERANCE, Validated, validate};
use crate::error::Result;
use crate::model::Trial;
use crate::solve::{Objective, Penalty, Point, Problem};

/// A trial that is compared with no other is solved this closely, since its figures are only there to be read.
const SINGLE_TRIAL_TOLERANCE: f64 = 1e-5;
/// With fewer held-out rows than this, a search would follow noise.
const MIN_HELD_OUT_ROWS: usize = 20;
/// A path of strengths goes at most this many powers of ten from its start.
const MAX_DECADES: f64 = 9.0;
/// Where a pass over the data costs less than this, the path takes short steps and is slow to give up.
const CHEAP_PASS: f64 = 3e6;
/// A trial is all but as good as the best if its log loss is at most this many times the best's.
const NEARLY_BEST: f64 = 1.006;

/// A step along the path is worth another if it lowers a log loss of this size by at least so much.
fn worthwhile_gain(log_loss: f64) -> f64 {
    2e-3 * log_loss.clamp(0.1, 0.5)
}

/// The strength that `"auto"` stands for when there is nothing to validate on. It is scikit-learn's default.
pub fn default_strength(fitter: Fitter) -> f64 {
    1.0 / fitter.plan.target.examples.len() as f64
}

pub struct Search<'s, 'a> {
    fitter: Fitter<'a>,
    candidate: &'s Candidate<'a, 's>,
    trials: Vec<Trial>,
    best: Option<Validated>,
    early_best: Option<Validated>,
}

pub struct SearchResult {
    pub best: Validated,
    /// The earliest trial that is all but as good as the best, which mostly has a stronger penalty.
    /// More features want a stronger penalty too, so it is the place to try them from.
    pub early_best: Validated,
    pub trials: Vec<Trial>,
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn new(fitter: Fitter<'a>, candidate: &'s Candidate<'a, 's>) -> Self {
        Self { fitter, candidate, trials: Vec::new(), best: None, early_best: None }
    }

    /// Tries every combination that the plan lists.
    pub fn try_all(&mut self) -> Result<()> {
        let plan = &self.fitter.plan.search;
        let is_too_small = self.candidate.folds.held_out.len() < MIN_HELD_OUT_ROWS;
        let strengths = plan.strengths.clone().or_else(|| is_too_small.then(|| vec![default_strength(self.fitter)]));
        let is_single =
            plan.losses.len() * plan.l1_ratios.len() == 1 && strengths.as_ref().is_some_and(|all| all.len() == 1);
        let tolerance = if is_single { SINGLE_TRIAL_TOLERANCE } else { SEARCH_TOLERANCE };
        for &loss in &plan.losses {
            for &l1_ratio in &plan.l1_ratios {
                let mut setting = Setting { loss, l1_ratio, strength: 0.0 };
                let Some(strengths) = &strengths else {
                    setting.strength = first_strength(self.fitter, self.candidate, setting)?;
                    let first = self.try_setting(setting, None)?;
                    self.follow_path(first)?;
                    continue;
                };
                let mut starts = None;
                for &strength in strengths {
                    starts = Some(
                        self.try_to_tolerance(Setting { strength, ..setting }, starts.as_deref(), tolerance)?.weights,
                    );
                }
            }
        }
        Ok(())
    }

    /// Something must have been tried.
    pub fn finish(self) -> SearchResult {
        let (best, early_best) = self.best.zip(self.early_best).expect("a setting was validated");
        SearchResult { best, early_best, trials: self.trials }
    }

    pub fn try_setting(&mut self, setting: Setting, starts: Option<&[Array2<f32>]>) -> Result<Validated> {
        self.try_to_tolerance(setting, starts, SEARCH_TOLERANCE)
    }

    fn try_to_tolerance(
        &mut self,
        setting: Setting,
        starts: Option<&[Array2<f32>]>,
        tolerance: f64,
    ) -> Result<Validated> {
        let found = validate(self.fitter, self.candidate, setting, starts, tolerance)?;
        self.fitter.control.report(|progress| progress.trials += 1);
        let chosen = self.best.as_ref().is_none_or(|best| found.beats(best));
        if chosen {
            self.trials.iter_mut().for_each(|trial| trial.chosen = false);
            self.best = Some(found.clone());
            let is_nearly_best = |early: &Validated| {
                early.log_loss <= NEARLY_BEST * found.log_loss && early.setting.loss == setting.loss
            };
            if !self.early_best.as_ref().is_some_and(is_nearly_best) {
                self.early_best = Some(found.clone());
            }
        }
        let Setting { loss, l1_ratio, strength } = setting;
        self.trials.push(Trial {
            loss,
            l1_ratio,
            strength,
            extended: false,
            metric: found.metric,
            value: found.estimate.value,
            spread: found.estimate.standard_error(),
            chosen,
        });
        Ok(found)
    }

    /// Follows the path of strengths from one that has been tried: to weaker penalties while that helps, or else to
    /// stronger ones. Each fit starts from the last. It ends with one try between the best and its neighbours.
    pub fn follow_path(&mut self, first: Validated) -> Result<()> {
        let is_cheap =
            with_problem(self.fitter, self.candidate, first.setting, |problem| problem.pass_price()) < CHEAP_PASS;
        let step = if is_cheap || first.setting.l1_ratio > 0.0 { 0.5 } else { 1.0 };
        // Weak penalties are the slowest to fit, so on large data a single flat step ends the path.
        let max_flat_steps = if is_cheap { 3 } else { 1 };
        // A point on the path is its distance from the first strength, in powers of ten.
        let setting_at =
            |decades: f64| Setting { strength: first.setting.strength * 10f64.powf(decades), ..first.setting };
        let mut costs = vec![(0.0, first.cost())];
        let (mut best_decades, mut best) = (0.0, first.clone());
        for direction in [-step, step] {
            let (mut decades, mut last) = (0.0, first.clone());
            let mut flat_steps = 0;
            while f64::abs(decades) < MAX_DECADES && flat_steps < max_flat_steps {
                decades += direction;
                let next = self.try_setting(setting_at(decades), Some(&last.weights))?;
                costs.push((decades, next.cost()));
                let gain = (last.log_loss - next.log_loss).max(best.cost() - next.cost());
                let helps = gain > worthwhile_gain(last.log_loss);
                if next.beats(&best) {
                    (best_decades, best) = (decades, next.clone());
                } else if !helps {
                    break;
                }
                flat_steps = if helps { 0 } else { flat_steps + 1 };
                last = next;
            }
            if best_decades != 0.0 {
                break;
            }
        }
        let cost_at = |decades: f64| costs.iter().find(|point| point.0 == decades).map(|point| point.1);
        if let (Some(weaker), Some(stronger)) = (cost_at(best_decades - step), cost_at(best_decades + step)) {
            let (offset, gain) = parabola_minimum(weaker, best.cost(), stronger);
            if gain > worthwhile_gain(best.log_loss) / 2.0 {
                self.try_setting(setting_at(best_decades + offset * step), Some(&best.weights))?;
            }
        }
        Ok(())
    }
}

/// Fits a parabola to the values at −1, 0 and 1. Returns where its minimum is, and how far that lies below `middle`.
fn parabola_minimum(left: f64, middle: f64, right: f64) -> (f64, f64) {
    let curvature = left + right - 2.0 * middle;
    let offset = if curvature > 0.0 { (left - right) / (2.0 * curvature) } else { 0.0 };
    (offset, curvature * offset * offset / 2.0)
}

/// Calls `inspect` with the problem of all examples and no penalty, on the first fold's features.
fn with_problem<T>(fitter: Fitter, candidate: &Candidate, setting: Setting, inspect: impl FnOnce(Problem) -> T) -> T {
    let loss = fitter.loss(setting.loss);
    let examples = fitter.for_solver(&fitter.plan.target.examples, loss.outputs());
    inspect(Problem {
        design: &candidate.sets[0].design,
        examples: &examples,
        loss: &*loss,
        penalty: Penalty::default(),
    })
}

/// Where a path starts: at a penalty that is strong, but not so strong that every weight is zero.
pub fn first_strength(fitter: Fitter, candidate: &Candidate, setting: Setting) -> Result<f64> {
    /// Data with fewer rows than this for each feature, such as text, does best with penalties ten times as weak.
    const WIDE_ROWS_A_FEATURE: usize = 30;
    /// The penalty grows with the rows' squared norm, but no further than this.
    const LARGEST_NORM: f64 = 3.0;
    /// With L1, the path starts at this share of the strength at which every weight is zero.
    const L1_START: f64 = 0.03;
    with_problem(fitter, candidate, setting, |problem| {
        let Problem { design, examples, .. } = problem;
        let norms: Vec<f32> = examples.spread(256).map(|index| design.squared_norm(examples.rows[index])).collect();
        let norm = f64::from(norms.iter().sum::<f32>() / norms.len() as f32).clamp(1e-12, 1e12);
        let is_wide = design.features() > examples.len() / WIDE_ROWS_A_FEATURE;
        let ridge = if is_wide { 1.0 } else { 10.0 } * norm.min(norm.sqrt()).min(LARGEST_NORM) / examples.len() as f64;
        if setting.l1_ratio == 0.0 {
            return Ok(ridge);
        }
        let mut origin = Point::at(vec![0.0; problem.parameters()]);
        Objective::new(problem, fitter.control).evaluate(&mut origin)?;
        let steepest =
            origin.gradient[..problem.penalised()].iter().fold(0.0, |largest: f32, slope| largest.max(slope.abs()));
        let lasso = L1_START * f64::from(steepest) / setting.l1_ratio;
        Ok(lasso.min(10.0 * ridge / (1.0 - setting.l1_ratio)).max(1e-12))
    })
}
