//! A table on disk, which is mapped and used where it lies.
//!
//! The file is a run of `record`s: the header with the columns' names, batches and dictionaries in any order, and an end
//! mark. A batch of words names its dictionary by a number, so that one dictionary serves many batches and may follow them.

mod arrow;
mod columns;
mod record;

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;

use arrow_array::StringArray;
use arrow_buffer::Buffer;
use bytes::Bytes;
use hashbrown::HashMap;

pub use self::record::Record;
use self::record::RecordReader;
use super::{Batch, Column, ColumnInfo, Packed, Strings, Table};
use crate::error::{Code, Error, Result};
use crate::memory;

/// The first version was an Arrow stream.
const FIRST_RECORDS_VERSION: u64 = 2;
const VERSION: u64 = 3;

/// The tags of the kinds of record. The header's marks the file too.
const HEADER: u64 = u64::from_le_bytes(*b"LINCDATA");
const BATCH: u64 = 1;
const DICTIONARY: u64 = 2;
const END: u64 = 3;

impl Record {
    /// A batch of so many rows, to which each column is then added.
    pub fn batch(rows: usize) -> Self {
        let mut record = Self::new(BATCH);
        record.number(rows as u64);
        record
    }

    /// Adds a column to a batch. Words take their spellings with them.
    pub fn add_column(&mut self, column: &Column) {
        columns::write(self, column);
    }

    /// Adds a column of words to a batch, as codes in the dictionary of this number.
    pub fn add_codes(&mut self, codes: &Packed, dictionary: u64) {
        columns::write_codes(self, codes, dictionary);
    }

    pub fn dictionary(number: u64, names: &StringArray) -> Self {
        let mut record = Self::new(DICTIONARY);
        record.number(number);
        record.strings(names);
        record
    }
}

pub struct TableWriter<W: Write> {
    out: W,
}

impl<W: Write> TableWriter<W> {
    /// Every batch must have a column for each of the `names`.
    pub fn new(out: W, names: &[String]) -> Result<Self> {
        let mut strings = Strings::default();
        names.iter().for_each(|name| strings.push(name));
        let mut header = Record::new(HEADER);
        header.number(VERSION);
        header.strings(&strings.finish());
        let mut writer = Self { out };
        writer.write(header).map(|()| writer)
    }

    pub fn write(&mut self, record: Record) -> Result<()> {
        Ok(self.out.write_all(&record.finish())?)
    }

    pub fn finish(mut self) -> Result<W> {
        self.write(Record::new(END)).map(|()| self.out)
    }
}

/// The named `columns` of a stored table, without copying them.
pub fn read(bytes: Bytes, columns: Vec<ColumnInfo>) -> Result<Table> {
    let (names, mut batches) = read_cells(bytes)?;
    if !names.iter().eq(columns.iter().map(|column| &column.name)) {
        let positions: HashMap<&String, usize> = names.iter().zip(0..).collect();
        let wanted: Option<Vec<usize>> = columns.iter().map(|column| positions.get(&column.name).copied()).collect();
        let wanted = wanted.ok_or_else(|| damaged("a column is not as described"))?;
        for batch in &mut batches {
            batch.columns = wanted.iter().map(|&position| batch.columns[position].clone()).collect();
        }
    }
    Ok(Table { columns, batches })
}

/// The names of the columns, and the batches. The columns' types are kept in the database, and not in the file.
pub fn read_cells(bytes: Bytes) -> Result<(Vec<String>, Vec<Batch>)> {
    let file = Buffer::from(bytes);
    if file.starts_with(&HEADER.to_le_bytes()) { read_records(file) } else { arrow::read(&file) }
}

pub(super) fn read_records(file: Buffer) -> Result<(Vec<String>, Vec<Batch>)> {
    let mut rest = RecordReader::new(file);
    let (_, mut header) = rest.record()?;
    match header.number()? {
        FIRST_RECORDS_VERSION..=VERSION => {}
        version => return Err(unknown_version(version)),
    }
    let names: Vec<String> = header.strings()?.iter().flatten().map(str::to_owned).collect();
    let mut dictionaries = HashMap::new();
    let mut batches = Vec::new();
    loop {
        memory::check();
        match rest.record()? {
            (BATCH, batch) => batches.push(batch),
            (DICTIONARY, mut record) => drop(dictionaries.insert(record.number()?, Arc::new(record.strings()?))),
            (END, _) => break,
            _ => return Err(damaged("a record is of an unknown kind")),
        }
    }
    let read_batch = |mut record: RecordReader| {
        let rows = record.number()? as usize;
        let mut columns = memory::with_capacity(names.len());
        for _ in &names {
            columns.push(columns::read(&mut record, rows, &dictionaries)?);
        }
        Ok(Batch { rows, columns })
    };
    let batches = batches.into_iter().map(read_batch).collect::<Result<_>>()?;
    Ok((names, batches))
}

pub(super) fn damaged(why: impl Display) -> Error {
    Code::DamagedData.because(format!("the stored dataset is damaged: {why}"))
}

fn unknown_version(version: impl Display) -> Error {
    Code::UnknownFormatVersion.because(format!(
        "the stored dataset has format version {version}, and this linclass reads up to {VERSION}; upgrade linclass"
    ))
}
