//! A table's columns as the inputs read them. Each is read once, and every encoder is then fitted and run on that.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, StringArray};
use rayon::prelude::*;

use super::input::Input;
use super::value::{OwnedValue, Value};
use super::weighted_numbers::WeightedNumbers;
use crate::control::Control;
use crate::error::{Result, quoted};
use crate::memory;
use crate::spill::Spill;
use crate::table::{Batch, Cell, CodedBatches, Column, Floats, Kind, Packed, Table, trim};

/// One task encodes at most this many rows, into at most this many bytes.
pub(super) const CHUNK_ROWS: usize = 2048;
const CHUNK_BYTES: usize = 4 << 20;

/// These stand for a missing and an unseen level, where any other number is a level's index.
const MISSING: u32 = u32::MAX;
const UNSEEN: u32 = u32::MAX - 1;

/// One batch of one input. Nearly all are the stored column itself, so a frame takes next to no memory.
pub enum FrameColumn<'a> {
    /// NaN is missing.
    Numbers(Floats),
    /// The stored codes, and the level of each.
    Levels {
        codes: Packed,
        levels: Arc<[u32]>,
    },
    Texts {
        codes: &'a Packed,
        texts: &'a StringArray,
    },
    /// Vectors or sparse rows, or cells that are all missing.
    Stored(&'a Column),
    Other(Vec<OwnedValue<'a>>),
}

#[inline(always)]
fn level_value(level: u32) -> Value<'static> {
    match level {
        MISSING => Value::Missing,
        UNSEEN => Value::Unseen,
        level => Value::Level(level),
    }
}

#[inline(always)]
fn number_value(number: f64) -> Value<'static> {
    if number.is_nan() { Value::Missing } else { Value::Number(number) }
}

/// Reads a column of a table, one batch after another.
fn read_column<'a>(
    input: &Input,
    table: &'a Table,
    position: usize,
    control: &Control,
) -> Result<Vec<FrameColumn<'a>>> {
    let read = |batch: &'a Batch| {
        control.proceed()?;
        FrameColumn::read(input, &batch.columns[position], batch.rows)
    };
    let columns = match input.kind.has_levels() {
        true => read_levels(input, table.words(position), control),
        false => table.batches.par_iter().map(read).collect(),
    };
    columns.map_err(|error| error.at(format_args!("column {}", quoted(&input.name))))
}

/// Reads each spelling of each dictionary once.
fn read_levels(input: &Input, dictionaries: Vec<CodedBatches>, control: &Control) -> Result<Vec<FrameColumn<'static>>> {
    let read = |coded: CodedBatches| {
        control.proceed()?;
        // A sample of a table has the dictionaries of the whole.
        let totals = (coded.rows() < coded.names.len()).then(|| coded.totals(None));
        let level = |code: usize| {
            let is_used = totals.as_ref().is_none_or(|totals| totals[code] > 0.0);
            let cell = if is_used { Cell::Text(coded.names.value(code)) } else { Cell::Missing };
            Ok(match input.read(cell, &input.parse_options)? {
                OwnedValue::Level(level) => level,
                OwnedValue::Missing => MISSING,
                _ => UNSEEN,
            })
        };
        let levels: Vec<u32> =
            (0..coded.names.len()).into_par_iter().with_min_len(CHUNK_ROWS).map(level).collect::<Result<_>>()?;
        let levels: Arc<[u32]> = levels.into();
        let batches = coded.batches.into_iter();
        Ok(batches
            .map(|batch| (batch.index, FrameColumn::Levels { codes: batch.codes, levels: levels.clone() }))
            .collect())
    };
    let by_dictionary: Vec<Vec<_>> = dictionaries.into_par_iter().map(read).collect::<Result<_>>()?;
    let mut columns: Vec<_> = by_dictionary.into_iter().flatten().collect();
    columns.sort_unstable_by_key(|&(index, _)| index);
    Ok(columns.into_iter().map(|(_, column)| column).collect())
}

impl<'a> FrameColumn<'a> {
    fn read(input: &Input, column: &'a Column, rows: usize) -> Result<Self> {
        let options = &input.parse_options;
        let values = (0..rows).map(|row| input.read(column.cell(row), options));
        Ok(match (input.kind, column) {
            (Kind::Number, Column::Numbers(numbers))
                if numbers.is_parsed && input.keeps_plain_numbers(options) && numbers.is_plain() =>
            {
                Self::Numbers(numbers.values.clone())
            }
            (Kind::Number | Kind::Datetime, _) => {
                let read = values.map(|value| Ok(value?.value().number().unwrap_or(f64::NAN)));
                let read: Vec<f64> = read.collect::<Result<_>>()?;
                let is_read = |stored: &Floats| (0..rows).all(|row| stored.get(row).total_cmp(&read[row]).is_eq());
                match column {
                    Column::Numbers(stored) if is_read(&stored.values) => Self::Numbers(stored.values.clone()),
                    _ => Self::Numbers(Floats::pack(read)),
                }
            }
            (Kind::Text, Column::Words { codes, names }) if options.missing.is_empty() => {
                Self::Texts { codes, texts: names }
            }
            (Kind::Vector, _) if column.width() == Some(input.width) => Self::Stored(column),
            (Kind::Sparse, Column::Sparse { .. }) | (_, Column::Missing) => Self::Stored(column),
            _ => {
                memory::reserve_for::<OwnedValue>(rows);
                let mut read = Vec::with_capacity(rows);
                for value in values {
                    read.push(value?);
                    memory::check();
                }
                Self::Other(read)
            }
        })
    }

