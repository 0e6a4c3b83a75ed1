//! Chooses the loss, the L1 ratio and the strength for one candidate, by validation.

use ndarray::Array2;

use super::candidate::Candidate;
use super::fit::{Hyperparameters, TrainingContext};
use super::folds::Folds;
use super::temperature::Tempering;
use super::validate::{SEARCH_TOLERANCE, Validated, validate};
use crate::error::Result;
use crate::memory;
use crate::model::Trial;
use crate::solve::{Objective, Penalty, Point, Problem};
use crate::spec::Metric;

/// A trial that is compared with no other is solved this closely, since its figures are only there to be read.
const SINGLE_TRIAL_TOLERANCE: f64 = 1e-5;
/// A trial counts as this share of what is left of the search.
const TRIAL_PROGRESS: f64 = 0.07;
/// With fewer held-out rows than this, a search would follow noise.
const MIN_HELD_OUT_ROWS: usize = 20;
/// A path of strengths goes at most this many powers of ten from its start.
const MAX_DECADES: f64 = 9.0;
/// Where a pass over the data costs less than this, the path takes short steps and is slow to give up.
const CHEAP_PASS: f64 = 3e6;
/// Such a path ends after this many steps in a row that gain next to nothing.
const MAX_FLAT_STEPS: usize = 3;
/// A trial is all but as good as the best if its log loss is at most this many times the best's.
const NEARLY_BEST: f64 = 1.006;

/// A step along the path is worth another if it gains this share of the log loss. A log loss outside this range counts as
/// its nearer end, so that an easy task does not chase crumbs and a hard one does not give up early.
const WORTHWHILE_SHARE: f64 = 2e-3;
const TYPICAL_LOG_LOSS: (f64, f64) = (0.1, 0.5);

/// The temperature at which models were found to do `best`, and the powers of ten by which the strength must fall for
/// the temperature to rise tenfold.
struct TemperatureGuide {
    best: f64,
    decades: f64,
}

const TEXT_GUIDE: TemperatureGuide = TemperatureGuide { best: 0.8, decades: 6.0 };
const TABLE_GUIDE: TemperatureGuide = TemperatureGuide { best: 1.0, decades: 12.0 };
/// Held-out scores that call for a higher temperature than this come from too weak a penalty.
const OVERCONFIDENT_TEMPERATURE: f64 = 1.1;
/// A step of fewer powers of ten than this is not worth a trial.
const MIN_TEMPERATURE_STEP: f64 = 0.25;
/// A valley is narrow if the losses a power of ten to either side average this many worthwhile gains more.
const NARROW_VALLEY: f64 = 2.0;

fn worthwhile_gain(log_loss: f64) -> f64 {
    WORTHWHILE_SHARE * log_loss.clamp(TYPICAL_LOG_LOSS.0, TYPICAL_LOG_LOSS.1)
}

/// Whether a gain is small, and the next would not be worthwhile if gains kept shrinking at the same rate.
fn is_levelling_off(last_gain: f64, gain: f64, log_loss: f64) -> bool {
    const SMALL_GAIN_FACTOR: f64 = 4.0;
    let worthwhile = worthwhile_gain(log_loss);
    gain < SMALL_GAIN_FACTOR * worthwhile && gain * gain < worthwhile * last_gain
}

/// The strength that `"auto"` stands for when there is nothing to validate on. It is scikit-learn's default.
pub fn default_strength(context: TrainingContext) -> f64 {
    1.0 / context.plan.target.examples.len() as f64
}

/// Returns the strengths to try, or nothing if they are to be found by following a path.
pub fn listed_strengths(context: TrainingContext, folds: &Folds) -> Option<Vec<f64>> {
    let is_too_small = folds.held_out.len() < MIN_HELD_OUT_ROWS;
    context.plan.search.strengths.clone().or_else(|| is_too_small.then(|| vec![default_strength(context)]))
}

pub struct Search<'s, 'a> {
    context: TrainingContext<'a>,
    candidate: &'s Candidate<'s>,
    trials: Vec<Trial>,
    best: Option<Validated>,
    extension_start: Option<Validated>,
}

