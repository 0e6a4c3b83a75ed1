//! Turns a file into a stored table, in memory that does not grow with the file.
//!
//! Columns are stored as their first rows suggest while every cell is surveyed. If the whole of a column
//! says otherwise, the file is read again.

use std::io::Write;
use std::sync::Arc;

use arrow_array::ArrayRef;
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::chunk::{Chunk, ShortLines};
use super::options::{Dialect, ReadOptions};
use super::reader::Reader;
use crate::error::{Result, Warning, bail, ensure, quoted};
use crate::table::file::{self, TableWriter};
use crate::table::number::Decimal;
use crate::table::{
    Column, ColumnInfo, Conventions, Converted, Kind, ParseOptions, Storage, Survey, choose_storage, describe,
};

/// A wide table could have a warning for every column, which nobody would read.
const MAX_WARNINGS: usize = 100;
/// The second pass knows every column, and the third is spare. Only a file that changes meanwhile needs more.
const MAX_PASSES: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Description {
    pub rows: usize,
    pub columns: Vec<ColumnInfo>,
    pub dialect: Dialect,
    pub warnings: Vec<Warning>,
}

/// What one pass over the file has seen of all its columns.
#[derive(Default)]
struct TableSurvey {
    names: Arc<[String]>,
    columns: Vec<Survey>,
    typed_strings: HashSet<usize>,
    string_lists: HashSet<usize>,
    rows: usize,
    short_lines: ShortLines,
}

impl TableSurvey {
    fn add(&mut self, chunk: Chunk, columns: &[Converted]) -> Result<()> {
        if chunk.names.len() > self.names.len() {
            self.names = chunk.names;
            self.columns.resize_with(self.names.len(), Survey::default);
        }
        for ((survey, column), name) in self.columns.iter_mut().zip(columns).zip(self.names.iter()) {
            survey.add(column).map_err(|error| error.at(format_args!("column {}", quoted(name))))?;
        }
        for (survey, kinds) in self.columns.iter_mut().zip(chunk.declared_kinds) {
            survey.declared_kinds = kinds;
        }
        self.typed_strings.extend(chunk.typed_strings);
        self.string_lists.extend(chunk.string_lists);
        self.short_lines.add(chunk.short_lines);
        self.rows += chunk.batch.rows;
        ensure!(self.rows < u32::MAX as usize, LimitExceeded, "a table may have at most {} rows", u32::MAX - 1);
        Ok(())
    }

    /// How each column should be stored and read, by what has been seen.
    fn choose_storage(&self, options: &ReadOptions) -> Vec<(Storage, Conventions)> {
        let file = Conventions::shown_by(&self.columns);
        self.columns.iter().map(|survey| choose_storage(survey, options.conventions(), file)).collect()
    }

    /// Whether storing the columns as `used` gave what the `chosen` types would have.
    fn is_stored_as(&self, used: &[Storage], chosen: &[(Storage, Conventions)]) -> bool {
        let mut columns = self.columns.iter().zip(used).zip(chosen);
        used.len() == chosen.len() && columns.all(|((survey, &used), &(wanted, _))| survey.is_stored_as(used, wanted))
    }
}

/// Takes the columns out of a chunk, and converts each to its storage type. One that has no type yet is surveyed as
/// words, and one that the chunk lacks is missing.
fn convert(chunk: &mut Chunk, storage_types: &[Storage], parse_options: &ParseOptions) -> Vec<Converted> {
    let rows = chunk.batch.rows;
    let mut columns = std::mem::take(&mut chunk.batch.columns);
    if columns.len() < storage_types.len() {
        columns.resize(storage_types.len(), Column::numbers(std::iter::repeat_n(f64::NAN, rows)));
    }
    let storage_types = storage_types.iter().chain(std::iter::repeat(&Storage::Words));
    columns.iter().zip(storage_types).map(|(column, storage)| storage.convert(column, rows, parse_options)).collect()
}

/// Writes the table to a sink from `create`, which is called again if the file has to be read again.
pub fn ingest<W: Write>(reader: &Reader, mut create: impl FnMut() -> Result<W>) -> Result<(Description, W)> {
    let options = reader.context.options;
    let mut survey = survey_first_rows(reader)?;
    for _ in 0..MAX_PASSES {
        let storage_types: Vec<Storage> =
            survey.choose_storage(options).into_iter().map(|(storage, _)| storage).collect();
        let names = std::mem::take(&mut survey).names;
        let writer = write_table(reader, &names, &storage_types, &mut survey, &mut create)?;
        let chosen = survey.choose_storage(options);
        if survey.is_stored_as(&storage_types, &chosen) {
            let Some(writer) = writer else { bail!(InvalidFile, "the file has no columns") };
            return Ok((describe_table(reader, &survey, &chosen)?, writer.finish()?));
        }
    }
    bail!(InvalidFile, "the file changed while it was being read")
}

/// Surveys the first chunk that has rows.
fn survey_first_rows(reader: &Reader) -> Result<TableSurvey> {
    let parse_options = reader.context.options.parse_options();
    let mut survey = TableSurvey::default();
    reader.read(
        |mut chunk| Ok((convert(&mut chunk, &[], &parse_options), chunk)),
        |(columns, chunk)| survey.add(chunk, &columns).map(|()| survey.rows == 0),
    )?;
    let advice = if reader.dialect.header == Some(true) { "; if its one line is data, add `header=false`" } else { "" };
    ensure!(survey.rows > 0, InvalidFile, "the file has no rows of data{advice}");
    Ok(survey)
}

