//! Typed columns, the one parser of a cell, and the file that a table is kept in.

mod agreement;
mod builder;
mod cell;
mod column;
mod column_builder;
pub mod combine;
mod dictionary;
pub mod duration;
mod entries;
mod evidence;
pub mod file;
mod floats;
mod histogram;
mod index;
mod levels;
mod matrix;
mod moments;
pub mod number;
mod packed;
mod parse;
mod profile;
mod strings;
mod survey;
pub mod time;

use std::sync::Arc;

use arrow_array::{Array, StringArray};
use indexmap::IndexMap;
use rayon::prelude::*;

pub use self::agreement::Agreement;
use self::builder::TableBuilder;
pub use self::cell::{
    Cell, Kind, PLACEHOLDER_DATES, PLACEHOLDER_MARKS, PLACEHOLDER_WORDS, is_placeholder, is_unspaced, trim,
};
pub use self::column::{Column, Numbers};
pub use self::column_builder::ColumnBuilder;
pub use self::dictionary::{CountedWords, Dictionary};
pub use self::entries::{parse_entries, sort_entries};
pub use self::evidence::Votes;
pub use self::floats::Floats;
pub use self::histogram::Histogram;
pub use self::index::{ColumnIndex, MAX_LOOSE_MATCH_WARNINGS, loose_match_warning, loose_name, unique_loose_names};
pub use self::levels::{Group, Levels, Tally, level_key, parse_boolean};
pub use self::moments::Moments;
pub use self::packed::Packed;
pub use self::parse::{MAX_STRAYS, ParseOptions};
pub use self::profile::{ColumnInfo, Conventions, Logged, choose_storage, describe};
pub use self::strings::Strings;
pub use self::survey::{Converted, Findings, Storage, Survey, saved_vectors};
use crate::error::Result;
use crate::memory;
use crate::spill::Spill;

/// Rows are numbered by a `u32`, whose greatest value stands for none.
pub const MAX_ROWS: usize = u32::MAX as usize - 1;

/// Some rows of every column.
#[derive(Clone, Default)]
pub struct Batch {
    pub rows: usize,
    pub columns: Vec<Column>,
}

/// The batches of a column that share a dictionary.
pub struct CodedBatches {
    pub names: Arc<StringArray>,
    pub batches: Vec<CodedBatch>,
}

pub struct CodedBatch {
    /// Its index among the table's batches.
    pub index: usize,
    pub first_row: usize,
    pub codes: Packed,
}

impl CodedBatches {
    /// The weight of the rows that have each spelling. `weights` are those of the table's rows, which are otherwise 1.
    pub fn totals(&self, weights: Option<&[f32]>) -> Vec<f64> {
        let mut totals = memory::filled(0.0, self.names.len());
        for CodedBatch { first_row, codes, .. } in &self.batches {
            match weights {
                Some(weights) => codes.zip(0..codes.rows(), weights[*first_row..].iter(), |&weight, code| {
                    totals[code as usize] += f64::from(weight)
                }),
                None => codes.for_each(|code| totals[code as usize] += 1.0),
            }
        }
        totals
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(|batch| batch.codes.rows()).sum()
    }
}

/// A whole dataset. The columns of each batch follow `columns`.
pub struct Table {
    pub columns: Vec<ColumnInfo>,
    pub batches: Vec<Batch>,
}

impl Table {
    pub fn rows(&self) -> usize {
        self.batches.iter().map(|batch| batch.rows).sum()
    }

    pub fn column_index(&self) -> ColumnIndex<'_> {
        ColumnIndex::new(self.columns.iter().map(|column| column.name.as_str()))
    }

    /// The cells of one column, from top to bottom.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = Cell<'_>> {
        self.batches.iter().flat_map(move |batch| (0..batch.rows).map(move |row| batch.columns[column].cell(row)))
    }

    /// Gives each row `value` of its trimmed spelling, which is empty if the cell is missing.
    /// `value` is called once for each spelling of a dictionary that some row has.
    pub fn map_spellings<T: Copy + Default>(&self, column: usize, mut value: impl FnMut(&str) -> T) -> Vec<T> {
        let mut values = memory::filled(T::default(), self.rows());
        for CodedBatches { names, batches } in self.words(column) {
            let mut of_code = memory::filled(None, names.len());
            for CodedBatch { first_row, codes, .. } in batches {
                codes.zip(0..codes.rows(), values[first_row..].iter_mut(), |slot, code| {
                    *slot = *of_code[code as usize].get_or_insert_with(|| value(names.value(code as usize).trim()));
                });
            }
        }
        values
    }

    /// A column as codes, grouped by their dictionary.
    pub fn words(&self, column: usize) -> Vec<CodedBatches> {
        let words: Vec<_> = self.batches.par_iter().map(|batch| batch.columns[column].words(batch.rows)).collect();
        let mut groups = IndexMap::new();
        let mut first_row = 0;
        for (index, (codes, names)) in words.into_iter().enumerate() {
            let group = groups.entry(Arc::as_ptr(&names)).or_insert(CodedBatches { names, batches: Vec::new() });
            group.batches.push(CodedBatch { index, first_row, codes });
            first_row += self.batches[index].rows;
        }
        groups.into_values().collect()
    }

    /// A table of only these rows, which are in ascending order. Its columns are described as this one's are.
    pub fn take(&self, mut rows: &[u32], spill: &Spill) -> Result<Self> {
        let mut builder = TableBuilder::new(spill);
        let mut first_row = 0;
        for batch in &self.batches {
            let end = first_row + batch.rows as u32;
            let own = rows.split_off(..rows.partition_point(|&row| row < end)).unwrap_or_default();
            let own: Vec<u32> = own.iter().map(|row| row - first_row).collect();
            if !own.is_empty() {
                builder.start_batch(own.len(), batch.columns.len())?;
                batch.columns.iter().try_for_each(|column| builder.push_new(column.take(&own)))?;
            }
            first_row = end;
        }
        builder.finish(self.columns.clone())
    }

    /// The batch that holds `row`, and the row's index in it.
    pub fn locate(&self, mut row: usize) -> Option<(&Batch, usize)> {
        self.batches.iter().find_map(|batch| {
            let index = row;
            row = row.saturating_sub(batch.rows);
            (index < batch.rows).then_some((batch, index))
        })
    }
}
