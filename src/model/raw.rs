//! The weights in the units of the user's columns, with the encoders' scaling folded in.

use ndarray::{Array1, Array2};

use super::Model;
use crate::features::Affine;
use crate::memory;

/// The pairs of many classes could outgrow the model itself, so only this many of their distances are kept.
const MAX_KEPT_NORMS: usize = 1 << 14;

pub struct RawWeights {
    /// One row a feature and one column an output.
    pub weights: Array2<f64>,
    pub bias: Array1<f64>,
}

impl Model {
    pub fn raw_weights(&self) -> RawWeights {
        let features = self.weights.nrows() - 1;
        memory::reserve_for::<f64>(self.weights.len());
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

    /// How far a row is from the decision boundary. With two classes it is positive on the positive one's side.
    /// With more, it is the distance from the boundary between the row's two best classes.
    pub fn distance(&self, scores: &[f64]) -> Option<f64> {
        let (margin, norm) = match (scores, self.head.positive) {
            ([score], _) => (score - self.head.cut - self.head.winning_margin(), self.norm_between(0, None)),
            (_, Some(positive)) => {
                (scores[positive] - scores[1 - positive] - self.head.winning_margin(), self.norm_between(0, Some(1)))
            }
            _ => {
                let best_except = |skipped: Option<usize>| {
                    let classes = (0..scores.len()).filter(|&class| Some(class) != skipped);
                    classes.max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
                };
                let first = best_except(None)?;
                let second = best_except(Some(first))?;
                (scores[first] - scores[second], self.norm_between(first.min(second), Some(first.max(second))))
            }
        };
        Some(margin / norm).filter(|distance| distance.is_finite())
    }

    /// The L2 norm of one output's raw weights, less another's if there is one.
    fn norm_between(&self, output: usize, other: Option<usize>) -> f64 {
        let mut norms = self.norms.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if norms.len() == MAX_KEPT_NORMS {
            norms.clear();
        }
        *norms.entry((output, other)).or_insert_with(|| {
            let rows = self.weights.rows().into_iter().zip(self.features.each());
            let differences = rows.map(|(row, (encoder, feature))| {
                f64::from(row[output] - other.map_or(0.0, |other| row[other])) * encoder.affine(feature).factor
            });
            differences.fold(0.0, f64::hypot)
        })
    }
}
