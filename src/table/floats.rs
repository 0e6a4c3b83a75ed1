//! Numbers, in the smallest form that gives every one of them back exactly. NaN is missing.

use std::ops::Range;

use arrow_buffer::ScalarBuffer;

use super::packed::Packed;
use crate::linalg::vectorised;

/// Numbers with more decimal places than this are not packed.
const MAX_PLACES: i32 = 9;
/// Adding this to a whole number from 0 up to itself leaves that number in the low bits.
const TWO_TO_52: f64 = (1u64 << 52) as f64;
/// Below this size, rounding a scaled number is sure to give the whole number that it stands for.
const MAX_SCALED: f64 = TWO_TO_52 / 4.0;
/// The decimal places are tried on this many numbers at a time, so that a wrong count is given up early.
const TRIED_VALUES: usize = 64;
/// A function's values are worked out ahead for this many codes, if there are several times as many rows.
const MEMOISED_CODES: usize = 256;
const MIN_MEMOISED_ROWS: usize = 3 * MEMOISED_CODES;
/// That pays only if nearly all codes are so small, which is judged from this many.
const PROBED_CODES: usize = 32;
const MAX_LARGE_PROBED_CODES: usize = 5;

#[derive(Clone)]
pub enum Floats {
    Double(ScalarBuffer<f64>),
    Single(ScalarBuffer<f32>),
    /// Counts, prices and times: each is `(base + code) / divisor`, and the code 0 is missing.
    Decimal {
        codes: Packed,
        base: f64,
        divisor: f64,
    },
}

#[inline(always)]
fn decimal(code: u32, base: f64, divisor: f64) -> f64 {
    if code == 0 { f64::NAN } else { (base + f64::from(code)) / divisor }
}

/// Whether `test` holds for every number that is not missing.
#[inline(always)]
fn all_present(values: &[f64], test: impl Fn(f64) -> bool) -> bool {
    values
        .chunks(TRIED_VALUES)
        .all(|values| values.iter().fold(true, |all, &value| all & (value.is_nan() | test(value))))
}

impl Floats {
    pub fn pack(values: Vec<f64>) -> Self {
        let packed = vectorised(
            #[inline(always)]
            || Self::as_decimals(&values).or_else(|| Self::as_singles(&values)),
        );
        packed.unwrap_or_else(|| Self::Double(values.into()))
    }

    #[inline(always)]
    fn as_decimals(values: &[f64]) -> Option<Self> {
        let mut divisor = 1.0;
        while !all_present(values, |value| (value * divisor).round_ties_even() / divisor == value) {
            divisor *= 10.0;
            if divisor > 10f64.powi(MAX_PLACES) {
                return None;
            }
        }
        let [low, high] = extremes(values).map(|value| (value * divisor).round_ties_even());
        if low.abs().max(high.abs()) > MAX_SCALED || high - low >= f64::from(u32::MAX) {
            return None;
        }
        let base = low - 1.0;
        let mut codes = vec![0; values.len()];
        for (code, &value) in codes.iter_mut().zip(values) {
            let offset = if value.is_nan() { 0.0 } else { (value * divisor).round_ties_even() - base };
            *code = (offset + TWO_TO_52).to_bits() as u32;
        }
        Some(Self::Decimal { codes: Packed::new(&codes), base, divisor })
    }

    #[inline(always)]
    fn as_singles(values: &[f64]) -> Option<Self> {
        all_present(values, |value| f64::from(value as f32) == value)
            .then(|| Self::Single(values.iter().map(|&value| value as f32).collect()))
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Double(values) => values.len(),
            Self::Single(values) => values.len(),
            Self::Decimal { codes, .. } => codes.rows(),
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> f64 {
        match self {
            Self::Double(values) => values[row],
            Self::Single(values) => values[row].into(),
            Self::Decimal { codes, base, divisor } => decimal(codes.get(row), *base, *divisor),
        }
    }

    /// The numbers of some rows. They are written to `buffer` unless they are held that way already.
    pub fn unpack<'b>(&'b self, rows: Range<usize>, buffer: &'b mut Vec<f64>) -> &'b [f64] {
        match self {
            Self::Double(values) => return &values[rows],
            Self::Single(values) => {
                buffer.clear();
                buffer.extend(values[rows].iter().map(|&value| f64::from(value)));
            }
            &Self::Decimal { ref codes, base, divisor } => {
                buffer.resize(rows.len(), 0.0);
                vectorised(
                    #[inline(always)]
                    || codes.zip(rows, buffer.iter_mut(), |value, code| *value = decimal(code, base, divisor)),
                );
            }
        }
        buffer
    }

    /// Calls `visit(slot, function(number))` for each of the `rows`, with the next of the `slots`.
    /// Most counts are small, so `function` is called only once for each of those.
    #[inline(always)]
    pub fn zip_map<S, T: Copy>(
        &self,
        rows: Range<usize>,
        slots: impl Iterator<Item = S>,
        function: impl Fn(f64) -> T,
        mut visit: impl FnMut(S, T),
    ) {
        match self {
            &Self::Decimal { ref codes, base, divisor } if has_mostly_small_codes(codes, &rows) => {
                let of_code = |code: u32| function(decimal(code, base, divisor));
                let known: [T; MEMOISED_CODES] = std::array::from_fn(|code| of_code(code as u32));
                codes.zip(
                    rows,
                    slots,
                    #[inline(always)]
                    |slot, code| {
                        visit(slot, if let Some(&result) = known.get(code as usize) { result } else { of_code(code) })
                    },
                );
            }
            _ => {
                for (slot, &value) in slots.zip(self.unpack(rows, &mut Vec::new())) {
                    visit(slot, function(value));
                }
            }
        }
    }

    pub(super) fn take(&self, rows: &[u32]) -> Self {
        match self {
            &Self::Decimal { ref codes, base, divisor } => Self::Decimal { codes: codes.take(rows), base, divisor },
            _ => Self::pack(rows.iter().map(|&row| self.get(row as usize)).collect()),
        }
    }
}

fn has_mostly_small_codes(codes: &Packed, rows: &Range<usize>) -> bool {
    let large = rows.clone().take(PROBED_CODES).filter(|&row| codes.get(row) as usize >= MEMOISED_CODES);
    rows.len() >= MIN_MEMOISED_ROWS && large.count() <= MAX_LARGE_PROBED_CODES
}

/// The least and the greatest number, or zeros if all are missing.
#[inline(always)]
fn extremes(values: &[f64]) -> [f64; 2] {
    const LANES: usize = 8;
    let (mut lows, mut highs) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
    let mut widen = |values: &[f64]| {
        for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(values) {
            *low = if value < *low { value } else { *low };
            *high = if value > *high { value } else { *high };
        }
    };
    let (whole, rest) = values.as_chunks::<LANES>();
    whole.iter().for_each(|values| widen(values));
    widen(rest);
    let (low, high) =
        (lows.into_iter().fold(f64::INFINITY, f64::min), highs.into_iter().fold(f64::NEG_INFINITY, f64::max));
    if low <= high { [low, high] } else { [0.0; 2] }
}
