//! Dates and times as people write them, as seconds since 1970 in UTC. A time with no zone is taken as UTC.

use chrono::{DateTime, NaiveDate};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The order of day, month and year in a date such as 03/04/25.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

/// What a text means under each order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interpretations {
    pub dmy: Option<f64>,
    pub mdy: Option<f64>,
    /// This is set only for a two-digit year, and is used only when the order says so.
    pub ymd: Option<f64>,
}

impl Interpretations {
    pub fn is_ambiguous(self) -> bool {
        self.dmy.zip(self.mdy).is_some_and(|(dmy, mdy)| dmy != mdy)
    }

    /// `preferred` matters only if the text is ambiguous. Without it, an ambiguous text gives nothing.
    pub fn under(self, preferred: Option<DateOrder>) -> Option<f64> {
        match preferred {
            Some(DateOrder::Dmy) => self.dmy.or(self.mdy),
            Some(DateOrder::Mdy) => self.mdy.or(self.dmy),
            Some(DateOrder::Ymd) if self.ymd.is_some() => self.ymd,
            _ => self.dmy.or(self.mdy).filter(|_| !self.is_ambiguous()),
        }
    }
}

/// The days from a spreadsheet's day 0 to 1970.
pub const SPREADSHEET_DAYS: f64 = 25_569.0;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub fn interpret(text: &str) -> Interpretations {
    let could_be =
        (6..=48).contains(&text.len()) && text.is_ascii() && text.bytes().filter(u8::is_ascii_digit).nth(1).is_some();
    could_be.then(|| read(text)).flatten().unwrap_or_default()
}

/// A run of digits: its value and its length.
#[derive(Clone, Copy, Default)]
struct Digits(u32, usize);

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn take(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.bytes().take_while(wanted).count());
        self.0 = rest;
        taken
    }

    fn digits(&mut self) -> Option<Digits> {
        let digits = self.take(u8::is_ascii_digit);
        Some(Digits(digits.parse().ok()?, digits.len()))
    }

    fn skip(&mut self, expected: &str) -> bool {
        let found = self.0.get(..expected.len()).is_some_and(|start| start.eq_ignore_ascii_case(expected));
        self.0 = &self.0[if found { expected.len() } else { 0 }..];
        found
    }

    /// Reads what follows the hour and its colon, as seconds from midnight UTC.
    fn clock(&mut self, mut hour: u32) -> Option<f64> {
        let minute = self.digits().filter(|minute| minute.0 < 60 && minute.1 == 2)?.0;
        let second =
            if self.skip(":") { self.take(|&byte| byte.is_ascii_digit() || byte == b'.').parse().ok()? } else { 0.0 };
        self.skip(" ");
        if let Some(half) = ["am", "pm"].iter().position(|half| self.skip(half)) {
            hour = hour % 12 + 12 * half as u32;
            self.skip(" ");
        }
        let _ = self.skip("z") || self.skip("utc") || self.skip("gmt");
        let mut offset = 0.0;
        if let Some(west) = ["+", "-"].iter().position(|sign| self.skip(sign)) {
            let minutes = match self.digits()? {
                Digits(both, 4) => both / 100 * 60 + both % 100,
                Digits(hours, ..=2) => hours * 60 + if self.skip(":") { self.digits()?.0.min(59) } else { 0 },
                _ => return None,
            };
            offset = f64::from(minutes) * if west == 1 { -60.0 } else { 60.0 };
        }
        (hour <= 24 && second < 61.0).then(|| f64::from(hour * 3600 + minute * 60) + second - offset)
    }
}

