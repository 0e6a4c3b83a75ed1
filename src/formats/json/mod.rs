//! JSON records: an array of them, `{"rows": […]}`, or one a line. Nested objects become dotted names.

mod columns;
mod document;
mod record;

use serde::de::IgnoredAny;

pub(super) use self::columns::{JsonReader, RecordReader};
pub use self::document::{read_document, read_file};
pub use self::record::{Fields, Wanted};
use super::options::Format;
use super::text::lines;

/// Tells a JSON document from JSON Lines and from other text. `head` may be only the start of the text.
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

/// Whether text starts with comments or a Markdown fence and goes on with records, which would otherwise pass for CSV.
pub(super) fn follows_remarks(head: &str) -> bool {
    let is_remark = |line: &&str| ["```", "//", "#"].iter().any(|mark| line.starts_with(mark));
    let mut lines = lines(head).filter(|line| !line.is_empty()).peekable();
    if !lines.peek().is_some_and(is_remark) {
        return false;
    }
    let mut tokens = lines.filter(|line| !is_remark(line)).flat_map(str::chars).filter(|c| !c.is_whitespace());
    matches!((tokens.next(), tokens.next()), (Some('['), Some('{')) | (Some('{'), Some('"')))
}