pub struct SearchResult {
    pub best: Validated,
    /// A former best, which is replaced only once it trails the best by more than `NEARLY_BEST`. It mostly has a
    /// stronger penalty. More features want a stronger penalty too, so it is the place to try them from.
    pub extension_start: Validated,
    pub trials: Vec<Trial>,
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn new(context: TrainingContext<'a>, candidate: &'s Candidate<'s>) -> Self {
        Self { context, candidate, trials: Vec::new(), best: None, extension_start: None }
    }

    /// Goes on from `trials` that were made elsewhere, of which `best` is the chosen one.
    pub fn resume(&mut self, best: Validated, trials: Vec<Trial>) {
        (self.best, self.extension_start, self.trials) = (Some(best.clone()), Some(best), trials);
    }

    /// Tries every combination that the plan lists.
    pub fn try_all(&mut self) -> Result<()> {
        let plan = &self.context.plan.search;
        let strengths = listed_strengths(self.context, self.candidate.folds);
        let is_single =
            plan.losses.len() * plan.l1_ratios.len() == 1 && strengths.as_ref().is_some_and(|all| all.len() == 1);
        let tolerance = if is_single { SINGLE_TRIAL_TOLERANCE } else { SEARCH_TOLERANCE };
        for &loss in &plan.losses {
            for &l1_ratio in &plan.l1_ratios {
                let mut setting = Hyperparameters { loss, l1_ratio, strength: 0.0 };
                let Some(strengths) = &strengths else {
                    setting.strength = first_strength(self.context, self.candidate, setting)?;
                    let first = self.try_setting(setting, None)?;
                    self.follow_path(first)?;
                    continue;
                };
                let mut starts = None;
                for &strength in strengths {
                    starts = Some(
                        self.try_to_tolerance(Hyperparameters { strength, ..setting }, starts.as_deref(), tolerance)?
                            .weights,
                    );
                }
            }
        }
        Ok(())
    }

    /// Something must have been tried.
    pub fn finish(self) -> SearchResult {
        let (best, extension_start) = self.best.zip(self.extension_start).expect("a setting was validated");
        SearchResult { best, extension_start, trials: self.trials }
    }

    pub fn try_setting(&mut self, setting: Hyperparameters, starts: Option<&[Array2<f32>]>) -> Result<Validated> {
        self.try_to_tolerance(setting, starts, SEARCH_TOLERANCE)
    }

