//! Delimited text. Blocks of whole records are parsed in parallel.

mod plain;
mod scan;
mod sniff;

use std::ops::Range;
use std::sync::Arc;

use self::plain::PlainLines;
use self::scan::{Scanner, is_blank, last_record_end};
use super::chunk::{Chunk, FIRST_CHUNK_BYTES, ShortLines, chunk_bytes};
use super::context::Context;
use super::header::{RepeatedHeader, TableStart};
use super::options::{Dialect, Format, NO_DELIMITER};
use super::pipeline::{Emit, FormatReader};
use super::text::{TextReader, count_lines};
use crate::error::{Result, Warning, ensure};
use crate::memory;
use crate::table::{Batch, Column, Strings};

/// Even a small file is cut into this many chunks, so that several threads share it.
const FEWEST_CHUNKS: usize = 4;
/// Plain lines are split this many bytes at a time, which fit the first-level cache, or so many for each column.
const PLAIN_BYTES: usize = 12 << 10;
const PLAIN_BYTES_PER_COLUMN: usize = 128;

#[derive(Clone)]
pub struct CsvReader {
    delimiter: u8,
    names: Arc<[String]>,
    /// This many records that are not blank come before the data.
    rows_above_data: usize,
    repeated_header: Option<Arc<RepeatedHeader>>,
    keeps_empty_rows: bool,
}

impl CsvReader {
    pub fn new(head: &str, context: &Context, dialect: &mut Dialect, warnings: &mut Vec<Warning>) -> Result<Self> {
        let delimiter = context.options.delimiter()?.unwrap_or_else(|| sniff::delimiter(head, context));
        let start = TableStart::find(&sniff::sample(head, delimiter, context), context, dialect, warnings)?;
        dialect.delimiter = (delimiter != NO_DELIMITER).then(|| char::from(delimiter).to_string());
        dialect.format = if delimiter == b'\t' { Format::Tsv } else { Format::Csv };
        Ok(Self {
            delimiter,
            names: start.names.into(),
            rows_above_data: start.rows_above_data,
            repeated_header: start.repeated_header.map(Arc::new),
            keeps_empty_rows: context.is_scoring(),
        })
    }

    /// Parses the records in some text, which starts in the line `first_line`.
    fn parse_records(&self, text: &str, first_line: usize) -> Result<Chunk> {
        let width = self.names.len();
        let expected_rows = count_lines(text).min(text.len() / width) + 1;
        let mut columns =
            memory::collect((0..width).map(|_| Strings::with_capacity(expected_rows, 3 * text.len() / (2 * width))));
        let mut scanner = Scanner::new(text, self.delimiter);
        let mut fields = Vec::with_capacity(width + 1);
        let mut lines = LineCounter { text, offset: 0, line: first_line };
        let mut short_lines = ShortLines::default();
        let mut rows = 0;
        let mut plain = PlainLines::new(width);
        let mut tried_up_to = if self.delimiter == b' ' { usize::MAX } else { 0 };
        loop {
            let record_start = scanner.offset;
            if record_start >= tried_up_to {
                let lines = whole_lines(text.get(record_start..).unwrap_or_default(), width);
                tried_up_to = if lines.is_empty() { usize::MAX } else { record_start + lines.len() };
                if !lines.is_empty()
                    && plain.split(lines.as_bytes(), self.delimiter)
                    && self.are_all_data(&plain, lines)
                {
                    for (index, column) in columns.iter_mut().enumerate() {
                        column.pad(rows);
                        column.extend_from(&text[record_start..], plain.column(index));
                    }
                    rows += plain.lines();
                    scanner.offset = tried_up_to;
                    continue;
                }
            }
            let Some(count) = scanner.record(&mut fields, width) else { break };
            let keeps_if_empty = self.keeps_empty_rows && count == width && !fields[0].starts_with("---");
            if is_blank(&fields) && !keeps_if_empty {
                continue;
            }
            if let Some(header) = &self.repeated_header
                && header.matches(&fields).map_err(|error| error.at(format_args!("line {}", lines.at(record_start))))?
            {
                continue;
            }
            if fields.len() != width {
                let line = lines.at(record_start);
                ensure!(
                    count < width,
                    InvalidFile,
                    "line {line} has {count} fields, but the table has {width} columns; put quotes around a cell that holds the delimiter"
                );
                short_lines.add_line(line);
            }
            for (column, field) in columns.iter_mut().zip(&fields) {
                column.pad(rows);
                column.push_from(field, text);
            }
            rows += 1;
        }
        // A column that every line stops short of takes no room.
        let finish = |mut cells: Strings| match cells.count() {
            0 => Column::Missing,
            _ => {
                cells.pad(rows);
                Column::Text(cells.finish())
            }
        };
        let columns = memory::collect(columns.into_iter().map(finish));
        Ok(Chunk { names: self.names.clone(), batch: Batch { rows, columns }, short_lines, ..Chunk::default() })
    }

