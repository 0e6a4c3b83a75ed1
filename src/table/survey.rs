//! Converts a column's cells to the form they are stored in, noting everything that bears on its type.

use std::sync::Arc;

use arrow_array::{Array, StringArray};
use arrow_buffer::NullBuffer;

use super::cell::{Cell, Kind, trim};
use super::column::Column;
use super::column_builder::{ColumnBuilder, NumbersBuilder};
use super::dictionary::{CountedWords, Dictionary};
use super::duration::ClockUnits;
use super::evidence::{Evidence, Parsed};
use super::levels::Tally;
use super::moments::Moments;
use super::number::{self, Decimal};
use super::parse::ParseOptions;
use super::strings::Strings;
use super::time::DateOrder;
use crate::error::Result;
use crate::memory;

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

/// What some cells of a column have shown, ready to be added to its [`Survey`].
#[derive(Default)]
pub struct Findings {
    evidence: Evidence,
    moments: Moments,
    words: Option<CountedWords>,
    /// For numbers and times, the cells that did not parse.
    unread: Vec<String>,
}

/// One batch of a column, in the form that it is stored in.
pub struct Converted {
    pub column: Column,
    pub findings: Findings,
}

impl Survey {
    pub fn add(&mut self, findings: &Findings) -> Result<()> {
        memory::check();
        self.evidence.merge(&findings.evidence)?;
        self.moments = self.moments.merge(findings.moments);
        self.unparsed += findings.unread.len();
        findings.unread.iter().for_each(|word| self.count(word, 1));
        if let Some(CountedWords { names, counts }) = &findings.words {
            let counted = names.iter().flatten().zip(counts).filter(|(_, count)| **count > 0);
            counted.for_each(|(name, &count)| self.count(name, count));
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
        let mut findings = Findings::of_form(column, rows);
        let column = match (self, column) {
            (_, Column::Missing) => Column::Missing,
            (Self::Vectors(width), _) if column.width() == Some(width) => column.clone(),
            (Self::Sparse, Column::Sparse { .. }) => column.clone(),
            (Self::Numbers(_) | Self::Durations(_) | Self::Times(_), _) => {
                findings.read_scalars(column, rows, parse_options, self)
            }
            (Self::Words | Self::Sparse, _) => findings.read_words(column, rows, parse_options),
            (Self::Vectors(_), _) => {
                findings.read_words(column, rows, parse_options);
                Column::Missing
            }
        };
        Converted { column, findings }
    }
}

/// Parses embeddings that were saved as text, as pandas and PostgreSQL save them in CSV.
pub fn saved_vectors(column: &Column, rows: usize) -> Option<Column> {
    if let Column::Missing = column {
        return None;
    }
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

impl Findings {
    /// What a column shows by its form alone, before any text in it is read.
    pub fn of_form(column: &Column, rows: usize) -> Self {
        let mut evidence = Evidence::default();
        match column {
            Column::Vectors { width, present, .. } => {
                evidence.width = *width;
                evidence.vectors = rows - present.as_ref().map_or(0, NullBuffer::null_count);
            }
            Column::RareVectors { width, rows, .. } => (evidence.width, evidence.vectors) = (*width, rows.len()),
            Column::Sparse { indices, .. } => {
                evidence.width = indices.iter().max().map_or(0, |&last| last as usize + 1);
                evidence.stored = Some(indices.len());
            }
            Column::Numbers(numbers) => {
                evidence.has_typed_numbers = (0..rows).any(|row| !numbers.values.get(row).is_nan());
            }
            Column::Missing | Column::Text(_) | Column::Words { .. } => {}
        }
        Self { evidence, ..Self::default() }
    }

    /// Looks at each spelling of a dictionary once. Returns the spellings to store, in which the missing ones are empty.
    pub fn add_words(&mut self, mut words: CountedWords, parse_options: &ParseOptions) -> StringArray {
        let mut has_spelt_missing = false;
        for (name, count) in words.names.iter().flatten().zip(&mut words.counts).filter(|(_, count)| **count > 0) {
            if parse_options.is_missing(trim(name)) {
                *count = 0;
                has_spelt_missing |= !name.is_empty();
            } else {
                self.evidence.observe(trim(name), *count);
            }
        }
        if has_spelt_missing {
            let mut kept = Strings::with_capacity(words.names.len(), words.names.values().len());
            let counted = words.names.iter().flatten().zip(&words.counts);
            counted.for_each(|(name, &count)| kept.push(if count > 0 { name } else { "" }));
            words.names = kept.finish();
        }
        self.words.insert(words).names.clone()
    }

    fn read_words(&mut self, column: &Column, rows: usize, parse_options: &ParseOptions) -> Column {
        let mut dictionary = Dictionary::default();
        let codes = dictionary.encode(column, rows);
        Column::Words { codes, names: Arc::new(self.add_words(dictionary.finish(), parse_options)) }
    }

    fn read_scalars(&mut self, column: &Column, rows: usize, parse_options: &ParseOptions, storage: Storage) -> Column {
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
        memory::reserve_for::<f64>(rows);
        if let (true, Column::Text(cells)) = (takes_plain, column) {
            builder.values = number::counts(cells).unwrap_or_default();
            self.evidence.numbers += builder.values.iter().filter(|value| !value.is_nan()).count();
        }
        builder.values.reserve(rows - builder.values.len());
        for cell in (builder.values.len()..rows).map(|row| column.cell(row)) {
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
        self.moments = Moments::of(&builder.values, None);
        if builder.is_all_missing() { Column::Missing } else { builder.finish(true) }
    }
}
