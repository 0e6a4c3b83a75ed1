//! A block of one-hot columns, held as the position of each 1.

use super::chunked::Chunked;
use super::simd::prefetch;
use super::sparse::{RowBuffer, SparseRows};
use super::values::Values;

/// This many sums are kept apart, so that no addition waits for the one before.
const LANES: usize = 4;

#[derive(Clone)]
pub struct Codes {
    chunks: Chunked<Values<'static, u32>>,
    ones: Vec<f32>,
    pub(super) width: usize,
}

impl Codes {
    /// Stands for a cell that sets no feature.
    pub const NONE: u32 = u32::MAX;

    /// `chunks` are stacked, and each holds whole rows of `columns` positions.
    pub fn new(chunks: Vec<impl Into<Values<'static, u32>>>, columns: usize, width: usize) -> Self {
        let chunks = Chunked::new(chunks.into_iter().map(Into::into).collect(), |chunk| chunk.len() / columns);
        Self { chunks, ones: vec![1.0; columns], width }
    }

    pub fn rows(&self) -> usize {
        self.chunks.rows()
    }

    pub(super) fn stored(&self) -> usize {
        self.rows() * self.ones.len()
    }

    #[inline(always)]
    pub(super) fn entries(&self, row: u32) -> (&[u32], &[f32]) {
        let (chunk, index) = self.chunks.locate(row);
        (&chunk[index * self.ones.len()..][..self.ones.len()], &self.ones)
    }
}

impl SparseRows for Codes {
    #[inline(always)]
    fn row<'s>(&'s self, row: u32, _: &'s mut RowBuffer) -> (&'s [u32], &'s [f32]) {
        self.entries(row)
    }

    #[inline(always)]
    fn dot(&self, row: u32, weights: &[f32], next: Option<u32>) -> f32 {
        next.into_iter().for_each(|next| prefetch(self.entries(next).0));
        let weight = |&code: &u32| weights.get(code as usize).copied().unwrap_or(0.0);
        let (groups, rest) = self.entries(row).0.as_chunks::<LANES>();
        let add =
            |sums: [f32; LANES], codes: &[u32; LANES]| std::array::from_fn(|lane| sums[lane] + weight(&codes[lane]));
        groups.iter().fold([0.0; LANES], add).iter().sum::<f32>() + rest.iter().map(weight).sum::<f32>()
    }

    #[inline(always)]
    fn add_scaled<const SQUARED: bool>(&self, row: u32, factor: f32, sums: &mut [f32]) {
        let mut add = |&code: &u32| sums.get_mut(code as usize).into_iter().for_each(|sum| *sum += factor);
        let (groups, rest) = self.entries(row).0.as_chunks::<LANES>();
        groups.iter().for_each(|codes| codes.iter().for_each(&mut add));
        rest.iter().for_each(add);
    }
}
