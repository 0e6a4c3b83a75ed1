//! A table's columns as the inputs read them. Each is read once, and every encoder is then fitted and run on that.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::Array;
use rayon::prelude::*;

use super::input::Input;
use super::value::{OwnedValue, Value};
use crate::control::Control;
use crate::error::{Result, quoted};
use crate::table::{Batch, Cell, Column, Moments, Table};

/// The number of rows that one task encodes.
pub(super) const CHUNK_ROWS: usize = 2048;

/// The codes of a missing and of an unseen level. A known level's code is its index plus `FIRST_LEVEL`.
const MISSING: u32 = 0;
const UNSEEN: u32 = 1;
const FIRST_LEVEL: u32 = 2;

/// One batch of one input.
pub enum FrameColumn<'a> {
    /// NaN is missing. A stored column of numbers is borrowed where it lies.
    Numbers(Cow<'a, [f64]>),
    /// The codes of levels, each in as few bytes as the input's levels allow.
    Levels8(Vec<u8>),
    Levels16(Vec<u16>),
    Levels32(Vec<u32>),
    /// Vectors or sparse rows that are used where they lie.
    Stored(&'a Column),
    Other(Vec<OwnedValue<'a>>),
}

impl<'a> FrameColumn<'a> {
    fn read(input: &Input, column: &'a Column, rows: usize) -> Result<Self> {
        use crate::table::Kind::{Boolean, Category, Datetime, Number, Sparse, Vector};
        let options = &input.parse_options;
        let values = (0..rows).map(|row| input.read(column.cell(row), options));
        Ok(match (input.kind, column) {
            (Number, Column::Numbers(numbers))
                if numbers.is_parsed && input.keeps_plain_numbers(options) && is_plain(numbers) =>
            {
                Self::Numbers(numbers.values[..].into())
            }
            (Number | Datetime, _) => {
                let numbers = values.map(|value| Ok(value?.value().number().unwrap_or(f64::NAN)));
                Self::Numbers(numbers.collect::<Result<_>>()?)
            }
            (Boolean | Category, _) => Self::read_levels(input, column, rows)?,
            (Vector, Column::Vectors { width, .. }) if *width == input.width => Self::Stored(column),
            (Sparse, Column::Sparse { .. }) => Self::Stored(column),
            _ => Self::Other(values.collect::<Result<_>>()?),
        })
    }

    /// Reads each distinct spelling once.
    fn read_levels(input: &Input, column: &Column, rows: usize) -> Result<Self> {
        let (spellings_of_rows, spellings) = column.words(rows);
        let code = |spelling: usize| {
            Ok(match input.read(Cell::Text(spellings.value(spelling)), &input.parse_options)? {
                OwnedValue::Level(level) => level + FIRST_LEVEL,
                OwnedValue::Missing => MISSING,
                _ => UNSEEN,
            })
        };
        let codes: Vec<u32> = (0..spellings.len()).map(code).collect::<Result<_>>()?;
        let codes = spellings_of_rows.iter().map(|&spelling| codes[spelling as usize]);
        Ok(match input.levels.len() as u32 + FIRST_LEVEL {
            ..=0x100 => Self::Levels8(codes.map(|code| code as u8).collect()),
            0x101..=0x1_0000 => Self::Levels16(codes.map(|code| code as u16).collect()),
            _ => Self::Levels32(codes.collect()),
        })
    }

    pub fn has_missing_vectors(&self) -> bool {
        match self {
            Self::Stored(Column::Vectors { present: Some(present), .. }) => present.null_count() > 0,
            Self::Other(values) => values.iter().any(|value| matches!(value, OwnedValue::Missing)),
            _ => false,
        }
    }

    #[inline(always)]
    pub fn value(&self, row: usize) -> Value<'_> {
        let level = |code: u32| match code {
            MISSING => Value::Missing,
            UNSEEN => Value::Unseen,
            code => Value::Level(code - FIRST_LEVEL),
        };
        match self {
            Self::Numbers(numbers) if numbers[row].is_nan() => Value::Missing,
            Self::Numbers(numbers) => Value::Number(numbers[row]),
            Self::Levels8(codes) => level(codes[row].into()),
            Self::Levels16(codes) => level(codes[row].into()),
            Self::Levels32(codes) => level(codes[row]),
            Self::Stored(column) => match column.cell(row) {
                Cell::Vector(vector) => Value::Vector(vector),
                Cell::Sparse(indices, values) => Value::Sparse(indices, values),
                _ => Value::Missing,
            },
            Self::Other(values) => values[row].value(),
        }
    }
}

/// Whether no cell is spelt with letters. Such a cell may be a duration or a stray word, which inputs read in their own ways.
fn is_plain(numbers: &crate::table::Numbers) -> bool {
    !numbers.spellings.values().iter().any(u8::is_ascii_alphabetic)
}

/// One batch of every input.
pub struct Part<'a> {
    /// Its rows within the frame.
    pub rows: Range<usize>,
    pub columns: Vec<FrameColumn<'a>>,
    /// The batch that it was read from, and the position of each input in that.
    source: (&'a Batch, &'a [usize]),
}

