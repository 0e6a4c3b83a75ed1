//! Finds the records in a JSON document or in JSON Lines, and hands each to the parser of a record.

use std::fmt;
use std::io::{self, BufReader, Read};

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::record::{Fields, RecordParser, RecordVisitor};
use crate::error::{Code, Result};
use crate::formats::chunk::CHUNK_BYTES;
use crate::formats::context::Context;
use crate::formats::options::Format;
use crate::formats::text::TextReader;
use crate::limits::{Limits, within};

/// A document of up to this size is decoded whole, since parsing a string is much faster than parsing a stream.
const IN_MEMORY_BYTES: usize = 16 << 20;

/// Reads a whole document of records that is in memory.
pub fn read_document(text: &str, limits: &Limits, fields: &mut impl Fields) -> Result<()> {
    parse_document(&mut serde_json::Deserializer::from_str(text), RecordParser::new(fields, limits))
}

/// Reads the records of a file in either form.
pub fn read_file(context: &Context, format: Format, fields: &mut impl Fields) -> Result<()> {
    let mut text = TextReader::new(context)?;
    if format == Format::Json {
        if context.source.size()? <= IN_MEMORY_BYTES as u64 {
            text.fill(IN_MEMORY_BYTES + 1)?;
            return read_document(&text.pending, context.limits, fields);
        }
        let record_bytes = std::cell::Cell::new(0);
        let stream = BufReader::new(TextStream { text, taken: 0, record_bytes: &record_bytes, limits: context.limits });
        let mut parser = RecordParser::new(fields, context.limits);
        parser.record_bytes = Some(&record_bytes);
        return parse_document(&mut serde_json::Deserializer::from_reader(stream), parser);
    }
    let mut parser = RecordParser::new(fields, context.limits);
    while let Some(block) = text.next_lines()? {
        for (number, line) in block.lines() {
            let mut json = serde_json::Deserializer::from_str(line);
            if let Err(error) = RecordVisitor(&mut parser).deserialize(&mut json).and_then(|()| json.end()) {
                return parser.outcome(|| syntax_error(&error, number));
            }
        }
    }
    Ok(())
}

fn parse_document<'de, R: serde_json::de::Read<'de>>(
    json: &mut serde_json::Deserializer<R>,
    mut parser: RecordParser<impl Fields>,
) -> Result<()> {
    let Err(error) =
        json.deserialize_any(DocumentVisitor { parser: &mut parser, is_top: true }).and_then(|()| json.end())
    else {
        return Ok(());
    };
    parser.outcome(|| if error.is_io() { io::Error::from(error).into() } else { syntax_error(&error, error.line()) })
}

fn syntax_error(error: &serde_json::Error, line: usize) -> crate::Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let hint =
        if cause == "expected value" { "; JSON has no NaN or Infinity, and a missing value is null" } else { "" };
    Code::InvalidFile.because(format!("the JSON is not valid: {cause} at line {line} column {}{hint}", error.column()))
}

/// Visits the whole document, or the array under its key `rows`.
struct DocumentVisitor<'p, 'a, F> {
    parser: &'p mut RecordParser<'a, F>,
    is_top: bool,
}

impl<'de, F: Fields> DeserializeSeed<'de> for DocumentVisitor<'_, '_, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de, F: Fields> Visitor<'de> for DocumentVisitor<'_, '_, F> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if self.is_top {
            "an array of objects, or {\"rows\": […]}"
        } else {
            "`rows` to be an array of objects"
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while rows.next_element_seed(RecordVisitor(self.parser))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        #[derive(serde::Deserialize)]
        #[serde(field_identifier, rename_all = "snake_case")]
        enum Key {
            Rows,
            #[serde(other)]
            Other,
        }
        let mut has_rows = false;
        while let Some(key) = entries.next_key()? {
            match key {
                Key::Rows if has_rows => return Err(de::Error::duplicate_field("rows")),
                Key::Rows => {
                    entries.next_value_seed(DocumentVisitor { parser: self.parser, is_top: false })?;
                    has_rows = true;
                }
                Key::Other => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        if has_rows { Ok(()) } else { Err(de::Error::missing_field("rows")) }
    }
}

/// Gives the decoded text as a stream, which fails when one record runs past the limit.
struct TextStream<'a> {
    text: TextReader<'a>,
    /// This many bytes of the pending text have been read.
    taken: usize,
    record_bytes: &'a std::cell::Cell<usize>,
    limits: &'a Limits,
}

impl TextStream<'_> {
    fn refill(&mut self) -> Result<()> {
        within!(self.limits, max_row_bytes, self.record_bytes.get(), "bytes in a row");
        while self.taken == self.text.pending.len() && !self.text.ended {
            self.text.pending.clear();
            self.taken = 0;
            self.text.fill(CHUNK_BYTES)?;
        }
        Ok(())
    }
}

impl Read for TextStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.refill().map_err(io::Error::other)?;
        let count = (&self.text.pending.as_bytes()[self.taken..]).read(buffer)?;
        self.taken += count;
        self.record_bytes.update(|bytes| bytes + count);
        Ok(count)
    }
}
