//! Reads a whole file into a [`Table`], for the command line and for programs that use the library.

use std::io::BufWriter;
use std::path::Path;

use tempfile::NamedTempFile;

use super::ingest::{Description, ingest};
use super::options::ReadOptions;
use super::reader::Reader;
use super::source::Source;
use crate::error::Result;
use crate::limits::Limits;
use crate::table::{Table, file};

/// The table lies in a temporary file, so memory need not hold it.
pub fn read_table(source: Source, options: &ReadOptions, limits: &Limits) -> Result<(Table, Description)> {
    let reader = Reader::open(source, options, limits, None)?;
    let (description, stored) = ingest(&reader, || Ok(BufWriter::new(NamedTempFile::new()?)))?;
    let stored = stored.into_inner().map_err(|error| error.into_error())?.into_temp_path();
    let bytes = Source::temporary(stored, std::env::temp_dir().into()).bytes()?;
    Ok((file::read(bytes, description.columns.clone())?, description))
}

impl Table {
    /// Reads a file of any format that the service takes. [`read_table`] also takes options, and returns the warnings.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || read_table(Source::from_path(path)?, &ReadOptions::default(), &Limits::default());
        read().map(|(table, _)| table).map_err(|error| error.at(path.display()))
    }
}