    fn try_to_tolerance(
        &mut self,
        setting: Hyperparameters,
        starts: Option<&[Array2<f32>]>,
        tolerance: f64,
    ) -> Result<Validated> {
        let found = validate(self.context, self.candidate, setting, starts, tolerance)?;
        self.context.control.report(|progress| progress.trials += 1);
        self.context.control.advance(TRIAL_PROGRESS);
        let chosen = self.best.as_ref().is_none_or(|best| found.beats(best));
        if chosen {
            self.trials.iter_mut().for_each(|trial| trial.chosen = false);
            self.best = Some(found.clone());
            let is_nearly_best = |early: &Validated| {
                early.log_loss <= NEARLY_BEST * found.log_loss && early.setting.loss == setting.loss
            };
            if !self.extension_start.as_ref().is_some_and(is_nearly_best) {
                self.extension_start = Some(found.clone());
            }
        }
        let Hyperparameters { loss, l1_ratio, strength } = setting;
        self.trials.push(Trial {
            loss,
            l1_ratio,
            strength,
            extended: false,
            rows: None,
            interactions: self.candidate.interactions(),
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
        if first.is_tempered && first.metric == Metric::LogLoss {
            return self.follow_temperature(first);
        }
        let is_cheap =
            with_problem(self.context, self.candidate, first.setting, |problem| problem.pass_flops()) < CHEAP_PASS;
        let mut path = Path {
            step: if is_cheap || first.setting.l1_ratio > 0.0 { 0.5 } else { 1.0 },
            is_cheap,
            losses: vec![(0.0, first.validation_loss())],
            best_position: 0.0,
            best: first.clone(),
            first,
        };
        // Weak penalties are the slowest to fit, so they come second if the first fit is too sure of itself already.
        let direction = if !is_cheap && self.is_overconfident(&path.first) { 1.0 } else { -1.0 };
        self.walk(&mut path, direction)?;
        if path.best_position == 0.0 {
            self.walk(&mut path, -direction)?;
        }
        self.refine(&path)
    }

    fn is_overconfident(&self, trial: &Validated) -> bool {
        let loss = self.context.loss(trial.setting.loss);
        let held_out = self.context.for_solver(&self.candidate.folds.held_out, loss.outputs());
        let temperature = || Tempering::new(self.context, loss.outputs()).fit(&*loss, &trial.scores, &held_out);
        loss.is_likelihood() && trial.metric == Metric::LogLoss && temperature() > OVERCONFIDENT_TEMPERATURE
    }

    /// A temperature says which way the best strength lies, and about how far. This follows it for as long as that helps.
    pub fn follow_temperature(&mut self, mut last: Validated) -> Result<()> {
        let TemperatureGuide { best, decades } =
            if self.context.plan.terms.contrast { TEXT_GUIDE } else { TABLE_GUIDE };
        for _ in 0..MAX_DECADES as usize {
            let step = (decades * (last.temperature / best).log10()).clamp(-1.0, 1.0);
            if !last.is_tempered || step.abs() < MIN_TEMPERATURE_STEP {
                break;
            }
            let setting = Hyperparameters { strength: last.setting.strength * 10f64.powf(step), ..last.setting };
            let next = self.try_setting(setting, Some(&last.weights))?;
            if last.validation_loss() - next.validation_loss() < worthwhile_gain(last.log_loss) {
                break;
            }
            last = next;
        }
        Ok(())
    }

    /// Steps away from the first strength, down for a `direction` of −1 and up for 1, until that stops helping.
    fn walk(&mut self, path: &mut Path, direction: f64) -> Result<()> {
        let mut position = 0.0;
        let mut last = path.first.clone();
        let mut last_gain = 0.0;
        let mut flat_steps = 0;
        while f64::abs(position) < MAX_DECADES && flat_steps < MAX_FLAT_STEPS {
            position += direction * path.step;
            let next = self.try_setting(path.setting_at(position), Some(&last.weights))?;
            path.losses.push((position, next.validation_loss()));
            // Every metric is on about the scale of the log loss, so one threshold serves for a gain in either.
            let gain = (last.log_loss - next.log_loss).max(path.best.validation_loss() - next.validation_loss());
            let helps = gain > worthwhile_gain(last.log_loss);
            if next.beats(&path.best) {
                path.best_position = position;
                path.best = next.clone();
            } else if !helps {
                break;
            }
            // Weak penalties are the slowest to fit, so on large data the path ends as soon as it levels off.
            if !path.is_cheap && (!helps || is_levelling_off(last_gain, gain, last.log_loss)) {
                break;
            }
            flat_steps = if helps { 0 } else { flat_steps + 1 };
            last_gain = gain;
            last = next;
        }
        Ok(())
    }

    /// Tries the minimum of the parabola through the best point and its two neighbours, if that promises enough.
    fn refine(&mut self, path: &Path) -> Result<()> {
        let Path { best, best_position, step, .. } = path;
        if let (Some(weaker), Some(stronger)) = (path.loss_at(best_position - step), path.loss_at(best_position + step))
        {
            let (offset, gain) = parabola_minimum(weaker, best.validation_loss(), stronger);
            let worthwhile = worthwhile_gain(best.log_loss);
            // The loss levels off under strong penalties, so in a narrow valley the parabola's minimum is too strong.
            let depth = (weaker + stronger) / 2.0 - best.validation_loss();
            let is_narrow = *step == 1.0 && offset < 0.0 && depth > NARROW_VALLEY * worthwhile;
            if let Some(offset) = (gain > worthwhile / 2.0).then_some(offset).or(is_narrow.then_some(-0.5)) {
                self.try_setting(path.setting_at(best_position + offset * step), Some(&best.weights))?;
            }
        }
        Ok(())
    }
}

/// A regularisation path. A position on it is a distance from the first strength, in powers of ten.
struct Path {
    first: Validated,
    step: f64,
    is_cheap: bool,
    /// Each position that has been tried, with its validation loss.
    losses: Vec<(f64, f64)>,
    best_position: f64,
    best: Validated,
}

impl Path {
    fn setting_at(&self, position: f64) -> Hyperparameters {
        Hyperparameters { strength: self.first.setting.strength * 10f64.powf(position), ..self.first.setting }
    }

    fn loss_at(&self, position: f64) -> Option<f64> {
        self.losses.iter().find(|point| point.0 == position).map(|point| point.1)
    }
}

/// Fits a parabola to the values at −1, 0 and 1. Returns where its minimum is, and how far that lies below `middle`.
fn parabola_minimum(left: f64, middle: f64, right: f64) -> (f64, f64) {
    let curvature = left + right - 2.0 * middle;
    let offset = if curvature > 0.0 { (left - right) / (2.0 * curvature) } else { 0.0 };
    (offset, curvature * offset * offset / 2.0)
}

/// Calls `inspect` with the problem of all examples and no penalty, on the first fold's features.
fn with_problem<T>(
    context: TrainingContext,
    candidate: &Candidate,
    setting: Hyperparameters,
    inspect: impl FnOnce(Problem) -> T,
) -> T {
    let loss = context.loss(setting.loss);
    let examples = context.for_solver(&context.plan.target.examples, loss.outputs());
    inspect(Problem {
        design: &candidate.sets[0].design,
        examples: &examples,
        loss: &*loss,
        penalty: Penalty::default(),
    })
}

/// Where a path starts: at a penalty that is strong, but not so strong that every weight is zero.
pub fn first_strength(context: TrainingContext, candidate: &Candidate, setting: Hyperparameters) -> Result<f64> {
    /// Data with fewer rows than this for each feature, such as text, is wide. Other data does best with penalties
    /// this many times as strong.
    const WIDE_ROWS_A_FEATURE: usize = 30;
    const TALL_FACTOR: f64 = 10.0;
    /// Texts with a contrast do best with penalties about this many times as weak.
    const CONTRAST_DIVISOR: f64 = 20.0;
    /// The rows' mean squared norm is estimated from this many, and counts for at most this much.
    const NORM_ROWS: usize = 256;
    const MAX_SCALE: f64 = 3.0;
    /// With L1, the path starts at this share of the strength at which every weight is zero, unless its L2 part would
    /// then be more than this many times what L2 alone starts from.
    const L1_START: f64 = 0.03;
    const MAX_L2_FACTOR: f64 = 10.0;
    /// Features or gradients that are all zero must not give a strength of zero.
    const TINY: f64 = 1e-12;
    with_problem(context, candidate, setting, |problem| {
        let Problem { design, examples, .. } = problem;
        let norms: Vec<f32> =
            examples.sample_evenly(NORM_ROWS).map(|index| design.squared_norm(examples.rows[index])).collect();
        let squared_norm = f64::from(norms.iter().sum::<f32>() / norms.len() as f32).max(TINY);
        // A norm below 1 comes from small units, which the penalty must follow. One above 1 mostly comes from having more
        // features, which calls for less.
        let scale = squared_norm.min(squared_norm.sqrt()).min(MAX_SCALE);
        let is_wide = design.features() > examples.len() / WIDE_ROWS_A_FEATURE;
        let ridge = if is_wide { 1.0 } else { TALL_FACTOR } * scale / examples.len() as f64;
        if setting.l1_ratio == 0.0 {
            return Ok(if is_wide && context.plan.terms.contrast { ridge / CONTRAST_DIVISOR } else { ridge });
        }
        let mut origin = Point::at(memory::filled(0.0, problem.parameters()));
        Objective::new(problem, context.control).evaluate(&mut origin)?;
        let steepest =
            origin.gradient[..problem.penalised()].iter().fold(0.0, |largest: f32, slope| largest.max(slope.abs()));
        let lasso = L1_START * f64::from(steepest) / setting.l1_ratio;
        Ok(lasso.min(MAX_L2_FACTOR * ridge / (1.0 - setting.l1_ratio)).max(TINY))
    })
}
