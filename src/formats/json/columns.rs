//! Gathers JSON records into columns.

use indexmap::IndexMap;

use super::document::read_file;
use super::record::{Fields, Wanted};
use crate::error::{Result, ensure, quoted};
use crate::formats::chunk::{CELL_BYTES, Chunk, chunk_bytes};
use crate::formats::context::Context;
use crate::formats::options::Format;
use crate::formats::pipeline::{Emit, FormatReader};
use crate::limits::{Limits, within};
use crate::memory;
use crate::table::{Cell, ColumnBuilder};

pub struct JsonReader(pub Format);

impl FormatReader for JsonReader {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        gather(context.limits, emit, |builder| read_file(context, self.0, builder))
    }
}

/// Takes records from a function, and not from the file.
pub struct RecordReader<F>(pub F);

impl<F: Fn(&mut dyn Fields) -> Result<()> + Sync> FormatReader for RecordReader<F> {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        gather(context.limits, emit, |builder| self.0(builder))
    }
}

fn gather(limits: &Limits, emit: &mut Emit, read: impl FnOnce(&mut JsonChunkBuilder) -> Result<()>) -> Result<()> {
    let columns = IndexMap::default();
    let mut builder = JsonChunkBuilder { emit, limits, columns, rows: 0, bytes: 0, columns_in_use: 0, is_wanted: true };
    read(&mut builder)?;
    if builder.is_wanted { builder.flush() } else { Ok(()) }
}

#[derive(Default)]
struct JsonColumn {
    cells: ColumnBuilder,
    has_strings: bool,
    has_string_lists: bool,
}

struct JsonChunkBuilder<'a, 'e> {
    emit: &'a mut Emit<'e>,
    limits: &'a Limits,
    /// Every key that has been seen so far has a column, in this chunk and all later ones.
    columns: IndexMap<String, JsonColumn, foldhash::fast::RandomState>,
    rows: usize,
    /// The size of this chunk's strings and vectors.
    bytes: usize,
    /// How many columns have a cell in this chunk. The others take no room.
    columns_in_use: usize,
    is_wanted: bool,
}

impl JsonChunkBuilder<'_, '_> {
    fn flush(&mut self) -> Result<()> {
        let mut chunk = Chunk { names: self.columns.keys().cloned().collect(), ..Chunk::default() };
        chunk.batch.columns = memory::with_capacity(self.columns.len());
        chunk.batch.rows = std::mem::take(&mut self.rows);
        for (index, (name, column)) in self.columns.iter_mut().enumerate() {
            let cells = std::mem::take(&mut column.cells).finish(chunk.batch.rows);
            chunk.batch.columns.push(cells.map_err(|error| error.at(format_args!("column {}", quoted(name))))?);
            chunk.typed_strings.extend(column.has_strings.then_some(index));
            chunk.string_lists.extend(column.has_string_lists.then_some(index));
        }
        (self.bytes, self.columns_in_use) = (0, 0);
        self.is_wanted = (self.emit)(Box::new(|| Ok(chunk)))?;
        Ok(())
    }
}

impl Fields for JsonChunkBuilder<'_, '_> {
    fn wants(&mut self, name: &str) -> Result<Wanted> {
        let slot = match self.columns.get_index_of(name) {
            Some(slot) => slot,
            None => {
                let is_full = self.columns.len() == self.columns.capacity();
                memory::reserve_for::<(String, JsonColumn)>(if is_full { 2 * self.columns.len() } else { 0 });
                self.columns.insert_full(name.to_owned(), JsonColumn::default()).0
            }
        };
        within!(self.limits, max_columns, self.columns.len(), "columns");
        Ok(Wanted::Cell(slot))
    }

    fn set(&mut self, slot: usize, cell: Cell, is_string: bool) -> Result<()> {
        let JsonColumn { cells, has_strings, .. } = &mut self.columns[slot];
        ensure!(cells.rows() <= self.rows, InvalidFile, "the key is given twice");
        self.columns_in_use += usize::from(cells.rows() == 0);
        *has_strings |= is_string;
        self.bytes += match cell {
            Cell::Text(text) => text.len(),
            Cell::Vector(vector) => size_of_val(vector),
            Cell::Sparse(indices, values) => size_of_val(indices) + size_of_val(values),
            _ => 0,
        };
        cells.pad(self.rows);
        cells.push(cell)
    }

    fn mark_as_list(&mut self, slot: usize) {
        self.columns[slot].has_string_lists = true;
    }

    fn end_record(&mut self) -> Result<bool> {
        self.rows += 1;
        memory::check();
        if self.bytes + CELL_BYTES * self.rows * self.columns_in_use.max(1) >= chunk_bytes(self.columns.len()) {
            self.flush()?;
        }
        Ok(self.is_wanted)
    }
}
