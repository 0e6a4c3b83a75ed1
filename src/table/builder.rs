//! Puts a table together from columns of others, and from new ones that may be too large to hold in memory.

use std::fs::File;
use std::io::BufWriter;

use super::file::{Record, TableWriter, read_records};
use super::{Batch, Column, ColumnInfo, Table};
use crate::error::Result;
use crate::memory;
use crate::spill::{self, Spill};

pub struct TableBuilder {
    batches: Vec<Batch>,
    spill: Spill,
    /// It is there once memory has run short, and takes each new column as a batch of its own.
    writer: Option<TableWriter<BufWriter<File>>>,
    /// The batch and the position of each column that has been written.
    written: Vec<(usize, usize)>,
}

impl TableBuilder {
    pub fn new(spill: &Spill) -> Self {
        Self { batches: Vec::new(), spill: spill.clone(), writer: None, written: Vec::new() }
    }

    pub fn start_batch(&mut self, rows: usize, columns: usize) -> Result<()> {
        self.batches.push(Batch { rows, columns: memory::with_capacity(columns) });
        if self.writer.is_none() && !self.spill.keeps(0) {
            self.writer = Some(TableWriter::new(BufWriter::new(self.spill.file()?), &[String::new()])?);
        }
        Ok(())
    }

    /// Adds a column that lies in a mapped file already.
    pub fn push_stored(&mut self, column: Column) {
        self.batches.last_mut().expect("a batch was started").columns.push(column);
    }

    pub fn push_new(&mut self, column: Column) -> Result<()> {
        memory::check();
        // Codes take a few bytes a row, and their dictionary would be written again with each batch.
        let Some(writer) = self.writer.as_mut().filter(|_| !matches!(column, Column::Words { .. } | Column::Missing))
        else {
            self.push_stored(column);
            return Ok(());
        };
        let batch = self.batches.len() - 1;
        let mut record = Record::batch(self.batches[batch].rows);
        record.add_column(&column);
        self.written.push((batch, self.batches[batch].columns.len()));
        self.batches[batch].columns.push(Column::Missing);
        writer.write(record)
    }

    pub fn finish(mut self, columns: Vec<ColumnInfo>) -> Result<Table> {
        if let Some(writer) = self.writer {
            let file = writer.finish()?.into_inner().map_err(|error| error.into_error())?;
            let (_, mapped) = read_records(spill::map(&file)?.into())?;
            for ((batch, position), mut own) in self.written.into_iter().zip(mapped) {
                self.batches[batch].columns[position] = own.columns.remove(0);
            }
        }
        Ok(Table { columns, batches: self.batches })
    }
}
