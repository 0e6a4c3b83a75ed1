//! From a file to a stored table, in memory that does not grow with the file.
//!
//! Columns are stored as their first rows suggest while every cell is surveyed. If the whole of a column
//! says otherwise, the file is read again.

use std::io::Write;
use std::sync::Arc;

use arrow_array::ArrayRef;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Chunk, Dialect, ReadOptions, Reader, ShortLines, Source};
use crate::error::{Result, Warning, bail, ensure, quoted};
use crate::limits::Limits;
use crate::table::file::{self, TableWriter};
use crate::table::number::Decimal;
use crate::table::{
    Column, ColumnInfo, Conventions, Converted, Kind, ParseOptions, Storage, Survey, Table, describe, settle,
};

const MOST_WARNINGS: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Description {
    pub rows: usize,
    pub columns: Vec<ColumnInfo>,
    pub dialect: Dialect,
    pub warnings: Vec<Warning>,
}

/// What one reading of the file found.
#[derive(Default)]
struct Findings {
    names: Arc<[String]>,
    surveys: Vec<Survey>,
    typed_strings: hashbrown::HashSet<usize>,
    rows: usize,
    short_lines: ShortLines,
}

impl Findings {
    fn add(&mut self, piece: Chunk, columns: &[Converted]) -> Result<()> {
        if piece.names.len() > self.names.len() {
            self.names = piece.names;
            self.surveys.resize_with(self.names.len(), Survey::default);
        }
        for ((survey, column), name) in self.surveys.iter_mut().zip(columns).zip(self.names.iter()) {
            survey.add(column).map_err(|error| error.at(format_args!("column {}", quoted(name))))?;
        }
        self.typed_strings.extend(piece.typed_strings);
        self.short_lines.add(piece.short_lines);
        self.rows += piece.batch.rows;
        ensure!(self.rows < u32::MAX as usize, LimitExceeded, "a table may have at most {} rows", u32::MAX - 1);
        Ok(())
    }

    fn settle(&self, options: &ReadOptions) -> Vec<(Storage, Conventions)> {
        let file = Conventions::shown_by(&self.surveys);
        self.surveys.iter().map(|survey| settle(survey, options.conventions(), file)).collect()
    }
}

/// Columns beyond `storages` are surveyed as words, and planned ones that the piece lacks are missing.
fn convert(piece: &mut Chunk, storages: &[Storage], parse_options: &ParseOptions) -> Vec<Converted> {
    let (rows, mut columns) = (piece.batch.rows, std::mem::take(&mut piece.batch.columns));
    if columns.len() < storages.len() {
        columns.resize(storages.len(), Column::numbers(std::iter::repeat_n(f64::NAN, rows)));
    }
    columns
        .iter()
        .enumerate()
        .map(|(at, column)| storages.get(at).unwrap_or(&Storage::Words).convert(column, rows, parse_options))
        .collect()
}

/// Writes the table to a sink from `create`, which is called again if the file has to be read again.
pub fn ingest<W: Write>(reader: &Reader, mut create: impl FnMut() -> Result<W>) -> Result<(Description, W)> {
    let (options, parse_options) = (reader.context.options, reader.context.options.parse_options());
    let mut findings = Findings::default();
    let survey_only = |mut piece| Ok((convert(&mut piece, &[], &parse_options), piece));
    reader.read(survey_only, |(columns, piece)| findings.add(piece, &columns).map(|()| findings.rows == 0))?;
    ensure!(
        findings.rows > 0,
        InvalidFile,
        "the file has no rows of data; if its one line is data, add `header=false`"
    );
    for _ in 0..3 {
        let storages: Vec<Storage> = findings.settle(options).into_iter().map(|(storage, _)| storage).collect();
        let names = std::mem::take(&mut findings).names;
        let mut writer = None;
        let prepare = |mut piece: Chunk| {
            let columns = convert(&mut piece, &storages, &parse_options);
            let stored = columns.iter().take(if piece.batch.rows > 0 { storages.len() } else { 0 });
            let arrays: Vec<ArrayRef> =
                stored.map(|converted| file::to_arrow(converted.column.clone())).collect::<Result<_>>()?;
            Ok((piece, columns, arrays))
        };
        reader.read(prepare, |(piece, columns, arrays)| {
            findings.add(piece, &columns)?;
            if !arrays.is_empty() {
                let started = writer.take().map_or_else(|| TableWriter::new(create()?, &names, &arrays), Ok)?;
                writer.insert(started).write(arrays)?;
            }
            Ok(true)
        })?;
        let settled = findings.settle(options);
        let holds =
            |((survey, &used), (wanted, _)): ((&Survey, &Storage), &(Storage, _))| survey.is_stored_as(used, *wanted);
        if storages.len() == settled.len() && findings.surveys.iter().zip(&storages).zip(&settled).all(holds) {
            let Some(writer) = writer else { bail!(InvalidFile, "the file has no columns") };
            return Ok((description(reader, findings, &settled)?, writer.finish()?));
        }
    }
    bail!(InvalidFile, "the file changed while it was being read")
}

