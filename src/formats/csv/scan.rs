//! Splits text into records and fields.
//!
//! This is written by hand because of stray quotes. In the `csv` crate, as in most parsers, a field that starts with
//! a quote runs on to the next quote, so one message that begins `"he said` silently swallows the rows below it.
//! Here a quote opens a field only if another closes it properly, and is otherwise an ordinary character. That takes
//! looking ahead, which a streaming parser cannot do. On well-formed files the two agree, and a test holds them to it.

use std::borrow::Cow;

use memchr::memchr;

use crate::formats::text::last_line_end;

/// A quote that stays open for more bytes than this is an ordinary character.
const LONGEST_QUOTE: usize = 16 << 20;
/// Fewer dashes than this may be a cell that means missing.
const SHORTEST_RULE: usize = 3;

/// What a quote at the start of a field turns out to be.
enum Quote {
    Closed {
        /// The offset of the closing quote.
        close: usize,
        /// The offset of the delimiter or line end that follows it.
        field_end: usize,
        has_doubled_quotes: bool,
    },
    Stray,
    /// The text ends before it is clear.
    Open,
}

fn classify_quote(text: &[u8], open: usize, delimiter: u8) -> Quote {
    let mut close = open + 1;
    let mut has_doubled_quotes = false;
    loop {
        let Some(distance) = memchr(b'"', &text[close..]) else { return Quote::Open };
        close += distance;
        if text.get(close + 1) != Some(&b'"') {
            break;
        }
        close += 2;
        has_doubled_quotes = true;
    }
    let field_end = close + 1 + if delimiter == b' ' { 0 } else { count_spaces(&text[close + 1..]) };
    let inside = &text[open..close];
    // Tab-separated text is seldom quoted at all, so quotes around whole rows are two strays.
    let spans_rows = || delimiter == b'\t' && inside.contains(&b'\t') && inside.contains(&b'\n');
    let is_closed = text.get(field_end).is_none_or(|&next| ends_field(next, delimiter));
    if is_closed && inside.len() <= LONGEST_QUOTE && !spans_rows() {
        Quote::Closed { close, field_end, has_doubled_quotes }
    } else {
        Quote::Stray
    }
}

#[inline(always)]
fn ends_field(byte: u8, delimiter: u8) -> bool {
    matches!(byte, b'\n' | b'\r') || byte == delimiter
}

#[inline(always)]
fn count_spaces(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| byte == b' ').count()
}

/// The offset at which the last whole record ends, in text that starts with a record and may go on.
pub fn last_record_end(text: &[u8], delimiter: u8) -> Option<usize> {
    let mut from = 0;
    let mut end = None;
    while let Some(open) = memchr(b'"', &text[from..]).map(|distance| from + distance) {
        end = memchr::memrchr2(b'\n', b'\r', &text[from..open]).map(|distance| from + distance + 1).or(end);
        let before = text[..open].iter().rev().find(|&&byte| byte != b' ' || delimiter == b' ');
        from = open + 1;
        if before.is_none_or(|&byte| ends_field(byte, delimiter)) {
            match classify_quote(text, open, delimiter) {
                Quote::Closed { field_end, .. } if field_end < text.len() => from = field_end,
                Quote::Stray => {}
                _ if text.len() - open > LONGEST_QUOTE => {}
                _ => return end,
            }
        }
    }
    last_line_end(&text[from..]).map(|distance| from + distance).or(end)
}

/// Whether a record holds no data: its fields are empty, or rule off a header, or fence a table pasted from Markdown.
#[inline(always)]
pub fn is_blank(fields: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    // Old DOS programs end a file with Ctrl-Z.
    let is_empty = |field: &str| field.chars().all(|c| c.is_whitespace() || c == '\u{1a}');
    let is_rule = |field: &str| {
        field.len() >= SHORTEST_RULE && field.bytes().all(|byte| matches!(byte, b'-' | b'=' | b'+' | b' '))
    };
    let holds_nothing = |field: &str| is_empty(field) || field.starts_with("```") || is_rule(field);
    fields.into_iter().all(|field| holds_nothing(field.as_ref()))
}

/// Reads text that holds whole records.
pub struct Scanner<'a> {
    text: &'a str,
    /// The offset of the next byte to read.
    pub offset: usize,
    delimiter: u8,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        Self { text, offset: 0, delimiter }
    }

    /// Replaces `fields` with the next record's, and returns how many it has.
    /// Beyond the first `max_fields`, only one is kept, and only if it is not empty.
    #[inline(always)]
    pub fn record(&mut self, fields: &mut Vec<Cow<'a, str>>, max_fields: usize) -> Option<usize> {
        let bytes = self.text.as_bytes();
        fields.clear();
        if self.offset >= bytes.len() {
            return None;
        }
        let mut count = 0;
        loop {
            let field = self.field();
            count += 1;
            if count <= max_fields || (fields.len() == max_fields && !field.trim().is_empty()) {
                fields.push(field);
            }
            // A run of spaces is one delimiter, and at the end of a line it is none.
            if self.delimiter == b' ' {
                self.offset += count_spaces(&bytes[self.offset..]).saturating_sub(1);
                self.offset += usize::from(matches!(bytes[self.offset..], [b' '] | [b' ', b'\n' | b'\r', ..]));
            }
            self.offset += 1;
            match bytes.get(self.offset - 1) {
                Some(b'\r') => self.offset += usize::from(bytes.get(self.offset) == Some(&b'\n')),
                Some(b'\n') | None => {}
                Some(_) => continue,
            }
            return Some(count);
        }
    }

    /// Reads one field, and leaves `offset` on the delimiter or line end after it.
    #[inline(always)]
    fn field(&mut self) -> Cow<'a, str> {
        let bytes = self.text.as_bytes();
        let mut start = self.offset;
        if let Some(b'"' | b' ') = bytes.get(start) {
            let open = start + count_spaces(&bytes[start..]);
            if bytes.get(open) == Some(&b'"')
                && let Quote::Closed { close, field_end, has_doubled_quotes } =
                    classify_quote(bytes, open, self.delimiter)
            {
                self.offset = field_end;
                let inside = &self.text[open + 1..close];
                return if has_doubled_quotes { inside.replace("\"\"", "\"").into() } else { inside.into() };
            }
            if self.delimiter == b' ' {
                start = open;
            }
        }
        self.offset = unquoted_field_end(bytes, start, self.delimiter);
        self.text[start..self.offset].into()
    }
}

/// Looks at eight bytes at a time, since most fields are too short for `memchr` to pay.
#[inline(always)]
fn unquoted_field_end(bytes: &[u8], mut offset: usize, delimiter: u8) -> usize {
    /// Each byte of this word is 1.
    const ONES: u64 = u64::MAX / 255;
    while let Some(word) = bytes[offset..].first_chunk() {
        let word = u64::from_le_bytes(*word);
        // This sets the top bit of the first byte that equals `byte`, and of no earlier one.
        let matches = |byte: u8| {
            let differences = word ^ (ONES * u64::from(byte));
            differences.wrapping_sub(ONES) & !differences
        };
        let found = (matches(delimiter) | matches(b'\n') | matches(b'\r')) & (ONES << 7);
        if found != 0 {
            return offset + found.trailing_zeros() as usize / 8;
        }
        offset += 8;
    }
    offset + bytes[offset..].iter().take_while(|&&byte| !ends_field(byte, delimiter)).count()
}
