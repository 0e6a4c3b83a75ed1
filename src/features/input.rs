//! A column as a model reads it: by its stored type, never inferred again.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::error::{Code, Result, bail, ensure, quoted};
use crate::table::{Cell, Kind, Levels, ParseOptions, number, parse_entries};

#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub kind: Kind,
    #[serde(rename = "reading")]
    pub parse_options: ParseOptions,
    /// Of a category or boolean.
    #[serde(default, skip_serializing_if = "Levels::is_empty")]
    pub levels: Levels,
    /// Of a vector or sparse column.
    #[serde(default)]
    pub width: usize,
}

/// What encoders see of a cell. A time is a number of seconds.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Missing,
    Number(f64),
    Level(u32),
    /// A level that training never saw.
    Unseen,
    Text(&'a str),
    Vector(&'a [f32]),
    Sparse(&'a [u32], &'a [f32]),
}

/// A [`Value`] that may own its contents.
#[derive(Clone, Default)]
pub enum OwnedValue<'a> {
    #[default]
    Missing,
    Number(f64),
    Level(u32),
    Unseen(Cow<'a, str>),
    Text(Cow<'a, str>),
    Vector(Cow<'a, [f32]>),
    Sparse(Box<Entries<'a>>),
}

type Entries<'a> = (Cow<'a, [u32]>, Cow<'a, [f32]>);

impl OwnedValue<'_> {
    #[inline(always)]
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Missing => Value::Missing,
            Self::Number(number) => Value::Number(*number),
            Self::Level(level) => Value::Level(*level),
            Self::Unseen(_) => Value::Unseen,
            Self::Text(text) => Value::Text(text),
            Self::Vector(vector) => Value::Vector(vector),
            Self::Sparse(entries) => Value::Sparse(&entries.0, &entries.1),
        }
    }

    #[inline(always)]
    pub fn into_owned(self) -> OwnedValue<'static> {
        match self {
            Self::Missing => OwnedValue::Missing,
            Self::Number(number) => OwnedValue::Number(number),
            Self::Level(level) => OwnedValue::Level(level),
            Self::Unseen(level) => OwnedValue::Unseen(level.into_owned().into()),
            Self::Text(text) => OwnedValue::Text(text.into_owned().into()),
            Self::Vector(vector) => OwnedValue::Vector(vector.into_owned().into()),
            Self::Sparse(entries) => {
                OwnedValue::Sparse(Box::new((entries.0.into_owned().into(), entries.1.into_owned().into())))
            }
        }
    }
}

impl Input {
    /// What [`Self::read`] gives for the commonest cells, which need no parsing and cannot fail.
    #[inline(always)]
    pub fn read_plain(&self, cell: Cell, parse_options: &ParseOptions) -> Option<OwnedValue<'static>> {
        match cell {
            _ if !parse_options.missing.is_empty() => None,
            Cell::Text(text) if self.kind.has_levels() => self.levels.find_exactly(text).map(OwnedValue::Level),
            Cell::Number(number, "") if self.kind == Kind::Number => Some(OwnedValue::Number(number)),
            _ => None,
        }
    }

    /// `reading` is the input's own, unless a file has shown other conventions.
    pub fn read<'a>(&self, cell: Cell<'a>, parse_options: &ParseOptions) -> Result<OwnedValue<'a>> {
        let number = |number: Option<f64>| match number {
            Some(number) if number.is_nan() => Ok(OwnedValue::Missing),
            Some(number) => Ok(OwnedValue::Number(number)),
            None => Err(self.refusal(cell, parse_options)),
        };
        match (self.kind, cell) {
            (_, Cell::Missing) => Ok(OwnedValue::Missing),
            (Kind::Number, _) => number(parse_options.number(cell)),
            (Kind::Datetime, _) => number(parse_options.time(cell)),
            (Kind::Boolean | Kind::Category, Cell::Number(..) | Cell::Text(_)) => {
                Ok(match self.levels.read(cell, parse_options) {
                    None => OwnedValue::Missing,
                    Some(Ok(level)) => OwnedValue::Level(level),
                    Some(Err(spelling)) => OwnedValue::Unseen(spelling),
                })
            }
            _ => self.read_long(cell, parse_options),
        }
    }

    fn read_long<'a>(&self, cell: Cell<'a>, parse_options: &ParseOptions) -> Result<OwnedValue<'a>> {
        let vector: Cow<[f32]> = match (self.kind, cell) {
            (_, Cell::Vector([])) => return Ok(OwnedValue::Missing),
            (_, Cell::Text(text)) if parse_options.is_missing(text.trim()) => return Ok(OwnedValue::Missing),
            (Kind::Text, Cell::Number(..) | Cell::Text(_)) => return Ok(OwnedValue::Text(cell.spelling())),
            (Kind::Sparse, Cell::Sparse(indices, values)) => return sparse(indices.into(), values.into()),
            (Kind::Sparse, Cell::Text(text)) if text.contains(':') => {
                let (mut indices, mut values) = Default::default();
                parse_entries(text, &mut indices, &mut values)
                    .map_err(|error| Code::InvalidRow.because(error.detail))?;
                return sparse(indices.into(), values.into());
            }
            (Kind::Vector, Cell::Sparse(indices, values)) => {
                let mut dense = vec![0.0; self.width];
                for (&index, &value) in indices.iter().zip(values) {
                    ensure!(
                        (index as usize) < self.width,
                        InvalidRow,
                        "index {index} is past the vector's {} numbers",
                        self.width
                    );
                    dense[index as usize] = value;
                }
                dense.into()
            }
            (Kind::Vector | Kind::Sparse, Cell::Vector(vector)) => vector.into(),
            (Kind::Vector | Kind::Sparse, Cell::Text(text)) => {
                number::vector(text).ok_or_else(|| self.refusal(cell, parse_options))?.into()
            }
            _ => return Err(self.refusal(cell, parse_options)),
        };
        if self.kind == Kind::Sparse {
            return sparse((0..vector.len() as u32).collect(), vector);
        }
        ensure!(
            vector.len() == self.width,
            InvalidRow,
            "the vector has {} numbers, but the model takes {}",
            vector.len(),
            self.width
        );
        check_finite(&vector).map(|()| OwnedValue::Vector(vector))
    }

    #[cold]
    fn refusal(&self, cell: Cell, parse_options: &ParseOptions) -> crate::Error {
        let found = match cell {
            Cell::Vector(_) | Cell::Sparse(..) => "a list".to_owned(),
            _ => quoted(&cell.spelling()),
        };
        let is_doubtful = self.kind == Kind::Datetime
            && parse_options.date_order.is_none()
            && crate::table::time::meanings(&cell.spelling()).is_doubtful();
        Code::InvalidRow.because(match is_doubtful {
            true => format!("{found} could have the day or the month first; write the year first, or add `date_order=dmy` or `date_order=mdy`"),
            false => format!("{found} is not a {}; a missing value is null, or an empty cell", self.kind.name()),
        })
    }
}

fn sparse<'a>(indices: Cow<'a, [u32]>, values: Cow<'a, [f32]>) -> Result<OwnedValue<'a>> {
    check_finite(&values).map(|()| OwnedValue::Sparse(Box::new((indices, values))))
}

fn check_finite(values: &[f32]) -> Result<()> {
    if !values.iter().fold(true, |all, value| all & value.is_finite()) {
        bail!(InvalidRow, "the list holds a null, or a number beyond ±3e38");
    }
    Ok(())
}
