//! From a table's columns to a design matrix, and from one row's cells to its features, by the same encoders.

mod design;
mod fit;
mod frame;
mod input;
mod number;
mod one_hot;
mod text;
mod vector;

use serde::{Deserialize, Serialize};

pub use self::fit::{Recipe, describe_input};
pub use self::frame::{Frame, Series, Training};
pub use self::input::{Input, OwnedValue, Value};
pub use self::number::{Bins, Number};
pub use self::one_hot::{Aspect, Factor, OneHot, Pooling};
pub use self::text::{Text, Unit};
pub use self::vector::{Sparse, Vector};
use crate::error::{Result, ensure};
use crate::table::{Kind, number::spell};

/// `feature = (raw − center) · factor`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Affine {
    pub center: f64,
    pub factor: f64,
}

#[derive(Clone, Copy)]
pub struct Scaling {
    pub bias: bool,
    pub centers: bool,
    pub scales: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoder {
    Number(Number),
    /// 1 where this input is missing.
    Missing(usize),
    Vector(Vector),
    OneHot(OneHot),
    Bins(Bins),
    Text(Text),
    Sparse(Sparse),
}

impl Encoder {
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

    /// The input that it reads; for a cross, the first.
    pub fn input(&self) -> usize {
        match self {
            Self::Number(Number { input, .. }) | Self::Missing(input) | Self::Vector(Vector { input, .. }) => *input,
            Self::Bins(Bins { input, .. }) | Self::Text(Text { input, .. }) | Self::Sparse(Sparse { input, .. }) => {
                *input
            }
            Self::OneHot(one_hot) => one_hot.factors[0].input,
        }
    }

    /// Calls `emit(feature, value)` for its features that may not be zero. `value` gives an input's value.
    #[inline(always)]
    pub fn encode<'v>(&self, value: impl Fn(usize) -> Value<'v>, mut emit: impl FnMut(usize, f64)) {
        match self {
            Self::Number(number) => emit(0, number.encode(value(number.input))),
            Self::Missing(input) => emit(0, f64::from(u8::from(matches!(value(*input), Value::Missing)))),
            Self::Vector(vector) => vector.encode(value(vector.input), emit),
            Self::OneHot(one_hot) => one_hot.encode(value).into_iter().for_each(|feature| emit(feature as usize, 1.0)),
            Self::Bins(bins) => bins.encode(value(bins.input), emit),
            Self::Text(text) => text.encode(value(text.input), emit),
            Self::Sparse(sparse) => sparse.encode(value(sparse.input), emit),
        }
    }

    pub fn affine(&self, feature: usize) -> Affine {
        match self {
            Self::Number(number) => number.affine,
            Self::Vector(vector) => vector.affine(feature),
            _ => Affine { center: 0.0, factor: 1.0 },
        }
    }

    pub fn name(&self, feature: usize, inputs: &[Input]) -> String {
        let Input { name, kind, .. } = &inputs[self.input()];
        match self {
            Self::Number(_) => name.clone(),
            Self::Missing(_) => format!("{name} (missing)"),
            Self::Vector(_) => format!("{name}[{feature}]"),
            Self::OneHot(one_hot) => one_hot.name(feature, inputs),
            Self::Bins(bins) if *kind == Kind::Datetime => {
                format!("{name}@{}", crate::table::time::spell(bins.knots[feature]))
            }
            Self::Bins(bins) => format!("{name}@{}", spell(bins.knots[feature])),
            Self::Text(text) => text.name(feature, name),
            Self::Sparse(sparse) => format!("{name}[{}]", sparse.position(feature)),
        }
    }

    /// The user's name for what it encodes: a column, or a cross of columns.
    pub fn column(&self, inputs: &[Input]) -> String {
        match self {
            Self::OneHot(cross) if cross.factors.len() > 1 => cross.column(inputs),
            _ => inputs[self.input()].name.clone(),
        }
    }

    /// Whether it can be used with these inputs.
    fn suits(&self, inputs: &[Input]) -> bool {
        let kind = |input: usize| inputs.get(input).map(|input| input.kind);
        let is_number = |input| matches!(kind(input), Some(Kind::Number | Kind::Datetime));
        let is_sized =
            |input: usize, wanted: Kind, width: usize| kind(input) == Some(wanted) && inputs[input].width == width;
        match self {
            Self::Number(number) => is_number(number.input),
            Self::Missing(input) => kind(*input).is_some(),
            Self::Vector(vector) => {
                is_sized(vector.input, Kind::Vector, vector.width) && [0, vector.width].contains(&vector.centers.len())
            }
            Self::OneHot(one_hot) => {
                let suits = |factor: &Factor| match factor.aspect {
                    Aspect::Level(levels) => {
                        kind(factor.input).is_some_and(Kind::has_levels) && inputs[factor.input].levels.len() == levels
                    }
                    _ => is_number(factor.input),
                };
                let possible = || OneHot::possible_states(&one_hot.factors).unwrap_or(0);
                !one_hot.factors.is_empty()
                    && one_hot.factors.iter().all(suits)
                    && possible() > 0
                    && one_hot.states.iter().chain(&one_hot.base).all(|&state| state < possible())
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
                is_sized(sparse.input, Kind::Sparse, sparse.width) && sparse.used.as_ref().is_none_or(is_valid)
            }
        }
    }
}

/// Fitted encoders, whose features lie side by side.
#[derive(Clone, Serialize, Deserialize)]
pub struct Features {
    pub inputs: Vec<Input>,
    pub encoders: Vec<Encoder>,
}

impl Features {
    pub fn width(&self) -> usize {
        self.encoders.iter().map(Encoder::width).sum()
    }

    /// Each encoder with its first feature.
    pub fn spans(&self) -> impl Iterator<Item = (&Encoder, usize)> + Clone {
        self.encoders
            .iter()
            .scan(0, |start, encoder| Some((encoder, std::mem::replace(start, *start + encoder.width()))))
    }

    /// Each feature as its encoder and its place in it.
    pub fn each(&self) -> impl Iterator<Item = (&Encoder, usize)> + Clone {
        self.encoders.iter().flat_map(|encoder| (0..encoder.width()).map(move |feature| (encoder, feature)))
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.each().map(|(encoder, feature)| encoder.name(feature, &self.inputs))
    }

    /// The distinct results of [`Encoder::column`], and which each encoder has.
    pub fn columns(&self) -> (Vec<String>, Vec<usize>) {
        let mut names: indexmap::IndexSet<String> = self.inputs.iter().map(|input| input.name.clone()).collect();
        let owners = self.encoders.iter().map(|encoder| names.insert_full(encoder.column(&self.inputs)).0).collect();
        (names.into_iter().collect(), owners)
    }

    /// For features that come from outside.
    pub fn check(&self) -> Result<()> {
        for (at, encoder) in self.encoders.iter().enumerate() {
            ensure!(encoder.suits(&self.inputs), InvalidFile, "encoder {at} does not fit the model's inputs");
        }
        Ok(())
    }
}
