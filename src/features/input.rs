//! A column as a model reads it: by its stored type, which is never inferred again.
//!
//! [`Input::read`] is the one function that turns a cell into a value, for training, validation, scoring and evaluation.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::interval::Interval;
use super::one_hot::Pooling;
use super::value::{OwnedValue, Value};
use crate::control::Control;
use crate::error::{Code, Result, Warning, ensure, listed, quoted};
use crate::linalg::vector::dot;
use crate::memory;
use crate::table::duration::{ClockUnits, Duration};
use crate::table::{
    Cell, ColumnInfo, Kind, Levels, ParseOptions, Table, Tally, is_placeholder, number, parse_entries, time,
};

/// A vector is out of range if it is this many times longer or shorter than any that training saw.
const NORM_MARGIN: f64 = 3.0;

#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub kind: Kind,
    #[serde(rename = "reading")]
    pub parse_options: ParseOptions,
    /// The levels of a category or boolean.
    #[serde(default, skip_serializing_if = "Levels::is_empty")]
    pub levels: Levels,
    /// The number of positions in a vector or sparse column.
    #[serde(default)]
    pub width: usize,
    /// Numbers or times that training found to stand for a missing value, such as 9999-12-31.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sentinels: Vec<f64>,
    /// Where training's values lay, isolated outliers apart. For a vector or sparse column it bounds the L2 norm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<Interval>,
}

impl Input {
    /// An input that reads cells as `kind`, with no levels yet.
    pub fn new(name: &str, kind: Kind, parse_options: ParseOptions) -> Self {
        let name = name.to_owned();
        Self { name, kind, parse_options, levels: Levels::default(), width: 0, sentinels: Vec::new(), range: None }
    }

    /// Describes a table's column as an input of the given type, going by the rows whose count is above zero.
    /// A category with very many levels forgets those that `pooling` would pool.
    pub fn fit(
        table: &Table,
        column: usize,
        kind: Kind,
        counts: &[f32],
        pooling: Pooling,
        control: &Control,
    ) -> Result<(Self, Option<Warning>)> {
        let info = &table.columns[column];
        let mut input = Self::new(&info.name, kind, info.parse_options.clone());
        input.width = info.width.unwrap_or(0);
        let mut warning = None;
        match kind {
            Kind::Boolean | Kind::Category => {
                let least = |counts: &[f32]| pooling.least_count(counts.iter().map(|&count| count.into())) as f32;
                input.levels = Levels::of(table, column, Some(counts), least, control)?;
            }
            Kind::Number | Kind::Datetime if kind != info.kind => {
                warning = input.find_strays(&Tally::of(table, column, None, control)?)?;
            }
            Kind::Vector if info.kind.is_scalar() => input.width = width_of_spelt_vectors(table, column, info)?,
            _ => {}
        }
        Ok((input, warning))
    }

    /// Notes the words that do not parse, in a column that a spec has made a number or a time.
    fn find_strays(&mut self, tally: &Tally) -> Result<Option<Warning>> {
        let groups = tally.groups(&self.parse_options);
        let words = || groups.iter().flat_map(|group| &group.spellings).map(|word| word.trim());
        self.parse_options.strays.clear();
        if self.kind == Kind::Number && words().any(|word| Duration::parse(word).is_some()) {
            self.parse_options.duration = Some(ClockUnits::default());
        }
        let (parsed, strays): (Vec<&str>, Vec<&str>) = words()
            .filter(|word| !is_placeholder(word))
            .partition(|word| self.read(Cell::Text(word), &self.parse_options).is_ok());
        if strays.is_empty() {
            return Ok(None);
        }
        let found = format!("column {} holds {}", quoted(&self.name), listed(&strays));
        ensure!(!parsed.is_empty(), InvalidColumn, "`types`: {found}, and no {}", self.kind.name());
        self.parse_options.set_strays(strays);
        Ok(Some(Warning::new("cells_missing", format!("{found}, which count as missing"))))
    }

    /// Whether [`Self::read`] gives every plain number back as it is, so that a stored column can be used in place.
    #[inline(always)]
    pub(super) fn keeps_plain_numbers(&self, options: &ParseOptions) -> bool {
        self.kind == Kind::Number && options.missing.is_empty() && self.sentinels.is_empty()
    }

