//! Starts from another model's weights. Features and classes are matched by name, and new ones start at zero.

use hashbrown::HashMap;
use ndarray::{Array2, ArrayView1};

use super::plan::Plan;
use crate::features::{Affine, Features};
use crate::memory;
use crate::model::Model;
use crate::solve::LossKind;

/// A weight this large means that a column has changed its units, and the old weights are then worse than none.
const LARGEST_WEIGHT: f32 = 1e6;

/// Translates the old model's weights into weights for `features` under `loss`.
pub fn weights(plan: &Plan, old: &Model, features: &Features, loss: LossKind) -> Array2<f32> {
    let target = &plan.target;
    let outputs = loss.build(target.classes.len(), plan.solver.margin).outputs();
    let old_classes: Vec<Option<u32>> =
        target.classes.keys.names().iter().map(|key| old.classes.keys.find(key)).collect();
    // A single output speaks for the positive class, against zero for the other.
    let old_logit = |row: ArrayView1<f64>, class: usize, cut: f64| match old.outputs() {
        1 if class == old.class_of(0) => row[0] - cut,
        1 => 0.0,
        _ => row[class],
    };
    let translate = |row: ArrayView1<f64>, cut: f64| -> Vec<f64> {
        let logits = old_classes.iter().map(|class| class.map_or(0.0, |class| old_logit(row, class as usize, cut)));
        let logits: Vec<f64> = logits.collect();
        match target.positive.filter(|_| outputs == 1) {
            Some(positive) => vec![logits[positive] - logits[1 - positive]],
            None => logits,
        }
    };

    let raw = old.raw_weights();
    let mut old_features = HashMap::<String, usize>::new();
    memory::grow_map(&mut old_features, old.features.width());
    old_features.extend(old.features.names().inspect(|_| memory::check()).zip(0..));
    let has_bias = plan.features.scaling.has_bias;
    memory::reserve_for::<f32>((features.width() + 1) * outputs);
    let mut weights = Array2::zeros((features.width() + usize::from(has_bias), outputs));
    let mut biases = translate(raw.bias.view(), old.head.cut);
    for (mut row, (encoder, feature)) in weights.rows_mut().into_iter().zip(features.each()) {
        let Some(&old_feature) = old_features.get(&encoder.name(feature, &features.inputs)) else { continue };
        let Affine { center, factor } = encoder.affine(feature);
        for ((weight, bias), raw) in row.iter_mut().zip(&mut biases).zip(translate(raw.weights.row(old_feature), 0.0)) {
            *weight = if factor == 0.0 { 0.0 } else { (raw / factor) as f32 };
            *bias += raw * center;
        }
    }
    if has_bias {
        let mut last_row = weights.row_mut(features.width());
        last_row.iter_mut().zip(biases).for_each(|(weight, bias)| *weight = (bias + loss.cut()) as f32);
    }
    if weights.iter().all(|weight: &f32| weight.abs() < LARGEST_WEIGHT) {
        weights
    } else {
        Array2::zeros(weights.dim())
    }
}
