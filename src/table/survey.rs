//! Converts a column's cells to the form they are stored in, noting everything that bears on its type.

use arrow_array::Array;
use arrow_buffer::NullBuffer;

use super::cell::{Cell, Reading, is_placeholder, trim};
use super::column::{Column, ColumnBuilder, NumbersBuilder, Strings};
use super::levels::Tally;
use super::moments::Moments;
use super::number::{self, Decimal};
use super::time::{self, DateOrder};
use crate::error::{Result, ensure};

/// A column with more spellings, or longer ones, is only known to have many.
const TALLIED_SPELLINGS: usize = 20_000;
const TALLIED_BYTES: usize = 1 << 20;

/// How a column is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plan {
    Numbers(Decimal),
    Times(Option<DateOrder>),
    Words,
    Vectors(usize),
    Sparse,
}

/// Cells that read differently under two conventions: how many fit only one, and one that fits both.
#[derive(Clone, Default)]
pub struct Votes {
    pub only: [usize; 2],
    pub doubtful: Option<String>,
}

impl Votes {
    fn cast(&mut self, meanings: [Option<f64>; 2], text: &str, count: usize) {
        match meanings {
            [Some(_), None] => self.only[0] += count,
            [None, Some(_)] => self.only[1] += count,
            [a, b] if a != b && self.doubtful.is_none() => self.doubtful = Some(text.to_owned()),
            _ => {}
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.only = [0, 1].map(|side| self.only[side] + other.only[side]);
        self.doubtful = self.doubtful.take().or_else(|| other.doubtful.clone());
    }

    /// The one of `sides` that has most of the votes, by a wide margin.
    pub fn winner<T: Copy>(&self, sides: [T; 2]) -> Option<T> {
        (0..2).find(|&side| self.only[side] > 9 * self.only[1 - side]).map(|side| sides[side])
    }
}

/// Counts of what a column's cells look like.
#[derive(Clone, Default)]
pub struct Evidence {
    pub(super) numbers: usize,
    /// Numbers that the format itself typed as numbers.
    pub(super) typed_numbers: usize,
    /// Such as postal codes.
    pub(super) zero_padded: usize,
    pub(super) times: usize,
    pub(super) placeholders: usize,
    /// Cells that are none of the above, and how many words they hold.
    pub(super) others: usize,
    pub(super) other_words: usize,
    pub(super) vectors: usize,
    pub(super) width: usize,
    /// The values in a sparse column.
    pub(super) stored: Option<usize>,
    /// For a point, and for a comma.
    pub decimal: Votes,
    /// For the day first, and for the month.
    pub date_order: Votes,
}

/// A cell's text, read both as a number and as a time.
#[derive(Default)]
struct Parsed {
    number: number::Meanings,
    time: time::Meanings,
    canonical: bool,
}

impl Evidence {
    /// `text` is trimmed and not missing.
    #[inline(always)]
    fn observe(&mut self, text: &str, count: usize) -> Parsed {
        let Some(plain) = number::plain(text) else { return self.observe_unusual(text, count) };
        self.observe_plain(&plain, text, count);
        let number = number::Meanings {
            point: Some(plain.value),
            comma: plain.could_be_grouped().then(|| (plain.value * 1e3).round()),
        };
        Parsed { number, canonical: plain.canonical, ..Parsed::default() }
    }

    #[inline(always)]
    fn observe_plain(&mut self, plain: &number::Plain, text: &str, count: usize) {
        self.numbers += count;
        self.zero_padded += usize::from(plain.leading_zero & (plain.whole_digits >= 5));
        self.decimal.only[0] += count * usize::from((plain.fraction_digits > 0) & !plain.could_be_grouped());
        if self.decimal.doubtful.is_none() && plain.could_be_grouped() {
            self.decimal.doubtful = Some(text.to_owned());
        }
    }

