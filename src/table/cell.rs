//! The types of columns, and one cell as a file or a dataset holds it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::number;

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

    /// Whether a cell is one number, time or level.
    pub fn is_single_value(self) -> bool {
        self.is_scalar() && self != Self::Text
    }

    pub fn has_levels(self) -> bool {
        matches!(self, Self::Boolean | Self::Category)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Missing,
    /// A value and the file's spelling of it. The spelling is empty if the value prints that way.
    /// NaN stands for a word in a column that has been read as numbers.
    Number(f64, &'a str),
    Text(&'a str),
    Vector(&'a [f32]),
    /// Ascending positions, and their values.
    Sparse(&'a [u32], &'a [f32]),
}

impl<'a> Cell<'a> {
    /// The cell as the file spelt it, without surrounding spaces. It is empty for anything but a scalar.
    pub fn spelling(self) -> Cow<'a, str> {
        match self {
            Self::Number(value, "") => number::spell(value).into(),
            Self::Number(_, text) | Self::Text(text) => trim(text).into(),
            _ => "".into(),
        }
    }
}

/// Does what `str::trim` does, and is quicker when there is nothing to trim.
#[inline(always)]
pub fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [first, .., last] | [first @ last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        _ => text.trim(),
    }
}

/// The usual ways to leave out a number or a date, in lower case.
pub const PLACEHOLDER_WORDS: [&str; 25] = [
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
/// A cell of nothing but these marks is a placeholder too.
pub const PLACEHOLDER_MARKS: &str = "-–—?.*_";
/// So is one that starts with what .NET and MySQL write for no date.
pub const PLACEHOLDER_DATES: [&str; 4] = ["0001-01-01", "0000-00-00", "01/01/0001", "1/1/0001"];

pub fn is_placeholder(word: &str) -> bool {
    word.chars().all(|c| PLACEHOLDER_MARKS.contains(c))
        || PLACEHOLDER_WORDS.iter().any(|known| word.eq_ignore_ascii_case(known))
        || PLACEHOLDER_DATES.iter().any(|date| word.starts_with(date))
}

/// Whether a character's script is written without spaces: Thai, Lao, Tibetan, Burmese, Khmer, kana and Han.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{323af}')
}
