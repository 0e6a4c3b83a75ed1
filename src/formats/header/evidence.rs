//! Judges whether a row is a header, by comparing each of its cells with the cells below it.

use std::ops::Range;

use hashbrown::HashSet;

use super::sample::{SampleRow, has_row_names, is_value, normalise};
use crate::table::is_placeholder;

/// More rows or columns than these would cost time and change no judgement.
const COMPARED_ROWS: usize = 100;
const COMPARED_COLUMNS: usize = 200;
/// A column holds values if more than this percentage of its cells are numbers or dates.
const VALUE_PERCENTAGE: usize = 80;
/// A name seldom has more words than this, and prose usually has.
const NAME_WORDS: usize = 3;
/// A column is a category if its spellings occur this many times on average.
const CATEGORY_REPEATS: usize = 4;
/// A number is an outlier if it is this many times the largest below it, and there are enough below it to tell.
const OUTLIER_FACTOR: f64 = 3.0;
const ROWS_FOR_OUTLIERS: usize = 5;
/// This many numbers in order are a sequence if something else marks them as names. One more are so by themselves.
const SHORTEST_SEQUENCE: usize = 3;
const YEARS: Range<f64> = 1900.0..2100.0;

#[derive(Clone, Copy)]
pub enum Confidence {
    /// The row has words above numbers or dates.
    Certain,
    Likely,
}

/// Counts of what the cells of a candidate header suggest.
#[derive(Default)]
struct HeaderEvidence {
    words_over_values: usize,
    /// The numbers and dates that stand above others like them. Only a plain number has its value here.
    values: Vec<Option<f64>>,
    /// This many of those values are far larger than what is below them.
    outliers: usize,
    /// This many words look like the other cells of their column.
    words_like_data: usize,
    /// This many words stand out from the other cells of their column.
    words_unlike_data: usize,
}

impl HeaderEvidence {
    fn add(&mut self, cell: &str, below: &[&str]) {
        let words = |cell: &str| cell.split_whitespace().count();
        let holds_values = 100 * below.iter().filter(|cell| is_value(cell)).count() > VALUE_PERCENTAGE * below.len();
        let is_prose = below.iter().map(|cell| words(cell)).sum::<usize>() > NAME_WORDS * below.len();
        if is_value(cell) && (holds_values || below.is_empty()) {
            let value = cell.parse::<f64>().ok();
            let largest = below.iter().filter_map(|cell| cell.parse().ok().map(f64::abs)).fold(0.0, f64::max);
            self.outliers += usize::from(below.len() >= ROWS_FOR_OUTLIERS && value > Some(OUTLIER_FACTOR * largest));
            self.values.push(value);
        } else if holds_values {
            self.words_over_values += usize::from(!is_placeholder(cell));
        } else if below.contains(&cell) || (is_prose && words(cell) > NAME_WORDS) {
            self.words_like_data += 1;
        } else if is_prose || below.iter().collect::<HashSet<_>>().len() * CATEGORY_REPEATS <= below.len() {
            self.words_unlike_data += 1;
        }
    }

    /// Whether the values are names themselves: years, wavelengths, or the 0, 1, 2 of a frame without names.
    fn values_are_names(&self) -> bool {
        let count = self.values.len();
        let first = self.values.first().copied().flatten().unwrap_or(f64::NAN);
        let steps = || self.values.windows(2).map(|pair| Some(pair[1]? - pair[0]?));
        let has_other_names = self.words_over_values + self.words_unlike_data > 0;
        let is_supported = has_other_names && (count >= SHORTEST_SEQUENCE || first == 0.0);
        let is_counting = count > 1 && self.words_like_data == 0 && steps().all(|step| step == Some(1.0));
        let is_scale = count >= SHORTEST_SEQUENCE && self.outliers == count && steps().all(|step| step > Some(0.0));
        is_scale || (is_counting && (is_supported || count > SHORTEST_SEQUENCE || YEARS.contains(&first)))
    }
}

/// Whether two rows hold the same words, in any order and case, and no values.
fn has_same_words(row: &SampleRow, other: &SampleRow) -> bool {
    let words = |row: &SampleRow| row.iter().map(|cell| normalise(cell)).collect::<HashSet<_>>();
    let is_candidate =
        row.len() == other.len() && row.len() <= COMPARED_COLUMNS && !row.iter().any(|cell| is_value(cell));
    // A header names each column once, while a row of codes repeats them.
    is_candidate && words(row).len() == row.len() && words(row) == words(other)
}

/// How sure it is that `first` is the header of `body`. It is `None` if `first` is data.
pub fn header_confidence(first: &SampleRow, body: &[SampleRow]) -> Option<Confidence> {
    let shift = usize::from(has_row_names(first, body));
    // Files that were joined end to end repeat their header, and not always in the same order.
    let is_repeat = |row: &SampleRow| row == first || has_same_words(row, first);
    let body: Vec<&SampleRow> = body.iter().filter(|row| !is_repeat(row)).take(COMPARED_ROWS).collect();
    let mut evidence = HeaderEvidence::default();
    for (column, cell) in first.iter().enumerate().take(COMPARED_COLUMNS).filter(|(_, cell)| !cell.is_empty()) {
        let below = body.iter().filter_map(|row| row.get(column + shift)).map(String::as_str);
        evidence.add(cell, &below.filter(|cell| !is_placeholder(cell)).collect::<Vec<_>>());
    }
    let HeaderEvidence { words_over_values, ref values, words_like_data, words_unlike_data, .. } = evidence;
    if words_over_values > 0 && (words_over_values >= values.len() + words_like_data || evidence.values_are_names()) {
        return Some(Confidence::Certain);
    }
    if !values.is_empty() {
        return evidence.values_are_names().then_some(Confidence::Likely);
    }
    let is_letters = |row: &SampleRow| row.iter().all(|cell| cell.chars().count() <= 1);
    let is_letter_coded = body.len() > 1
        && words_unlike_data < first.len()
        && is_letters(first)
        && body.iter().all(|row| is_letters(row));
    (words_like_data <= words_unlike_data && !is_letter_coded).then_some(Confidence::Likely)
}
