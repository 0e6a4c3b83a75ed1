//! The patterns of ARFF's dates, which are those of Java's `SimpleDateFormat`.

use chrono::format::{Item, Parsed, StrftimeItems};

use crate::error::{Code, Result, quoted};

/// An attribute that names no pattern has this one.
pub const DEFAULT_PATTERN: &str = "yyyy-MM-dd'T'HH:mm:ss";

pub struct DatePattern {
    pub pattern: String,
    items: Vec<Item<'static>>,
}

impl DatePattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let items = to_strftime(pattern).and_then(|format| StrftimeItems::new(&format).parse_to_owned().ok());
        let unsupported =
            || Code::InvalidFile.because(format!("the date pattern {} is not supported", quoted(pattern)));
        Ok(Self { pattern: pattern.to_owned(), items: items.ok_or_else(unsupported)? })
    }

    /// Reads a date as seconds since 1970. As in Java, what the pattern leaves out is taken from 1970-01-01T00:00.
    pub fn parse(&self, text: &str) -> Option<f64> {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, self.items.iter()).ok()?;
        // A setter fails and changes nothing if the text has given its field another value.
        if parsed.year_mod_100().is_none() {
            let _ = parsed.set_year(1970);
        }
        if parsed.ordinal().is_none() {
            let _ = parsed.set_month(1);
            let _ = parsed.set_day(1);
        }
        let _ = parsed.set_ampm(false);
        let _ = parsed.set_hour12(12);
        let _ = parsed.set_minute(0);
        let _ = parsed.set_offset(0);
        Some(parsed.to_datetime().ok()?.timestamp_millis() as f64 / 1e3)
    }
}

fn to_strftime(pattern: &str) -> Option<String> {
    let mut format = String::new();
    let mut is_quoted = false;
    let characters: Vec<char> = pattern.chars().collect();
    for run in characters.chunk_by(char::eq) {
        match run[0] {
            // Two quotes stand for one, and a single one starts or ends literal text.
            '\'' => {
                format += &"'".repeat(run.len() / 2);
                is_quoted ^= run.len() % 2 == 1;
            }
            '%' => format += &"%%".repeat(run.len()),
            letter if letter.is_ascii_alphabetic() && !is_quoted => format += specifier(letter, run.len())?,
            _ => format.extend(run),
        }
    }
    Some(format)
}

/// The `strftime` specifier for a letter that is repeated `count` times.
fn specifier(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        ('y', 2) => "%y",
        ('y', _) => "%Y",
        ('M', 1 | 2) => "%m",
        ('M', _) => "%B",
        ('d', _) => "%d",
        ('D', _) => "%j",
        ('E', _) => "%A",
        ('H', _) => "%H",
        ('h', _) => "%I",
        ('a', _) => "%p",
        ('m', _) => "%M",
        ('s', _) => "%S",
        ('S', 3) => "%3f",
        ('S', 6) => "%6f",
        ('Z' | 'X', _) => "%#z",
        _ => return None,
    })
}
