//! Why a row got its score.

use serde::Serialize;
use utoipa::ToSchema;

use super::Model;
use crate::features::{Encoder, Input, Unit, Value};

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

/// What one feature, or all the features of one column, add to a score.
struct Term<'a> {
    encoder: &'a Encoder,
    /// It is absent if the term stands for the whole column.
    feature: Option<usize>,
    amount: f64,
}

impl Term<'_> {
    fn describe(&self, inputs: &[Input]) -> Contribution {
        let column = self.encoder.column(inputs);
        let feature = match (self.feature, self.encoder) {
            (Some(feature), encoder) => encoder.name(feature, inputs),
            (None, Encoder::Text(_)) => format!("{column} (characters)"),
            (None, _) => column.clone(),
        };
        Contribution { column, feature, contribution: self.amount }
    }
}

/// A single knot or character n-gram means nothing to a reader, so these are summed over their column.
fn is_summed(encoder: &Encoder) -> bool {
    match encoder {
        Encoder::Text(text) => text.unit == Unit::Characters,
        Encoder::Number(number) => number.since.is_none(),
        _ => matches!(encoder, Encoder::Missing(_) | Encoder::Bins(_)),
    }
}

impl Model {
    /// Lists the `count` largest contributions to the row whose inputs have these values.
    pub(super) fn explain<'v>(
        &self,
        value: impl Fn(usize) -> Value<'v> + Copy,
        scores: &[f64],
        count: usize,
    ) -> Explanation {
        let output = match scores {
            [_] => 0,
            _ => self.head.decide(scores.iter().copied(), &mut vec![0.0; scores.len()]).class,
        };
        let mut terms = self.terms(value, output);
        terms.retain(|term| term.amount != 0.0);
        terms.sort_by(|a, b| b.amount.abs().total_cmp(&a.amount.abs()));
        Explanation {
            score: scores[output],
            base: self.weights[(self.weights.nrows() - 1, output)].into(),
            contributions: terms.iter().take(count).map(|term| term.describe(&self.features.inputs)).collect(),
            remainder: terms.iter().skip(count).fold(0.0, |sum, term| sum + term.amount),
        }
    }

    fn terms<'v>(&self, value: impl Fn(usize) -> Value<'v> + Copy, output: usize) -> Vec<Term<'_>> {
        let mut terms = Vec::new();
        let mut term_of_column = vec![None; self.features.inputs.len()];
        for (encoder, start) in self.features.spans() {
            let is_summed = is_summed(encoder);
            encoder.encode(value, |feature, x| {
                let mut add_term = |feature| {
                    terms.push(Term { encoder, feature, amount: 0.0 });
                    terms.len() - 1
                };
                let index = match is_summed {
                    true => *term_of_column[encoder.input()].get_or_insert_with(|| add_term(None)),
                    false => add_term(Some(feature)),
                };
                terms[index].amount += x * f64::from(self.weights[(start + feature, output)]);
            });
        }
        terms
    }
}