    fn observe_unusual(&mut self, text: &str, count: usize) -> Parsed {
        let number = number::meanings(text);
        if number.point.or(number.comma).is_some() {
            self.numbers += count;
            self.decimal.cast([number.point, number.comma], text, count);
            // Floats printed in full are too many to keep, and no code looks like one.
            let is_full_float = (16..=24).contains(&text.len())
                && text.find('.').is_some_and(|point| point <= 8)
                && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'e'));
            return Parsed { number, canonical: is_full_float, ..Parsed::default() };
        }
        let time = time::meanings(text);
        if time.dmy.or(time.mdy).or(time.ymd).is_some() {
            self.times += count;
            self.date_order.cast([time.dmy, time.mdy], text, count);
        } else if is_placeholder(text) {
            self.placeholders += count;
        } else {
            self.others += count;
            self.other_words += count * word_count(text);
        }
        Parsed { time, ..Parsed::default() }
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        let widths = (self.width, other.width);
        ensure!(
            self.vectors == 0 || other.vectors == 0 || widths.0 == widths.1,
            InvalidFile,
            "vectors of {} numbers follow vectors of {}",
            widths.1,
            widths.0
        );
        self.numbers += other.numbers;
        self.typed_numbers += other.typed_numbers;
        self.zero_padded += other.zero_padded;
        self.times += other.times;
        self.placeholders += other.placeholders;
        self.others += other.others;
        self.other_words += other.other_words;
        self.vectors += other.vectors;
        self.width = self.width.max(other.width);
        self.stored = other.stored.map(|stored| stored + self.stored.unwrap_or(0)).or(self.stored);
        self.decimal.merge(&other.decimal);
        self.date_order.merge(&other.date_order);
        ensure!(
            self.vectors == 0 || self.scalars() == 0,
            InvalidFile,
            "some cells are lists of numbers and some are not"
        );
        Ok(())
    }

    pub(super) fn scalars(&self) -> usize {
        self.numbers + self.times + self.placeholders + self.others
    }
}

/// Up to a dozen. In a script without spaces, two characters count as a word.
fn word_count(text: &str) -> usize {
    let start = &text[..text.floor_char_boundary(160)];
    let unspaced = if start.is_ascii() { 0 } else { start.chars().filter(|&c| super::is_unspaced(c)).count() };
    (start.split_whitespace().count() + unspaced / 2).min(12)
}

/// What has been seen of one column.
#[derive(Default)]
pub struct Survey {
    pub evidence: Evidence,
    /// Of the stored values, under a plan of numbers or times.
    pub(super) moments: Moments,
    /// Every spelling under a plan of words; otherwise those that did not read.
    pub(super) tally: Tally,
    tallied_bytes: usize,
    pub(super) overflowed: bool,
}

/// One batch of a column, ready to be stored and to be added to its [`Survey`].
pub struct Converted {
    pub column: Column,
    evidence: Evidence,
    moments: Moments,
    /// How many cells have each of the column's names, or under another plan, the cells that did not read.
    counts: Vec<usize>,
    unread: Vec<String>,
}

impl Survey {
    pub fn add(&mut self, batch: &Converted) -> Result<()> {
        self.evidence.merge(&batch.evidence)?;
        self.moments = self.moments.merge(batch.moments);
        batch.unread.iter().for_each(|word| self.count(word, 1));
        if let Column::Words { names, .. } = &batch.column {
            names
                .iter()
                .flatten()
                .zip(&batch.counts)
                .filter(|(_, count)| **count > 0)
                .for_each(|(name, &count)| self.count(name, count));
        }
        Ok(())
    }

    fn count(&mut self, spelling: &str, count: usize) {
        if !self.overflowed {
            let before = self.tally.spellings();
            self.tally.add(spelling, count as f64);
            self.tallied_bytes += (self.tally.spellings() - before) * spelling.len();
            self.overflowed = self.tally.spellings() > TALLIED_SPELLINGS || self.tallied_bytes > TALLIED_BYTES;
        }
    }
}

impl Plan {
    /// Cells that do not fit the plan are noted too, so that a wrong plan can be put right.
    pub fn convert(self, column: &Column, rows: usize, reading: &Reading) -> Converted {
        let vectors = saved_vectors(column, rows);
        let column = vectors.as_ref().unwrap_or(column);
        let mut batch = Converted {
            column: column.clone(),
            evidence: Evidence::default(),
            moments: Moments::default(),
            counts: Vec::new(),
            unread: Vec::new(),
        };
        let evidence = &mut batch.evidence;
        match column {
            Column::Vectors { width, present, .. } => {
                (evidence.width, evidence.vectors) =
                    (*width, rows - present.as_ref().map_or(0, NullBuffer::null_count));
                if self == Self::Vectors(*width) {
                    return batch;
                }
            }
            Column::Sparse { indices, .. } => {
                (evidence.width, evidence.stored) =
                    (indices.iter().max().map_or(0, |&last| last as usize + 1), Some(indices.len()));
                if self == Self::Sparse {
                    return batch;
                }
            }
            _ => {}
        }
        let cells = (0..rows).map(|row| column.cell(row));
        batch.column = match self {
            Self::Numbers(_) | Self::Times(_) => batch.read_scalars(cells, reading, self),
            Self::Words | Self::Sparse => batch.read_words(column, rows, reading),
            Self::Vectors(width) => {
                batch.read_words(column, rows, reading);
                Column::Vectors {
                    width,
                    values: vec![0.0; width * rows].into(),
                    present: Some(NullBuffer::new_null(rows)),
                }
            }
        };
        batch
    }
}

