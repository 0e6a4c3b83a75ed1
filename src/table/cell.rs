//! One cell, and how a column's cells are read.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::number::{self, Decimal};
use super::time::{self, DateOrder};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ColumnType)]
pub enum Kind {
    Number,
    Boolean,
    Category,
    Text,
    Datetime,
    Vector,
    Sparse,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Category => "category",
            Self::Text => "text",
            Self::Datetime => "datetime",
            Self::Vector => "vector",
            Self::Sparse => "sparse",
        }
    }

    pub fn is_scalar(self) -> bool {
        !matches!(self, Self::Vector | Self::Sparse)
    }

    pub fn has_levels(self) -> bool {
        matches!(self, Self::Boolean | Self::Category)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Missing,
    /// With the file's spelling, or an empty one if the value prints that way.
    /// NaN stands for a word in a column that has been read as numbers.
    Number(f64, &'a str),
    Text(&'a str),
    Vector(&'a [f32]),
    /// Ascending positions, and their values.
    Sparse(&'a [u32], &'a [f32]),
}

impl<'a> Cell<'a> {
    /// As the file spelt it, without surrounding spaces. Empty for anything but a scalar.
    pub fn spelling(self) -> Cow<'a, str> {
        match self {
            Self::Number(value, "") => number::spell(value).into(),
            Self::Number(_, text) | Self::Text(text) => trim(text).into(),
            _ => "".into(),
        }
    }
}

/// `str::trim`, quick when there is nothing to trim.
#[inline(always)]
pub fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [first, .., last] | [first @ last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        _ => text.trim(),
    }
}

/// Whether a word is a usual way to leave out a number or a date.
pub fn is_placeholder(word: &str) -> bool {
    const WORDS: [&str; 25] = [
        "na",
        "n/a",
        "n.a.",
        "n/d",
        "nd",
        "nan",
        "nat",
        "null",
        "(null)",
        "none",
        "nil",
        "missing",
        "unknown",
        "unk",
        "tbd",
        "(blank)",
        "<na>",
        "\\n",
        "not available",
        "#n/a",
        "#na",
        "#value!",
        "#div/0!",
        "#num!",
        "#ref!",
    ];
    word.chars().all(|c| matches!(c, '-' | '–' | '—' | '?' | '.' | '*' | '_'))
        || WORDS.iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// The conventions of one column. A model keeps them, so that it reads cells as its training did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Reading)]
pub struct ParseOptions {
    #[serde(default, skip_serializing_if = "is_default")]
    pub decimal: Decimal,
    #[serde(default, skip_serializing_if = "is_default")]
    pub date_order: Option<DateOrder>,
    /// Cells that mean missing, besides an empty one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing: Vec<String>,
    /// Words that were found among numbers or dates, and taken as missing there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strays: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub case_sensitive: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl ParseOptions {
    /// `text` must be trimmed.
    #[inline(always)]
    pub fn is_missing(&self, text: &str) -> bool {
        text.is_empty() || self.missing.iter().any(|word| word == text)
    }

    /// Whether `missing` lists this number, as it might -999.
    #[inline(always)]
    pub fn is_sentinel(&self, value: f64) -> bool {
        self.missing.iter().any(|word| word.parse() == Ok(value))
    }

    /// NaN if the cell is missing, and nothing if it is not a number.
    #[inline]
    pub fn number(&self, cell: Cell) -> Option<f64> {
        let value = self.scalar(
            cell,
            |value, _| value,
            |text| {
                let parsed = match number::plain(text) {
                    Some(plain) if self.decimal == Decimal::Point => Some(plain.value),
                    _ => number::meanings(text).under(self.decimal),
                };
                parsed.or_else(|| {
                    ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)).map(|truth| truth as f64)
                })
            },
        )?;
        Some(if self.is_sentinel(value) { f64::NAN } else { value })
    }

    /// Seconds since 1970. NaN if the cell is missing, and nothing if it is not a time.
    pub fn time(&self, cell: Cell) -> Option<f64> {
        let is_number = |spelling: &str| spelling.is_empty() || spelling.parse::<f64>().is_ok();
        self.scalar(
            cell,
            |value, spelling| if is_number(spelling) { time::from_number(value) } else { value },
            |text| {
                time::meanings(text)
                    .under(self.date_order)
                    .or_else(|| number::meanings(text).under(self.decimal).map(time::from_number))
            },
        )
    }

    #[inline(always)]
    fn scalar(
        &self,
        cell: Cell,
        number: impl Fn(f64, &str) -> f64,
        parse: impl Fn(&str) -> Option<f64>,
    ) -> Option<f64> {
        match cell {
            Cell::Missing => Some(f64::NAN),
            Cell::Number(value, spelling) => Some(number(value, spelling)),
            Cell::Text(text) => match trim(text) {
                text if self.is_missing(text) => Some(f64::NAN),
                text => parse(text).or_else(|| {
                    (is_placeholder(text) || self.strays.iter().any(|stray| stray == text)).then_some(f64::NAN)
                }),
            },
            Cell::Vector(_) | Cell::Sparse(..) => None,
        }
    }
}

/// Whether a character's script is written without spaces: Thai, Lao, Tibetan, Burmese, Khmer, kana and Han.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{323af}')
}
