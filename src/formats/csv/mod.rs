//! Delimited text. Stretches of whole records are parsed in parallel.

mod scan;
mod sniff;

use std::borrow::Cow;
use std::sync::Arc;

use self::scan::{Scanner, last_record_end};
use super::header::{Layout, Row};
use super::pipeline::Emit;
use super::text::{Text, count_lines};
use super::{BATCH_BYTES, Chunk, Context, Dialect, Format, FormatReader, ShortLines, batch_bytes};
use crate::error::{Result, Warning, ensure};
use crate::table::{Batch, Column, Strings};

#[derive(Clone)]
pub struct Csv {
    delimiter: u8,
    names: Arc<[String]>,
    /// Non-blank records before the data.
    lead: usize,
    header: Option<Arc<Row>>,
    /// A prediction is owed for a row of empty cells too.
    keeps_empty_rows: bool,
}

impl Csv {
    pub fn new(head: &str, context: &Context, dialect: &mut Dialect, warnings: &mut Vec<Warning>) -> Result<Self> {
        let delimiter = context.options.delimiter()?.unwrap_or_else(|| sniff::delimiter(head, context));
        let Layout { lead, names, header } =
            Layout::find(&sniff::sample(head, delimiter, context), context, dialect, warnings)?;
        dialect.delimiter = (delimiter != b'\n').then(|| char::from(delimiter).to_string());
        dialect.format = if delimiter == b'\t' { Format::Tsv } else { Format::Csv };
        Ok(Self {
            delimiter,
            names: names.into(),
            lead,
            header: header.map(Arc::new),
            keeps_empty_rows: context.expected.is_some(),
        })
    }

    fn parse(&self, text: &str, start: usize, first_line: usize) -> Result<Chunk> {
        let width = self.names.len();
        let expected_rows = count_lines(text).min(text.len() / width) + 1;
        let mut columns: Vec<Strings> =
            (0..width).map(|_| Strings::with_capacity(expected_rows, text.len() / width)).collect();
        let (mut scanner, mut fields) = (Scanner::new(text, self.delimiter), Vec::with_capacity(width + 1));
        let (mut rows, mut short_lines, mut counted) = (0, ShortLines::default(), (0, first_line));
        scanner.at = start;
        loop {
            let record_start = scanner.at;
            let Some(count) = scanner.record(&mut fields, width) else { break };
            let is_owed = self.keeps_empty_rows && count == width && !fields[0].starts_with("---");
            if (is_blank(&fields) && !is_owed) || self.repeats_header(&fields) {
                continue;
            }
            if fields.len() != width {
                counted = (record_start, counted.1 + count_lines(&text[counted.0..record_start]));
                let line = counted.1;
                ensure!(
                    count < width,
                    InvalidFile,
                    "line {line} has {count} fields, but the table has {width} columns; put quotes around a cell that holds the delimiter"
                );
                short_lines.add(ShortLines { count: 1, first: Some(line) });
                fields.resize(width, Cow::default());
            }
            columns.iter_mut().zip(&fields).for_each(|(column, field)| column.push_from(field, text));
            rows += 1;
        }
        let columns = columns.into_iter().map(|cells| Column::Text(cells.finish())).collect();
        Ok(Chunk { names: self.names.clone(), batch: Batch { rows, columns }, short_lines, ..Chunk::default() })
    }

    /// Files that were joined end to end have their header in the middle too.
    #[inline(always)]
    fn repeats_header(&self, fields: &[Cow<str>]) -> bool {
        self.header.as_ref().is_some_and(|header| {
            // Names such as 0, 1, 2 could be a row of data.
            let could_be_data =
                || header.len() < 2 || header.iter().all(|name| name.len() < 2 || name.parse::<f64>().is_ok());
            fields.last().map(|field| field.trim_ascii()) == header.last().map(String::as_str)
                && fields.iter().map(|field| field.trim_start_matches('\u{feff}').trim()).eq(header.iter())
                && !could_be_data()
        })
    }
}

#[inline(always)]
fn is_blank(fields: &[Cow<str>]) -> bool {
    // Old DOS programs end a file with Ctrl-Z.
    let is_empty = |field: &str| field.chars().all(|c| c.is_whitespace() || c == '\u{1a}');
    // A line of dashes under a header, or a Markdown fence around a pasted table.
    let is_rule = |field: &str| {
        field.starts_with("```")
            || (field.len() >= 3 && field.bytes().all(|byte| matches!(byte, b'-' | b'=' | b'+' | b' ')))
    };
    fields.iter().all(|field| is_empty(field) || is_rule(field))
}

impl FormatReader for Csv {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        let (mut text, mut lead) = (Text::new(context)?, self.lead);
        // Types are first guessed from the first piece, so it is small. Even a small file has a piece for each thread.
        let mut bytes = BATCH_BYTES / 16;
        while let Some((rows, line)) = text.rows(bytes, |text| last_record_end(text.as_bytes(), self.delimiter))? {
            bytes = batch_bytes(self.names.len()).min(context.source.len()? as usize / 4).max(BATCH_BYTES / 16);
            let (mut scanner, mut fields) = (Scanner::new(&rows, self.delimiter), Vec::new());
            while lead > 0 && scanner.record(&mut fields, self.names.len()).is_some() {
                lead -= usize::from(!is_blank(&fields));
            }
            let (start, csv) = (scanner.at, self.clone());
            if lead == 0 && !emit(Box::new(move || csv.parse(&rows, start, line)))? {
                break;
            }
        }
        Ok(())
    }
}
