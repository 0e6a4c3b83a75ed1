//! Ranks the columns by how much each moves the score from row to row.

use ndarray::{Array1, Array2, Axis};

use crate::model::Importance;
use crate::train::fit::TrainingContext;
use crate::train::refit::Fitted;

/// The rows are sampled so that this takes about so many multiplications, within these bounds on the rows.
const MULTIPLICATIONS: f64 = 4e6;
const MIN_ROWS: usize = 100;
const MAX_ROWS: usize = 4000;

/// The most important column comes first.
pub fn of_columns(context: TrainingContext, fitted: &Fitted) -> Vec<Importance> {
    let (columns, owners) = fitted.features.columns();
    let deviations =
        if columns.len() > 1 { deviations(context, fitted, columns.len(), &owners) } else { Array1::ones(1) };
    let total = deviations.sum().max(f64::MIN_POSITIVE);
    let share = |(column, deviation): (String, f64)| Importance { column, importance: deviation / total };
    let mut shares: Vec<Importance> = columns.into_iter().zip(deviations).map(share).collect();
    shares.sort_by(|a, b| b.importance.total_cmp(&a.importance));
    shares
}

/// The standard deviation of each column's part of the scores. `owners` gives each encoder's column.
fn deviations(context: TrainingContext, fitted: &Fitted, columns: usize, owners: &[usize]) -> Array1<f64> {
    let weights = &fitted.solution.weights;
    let outputs = weights.ncols();
    let encoders = fitted.features.encoders.iter().zip(owners);
    let owner_of_feature: Vec<usize> =
        encoders.flat_map(|(encoder, &owner)| std::iter::repeat_n(owner, encoder.width())).collect();
    let (dense, sparse) = fitted.design.values_per_row();
    let affordable_rows = (MULTIPLICATIONS / ((dense + sparse + 1.0) * outputs as f64)) as usize;
    let examples = &context.plan.target.examples;
    let sample = examples.select(examples.sample_evenly(affordable_rows.clamp(MIN_ROWS, MAX_ROWS)));

    let [mut parts, mut means, mut mean_squares] = [(); 3].map(|()| Array2::<f64>::zeros((columns, outputs)));
    for (&row, &weight) in sample.rows.iter().zip(&sample.weights) {
        parts.fill(0.0);
        fitted.design.visit(row, |feature, value| {
            if let Some(&owner) = owner_of_feature.get(feature) {
                (0..outputs).for_each(|output| parts[(owner, output)] += f64::from(value * weights[(feature, output)]));
            }
        });
        let share = f64::from(weight) / sample.total_weight();
        means.scaled_add(share, &parts);
        mean_squares.zip_mut_with(&parts, |mean_square, part| *mean_square += share * part * part);
    }
    (mean_squares - &means * &means).sum_axis(Axis(1)).mapv(|variance| variance.max(0.0).sqrt())
}
