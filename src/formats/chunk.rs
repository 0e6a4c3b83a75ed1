//! The consecutive rows that a reader hands over at once, and how large such a chunk should be.

use std::sync::Arc;

use crate::error::{Warning, quoted};
use crate::memory;
use crate::table::{Batch, Kind};

/// About this many bytes of a file make one chunk: enough to be worth a thread, and few enough to stay in its cache.
pub const CHUNK_BYTES: usize = 1 << 20;
/// Types are first guessed from the first chunk alone, which is then parsed again, so it is small.
pub const FIRST_CHUNK_BYTES: usize = CHUNK_BYTES / 16;
/// A cell takes at least this much memory once it is parsed.
pub const CELL_BYTES: usize = size_of::<f64>();
/// A wide table's chunks hold about this many rows, since each column of each chunk has a fixed cost.
const WIDE_CHUNK_ROWS: usize = 1024;
/// Several chunks are in memory at once, so even the widest table's are no larger than this, or than half of what they
/// may take together.
const MAX_CHUNK_BYTES: usize = 64 * CHUNK_BYTES;

/// The size of a chunk of a table with this many columns.
pub fn chunk_bytes(columns: usize) -> usize {
    (columns * WIDE_CHUNK_ROWS * CELL_BYTES).min(MAX_CHUNK_BYTES).min(memory::for_work_in_flight() / 2).max(CHUNK_BYTES)
}

/// A batch of cells, with what its format says about the columns.
#[derive(Default)]
pub struct Chunk {
    /// In JSON, a later chunk may have more names than an earlier one.
    pub names: Arc<[String]>,
    pub batch: Batch,
    /// The columns that a typed format held as strings.
    pub typed_strings: Vec<usize>,
    /// The columns whose cells were lists of strings, which have been joined with commas.
    pub string_lists: Vec<usize>,
    /// The kinds that the file allows each column, as in [`crate::table::Survey::declared_kinds`].
    /// It is empty for a format that declares none.
    pub declared_kinds: Vec<&'static [Kind]>,
    pub short_lines: ShortLines,
}

/// Counts the lines that have fewer fields than the header.
#[derive(Clone, Default)]
pub struct ShortLines {
    count: usize,
    /// The first of them, as a message names it.
    first: Option<String>,
}

impl ShortLines {
    pub(super) fn add_line(&mut self, line: usize) {
        self.count += 1;
        self.first.get_or_insert_with(|| format!("line {line}"));
    }

    /// Notes which part of a table the lines are in.
    pub(super) fn place_in(&mut self, path: &str) {
        self.first.iter_mut().for_each(|first| *first += &format!(" of part {}", quoted(path)));
    }

    pub fn add(&mut self, later: Self) {
        self.count += later.count;
        self.first = self.first.take().or(later.first);
    }

    pub fn warning(&self) -> Option<Warning> {
        let detail = format!(
            "{} rows have too few fields, first on {}; their last cells count as missing",
            self.count,
            self.first.as_ref()?
        );
        Some(Warning::new("short_rows", detail))
    }
}
