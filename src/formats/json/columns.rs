//! Gathers JSON records into columns.

use indexmap::IndexMap;

use super::{Fields, Wanted};
use crate::error::{Result, ensure, quoted};
use crate::formats::pipeline::Emit;
use crate::formats::{Chunk, Context, Format, FormatReader, batch_bytes};
use crate::limits::{Limits, within};
use crate::table::{Batch, Cell, ColumnBuilder};

pub struct Records(pub Format);

impl FormatReader for Records {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        let mut gatherer =
            Gatherer { emit, limits: context.limits, columns: IndexMap::default(), rows: 0, bytes: 0, is_wanted: true };
        super::read_file(context, self.0, &mut gatherer)?;
        if gatherer.is_wanted {
            gatherer.flush()?;
        }
        Ok(())
    }
}

struct Gatherer<'a, 'e> {
    emit: &'a mut Emit<'e>,
    limits: &'a Limits,
    /// With whether each has had a string.
    columns: IndexMap<String, (ColumnBuilder, bool), foldhash::fast::RandomState>,
    rows: usize,
    bytes: usize,
    is_wanted: bool,
}

impl Gatherer<'_, '_> {
    fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        let finish = |(name, (cells, _)): (&String, &mut (ColumnBuilder, bool))| {
            std::mem::take(cells).finish(rows).map_err(|error| error.at(format_args!("column {}", quoted(name))))
        };
        let piece = Chunk {
            batch: Batch { rows, columns: self.columns.iter_mut().map(finish).collect::<Result<_>>()? },
            names: self.columns.keys().cloned().collect(),
            typed_strings: (0..self.columns.len()).filter(|&column| self.columns[column].1).collect(),
            ..Chunk::default()
        };
        self.bytes = 0;
        self.is_wanted = (self.emit)(Box::new(|| Ok(piece)))?;
        Ok(())
    }
}

impl Fields for Gatherer<'_, '_> {
    fn wants(&mut self, name: &str) -> Result<Wanted> {
        let slot = self
            .columns
            .get_index_of(name)
            .unwrap_or_else(|| self.columns.insert_full(name.to_owned(), Default::default()).0);
        within!(self.limits, max_columns, self.columns.len(), "columns");
        Ok(Wanted::Cell(slot))
    }

    fn set(&mut self, slot: usize, cell: Cell, is_string: bool) -> Result<()> {
        let (cells, has_strings) = &mut self.columns[slot];
        ensure!(cells.rows() <= self.rows, InvalidFile, "the key is given twice");
        *has_strings |= is_string;
        self.bytes += match cell {
            Cell::Text(text) => text.len(),
            // Rows that lack the vector are filled with zeros.
            Cell::Vector(vector) => size_of_val(vector) * (self.rows - cells.rows() + 1),
            _ => 0,
        };
        ensure!(
            self.bytes as u64 <= self.limits.max_archive_bytes,
            LimitExceeded,
            "the vector is too wide for so many rows to lack it"
        );
        cells.pad(self.rows);
        cells.push(cell)
    }

    fn end_record(&mut self) -> Result<bool> {
        self.rows += 1;
        if self.bytes + 8 * self.rows * self.columns.len() >= batch_bytes(self.columns.len()) {
            self.flush()?;
        }
        Ok(self.is_wanted)
    }
}
