//! Finds the table among a sheet's or a text file's first rows: titles above it, and whether it has names.

use hashbrown::HashSet;

use super::{Context, Dialect};
use crate::error::{Result, Warning, ensure, listed};
use crate::limits::within;
use crate::table::{is_placeholder, number, time};

/// How far down a table may start.
const SEARCHED_ROWS: usize = 30;

/// Trimmed cells. No row is blank.
pub type Row = Vec<String>;

pub struct Layout {
    /// The rows before the first of data: titles, and the header if there is one.
    pub lead: usize,
    pub names: Vec<String>,
    pub header: Option<Row>,
}

impl Layout {
    pub fn find(rows: &[Row], context: &Context, dialect: &mut Dialect, warnings: &mut Vec<Warning>) -> Result<Self> {
        let options = context.options;
        let named = context.expected.and_then(|names| best_match(rows, names)).map(|(row, _)| row);
        let titles = options.skip_rows.or(named).unwrap_or_else(|| count_titles(rows));
        ensure!(titles < rows.len(), InvalidFile, "the file has no rows");
        let (first, body) = (&rows[titles], &rows[titles + 1..]);
        let is_numbered = context.expected.is_some_and(|names| names.iter().all(|name| name.starts_with("column_")));
        let has_header = options
            .header
            .unwrap_or_else(|| named.is_some() || (!is_numbered && looks_like_header(first, body).is_some()));
        let mut names = if has_header { first.clone() } else { vec![String::new(); usual_width(&rows[titles..])] };
        if has_header && has_row_names(first, body) {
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
        within!(context.limits, max_columns, names.len(), "columns");
        if titles > 0 && options.skip_rows.is_none() && context.expected.is_none() {
            let titles = listed(rows[..titles].iter().map(|row| row.join(" ").trim().to_owned()));
            warnings.push(Warning::new(
                "rows_skipped",
                format!("skipped above the table: {titles}; `skip_rows` overrides this"),
            ));
        }
        (dialect.header, dialect.skip_rows) = (Some(has_header), Some(titles));
        Ok(Self {
            lead: titles + usize::from(has_header),
            names: distinct_names(names),
            header: has_header.then(|| first.clone()),
        })
    }
}

/// The row that holds most of a model's input names, and how many.
pub fn best_match(rows: &[Row], names: &[String]) -> Option<(usize, usize)> {
    let names: HashSet<&str> = names.iter().map(String::as_str).collect();
    let matches =
        rows.iter().take(SEARCHED_ROWS).map(|row| row.iter().filter(|cell| names.contains(cell.as_str())).count());
    matches.enumerate().filter(|&(_, count)| count > 0).min_by_key(|&(_, count)| std::cmp::Reverse(count))
}

/// Empty names are numbered by their place, and repeated ones by their turn.
pub fn distinct_names(names: Vec<String>) -> Vec<String> {
    let given: HashSet<String> = names.iter().cloned().collect();
    let mut turns: hashbrown::HashMap<String, usize> = hashbrown::HashMap::new();
    let rename = |(place, name): (usize, String)| {
        let is_invented = name.is_empty();
        let base = if is_invented { format!("column_{}", place + 1) } else { name };
        let turn = turns.entry(base.clone()).or_default();
        loop {
            *turn += 1;
            let name = if *turn == 1 { base.clone() } else { format!("{base}_{turn}") };
            if (*turn == 1 && !is_invented) || !given.contains(&name) {
                return name;
            }
        }
    };
    names.into_iter().enumerate().map(rename).collect()
}

/// The commonest number of fields; among equals, the widest.
pub fn usual_width(rows: &[Row]) -> usize {
    let count = |width: usize| rows.iter().filter(|row| row.len() == width).count();
    rows.iter().map(Vec::len).max_by_key(|&width| (count(width), width)).unwrap_or(0)
}

/// R writes row names with no name above them.
fn has_row_names(header: &Row, body: &[Row]) -> bool {
    let mut seen = HashSet::new();
    let is_named = |row: &Row| row.len() == header.len() + 1 && seen.insert(row[0].clone());
    // A few numbers that happen to differ are more likely rows with a field too many.
    let is_plausible = body.len() > 1
        && (body.len() > 8 || (1..).zip(body).all(|(number, row)| row[0] == number.to_string() || !is_value(&row[0])));
    is_plausible && body.iter().all(is_named) && body.iter().any(|row| !row[header.len()].is_empty())
}

fn count_titles(rows: &[Row]) -> usize {
    let width = usual_width(rows);
    let filled = |row: &Row| row.iter().filter(|cell| !cell.is_empty()).count();
    let usual_fill = rows.iter().map(filled).max().unwrap_or(0).min(width);
    let is_sparse = |row: &Row| filled(row) * 2 <= usual_fill || (row.len() < width && row[0].starts_with('#'));
    let searched = &rows[..rows.len().saturating_sub(1).min(SEARCHED_ROWS)];
    let verdict = |at: usize| looks_like_header(&rows[at], &rows[at + 1..]);
    let mut header = None;
    for (at, row) in searched.iter().enumerate().filter(|(_, row)| !is_sparse(row)) {
        let is_narrower = |above: &Row| filled(above) < filled(row) || above[0].starts_with('#');
        // Rows as full as the one below are data, above a row that spills into spare columns.
        let is_title = |above: &Row| {
            is_sparse(above) && (filled(above) < filled(&rows[at + 1]).max(2) || above[0].starts_with('#'))
        };
        match verdict(at) {
            Some(Verdict::Header) if rows[..at].iter().all(is_narrower) => header = Some(at),
            Some(Verdict::LikelyHeader) if rows[..at].iter().all(is_title) => header = Some(at),
            _ => break,
        }
    }
    // Above a table without names, only a line that is plainly no row is a title.
    let is_remark = |row: &&Row| row.len() < width && (row.len() == 1 || row[0].starts_with('#'));
    header.unwrap_or_else(|| searched.iter().take_while(is_remark).count())
}

#[derive(Clone, Copy)]
enum Verdict {
    /// It has words above numbers or dates.
    Header,
    LikelyHeader,
}

fn is_value(cell: &str) -> bool {
    number::meanings(cell) != number::Meanings::default() || time::meanings(cell) != time::Meanings::default()
}

/// What the cells of a first row suggest, each against the cells below it.
#[derive(Default)]
struct Clues {
    words_over_values: usize,
    /// The numbers and dates above others like them, where they parse plainly.
    values: Vec<Option<f64>>,
    /// How many of those are far larger than what is below them.
    outliers: usize,
    /// Words that look like their column's other cells, and words that stand out from them.
    alike: usize,
    unlike: usize,
}

impl Clues {
    fn add(&mut self, cell: &str, below: &[&str]) {
        let words = |cell: &str| cell.split_whitespace().count();
        let holds_values = below.iter().filter(|cell| is_value(cell)).count() * 5 > below.len() * 4;
        let is_prose = below.iter().map(|cell| words(cell)).sum::<usize>() > 3 * below.len();
        if is_value(cell) && (holds_values || below.is_empty()) {
            let (value, sizes) =
                (cell.parse::<f64>().ok(), below.iter().filter_map(|cell| cell.parse().ok().map(f64::abs)));
            self.outliers += usize::from(below.len() > 4 && value > Some(3.0 * sizes.fold(0.0, f64::max)));
            self.values.push(value);
        } else if holds_values {
            self.words_over_values += usize::from(!is_placeholder(cell));
        } else if below.contains(&cell) || (is_prose && words(cell) > 3) {
            self.alike += 1;
        } else if is_prose || below.iter().collect::<HashSet<_>>().len() * 4 <= below.len() {
            self.unlike += 1;
        }
    }

