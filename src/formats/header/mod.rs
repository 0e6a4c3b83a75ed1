//! Finds the table among a sheet's or a text file's first rows: the titles above it, and its header if it has one.

mod evidence;
mod names;
mod repeated;
mod sample;

use hashbrown::{HashMap, HashSet};

use self::evidence::{Confidence, header_confidence};
pub use self::names::distinct_names;
pub use self::repeated::RepeatedHeader;
use self::sample::has_row_names;
pub use self::sample::{SampleRow, sample_size, usual_width};
use super::context::Context;
use super::options::Dialect;
use crate::error::{Result, Warning, bail, ensure, listed};
use crate::limits::within;
use crate::table::loose_name;

/// A table may start this many rows down.
const SEARCHED_ROWS: usize = 30;
/// A longer cell is data, and is not worth comparing loosely with a model's names.
const LONGEST_LOOSE_NAME: usize = 256;

/// Where a table's data starts, and what its columns are called.
pub struct TableStart {
    /// This many rows of the sample come before the data: the titles, and the header if there is one.
    pub rows_above_data: usize,
    pub names: Vec<String>,
    /// It is absent if there is no header, or if a row of data could be mistaken for it.
    pub repeated_header: Option<RepeatedHeader>,
}

impl TableStart {
    pub fn find(
        rows: &[SampleRow],
        context: &Context,
        dialect: &mut Dialect,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let options = context.options;
        let matched_row = context.expected_names.and_then(|names| best_match(rows, names)).map(|found| found.row);
        let titles = options.skip_rows.or(matched_row).unwrap_or_else(|| count_titles(rows));
        let Some((first, body)) = rows.get(titles..).and_then(<[_]>::split_first) else {
            bail!(InvalidFile, "the file has no rows")
        };
        let model_had_no_header =
            context.expected_names.is_some_and(|names| names.iter().all(|name| name.starts_with("column_")));
        let has_header = options.header.unwrap_or_else(|| {
            matched_row.is_some() || (!model_had_no_header && header_confidence(first, body).is_some())
        });
        let names = match has_header {
            true => header_names(first, body, warnings),
            false => vec![String::new(); usual_width(&rows[titles..])],
        };
        ensure!(!names.is_empty(), InvalidFile, "the file has no columns");
        within!(context.limits, max_columns, names.len(), "columns");
        if titles > 0 && options.skip_rows.is_none() && !context.is_scoring() {
            let titles = listed(rows[..titles].iter().map(|row| row.join(" ").trim().to_owned()));
            warnings.push(Warning::new(
                "rows_skipped",
                format!("skipped above the table: {titles}; `skip_rows` overrides this"),
            ));
        }
        dialect.header = Some(has_header);
        dialect.skip_rows = Some(titles);
        Ok(Self {
            rows_above_data: titles + usize::from(has_header),
            names: distinct_names(names),
            repeated_header: if has_header { RepeatedHeader::new(first, body) } else { None },
        })
    }
}

/// One name for each field of the rows in `body`.
fn header_names(header: &SampleRow, body: &[SampleRow], warnings: &mut Vec<Warning>) -> Vec<String> {
    let mut names = header.clone();
    if has_row_names(header, body) {
        names.insert(0, "row_name".to_owned());
        warnings.push(Warning::new(
            "row_names",
            "each row has one field more than the header, so the first is taken as its name, as R writes them",
        ));
    }
    // NumPy writes its header as a comment.
    if names.first().is_some_and(|name| name == "#") && !body.is_empty() && names.len() == usual_width(body) + 1 {
        names.remove(0);
    }
    names
}

/// A row that holds some of a model's names.
#[derive(Clone, Copy)]
pub struct NameMatch {
    pub row: usize,
    pub names: usize,
}

/// The first of the rows that hold the most of a model's names, whether exactly or by their [`loose_name`].
pub fn best_match(rows: &[SampleRow], names: &[String]) -> Option<NameMatch> {
    let exact: HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
    let loose: HashMap<String, usize> = names.iter().map(|name| loose_name(name)).zip(0..).collect();
    let index_of = |cell: &String| {
        // Without its punctuation, the number 1.5 would be the name `15`.
        let could_be_name = || cell.len() <= LONGEST_LOOSE_NAME && cell.contains(char::is_alphabetic);
        exact.get(cell.as_str()).or_else(|| could_be_name().then(|| loose.get(&loose_name(cell))).flatten())
    };
    let mut best: Option<NameMatch> = None;
    for (row, cells) in rows.iter().take(SEARCHED_ROWS).enumerate() {
        let found = cells.iter().filter_map(index_of).collect::<HashSet<_>>().len();
        if found > best.map_or(0, |best| best.names) {
            best = Some(NameMatch { row, names: found });
        }
        if found == exact.len() {
            break;
        }
    }
    best
}

/// The number of rows above the header, or above the data if there is no header.
fn count_titles(rows: &[SampleRow]) -> usize {
    let width = usual_width(rows);
    let filled = |row: &SampleRow| row.iter().filter(|cell| !cell.is_empty()).count();
    let is_comment = |row: &SampleRow| row[0].starts_with('#');
    let usual_fill = rows.iter().map(filled).max().unwrap_or(0).min(width);
    let is_sparse = |row: &SampleRow| filled(row) * 2 <= usual_fill || (row.len() < width && is_comment(row));
    let searched = &rows[..rows.len().saturating_sub(1).min(SEARCHED_ROWS)];
    let mut header = None;
    for (index, row) in searched.iter().enumerate().filter(|(_, row)| !is_sparse(row)) {
        let body = &rows[index + 1..];
        let is_narrower = |above: &SampleRow| filled(above) < filled(row) || is_comment(above);
        // A row as full as those in the body is data, and `row` is only data that spills into spare columns.
        let is_title =
            |above: &SampleRow| is_sparse(above) && (filled(above) < filled(&body[0]).max(2) || is_comment(above));
        match header_confidence(row, body) {
            Some(Confidence::Certain) if rows[..index].iter().all(is_narrower) => header = Some(index),
            Some(Confidence::Likely) if rows[..index].iter().all(is_title) => header = Some(index),
            _ => break,
        }
    }
    // Above a table without names, only a line that is plainly no row is a title.
    let is_remark = |row: &&SampleRow| row.len() < width && (row.len() == 1 || is_comment(row));
    header.unwrap_or_else(|| searched.iter().take_while(is_remark).count())
}
