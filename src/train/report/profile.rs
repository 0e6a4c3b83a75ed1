//! Measures each effect on the training rows: how much it moves the score, and how many rows lie where.

use indexmap::IndexMap;
use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;

use crate::features::{Domain, Effect, Features};
use crate::model::{EffectProfile, Importance};
use crate::train::fit::TrainingContext;
use crate::train::refit::Fitted;

/// The rows are sampled so that the moments take about so many multiplications, within these bounds on the rows.
const MULTIPLICATIONS: f64 = 4e6;
const MIN_ROWS: usize = 100;
const MAX_ROWS: usize = 4000;
/// One task counts this many rows, which `f32` does exactly.
const COUNTED_ROWS: usize = 1 << 16;

pub fn measure(context: TrainingContext, fitted: &Fitted) -> Vec<EffectProfile> {
    let effects = fitted.features.effects();
    let has_states = effects.iter().any(|effect| matches!(effect.domain, Domain::States(_)));
    let ((means, deviations), sums) =
        rayon::join(|| moments(context, fitted, &effects), || has_states.then(|| feature_sums(context, fitted)));
    let profile = |(index, effect): (usize, &Effect)| {
        let (points, rows) = match (effect.domain, &sums) {
            (Domain::Number { input, since }, _) => count_numbers(context, fitted, effect, input, since),
            (Domain::States(_), Some(sums)) => {
                let mut rows = sums[effect.encoders[0].1.clone()].to_vec();
                rows.push((context.plan.target.examples.len() as u64).saturating_sub(rows.iter().sum()));
                (Vec::new(), rows)
            }
            _ => Default::default(),
        };
        EffectProfile { means: means.row(index).to_vec(), deviation: deviations[index], points, rows }
    };
    effects.par_iter().enumerate().map(profile).collect()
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

/// The mean of each effect's part of each score, and its standard deviation over all outputs.
fn moments(context: TrainingContext, fitted: &Fitted, effects: &[Effect]) -> (Array2<f64>, Array1<f64>) {
    let weights = &fitted.solution.weights;
    let outputs = weights.ncols();
    let mut owners = vec![0; fitted.design.features()];
    for (owner, effect) in effects.iter().enumerate() {
        effect.encoders.iter().for_each(|(_, features)| owners[features.clone()].fill(owner));
    }
    let (dense, sparse) = fitted.design.values_per_row();
    let affordable_rows = match effects {
        // There is nothing to rank it against, and nothing to draw.
        [Effect { domain: Domain::Many(_), .. }] => 0,
        _ => (MULTIPLICATIONS / ((dense + sparse + 1.0) * outputs as f64)) as usize,
    };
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
    let deviations = (mean_squares - &means * &means).sum_axis(Axis(1)).mapv(|variance| variance.max(0.0).sqrt());
    (means, deviations)
}

/// Each feature's sum over the training rows, which for an indicator is its count of rows.
fn feature_sums(context: TrainingContext, fitted: &Fitted) -> Vec<u64> {
    let of_rows = |rows: &[u32]| {
        let mut sums = vec![0.0; fitted.design.columns()];
        fitted.design.add_gradient(rows, 1, &vec![1.0; rows.len()], &mut sums, &[]);
        sums.into_iter().map(|sum| sum as u64).collect::<Vec<u64>>()
    };
    let add = |left: Vec<u64>, right: Vec<u64>| left.into_iter().zip(right).map(|(a, b)| a.saturating_add(b)).collect();
    context.plan.target.examples.rows.par_chunks(COUNTED_ROWS).map(of_rows).reduce_with(add).unwrap_or_default()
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
    since.into_iter().fold(numbers(input), |own, start| own.minus(&numbers(start))).values().for_each(|value| {
        rows[if value.is_nan() { points.len() } else { points[1..].partition_point(|&point| point <= value) }] += 1;
    });
    let missing = rows[points.len()];
    let is_needed = |&(point, rows): &(f64, u64)| rows > 0 || breakpoints.contains(&point);
    let (points, mut rows): (Vec<f64>, Vec<u64>) = points.into_iter().zip(rows).filter(is_needed).unzip();
    rows.push(missing);
    (points, rows)
}
