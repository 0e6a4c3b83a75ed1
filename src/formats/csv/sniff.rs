//! Works out the delimiter from the first rows.

use super::scan::Scanner;
use crate::formats::Context;
use crate::formats::header::{Row, best_match, usual_width};
use crate::table::number;

/// In order of preference. A line feed stands for none.
const CANDIDATES: [u8; 6] = [b'\t', b';', b'|', b',', b' ', b'\n'];
const SAMPLED_ROWS: usize = 120;

/// The first rows that are not blank.
pub fn sample(head: &str, delimiter: u8, context: &Context) -> Vec<Row> {
    let (mut scanner, mut fields, mut rows) = (Scanner::new(head, delimiter), Vec::new(), Vec::new());
    let wanted = SAMPLED_ROWS.saturating_add(context.options.skip_rows.unwrap_or(0));
    while rows.len() < wanted && scanner.record(&mut fields, context.limits.max_columns).is_some() {
        if !super::is_blank(&fields) {
            rows.push(fields.iter().map(|field| field.trim().to_owned()).collect());
        }
    }
    rows
}

pub fn delimiter(head: &str, context: &Context) -> u8 {
    // Excel's own way to say it.
    if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = head.as_bytes() {
        return *delimiter;
    }
    let rate = |&delimiter: &u8| {
        let rows = sample(head, delimiter, context);
        let named = context.expected.and_then(|names| best_match(&rows, names));
        // A header that is one whole name leaves nothing to split by.
        let is_whole = named.is_some_and(|(row, _)| rows[row].len() == 1);
        let merit = if is_whole { f64::from(u8::from(delimiter == b'\n')) * 2.0 } else { merit(&rows, delimiter) };
        (delimiter, (named.map_or(0, |(_, count)| count), merit))
    };
    let present = CANDIDATES.iter().filter(|&&delimiter| delimiter == b'\n' || head.as_bytes().contains(&delimiter));
    present
        .map(rate)
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .map_or(b',', |(delimiter, _)| delimiter)
}

/// High when the rows have one width and their cells hold no other delimiter.
fn merit(rows: &[Row], delimiter: u8) -> f64 {
    if delimiter == b'\n' {
        return 0.2;
    }
    // Comments above the table say nothing about it.
    let rows = &rows[rows.iter().position(|row| !row[0].starts_with('#')).unwrap_or(0)..];
    let width = usual_width(rows);
    let regular = || rows.iter().filter(|row| row.len() == width);
    if width < 2 {
        return 0.0;
    }
    let is_clean = |cell: &&String| {
        let has_spaced_digits = || {
            cell.as_bytes().windows(3).any(|w| w[0].is_ascii_digit() && w[1] == b' ' && w[2].is_ascii_digit())
                && !cell.contains(':')
        };
        !(cell.contains(['\t', ';', '|', ',', '"']) || has_spaced_digits())
            || number::meanings(cell) != number::Meanings::default()
    };
    let cells = || regular().flat_map(|row| row.iter().take(50));
    let clean = cells().filter(is_clean).count() as f64 / cells().count() as f64;
    // R writes no name above its row names.
    let has_short_header = width > 2 && rows[0].len() == width - 1;
    let share = (regular().count() + usize::from(has_short_header)) as f64 / rows.len() as f64;
    // Prose has spaces too.
    if delimiter == b' ' { 0.85 * share.powi(4) * clean * clean } else { share * (0.5 + 0.5 * clean) }
}
