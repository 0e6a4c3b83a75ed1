//! Recognises the headers in the middle of files that were joined end to end.

use hashbrown::HashSet;

use super::sample::{SampleRow, is_value, normalise};
use crate::error::{Result, ensure, listed};

/// A row is compared with the header only if one of its first cells could be a name. The very first may be empty,
/// or start with a byte-order mark.
const SCREENED_CELLS: usize = 2;

pub struct RepeatedHeader {
    /// The header's cells, in lower case.
    cells: Vec<String>,
    names: HashSet<String>,
    /// For each first byte, this has a bit for each length of a name. It spares nearly every row the comparison.
    lengths_by_first_byte: [u64; 256],
}

/// The index and the bit of a cell in `lengths_by_first_byte`.
#[inline(always)]
fn fingerprint(cell: &str) -> (usize, u64) {
    let bytes = cell.as_bytes().trim_ascii();
    (bytes.first().map_or(0, |byte| byte.to_ascii_lowercase().into()), 1 << (bytes.len() % 64))
}

impl RepeatedHeader {
    /// Gives `None` for a header such as `0,1,2` or `x,y` whose cells could as well be a row of `body`.
    pub fn new(header: &SampleRow, body: &[SampleRow]) -> Option<Self> {
        let is_word_over_values = |(column, name): (usize, &String)| {
            let values = body.iter().filter(|row| row.get(column).is_some_and(|cell| is_value(cell)));
            !name.is_empty() && !is_value(name) && 2 * values.count() > body.len()
        };
        let has_long_word = header.iter().any(|name| name.len() > 1 && name.parse::<f64>().is_err());
        if header.len() < 2 || !(has_long_word || header.iter().enumerate().any(is_word_over_values)) {
            return None;
        }
        let cells: Vec<String> = header.iter().map(|cell| normalise(cell)).collect();
        let names: HashSet<String> = cells.iter().filter(|cell| !cell.is_empty()).cloned().collect();
        let mut lengths_by_first_byte = [0; 256];
        // Numbers among the names would let most rows of numbers through.
        let words = names.iter().filter(|name| name.parse::<f64>().is_err());
        for name in words.chain(cells.iter().take(SCREENED_CELLS).filter(|cell| !cell.is_empty())) {
            let (index, bit) = fingerprint(name);
            lengths_by_first_byte[index] |= bit;
        }
        Some(Self { cells, names, lengths_by_first_byte })
    }

    /// Whether a row is the header again. A header that puts the columns in another order is an error,
    /// since the rows below it would land in the wrong columns.
    #[inline(always)]
    pub fn matches(&self, row: &[impl AsRef<str>]) -> Result<bool> {
        if self.may_match(row) { self.compare(row) } else { Ok(false) }
    }

    /// A quick test, which clears nearly every row of data.
    #[inline(always)]
    pub fn may_match(&self, row: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
        row.into_iter().take(SCREENED_CELLS).any(|cell| {
            let (index, bit) = fingerprint(cell.as_ref());
            self.lengths_by_first_byte[index] & bit != 0
        })
    }

    #[cold]
    fn compare(&self, row: &[impl AsRef<str>]) -> Result<bool> {
        if !row.iter().take(SCREENED_CELLS).any(|cell| self.names.contains(&normalise(cell.as_ref()))) {
            return Ok(false);
        }
        let cells: Vec<String> = row.iter().map(|cell| normalise(cell.as_ref())).collect();
        if cells == self.cells {
            return Ok(true);
        }
        let names: HashSet<&String> = cells.iter().filter(|&cell| self.names.contains(cell)).collect();
        let words = names.iter().filter(|name| !is_value(name)).count();
        let others = cells.iter().filter(|cell| !cell.is_empty()).count() - names.len();
        let is_header = words > 1 && names.len() > others && 2 * names.len() > self.names.len();
        // Surveys mark a chosen answer with its column's own name, so names that stay in their columns are data.
        let has_moved = |(index, cell): (usize, &String)| names.contains(cell) && self.cells.get(index) != Some(cell);
        ensure!(
            !(is_header && cells.iter().enumerate().any(has_moved)),
            InvalidFile,
            "a second header has the columns in another order ({}), as if files had been joined end to end; \
             give every part the same columns in the same order, or add `header=false` if it is data",
            listed(row.iter().map(|cell| cell.as_ref().trim()))
        );
        Ok(false)
    }
}
