//! A column as a model reads it: by its stored type, never inferred again.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::error::{Code, Result, bail, ensure, quoted};
use crate::table::{Cell, Kind, Levels, Reading, number, parse_entries};

#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub kind: Kind,
    pub reading: Reading,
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
pub enum Held<'a> {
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

impl Held<'_> {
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
    pub fn into_owned(self) -> Held<'static> {
        match self {
            Self::Missing => Held::Missing,
            Self::Number(number) => Held::Number(number),
            Self::Level(level) => Held::Level(level),
            Self::Unseen(level) => Held::Unseen(level.into_owned().into()),
            Self::Text(text) => Held::Text(text.into_owned().into()),
            Self::Vector(vector) => Held::Vector(vector.into_owned().into()),
            Self::Sparse(entries) => {
                Held::Sparse(Box::new((entries.0.into_owned().into(), entries.1.into_owned().into())))
            }
        }
    }
}

impl Input {
    /// What [`Self::read`] gives for the commonest cells, which need no parsing and cannot fail.
    #[inline(always)]
    pub fn read_plain(&self, cell: Cell, reading: &Reading) -> Option<Held<'static>> {
        match cell {
            _ if !reading.missing.is_empty() => None,
            Cell::Text(text) if self.kind.has_levels() => self.levels.find_exactly(text).map(Held::Level),
            Cell::Number(number, "") if self.kind == Kind::Number => Some(Held::Number(number)),
            _ => None,
        }
    }

    /// `reading` is the input's own, unless a file has shown other conventions.
    pub fn read<'a>(&self, cell: Cell<'a>, reading: &Reading) -> Result<Held<'a>> {
        let number = |number: Option<f64>| match number {
            Some(number) if number.is_nan() => Ok(Held::Missing),
            Some(number) => Ok(Held::Number(number)),
            None => Err(self.refusal(cell, reading)),
        };
        match (self.kind, cell) {
            (_, Cell::Missing) => Ok(Held::Missing),
            (Kind::Number, _) => number(reading.number(cell)),
            (Kind::Datetime, _) => number(reading.time(cell)),
            (Kind::Boolean | Kind::Category, Cell::Number(..) | Cell::Text(_)) => {
                Ok(match self.levels.read(cell, reading) {
                    None => Held::Missing,
                    Some(Ok(level)) => Held::Level(level),
                    Some(Err(spelling)) => Held::Unseen(spelling),
                })
            }
            _ => self.read_long(cell, reading),
        }
    }

    fn read_long<'a>(&self, cell: Cell<'a>, reading: &Reading) -> Result<Held<'a>> {
        let vector: Cow<[f32]> = match (self.kind, cell) {
            (_, Cell::Vector([])) => return Ok(Held::Missing),
            (_, Cell::Text(text)) if reading.is_missing(text.trim()) => return Ok(Held::Missing),
            (Kind::Text, Cell::Number(..) | Cell::Text(_)) => return Ok(Held::Text(cell.spelling())),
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
                number::vector(text).ok_or_else(|| self.refusal(cell, reading))?.into()
            }
            _ => return Err(self.refusal(cell, reading)),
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
        check_finite(&vector).map(|()| Held::Vector(vector))
    }

    #[cold]
    fn refusal(&self, cell: Cell, reading: &Reading) -> crate::Error {
        let found = match cell {
            Cell::Vector(_) | Cell::Sparse(..) => "a list".to_owned(),
            _ => quoted(&cell.spelling()),
        };
        let is_doubtful = self.kind == Kind::Datetime
            && reading.date_order.is_none()
            && crate::table::time::meanings(&cell.spelling()).is_doubtful();
        Code::InvalidRow.because(match is_doubtful {
            true => format!("{found} could have the day or the month first; write the year first, or add `date_order=dmy` or `date_order=mdy`"),
            false => format!("{found} is not a {}; a missing value is null, or an empty cell", self.kind.name()),
        })
    }
}

fn sparse<'a>(indices: Cow<'a, [u32]>, values: Cow<'a, [f32]>) -> Result<Held<'a>> {
    check_finite(&values).map(|()| Held::Sparse(Box::new((indices, values))))
}

fn check_finite(values: &[f32]) -> Result<()> {
    if !values.iter().fold(true, |all, value| all & value.is_finite()) {
        bail!(InvalidRow, "the list holds a null, or a number beyond ±3e38");
    }
    Ok(())
}
