//! The kinds of encoder, behind one type.

use serde::{Deserialize, Serialize};

use super::bins::Bins;
use super::input::Input;
use super::number::{Affine, Number};
use super::one_hot::{Aspect, Factor, OneHot};
use super::text::Text;
use super::value::Value;
use super::vector::{Sparse, Vector, can_bound_norms};
use crate::table::Kind;

/// Turns the values of one or a few inputs into some features.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoder {
    Number(Number),
    /// An indicator that is 1 where this input is missing.
    Missing(usize),
    Vector(Vector),
    OneHot(OneHot),
    Bins(Bins),
    Text(Text),
    Sparse(Sparse),
}

/// Each encoder with the index of its first feature, when their features lie side by side.
pub(super) fn spans(encoders: &[Encoder]) -> impl Iterator<Item = (&Encoder, usize)> + Clone {
    encoders.iter().scan(0, |start, encoder| Some((encoder, std::mem::replace(start, *start + encoder.width()))))
}

impl Encoder {
    /// The number of its features.
    pub fn width(&self) -> usize {
        match self {
            Self::Number(_) | Self::Missing(_) => 1,
            Self::Vector(vector) => vector.width,
            Self::OneHot(one_hot) => one_hot.width(),
            Self::Bins(bins) => bins.knots.len(),
            Self::Text(text) => text.terms.len(),
            Self::Sparse(sparse) => sparse.features(),
        }
    }

    /// The first input that it reads.
    pub fn input(&self) -> usize {
        match self {
            Self::Number(Number { input, .. })
            | Self::Missing(input)
            | Self::Vector(Vector { input, .. })
            | Self::Bins(Bins { input, .. })
            | Self::Text(Text { input, .. })
            | Self::Sparse(Sparse { input, .. }) => *input,
            Self::OneHot(one_hot) => one_hot.factors[0].input,
        }
    }

    /// Every input that it reads.
    pub fn inputs(&self) -> Vec<usize> {
        match self {
            Self::Number(number) => [number.input].into_iter().chain(number.since).collect(),
            Self::OneHot(one_hot) => one_hot.factors.iter().map(|factor| factor.input).collect(),
            _ => vec![self.input()],
        }
    }

    /// Whether it says only how large one input is, or that it is missing.
    pub fn is_of_one_number(&self) -> bool {
        match self {
            Self::OneHot(one_hot) => one_hot.is_of_tails(),
            _ => matches!(self, Self::Number(Number { since: None, .. }) | Self::Missing(_) | Self::Bins(_)),
        }
    }

    /// Follows its inputs to their new indices, after others have been dropped.
    pub fn renumber(&mut self, new_indices: &[usize]) {
        let renumber = |input: &mut usize| *input = new_indices[*input];
        match self {
            Self::Number(Number { input, since, .. }) => [input].into_iter().chain(since).for_each(renumber),
            Self::Missing(input)
            | Self::Vector(Vector { input, .. })
            | Self::Bins(Bins { input, .. })
            | Self::Text(Text { input, .. })
            | Self::Sparse(Sparse { input, .. }) => renumber(input),
            Self::OneHot(one_hot) => one_hot.factors.iter_mut().for_each(|factor| renumber(&mut factor.input)),
        }
    }

    /// Calls `emit(feature, value)` for its features that may not be zero. `value` gives an input's value.
    #[inline(always)]
    pub fn encode<'v>(&self, value: impl Fn(usize) -> Value<'v>, mut emit: impl FnMut(usize, f64)) {
        match self {
            Self::Number(number) => emit(0, number.encode(value)),
            Self::Missing(input) => emit(0, f64::from(u8::from(matches!(value(*input), Value::Missing)))),
            Self::Vector(vector) => vector.encode(value(vector.input), emit),
            Self::OneHot(one_hot) => one_hot.encode(value).into_iter().for_each(|feature| emit(feature as usize, 1.0)),
            Self::Bins(bins) => bins.encode(value(bins.input), emit),
            Self::Text(text) => text.encode(value(text.input), emit),
            Self::Sparse(sparse) => sparse.encode(value(sparse.input), emit),
        }
    }

    /// How a feature was centred and scaled from its raw value.
    pub fn affine(&self, feature: usize) -> Affine {
        match self {
            Self::Number(number) => number.affine,
            Self::Vector(vector) => vector.affine(feature),
            _ => Affine { center: 0.0, factor: 1.0 },
        }
    }

    pub fn name(&self, feature: usize, inputs: &[Input]) -> String {
        let input = &inputs[self.input()];
        let name = &input.name;
        match self {
            Self::Number(_) => self.column(inputs),
            Self::Missing(_) => format!("{name} (missing)"),
            Self::Vector(_) => format!("{name}[{feature}]"),
            Self::OneHot(one_hot) => one_hot.name(feature, inputs),
            Self::Bins(bins) => format!("{name}@{}", input.spell(bins.knots[feature])),
            Self::Text(text) => text.name(feature, name),
            Self::Sparse(sparse) => format!("{name}[{}]", sparse.position(feature)),
        }
    }

    /// The user's name for what it encodes: a column, a cross of columns, or the span between two times.
    pub fn column(&self, inputs: &[Input]) -> String {
        let name = &inputs[self.input()].name;
        match self {
            Self::OneHot(cross) if cross.factors.len() > 1 => cross.column(inputs),
            Self::Number(Number { since: Some(start), .. }) => format!("{name} − {}", inputs[*start].name),
            _ => name.clone(),
        }
    }

    /// Whether it can be used with these inputs.
    pub(super) fn suits(&self, inputs: &[Input]) -> bool {
        let kind = |input: usize| inputs.get(input).map(|input| input.kind);
        let is_number = |input| matches!(kind(input), Some(Kind::Number | Kind::Datetime));
        let is_sized =
            |input: usize, wanted: Kind, width: usize| kind(input) == Some(wanted) && inputs[input].width == width;
        match self {
            Self::Number(_) => self.inputs().into_iter().all(is_number),
            Self::Missing(input) => kind(*input).is_some(),
            Self::Vector(vector) => {
                is_sized(vector.input, Kind::Vector, vector.width)
                    && [0, vector.width].contains(&vector.centers.len())
                    && can_bound_norms(vector.norm_bounds)
            }
            Self::OneHot(one_hot) => {
                let suits = |factor: &Factor| match factor.aspect {
                    Aspect::Level(levels) => {
                        kind(factor.input).is_some_and(Kind::has_levels) && inputs[factor.input].levels.len() == levels
                    }
                    _ => is_number(factor.input),
                };
                let possible = OneHot::possible_states(&one_hot.factors).unwrap_or(0);
                !one_hot.factors.is_empty()
                    && one_hot.factors.iter().all(suits)
                    && possible > 0
                    && one_hot.states.iter().chain(&one_hot.base).all(|&state| state < possible)
            }
            Self::Bins(bins) => is_number(bins.input) && bins.knots.len() > 1 && bins.knots.is_sorted_by(|a, b| a < b),
            Self::Text(text) => {
                kind(text.input) == Some(Kind::Text)
                    && text.terms.len() == text.idf.len()
                    && text.idf.iter().all(|&idf| idf > 0.0 && idf.is_finite())
            }
            Self::Sparse(sparse) => {
                let is_valid = |used: &Vec<u32>| {
                    used.is_sorted_by(|a, b| a < b) && used.last().is_none_or(|&last| (last as usize) < sparse.width)
                };
                is_sized(sparse.input, Kind::Sparse, sparse.width)
                    && sparse.used.as_ref().is_none_or(is_valid)
                    && can_bound_norms(sparse.norm_bounds)
            }
        }
    }
}
