//! Chooses what each time becomes, by what helps to predict later rows from earlier ones.
//!
//! In a random split, a trend or a month is judged on rows from the very weeks that it was fitted on. New rows come after
//! those weeks. So here each part of a time is tried on a few successive periods, and each period is predicted from the
//! rows before it.

use super::candidate::{Candidate, FeatureGroup};
use super::fit::{Hyperparameters, TrainingContext};
use super::folds::{Fold, Folds};
use super::plan::{TimePart, TimePlan};
use super::search::first_strength;
use super::split;
use super::validate::{SEARCH_TOLERANCE, Validated, validate};
use crate::error::Result;
use crate::solve::LossKind;
use crate::table::Kind;

/// The periods start where these shares of the rows are left.
const PERIOD_STARTS: [f64; 3] = [0.45, 0.3, 0.15];
/// With fewer rows than this there is nothing to judge by, and a time keeps only its trend.
const MIN_ROWS: usize = 60;
/// Parts are judged on at most this many rows.
const MAX_ROWS: usize = 40_000;
/// The span between two times is tried only among the first few times.
const MAX_SPANNED_TIMES: usize = 4;
/// A gain or a loss is more than chance from this many standard errors. The bar is low, since both errors are costly.
const CLEAR_Z_SCORE: f64 = 1.0;
/// A month can only come round again in data that spans more than a year.
const YEAR_SECONDS: f64 = 366.0 * 86_400.0;

/// Returns the parts that the model gets, each with its input. `base` are the features that it has anyway.
pub fn choose_parts(context: TrainingContext, base: &[FeatureGroup]) -> Result<Vec<(usize, TimePart)>> {
    let inputs = &context.plan.features.inputs;
    let mut chosen = Vec::new();
    for (input, plan) in inputs.iter().enumerate() {
        if let Some(TimePlan::Given(parts)) = &plan.time {
            chosen.extend(parts.iter().map(|&part| (input, part)));
        }
    }
    let open = || (0..inputs.len()).filter(|&input| inputs[input].time == Some(TimePlan::WhatHelps));
    for input in open() {
        let groups = [base, &context.time_features(&chosen)?].concat();
        chosen.extend(helpful_parts(context, input, &groups)?.into_iter().map(|part| (input, part)));
    }
    // A model needs something to go by, however little it helps.
    if base.is_empty() && chosen.is_empty() {
        chosen.extend(open().map(|input| (input, TimePart::Trend)));
    }
    Ok(chosen)
}

/// Adds a time's parts to `groups` one at a time, and keeps those that help.
fn helpful_parts(context: TrainingContext, input: usize, groups: &[FeatureGroup]) -> Result<Vec<TimePart>> {
    let Some(periods) = periods(context, input) else { return Ok(vec![TimePart::Trend]) };
    let mut candidate = Candidate::new(groups, &periods, context)?;
    let mut setting = Hyperparameters { loss: LossKind::Logistic, l1_ratio: 0.0, strength: 0.0 };
    // The strength must suit the time's features too, which may be all that there are.
    setting.strength = first_strength(context, &candidate, setting)?.max(1.0 / periods.held_out.len() as f64);
    let mut current = validate(context, &candidate, setting, None, SEARCH_TOLERANCE)?;
    let mut helpful = Vec::new();
    for part in possible_parts(context, input) {
        let more = context.time_features(&[(input, part)])?;
        if more.is_empty() {
            continue;
        }
        let extended = candidate.extended(&more, context)?;
        let found = validate(
            context,
            &extended,
            setting,
            Some(&extended.carry(&candidate, &current.weights)),
            SEARCH_TOLERANCE,
        )?;
        if helps(part, &periods, &current, &found) {
            helpful.push(part);
            (candidate, current) = (extended, found);
        }
    }
    Ok(helpful)
}

/// Folds that each hold out one period, and train on the rows before it and on those with no time.
fn periods(context: TrainingContext, input: usize) -> Option<Folds> {
    let all = &context.plan.target.examples;
    let examples = Some(all.select(all.sample_evenly(MAX_ROWS))).filter(|examples| examples.len() >= MIN_ROWS)?;
    let times = context.prepared.numbers_of(input, &examples.rows);
    let mut cutoffs = split::cutoffs(&times, &PERIOD_STARTS)?;
    cutoffs.push(f64::INFINITY);
    let select =
        |is_wanted: &dyn Fn(f64) -> bool| examples.select((0..times.len()).filter(|&index| is_wanted(times[index])));
    let fold = |period: &[f64]| Fold {
        training: select(&|time| time < period[0] || time.is_nan()),
        held_out: select(&|time| (period[0]..period[1]).contains(&time)),
    };
    Folds::new(cutoffs.windows(2).map(fold).collect())
}

fn possible_parts(context: TrainingContext, input: usize) -> Vec<TimePart> {
    let inputs = &context.prepared.inputs;
    let is_alike =
        |&other: &usize| context.plan.features.inputs[other].time.is_some() && inputs[other].kind == inputs[input].kind;
    let preceding_columns: Vec<usize> = (0..input).filter(is_alike).collect();
    let mut parts: Vec<TimePart> = match preceding_columns.len() < MAX_SPANNED_TIMES {
        true => preceding_columns.into_iter().map(TimePart::Since).collect(),
        false => Vec::new(),
    };
    if inputs[input].kind == Kind::Datetime {
        parts.extend([TimePart::Hour, TimePart::Weekday]);
        parts.extend(inputs[input].range.is_some_and(|range| range.width() > YEAR_SECONDS).then_some(TimePart::Month));
    }
    parts.push(TimePart::Trend);
    parts
}

/// Hours, weekdays and spans recur all through each period, so any gain will do. A trend or a month can gain from one
/// lucky period, so it must gain by more than chance overall and clearly lose in none.
fn helps(part: TimePart, periods: &Folds, without: &Validated, with: &Validated) -> bool {
    let [before, after] = [without, with].map(|trial| periods.outcomes(&trial.head, &trial.scores).rows);
    let gains: Vec<f64> = before
        .iter()
        .zip(&after)
        .map(|(before, after)| f64::from(before.weight * (before.log_loss - after.log_loss)))
        .collect();
    // The sum of some rows' gains, in standard errors.
    let z_score = |gains: &[f64]| gains.iter().sum::<f64>() / gains.iter().map(|gain| gain * gain).sum::<f64>().sqrt();
    if !matches!(part, TimePart::Trend | TimePart::Month) {
        return z_score(&gains) > 0.0;
    }
    let mut rest = &gains[..];
    let mut by_period = periods.folds.iter().filter_map(|fold| rest.split_off(..fold.held_out.len()));
    z_score(&gains) > CLEAR_Z_SCORE && !by_period.any(|gains| z_score(gains) < -CLEAR_Z_SCORE)
}
