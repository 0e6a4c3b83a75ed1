//! Reads the columns once, and finds what must be known before any encoder is fitted: outliers, sentinels and copies.
//! None of it depends on which rows are held out.

use std::borrow::Cow;

use rayon::prelude::*;

use super::copies::{Comparison, Copies};
use super::plan::{Plan, Scheme};
use crate::control::Control;
use crate::error::{Result, Warning, quoted};
use crate::features::{Frame, Input, Interval, Outliers, Tails, TrainingRows, VectorNorms};
use crate::memory;
use crate::model::options_for_stored;
use crate::solve::Examples;
use crate::table::Kind;

/// Finding the levels, the outliers and the copies each count as this share of what is left of the stage.
const PROGRESS_SHARE: f64 = 0.2;
/// A wide table gets at most this many warnings about outliers and sentinels.
const MAX_OUTLIER_WARNINGS: usize = 20;
/// The weight that counts as one row is this quantile of the weights, so that a few tiny ones do not set it.
const UNIT_WEIGHT_QUANTILE: f64 = 0.1;
/// An input may be a serial number if this share of its values in so many rows are different. Only a few are taken so.
const SERIAL_DISTINCT_SHARE: f64 = 0.4;
const SERIAL_SAMPLE_ROWS: usize = 1024;
const MAX_SERIAL_INPUTS: usize = 3;

pub struct Prepared<'a> {
    /// These follow the plan's inputs. Those that no encoder comes to read are dropped from the model at the end.
    pub inputs: Vec<Input>,
    pub frame: Frame<'a>,
    /// What each input's numbers, or its vectors' norms, are clipped to.
    pub bounds: Vec<Option<Interval>>,
    /// For each number, the ranges in which enough outliers lie to have an effect of their own.
    pub tails: Vec<Tails>,
    pub copies: Copies,
    /// These two have an entry for each row of the training table. See [`TrainingRows`].
    weights: Cow<'a, [f32]>,
    counts: Cow<'a, [f32]>,
}

impl<'a> Prepared<'a> {
    pub fn new(plan: &'a Plan, control: &Control, warnings: &mut Vec<Warning>) -> Result<Self> {
        let examples = &plan.target.examples;
        let weights = by_row(plan, Cow::from(&examples.weights[..]));
        let counts = by_row(plan, frequencies(examples));
        let task = control.task(PROGRESS_SHARE, plan.features.inputs.len());
        let fit = plan.features.inputs.par_iter().with_max_len(1).map(|input| {
            Input::fit(plan.table, input.column, input.kind, &counts, plan.features.pooling, control)
                .inspect(|_| task.advance(1))
        });
        let fitted: Vec<_> = fit.collect::<Result<_>>()?;
        memory::reserve(size_of_val(&fitted[..]));
        let (inputs, notes): (Vec<Input>, Vec<_>) = fitted.into_iter().unzip();
        warnings.extend(notes.into_iter().flatten());
        let mut frame = Frame::new(plan.spill.clone());
        frame.append(plan.table, &inputs, &plan.features.columns, control)?;

        let mut prepared =
            Self { inputs, frame, bounds: Vec::new(), tails: Vec::new(), copies: Copies::default(), weights, counts };
        prepared.find_outliers(plan, control, warnings)?;
        control.advance(PROGRESS_SHARE);
        prepared.find_copies(plan, control)?;
        control.advance(PROGRESS_SHARE);
        if let Scheme::Table { table, columns, .. } = &plan.validation.scheme {
            let for_table = |(input, &column): (&Input, &usize)| Input {
                parse_options: options_for_stored(input.parse_options.clone(), table, column),
                ..input.clone()
            };
            let inputs: Vec<Input> = prepared.inputs.iter().zip(columns).map(for_table).collect();
            prepared.frame.append(table, &inputs, columns, control).map_err(|error| error.at("`validation.id`"))?;
        }
        Ok(prepared)
    }

