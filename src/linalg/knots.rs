//! A block of piecewise-linear curves. A number lies between two knots and gives each a share of 1, so a cell is held
//! as one fixed-point position among its column's knots. That is a quarter of the bytes that sparse rows would take.

use super::chunked::Chunked;
use super::sparse::{RowBuffer, SparseRows};
use super::values::Values;

/// A share gets at most this many bits, which is all that an `f32` can show.
const MAX_SHARE_BITS: u32 = 24;

/// How positions are written: the lower knot in the high bits, and then the upper knot's share.
#[derive(Clone, Copy)]
pub struct KnotFormat {
    /// A share has one bit more than this, so that it can be exactly 1.
    fraction_bits: u32,
}

impl KnotFormat {
    /// Stands for a cell that sets no feature.
    pub const NONE: u32 = u32::MAX;

    /// For columns that have at most so many knots.
    pub fn new(knots: usize) -> Self {
        Self { fraction_bits: ((knots as u32).leading_zeros() - 1).min(MAX_SHARE_BITS) }
    }

    /// The position of a number that gives `share` to the knot after the `lower` one.
    #[inline(always)]
    pub fn position(self, lower: usize, share: f64) -> u32 {
        (lower as u32) << (self.fraction_bits + 1) | (share * f64::from(1 << self.fraction_bits) + 0.5) as u32
    }

    #[inline(always)]
    fn split(self, position: u32) -> (usize, f32) {
        let share = position & ((2 << self.fraction_bits) - 1);
        let unit = f32::from_bits((127 - self.fraction_bits) << 23);
        ((position >> (self.fraction_bits + 1)) as usize, share as i32 as f32 * unit)
    }
}

#[derive(Clone)]
pub struct Knots {
    chunks: Chunked<Values<'static, u32>>,
    format: KnotFormat,
    /// The first feature of each column.
    starts: Vec<usize>,
    pub(super) width: usize,
}

impl Knots {
    /// `chunks` are stacked, and each holds whole rows of one position for each column. `knots` counts each column's.
    pub fn new(chunks: Vec<impl Into<Values<'static, u32>>>, format: KnotFormat, knots: &[usize]) -> Self {
        let starts = knots.iter().scan(0, |start, count| Some(std::mem::replace(start, *start + count))).collect();
        let chunks = Chunked::new(chunks.into_iter().map(Into::into).collect(), |chunk| chunk.len() / knots.len());
        Self { chunks, format, starts, width: knots.iter().sum() }
    }

    pub fn rows(&self) -> usize {
        self.chunks.rows()
    }

    pub(super) fn stored(&self) -> usize {
        2 * self.rows() * self.starts.len()
    }

    #[inline(always)]
    pub(super) fn positions(&self, row: u32) -> &[u32] {
        let (chunk, index) = self.chunks.locate(row);
        &chunk[index * self.starts.len()..][..self.starts.len()]
    }

    /// Calls `visit(lower, presence, share)` for each cell. The `lower` feature is `presence − share`, and the next is
    /// `share`. A missing cell has a presence of 0, since such cells come at random and a branch would be mispredicted.
    #[inline(always)]
    fn for_each_cell(&self, row: u32, mut visit: impl FnMut(usize, f32, f32)) {
        for (&position, start) in self.positions(row).iter().zip(&self.starts) {
            let mask = u32::from(position == KnotFormat::NONE).wrapping_sub(1);
            let (lower, share) = self.format.split(position & mask);
            visit(start + lower, f32::from_bits(1f32.to_bits() & mask), share);
        }
    }

    #[inline(always)]
    pub(super) fn visit(&self, row: u32, mut visit: impl FnMut(usize, f32)) {
        self.for_each_cell(
            row,
            #[inline(always)]
            |lower, presence, share| {
                for (feature, value) in [(lower, presence - share), (lower + 1, share)] {
                    if value > 0.0 {
                        visit(feature, value);
                    }
                }
            },
        );
    }
}

impl SparseRows for Knots {
    #[inline(always)]
    fn row<'s>(&'s self, row: u32, (indices, values): &'s mut RowBuffer) -> (&'s [u32], &'s [f32]) {
        indices.resize(2 * self.starts.len(), 0);
        values.resize(2 * self.starts.len(), 0.0);
        let mut pairs = indices.as_chunks_mut().0.iter_mut().zip(values.as_chunks_mut().0);
        self.for_each_cell(row, |lower, presence, share| {
            if let Some((indices, values)) = pairs.next() {
                (*indices, *values) = ([lower as u32, lower as u32 + 1], [presence - share, share]);
            }
        });
        (indices, values)
    }

    #[inline(always)]
    fn dot(&self, row: u32, weights: &[f32], _: Option<u32>) -> f32 {
        let mut sum = 0.0;
        self.for_each_cell(row, |lower, presence, share| {
            if let Some(&[low, high]) = weights.get(lower..lower + 2) {
                sum += presence * low + share * (high - low);
            }
        });
        sum
    }

    #[inline(always)]
    fn add_scaled<const SQUARED: bool>(&self, row: u32, factor: f32, sums: &mut [f32]) {
        let power = |value: f32| if SQUARED { value * value } else { value };
        self.for_each_cell(row, |lower, presence, share| {
            // The sums are written one by one, since the next row's pair may overlap half of this one.
            if let Some(low) = sums.get_mut(lower) {
                *low += factor * power(presence - share);
            }
            if let Some(high) = sums.get_mut(lower + 1) {
                *high += factor * power(share);
            }
        });
    }
}
