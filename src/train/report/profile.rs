//! Measures each effect on the training rows: how much it moves the score, and how many rows lie where.

use indexmap::IndexMap;
use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;

use crate::features::{Domain, Effect, Features};
use crate::memory;
use crate::model::{EffectProfile, Importance};
use crate::solve::Solution;
use crate::table::Moments;
use crate::train::fit::TrainingContext;
use crate::train::refit::Fitted;

/// The rows are sampled so that the deviations take about so many multiplications, within these bounds on the rows.
const MULTIPLICATIONS: f64 = 4e6;
const MIN_ROWS: usize = 100;
const MAX_ROWS: usize = 4000;
/// At most this many rows are counted at once, which `f32` does exactly.
const COUNTED_ROWS: usize = 1 << 20;

/// Also returns each effect's `means` as they are if every row counts the same, which is how new rows are counted.
pub fn measure(context: TrainingContext, fitted: &Fitted) -> (Vec<EffectProfile>, Vec<Vec<f64>>) {
    let effects = fitted.features.effects();
    if let [Effect { domain: Domain::Many(_), .. }] = effects[..] {
        let examples = &context.plan.target.examples;
        let profile = of_sole_effect(fitted, Some(&examples.weights));
        let means =
            if examples.has_unit_weights() { profile.means.clone() } else { of_sole_effect(fitted, None).means };
        return (vec![profile], vec![means]);
    }
    let (deviations, sums) = rayon::join(|| deviations(context, fitted, &effects), || feature_sums(context, fitted));
    let examples = &context.plan.target.examples;
    let profile = |(effect, deviation): (&Effect, f64)| {
        let features = || effect.encoders.iter().flat_map(|(_, features)| features.clone());
        let (points, rows) = match effect.domain {
            Domain::Number { input, since } => count_numbers(context, fitted, effect, input, since),
            Domain::States(_) => {
                let mut rows: Vec<u64> = memory::collect(features().map(|feature| sums[(feature, 0)] as u64));
                rows.push((examples.len() as u64).saturating_sub(rows.iter().sum()));
                (Vec::new(), rows)
            }
            Domain::Many(_) => Default::default(),
        };
        let means = |column: usize, total: f64| {
            let mut means = Array1::zeros(fitted.solution.weights.ncols());
            for feature in features() {
                let mean = sums[(feature, column)] / total;
                means.zip_mut_with(&fitted.solution.weights.row(feature), |sum, &weight| {
                    *sum += mean * f64::from(weight)
                });
            }
            means.to_vec()
        };
        let weighted = means(sums.ncols() - 1, examples.total_weight());
        let unweighted = if sums.ncols() == 1 { weighted.clone() } else { means(0, examples.len() as f64) };
        (EffectProfile { means: weighted, deviation, points, rows }, unweighted)
    };
    effects.par_iter().zip(deviations).map(profile).unzip()
}

/// A text or a vector that is all there is to a model needs no pass over the rows, since it is the score less the bias.
fn of_sole_effect(fitted: &Fitted, row_weights: Option<&[f32]>) -> EffectProfile {
    let Solution { weights, scores, .. } = &fitted.solution;
    let of_output = |output: usize| {
        let own: Vec<f64> =
            memory::collect(scores[output..].iter().step_by(weights.ncols()).map(|&score| score.into()));
        Moments::of(&own, row_weights)
    };
    let moments: Vec<Moments> = (0..weights.ncols()).into_par_iter().map(of_output).collect();
    let bias = |output: usize| f64::from(weights.get((fitted.design.features(), output)).copied().unwrap_or(0.0));
    EffectProfile {
        means: moments.iter().enumerate().map(|(output, own)| own.mean - bias(output)).collect(),
        deviation: moments.iter().map(|own| own.deviation()).fold(0.0, f64::hypot),
        points: Vec::new(),
        rows: Vec::new(),
    }
}

/// Ranks the columns and the interactions. The parts of a time count as one, as if they were independent.
pub fn importance(features: &Features, profile: &[EffectProfile]) -> Vec<Importance> {
    let mut deviations: IndexMap<String, f64> = features.inputs.iter().map(|input| (input.name.clone(), 0.0)).collect();
    for (effect, own) in features.effects().iter().zip(profile) {
        let deviation = deviations.entry(effect.encoders[0].0.column(&features.inputs)).or_default();
        *deviation = deviation.hypot(own.deviation);
    }
    let total = deviations.values().sum::<f64>().max(f64::MIN_POSITIVE);
    let is_alone = deviations.len() == 1;
    let share = |(column, deviation): (String, f64)| Importance {
        column,
        importance: if is_alone { 1.0 } else { deviation / total },
    };
    let mut shares: Vec<Importance> = deviations.into_iter().map(share).collect();
    shares.sort_by(|a, b| b.importance.total_cmp(&a.importance));
    shares
}

