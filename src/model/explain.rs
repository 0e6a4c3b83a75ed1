//! Why a row got its score.

use foldhash::fast::RandomState;
use hashbrown::HashMap;
use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::Model;
use crate::features::{Encoder, Features, Value};
use crate::memory;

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

impl Explanation {
    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        // An interaction's columns are named once more.
        let names = |own: &Contribution| 2 * own.column.len() + own.feature.len();
        size_of::<Self>() + size_of_val(&self.contributions[..]) + self.contributions.iter().map(names).sum::<usize>()
    }
}

#[derive(Serialize, ToSchema)]
pub struct Contribution {
    pub column: String,
    /// The column itself for a number; otherwise the level, word or position, or an interaction's cell.
    pub feature: String,
    /// For an interaction, its columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interaction: Option<Vec<String>>,
    pub contribution: f64,
}

/// What a reader is told that a part of the score comes from. A knot or a run of characters would mean nothing to them.
#[derive(PartialEq, Eq, Hash)]
enum Source {
    /// All that an input adds by its size, or by being missing.
    Number(usize),
    /// A word or a pair of words in an input, together with the runs of characters within a word.
    Words(usize, String),
    Feature {
        encoder: usize,
        feature: usize,
    },
}

impl Source {
    fn describe(&self, Features { inputs, encoders }: &Features, contribution: f64) -> Contribution {
        let (column, feature, interaction) = match *self {
            Self::Number(input) => (inputs[input].name.clone(), inputs[input].name.clone(), None),
            Self::Words(input, ref words) => {
                (inputs[input].name.clone(), format!("{}:{words}", inputs[input].name), None)
            }
            Self::Feature { encoder, feature } => {
                let interaction = match &encoders[encoder] {
                    Encoder::OneHot(table) if table.factors.len() > 1 => Some(table.columns(inputs)),
                    _ => None,
                };
                (encoders[encoder].column(inputs), encoders[encoder].name(feature, inputs), interaction)
            }
        };
        Contribution { column, feature, interaction, contribution }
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
        let mut parts = memory::collect(self.parts(value, output));
        parts.retain(|&(_, amount)| amount != 0.0);
        parts.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let describe = |(source, amount): &(Source, f64)| source.describe(&self.features, *amount);
        Explanation {
            score: scores[output],
            base: self.weights[(self.weights.nrows() - 1, output)].into(),
            contributions: memory::collect(parts.iter().take(count).map(describe)),
            remainder: parts.iter().skip(count).fold(0.0, |sum, (_, amount)| sum + amount),
        }
    }

    fn parts<'v>(
        &self,
        value: impl Fn(usize) -> Value<'v> + Copy,
        output: usize,
    ) -> IndexMap<Source, f64, RandomState> {
        let mut parts = IndexMap::default();
        for (index, (encoder, start)) in self.features.spans().enumerate() {
            let input = encoder.input();
            let amount = |feature: usize, x: f64| x * f64::from(self.weights[(start + feature, output)]);
            let mut add = |source: Source, amount: f64| {
                if parts.len() == parts.capacity() {
                    memory::reserve_table::<(Source, f64, [usize; 2])>(parts.len() + 1);
                }
                *parts.entry(source).or_default() += amount
            };
            match (encoder, value(input)) {
                (Encoder::Text(text), whole @ Value::Text(content)) => {
                    // A run of characters that several words have is shared out among them.
                    let mut occurrences = HashMap::<usize, (f64, f64)>::new();
                    text.encode(whole, |feature, x| {
                        memory::grow_map(&mut occurrences, 1);
                        occurrences.insert(feature, (amount(feature, x), 0.0));
                    });
                    text.for_each_occurrence(content, |_, feature| occurrences.entry(feature).or_default().1 += 1.0);
                    text.for_each_occurrence(content, |words, feature| {
                        let (amount, count) = occurrences[&feature];
                        add(Source::Words(input, words.to_owned()), amount / count);
                    });
                }
                _ if encoder.is_of_one_number() => {
                    encoder.encode(value, |feature, x| add(Source::Number(input), amount(feature, x)));
                }
                _ => encoder
                    .encode(value, |feature, x| add(Source::Feature { encoder: index, feature }, amount(feature, x))),
            }
        }
        parts
    }
}