fn read(text: &str) -> Option<Interpretations> {
    let mut cursor = Cursor(text);
    let (mut parts, mut count, mut month, mut clock, mut separator) = ([Digits::default(); 3], 0, None, None, None);
    while let Some(next) = cursor.0.bytes().next() {
        if next.is_ascii_digit() {
            let digits = cursor.digits()?;
            if cursor.skip(":") {
                clock = Some(cursor.clock(digits.0).filter(|_| clock.is_none())?);
            } else {
                *parts.get_mut(count)? = digits;
                count += 1;
                let _ = ["st", "nd", "rd", "th"].iter().any(|suffix| cursor.skip(suffix));
            }
        } else if next.is_ascii_alphabetic() {
            let word = cursor.take(u8::is_ascii_alphabetic);
            let begins = |name: &&str| {
                word.len() >= 3 && name.as_bytes()[0] == word.as_bytes()[0] | 0x20 && Cursor(name).skip(word)
            };
            if let Some(found) = MONTHS.iter().position(begins).filter(|_| month.is_none()) {
                month = Some(found as u32 + 1);
            } else if !(WEEKDAYS.iter().any(begins) || (count > 0 && matches!(word, "T" | "at" | "of"))) {
                return None;
            }
        } else {
            separator = separator.or(Some(next));
            cursor.0 = cursor.0.strip_prefix([' ', '-', '/', '.', ','])?;
        }
    }
    let at = |Digits(year, length): Digits, month: u32, day: u32| {
        let year = match length {
            2 => year + if year < 69 { 2000 } else { 1900 },
            4 if (1000..3000).contains(&year) || year == 9999 => year,
            _ => return None,
        };
        let midnight = NaiveDate::from_ymd_opt(year as i32, month, day)?.and_hms_opt(0, 0, 0)?;
        Some(midnight.and_utc().timestamp() as f64 + clock.unwrap_or(0.0))
    };
    let certain = match (month, &parts[..count], separator) {
        (Some(month), &[year @ Digits(_, 4), day] | &[day, year], _) => at(year, month, day.0),
        (Some(month), &[year @ Digits(_, 4)], _) => at(year, month, 1),
        (None, &[year @ Digits(_, 4), month, day], Some(b'-' | b'/' | b'.')) => at(year, month.0, day.0),
        (None, &[year @ Digits(1900..=2100, 4), Digits(month, 2)], Some(b'-' | b'/')) => at(year, month, 1),
        // With dots the day comes first wherever they are used, and short parts are a version number.
        (None, &[day, month, year], Some(b'.')) if year.1 == 4 || day.1 + month.1 == 4 => at(year, month.0, day.0),
        (None, &[a, b, c], Some(b'-' | b'/')) => {
            let ymd = at(a, b.0, c.0).filter(|_| c.1 <= 2);
            return Some(Interpretations { dmy: at(c, b.0, a.0), mdy: at(c, a.0, b.0), ymd });
        }
        _ => None,
    };
    Some(Interpretations { dmy: certain, mdy: certain, ymd: None })
}

/// Reads a number in a column of times by its size: a year, a spreadsheet's count of days, a day such as 20250403,
/// or seconds since 1970, or thousandths of them and so on.
pub fn from_number(number: f64) -> f64 {
    let digits = if (1000.0..3000.0).contains(&number) { number * 10_000.0 + 101.0 } else { number } as u32;
    let day = NaiveDate::from_ymd_opt(digits as i32 / 10_000, digits / 100 % 100, digits % 100);
    match day.filter(|_| number.fract() == 0.0 && (10_000_101..=30_000_000).contains(&digits)) {
        Some(day) => day.and_time(chrono::NaiveTime::MIN).and_utc().timestamp() as f64,
        None if (3000.0..100_000.0).contains(&number) => ((number - SPREADSHEET_DAYS) * 86_400.0).round(),
        None => [1.0, 1e3, 1e6]
            .into_iter()
            .map(|unit| number / unit)
            .find(|seconds| seconds.abs() < 3e10)
            .unwrap_or(number / 1e9),
    }
}

/// Writes a time as RFC 3339 does.
pub fn spell(seconds: f64) -> String {
    let time = DateTime::from_timestamp_millis((seconds * 1e3).round() as i64).unwrap_or_default();
    time.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true)
}
