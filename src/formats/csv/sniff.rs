//! Works out the delimiter from the first rows.

use super::scan::{Scanner, is_blank};
use crate::formats::context::Context;
use crate::formats::header::{SampleRow, best_match, sample_size, usual_width};
use crate::formats::options::NO_DELIMITER;
use crate::memory;
use crate::table::number;

/// Of two candidates with the same score, the earlier wins.
const CANDIDATES: [u8; 6] = [b'\t', b';', b'|', b',', b' ', NO_DELIMITER];
/// The first cells of a wide row say as much as all of them.
const SCORED_CELLS: usize = 50;
/// A file is one column unless some delimiter scores more than this. A perfect one scores 1.
const ONE_COLUMN_SCORE: f64 = 0.2;
/// A line that is one of a model's names outscores every way of splitting it.
const WHOLE_NAME_SCORE: f64 = 2.0;
/// Prose has spaces too, so a space scores less than other delimiters, and much less if the rows differ in width.
const SPACE_DISCOUNT: f64 = 0.85;
const SPACE_REGULARITY_POWER: i32 = 4;

/// The first rows that are not blank.
pub fn sample(head: &str, delimiter: u8, context: &Context) -> Vec<SampleRow> {
    let mut scanner = Scanner::new(head, delimiter);
    let mut fields = Vec::new();
    let mut rows = Vec::new();
    while rows.len() < sample_size(context.options) && scanner.record(&mut fields, context.limits.max_columns).is_some()
    {
        if !is_blank(&fields) {
            rows.push(memory::collect(fields.iter().map(|field| field.trim().to_owned())));
        }
    }
    rows
}

pub fn delimiter(head: &str, context: &Context) -> u8 {
    // Excel declares the delimiter on a line of its own.
    if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = head.as_bytes() {
        return *delimiter;
    }
    CANDIDATES
        .into_iter()
        .filter(|&delimiter| delimiter == NO_DELIMITER || head.as_bytes().contains(&delimiter))
        .map(|delimiter| (delimiter, rank(head, delimiter, context)))
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .map_or(b',', |(delimiter, _)| delimiter)
}

/// A delimiter is ranked first by how many of a model's names it brings out, and then by its score.
fn rank(head: &str, delimiter: u8, context: &Context) -> (usize, f64) {
    let rows = sample(head, delimiter, context);
    match context.expected_names.and_then(|names| best_match(&rows, names)) {
        None => (0, score(&rows, delimiter)),
        Some(found) if rows[found.row].len() > 1 => (found.names, score(&rows, delimiter)),
        Some(found) => (found.names, if delimiter == NO_DELIMITER { WHOLE_NAME_SCORE } else { 0.0 }),
    }
}

/// The score is high when the rows have one width and their cells hold no other delimiter.
fn score(rows: &[SampleRow], delimiter: u8) -> f64 {
    if delimiter == NO_DELIMITER {
        return ONE_COLUMN_SCORE;
    }
    // Comments above the table say nothing about it.
    let rows = &rows[rows.iter().position(|row| !row[0].starts_with('#')).unwrap_or(0)..];
    let width = usual_width(rows);
    if width < 2 {
        return 0.0;
    }
    let regular_rows = || rows.iter().filter(|row| row.len() == width);
    let cells = || regular_rows().flat_map(|row| row.iter().take(SCORED_CELLS));
    let clean_share = cells().filter(|cell| is_one_cell(cell)).count() as f64 / cells().count() as f64;
    // R writes no name above its row names.
    let has_short_header = width > 2 && rows[0].len() == width - 1;
    let regular_share = (regular_rows().count() + usize::from(has_short_header)) as f64 / rows.len() as f64;
    if delimiter == b' ' {
        SPACE_DISCOUNT * regular_share.powi(SPACE_REGULARITY_POWER) * clean_share * clean_share
    } else {
        regular_share * clean_share.midpoint(1.0)
    }
}

/// Whether a field shows no sign of being several cells with another delimiter between them.
fn is_one_cell(field: &str) -> bool {
    let is_spaced_digits = |bytes: &[u8]| matches!(bytes, [b'0'..=b'9', b' ', b'0'..=b'9']);
    // A date and a time have a space between their digits too.
    let has_spaced_numbers = || field.as_bytes().windows(3).any(is_spaced_digits) && !field.contains(':');
    let has_delimiter = field.contains(['\t', ';', '|', ',', '"']) || has_spaced_numbers();
    !has_delimiter || number::interpret(field) != number::Interpretations::default()
}