fn description(reader: &Reader, findings: Findings, settled: &[(Storage, Conventions)]) -> Result<Description> {
    let (options, mut dialect, mut warnings) =
        (reader.context.options, reader.dialect.clone(), reader.warnings.clone());
    warnings.extend(findings.short_lines.warning());
    if dialect.format.is_json() && findings.rows == 1 {
        warnings.push(Warning::new(
            "one_row",
            "the JSON is one object, so it is one row; from pandas, write it with `orient=\"records\"`",
        ));
    }
    let (mut columns, common) = (Vec::new(), options.parse_options());
    for (at, ((name, survey), (_, conventions))) in
        findings.names.iter().zip(&findings.surveys).zip(settled).enumerate()
    {
        check_doubts(name, survey, *conventions, &dialect, &mut warnings)?;
        let parse_options = match survey.kind() {
            Kind::Datetime => ParseOptions { date_order: conventions.date_order, ..common.clone() },
            _ => ParseOptions { decimal: conventions.decimal.unwrap_or_default(), ..common.clone() },
        };
        columns.push(describe(
            name,
            survey,
            findings.rows,
            parse_options,
            findings.typed_strings.contains(&at),
            &mut warnings,
        ));
    }
    // Spreadsheets leave empty unnamed columns, and in JSON an object's own name holds nothing.
    let parents: hashbrown::HashSet<&str> =
        findings.names.iter().flat_map(|name| name.match_indices('.').map(|(dot, _)| &name[..dot])).collect();
    let is_artefact = |name: &str| {
        (name.starts_with("column_") && dialect.header == Some(true))
            || (dialect.format.is_json() && parents.contains(name))
    };
    columns.retain(|column| column.missing < findings.rows || !is_artefact(&column.name));
    ensure!(!columns.is_empty(), InvalidFile, "the file has no columns");
    if warnings.len() > MOST_WARNINGS {
        let more = warnings.split_off(MOST_WARNINGS).len();
        warnings.push(Warning::new("more_warnings", format!("{more} more warnings are not shown")));
    }
    let file = options.conventions().or(Conventions::shown_by(&findings.surveys));
    (dialect.decimal, dialect.date_order) =
        (file.decimal.or(dialect.format.is_text().then_some(Decimal::Point)), file.date_order);
    let encoding = reader.context.source.encoding.get().copied().unwrap_or(encoding_rs::UTF_8);
    dialect.encoding = dialect.format.is_text().then(|| encoding.name().to_lowercase());
    Ok(Description { rows: findings.rows, columns, dialect, warnings })
}

/// Refuses a column that reads two ways when nothing in the file says which.
fn check_doubts(
    name: &str,
    survey: &Survey,
    conventions: Conventions,
    dialect: &Dialect,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let (name, seen) = (quoted(name), &survey.evidence);
    if let (Kind::Datetime, None, Some(date)) = (survey.kind(), conventions.date_order, &seen.date_order.doubtful) {
        bail!(
            AmbiguousFile,
            "column {name}: {} could have the day or the month first; add `date_order=dmy` or `date_order=mdy`",
            quoted(date)
        );
    }
    if let (Kind::Number, None, Some(number)) = (survey.kind(), conventions.decimal, &seen.decimal.doubtful) {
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

/// Reads a whole file into memory.
pub fn read_table(source: Source, options: &ReadOptions, limits: &Limits) -> Result<(Table, Description)> {
    let (description, bytes) = ingest(&Reader::open(source, options, limits, None)?, || Ok(Vec::new()))?;
    Ok((file::read(bytes.into(), description.columns.clone())?, description))
}
