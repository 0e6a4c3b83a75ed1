//! Starting from another model's weights. Features and classes are matched by name, and new ones start at zero.

use hashbrown::HashMap;
use ndarray::Array2;

use super::task::Task;
use crate::error::{Result, ensure, listed};
use crate::features::{Affine, Features};
use crate::model::Model;

/// For each of the task's classes, the old model's.
fn old_classes(task: &Task, old: &Model) -> Vec<Option<usize>> {
    task.classes.keys.names().iter().map(|key| old.classes.keys.find(key).map(|class| class as usize)).collect()
}

pub fn check(task: &Task) -> Result<()> {
    let Some(old) = task.job.warm_start else { return Ok(()) };
    let shares_a_class = old_classes(task, old).iter().any(Option::is_some);
    ensure!(
        shares_a_class,
        InvalidSpec,
        "`warm_start`: that model's classes are {}, and none is in this target",
        listed(old.classes.keys.names())
    );
    let names: hashbrown::HashSet<String> = old.input_names().into_iter().collect();
    let shares_an_input =
        task.selection.chosen.iter().any(|chosen| names.contains(&task.job.table.columns[chosen.column].name));
    ensure!(
        shares_an_input,
        InvalidSpec,
        "`warm_start`: that model's inputs are {}, and none is among the features",
        listed(old.input_names())
    );
    Ok(())
}

pub fn weights(task: &Task, old: &Model, features: &Features, outputs: usize, cut: f64) -> Array2<f32> {
    let (raw, classes) = (old.raw_weights(), old_classes(task, old));
    // A single output speaks for the positive class, against zero for the other.
    let logit = |row: ndarray::ArrayView1<f64>, class: usize, cut: f64| match old.outputs() {
        1 if class == old.class_of(0) => row[0] - cut,
        1 => 0.0,
        _ => row[class],
    };
    let translate = |row: ndarray::ArrayView1<f64>, cut: f64, new: f64| -> Vec<f64> {
        let logits: Vec<f64> = classes.iter().map(|class| class.map_or(new, |class| logit(row, class, cut))).collect();
        match task.positive.filter(|_| outputs == 1) {
            Some(positive) => vec![logits[positive] - logits[1 - positive]],
            None => logits,
        }
    };
    let places: HashMap<String, usize> = old.features.names().zip(0..).collect();
    let has_bias = task.job.spec.has_bias();
    let mut weights = Array2::zeros((features.width() + usize::from(has_bias), outputs));
    let mut bias = translate(raw.bias.view(), old.head.cut, 0.0);
    for (mut row, (encoder, feature)) in weights.rows_mut().into_iter().zip(features.each()) {
        let Affine { center, factor } = encoder.affine(feature);
        let Some(&place) = places.get(&encoder.name(feature, &features.inputs)) else { continue };
        for ((weight, bias), raw) in row.iter_mut().zip(&mut bias).zip(translate(raw.weights.row(place), 0.0, 0.0)) {
            *weight = if factor == 0.0 { 0.0 } else { (raw / factor) as f32 };
            *bias += raw * center;
        }
    }
    if has_bias {
        weights.row_mut(features.width()).iter_mut().zip(bias).for_each(|(weight, bias)| *weight = (bias + cut) as f32);
    }
    // Columns that have changed their units beyond recognition make the old weights worse than none.
    if weights.iter().all(|weight: &f32| weight.abs() < 1e6) { weights } else { Array2::zeros(weights.dim()) }
}
