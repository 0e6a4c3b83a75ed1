//! Finds the decimal mark and the date order that a file shows, in the columns that a model will read.

use hashbrown::HashMap;

use super::{Chunk, Reader};
use crate::error::Result;
use crate::memory;
use crate::table::number::Decimal;
use crate::table::time::DateOrder;
use crate::table::{ColumnIndex, Conventions, Kind, ParseOptions, Storage, Survey};

/// A column of numbers or times that a model will read, with the options that its training had.
pub struct ExpectedColumn<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub trained: &'a ParseOptions,
}

/// How one column of this file is to be read.
pub struct FoundConventions {
    pub conventions: Conventions,
    /// A cell that would be read differently under other conventions.
    pub ambiguous_cell: Option<String>,
}

/// Returns the conventions of each expected column, in the order that an upload goes by: what the request says, what
/// the column shows, and what the rest of the file shows. It reads no more of the file than it must.
pub fn find_conventions(reader: &Reader, expected: &[ExpectedColumn]) -> Result<Vec<FoundConventions>> {
    let given = reader.context.options.conventions();
    let surveys = survey(reader, expected, given)?;
    let mut of_file = Conventions::shown_by(surveys.values());
    // Where the training file mixed conventions, one column says nothing about another.
    if are_mixed(expected, Kind::Number, |trained| trained.decimal) {
        of_file.decimal = None;
    }
    if are_mixed(expected, Kind::Datetime, |trained| trained.date_order) {
        of_file.date_order = None;
    }
    let settle = |(index, column): (usize, &ExpectedColumn)| {
        let survey = surveys.get(&index);
        let mut shown = Conventions::shown_by(survey).or(of_file);
        // Nearly any `25/03/14` could start with the day, so only a cell that cannot start with the year overrules that.
        if is_year_first(column) && survey.is_none_or(|survey| survey.evidence.year_first.only[1] == 0) {
            shown.date_order = None;
        }
        let ambiguous_cell = survey.and_then(|survey| match column.kind {
            Kind::Number => survey.evidence.decimal.ambiguous.clone().filter(|_| given.decimal.is_none()),
            _ => survey.evidence.date_order.ambiguous.clone().filter(|_| given.date_order.is_none()),
        });
        FoundConventions { conventions: given.or(shown), ambiguous_cell }
    };
    Ok(expected.iter().enumerate().map(settle).collect())
}

fn is_year_first(column: &ExpectedColumn) -> bool {
    column.trained.date_order == Some(DateOrder::Ymd)
}

fn are_mixed<T: PartialEq>(expected: &[ExpectedColumn], kind: Kind, convention: fn(&ParseOptions) -> T) -> bool {
    let mut conventions = expected.iter().filter(|column| column.kind == kind).map(|column| convention(column.trained));
    conventions.next().is_some_and(|first| conventions.any(|other| other != first))
}

/// Surveys the expected columns, by their index, until the file's conventions are known.
fn survey(reader: &Reader, expected: &[ExpectedColumn], given: Conventions) -> Result<HashMap<usize, Survey>> {
    let has = |kind: Kind| expected.iter().any(|column| column.kind == kind);
    let needs_every_date = given.date_order.is_none() && expected.iter().any(is_year_first);
    let is_settled = |found: Conventions| {
        let knows_numbers = !has(Kind::Number) || found.decimal.is_some();
        knows_numbers && (!has(Kind::Datetime) || found.date_order.is_some()) && !needs_every_date
    };
    let mut surveys = HashMap::<usize, Survey>::new();
    if is_settled(given) || !reader.dialect.format.has_spelt_cells() {
        return Ok(surveys);
    }
    let names: Vec<&str> = expected.iter().map(|column| column.name).collect();
    let convert = |chunk: Chunk| {
        let positions = ColumnIndex::new(chunk.names.iter().map(String::as_str)).match_all(&names);
        let storage = Storage::Numbers(Decimal::Point);
        let convert = |position: usize| {
            storage.convert(&chunk.batch.columns[position], chunk.batch.rows, &ParseOptions::default())
        };
        Ok(memory::collect(positions.into_iter().map(|position| position.map(convert))))
    };
    reader.read(convert, |columns| {
        for (index, column) in columns.iter().enumerate() {
            memory::grow_map(&mut surveys, 1);
            memory::check();
            column.iter().try_for_each(|column| surveys.entry(index).or_default().add(&column.findings))?;
        }
        Ok(!is_settled(given.or(Conventions::shown_by(surveys.values()))))
    })?;
    Ok(surveys)
}
