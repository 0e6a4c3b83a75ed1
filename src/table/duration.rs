//! Durations and times of day as people write them: `1:02:03`, `2:05 PM`, `3 days 01:00:00`, `1h 30m` or `PT90M`.
//! Both are quantities, which are measured in seconds.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What the two parts of a cell such as `12:30` count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClockUnits {
    #[default]
    HoursMinutes,
    MinutesSeconds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Duration {
    /// A count of one unit, such as `90 seconds`. Typed formats spell their durations this way.
    Count { count: f64, unit_seconds: f64 },
    /// Two parts, such as `12:30`, as a count of the smaller unit. Only the whole column can tell which unit that is.
    TwoParts(f64),
    /// Any other form, in seconds.
    Seconds(f64),
}

/// Each unit's names, and how many seconds it has.
const UNITS: [(&[&str], f64); 8] = [
    (&["nanosecond", "ns"], 1e-9),
    (&["microsecond", "us"], 1e-6),
    (&["millisecond", "ms"], 1e-3),
    (&["second", "sec", "s"], 1.0),
    (&["minute", "min", "m"], 60.0),
    (&["hour", "hr", "h"], 3600.0),
    (&["day", "d"], 86_400.0),
    (&["week", "w"], 604_800.0),
];

impl Duration {
    /// `text` must be trimmed.
    pub fn parse(text: &str) -> Option<Self> {
        let starts_well = text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '-' | 'P'));
        if !starts_well || text.len() > 48 || !text.is_ascii() {
            return None;
        }
        let is_iso = text.starts_with('P');
        let mut rest = text.trim_start_matches('P').trim_start_matches('T');
        let mut counts = Vec::new();
        while let Some((count, unit, after)) = count_of_unit(rest) {
            // In ISO 8601 an M before the T is a month, which has no fixed length.
            let is_month = is_iso && unit == "M" && !text[..text.len() - after.len()].contains('T');
            counts.push((count, unit_seconds(unit).filter(|_| !is_month)?, unit.len()));
            rest = after.trim_start_matches([' ', ',', '+', 'T']);
        }
        let counted: f64 = counts.iter().map(|(count, unit_seconds, _)| count * unit_seconds).sum();
        match (&counts[..], rest) {
            _ if !counted.is_finite() => None,
            ([], _) if !is_iso => clock(rest),
            ([], _) => None,
            // One letter alone may be anything, as in `5m` or `1990s`.
            ([(_, _, 1)], "") if !is_iso => None,
            (&[(count, unit_seconds, _)], "") => Some(Self::Count { count, unit_seconds }),
            (_, "") => Some(Self::Seconds(counted)),
            _ => Some(Self::Seconds(counted + clock(rest)?.seconds(ClockUnits::HoursMinutes))),
        }
    }

    pub fn seconds(self, units: ClockUnits) -> f64 {
        match (self, units) {
            // Dividing by a whole number is exact where multiplying by its inverse is not, so all units agree.
            (Self::Count { count, unit_seconds }, _) if unit_seconds < 1.0 => count / unit_seconds.recip().round(),
            (Self::Count { count, unit_seconds }, _) => count * unit_seconds,
            (Self::TwoParts(minutes), ClockUnits::HoursMinutes) => 60.0 * minutes,
            (Self::TwoParts(seconds), ClockUnits::MinutesSeconds) | (Self::Seconds(seconds), _) => seconds,
        }
    }

    /// The number that stands before the unit, if there is just one.
    pub fn count(self) -> Option<f64> {
        if let Self::Count { count, .. } = self { Some(count) } else { None }
    }
}

/// Splits a number and the word after it from the start of `text`.
fn count_of_unit(text: &str) -> Option<(f64, &str, &str)> {
    let (count, length) = fast_float2::parse_partial::<f64, _>(text).ok().filter(|(count, _)| count.is_finite())?;
    let rest = text[length..].trim_start();
    let letters = rest.bytes().take_while(u8::is_ascii_alphabetic).count();
    let (unit, rest) = rest.split_at(if rest.starts_with("DT") { 1 } else { letters });
    (!unit.is_empty()).then_some((count, unit, rest))
}

fn unit_seconds(word: &str) -> Option<f64> {
    let singular = word.strip_suffix(['s', 'S']).filter(|singular| singular.len() > 1).unwrap_or(word);
    let is_named = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(singular));
    UNITS.iter().find(|(names, _)| is_named(names)).map(|&(_, seconds)| seconds)
}

/// Reads two or three parts between colons, perhaps with a minus before them or AM or PM after them.
fn clock(text: &str) -> Option<Duration> {
    let (sign, text) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
    let (digits, suffix) = text.split_at(text.find(|c: char| c == ' ' || c.is_alphabetic()).unwrap_or(text.len()));
    let mut parts = digits.split(':');
    let first = f64::from(parts.next()?.parse::<u32>().ok()?);
    let sixtieths = |part: &str| {
        let has_two_digits = part.find('.').unwrap_or(part.len()) == 2;
        part.parse::<f64>().ok().filter(|value| has_two_digits && (0.0..60.0).contains(value))
    };
    let second = sixtieths(parts.next()?)?;
    let third = match (parts.next(), parts.next()) {
        (Some(part), None) => Some(sixtieths(part)?),
        (None, _) => None,
        _ => return None,
    };
    let hours = match (suffix.trim().to_ascii_lowercase().as_str(), third) {
        ("am", _) if first <= 12.0 => first % 12.0,
        ("pm", _) if first <= 12.0 => first % 12.0 + 12.0,
        // Only seconds have fractions, as in a lap time of 1:23.456.
        ("", None) if digits.contains('.') => return Some(Duration::Seconds(sign * (60.0 * first + second))),
        ("", None) => return Some(Duration::TwoParts(sign * (60.0 * first + second))),
        ("" | "z", _) => first,
        _ => return None,
    };
    Some(Duration::Seconds(sign * (3600.0 * hours + 60.0 * second + third.unwrap_or(0.0))))
}

/// The largest cells of each form in a column, which show what its two-part cells count.
#[derive(Clone, Copy, Default)]
pub(super) struct ClockEvidence {
    largest_two_parts: f64,
    largest_seconds: f64,
}

impl ClockEvidence {
    pub fn observe(&mut self, duration: Duration) {
        match duration {
            Duration::TwoParts(value) => self.largest_two_parts = self.largest_two_parts.max(value),
            Duration::Seconds(value) => self.largest_seconds = self.largest_seconds.max(value),
            Duration::Count { .. } => {}
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.observe(Duration::TwoParts(other.largest_two_parts));
        self.observe(Duration::Seconds(other.largest_seconds));
    }

    /// Players and stopwatches write `59:30` and then `1:02:03`, where times of day would run past ten hours.
    pub fn units(self) -> ClockUnits {
        let mixes_forms = self.largest_two_parts > 0.0 && self.largest_seconds > 0.0;
        let exceeds_a_day = self.largest_two_parts > 24.0 * 60.0;
        let is_stopwatch = self.largest_two_parts < 3600.0 && (exceeds_a_day || self.largest_seconds < 10.0 * 3600.0);
        if mixes_forms && is_stopwatch { ClockUnits::MinutesSeconds } else { ClockUnits::HoursMinutes }
    }
}