/// The standard deviation of each effect's part of the scores, over all outputs.
fn deviations(context: TrainingContext, fitted: &Fitted, effects: &[Effect]) -> Vec<f64> {
    let weights = &fitted.solution.weights;
    let outputs = weights.ncols();
    let mut owners = memory::filled(0, fitted.design.features());
    for (owner, effect) in effects.iter().enumerate() {
        effect.encoders.iter().for_each(|(_, features)| owners[features.clone()].fill(owner));
    }
    let (dense, sparse) = fitted.design.values_per_row();
    let affordable_rows = (MULTIPLICATIONS / ((dense + sparse + 1.0) * outputs as f64)) as usize;
    let examples = &context.plan.target.examples;
    let sample = examples.select(examples.sample_evenly(affordable_rows.clamp(MIN_ROWS, MAX_ROWS)));

    let [mut parts, mut means, mut mean_squares] = [(); 3].map(|()| Array2::<f64>::zeros((effects.len(), outputs)));
    for (&row, &weight) in sample.rows.iter().zip(&sample.weights) {
        parts.fill(0.0);
        fitted.design.visit(row, |feature, value| {
            if let Some(&owner) = owners.get(feature) {
                (0..outputs).for_each(|output| parts[(owner, output)] += f64::from(value * weights[(feature, output)]));
            }
        });
        let share = f64::from(weight) / sample.total_weight();
        means.scaled_add(share, &parts);
        mean_squares.zip_mut_with(&parts, |mean_square, part| *mean_square += share * part * part);
    }
    (mean_squares - &means * &means).sum_axis(Axis(1)).iter().map(|variance| variance.max(0.0).sqrt()).collect()
}

/// Each feature's plain sum over the training rows, which for an indicator is its count of rows. A second column has the
/// weighted sum, unless that is the same.
fn feature_sums(context: TrainingContext, fitted: &Fitted) -> Array2<f64> {
    let examples = &context.plan.target.examples;
    let outputs = if examples.has_unit_weights() { 1 } else { 2 };
    let of_rows = |(rows, weights): (&[u32], &[f32])| {
        memory::reserve_for::<f64>(fitted.design.columns() * outputs);
        let mut totals = Array2::zeros((fitted.design.columns(), outputs));
        for (rows, weights) in rows.chunks(COUNTED_ROWS).zip(weights.chunks(COUNTED_ROWS)) {
            let factors: Vec<f32> =
                memory::collect(weights.iter().flat_map(|&weight| [1.0, weight].into_iter().take(outputs)));
            let mut sums = memory::filled(0.0, outputs * fitted.design.columns());
            fitted.design.add_gradient(rows, outputs, &factors, &mut sums, &[]);
            totals.zip_mut_with(&fitted.design.unflatten(sums, outputs), |total: &mut f64, &sum| {
                *total += f64::from(sum)
            });
        }
        totals
    };
    // The chunks are added in order, so that a job repeats to the bit.
    let chunk_rows = examples.len().div_ceil(rayon::current_num_threads());
    let chunks = examples.rows.par_chunks(chunk_rows).zip(examples.weights.par_chunks(chunk_rows));
    chunks.map(of_rows).collect::<Vec<_>>().into_iter().reduce(|sum, own| sum + own).expect("there are examples")
}

/// The points at which a number's effect is shown, and the rows from each up to the next. The missing ones come last.
fn count_numbers(
    context: TrainingContext,
    fitted: &Fitted,
    effect: &Effect,
    input: usize,
    since: Option<usize>,
) -> (Vec<f64>, Vec<u64>) {
    let breakpoints = effect.breakpoints(&fitted.features.inputs);
    let mut points = [breakpoints.clone(), effect.grid(&fitted.features.inputs)].concat();
    points.sort_unstable_by(f64::total_cmp);
    points.dedup();
    let numbers = |input: usize| context.prepared.training_rows().numbers(fitted.input_indices[input]);
    let mut rows = vec![0; points.len() + 1];
    let slot =
        |value: f64| if value.is_nan() { points.len() } else { points[1..].partition_point(|&point| point <= value) };
    since
        .into_iter()
        .fold(numbers(input), |own, start| own.minus(&numbers(start)))
        .for_each(slot, |slot| rows[slot] += 1);
    let missing = rows[points.len()];
    let is_needed = |&(point, rows): &(f64, u64)| rows > 0 || breakpoints.contains(&point);
    let (points, mut rows): (Vec<f64>, Vec<u64>) = points.into_iter().zip(rows).filter(is_needed).unzip();
    rows.push(missing);
    (points, rows)
}
