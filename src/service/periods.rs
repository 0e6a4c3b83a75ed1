//! Hours, days, and the times that a request names. All are in UTC, as milliseconds since 1970.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Code, Result, quoted};
use crate::store::now_millis;
use crate::table::time;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Hour,
    Day,
}

impl Period {
    pub(super) const ALL: [Self; 2] = [Self::Hour, Self::Day];

    pub(super) const fn millis(self) -> i64 {
        match self {
            Self::Hour => 3_600_000,
            Self::Day => 86_400_000,
        }
    }

    pub(super) fn start_of(self, time: i64) -> i64 {
        time - time.rem_euclid(self.millis())
    }
}

/// Reads a parameter that is a time, or so many hours or days ago.
pub(super) fn parse_time(parameter: &str, text: Option<&str>) -> Result<Option<i64>> {
    let Some(text) = text else { return Ok(None) };
    let ago = |(unit, period): (char, Period)| {
        Some(now_millis() - i64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * period.millis())
    };
    // In a query, the plus sign of an offset that was not escaped has become a space.
    let with_plus =
        text.rsplit_once(' ').filter(|_| text.contains('T')).map(|(time, offset)| format!("{time}+{offset}"));
    let absolute = || {
        time::interpret(with_plus.as_deref().unwrap_or(text)).under(None).map(|seconds| (seconds * 1e3).round() as i64)
    };
    let time = [('h', Period::Hour), ('d', Period::Day)].into_iter().find_map(ago).or_else(absolute);
    time.map(Some).ok_or_else(|| {
        let forms = "a time such as 2027-03-01 or 2027-03-01T08:00:00Z, or an age such as 12h or 7d";
        Code::InvalidQuery.because(format!("`{parameter}` cannot be {}: it is {forms}", quoted(text)))
    })
}

pub(super) fn spell_time(time: i64) -> String {
    time::spell(time as f64 / 1e3)
}