    pub fn training_rows(&self) -> TrainingRows<'_> {
        TrainingRows { frame: &self.frame, weights: &self.weights, counts: &self.counts }
    }

    /// The values of a number or a time in these rows. NaN is missing.
    pub fn numbers_of(&self, input: usize, rows: &[u32]) -> Vec<f64> {
        memory::collect(rows.iter().map(|&row| self.frame.value(input, row as usize).number().unwrap_or(f64::NAN)))
    }

    /// Gives each input its range and, if the job `clips`, its bounds and its sentinels.
    fn find_outliers(&mut self, plan: &'a Plan, control: &Control, warnings: &mut Vec<Warning>) -> Result<()> {
        let clips = plan.features.clips;
        let survey = |(index, input): (usize, &Input)| {
            control.proceed()?;
            Ok(match input.kind {
                Kind::Number | Kind::Datetime => {
                    // A value that counted as missing would break a monotone column's direction.
                    let has_sentinels = clips && plan.terms.monotone[index].is_none();
                    survey_numbers(self.training_rows(), index, input, clips, has_sentinels)
                }
                Kind::Vector | Kind::Sparse => survey_norms(self.training_rows(), index, input, clips),
                _ => None,
            })
        };
        let extents: Vec<Option<Extent>> = self.inputs.par_iter().enumerate().map(survey).collect::<Result<_>>()?;
        let mut notes = Vec::new();
        self.bounds = vec![None; self.inputs.len()];
        self.tails = vec![Tails::default(); self.inputs.len()];
        for (index, extent) in extents.into_iter().enumerate() {
            let Some(Extent { range, bounds, tails, sentinels, warnings }) = extent else { continue };
            let input = &mut self.inputs[index];
            input.range = Some(range).filter(|range| range.width() > 0.0 || !input.kind.is_scalar());
            input.sentinels = sentinels;
            if !input.sentinels.is_empty() {
                self.frame.reread(index, input, plan.table, plan.features.columns[index], control)?;
            }
            self.bounds[index] = clips.then_some(bounds);
            self.tails[index] = tails;
            notes.extend(warnings);
        }
        warnings.extend(notes.into_iter().take(MAX_OUTLIER_WARNINGS));
        Ok(())
    }

    fn find_copies(&mut self, plan: &Plan, control: &Control) -> Result<()> {
        // Copies matter only to validation, and to encoders that count rows.
        let counts_rows = self.inputs.iter().any(|input| input.kind.has_levels() || input.kind == Kind::Text);
        if counts_rows || plan.validation.folds() > 0 {
            self.copies = self.copies_by(&Vec::from_iter(0..self.inputs.len()), plan, control)?;
            if let Some(counts) = self.copies.counts.take() {
                self.counts = by_row(plan, counts.into());
            }
        }
        Ok(())
    }

    /// Finds the rows that are copies as far as the `compared` inputs can tell.
    pub fn copies_by(&self, compared: &[usize], plan: &Plan, control: &Control) -> Result<Copies> {
        let examples = &plan.target.examples;
        let frequencies = &*frequencies(examples);
        let comparison = Comparison { frame: &self.frame, inputs: &self.inputs, compared, examples, frequencies };
        comparison.find_copies(&self.serial_inputs(examples), control)
    }

    /// The few inputs that look most like serial numbers: whole numbers, times or levels that seldom repeat.
    fn serial_inputs(&self, examples: &Examples) -> Vec<usize> {
        let rows = examples.len();
        let distinct_share = |index: usize| match &self.inputs[index] {
            Input { kind: Kind::Category, levels, .. } => levels.len() as f64 / rows as f64,
            Input { kind: kind @ (Kind::Number | Kind::Datetime), .. } => {
                let first_rows = &examples.rows[..rows.min(SERIAL_SAMPLE_ROWS)];
                if *kind == Kind::Number
                    && self.numbers_of(index, first_rows).iter().any(|number| number.fract().abs() > 0.0)
                {
                    return 0.0;
                }
                let distinct = self.training_rows().numbers(index).distinct_sample(SERIAL_SAMPLE_ROWS);
                distinct.len() as f64 / first_rows.len() as f64
            }
            _ => 0.0,
        };
        let shares = (0..self.inputs.len()).into_par_iter().map(|index| (distinct_share(index), index));
        let mut serial: Vec<(f64, usize)> = shares.filter(|&(share, _)| share >= SERIAL_DISTINCT_SHARE).collect();
        serial.sort_by(|a, b| b.0.total_cmp(&a.0));
        serial.into_iter().map(|(_, index)| index).take(MAX_SERIAL_INPUTS.min(self.inputs.len() - 1)).collect()
    }
}

