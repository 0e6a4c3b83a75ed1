//! Scales each term of a text by how unevenly the classes use it, as in Wang and Manning's NB-SVM.
//! A term that all classes use alike is then penalised more. This sees the target, so it is fitted in each fold.

use super::fit::TrainingContext;
use crate::error::Result;
use crate::features::{Encoder, FeatureBlock, Unit};
use crate::linalg::Design;
use crate::memory;
use crate::solve::Examples;

/// Each term counts as seen this often in each class, before any text is.
const SMOOTHING: f32 = 0.3;
/// A word's evidence is spread over many runs of characters, which therefore do best with this much more room.
const CHARACTERS_SIZE: f32 = 1.5;

/// Returns a scale for each of the block's features. It is the square root of the range, over the classes, of the
/// logarithm of the term's share of all terms in that class. The ranges are first scaled to a mean of 1.
pub fn contrasts(context: TrainingContext, block: &FeatureBlock, training: &Examples) -> Result<Vec<f32>> {
    let design = Design::shared(vec![block.matrix.clone()], context.prepared.frame.rows(), false);
    let mut members = vec![Vec::new(); context.plan.target.classes.len()];
    let mean_weight = (training.total_weight() / training.len() as f64) as f32;
    for ((&row, &label), &weight) in training.rows.iter().zip(&training.labels).zip(&training.weights) {
        memory::push(&mut members[label as usize], (row, weight / mean_weight));
    }
    let mut least = memory::filled(f32::INFINITY, design.features());
    let mut most = memory::filled(0.0f32, design.features());
    let mut counts = memory::filled(0.0, design.features());
    for members in members.iter().filter(|members| !members.is_empty()) {
        context.control.proceed()?;
        counts.fill(SMOOTHING);
        members.iter().for_each(|&(row, weight)| design.visit(row, |term, _| counts[term] += weight));
        let to_share = (1.0 / counts.iter().map(|&count| f64::from(count)).sum::<f64>()) as f32;
        for ((least, most), count) in least.iter_mut().zip(&mut most).zip(&counts) {
            (*least, *most) = (least.min(count * to_share), most.max(count * to_share));
        }
    }
    let ranges = memory::collect(most.iter().zip(least).map(|(most, least)| (most / least).ln()));
    let mean = (ranges.iter().map(|&range| f64::from(range)).sum::<f64>() / ranges.len() as f64) as f32;
    let has_characters = matches!(&block.encoders[..], [Encoder::Text(text)] if text.unit == Unit::Characters);
    let size = if has_characters { CHARACTERS_SIZE } else { 1.0 };
    Ok(ranges.into_iter().map(|range| size * if mean > 0.0 { (range / mean).sqrt() } else { 1.0 }).collect())
}
