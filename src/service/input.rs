//! The data that a request brings or names.

use std::sync::Arc;

use super::admission::Permit;
use crate::error::Result;
use crate::formats::{Absent, Format, Part, ReadOptions, Reader, Source, json};
use crate::limits::Limits;
use crate::model::Rows;
use crate::table::{Batch, Table};

/// A file that has been received, with all that is needed to read it.
pub struct InputFile {
    pub source: Source,
    pub options: ReadOptions,
    /// The service's limits, less any expansion that the file has had on its way in.
    pub limits: Limits,
    pub permit: Arc<Permit>,
}

impl InputFile {
    fn open<'a>(&'a self, expected_columns: &'a [String]) -> Result<Reader<'a>> {
        Reader::open(self.source.clone(), &self.options, &self.limits, Some(expected_columns))
    }
}

/// The file or the files of a new dataset.
pub struct Upload {
    pub files: Vec<Part>,
    pub name: Option<String>,
    pub options: ReadOptions,
    pub absent: Absent,
    pub limits: Limits,
    pub permit: Arc<Permit>,
}

/// The rows that a model is to score.
pub enum InputRows {
    File(Box<InputFile>),
    /// The id of a stored dataset.
    Dataset(String),
}

/// The same rows, once a dataset has been loaded.
pub(super) enum LoadedRows {
    File(Box<InputFile>),
    Dataset { id: String, table: Arc<Table> },
}

impl LoadedRows {
    /// Returns the rows as they are, if they are a JSON document in memory that needs no options.
    pub fn json_in_memory(&self) -> Option<(&str, &Limits)> {
        let Self::File(file) = self else { return None };
        let text = str::from_utf8(file.source.location().ok()?).ok()?;
        let is_plain_json = file.options == ReadOptions::default() && json::recognise(text) == Some(Format::Json);
        is_plain_json.then_some((text, &file.limits))
    }

    pub fn dataset_id(&self) -> Option<&str> {
        if let Self::Dataset { id, .. } = self { Some(id) } else { None }
    }

    /// Lends the rows to `read`. A file's header is recognised by the `expected_columns`.
    pub fn with_rows<T>(
        &self,
        expected_columns: impl FnOnce() -> Vec<String>,
        read: impl FnOnce(Rows) -> Result<T>,
    ) -> Result<T> {
        if let Some((text, limits)) = self.json_in_memory() {
            return read(Rows::Json(text, limits));
        }
        match self {
            Self::File(file) => read(Rows::File(&file.open(&expected_columns())?)),
            Self::Dataset { table, .. } => read(Rows::Table(table)),
        }
    }

    /// Calls `visit(names, batch)` for each batch of rows, in order, with its cells as they were written.
    pub fn read_batches(&self, expected_columns: &[String], mut visit: impl FnMut(&[String], &Batch)) -> Result<()> {
        match self {
            Self::File(file) => file.open(expected_columns)?.read(Ok, |chunk| {
                visit(&chunk.names, &chunk.batch);
                Ok(true)
            }),
            Self::Dataset { table, .. } => {
                let names: Vec<String> = table.columns.iter().map(|column| column.name.clone()).collect();
                table.batches.iter().for_each(|batch| visit(&names, batch));
                Ok(())
            }
        }
    }
}
