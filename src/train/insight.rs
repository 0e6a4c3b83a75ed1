//! What a person wants to know of a fitted model: which columns matter, which may be leaks, and how sure the coefficients are.

use ndarray::{Array1, Array2, Axis, s};
use rayon::prelude::*;

use super::encode::Encoding;
use super::fitter::{Fitter, Setting};
use super::task::Task;
use crate::error::{Warning, quoted};
use crate::features::{Features, Value};
use crate::model::evaluate::Z_95;
use crate::model::{Coefficient, Importance};
use crate::solve::{Likelihood, Penalty, Problem};

/// Multiplications that importance may take.
const IMPORTANCE_WORK: f64 = 4e6;

pub fn importance(fitter: &Fitter, features: &Features, weights: &Array2<f32>) -> Vec<Importance> {
    let ((columns, owners), examples, outputs) = (features.columns(), &fitter.task.examples, weights.ncols());
    let mut deviations = Array1::ones(1);
    if columns.len() > 1 {
        let owner_of: Vec<usize> = features
            .encoders
            .iter()
            .zip(owners)
            .flat_map(|(encoder, owner)| std::iter::repeat_n(owner, encoder.width()))
            .collect();
        let (dense, sparse) = fitter.design.values_per_row();
        let sample = examples.select(
            examples.spread(((IMPORTANCE_WORK / ((dense + sparse + 1.0) * outputs as f64)) as usize).clamp(100, 4000)),
        );
        let [mut parts, mut sums, mut squares] = [(); 3].map(|()| Array2::<f64>::zeros((columns.len(), outputs)));
        for (&row, &weight) in sample.rows.iter().zip(&sample.weights) {
            parts.fill(0.0);
            fitter.design.visit(row, |feature, value| {
                if let Some(&owner) = owner_of.get(feature) {
                    (0..outputs)
                        .for_each(|output| parts[(owner, output)] += f64::from(value * weights[(feature, output)]));
                }
            });
            let share = f64::from(weight) / sample.total_weight();
            sums.scaled_add(share, &parts);
            squares.zip_mut_with(&parts, |square, part| *square += share * part * part);
        }
        deviations = (squares - &sums * &sums).sum_axis(Axis(1)).mapv(|variance| variance.max(0.0).sqrt());
    }
    let total = deviations.sum().max(f64::MIN_POSITIVE);
    let mut shares: Vec<_> = columns
        .into_iter()
        .zip(deviations)
        .map(|(column, deviation)| Importance { column, importance: deviation / total })
        .collect();
    shares.sort_by(|a, b| b.importance.total_cmp(&a.importance));
    shares
}

/// Flags each column in which rows with the same or the nearest value nearly always have the same class.
pub fn leaks(task: &Task, encoding: &Encoding) -> Vec<Warning> {
    let is_leak = |input: usize, count: usize, allowed: f64| {
        let sample = task.examples.select(task.examples.spread(count));
        let key = |(place, (&row, &label)): (usize, (&u32, &u32))| {
            let value = match encoding.frame.value(input, row as usize) {
                Value::Number(number) => number,
                Value::Level(level) => level.into(),
                _ => f64::INFINITY,
            };
            // Ties are shuffled, or a file sorted by class would make every column a leak.
            (value, (place as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15), label)
        };
        let mut rows: Vec<_> = sample.rows.iter().zip(&sample.labels).enumerate().map(key).collect();
        rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let is_ordered = !encoding.features.inputs[input].kind.has_levels();
        let pairs: Vec<_> = rows.windows(2).filter(|pair| is_ordered || pair[0].0 == pair[1].0).collect();
        let mut counts = vec![0.0; task.classes.len()];
        sample.labels.iter().for_each(|&label| counts[label as usize] += 1.0 / sample.len() as f64);
        let by_chance = pairs.len() as f64 * (1.0 - counts.iter().map(|share| share * share).sum::<f64>());
        let changes = pairs.iter().filter(|pair| pair[0].2 != pair[1].2).count() as f64;
        let unavoidable =
            if is_ordered { counts.iter().filter(|&&share| share > 0.0).count() as f64 - 1.0 } else { 0.0 };
        (by_chance >= 10.0 + 2.0 * unavoidable && pairs.len() * 2 >= rows.len())
            .then_some(changes - unavoidable <= allowed * by_chance)
    };
    let warn = |(input, described): (usize, &crate::features::Input)| {
        let is_comparable = described.kind.is_scalar() && described.kind != crate::table::Kind::Text;
        // A glance clears most columns.
        let is_flagged =
            is_comparable && is_leak(input, 200, 0.4) != Some(false) && is_leak(input, 10_000, 0.08) == Some(true);
        let detail = || {
            format!(
                "column {} predicts the target almost perfectly by itself; if it is only known afterwards, put it in `exclude`",
                quoted(&described.name)
            )
        };
        is_flagged.then(|| Warning::new("likely_leak", detail()))
    };
    let mut warnings: Vec<_> = encoding.features.inputs.par_iter().enumerate().filter_map(warn).collect();
    warnings.truncate(20);
    warnings
}

/// Wald statistics, with row weights counted as frequencies.
pub fn coefficients(
    fitter: &Fitter,
    features: &Features,
    setting: Setting,
    weights: &Array2<f32>,
) -> Option<Vec<Coefficient>> {
    let (task, loss) = (fitter.task, fitter.loss(setting.loss));
    if setting.strength > 0.0 || task.has_class_weights() {
        return None;
    }
    let examples = fitter.for_solver(&task.examples, loss.outputs());
    let likelihood = Likelihood::of(Problem {
        design: &fitter.design,
        examples: &examples,
        loss: &*loss,
        penalty: Penalty::default(),
    })?;
    let covariance = likelihood.covariance(weights)? / task.examples.total_weight();
    let (columns, affines) =
        (weights.nrows(), features.each().map(|(encoder, feature)| encoder.affine(feature)).collect::<Vec<_>>());
    // The raw bias is this combination of the fitted weights.
    let to_bias: Array1<f64> = affines.iter().map(|affine| -affine.center * affine.factor).chain([1.0]).collect();
    let mut found = Vec::new();
    for (free, fitted) in likelihood.free_weights(weights).rows().into_iter().enumerate() {
        let class = &task.classes.labels[task.positive.filter(|_| loss.outputs() == 1).unwrap_or(free + 1)];
        let block = covariance.slice(s![free * columns..(free + 1) * columns, free * columns..(free + 1) * columns]);
        let mut add = |feature: String, estimate: f64, standard_error: f64| {
            let (z, reach) = (estimate / standard_error, Z_95 * standard_error);
            let (p_value, odds_ratio) = (
                libm::erfc(z.abs() / std::f64::consts::SQRT_2),
                Some(estimate.exp()).filter(|ratio| ratio.is_finite()),
            );
            let confidence_interval = [estimate - reach, estimate + reach];
            found.push(Coefficient {
                class: class.clone(),
                feature,
                estimate,
                standard_error,
                z,
                p_value,
                confidence_interval,
                odds_ratio,
            });
        };
        for (at, (name, affine)) in features.names().zip(&affines).enumerate() {
            add(name, fitted[at] * affine.factor, block[(at, at)].sqrt() * affine.factor);
        }
        if fitter.design.has_bias() {
            add("(bias)".to_owned(), fitted.dot(&to_bias), to_bias.dot(&block.dot(&to_bias)).sqrt());
        }
    }
    found
        .iter()
        .all(|found| found.z.is_finite() && found.confidence_interval.iter().all(|end| end.is_finite()))
        .then_some(found)
}