    /// Cuts the rest of a block into chunks. It is one, unless its lines are so short that they have more cells than bytes.
    fn spans<'t>(&self, mut scanner: Scanner<'t>, text: &'t str) -> impl Iterator<Item = Range<usize>> {
        let width = self.names.len();
        let most_rows = chunk_bytes(width).max(text.len()) / width + 1;
        let is_one = count_lines(text) <= most_rows;
        let mut fields = Vec::new();
        let mut next = Some(scanner.offset);
        std::iter::from_fn(move || {
            let start = next?;
            let is_last = is_one || (0..most_rows).any(|_| scanner.record(&mut fields, width).is_none());
            next = Some(scanner.offset).filter(|&end| !is_last && end < text.len());
            Some(start.min(text.len())..next.unwrap_or(text.len()))
        })
    }

    /// Whether no line is blank, and none could be the header again.
    fn are_all_data(&self, plain: &PlainLines, text: &str) -> bool {
        (0..plain.lines()).all(|line| {
            let fields =
                (0..self.names.len()).map(|column| plain.field(line, column)).map(|(start, end)| &text[start..end]);
            !is_blank(fields.clone()) && !self.repeated_header.as_ref().is_some_and(|header| header.may_match(fields))
        })
    }
}

/// The first few lines of `text`, each with its line feed.
fn whole_lines(text: &str, width: usize) -> &str {
    let least = PLAIN_BYTES.max(PLAIN_BYTES_PER_COLUMN * width).min(text.len().saturating_sub(1));
    let end = memchr::memchr(b'\n', &text.as_bytes()[least..]).map(|distance| least + distance);
    end.or_else(|| text.rfind('\n')).map_or("", |end| &text[..=end])
}

/// Counts lines only as far as a message needs them, and none twice.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl LineCounter<'_> {
    /// The number of the line that starts at `offset`, which is no earlier than the last one asked for.
    fn at(&mut self, offset: usize) -> usize {
        self.line += count_lines(&self.text[self.offset..offset]);
        self.offset = offset;
        self.line
    }
}

impl FormatReader for CsvReader {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        let width = self.names.len();
        let later_bytes =
            chunk_bytes(width).min(context.source.size()? as usize / FEWEST_CHUNKS).max(FIRST_CHUNK_BYTES);
        let mut text = TextReader::new(context)?;
        let mut rows_to_skip = self.rows_above_data;
        let mut bytes = FIRST_CHUNK_BYTES;
        while let Some(block) = text.next_rows(bytes, |text| last_record_end(text, self.delimiter))? {
            bytes = later_bytes;
            let mut scanner = Scanner::new(&block.text, self.delimiter);
            let mut fields = Vec::new();
            while rows_to_skip > 0 && scanner.record(&mut fields, width).is_some() {
                rows_to_skip -= usize::from(!is_blank(&fields));
            }
            if rows_to_skip > 0 {
                continue;
            }
            let mut lines = LineCounter { text: &block.text, offset: 0, line: block.first_line };
            let spans: Vec<_> = self.spans(scanner, &block.text).map(|span| (lines.at(span.start), span)).collect();
            let text = Arc::new(block.text);
            for (line, span) in spans {
                let (reader, text) = (self.clone(), text.clone());
                if !emit(Box::new(move || reader.parse_records(&text[span], line)))? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