/// The rows of the training table, followed by those of a validation table if there is one.
#[derive(Default)]
pub struct Frame<'a> {
    pub parts: Vec<Part<'a>>,
}

fn read_column<'a>(input: &Input, batch: &'a Batch, position: usize, control: &Control) -> Result<FrameColumn<'a>> {
    control.proceed()?;
    FrameColumn::read(input, &batch.columns[position], batch.rows)
        .map_err(|error| error.at(format_args!("column {}", quoted(&input.name))))
}

impl<'a> Frame<'a> {
    /// Adds a table's rows. `positions` says which of its columns each input is.
    pub fn append(
        &mut self,
        table: &'a Table,
        inputs: &[Input],
        positions: &'a [usize],
        control: &Control,
    ) -> Result<()> {
        let read = |batch: &'a Batch| -> Result<Vec<FrameColumn>> {
            inputs.par_iter().zip(positions).map(|(input, &at)| read_column(input, batch, at, control)).collect()
        };
        let batches: Vec<_> = table.batches.par_iter().map(read).collect::<Result<_>>()?;
        for (batch, columns) in table.batches.iter().zip(batches) {
            self.parts.push(Part { rows: self.rows()..self.rows() + batch.rows, columns, source: (batch, positions) });
        }
        Ok(())
    }

    /// Reads the input at `index` again, after it has been given sentinels.
    pub fn reread(&mut self, index: usize, input: &Input, control: &Control) -> Result<()> {
        self.parts.par_iter_mut().try_for_each(|part| {
            let (batch, positions) = part.source;
            read_column(input, batch, positions[index], control).map(|column| part.columns[index] = column)
        })
    }

    pub fn rows(&self) -> usize {
        self.parts.last().map_or(0, |part| part.rows.end)
    }

    pub fn value(&self, input: usize, row: usize) -> Value<'_> {
        let part = &self.parts[self.parts.partition_point(|part| part.rows.end <= row)];
        part.columns[input].value(row - part.rows.start)
    }

    /// Computes something for every row, in parallel. `compute` gets a part, and a row within it.
    pub fn map_rows<T: Send>(&self, compute: impl Fn(&Part, usize) -> T + Sync) -> Vec<T> {
        let of_part = |part: &Part| (0..part.rows.len()).map(|row| compute(part, row)).collect::<Vec<T>>();
        self.parts.par_iter().map(of_part).collect::<Vec<_>>().into_iter().flatten().collect()
    }
}