/// Makes one pass over the file, which stores its columns as `storage_types` and adds every cell to `survey`.
fn write_table<W: Write>(
    reader: &Reader,
    names: &[String],
    storage_types: &[Storage],
    survey: &mut TableSurvey,
    create: &mut impl FnMut() -> Result<W>,
) -> Result<Option<TableWriter<W>>> {
    let parse_options = reader.context.options.parse_options();
    let prepare = |mut chunk: Chunk| {
        let columns = convert(&mut chunk, storage_types, &parse_options);
        let stored = columns.iter().take(if chunk.batch.rows > 0 { storage_types.len() } else { 0 });
        let arrays: Vec<ArrayRef> =
            stored.map(|converted| file::to_arrow(converted.column.clone())).collect::<Result<_>>()?;
        Ok((chunk, columns, arrays))
    };
    let mut writer = None;
    reader.read(prepare, |(chunk, columns, arrays)| {
        survey.add(chunk, &columns)?;
        if !arrays.is_empty() {
            let started = writer.take().map_or_else(|| TableWriter::new(create()?, names, &arrays), Ok)?;
            writer.insert(started).write(arrays)?;
        }
        Ok(true)
    })?;
    Ok(writer)
}

fn describe_table(reader: &Reader, table: &TableSurvey, chosen: &[(Storage, Conventions)]) -> Result<Description> {
    let mut warnings = reader.warnings.clone();
    warnings.extend(table.short_lines.warning());
    if reader.dialect.format.is_json() && table.rows == 1 {
        warnings.push(Warning::new(
            "one_row",
            "the JSON is one object, so it is one row; from pandas, write it with `orient=\"records\"`",
        ));
    }
    let common = reader.context.options.parse_options();
    let mut columns = Vec::new();
    for (index, (survey, &(_, conventions))) in table.columns.iter().zip(chosen).enumerate() {
        let name = &table.names[index];
        check_ambiguity(name, survey, conventions, &reader.dialect, &mut warnings)?;
        let parse_options = match survey.kind() {
            Kind::Datetime => ParseOptions { date_order: conventions.date_order, ..common.clone() },
            _ => ParseOptions { decimal: conventions.decimal.unwrap_or_default(), ..common.clone() },
        };
        let strings_are_typed = table.typed_strings.contains(&index);
        let mut column = describe(name, survey, table.rows, parse_options, strings_are_typed, &mut warnings);
        column.list = table.string_lists.contains(&index);
        columns.push(column);
    }
    drop_filler_columns(&mut columns, table, &reader.dialect);
    ensure!(!columns.is_empty(), InvalidFile, "the file has no columns");
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.split_off(MAX_WARNINGS).len();
        warnings.push(Warning::new("more_warnings", format!("{more} more warnings are not shown")));
    }
    Ok(Description { rows: table.rows, columns, dialect: complete_dialect(reader, table), warnings })
}

/// Spreadsheets leave empty columns with no name, and in JSON an object's own name holds nothing.
fn drop_filler_columns(columns: &mut Vec<ColumnInfo>, table: &TableSurvey, dialect: &Dialect) {
    let parents: HashSet<&str> =
        table.names.iter().flat_map(|name| name.match_indices('.').map(|(dot, _)| &name[..dot])).collect();
    let is_filler = |name: &str| {
        (name.starts_with("column_") && dialect.header == Some(true))
            || (dialect.format.is_json() && parents.contains(name))
    };
    columns.retain(|column| column.missing < table.rows || !is_filler(&column.name));
}

/// The reader's dialect, with what only the whole file could show.
fn complete_dialect(reader: &Reader, table: &TableSurvey) -> Dialect {
    let conventions = reader.context.options.conventions().or(Conventions::shown_by(&table.columns));
    let encoding = reader.context.encoding.get().copied().unwrap_or(encoding_rs::UTF_8);
    let is_text = reader.dialect.format.is_text();
    Dialect {
        decimal: conventions.decimal.or(is_text.then_some(Decimal::Point)),
        date_order: conventions.date_order,
        encoding: is_text.then(|| encoding.name().to_lowercase()),
        ..reader.dialect.clone()
    }
}

/// Refuses a column that reads two ways when nothing in the file says which.
fn check_ambiguity(
    name: &str,
    survey: &Survey,
    conventions: Conventions,
    dialect: &Dialect,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let name = quoted(name);
    let seen = &survey.evidence;
    if let (Kind::Datetime, None, Some(date)) = (survey.kind(), conventions.date_order, &seen.date_order.ambiguous) {
        bail!(
            AmbiguousFile,
            "column {name}: {} could have the day or the month first; add `date_order=dmy` or `date_order=mdy`",
            quoted(date)
        );
    }
    if let (Kind::Number, None, Some(number)) = (survey.kind(), conventions.decimal, &seen.decimal.ambiguous) {
        let doubt = format!("column {name}: in {} the mark could separate thousands or decimals", quoted(number));
        // Where commas separate fields the decimal mark is a point, and where semicolons do it often is not.
        match (dialect.delimiter.as_deref(), number.contains(',')) {
            (Some(","), true) if seen.decimal.only[1] == 0 => {
                warnings.push(Warning::new(
                    "thousands_assumed",
                    format!("{doubt}; it was read as thousands, and `decimal=comma` overrides this"),
                ));
            }
            (Some(";"), _) | (_, true) => bail!(AmbiguousFile, "{doubt}; add `decimal=point` or `decimal=comma`"),
            _ => {}
        }
    }
    Ok(())
}
