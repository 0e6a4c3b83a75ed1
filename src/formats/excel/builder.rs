//! Gathers a sheet's rows, and emits a chunk whenever it has enough.

use std::sync::Arc;

use super::rows::CellValue;
use crate::error::Result;
use crate::formats::chunk::{CELL_BYTES, CHUNK_BYTES, Chunk, FIRST_CHUNK_BYTES};
use crate::formats::pipeline::Emit;
use crate::formats::source::ExpansionLimit;
use crate::table::{Batch, ColumnBuilder};

/// A sheet's cells are typed already, so its chunks after the first can be larger than those of text.
const SHEET_CHUNK_BYTES: usize = 4 * CHUNK_BYTES;

pub struct SheetChunkBuilder<'a, 'e> {
    emit: &'a mut Emit<'e>,
    /// It turns false when no more chunks are wanted.
    pub is_wanted: bool,
    names: Arc<[String]>,
    columns: Vec<ColumnBuilder>,
    rows: usize,
    bytes: usize,
    /// The chunk is emitted when it has this many bytes.
    full_bytes: usize,
    /// Blank rows and merged cells take no room in the file, so what they become is counted here.
    expansion: ExpansionLimit,
}

impl<'a, 'e> SheetChunkBuilder<'a, 'e> {
    pub fn new(names: Arc<[String]>, expansion: ExpansionLimit, emit: &'a mut Emit<'e>) -> Self {
        let columns = names.iter().map(|_| ColumnBuilder::default()).collect();
        Self { emit, is_wanted: true, names, columns, rows: 0, bytes: 0, full_bytes: FIRST_CHUNK_BYTES, expansion }
    }

    /// Sets a cell of the current row, unless it has a value already.
    pub fn set(&mut self, column: usize, value: &CellValue) -> Result<()> {
        let column = &mut self.columns[column];
        if column.rows() > self.rows {
            return Ok(());
        }
        self.expansion.add(value.text_bytes() as u64)?;
        self.bytes += value.text_bytes();
        column.pad(self.rows);
        value.push_to(column)
    }

    pub fn end_row(&mut self) -> Result<()> {
        self.expansion.add(self.columns.len() as u64)?;
        self.rows += 1;
        self.bytes += CELL_BYTES * self.columns.len();
        if self.bytes >= self.full_bytes { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        let columns =
            self.columns.iter_mut().map(|column| std::mem::take(column).finish(rows)).collect::<Result<_>>()?;
        let chunk = Chunk { names: self.names.clone(), batch: Batch { rows, columns }, ..Chunk::default() };
        self.bytes = 0;
        self.full_bytes = SHEET_CHUNK_BYTES;
        self.is_wanted = self.is_wanted && (self.emit)(Box::new(|| Ok(chunk)))?;
        Ok(())
    }
}
