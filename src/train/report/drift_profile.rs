//! Profiles a sample of the training rows and of the validation scores, for new rows to be compared with.

use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;

use crate::features::{Text, Value};
use crate::memory;
use crate::model::drift::{ColumnProfile, DriftProfile, MAX_PROFILED_COLUMNS, Rarity};
use crate::model::{Head, Importance};
use crate::solve::Examples;
use crate::train::fit::TrainingContext;
use crate::train::refit::Fitted;

/// The rows are sampled so that they have about so many values, which take a few milliseconds, within these bounds.
const SAMPLED_VALUES: f64 = 4e5;
const MIN_ROWS: usize = 500;
const MAX_ROWS: usize = 10_000;
/// Each period's counts hold a sum for each column and output, so a model with many classes has fewer columns profiled.
const MAX_EFFECTS: usize = 20_000;
const MIN_COLUMNS: usize = 20;

/// `effect_means` has each effect's unweighted mean part of each output's score.
pub fn measure(
    context: TrainingContext,
    fitted: &Fitted,
    head: &Head,
    effect_means: &[Vec<f64>],
    importance: &[Importance],
) -> DriftProfile {
    let (dense, sparse) = fitted.design.values_per_row();
    let affordable_rows = ((SAMPLED_VALUES / (dense + sparse + 1.0)) as usize).clamp(MIN_ROWS, MAX_ROWS);
    let examples = &context.plan.target.examples;
    let rows: Vec<usize> = examples.sample_evenly(affordable_rows).map(|index| examples.rows[index] as usize).collect();
    let of_input = |input: usize| {
        let prepared = fitted.input_indices[input];
        let values: Vec<Value> = rows.iter().map(|&row| context.prepared.frame.value(prepared, row)).collect();
        memory::check();
        ColumnProfile::new(&fitted.features, input, &values, &rarity(context, prepared, &values))
    };
    let columns = profiled_inputs(fitted, importance).into_par_iter().map(of_input).collect();

    let outputs = fitted.solution.weights.ncols();
    let held_out = fitted.evidence.as_ref().map(|evidence| sample_scores(&evidence.best.scores, outputs));
    let scores = (held_out.as_deref(), &sample_scores(&fitted.solution.scores, outputs)[..]);
    DriftProfile::new((&fitted.features, head), columns, effect_means, scores, affordable_rows)
}

fn sample_scores(scores: &[f32], outputs: usize) -> Vec<&[f32]> {
    let count = (SAMPLED_VALUES as usize / outputs).clamp(MIN_ROWS, MAX_ROWS);
    Examples::even_sample(scores.len() / outputs, count).map(|row| &scores[row * outputs..][..outputs]).collect()
}

/// The most important inputs, in their own order.
fn profiled_inputs(fitted: &Fitted, importance: &[Importance]) -> Vec<usize> {
    let inputs: HashMap<&String, usize> = fitted.features.inputs.iter().map(|input| &input.name).zip(0..).collect();
    let ranked = importance.iter().filter_map(|share| inputs.get(&share.column).copied());
    let count = (MAX_EFFECTS / fitted.solution.weights.ncols()).clamp(MIN_COLUMNS, MAX_PROFILED_COLUMNS);
    let mut profiled: Vec<usize> = ranked.take(count).collect();
    profiled.sort_unstable();
    profiled
}

/// `values` are those of the sample, for the prepared `input`.
fn rarity(context: TrainingContext, input: usize, values: &[Value]) -> Rarity {
    let training = context.prepared.training_rows();
    if values.iter().any(|value| matches!(value, Value::Text(_))) {
        return Rarity { idf: Text::rare_idf(training), ..Rarity::NONE };
    }
    let level = |value: Value| if let Value::Level(level) = value { Some(level as usize) } else { None };
    let mut seen = HashSet::new();
    let repeated = values.iter().filter_map(|&value| level(value)).filter(|&level| !seen.insert(level));
    let repeated: HashSet<usize> = repeated.collect();
    // A level that the sample has twice is not rare, so most columns need no pass over all rows.
    if repeated.len() == seen.len() {
        return Rarity::NONE;
    }
    let levels = context.prepared.inputs[input].levels.len();
    let mut counts = memory::filled(0.0, levels + 1);
    for (part, own) in training.counted_parts() {
        let slot = |value: Value| level(value).unwrap_or(levels);
        part.columns[input].zip_map(0..own.len(), own.iter(), slot, |count, slot| counts[slot] += count);
    }
    counts.truncate(levels);
    // A category with very many levels has forgotten its rarest ones, and those just above them would follow.
    let has_forgotten = values.iter().any(|value| matches!(value, Value::Unseen));
    let least = if has_forgotten { counts.iter().copied().fold(f32::MAX, f32::min) } else { 1.0 };
    Rarity { levels: memory::collect(counts.iter().map(|&count| count < least + 0.5)), ..Rarity::NONE }
}
