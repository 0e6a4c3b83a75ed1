//! Chooses and fits the encoders of each input. None of them sees the target.

use rayon::prelude::*;

use super::frame::Training;
use super::number::{Spread, quantiles};
use super::{
    Aspect, Bins, Encoder, Factor, Input, Number, OneHot, Pooling, Scaling, Sparse, Text, Unit, Value, Vector,
};
use crate::control::Control;
use crate::error::{Code, Result, Warning, ensure, listed, quoted};
use crate::table::{Cell, Kind, Levels, Table, Tally, is_placeholder, is_unspaced, number};

/// Ranges that a number is cut into within a cross.
const CROSSED_RANGES: usize = 8;

/// A table's column as an input of the given type. Its levels are those of the rows that have weight.
pub fn describe_input(table: &Table, column: usize, kind: Kind, weights: &[f32]) -> Result<(Input, Option<Warning>)> {
    let info = &table.columns[column];
    let mut input = Input {
        name: info.name.clone(),
        kind,
        parse_options: info.parse_options.clone(),
        levels: Levels::default(),
        width: info.width.unwrap_or(0),
    };
    let mut warning = None;
    match kind {
        Kind::Boolean | Kind::Category => {
            input.levels = Levels::of(&Tally::of(table, column, Some(weights)), &input.parse_options)
        }
        Kind::Number | Kind::Datetime if kind != info.kind => {
            let groups = Tally::of(table, column, Some(weights)).groups(&input.parse_options);
            let is_stray = |word: &&String| input.read(Cell::Text(word), &input.parse_options).is_err();
            let strays: Vec<String> = groups
                .iter()
                .flat_map(|group| &group.spellings)
                .filter(is_stray)
                .map(|word| word.trim().to_owned())
                .collect();
            let readable = groups
                .iter()
                .flat_map(|group| &group.spellings)
                .filter(|word| !is_placeholder(word))
                .count()
                .saturating_sub(strays.len());
            let found = format!("column {} holds {}", quoted(&info.name), listed(&strays));
            ensure!(readable > 0 || strays.is_empty(), InvalidColumn, "`types`: {found}, and no {}", kind.name());
            warning =
                (!strays.is_empty()).then(|| Warning::new("cells_missing", format!("{found}, which count as missing")));
            input.parse_options.strays = strays.into_iter().take(100).collect();
        }
        Kind::Vector if kind != info.kind && info.kind.is_scalar() => {
            let first = table
                .cells(column)
                .find(|&cell| cell != Cell::Missing)
                .and_then(|cell| number::vector(&cell.spelling()));
            let none = || {
                Code::InvalidColumn
                    .because(format!("`types`: column {} does not hold lists of numbers", quoted(&info.name)))
            };
            input.width = first.ok_or_else(none)?.len();
        }
        _ => {}
    }
    Ok((input, warning))
}

/// What to make of the inputs.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    pub training: Training<'a>,
    pub inputs: &'a [Input],
    pub scaling: Scaling,
    pub pooling: Pooling,
    pub outputs: usize,
    pub most_terms: usize,
    pub control: &'a Control,
}