    /// Whether the values are names themselves: years, wavelengths, or the 0, 1, 2 of a frame without names.
    fn values_are_names(&self) -> bool {
        let (count, first) = (self.values.len(), self.values.first().copied().flatten().unwrap_or(f64::NAN));
        let steps = || self.values.windows(2).map(|pair| Some(pair[1]? - pair[0]?));
        let is_backed = self.words_over_values + self.unlike > 0 && (count > 2 || first == 0.0);
        let is_counting = count > 1 && self.alike == 0 && steps().all(|step| step == Some(1.0));
        let is_scale = count > 2 && self.outliers == count && steps().all(|step| step > Some(0.0));
        is_scale || (is_counting && (is_backed || count > 3 || (1900.0..2100.0).contains(&first)))
    }
}

/// Nothing if `first` is data.
fn looks_like_header(first: &Row, body: &[Row]) -> Option<Verdict> {
    let (shift, mut clues) = (usize::from(has_row_names(first, body)), Clues::default());
    // Files that were joined end to end repeat their header.
    let body: Vec<&Row> = body.iter().filter(|&row| row != first).take(100).collect();
    for (column, cell) in first.iter().enumerate().take(200).filter(|(_, cell)| !cell.is_empty()) {
        let below = body.iter().filter_map(|row| row.get(column + shift)).map(String::as_str);
        clues.add(cell, &below.filter(|cell| !is_placeholder(cell)).collect::<Vec<_>>());
    }
    let Clues { words_over_values, ref values, alike, unlike, .. } = clues;
    if words_over_values > 0 && (words_over_values >= values.len() + alike || clues.values_are_names()) {
        return Some(Verdict::Header);
    }
    let is_letters = |row: &Row| row.iter().all(|cell| cell.chars().count() <= 1);
    let is_coded =
        body.len() > 1 && unlike < first.len() && is_letters(first) && body.iter().all(|row| is_letters(row));
    let is_likely = if values.is_empty() { alike <= unlike && !is_coded } else { clues.values_are_names() };
    is_likely.then_some(Verdict::LikelyHeader)
}
