//! Numbers as people write them.

use std::hint::select_unpredictable;

use arrow_array::{Array, StringArray};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use utoipa::ToSchema;

use crate::memory;

/// Each byte of this word is 1.
const ONES: u64 = u64::MAX / 255;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Decimal {
    #[default]
    #[serde(rename = ".", alias = "point", alias = "dot")]
    Point,
    #[serde(rename = ",", alias = "comma")]
    Comma,
}

/// What a text means under each decimal mark. `1,234` means something under both.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interpretations {
    pub point: Option<f64>,
    pub comma: Option<f64>,
}

impl Interpretations {
    /// `preferred` matters only if the text means something under both marks.
    pub fn under(self, preferred: Decimal) -> Option<f64> {
        match preferred {
            Decimal::Point => self.point.or(self.comma),
            Decimal::Comma => self.comma.or(self.point),
        }
    }
}

/// A number of the commonest form: at most 15 digits, perhaps a minus and a point.
pub struct Plain {
    pub value: f64,
    pub whole_digits: usize,
    pub fraction_digits: usize,
    pub leading_zero: bool,
    /// Whether printing the value gives the text back.
    pub canonical: bool,
}

/// On short cells this takes a little over half the time of `fast_float2`, and also gives what typing a column needs.
#[inline(always)]
pub fn plain(text: &str) -> Option<Plain> {
    const POWERS: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let negative = text.starts_with('-');
    let digits = &text.as_bytes()[usize::from(negative)..];
    if digits.len() > 15 {
        return None;
    }
    let (mantissa, point) = if (1..=8).contains(&digits.len()) { short_digits(digits)? } else { long_digits(digits)? };
    if point == 0 || point + 1 == digits.len() {
        return None;
    }
    let fraction_digits = digits.len().saturating_sub(point + 1);
    // Both operands are exact, so the quotient is correctly rounded.
    let size = mantissa as f64 / POWERS[fraction_digits];
    let leading_zero = digits[0] == b'0';
    let padded = (leading_zero & (point > 1)) | ((fraction_digits > 0) & (digits[digits.len() - 1] == b'0'));
    Some(Plain {
        value: f64::from_bits(size.to_bits() | u64::from(negative) << 63),
        whole_digits: point,
        fraction_digits,
        leading_zero,
        canonical: !padded,
    })
}

/// Returns the digits as one number, and the index of the point, which is the length if there is none.
fn long_digits(digits: &[u8]) -> Option<(i64, usize)> {
    let point = digits.iter().position(|&byte| byte == b'.').unwrap_or(digits.len());
    let add = |sum: i64, &byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + i64::from(byte - b'0'));
    Some((digits[..point].iter().chain(digits.get(point + 1..).unwrap_or_default()).try_fold(0, add)?, point))
}

/// Does what `long_digits` does for one to eight bytes, all at once, since a loop would mispredict its end on almost every cell.
#[inline(always)]
fn short_digits(digits: &[u8]) -> Option<(i64, usize)> {
    let length = digits.len();
    let word = match (digits.first_chunk(), digits.last_chunk()) {
        (Some(&first), Some(&last)) => {
            u64::from(u32::from_le_bytes(first)) | u64::from(u32::from_le_bytes(last)) << (8 * (length - 4))
        }
        _ => [0, length / 2, length - 1].iter().fold(0, |word, &at| word | u64::from(digits[at]) << (8 * at)),
    };
    let points = word ^ (ONES * u64::from(b'.'));
    let first_point = points.wrapping_sub(ONES) & !points & (ONES << 7);
    let before = ((first_point & first_point.wrapping_neg()) >> 7).wrapping_sub(1);
    let count = length - usize::from(first_point != 0);
    let value = digits_value((word & before) | (word >> 8 & !before), count)?;
    Some((value as i64, length.min(first_point.trailing_zeros() as usize / 8)))
}

/// The number that the first `count` bytes of a little-endian word spell, if they are all digits. No bytes spell 0.
#[inline(always)]
fn digits_value(word: u64, count: usize) -> Option<u64> {
    // This leaves the value of each digit in a byte, with the last digit in the top one.
    let unused_bits = 8 * (8 - count);
    let values = (word ^ (ONES * u64::from(b'0'))) << (unused_bits / 2) << (unused_bits / 2);
    if (values | values.wrapping_add(ONES * 0x76)) & (ONES << 7) != 0 {
        return None;
    }
    let pairs = (values * 10 + (values >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours & 0xffff) * 10_000 + (fours >> 32))
}

/// Reads a column of counts, whose cells are empty or have up to eight digits and no leading zero. An empty cell is NaN.
/// It has no branch that the data could make the processor mispredict.
pub(super) fn counts(cells: &StringArray) -> Option<Vec<f64>> {
    let bytes = Some(cells.value_data()).filter(|_| cells.null_count() == 0)?;
    let mut values = vec![0.0; cells.len()];
    for (value, span) in values.iter_mut().zip(cells.value_offsets().windows(2)) {
        let (text, length) = (&bytes[span[0] as usize..], (span[1] - span[0]) as usize);
        let word =
            text.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| text.get(at).copied().unwrap_or(0)));
        if (length > word.len()) | ((length > 1) & (word[0] == b'0')) {
            return None;
        }
        let count = digits_value(u64::from_le_bytes(word), length)? as i64 as f64;
        *value = f64::from_bits(select_unpredictable(length == 0, f64::NAN.to_bits(), count.to_bits()));
    }
    Some(values)
}

