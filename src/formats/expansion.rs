//! Counts what a file would be with every cell written out, against `--max-expansion`.
//!
//! Missing cells, missing vectors and shared strings take next to no room in a file, or in memory. But a job or a reply
//! has to go through each of them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::chunk::chunk_bytes;
use crate::error::{Result, ensure};
use crate::limits::Limits;
use crate::table::{Batch, Column, Findings};

/// What a column costs in every chunk that is in flight, however few rows it has: its buffers, and what they have shown.
const COLUMN_BYTES: usize = size_of::<Column>() + size_of::<Findings>();

pub struct Expansion {
    limit: u64,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    rows: u64,
    /// The cells that each column has in a row: one, or the width of its vectors.
    widths: Vec<usize>,
    text_bytes: u64,
}

impl Expansion {
    pub fn new(file_bytes: u64, limits: &Limits) -> Self {
        Self { limit: limits.expanded_bytes(file_bytes), seen: Mutex::default() }
    }

    /// Batches may come in any order. A column that turns up late is missing in all the rows before it.
    pub fn add(&self, batch: &Batch) -> Result<()> {
        let text_bytes: u64 = batch.columns.iter().map(text_bytes).sum();
        let mut seen = self.seen();
        seen.rows += batch.rows as u64;
        seen.text_bytes += text_bytes;
        let columns = seen.widths.len().max(batch.columns.len());
        seen.widths.resize(columns, 1);
        for (width, column) in seen.widths.iter_mut().zip(&batch.columns) {
            *width = column.width().unwrap_or(1).max(*width);
        }
        let cells = seen.rows.saturating_mul(seen.widths.iter().sum::<usize>() as u64);
        ensure!(
            cells.saturating_add(seen.text_bytes) <= self.limit,
            LimitExceeded,
            "with its missing cells and repeated texts written out, the file would be over {} bytes (--max-expansion)",
            self.limit
        );
        Ok(())
    }

    /// The size of a chunk of a table that is as wide as this one has been so far.
    pub fn chunk_bytes(&self) -> usize {
        let columns = self.seen().widths.len();
        chunk_bytes(columns) + COLUMN_BYTES * columns
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn text_bytes(column: &Column) -> u64 {
    let Column::Text(cells) = column else { return 0 };
    (cells.offsets().last() - cells.offsets()[0]) as u64
}