/// How many rows each example stands for, which is at least one.
fn frequencies(examples: &Examples) -> Cow<'_, [f32]> {
    let weights = &examples.weights[..];
    if examples.has_unit_weights() {
        return weights.into();
    }
    let quantile = (UNIT_WEIGHT_QUANTILE * weights.len() as f64) as usize;
    let unit = *memory::cloned(weights).select_nth_unstable_by(quantile, f32::total_cmp).1;
    memory::collect(weights.iter().map(|weight| (weight / unit).max(1.0))).into()
}

/// Spreads a value for each example over the table's rows. A row that is no example gets 0.
fn by_row<'v>(plan: &Plan, values: Cow<'v, [f32]>) -> Cow<'v, [f32]> {
    if values.len() == plan.table.rows() {
        return values;
    }
    let mut of_rows = memory::filled(0.0, plan.table.rows());
    plan.target.examples.rows.iter().zip(&*values).for_each(|(&row, &value)| of_rows[row as usize] = value);
    of_rows.into()
}

/// How far an input's training values reach.
struct Extent {
    /// A new value that lies far beyond this gets a warning. It takes in a long tail, but not an isolated outlier.
    range: Interval,
    /// Values are clipped to this, which leaves out every outlier.
    bounds: Interval,
    tails: Tails,
    sentinels: Vec<f64>,
    warnings: Vec<Warning>,
}

fn survey_numbers(
    training: TrainingRows,
    index: usize,
    input: &Input,
    clips: bool,
    has_sentinels: bool,
) -> Option<Extent> {
    let mut outliers = Outliers::find(&training.numbers(index))?;
    let column = quoted(&input.name);
    let sentinels = if has_sentinels { outliers.take_sentinels(input.kind == Kind::Datetime) } else { Vec::new() };
    let of_sentinel = |&(value, rows): &(f64, usize)| {
        let value = input.spell(value);
        let detail = format!(
            "column {column}: {rows} rows hold {value}, which is far from all other values and counts as missing"
        );
        Warning::new("sentinel_value", detail)
    };
    let mut warnings: Vec<Warning> = sentinels.iter().map(of_sentinel).collect();
    // A long tail is no news to someone who has asked for the textbook cost, but an isolated value may be.
    if let Some(farthest) = outliers.farthest().filter(|&farthest| clips || !outliers.range.contains(farthest)) {
        let [low, high, farthest] =
            [outliers.inliers.low, outliers.inliers.high, farthest].map(|value| input.spell_size(value));
        let detail = format!(
            "column {column}: {} far outside {low} to {high}, as far as {farthest}; {}",
            if outliers.rows() == 1 { "1 row lies".to_owned() } else { format!("{} rows lie", outliers.rows()) },
            treatment(clips)
        );
        warnings.push(Warning::new("outliers", detail));
    }
    let sentinels = sentinels.into_iter().map(|(value, _)| value).collect();
    Some(Extent { range: outliers.range, bounds: outliers.inliers, tails: outliers.tails(), sentinels, warnings })
}

fn survey_norms(training: TrainingRows, index: usize, input: &Input, clips: bool) -> Option<Extent> {
    let VectorNorms { range, outliers } = VectorNorms::of(training, index, clips)?;
    let warning = (outliers > 0).then(|| {
        let rows = match (clips, outliers) {
            (false, _) => "some rows have".to_owned(),
            (true, 1) => "1 row has".to_owned(),
            (true, count) => format!("{count} rows have"),
        };
        let detail = format!(
            "column {}: {rows} an L2 norm far above the others', which reach {}; {}",
            quoted(&input.name),
            input.spell_size(range.high),
            treatment(clips)
        );
        Warning::new("outliers", detail)
    });
    Some(Extent {
        range,
        bounds: range,
        tails: Tails::default(),
        sentinels: Vec::new(),
        warnings: warning.into_iter().collect(),
    })
}

fn treatment(clips: bool) -> &'static str {
    if clips { "they count as the edge of that range" } else { "they are used as they are, unless `clip` is true" }
}