impl Recipe<'_> {
    /// Each input's plain encoders, and whether it is the same in every row.
    pub fn basics(&self) -> Result<Vec<(Vec<Encoder>, bool)>> {
        let fit = |input: usize| {
            self.control.proceed()?;
            self.basic(input).map_err(|error| error.at(format_args!("column {}", quoted(&self.inputs[input].name))))
        };
        (0..self.inputs.len()).into_par_iter().map(fit).collect()
    }

    fn basic(&self, input: usize) -> Result<(Vec<Encoder>, bool)> {
        let Input { kind, width, ref levels, .. } = self.inputs[input];
        let one_hot = |aspect, pooling| OneHot::fit(self.training, vec![Factor { input, aspect }], pooling);
        let indicator = |has_missing: bool| has_missing.then_some(Encoder::Missing(input));
        Ok(match kind {
            Kind::Number | Kind::Datetime => {
                let spread = Spread::of(self.training, input);
                let varies = spread.has_missing && !spread.is_empty();
                let mut encoders = vec![Encoder::Number(Number::fit(input, &spread, self.scaling)?)];
                encoders.extend(indicator(varies));
                if kind == Kind::Datetime {
                    let parts = [Aspect::Month, Aspect::Weekday, Aspect::Hour]
                        .map(|part| one_hot(part, Pooling { min_count: Some(1), ..self.pooling }));
                    encoders.extend(parts.into_iter().filter(|part| !part.is_constant()).map(Encoder::OneHot));
                }
                (encoders, spread.is_constant() && !varies)
            }
            Kind::Boolean | Kind::Category => {
                let encoder = one_hot(Aspect::Level(levels.len()), self.pooling);
                let is_constant = encoder.is_constant();
                (vec![Encoder::OneHot(encoder)], is_constant)
            }
            Kind::Text => {
                let encoder = self.text(input, Unit::Words)?;
                let is_constant = encoder.width() == 0 && !self.is_unspaced(input);
                (vec![encoder], is_constant)
            }
            Kind::Vector => {
                let has_missing = self.training.frame.parts.iter().any(|part| part.series[input].has_missing());
                let encoder = Encoder::Vector(Vector::fit(self.training, input, width, self.scaling)?);
                ([encoder].into_iter().chain(indicator(has_missing)).collect(), false)
            }
            Kind::Sparse => (vec![Encoder::Sparse(Sparse::fit(self.training, input, width, self.outputs))], false),
        })
    }

    pub fn text(&self, input: usize, unit: Unit) -> Result<Encoder> {
        Text::fit(self.training, input, unit, self.most_terms, self.control).map(Encoder::Text)
    }

    fn texts(&self, input: usize) -> impl Iterator<Item = &str> {
        self.training.sample(input, 500).map(|(value, _)| if let Value::Text(text) = value { text } else { "" })
    }

    /// Whether a good part of a text input is in a script without spaces.
    pub fn is_unspaced(&self, input: usize) -> bool {
        let characters = self.texts(input).flat_map(|text| text.chars().take(200));
        let (unspaced, all) =
            characters.fold((0, 0), |(unspaced, all), c| (unspaced + usize::from(is_unspaced(c)), all + 1));
        unspaced * 20 > all
    }

    /// In bytes.
    pub fn mean_length(&self, input: usize) -> usize {
        self.texts(input).map(str::len).sum::<usize>() / self.texts(input).count().max(1)
    }

    pub fn bins(&self, input: usize, bins: usize) -> Option<Encoder> {
        Bins::fit(self.training, input, bins).map(Encoder::Bins)
    }

    /// Each part is an input, and for a time perhaps the aspect of it.
    pub fn cross(&self, parts: Vec<(usize, Option<Aspect>)>) -> Result<Encoder> {
        let factor = |(input, aspect): (usize, Option<Aspect>)| {
            let ranges = || {
                Aspect::Range(
                    quantiles(self.training, input, CROSSED_RANGES)
                        .into_iter()
                        .skip(1)
                        .take(CROSSED_RANGES - 1)
                        .collect(),
                )
            };
            let levels = self.inputs[input].kind.has_levels().then(|| Aspect::Level(self.inputs[input].levels.len()));
            Factor { input, aspect: aspect.or(levels).unwrap_or_else(ranges) }
        };
        let factors: Vec<Factor> = parts.into_iter().map(factor).collect();
        ensure!(
            OneHot::possible_states(&factors).is_some(),
            InvalidSpec,
            "`crosses`: a cross has too many combinations to count"
        );
        Ok(Encoder::OneHot(OneHot::fit(self.training, factors, self.pooling)))
    }
}

impl Encoder {
    /// Follows its inputs to new places.
    pub fn renumber(&mut self, place: impl Fn(usize) -> usize) {
        match self {
            Self::Number(Number { input, .. }) | Self::Missing(input) | Self::Vector(Vector { input, .. }) => {
                *input = place(*input)
            }
            Self::Bins(Bins { input, .. }) | Self::Text(Text { input, .. }) | Self::Sparse(Sparse { input, .. }) => {
                *input = place(*input)
            }
            Self::OneHot(one_hot) => one_hot.factors.iter_mut().for_each(|factor| factor.input = place(factor.input)),
        }
    }
}

impl super::Features {
    pub fn new(inputs: Vec<Input>, mut encoders: Vec<Encoder>) -> Self {
        encoders.sort_by_key(Encoder::form);
        Self { inputs, encoders }
    }
}
