//! Takes the fingerprints by which a model later knows its own training rows.

use super::fit::TrainingContext;
use super::refit::Fitted;
use crate::error::Result;
use crate::features::row_fingerprint;
use crate::model::overlap::{SAMPLED_ROWS, TrainingSample};

/// The fingerprint of a row of the frame, as the model will compute it.
pub fn fingerprint(context: TrainingContext, fitted: &Fitted, row: u32) -> u64 {
    row_fingerprint(fitted.input_indices.iter().map(|&input| context.prepared.frame.value(input, row as usize)))
}

pub fn training_sample(context: TrainingContext, fitted: &Fitted) -> Result<TrainingSample> {
    let TrainingContext { plan, prepared, control, .. } = context;
    let mut rows_are_distinct = prepared.copies.rows_are_distinct;
    // Rows that only an unused time told apart are alike to the model.
    let is_unused_time =
        |input: usize| plan.features.inputs[input].time.is_some() && !fitted.input_indices.contains(&input);
    if rows_are_distinct && (0..prepared.inputs.len()).any(is_unused_time) {
        rows_are_distinct = prepared.copies_by(&fitted.input_indices, plan, control)?.rows_are_distinct;
    }
    let count = if rows_are_distinct { SAMPLED_ROWS } else { 0 };
    let examples = &plan.target.examples;
    Ok(TrainingSample(
        examples.sample_evenly(count).map(|index| fingerprint(context, fitted, examples.rows[index])).collect(),
    ))
}
