//! Arithmetic without branches or calls, so that loops over it vectorise.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use crate::memory;

/// ln 2 in two parts, the first short enough that its multiples are exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = -2.121_944_4e-4;

/// `eˣ` for `x ≤ 0`. It levels out at e⁻⁴⁰, which keeps later products clear of slow subnormals.
#[inline(always)]
pub fn exp_negative(x: f32) -> f32 {
    // Adding this rounds to a whole number and leaves it in the low bits.
    const ROUND: f32 = 12_582_912.0;
    let x = if x < -40.0 { -40.0 } else { x };
    let shifted = x * LOG2_E + ROUND;
    let power = shifted - ROUND;
    let r = x - power * LN_2_HIGH - power * LN_2_LOW;
    let series = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]
        .iter()
        .fold(1.0 / 5040.0, |sum, term| sum * r + term);
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// `ln(1 + x)` for `x ≥ 0`, accurate when `x` is tiny.
#[inline(always)]
pub fn ln_1p(x: f32) -> f32 {
    // 1 + x = 2^power · m with m near 1, and ln m = 2 atanh((m − 1) / (m + 1)).
    let bits = (1.0 + x).to_bits() as i32;
    let power = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let reduced = f32::from_bits(bits.wrapping_sub(power << 23) as u32) - 1.0;
    let excess = if power == 0 { x } else { reduced };
    let s = excess / (2.0 + excess);
    let series = [2.0 / 7.0, 0.4, 2.0 / 3.0, 2.0].iter().fold(2.0 / 9.0, |sum, term| sum * (s * s) + term);
    s * series + power as f32 * LN_2_LOW + power as f32 * LN_2_HIGH
}

/// Combines `values` eight at a time, which a plain fold over floats may not do.
#[inline(always)]
fn fold_lanes(values: &[f32], start: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let (whole, rest) = values.as_chunks::<8>();
    let rest = rest.iter().fold(start, |folded, &value| combine(folded, value));
    if whole.is_empty() {
        return rest;
    }
    let lanes =
        whole.iter().fold([start; 8], |lanes, chunk| std::array::from_fn(|lane| combine(lanes[lane], chunk[lane])));
    let half: [f32; 4] = std::array::from_fn(|lane| combine(lanes[lane], lanes[lane + 4]));
    combine(combine(combine(half[0], half[2]), combine(half[1], half[3])), rest)
}

#[inline(always)]
pub fn total(values: &[f32]) -> f32 {
    fold_lanes(values, 0.0, |a, b| a + b)
}

#[inline(always)]
pub fn largest(values: &[f32]) -> f32 {
    fold_lanes(values, f32::NEG_INFINITY, |a, b| if b > a { b } else { a })
}

/// Turns scores into probabilities, in full precision.
#[inline(always)]
pub fn softmax(scores: &mut [f64]) {
    if let [first, second] = scores {
        let odds = (-(*second - *first).abs()).exp();
        let (likely, unlikely) = (1.0 / (1.0 + odds), odds / (1.0 + odds));
        return (*first, *second) = if second > first { (unlikely, likely) } else { (likely, unlikely) };
    }
    let largest = scores.iter().fold(f64::NEG_INFINITY, |a, &b| a.max(b));
    scores.iter_mut().for_each(|score| *score = (*score - largest).exp());
    let total: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|power| *power /= total);
}

/// Rows of `width` values as columns, a band at a time so that both sides stay in the cache.
pub fn transposed(values: &[f32], width: usize) -> Vec<f32> {
    const BAND: usize = 32;
    let rows = values.len() / width;
    let mut columns = memory::filled(0.0, values.len());
    for (band, values) in values.chunks(BAND * width).enumerate() {
        for (column, out) in columns.chunks_exact_mut(rows).enumerate() {
            out[band * BAND..].iter_mut().zip(values.chunks_exact(width)).for_each(|(out, row)| *out = row[column]);
        }
    }
    columns
}

/// Adds one list of sums to another. Either may be empty, which stands for zeros.
pub fn accumulate(sums: &mut Vec<f64>, more: &[f64]) {
    sums.resize(sums.len().max(more.len()), 0.0);
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

/// The output of SplitMix64 for a counter, which passes for random. Stored profiles depend on it, so it must not change.
#[inline(always)]
pub fn mix(counter: u64) -> u64 {
    let bits = counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
