//! Splits text into records and fields.
//!
//! A quote opens a field only if another closes it properly. Otherwise it is an ordinary character,
//! so a stray one never swallows rows.

use std::borrow::Cow;

use memchr::memchr;

use crate::formats::text::last_line_end;

/// A quote that stays open for longer is an ordinary character.
const LONGEST_QUOTE: usize = 16 << 20;

enum Quote {
    /// The places of the closing quote and of the field's end, and whether it holds doubled quotes.
    Closed(usize, usize, bool),
    Stray,
    /// The text ends before it is clear.
    Open,
}

fn quote_at(text: &[u8], open: usize, delimiter: u8) -> Quote {
    let (mut close, mut doubled) = (open + 1, false);
    loop {
        let Some(next) = memchr(b'"', &text[close..]) else { return Quote::Open };
        close += next;
        if text.get(close + 1) != Some(&b'"') {
            break;
        }
        (close, doubled) = (close + 2, true);
    }
    let end = close + 1 + text[close + 1..].iter().take_while(|&&byte| byte == b' ' && delimiter != b' ').count();
    let inside = &text[open..close];
    // Tab-separated text is seldom quoted at all, so quotes around whole rows are two strays.
    let spans_rows = || delimiter == b'\t' && inside.contains(&b'\t') && inside.contains(&b'\n');
    let ends_field = text.get(end).is_none_or(|&next| matches!(next, b'\n' | b'\r') || next == delimiter);
    if ends_field && inside.len() <= LONGEST_QUOTE && !spans_rows() {
        Quote::Closed(close, end, doubled)
    } else {
        Quote::Stray
    }
}

/// Where the last whole record ends, in text that starts with a record and may go on.
pub fn last_record_end(text: &[u8], delimiter: u8) -> Option<usize> {
    let (mut from, mut end) = (0, None);
    while let Some(open) = memchr(b'"', &text[from..]).map(|at| from + at) {
        end = memchr::memrchr2(b'\n', b'\r', &text[from..open]).map(|at| from + at + 1).or(end);
        let before = text[..open].iter().rev().find(|&&byte| byte != b' ' || delimiter == b' ');
        from = open + 1;
        if before.is_none_or(|&byte| matches!(byte, b'\n' | b'\r') || byte == delimiter) {
            match quote_at(text, open, delimiter) {
                Quote::Closed(_, field_end, _) if field_end < text.len() => from = field_end,
                Quote::Stray => {}
                _ if text.len() - open > LONGEST_QUOTE => {}
                _ => return end,
            }
        }
    }
    last_line_end(&text[from..]).map(|at| from + at).or(end)
}

/// Reads text that holds whole records.
pub struct Scanner<'a> {
    text: &'a str,
    pub at: usize,
    delimiter: u8,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        Self { text, at: 0, delimiter }
    }

    /// Replaces `fields` with the next record's and returns how many it has.
    /// Beyond the first `most`, only one is kept, and only if it is not empty.
    #[inline(always)]
    pub fn record(&mut self, fields: &mut Vec<Cow<'a, str>>, most: usize) -> Option<usize> {
        let (bytes, mut count) = (self.text.as_bytes(), 0);
        fields.clear();
        if self.at >= bytes.len() {
            return None;
        }
        loop {
            let field = self.field();
            count += 1;
            if count <= most || (fields.len() == most && !field.trim().is_empty()) {
                fields.push(field);
            }
            if self.delimiter == b' ' {
                self.at += bytes[self.at..].iter().take_while(|&&byte| byte == b' ').count().saturating_sub(1);
                self.at += usize::from(matches!(bytes[self.at..], [b' '] | [b' ', b'\n' | b'\r', ..]));
            }
            self.at += 1;
            match bytes.get(self.at - 1) {
                Some(b'\r') => self.at += usize::from(bytes.get(self.at) == Some(&b'\n')),
                Some(b'\n') | None => {}
                Some(_) => continue,
            }
            return Some(count);
        }
    }

    /// Leaves `at` on the delimiter or line end.
    #[inline(always)]
    fn field(&mut self) -> Cow<'a, str> {
        let (bytes, mut start) = (self.text.as_bytes(), self.at);
        if let Some(b'"' | b' ') = bytes.get(start) {
            let open = start + bytes[start..].iter().take_while(|&&byte| byte == b' ').count();
            if bytes.get(open) == Some(&b'"')
                && let Quote::Closed(close, end, doubled) = quote_at(bytes, open, self.delimiter)
            {
                self.at = end;
                let inside = &self.text[open + 1..close];
                return if doubled { inside.replace("\"\"", "\"").into() } else { inside.into() };
            }
            if self.delimiter == b' ' {
                start = open;
            }
        }
        self.at = field_end(bytes, start, self.delimiter);
        self.text[start..self.at].into()
    }
}

/// Looks at eight bytes at a time, since most fields are too short for `memchr` to pay.
#[inline(always)]
fn field_end(bytes: &[u8], mut at: usize, delimiter: u8) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(word) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*word);
        let matches = |byte: u8| {
            let differences = word ^ (ONES * u64::from(byte));
            differences.wrapping_sub(ONES) & !differences
        };
        let found = (matches(delimiter) | matches(b'\n') | matches(b'\r')) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|&&byte| !matches!(byte, b'\n' | b'\r') && byte != delimiter).count()
}
