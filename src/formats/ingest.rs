//! Turns a file or its parts into a stored table, in memory that does not grow with the file.
//!
//! Columns are stored as their first rows suggest while every cell is surveyed. If the whole of a column
//! says otherwise, the file is read again.

use std::collections::VecDeque;
use std::io::Write;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::chunk::Chunk;
use super::dictionaries::{ClosedDictionary, Coded, Dictionaries};
use super::options::Dialect;
use super::parts::Parts;
use super::table_survey::TableSurvey;
use crate::error::{Result, Warning, bail, ensure, quoted};
use crate::memory;
use crate::table::file::{Record, TableWriter};
use crate::table::number::Decimal;
use crate::table::{Column, ColumnInfo, Conventions, Findings, Kind, ParseOptions, Storage, Survey, saved_vectors};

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

impl Description {
    pub fn new(rows: usize, columns: Vec<ColumnInfo>, dialect: Dialect, mut warnings: Vec<Warning>) -> Self {
        if warnings.len() > MAX_WARNINGS {
            let more = warnings.split_off(MAX_WARNINGS).len();
            warnings.push(Warning::new("more_warnings", format!("{more} more warnings are not shown")));
        }
        Self { rows, columns, dialect, warnings }
    }
}

/// Writes the table to a sink from `create`, which is called again if the file has to be read again.
/// `observe` is told how many rows have been read, and may stop the work with an error.
pub fn ingest<W: Write>(
    parts: &Parts,
    mut create: impl FnMut() -> Result<W>,
    mut observe: impl FnMut(usize) -> Result<()>,
) -> Result<(Description, W)> {
    let mut survey = TableSurvey::of_first_rows(parts)?;
    let advice = if parts.dialect.header == Some(true) { "; if its one line is data, add `header=false`" } else { "" };
    ensure!(survey.rows > 0, InvalidFile, "the file has no rows of data{advice}");
    for _ in 0..MAX_PASSES {
        let storage_types: Vec<Storage> =
            survey.choose_storage(parts.options).into_iter().map(|(storage, _)| storage).collect();
        let mut writer = TableWriter::new(create()?, &std::mem::take(&mut survey).names)?;
        survey = write_table(parts, &storage_types, &mut writer, &mut observe)?;
        if survey.is_stored_as(&storage_types, &survey.choose_storage(parts.options)) {
            return Ok((describe_table(parts, &survey)?, writer.finish()?));
        }
    }
    bail!(InvalidFile, "the file changed while it was being read")
}

/// Makes one pass over the file, which stores its columns as `storage_types` and surveys every cell.
fn write_table(
    parts: &Parts,
    storage_types: &[Storage],
    writer: &mut TableWriter<impl Write>,
    observe: &mut impl FnMut(usize) -> Result<()>,
) -> Result<TableSurvey> {
    let parse_options = &parts.options.parse_options();
    let dictionaries = Dictionaries::new(storage_types.len(), parse_options);
    let mut survey = TableSurvey::default();
    let mut write = |survey: &mut TableSurvey, batch: Option<Record>, closed: Vec<ClosedDictionary>| {
        batch.map_or(Ok(()), |batch| writer.write(batch))?;
        closed.into_iter().try_for_each(|dictionary| {
            survey.add_to(dictionary.column, &dictionary.findings)?;
            writer.write(dictionary.record)
        })
    };
    parts.read(
        |chunk| Ok(StoredChunk::new(chunk, storage_types, parse_options, &dictionaries)),
        |StoredChunk { chunk, findings, record, closed }| {
            survey.add(chunk, &findings)?;
            write(&mut survey, record, closed)?;
            observe(survey.rows).map(|()| true)
        },
    )?;
    write(&mut survey, None, dictionaries.close_all()).map(|()| survey)
}

/// A chunk whose columns have been taken out and made ready to write.
struct StoredChunk {
    chunk: Chunk,
    findings: Vec<Findings>,
    /// A chunk with no rows has none.
    record: Option<Record>,
    closed: Vec<ClosedDictionary>,
}

