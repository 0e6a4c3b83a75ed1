//! One cell as a number, a time and a duration.
#![no_main]

use linclass::table::duration::{ClockUnits, Duration};
use linclass::table::number::{self, Decimal};
use linclass::table::time::{self, DateOrder};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(text) = str::from_utf8(input).map(str::trim) else { return };
    check_number(text);
    check_time(text);
    check_duration(text);
    number::vector(text);
});

fn check_number(text: &str) {
    let read = number::interpret(text);
    if let Some(plain) = number::plain(text) {
        assert_eq!(Ok(plain.value.to_bits()), text.parse().map(f64::to_bits));
        assert_eq!(Some(plain.value), read.point);
        assert_eq!(plain.canonical, number::spell(plain.value) == text);
    }
    for value in [read.point, read.comma].into_iter().flatten() {
        assert!(value.is_finite());
        assert_eq!(number::interpret(&number::spell(value)).under(Decimal::Point), Some(value));
        time::spell(time::from_number(value));
    }
}

fn check_time(text: &str) {
    /// Only the years from 1000 to 2999 are read, and a zone can take a time just outside them.
    const READABLE: std::ops::Range<f64> = -30_610_224_000.0..32_503_679_999.0;
    let read = time::interpret(text);
    for seconds in [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd].into_iter().filter_map(|by| read.under(Some(by))) {
        assert!(seconds.is_finite());
        let again = time::interpret(&time::spell(seconds)).under(None);
        assert!(!READABLE.contains(&seconds) || again.is_some_and(|again| (again - seconds).abs() < 1e-3));
    }
}

fn check_duration(text: &str) {
    let Some(duration) = Duration::parse(text) else { return };
    for units in [ClockUnits::HoursMinutes, ClockUnits::MinutesSeconds] {
        assert!(duration.seconds(units).is_finite(), "{duration:?}");
    }
}
