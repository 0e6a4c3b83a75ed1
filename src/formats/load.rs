//! Reads a whole file into a [`Table`], for the command line and for programs that use the library.

use std::io::BufWriter;
use std::path::Path;

use super::ingest::{Description, ingest};
use super::options::{Absent, ReadOptions};
use super::parts::Parts;
use super::source::Source;
use super::unpack::Part;
use crate::error::Result;
use crate::limits::Limits;
use crate::spill;
use crate::table::{Table, file};

/// The table lies in a temporary file, so memory need not hold it.
pub fn read_table(source: Source, options: &ReadOptions, limits: &Limits) -> Result<(Table, Description)> {
    read_parts(vec![Part::unnamed(source)], options, Absent::Error, limits)
}

/// As [`read_table`], for a table in several files.
pub fn read_parts(
    files: Vec<Part>,
    options: &ReadOptions,
    absent: Absent,
    limits: &Limits,
) -> Result<(Table, Description)> {
    let parts = Parts::open(files, options, absent, limits)?;
    let (description, stored) = ingest(&parts, || Ok(BufWriter::new(tempfile::tempfile()?)), |_| Ok(()))?;
    let bytes = spill::map(&stored.into_inner().map_err(|error| error.into_error())?)?;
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
