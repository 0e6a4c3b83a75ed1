//! What a pass over a file has seen of all its columns, and the description that follows from it.

use std::sync::Arc;

use hashbrown::HashSet;

use super::chunk::{Chunk, ShortLines};
use super::options::{Dialect, ReadOptions};
use super::parts::Parts;
use crate::error::{Result, Warning, ensure, quoted};
use crate::memory;
use crate::table::{
    Column, ColumnInfo, Conventions, Findings, Kind, MAX_ROWS, ParseOptions, Storage, Survey, choose_storage, describe,
};

#[derive(Default)]
pub struct TableSurvey {
    pub names: Arc<[String]>,
    pub columns: Vec<Survey>,
    typed_strings: HashSet<usize>,
    string_lists: HashSet<usize>,
    pub rows: usize,
    pub short_lines: ShortLines,
    /// The cells that [`Self::of_first_rows`] saw.
    first_cells: Vec<Column>,
}

impl TableSurvey {
    /// Surveys a file's first chunk that has rows, if there is one.
    pub fn of_first_rows(parts: &Parts) -> Result<Self> {
        let parse_options = parts.options.parse_options();
        let as_words = |chunk: &Chunk| -> Vec<Findings> {
            let columns = chunk.batch.columns.iter();
            memory::collect(
                columns.map(|column| Storage::Words.convert(column, chunk.batch.rows, &parse_options).findings),
            )
        };
        let mut survey = Self::default();
        parts.read(
            |chunk| Ok((as_words(&chunk), chunk)),
            |(findings, chunk)| {
                survey.first_cells = memory::cloned(&chunk.batch.columns);
                survey.add(chunk, &findings).map(|()| survey.rows == 0)
            },
        )?;
        Ok(survey)
    }

    /// The first rows were taken as words. This reads them as the types that they showed, so that they can be described.
    pub fn read_as_typed(&mut self, options: &ReadOptions) -> Result<()> {
        let (chosen, parse_options) = (self.choose_storage(options), options.parse_options());
        for ((survey, cells), (storage, _)) in self.columns.iter_mut().zip(&self.first_cells).zip(chosen) {
            if storage != Storage::Words {
                let declared_kinds = std::mem::take(survey).declared_kinds;
                survey.declared_kinds = declared_kinds;
                survey.add(&storage.convert(cells, self.rows, &parse_options).findings)?;
            }
        }
        Ok(())
    }

    pub fn add(&mut self, chunk: Chunk, findings: &[Findings]) -> Result<()> {
        if chunk.names.len() > self.names.len() {
            self.names = chunk.names;
            let more = self.names.len() - self.columns.len();
            memory::grow(&mut self.columns, more);
            self.columns.resize_with(self.names.len(), Survey::default);
        }
        findings.iter().take(self.names.len()).enumerate().try_for_each(|(index, own)| self.add_to(index, own))?;
        for (survey, kinds) in self.columns.iter_mut().zip(chunk.declared_kinds) {
            survey.declared_kinds = kinds;
        }
        self.typed_strings.extend(chunk.typed_strings);
        self.string_lists.extend(chunk.string_lists);
        self.short_lines.add(chunk.short_lines);
        self.rows += chunk.batch.rows;
        ensure!(self.rows <= MAX_ROWS, LimitExceeded, "a table may have at most {MAX_ROWS} rows");
        Ok(())
    }

    pub fn add_to(&mut self, column: usize, findings: &Findings) -> Result<()> {
        self.columns[column]
            .add(findings)
            .map_err(|error| error.at(format_args!("column {}", quoted(&self.names[column]))))
    }

    /// How each column should be stored and read, by what has been seen.
    pub fn choose_storage(&self, options: &ReadOptions) -> Vec<(Storage, Conventions)> {
        let file = Conventions::shown_by(&self.columns);
        self.columns.iter().map(|survey| choose_storage(survey, options.conventions(), file)).collect()
    }

    /// Whether storing the columns as `used` gave what the `chosen` types would have.
    pub fn is_stored_as(&self, used: &[Storage], chosen: &[(Storage, Conventions)]) -> bool {
        let mut columns = self.columns.iter().zip(used).zip(chosen);
        used.len() == chosen.len() && columns.all(|((survey, &used), &(wanted, _))| survey.is_stored_as(used, wanted))
    }

    /// Describes every column that is not mere filler.
    pub fn describe_columns(
        &self,
        options: &ReadOptions,
        dialect: &Dialect,
        warnings: &mut Vec<Warning>,
    ) -> Vec<ColumnInfo> {
        let common = options.parse_options();
        let mut columns = memory::with_capacity(self.columns.len());
        for (index, (survey, (_, conventions))) in self.columns.iter().zip(self.choose_storage(options)).enumerate() {
            memory::check();
            let parse_options = match survey.kind() {
                Kind::Datetime => ParseOptions { date_order: conventions.date_order, ..common.clone() },
                _ => ParseOptions { decimal: conventions.decimal.unwrap_or_default(), ..common.clone() },
            };
            let strings_are_typed = self.typed_strings.contains(&index);
            let mut column =
                describe(&self.names[index], survey, self.rows, parse_options, strings_are_typed, warnings);
            column.list = self.string_lists.contains(&index);
            columns.push(column);
        }
        // Spreadsheets leave empty columns with no name, and in JSON an object's own name holds nothing.
        let parents: HashSet<&str> =
            self.names.iter().flat_map(|name| name.match_indices('.').map(|(dot, _)| &name[..dot])).collect();
        let is_filler = |name: &str| {
            (name.starts_with("column_") && dialect.header == Some(true))
                || (dialect.format.is_json() && parents.contains(name))
        };
        columns.retain(|column| column.missing < self.rows || !is_filler(&column.name));
        columns
    }
}