    pub fn has_missing_vectors(&self) -> bool {
        match self {
            Self::Stored(Column::Vectors { present: Some(present), .. }) => present.null_count() > 0,
            Self::Stored(Column::Missing | Column::RareVectors { .. }) => true,
            Self::Other(values) => values.iter().any(|value| matches!(value, OwnedValue::Missing)),
            _ => false,
        }
    }

    #[inline(always)]
    pub fn value(&self, row: usize) -> Value<'_> {
        match self {
            Self::Numbers(numbers) => number_value(numbers.get(row)),
            Self::Levels { codes, levels } => level_value(levels[codes.get(row) as usize]),
            Self::Texts { codes, texts } => match trim(texts.value(codes.get(row) as usize)) {
                "" => Value::Missing,
                text => Value::Text(text),
            },
            Self::Stored(column) => match column.cell(row) {
                Cell::Vector(vector) => Value::Vector(vector),
                Cell::Sparse(indices, values) => Value::Sparse(indices, values),
                _ => Value::Missing,
            },
            Self::Other(values) => values[row].value(),
        }
    }

    /// Calls `visit(slot, function(value))` for each of the `rows`, with the next of the `slots`. It is much quicker than
    /// asking for one value after another, and `function` may be called just once for values that are the same.
    #[inline(always)]
    pub fn zip_map<S, T: Copy>(
        &self,
        rows: Range<usize>,
        slots: impl Iterator<Item = S>,
        function: impl Fn(Value) -> T,
        mut visit: impl FnMut(S, T),
    ) {
        match self {
            Self::Numbers(numbers) => numbers.zip_map(
                rows,
                slots,
                #[inline(always)]
                |number| function(number_value(number)),
                visit,
            ),
            Self::Levels { codes, levels } => codes.zip(
                rows,
                slots,
                #[inline(always)]
                |slot, code| visit(slot, function(level_value(levels[code as usize]))),
            ),
            _ => slots.zip(rows).for_each(|(slot, row)| visit(slot, function(self.value(row)))),
        }
    }
}

/// One batch of every input.
pub struct Part<'a> {
    /// Its rows within the frame.
    pub rows: Range<usize>,
    pub columns: Vec<FrameColumn<'a>>,
}

/// The rows of the training table, followed by those of a validation table if there is one.
pub struct Frame<'a> {
    pub parts: Vec<Part<'a>>,
    /// Where the features that are encoded from it are kept.
    pub spill: Spill,
}

impl<'a> Frame<'a> {
    pub fn new(spill: Spill) -> Self {
        Self { parts: Vec::new(), spill }
    }

    /// Adds a table's rows. `positions` says which of its columns each input is.
    pub fn append(&mut self, table: &'a Table, inputs: &[Input], positions: &[usize], control: &Control) -> Result<()> {
        let read = |(input, &position)| read_column(input, table, position, control).map(Vec::into_iter);
        let mut columns: Vec<_> = inputs.par_iter().zip(positions).map(read).collect::<Result<_>>()?;
        for batch in &table.batches {
            let columns = memory::collect(columns.iter_mut().map(|own| own.next().expect("each batch was read")));
            self.parts.push(Part { rows: self.rows()..self.rows() + batch.rows, columns });
        }
        Ok(())
    }

    /// Reads the input at `index` from its `position` in the first table again, after it has been given sentinels.
    pub fn reread(
        &mut self,
        index: usize,
        input: &Input,
        table: &'a Table,
        position: usize,
        control: &Control,
    ) -> Result<()> {
        let columns = read_column(input, table, position, control)?;
        self.parts.iter_mut().zip(columns).for_each(|(part, column)| part.columns[index] = column);
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.parts.last().map_or(0, |part| part.rows.end)
    }

    pub fn value(&self, input: usize, row: usize) -> Value<'_> {
        let part = &self.parts[self.parts.partition_point(|part| part.rows.end <= row)];
        part.columns[input].value(row - part.rows.start)
    }

    /// Computes something for every row, in parallel. `fill` gets a part, and a default value for each of its rows.
    pub fn map_parts<T: Clone + Default + Send>(&self, fill: impl Fn(&Part, &mut [T]) + Sync) -> Vec<T> {
        let mut values = memory::filled(T::default(), self.rows());
        let mut rest = &mut values[..];
        let own = |part: &Part| rest.split_off_mut(..part.rows.len()).expect("the parts add up");
        let slices: Vec<&mut [T]> = self.parts.iter().map(own).collect();
        self.parts.par_iter().zip(slices).for_each(|(part, own)| fill(part, own));
        values
    }

    /// Cuts the parts into chunks of even length, as rows within each, for features that take `row_bytes` a row.
    pub(super) fn chunks(&self, row_bytes: usize) -> Vec<(&Part<'a>, Range<usize>)> {
        let mut chunks = Vec::new();
        let most_rows = (CHUNK_BYTES / row_bytes.max(1)).clamp(1, CHUNK_ROWS);
        for part in &self.parts {
            let (rows, count) = (part.rows.len(), part.rows.len().div_ceil(most_rows));
            chunks.extend((0..count).map(|chunk| (part, chunk * rows / count..(chunk + 1) * rows / count)));
        }
        chunks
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
    /// Each part of the training table, with the counts of its rows.
    pub fn counted_parts(self) -> impl Iterator<Item = (&'a Part<'a>, &'a [f32])> {
        self.frame.parts.iter().filter_map(move |part| Some((part, self.counts.get(part.rows.clone())?)))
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
            (FrameColumn::Numbers(numbers), Some(weights)) => Some((numbers, weights)),
            _ => None,
        };
        WeightedNumbers::new(self.frame.parts.iter().filter_map(of_part))
    }
}

/// An odd step does not fall in with rows that alternate.
pub(super) fn sampling_step(rows: usize, count: usize) -> usize {
    (rows / count.max(1)) | 1
}
