//! A table's rows as the inputs read them, ready to be encoded.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::Array;
use rayon::prelude::*;

use super::input::{Input, OwnedValue, Value};
use crate::error::{Result, quoted};
use crate::table::{Batch, Cell, Column, Kind, Table};

const MISSING: u32 = u32::MAX;
const UNSEEN: u32 = u32::MAX - 1;

/// One batch of one input.
pub enum Series<'a> {
    /// NaN is missing.
    Numbers(Cow<'a, [f64]>),
    Levels(Vec<u32>),
    /// Vectors or sparse rows that are used where they lie.
    Stored(&'a Column),
    Other(Vec<OwnedValue<'a>>),
}

impl<'a> Series<'a> {
    /// A cell that is not the number or time that it should be counts as missing.
    fn new(input: &Input, column: &'a Column, rows: usize) -> Result<Self> {
        let read = |cell| input.read(cell, &input.parse_options);
        let cells = (0..rows).map(|row| column.cell(row));
        Ok(match (input.kind, column) {
            (Kind::Number, Column::Numbers(numbers)) if numbers.settled => Self::Numbers(numbers.values[..].into()),
            (Kind::Number | Kind::Datetime, _) => Self::Numbers(
                cells
                    .map(|cell| if let Ok(OwnedValue::Number(number)) = read(cell) { number } else { f64::NAN })
                    .collect(),
            ),
            (Kind::Boolean | Kind::Category, _) => {
                let (codes, names) = column.words(rows);
                let level = |code| match input.levels.read(Cell::Text(names.value(code)), &input.parse_options) {
                    None => MISSING,
                    Some(level) => level.unwrap_or(UNSEEN),
                };
                let levels: Vec<u32> = (0..names.len()).map(level).collect();
                Self::Levels(codes.iter().map(|&code| levels[code as usize]).collect())
            }
            (Kind::Vector, Column::Vectors { width, .. }) if *width == input.width => Self::Stored(column),
            (Kind::Sparse, Column::Sparse { .. }) => Self::Stored(column),
            _ => Self::Other(cells.map(read).collect::<Result<_>>()?),
        })
    }

    /// For vectors.
    pub fn has_missing(&self) -> bool {
        match self {
            Self::Stored(Column::Vectors { present: Some(present), .. }) => present.null_count() > 0,
            Self::Other(held) => held.iter().any(|held| matches!(held, OwnedValue::Missing)),
            _ => false,
        }
    }

    #[inline(always)]
    pub fn value(&self, row: usize) -> Value<'_> {
        match self {
            Self::Numbers(numbers) if numbers[row].is_nan() => Value::Missing,
            Self::Numbers(numbers) => Value::Number(numbers[row]),
            Self::Levels(levels) => match levels[row] {
                MISSING => Value::Missing,
                UNSEEN => Value::Unseen,
                level => Value::Level(level),
            },
            Self::Stored(column) => match column.cell(row) {
                Cell::Vector(vector) => Value::Vector(vector),
                Cell::Sparse(indices, values) => Value::Sparse(indices, values),
                _ => Value::Missing,
            },
            Self::Other(held) => held[row].value(),
        }
    }
}

pub struct Part<'a> {
    /// Within the frame.
    pub rows: Range<usize>,
    /// One for each input.
    pub series: Vec<Series<'a>>,
}

#[derive(Default)]
pub struct Frame<'a> {
    pub parts: Vec<Part<'a>>,
}

impl<'a> Frame<'a> {
    /// Adds a table's rows. `columns` says where each input is in it.
    pub fn append(&mut self, table: &'a Table, inputs: &[Input], columns: &[usize]) -> Result<()> {
        let read = |batch: &'a Batch| {
            let series = |(input, &column): (&Input, &usize)| {
                Series::new(input, &batch.columns[column], batch.rows)
                    .map_err(|error| error.at(format_args!("column {}", quoted(&input.name))))
            };
            Ok((batch.rows, inputs.par_iter().zip(columns).map(series).collect::<Result<Vec<_>>>()?))
        };
        for (rows, series) in table.batches.par_iter().map(read).collect::<Result<Vec<_>>>()? {
            self.parts.push(Part { rows: self.rows()..self.rows() + rows, series });
        }
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.parts.last().map_or(0, |part| part.rows.end)
    }

    /// Keeps the inputs that are marked.
    pub fn retain(&mut self, kept: &[bool]) {
        for part in &mut self.parts {
            let mut kept = kept.iter();
            part.series.retain(|_| kept.next() == Some(&true));
        }
    }

    /// The part that holds `row`, and the row's place in it.
    pub fn locate(&self, row: usize) -> (&Part<'a>, usize) {
        let part = &self.parts[self.parts.partition_point(|part| part.rows.end <= row)];
        (part, row - part.rows.start)
    }

    pub fn value(&self, input: usize, row: usize) -> Value<'_> {
        let (part, place) = self.locate(row);
        part.series[input].value(place)
    }
}

/// The rows that encoders are fitted on.
#[derive(Clone, Copy)]
pub struct Training<'a> {
    pub frame: &'a Frame<'a>,
    /// For the frame's first rows, how many rows each counts as: at least 1, or 0 if it is left out.
    pub weights: &'a [f32],
}

impl<'a> Training<'a> {
    /// Calls `visit(part, place, weight)` for each row that counts.
    #[inline(always)]
    pub fn each(self, mut visit: impl FnMut(&'a Part<'a>, usize, f64)) {
        for part in &self.frame.parts {
            for (place, &weight) in self.weights.get(part.rows.clone()).unwrap_or_default().iter().enumerate() {
                if weight > 0.0 {
                    visit(part, place, weight.into());
                }
            }
        }
    }

    /// The values of up to about `count` evenly spaced rows, with their weights.
    pub fn sample(self, input: usize, count: usize) -> impl Iterator<Item = (Value<'a>, f64)> + Clone {
        // An odd step does not fall in with rows that alternate.
        let rows = (0..self.weights.len()).step_by((self.weights.len() / count.max(1)) | 1);
        rows.filter(move |&row| self.weights[row] > 0.0)
            .map(move |row| (self.frame.value(input, row), self.weights[row].into()))
    }
}