/// Embeddings that were saved as text, as pandas and PostgreSQL save them in CSV.
fn saved_vectors(column: &Column, rows: usize) -> Option<Column> {
    let mut builder = ColumnBuilder::default();
    let first = (0..rows).map(|row| column.cell(row)).find(|&cell| cell != Cell::Missing)?;
    // Short lists of whole numbers are more likely tags.
    let looks_like_one = |text: &str| {
        text.starts_with(['[', '{'])
            && number::vector(text).is_some_and(|vector| vector.len() >= 16 || text.contains('.'))
    };
    if !matches!(first, Cell::Text(text) if looks_like_one(text)) {
        return None;
    }
    for row in 0..rows {
        let vector = if let Cell::Text(text) = column.cell(row) { number::vector(text)? } else { Vec::new() };
        builder.push(Cell::Vector(&vector)).ok()?;
    }
    builder.finish(rows).ok()
}

impl Converted {
    fn read_scalars<'a>(
        &mut self,
        cells: impl ExactSizeIterator<Item = Cell<'a>>,
        reading: &Reading,
        plan: Plan,
    ) -> Column {
        let takes_plain = plan == Plan::Numbers(Decimal::Point) && reading.missing.is_empty();
        let choose = |parsed: &Parsed| match plan {
            Plan::Numbers(decimal) => parsed.number.under(decimal),
            Plan::Times(order) => parsed.time.under(order),
            _ => None,
        };
        let mut builder = NumbersBuilder::default();
        builder.values.reserve(cells.len());
        for cell in cells {
            // Nearly every cell of nearly every file.
            if let (true, Cell::Text(text)) = (takes_plain, cell)
                && let Some(plain) = number::plain(text)
            {
                self.evidence.observe_plain(&plain, text, 1);
                builder.push(plain.value, if plain.canonical { "" } else { text });
                continue;
            }
            match cell {
                Cell::Number(value, spelling) if !reading.is_sentinel(value) => {
                    self.evidence.numbers += 1;
                    self.evidence.typed_numbers += 1;
                    builder.push(value, spelling);
                }
                Cell::Text(text) if !reading.is_missing(trim(text)) => {
                    let text = trim(text);
                    let parsed = self.evidence.observe(text, 1);
                    match choose(&parsed) {
                        Some(value) if reading.is_sentinel(value) => builder.push(f64::NAN, ""),
                        Some(value) => builder.push(
                            value,
                            if parsed.canonical && parsed.number.point == Some(value) { "" } else { text },
                        ),
                        None => {
                            builder.push(f64::NAN, text);
                            self.unread.push(text.to_owned());
                        }
                    }
                }
                _ => builder.push(f64::NAN, ""),
            }
        }
        self.moments = Moments::of(builder.values.iter().map(|&value| (value, 1.0)));
        builder.finish(true)
    }

    fn read_words(&mut self, column: &Column, rows: usize, reading: &Reading) -> Column {
        if let Column::Numbers(numbers) = column {
            self.evidence.typed_numbers += numbers.values.iter().filter(|value| !value.is_nan()).count();
        }
        let (codes, names) = column.words(rows);
        self.counts = vec![0; names.len()];
        codes.iter().for_each(|&code| self.counts[code as usize] += 1);
        let mut kept = Strings::with_capacity(names.len(), names.values().len());
        for (name, count) in names.iter().flatten().zip(&mut self.counts) {
            if reading.is_missing(trim(name)) {
                *count = 0;
                kept.push("");
            } else {
                self.evidence.observe(trim(name), *count);
                kept.push(name);
            }
        }
        Column::Words { codes, names: kept.finish() }
    }
}
