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

    /// Each cell's lower feature, and the shares of that and of the next. A missing cell gives two shares of 0, since
    /// such cells come at random and a branch would be mispredicted.
    #[inline(always)]
    fn cells(&self, row: u32) -> impl Iterator<Item = (usize, [f32; 2])> {
        self.positions(row).iter().zip(&self.starts).map(
            #[inline(always)]
            |(&position, start)| {
                let is_present = position != KnotFormat::NONE;
                let (lower, share) = self.format.split(position * u32::from(is_present));
                (start + lower, [f32::from(u8::from(is_present)) - share, share])
            },
        )
    }

    #[inline(always)]
    pub(super) fn visit(&self, row: u32, mut visit: impl FnMut(usize, f32)) {
        for (lower, shares) in self.cells(row) {
            (lower..).zip(shares).filter(|&(_, share)| share > 0.0).for_each(|(feature, share)| visit(feature, share));
        }
    }
}

impl SparseRows for Knots {
    #[inline(always)]
    fn row<'s>(&'s self, row: u32, (indices, values): &'s mut RowBuffer) -> (&'s [u32], &'s [f32]) {
        indices.resize(2 * self.starts.len(), 0);
        values.resize(2 * self.starts.len(), 0.0);
        let pairs = indices.as_chunks_mut().0.iter_mut().zip(values.as_chunks_mut().0);
        for ((indices, values), (lower, shares)) in pairs.zip(self.cells(row)) {
            (*indices, *values) = ([lower as u32, lower as u32 + 1], shares);
        }
        (indices, values)
    }

    #[inline(always)]
    fn dot(&self, row: u32, weights: &[f32], _: Option<u32>) -> f32 {
        let add = |sums: [f32; 2], (lower, shares): (usize, [f32; 2])| {
            let own = &weights[lower..][..2];
            [sums[0] + shares[0] * own[0], sums[1] + shares[1] * own[1]]
        };
        self.cells(row).fold([0.0; 2], add).iter().sum()
    }

    #[inline(always)]
    fn add_scaled<const SQUARED: bool>(&self, row: u32, factor: f32, sums: &mut [f32]) {
        for (lower, shares) in self.cells(row) {
            let own = &mut sums[lower..][..2];
            let shares = if SQUARED { shares.map(|share| share * share) } else { shares };
            [own[0], own[1]] = [own[0] + factor * shares[0], own[1] + factor * shares[1]];
        }
    }
}
