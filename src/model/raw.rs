//! The weights in the units of the user's columns, with the encoders' scaling folded in.

use ndarray::{Array1, Array2};

use super::Model;
use crate::features::Affine;

pub struct RawWeights {
    /// One row a feature and one column an output.
    pub weights: Array2<f64>,
    pub bias: Array1<f64>,
}

impl Model {
    pub fn raw_weights(&self) -> RawWeights {
        let features = self.weights.nrows() - 1;
        let mut weights = self.weights.slice(ndarray::s![..features, ..]).mapv(f64::from);
        let mut bias = self.weights.row(features).mapv(f64::from);
        for (mut row, (encoder, feature)) in weights.rows_mut().into_iter().zip(self.features.each()) {
            let Affine { center, factor } = encoder.affine(feature);
            // Adding zero turns −0 into 0.
            row.mapv_inplace(|weight| weight * factor + 0.0);
            bias.scaled_add(-center, &row);
        }
        RawWeights { weights, bias }
    }

    /// How far a row is from the boundary: for two classes signed, and positive on the positive one's side;
    /// otherwise between its two best classes.
    pub fn distance(&self, scores: &[f64]) -> Option<f64> {
        let (lead, pair) = match (scores, self.head.positive) {
            ([score], _) => (score - self.head.cut - self.head.winning_lead(), (0, usize::MAX)),
            (_, Some(positive)) => (scores[positive] - scores[1 - positive] - self.head.winning_lead(), (0, 1)),
            _ => {
                let best_but = |skipped| {
                    (0..scores.len()).filter(|&class| class != skipped).max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
                };
                let first = best_but(usize::MAX)?;
                let second = best_but(first)?;
                (scores[first] - scores[second], (first.min(second), first.max(second)))
            }
        };
        let mut norms = self.norms.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let norm = *norms.entry(pair).or_insert_with(|| {
            let rows = self.weights.rows().into_iter().zip(self.features.each());
            let differences = rows.map(|(row, (encoder, feature))| {
                f64::from(row[pair.0] - row.get(pair.1).unwrap_or(&0.0)) * encoder.affine(feature).factor
            });
            differences.fold(0.0, f64::hypot)
        });
        Some(lead / norm).filter(|distance| distance.is_finite())
    }
}