impl Plain {
    /// Whether the point could be a thousands separator.
    #[inline(always)]
    pub fn could_be_grouped(&self) -> bool {
        (self.fraction_digits == 3) & (self.whole_digits <= 3) & !self.leading_zero
    }
}

const CURRENCY_SIGNS: [char; 12] = ['$', '€', '£', '¥', '₹', '₩', '₽', '₺', '₪', '₫', '฿', '￥'];
const CURRENCY_NAMES: [&str; 19] = [
    "US$", "R$", "A$", "C$", "USD", "EUR", "GBP", "CHF", "JPY", "CAD", "AUD", "INR", "CNY", "SEK", "NOK", "DKK", "PLN",
    "zł", "kr",
];

/// Reads trimmed text: with thousands separators, a currency, a percent sign, or an accountant's minus.
pub fn interpret(text: &str) -> Interpretations {
    if !text.is_ascii() && text.contains(|c| ('０'..='９').contains(&c)) {
        return interpret(&text.nfkc().collect::<String>());
    }
    let is_word = || text.bytes().filter(u8::is_ascii_alphabetic).nth(3).is_some() || is_code(text);
    if text.len() > 400 || !text.bytes().take(12).any(|byte| byte.is_ascii_digit()) || is_word() {
        return Interpretations::default();
    }
    let grouped =
        |text: &str| (text.len() <= 8).then(|| in_notation(text.trim_start_matches(['-', '+']), ',', 0)).flatten();
    if let Ok(value) = fast_float2::parse::<f64, _>(text) {
        let point = Some(value).filter(|value| value.is_finite());
        return Interpretations {
            point,
            comma: if text.contains('.') { grouped(text).map(|size| size.copysign(value)) } else { point },
        };
    }
    let (mut core, mut sign, mut exponent) = (text, None, 0);
    loop {
        let without_currency = || {
            let named = || {
                CURRENCY_NAMES.iter().find_map(|name| {
                    core.strip_prefix(name)
                        .filter(|rest| name.ends_with('$') || rest.starts_with(' '))
                        .or(core.strip_suffix(name))
                })
            };
            core.strip_prefix(CURRENCY_SIGNS).or(core.strip_suffix(CURRENCY_SIGNS)).or_else(named)
        };
        let without_minus = || {
            core.strip_prefix(['-', '−', '–'])
                .or(core.strip_suffix('-'))
                .or_else(|| core.strip_prefix('(')?.strip_suffix(')'))
        };
        core = if let Some(rest) = without_minus().filter(|_| sign.is_none()) {
            sign = Some(-1.0);
            rest
        } else if let Some(rest) = core.strip_prefix('+').filter(|_| sign.is_none()) {
            sign = Some(1.0);
            rest
        } else if let Some(rest) = core.strip_suffix('%').filter(|_| exponent == 0) {
            exponent = -2;
            rest
        } else if let Some(rest) = without_currency() {
            rest
        } else {
            break;
        }
        .trim();
    }
    let read = |mark| in_notation(core, mark, exponent).map(|size| size * sign.unwrap_or(1.0));
    Interpretations { point: read('.'), comma: read(',') }
}

/// Whether it is a letter and then letters and digits, which no currency's name makes a number of.
fn is_code(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// An unsigned number whose decimal mark is `mark`, times a power of ten.
fn in_notation(text: &str, mark: char, shift: i32) -> Option<f64> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?.into()),
        None => (text, 0),
    };
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let is_grouped = || {
        let separator =
            whole.chars().find(|c| matches!(c, '.' | ',' | ' ' | '\u{a0}' | '\u{202f}' | '\u{2009}' | '\'' | '’'))?;
        let (first, rest) = whole.split_once(separator)?;
        let (middle, last) = rest.rsplit_once(separator).unwrap_or(("000", rest));
        // India groups by two above the first thousand.
        let sized = |size| middle.split(separator).all(|group| group.len() == size && is_digits(group));
        let starts_well = (1..=3).contains(&first.len()) && !first.starts_with('0') && is_digits(first);
        Some(starts_well && last.len() == 3 && is_digits(last) && (sized(3) || (separator == ',' && sized(2))))
    };
    if !is_digits(fraction) || whole.len() + fraction.len() == 0 || !(is_digits(whole) || is_grouped()?) {
        return None;
    }
    let mut digits = String::with_capacity(text.len() + 8);
    digits.extend(whole.chars().filter(char::is_ascii_digit));
    digits.extend([fraction, "e", itoa::Buffer::new().format(exponent + shift - fraction.len() as i32)]);
    fast_float2::parse::<f64, _>(digits).ok().filter(|value| value.is_finite())
}

/// The shortest text that reads back as `value`, with no fraction if it is whole.
pub fn spell(value: f64) -> String {
    if value == 0.0 || (1e-15..1e16).contains(&value.abs()) { format!("{value}") } else { format!("{value:e}") }
}

/// A list of numbers that was saved as text: `[0.1, 0.2]`, `{0.1,0.2}` or `0.1 0.2`.
pub fn vector(text: &str) -> Option<Vec<f32>> {
    let items = text.split(['[', ']', '{', '}', ',', ' ', '\n']).filter(|item| !item.is_empty());
    let mut vector = Vec::new();
    for item in items {
        memory::push(&mut vector, fast_float2::parse(item).ok()?);
    }
    (!vector.is_empty()).then_some(vector)
}
