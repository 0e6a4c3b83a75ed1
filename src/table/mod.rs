//! Typed columns, the one parser of a cell, and the file that a table is kept in.

mod cell;
mod column;
pub mod duration;
mod entries;
mod evidence;
pub mod file;
mod histogram;
mod index;
mod levels;
mod matrix;
mod moments;
pub mod number;
mod parse;
mod profile;
mod survey;
pub mod time;

use arrow_array::StringArray;
use arrow_buffer::ScalarBuffer;
use rayon::prelude::*;

pub use self::cell::{
    Cell, Kind, PLACEHOLDER_DATES, PLACEHOLDER_MARKS, PLACEHOLDER_WORDS, is_placeholder, is_unspaced,
};
pub use self::column::{Column, ColumnBuilder, Numbers, Strings};
pub use self::entries::{parse_entries, sort_entries};
pub use self::evidence::Votes;
pub use self::histogram::Histogram;
pub use self::index::{ColumnIndex, MAX_LOOSE_MATCH_WARNINGS, loose_match_warning, loose_name, unique_loose_names};
pub use self::levels::{Group, Levels, Tally, parse_boolean};
pub use self::moments::Moments;
pub use self::parse::{MAX_STRAYS, ParseOptions};
pub use self::profile::{ColumnInfo, Conventions, choose_storage, describe};
pub use self::survey::{Converted, Storage, Survey};

/// Some rows of every column.
#[derive(Clone, Default)]
pub struct Batch {
    pub rows: usize,
    pub columns: Vec<Column>,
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
    /// `value` is called once for each distinct spelling of a batch.
    pub fn map_spellings<T: Copy>(&self, column: usize, mut value: impl FnMut(&str) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.rows());
        for (codes, names) in self.words(column) {
            let of_code: Vec<T> = names.iter().map(|name| value(name.unwrap_or_default().trim())).collect();
            values.extend(codes.iter().map(|&code| of_code[code as usize]));
        }
        values
    }

    fn words(&self, column: usize) -> Vec<(ScalarBuffer<u32>, StringArray)> {
        self.batches.par_iter().map(|batch| batch.columns[column].words(batch.rows)).collect()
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