impl StoredChunk {
    /// A column that has no storage type yet is only surveyed, as words. One that the chunk lacks is missing.
    fn new(mut chunk: Chunk, types: &[Storage], options: &ParseOptions, dictionaries: &Dictionaries) -> Self {
        let rows = chunk.batch.rows;
        let mut columns = std::mem::take(&mut chunk.batch.columns);
        if rows == 0 {
            return Self { chunk, findings: Vec::new(), record: None, closed: Vec::new() };
        }
        columns.resize_with(columns.len().max(types.len()), || Column::Missing);
        let words = (0..types.len()).filter(|&index| types[index] == Storage::Words);
        for index in words.clone() {
            if let Some(vectors) = saved_vectors(&columns[index], rows) {
                columns[index] = vectors;
            }
        }
        let mut coded =
            code_words(&columns, words.filter(|&index| !matches!(columns[index], Column::Missing)), rows, dictionaries);

        let mut record = Record::batch(rows);
        let mut findings = memory::with_capacity(columns.len());
        let mut closed = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            memory::check();
            if let Some(coded) = coded[index].take() {
                record.add_codes(&coded.codes, coded.dictionary);
                closed.extend(coded.closed);
                findings.push(Findings::of_form(column, rows));
                continue;
            }
            let converted = types.get(index).unwrap_or(&Storage::Words).convert(column, rows, options);
            if index < types.len() {
                record.add_column(&converted.column);
            }
            findings.push(converted.findings);
        }
        Self { chunk, findings, record: Some(record), closed }
    }
}

/// Codes the columns at `indices`. One whose dictionary another thread has is left until last.
fn code_words(
    columns: &[Column],
    indices: impl Iterator<Item = usize>,
    rows: usize,
    dictionaries: &Dictionaries,
) -> Vec<Option<Coded>> {
    let mut coded = memory::collect(columns.iter().map(|_| None));
    let mut queue: VecDeque<(usize, bool)> = indices.map(|index| (index, true)).collect();
    while let Some((index, may_wait)) = queue.pop_front() {
        match may_wait && dictionaries.is_busy(index) {
            true => queue.push_back((index, false)),
            false => coded[index] = Some(dictionaries.encode(index, &columns[index], rows)),
        }
    }
    coded
}

fn describe_table(parts: &Parts, table: &TableSurvey) -> Result<Description> {
    let mut warnings = parts.warnings.clone();
    warnings.extend(table.short_lines.warning());
    if parts.dialect.format.is_json() && table.rows == 1 {
        warnings.push(Warning::new(
            "one_row",
            "the JSON is one object, so it is one row; from pandas, write it with `orient=\"records\"`",
        ));
    }
    let chosen = table.choose_storage(parts.options);
    for ((name, survey), (_, conventions)) in table.names.iter().zip(&table.columns).zip(chosen) {
        check_ambiguity(name, survey, conventions, &parts.dialect, &mut warnings)?;
    }
    let columns = table.describe_columns(parts.options, &parts.dialect, &mut warnings);
    ensure!(!columns.is_empty(), InvalidFile, "the file has no columns");
    Ok(Description::new(table.rows, columns, complete_dialect(parts, table), warnings))
}

/// The dialect, with what only the whole file could show.
fn complete_dialect(parts: &Parts, table: &TableSurvey) -> Dialect {
    let conventions = parts.options.conventions().or(Conventions::shown_by(&table.columns));
    let encoding = parts.encoding().unwrap_or(encoding_rs::UTF_8);
    let is_text = parts.dialect.format.is_text();
    Dialect {
        decimal: conventions.decimal.or(is_text.then_some(Decimal::Point)),
        date_order: conventions.date_order,
        encoding: is_text.then(|| encoding.name().to_lowercase()),
        ..parts.dialect.clone()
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