    /// Reads a cell. `options` are the input's own, unless the cell's file has shown other conventions.
    #[inline(always)]
    pub fn read<'a>(&self, cell: Cell<'a>, options: &ParseOptions) -> Result<OwnedValue<'a>> {
        // The commonest cells need no parsing.
        match cell {
            Cell::Number(number, "") if self.keeps_plain_numbers(options) => Ok(OwnedValue::Number(number)),
            Cell::Text(text) if self.kind.has_levels() && options.missing.is_empty() => self
                .levels
                .find_exactly(text)
                .map_or_else(|| self.parse(cell, options), |level| Ok(OwnedValue::Level(level))),
            _ => self.parse(cell, options),
        }
    }

    fn parse<'a>(&self, cell: Cell<'a>, options: &ParseOptions) -> Result<OwnedValue<'a>> {
        let number = |number: Option<f64>| match number {
            Some(number) if number.is_nan() || self.sentinels.contains(&number) => Ok(OwnedValue::Missing),
            Some(number) => Ok(OwnedValue::Number(number)),
            None => Err(self.refusal(cell, options)),
        };
        match (self.kind, cell) {
            (_, Cell::Missing) => Ok(OwnedValue::Missing),
            (Kind::Number, _) => number(options.number(cell)),
            (Kind::Datetime, _) => number(options.time(cell)),
            (Kind::Boolean | Kind::Category, Cell::Number(..) | Cell::Text(_)) => {
                Ok(match self.levels.read(cell, options) {
                    None => OwnedValue::Missing,
                    Some(Ok(level)) => OwnedValue::Level(level),
                    Some(Err(spelling)) => OwnedValue::Unseen(spelling),
                })
            }
            (_, Cell::Vector([])) => Ok(OwnedValue::Missing),
            (_, Cell::Number(..) | Cell::Text(_)) if options.is_missing(&cell.spelling()) => Ok(OwnedValue::Missing),
            (Kind::Text, Cell::Number(..) | Cell::Text(_)) => Ok(OwnedValue::Text(cell.spelling())),
            (Kind::Vector, _) => self.parse_vector(cell, options),
            (Kind::Sparse, _) => self.parse_sparse(cell, options),
            _ => Err(self.refusal(cell, options)),
        }
    }

    fn parse_list<'a>(&self, cell: Cell<'a>, options: &ParseOptions) -> Result<Cow<'a, [f32]>> {
        match cell {
            Cell::Vector(vector) => Some(vector.into()),
            Cell::Text(text) => number::vector(text).map(Cow::from),
            _ => None,
        }
        .ok_or_else(|| self.refusal(cell, options))
    }

    fn parse_vector<'a>(&self, cell: Cell<'a>, options: &ParseOptions) -> Result<OwnedValue<'a>> {
        let width = self.width;
        let vector = if let Cell::Sparse(indices, values) = cell {
            let mut dense = memory::filled(0.0, width);
            for (&index, &value) in indices.iter().zip(values) {
                ensure!((index as usize) < width, InvalidRow, "index {index} is past the vector's {width} numbers");
                dense[index as usize] = value;
            }
            dense.into()
        } else {
            self.parse_list(cell, options)?
        };
        let length = vector.len();
        ensure!(length == width, InvalidRow, "the vector has {length} numbers, but the model takes {width}");
        check_finite(&vector).map(|()| OwnedValue::Vector(vector))
    }

    fn parse_sparse<'a>(&self, cell: Cell<'a>, options: &ParseOptions) -> Result<OwnedValue<'a>> {
        let (indices, values): (Cow<[u32]>, Cow<[f32]>) = match cell {
            Cell::Sparse(indices, values) => (indices.into(), values.into()),
            Cell::Text(text) if text.contains(':') => {
                let (mut indices, mut values) = Default::default();
                parse_entries(text, &mut indices, &mut values)
                    .map_err(|error| Code::InvalidRow.because(error.detail))?;
                (indices.into(), values.into())
            }
            _ => {
                let values = self.parse_list(cell, options)?;
                (memory::collect(0..values.len() as u32).into(), values)
            }
        };
        check_finite(&values).map(|()| OwnedValue::Sparse(Box::new((indices, values))))
    }

    #[cold]
    fn refusal(&self, cell: Cell, options: &ParseOptions) -> crate::Error {
        let found = match cell {
            Cell::Vector(_) | Cell::Sparse(..) => "a list".to_owned(),
            _ => quoted(&cell.spelling()),
        };
        let is_ambiguous = self.kind == Kind::Datetime
            && options.date_order.is_none()
            && time::interpret(&cell.spelling()).is_ambiguous();
        Code::InvalidRow.because(match is_ambiguous {
            true => format!(
                "{found} could have the day or the month first; write the year first, or add `date_order=dmy` or `date_order=mdy`"
            ),
            false => format!("{found} is not a {}; a missing value is null, or an empty cell", self.kind.name()),
        })
    }

    /// Returns the number, or the vector's norm, if it lies far outside what training saw.
    /// New rows often pass the old extremes by a little, so there is a margin.
    #[inline(always)]
    pub fn out_of_range(&self, value: Value) -> Option<f64> {
        let Interval { low, high } = self.range?;
        match value {
            Value::Number(number) => {
                let margin = if self.kind == Kind::Datetime { high - low } else { (high - low) / 2.0 };
                (number < low - margin || number > high + margin).then_some(number)
            }
            Value::Vector(values) | Value::Sparse(_, values) => {
                let norm = dot(values, values).sqrt();
                (norm > 0.0 && (norm < low / NORM_MARGIN || norm > high * NORM_MARGIN)).then_some(norm)
            }
            _ => None,
        }
    }

    /// Writes one of its numbers or times for a message or a feature's name.
    pub fn spell(&self, number: f64) -> String {
        if self.kind == Kind::Datetime { time::spell(number) } else { number::spell(number) }
    }

    /// Writes one of its numbers, times or norms, with no more digits than a message needs.
    pub fn spell_size(&self, number: f64) -> String {
        let is_whole = number.fract() == 0.0 || self.kind == Kind::Datetime;
        self.spell(if is_whole { number } else { format!("{number:.5e}").parse().unwrap_or(number) })
    }
}

fn width_of_spelt_vectors(table: &Table, column: usize, info: &ColumnInfo) -> Result<usize> {
    let first = table.cells(column).find(|&cell| cell != Cell::Missing);
    let vector = first.and_then(|cell| number::vector(&cell.spelling()));
    let detail = || format!("`types`: column {} does not hold lists of numbers", quoted(&info.name));
    vector.map(|vector| vector.len()).ok_or_else(|| Code::InvalidColumn.because(detail()))
}

fn check_finite(values: &[f32]) -> Result<()> {
    let is_finite = values.iter().fold(true, |all, value| all & value.is_finite());
    ensure!(is_finite, InvalidRow, "the list holds a null, or a number beyond ±3e38");
    Ok(())
}
