//! Converts a column's cells to the form they are stored in, noting everything that bears on its type.

use arrow_array::Array;
use arrow_buffer::NullBuffer;

use super::cell::{Cell, Kind, trim};
use super::column::{Column, ColumnBuilder, NumbersBuilder, Strings};
use super::duration::ClockUnits;
use super::evidence::{Evidence, Parsed};
use super::levels::Tally;
use super::moments::Moments;
use super::number::{self, Decimal};
use super::parse::ParseOptions;
use super::time::DateOrder;
use crate::error::Result;

/// A column with more spellings, or longer ones, is only known to have many.
const TALLIED_SPELLINGS: usize = 20_000;
const TALLIED_BYTES: usize = 1 << 20;

/// How a column is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Numbers(Decimal),
    Durations(ClockUnits),
    Times(Option<DateOrder>),
    Words,
    Vectors(usize),
    Sparse,
}

/// What has been seen of one column.
#[derive(Default)]
pub struct Survey {
    pub evidence: Evidence,
    /// The kinds that the file allows the column, if it declares any. The first holds unless the cells suggest another.
    pub declared_kinds: &'static [Kind],
    /// The moments of the stored values, if they are numbers or times.
    pub(super) moments: Moments,
    /// Every spelling if the column is stored as words, and otherwise those that did not parse.
    pub(super) tally: Tally,
    /// How many cells did not parse as numbers or times.
    pub(super) unparsed: usize,
    tallied_bytes: usize,
    pub(super) overflowed: bool,
}

/// One batch of a column, ready to be stored and to be added to its [`Survey`].
pub struct Converted {
    pub column: Column,
    evidence: Evidence,
    moments: Moments,
    /// For words, how many cells have each spelling.
    counts: Vec<usize>,
    /// For numbers and times, the cells that did not parse.
    unread: Vec<String>,
}

impl Survey {
    pub fn add(&mut self, batch: &Converted) -> Result<()> {
        self.evidence.merge(&batch.evidence)?;
        self.moments = self.moments.merge(batch.moments);
        self.unparsed += batch.unread.len();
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

impl Storage {
    /// Cells that do not fit are noted too, so that a wrong choice of storage can be put right.
    pub fn convert(self, column: &Column, rows: usize, parse_options: &ParseOptions) -> Converted {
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
            Self::Numbers(_) | Self::Durations(_) | Self::Times(_) => batch.read_scalars(cells, parse_options, self),
            Self::Words | Self::Sparse => batch.read_words(column, rows, parse_options),
            Self::Vectors(width) => {
                batch.read_words(column, rows, parse_options);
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

/// Parses embeddings that were saved as text, as pandas and PostgreSQL save them in CSV.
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
        parse_options: &ParseOptions,
        storage: Storage,
    ) -> Column {
        let takes_plain = storage == Storage::Numbers(Decimal::Point) && parse_options.missing.is_empty();
        let choose = |parsed: &Parsed| match storage {
            Storage::Numbers(decimal) => parsed.number.under(decimal),
            Storage::Durations(units) => {
                parsed.duration.map(|duration| duration.seconds(units)).or(parsed.number.point)
            }
            Storage::Times(order) => parsed.time.under(order),
            _ => None,
        };
        let mut builder = NumbersBuilder::default();
        builder.values.reserve(cells.len());
        for cell in cells {
            // Nearly every cell of nearly every file takes this path.
            if let (true, Cell::Text(text)) = (takes_plain, cell)
                && let Some(plain) = number::plain(text)
            {
                self.evidence.observe_plain(&plain, text, 1);
                builder.push(plain.value, if plain.canonical { "" } else { text });
                continue;
            }
            match cell {
                Cell::Number(value, spelling) if !parse_options.is_sentinel(value) => {
                    self.evidence.numbers += 1;
                    self.evidence.typed_numbers += 1;
                    builder.push(value, spelling);
                }
                Cell::Text(text) if !parse_options.is_missing(trim(text)) => {
                    let text = trim(text);
                    let parsed = self.evidence.observe(text, 1);
                    match choose(&parsed) {
                        Some(value) if parse_options.is_sentinel(value) => builder.push(f64::NAN, ""),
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

    fn read_words(&mut self, column: &Column, rows: usize, parse_options: &ParseOptions) -> Column {
        if let Column::Numbers(numbers) = column {
            self.evidence.typed_numbers += numbers.values.iter().filter(|value| !value.is_nan()).count();
        }
        let (codes, names) = column.words(rows);
        self.counts = vec![0; names.len()];
        codes.iter().for_each(|&code| self.counts[code as usize] += 1);
        let mut kept = Strings::with_capacity(names.len(), names.values().len());
        for (name, count) in names.iter().flatten().zip(&mut self.counts) {
            if parse_options.is_missing(trim(name)) {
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
