//! Why a row got its score.

use serde::Serialize;
use utoipa::ToSchema;

use super::Model;
use crate::features::{Encoder, Value};

/// `base`, the contributions and `remainder` add up to `score`.
#[derive(Serialize, ToSchema)]
pub struct Explanation {
    /// The positive class's if the model has one output, and otherwise the predicted class's.
    pub score: f64,
    /// The score of a row whose numbers are at their means and that has nothing else.
    pub base: f64,
    /// The largest in size first.
    pub contributions: Vec<Contribution>,
    /// The sum of those that are not listed.
    pub remainder: f64,
}

#[derive(Serialize, ToSchema)]
pub struct Contribution {
    pub column: String,
    /// The column itself for a number; otherwise the level, word or position.
    pub feature: String,
    pub contribution: f64,
}

impl Model {
    pub(super) fn explain<'v>(
        &self,
        value: impl Fn(usize) -> Value<'v> + Copy,
        scores: &[f64],
        count: usize,
    ) -> Explanation {
        let output = if scores.len() == 1 {
            0
        } else {
            self.head.decide(scores.iter().copied(), &mut vec![0.0; scores.len()]).class
        };
        // Each is an encoder, one of its features unless it speaks for the whole column, and the amount.
        let mut parts: Vec<(&Encoder, Option<usize>, f64)> = Vec::new();
        let mut whole_columns = vec![None; self.features.inputs.len()];
        for (encoder, start) in self.features.spans() {
            let is_whole = match encoder {
                Encoder::Text(text) => text.unit == crate::features::Unit::Characters,
                Encoder::Number(number) => number.since.is_none(),
                _ => matches!(encoder, Encoder::Missing(_) | Encoder::Bins(_)),
            };
            encoder.encode(value, |feature, x| {
                let amount = x * f64::from(self.weights[(start + feature, output)]);
                let mut add = |feature| {
                    parts.push((encoder, feature, 0.0));
                    parts.len() - 1
                };
                let index = if is_whole {
                    *whole_columns[encoder.input()].get_or_insert_with(|| add(None))
                } else {
                    add(Some(feature))
                };
                parts[index].2 += amount;
            });
        }
        parts.retain(|part| part.2 != 0.0);
        parts.sort_by(|a, b| b.2.abs().total_cmp(&a.2.abs()));
        let inputs = &self.features.inputs;
        let describe = |&(encoder, feature, contribution): &(&Encoder, Option<usize>, f64)| {
            let column = encoder.column(inputs);
            let feature = match (feature, encoder) {
                (Some(feature), _) => encoder.name(feature, inputs),
                (None, Encoder::Text(_)) => format!("{column} (characters)"),
                (None, _) => column.clone(),
            };
            Contribution { column, feature, contribution }
        };
        Explanation {
            score: scores[output],
            base: self.weights[(self.weights.nrows() - 1, output)].into(),
            contributions: parts.iter().take(count).map(describe).collect(),
            remainder: parts.iter().skip(count).fold(0.0, |sum, part| sum + part.2),
        }
    }
}
