//! Turns a cell into a number or a time, by its column's conventions. Training and scoring both come here.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::cell::{Cell, is_placeholder, trim};
use super::duration::{ClockUnits, Duration};
use super::number::{self, Decimal};
use super::time::{self, DateOrder};

/// A column lists at most this many stray words. Once the list is full, every word counts as missing.
pub const MAX_STRAYS: usize = 100;
/// A stray word is known by this many of its first bytes.
const STRAY_BYTES: usize = 100;

/// The conventions of one column. A model keeps them, so that it reads cells as its training did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Reading)]
pub struct ParseOptions {
    #[serde(default, skip_serializing_if = "is_default")]
    pub decimal: Decimal,
    #[serde(default, skip_serializing_if = "is_default")]
    pub date_order: Option<DateOrder>,
    /// Set for a column of durations or times of day, whose values are seconds. It says how `12:30` is read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub duration: Option<ClockUnits>,
    /// Cells that mean missing, besides an empty one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing: Vec<String>,
    /// Words that were found among numbers or dates, and taken as missing there. If there are 100, any word is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strays: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub case_sensitive: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn stray_key(word: &str) -> &str {
    &word[..word.floor_char_boundary(STRAY_BYTES)]
}

impl ParseOptions {
    /// Remembers the words that did not parse. Placeholders such as `n/a` need no remembering.
    pub fn set_strays<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) {
        let words = words.into_iter().map(trim).filter(|word| !is_placeholder(word));
        self.strays = words.take(MAX_STRAYS).map(|word| stray_key(word).to_owned()).collect();
    }

    /// Whether trimmed text is empty, or is listed in `missing` as a word or as a number.
    #[inline(always)]
    pub fn is_missing(&self, text: &str) -> bool {
        let is_listed =
            || self.missing.iter().any(|word| word == text) || text.parse().is_ok_and(|value| self.is_sentinel(value));
        text.is_empty() || (!self.missing.is_empty() && is_listed())
    }

    /// The numbers that `missing` lists, such as -999. Each also comes as a 32-bit float would hold it.
    pub fn sentinels(&self) -> impl Iterator<Item = f64> {
        let listed = self.missing.iter().filter_map(|word| word.parse::<f64>().ok());
        let with_narrowed = |value: f64| {
            // A whole number that a float would round is some other whole number, and no spelling of this one.
            let narrowed = Some(f64::from(value as f32)).filter(|&narrowed| narrowed != value && value.fract() != 0.0);
            [Some(value), narrowed]
        };
        listed.filter(|value| value.is_finite()).flat_map(with_narrowed).flatten()
    }

    #[inline(always)]
    pub fn is_sentinel(&self, value: f64) -> bool {
        !self.missing.is_empty() && self.sentinels().any(|sentinel| sentinel == value)
    }

    /// Returns NaN if the cell is missing, and nothing if it is not a number.
    #[inline]
    pub fn number(&self, cell: Cell) -> Option<f64> {
        let value = match cell {
            // A dataset stores a duration in seconds, but a column of plain numbers takes it as it was written.
            Cell::Number(seconds, spelling) if self.duration.is_none() && spelling.ends_with('s') => {
                Duration::parse(spelling).and_then(Duration::count).filter(|_| !seconds.is_nan()).unwrap_or(seconds)
            }
            _ => self.scalar(cell, |value, _| value, |text| self.parse_number(text))?,
        };
        Some(if self.is_sentinel(value) { f64::NAN } else { value })
    }

    #[inline(always)]
    fn parse_number(&self, text: &str) -> Option<f64> {
        let parsed = match number::plain(text) {
            Some(plain) if self.decimal == Decimal::Point => Some(plain.value),
            _ => number::interpret(text).under(self.decimal),
        };
        let as_boolean = || ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word));
        let as_duration = || match self.duration {
            Some(units) => Some(Duration::parse(text)?.seconds(units)),
            None => Duration::parse(text)?.count(),
        };
        parsed.or_else(|| as_boolean().map(|truth| truth as f64)).or_else(as_duration)
    }

    /// Returns seconds since 1970, NaN if the cell is missing, and nothing if it is not a time.
    pub fn time(&self, cell: Cell) -> Option<f64> {
        /// This is about three years, in seconds.
        const LONGEST_DURATION: f64 = 1e8;
        let of_number = |value: f64| if self.is_sentinel(value) { f64::NAN } else { time::from_number(value) };
        let of_stored = |value: f64, spelling: &str| match self.date_order {
            _ if spelling.is_empty() || spelling.parse::<f64>().is_ok() => of_number(value),
            // An upload takes the year to come first only if it must, so a model that knows better reads it again.
            Some(DateOrder::Ymd) => time::interpret(spelling).ymd.unwrap_or(value),
            _ => value,
        };
        let of_text = |text: &str| {
            let as_number = || number::interpret(text).under(self.decimal).map(of_number);
            time::interpret(text).under(self.date_order).or_else(as_number)
        };
        match cell {
            // A stored duration is no time. Only a small value can be one, so few spellings are parsed again.
            Cell::Number(value, spelling) if value.abs() < LONGEST_DURATION && Duration::parse(spelling).is_some() => {
                self.scalar(Cell::Text(spelling), of_stored, of_text)
            }
            _ => self.scalar(cell, of_stored, of_text),
        }
    }

    /// Applies the rules for missing cells, which numbers and times share.
    #[inline(always)]
    fn scalar(
        &self,
        cell: Cell,
        of_stored: impl Fn(f64, &str) -> f64,
        of_text: impl Fn(&str) -> Option<f64>,
    ) -> Option<f64> {
        match cell {
            Cell::Missing => Some(f64::NAN),
            Cell::Number(_, spelling) if !spelling.is_empty() && self.is_listed(spelling) => Some(f64::NAN),
            Cell::Number(value, spelling) => Some(of_stored(value, spelling)),
            Cell::Text(text) => match trim(text) {
                text if self.is_listed(text) => Some(f64::NAN),
                text => of_text(text)
                    .or_else(|| (is_placeholder(text) || self.strays.len() >= MAX_STRAYS).then_some(f64::NAN)),
            },
            Cell::Vector(_) | Cell::Sparse(..) => None,
        }
    }

    /// Whether the column is known to take this word as missing, even if it could be parsed.
    #[inline(always)]
    fn is_listed(&self, text: &str) -> bool {
        self.is_missing(text) || self.strays.iter().any(|stray| stray == stray_key(text))
    }
}
