//! JSON records: an array of them, `{"rows": […]}`, or one a line. Nested objects become dotted names.

mod columns;
mod record;

use std::fmt;
use std::io::{self, BufReader, Read};

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

pub(super) use self::columns::Records;
pub use self::record::{Fields, Wanted};
use self::record::{Parser, Record};
use super::text::{Text, lines};
use super::{BATCH_BYTES, Context, Format};
use crate::error::{Code, Result};
use crate::limits::{Limits, within};

/// `head` may be only the start of the text.
pub fn recognise(head: &str) -> Option<Format> {
    fn after<'a>(text: &'a str, token: &str) -> Option<&'a str> {
        text.trim_start().strip_prefix(token)
    }
    let opens_with = |text: &str, tokens: &[char]| text.trim_start().starts_with(tokens);
    if let Some(rest) = after(head, "[") {
        return (opens_with(rest, &['{', '[', ']']) || head.trim_end().ends_with(']')).then_some(Format::Json);
    }
    let inside = after(head, "{")?;
    let holds_records = |rest: &str| {
        after(rest, ":").and_then(|rest| after(rest, "[")).is_some_and(|rest| opens_with(rest, &['{', ']']))
    };
    if after(inside, "\"rows\"").is_some_and(holds_records) {
        return Some(Format::Json);
    }
    let line = lines(head).find(|line| !line.is_empty())?;
    let has_more_lines = head.trim().len() > line.len();
    let is_record = match has_more_lines {
        true => serde_json::from_str::<IgnoredAny>(line).is_ok(),
        false => !line.contains("\"rows\""),
    };
    Some(if is_record { Format::Jsonl } else { Format::Json })
}

/// Reads a whole document of records that is in memory.
pub fn read_document(text: &str, limits: &Limits, fields: &mut impl Fields) -> Result<()> {
    read_with(&mut serde_json::Deserializer::from_str(text), Parser::new(fields, limits))
}

/// Reads the records of a file in either form.
pub fn read_file(context: &Context, format: Format, fields: &mut impl Fields) -> Result<()> {
    let mut text = Text::new(context)?;
    if format == Format::Json {
        if context.source.len()? <= 16 * BATCH_BYTES as u64 {
            text.fill(16 * BATCH_BYTES + 1)?;
            return read_document(&text.pending, context.limits, fields);
        }
        let progress = std::cell::Cell::new(0);
        let stream = BufReader::new(Decoded { text, taken: 0, since_record: &progress, limits: context.limits });
        let mut parser = Parser::new(fields, context.limits);
        parser.since_record = Some(&progress);
        return read_with(&mut serde_json::Deserializer::from_reader(stream), parser);
    }
    let mut parser = Parser::new(fields, context.limits);
    while let Some((rows, first)) = text.lines()? {
        for (number, line) in (first..).zip(lines(&rows)).filter(|(_, line)| !line.is_empty()) {
            let mut json = serde_json::Deserializer::from_str(line);
            if let Err(error) = Record(&mut parser).deserialize(&mut json).and_then(|()| json.end()) {
                return parser.failure(|| invalid(&error, number));
            }
        }
    }
    Ok(())
}

fn read_with<'de, R: serde_json::de::Read<'de>>(
    json: &mut serde_json::Deserializer<R>,
    mut parser: Parser<impl Fields>,
) -> Result<()> {
    let Err(error) = json.deserialize_any(Document { parser: &mut parser, is_top: true }).and_then(|()| json.end())
    else {
        return Ok(());
    };
    parser.failure(|| if error.is_io() { io::Error::from(error).into() } else { invalid(&error, error.line()) })
}

fn invalid(error: &serde_json::Error, line: usize) -> crate::Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let hint =
        if cause == "expected value" { "; JSON has no NaN or Infinity, and a missing value is null" } else { "" };
    Code::InvalidFile.because(format!("the JSON is not valid: {cause} at line {line} column {}{hint}", error.column()))
}

struct Document<'p, 'a, F> {
    parser: &'p mut Parser<'a, F>,
    is_top: bool,
}

impl<'de, F: Fields> DeserializeSeed<'de> for Document<'_, '_, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de, F: Fields> Visitor<'de> for Document<'_, '_, F> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if self.is_top {
            "an array of objects, or {\"rows\": […]}"
        } else {
            "`rows` to be an array of objects"
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while rows.next_element_seed(Record(self.parser))?.is_some() {}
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
                    has_rows =
                        entries.next_value_seed(Document { parser: self.parser, is_top: false }).map(|()| true)?
                }
                Key::Other => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        if has_rows { Ok(()) } else { Err(de::Error::missing_field("rows")) }
    }
}

/// Text as a stream, which fails when one record runs past the limit.
struct Decoded<'a> {
    text: Text<'a>,
    taken: usize,
    since_record: &'a std::cell::Cell<usize>,
    limits: &'a Limits,
}

impl Decoded<'_> {
    fn refill(&mut self) -> Result<()> {
        within!(self.limits, max_row_bytes, self.since_record.get(), "bytes in a row");
        while self.taken == self.text.pending.len() && !self.text.ended {
            self.text.pending.clear();
            self.taken = 0;
            self.text.fill(BATCH_BYTES)?;
        }
        Ok(())
    }
}

impl Read for Decoded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.refill().map_err(io::Error::other)?;
        let count = (&self.text.pending.as_bytes()[self.taken..]).read(buffer)?;
        self.taken += count;
        self.since_record.update(|bytes| bytes + count);
        Ok(count)
    }
}
