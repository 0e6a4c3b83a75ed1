//! The first rows of a file, from which its delimiter and header are worked out.

use hashbrown::HashSet;

use crate::formats::options::ReadOptions;
use crate::table::{number, time};

/// This leaves about a hundred rows of data below the titles and the header.
const SAMPLED_ROWS: usize = 120;
/// In more rows than this, first cells that all differ are no coincidence.
const ROWS_THAT_PROVE_ROW_NAMES: usize = 8;

/// The trimmed cells of a row that is not blank.
pub type SampleRow = Vec<String>;

/// The number of rows to sample.
pub fn sample_size(options: &ReadOptions) -> usize {
    SAMPLED_ROWS.saturating_add(options.skip_rows.unwrap_or(0))
}

/// The commonest number of fields. Among equally common ones, it is the largest.
pub fn usual_width(rows: &[SampleRow]) -> usize {
    let count = |width: usize| rows.iter().filter(|row| row.len() == width).count();
    rows.iter().map(Vec::len).max_by_key(|&width| (count(width), width)).unwrap_or(0)
}

/// Whether a cell reads as a number or a date.
pub fn is_value(cell: &str) -> bool {
    number::interpret(cell) != number::Interpretations::default()
        || time::interpret(cell) != time::Interpretations::default()
}

/// A cell as it is compared with a header's. A file that was joined to another may start with a byte-order mark.
pub fn normalise(cell: &str) -> String {
    cell.trim_start_matches('\u{feff}').trim().to_ascii_lowercase()
}

/// Whether each row starts with its own name, above which R writes no header.
pub fn has_row_names(header: &SampleRow, body: &[SampleRow]) -> bool {
    let mut seen = HashSet::new();
    let is_named = |row: &SampleRow| row.len() == header.len() + 1 && seen.insert(row[0].clone());
    // A few numbers that happen to differ are more likely rows with a field too many.
    let are_counted_or_words =
        || (1..).zip(body).all(|(number, row)| row[0] == number.to_string() || !is_value(&row[0]));
    let is_plausible = body.len() > ROWS_THAT_PROVE_ROW_NAMES || (body.len() > 1 && are_counted_or_words());
    is_plausible && body.iter().all(is_named) && body.iter().any(|row| !row[header.len()].is_empty())
}