/// The rows that encoders are fitted on. Both slices cover the training table's rows, and are 0 for one that is left out.
#[derive(Clone, Copy)]
pub struct TrainingRows<'a> {
    pub frame: &'a Frame<'a>,
    /// The rows' weights, for means and quantiles.
    pub weights: &'a [f32],
    /// How many observations each row is, for telling rare levels and terms. A row and its copies share a count of 1.
    pub counts: &'a [f32],
}

impl<'a> TrainingRows<'a> {
    /// Calls `visit(part, row within it, count)` for each row that is not left out.
    #[inline(always)]
    pub fn for_each_count(self, mut visit: impl FnMut(&'a Part<'a>, usize, f64)) {
        for part in &self.frame.parts {
            for (row, &count) in self.counts.get(part.rows.clone()).unwrap_or_default().iter().enumerate() {
                if count > 0.0 {
                    visit(part, row, count.into());
                }
            }
        }
    }

    /// The values of up to about `count` evenly spaced rows, with their weights.
    pub fn sample(self, input: usize, count: usize) -> impl Iterator<Item = (Value<'a>, f64)> + Clone {
        let rows = (0..self.weights.len()).step_by(sampling_step(self.weights.len(), count));
        rows.filter(move |&row| self.weights[row] > 0.0)
            .map(move |row| (self.frame.value(input, row), self.weights[row].into()))
    }

    /// The values of an input that is a number or a time.
    pub fn numbers(self, input: usize) -> WeightedNumbers<'a> {
        let of_part = |part: &'a Part| match (&part.columns[input], self.weights.get(part.rows.clone())) {
            (FrameColumn::Numbers(numbers), Some(weights)) => Some((Cow::from(&numbers[..]), weights)),
            _ => None,
        };
        WeightedNumbers { parts: self.frame.parts.iter().filter_map(of_part).collect() }
    }
}

/// An odd step does not fall in with rows that alternate.
fn sampling_step(rows: usize, count: usize) -> usize {
    (rows / count.max(1)) | 1
}

/// One number for each training row, with the row's weight. NaN is missing.
pub struct WeightedNumbers<'a> {
    parts: Vec<(Cow<'a, [f64]>, &'a [f32])>,
}

impl WeightedNumbers<'_> {
    /// Subtracts another input's values, row by row.
    pub fn minus(mut self, other: &Self) -> Self {
        for ((values, _), (others, _)) in self.parts.iter_mut().zip(&other.parts) {
            *values = values.iter().zip(&**others).map(|(value, other)| value - other).collect();
        }
        self
    }

    /// The values of the rows that have weight, missing ones included.
    pub fn values(&self) -> impl Iterator<Item = f64> {
        let rows = self.parts.iter().flat_map(|(values, weights)| values.iter().zip(*weights));
        rows.filter(|(_, weight)| **weight > 0.0).map(|(&value, _)| value)
    }

    /// The weighted moments of the values after `transform`.
    pub fn moments(&self, transform: impl Fn(f64) -> f64) -> Moments {
        let of_part = |(values, weights): &(Cow<[f64]>, &[f32])| {
            Moments::of(values.iter().zip(*weights).map(|(&value, &weight)| (transform(value), weight.into())))
        };
        self.parts.iter().map(of_part).fold(Moments::default(), Moments::merge)
    }

    /// The distinct values among up to about `count` evenly spaced rows, in ascending order and with their weights.
    pub fn distinct_sample(&self, count: usize) -> Vec<(f64, f64)> {
        let step = sampling_step(self.parts.iter().map(|(values, _)| values.len()).sum(), count);
        let mut sample = Vec::new();
        let mut first_row = 0;
        for (values, weights) in &self.parts {
            let rows = (usize::next_multiple_of(first_row, step) - first_row..values.len()).step_by(step);
            sample.extend(rows.map(|row| (values[row], f64::from(weights[row]))));
            first_row += values.len();
        }
        sample.retain(|&(value, weight)| !value.is_nan() && weight > 0.0);
        sample.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        sample.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.iter().map(|pair| pair.1).sum())).collect()
    }
}
