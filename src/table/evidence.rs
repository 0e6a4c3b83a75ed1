//! What a column's cells look like, counted as they go by.

use super::cell::is_placeholder;
use super::duration::{ClockEvidence, Duration};
use super::{number, time};
use crate::error::{Result, ensure};

/// Cells that read differently under two conventions: how many fit only one, and one that fits both.
#[derive(Clone, Default)]
pub struct Votes {
    pub only: [usize; 2],
    pub ambiguous: Option<String>,
}

impl Votes {
    fn cast(&mut self, values: [Option<f64>; 2], text: &str, count: usize) {
        match values {
            [Some(_), None] => self.only[0] += count,
            [None, Some(_)] => self.only[1] += count,
            [a, b] if a != b && self.ambiguous.is_none() => self.ambiguous = Some(text.to_owned()),
            _ => {}
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.only = [0, 1].map(|side| self.only[side] + other.only[side]);
        self.ambiguous = self.ambiguous.take().or_else(|| other.ambiguous.clone());
    }

    /// Returns the side that has over nine in ten of the votes, if either has.
    pub fn winner<T: Copy>(&self, sides: [T; 2]) -> Option<T> {
        (0..2).find(|&side| self.only[side] > 9 * self.only[1 - side]).map(|side| sides[side])
    }
}

/// Counts of what a column's cells look like.
#[derive(Clone, Default)]
pub struct Evidence {
    pub(super) numbers: usize,
    /// Whether the format itself typed some cell as a number.
    pub(super) has_typed_numbers: bool,
    /// Long numbers with a leading zero, such as postal codes.
    pub(super) zero_padded: usize,
    pub(super) times: usize,
    pub(super) durations: usize,
    pub(super) clock: ClockEvidence,
    pub(super) placeholders: usize,
    /// Cells that are none of the above, and how many words they hold.
    pub(super) others: usize,
    pub(super) other_words: usize,
    pub(super) vectors: usize,
    pub(super) width: usize,
    /// The values in a sparse column.
    pub(super) stored: Option<usize>,
    /// The votes for a decimal point, and for a decimal comma.
    pub decimal: Votes,
    /// The votes for the day coming first, and for the month.
    pub date_order: Votes,
    /// Dates such as `98/03/14`, which can only start with the year, and dates such as `14/03/98`, which cannot.
    pub year_first: Votes,
}

/// A cell's text, read as a number, as a time and as a duration.
#[derive(Default)]
pub(super) struct Parsed {
    pub number: number::Interpretations,
    pub time: time::Interpretations,
    pub duration: Option<Duration>,
    pub canonical: bool,
}

impl Evidence {
    /// `text` is trimmed and not missing.
    #[inline(always)]
    pub(super) fn observe(&mut self, text: &str, count: usize) -> Parsed {
        let Some(plain) = number::plain(text) else { return self.observe_unusual(text, count) };
        self.observe_plain(&plain, text, count);
        let number = number::Interpretations {
            point: Some(plain.value),
            comma: plain.could_be_grouped().then(|| (plain.value * 1e3).round()),
        };
        Parsed { number, canonical: plain.canonical, ..Parsed::default() }
    }

    #[inline(always)]
    pub(super) fn observe_plain(&mut self, plain: &number::Plain, text: &str, count: usize) {
        self.numbers += count;
        self.zero_padded += usize::from(plain.leading_zero & (plain.whole_digits >= 5));
        self.decimal.only[0] += count * usize::from((plain.fraction_digits > 0) & !plain.could_be_grouped());
        if self.decimal.ambiguous.is_none() && plain.could_be_grouped() {
            self.decimal.ambiguous = Some(text.to_owned());
        }
    }

    fn observe_unusual(&mut self, text: &str, count: usize) -> Parsed {
        let number = number::interpret(text);
        if number.point.or(number.comma).is_some() {
            self.numbers += count;
            self.decimal.cast([number.point, number.comma], text, count);
            // Floats printed in full are too many to keep, and no code looks like one.
            let is_full_float = (16..=24).contains(&text.len())
                && text.find('.').is_some_and(|point| point <= 8)
                && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'e'));
            return Parsed { number, canonical: is_full_float, ..Parsed::default() };
        }
        let time = time::interpret(text);
        if time.dmy.or(time.mdy).or(time.ymd).is_some() {
            self.times += count;
            self.date_order.cast([time.dmy, time.mdy], text, count);
            if time.dmy != time.mdy || time.ymd.is_some() {
                self.year_first.cast([time.ymd, time.dmy.or(time.mdy)], text, count);
            }
        } else if let Some(duration) = Duration::parse(text) {
            self.durations += count;
            self.clock.observe(duration);
            return Parsed { duration: Some(duration), ..Parsed::default() };
        } else if is_placeholder(text) {
            self.placeholders += count;
        } else {
            self.others += count;
            self.other_words += count * word_count(text);
        }
        Parsed { time, ..Parsed::default() }
    }

    pub(super) fn merge(&mut self, other: &Self) -> Result<()> {
        let widths = (self.width, other.width);
        ensure!(
            self.vectors == 0 || other.vectors == 0 || widths.0 == widths.1,
            InvalidFile,
            "vectors of {} numbers follow vectors of {}",
            widths.1,
            widths.0
        );
        self.numbers += other.numbers;
        self.has_typed_numbers |= other.has_typed_numbers;
        self.zero_padded += other.zero_padded;
        self.times += other.times;
        self.durations += other.durations;
        self.clock.merge(other.clock);
        self.placeholders += other.placeholders;
        self.others += other.others;
        self.other_words += other.other_words;
        self.vectors += other.vectors;
        self.width = self.width.max(other.width);
        self.stored = other.stored.map(|stored| stored + self.stored.unwrap_or(0)).or(self.stored);
        self.decimal.merge(&other.decimal);
        self.date_order.merge(&other.date_order);
        self.year_first.merge(&other.year_first);
        ensure!(
            self.vectors == 0 || self.scalars() == 0,
            InvalidFile,
            "some cells are lists of numbers and some are not"
        );
        Ok(())
    }

    pub(super) fn scalars(&self) -> usize {
        self.numbers + self.times + self.durations + self.placeholders + self.others
    }
}

/// Counts up to a dozen words. In a script without spaces, two characters count as a word.
fn word_count(text: &str) -> usize {
    let start = &text[..text.floor_char_boundary(160)];
    let unspaced = if start.is_ascii() { 0 } else { start.chars().filter(|&c| super::is_unspaced(c)).count() };
    (start.split_whitespace().count() + unspaced / 2).min(12)
}
