//! Gives a column of a combined table the type and the profile that one file of its rows would have had.

use std::sync::Arc;

use indexmap::IndexSet;

use super::manifest::ManifestPart;
use crate::error::{Result, Warning, quoted};
use crate::table::{
    Batch, Column, ColumnInfo, CountedWords, Findings, Kind, Logged, MAX_STRAYS, ParseOptions, Storage, Survey, Table,
    describe,
};

/// How a column that is described like this is stored.
pub fn storage_of(info: &ColumnInfo) -> Storage {
    let options = &info.parse_options;
    match info.kind {
        Kind::Number => options.duration.map_or(Storage::Numbers(options.decimal), Storage::Durations),
        Kind::Datetime => Storage::Times(options.date_order),
        Kind::Boolean | Kind::Category | Kind::Text => Storage::Words,
        Kind::Vector => Storage::Vectors(info.width.unwrap_or(0)),
        Kind::Sparse => Storage::Sparse,
    }
}

/// Whether a stored column has the form of this type.
pub fn suits(column: &Column, kind: Kind) -> bool {
    match column {
        Column::Missing => true,
        Column::Numbers(_) => matches!(kind, Kind::Number | Kind::Datetime),
        Column::Text(_) | Column::Words { .. } => kind.has_levels() || kind == Kind::Text,
        Column::Vectors { .. } | Column::RareVectors { .. } => kind == Kind::Vector,
        Column::Sparse { .. } => kind == Kind::Sparse,
    }
}

pub fn describe_column(
    parts: &[(ManifestPart, Arc<Table>)],
    column: usize,
    name: &str,
    rows: usize,
) -> Result<(ColumnInfo, Vec<Warning>)> {
    let mut infos = Vec::new();
    let mut cells = Vec::new();
    for (part, table) in parts {
        let Some(position) = part.columns[column] else { continue };
        if table.columns[position].missing < table.rows() {
            infos.push(&table.columns[position]);
            cells.push((part, &**table, position));
        }
    }
    let each_batch = || {
        cells.iter().flat_map(|&(part, table, position)| {
            part.batches(table).map(move |(batch, kept)| match kept {
                Some(kept) => Batch { rows: kept.len(), columns: vec![batch.columns[position].take(&kept)] },
                None => Batch { rows: batch.rows, columns: vec![batch.columns[position].clone()] },
            })
        })
    };
    let options = merged_options(&infos);
    let at_column = |error: crate::Error| error.at(format_args!("column {}", quoted(name)));

    // The latest part that is not words says how the others are read, unless words prevail among them all.
    let mut typed = infos.iter().rev().copied().find(|info| storage_of(info) != Storage::Words);
    let mut survey = Survey::default();
    if infos.iter().any(|info| storage_of(info) == Storage::Words) {
        survey = survey_words(each_batch().collect(), &options).map_err(at_column)?;
        typed = typed.filter(|typed| typed.kind == survey.kind());
    }
    if let Some(typed) = typed {
        survey = Survey::default();
        survey.declared_kinds = if typed.kind == Kind::Datetime { &[Kind::Datetime] } else { &[Kind::Number] };
        for Batch { rows, columns } in each_batch() {
            survey.add(&storage_of(typed).convert(&columns[0], rows, &options).findings).map_err(at_column)?;
        }
    } else if !infos.is_empty() && matches!(survey.kind(), Kind::Number | Kind::Datetime) {
        survey.declared_kinds = &[Kind::Category];
    }

    let mut warnings = Vec::new();
    let mut info = describe(name, &survey, rows, options, false, &mut warnings);
    if let Some(typed) = typed {
        let own = &mut info.parse_options;
        (own.decimal, own.date_order, own.duration) =
            (typed.parse_options.decimal, typed.parse_options.date_order, typed.parse_options.duration);
        let strays = infos.iter().flat_map(|info| &info.parse_options.strays).chain(&own.strays);
        own.strays = strays.cloned().collect::<IndexSet<_>>().into_iter().take(MAX_STRAYS).collect();
    }
    info.quoted =
        matches!(info.kind, Kind::Number | Kind::Boolean) && !infos.is_empty() && infos.iter().all(|info| info.quoted);
    info.list = infos.iter().any(|info| info.list);
    info.logged = logged(parts, column);
    Ok((info, warnings))
}

/// What the parts that come from a log say of a column, if there are any.
fn logged(parts: &[(ManifestPart, Arc<Table>)], column: usize) -> Option<Logged> {
    let of_logs = parts.iter().filter(|(_, table)| table.columns[0].logged.is_some());
    let each = of_logs
        .map(|(part, table)| part.columns[column].and_then(|own| table.columns[own].logged).unwrap_or(Logged::Never));
    each.reduce(|one, other| match (one, other) {
        _ if one == other => one,
        (role @ (Logged::Key | Logged::Answer), _) | (_, role @ (Logged::Key | Logged::Answer)) => role,
        _ => Logged::Partly,
    })
}

/// A cell that means missing in one part does so in all.
fn merged_options(infos: &[&ColumnInfo]) -> ParseOptions {
    let missing: IndexSet<&String> = infos.iter().flat_map(|info| &info.parse_options.missing).collect();
    ParseOptions {
        missing: missing.into_iter().cloned().collect(),
        case_sensitive: infos.iter().any(|info| info.parse_options.case_sensitive),
        ..ParseOptions::default()
    }
}

/// Surveys batches of one column by their spellings.
fn survey_words(batches: Vec<Batch>, options: &ParseOptions) -> Result<Survey> {
    let mut survey = Survey::default();
    for coded in (Table { columns: Vec::new(), batches }).words(0) {
        let counts = coded.totals(None).into_iter().map(|total| total as usize).collect();
        let mut findings = Findings::default();
        findings.add_words(CountedWords { names: (*coded.names).clone(), counts }, options);
        survey.add(&findings)?;
    }
    Ok(survey)
}
