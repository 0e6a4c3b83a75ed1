//! Element-wise work on vectors as long as a model's weights. Sums are in `f64` and in a fixed order.

use rayon::prelude::*;

use super::vectorised;

/// A chunk of this length is worth handing to another thread.
const CHUNK: usize = 1 << 15;
/// This many running sums fill two of the widest registers, so that no addition waits for the one before.
const LANES: usize = 16;

/// As [`sum`], on the calling thread.
#[inline(always)]
pub fn sum_chunk(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f64) -> f64 {
    let (a_full, a_rest) = a.as_chunks::<LANES>();
    let (b_full, b_rest) = b.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for (a, b) in a_full.iter().zip(b_full) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum();
    lanes.iter().sum::<f64>() + rest
}

/// `Σ term(aᵢ, bᵢ)`.
pub fn sum(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f64 + Sync) -> f64 {
    assert_eq!(a.len(), b.len());
    let chunk = |(a, b)| {
        vectorised(
            #[inline(always)]
            || sum_chunk(a, b, &term),
        )
    };
    if a.len() <= CHUNK {
        return chunk((a, b));
    }
    let sums: Vec<f64> = a.par_chunks(CHUNK).zip(b.par_chunks(CHUNK)).map(chunk).collect();
    sums.iter().sum()
}

/// `targetᵢ = value(targetᵢ, aᵢ, bᵢ)`.
pub fn combine(target: &mut [f32], a: &[f32], b: &[f32], value: impl Fn(f32, f32, f32) -> f32 + Sync) {
    assert!(target.len() == a.len() && a.len() == b.len());
    let chunk = |((target, a), b): ((&mut [f32], &[f32]), &[f32])| {
        vectorised(
            #[inline(always)]
            || {
                for ((target, &a), &b) in target.iter_mut().zip(a).zip(b) {
                    *target = value(*target, a, b);
                }
            },
        );
    };
    if target.len() <= CHUNK {
        return chunk(((target, a), b));
    }
    target.par_chunks_mut(CHUNK).zip(a.par_chunks(CHUNK)).zip(b.par_chunks(CHUNK)).for_each(chunk);
}

/// `targetᵢ = value(targetᵢ, aᵢ)`.
pub fn update(target: &mut [f32], a: &[f32], value: impl Fn(f32, f32) -> f32 + Sync) {
    combine(target, a, a, |target, a, _| value(target, a));
}

pub fn dot(a: &[f32], b: &[f32]) -> f64 {
    sum(a, b, |a, b| f64::from(a) * f64::from(b))
}

/// `target += factor · a`.
pub fn add_scaled(target: &mut [f32], factor: f64, a: &[f32]) {
    let factor = factor as f32;
    update(target, a, |target, a| target + factor * a);
}
