//! Blocks of sparse rows. Their weights lie one feature after another, so a value updates all outputs at once.

use std::borrow::Cow;

use pulp::{Arch, Simd, WithSimd};

use super::parts::Parts;

/// Rows as positions and values. A position past the block's width is skipped.
pub(super) trait SparseRows {
    fn row(&self, row: u32) -> (&[u32], &[f32]);
}

/// Compressed sparse rows: row `i` is `offsets[i]..offsets[i + 1]` of the other two.
#[derive(Clone)]
pub struct Csr<'a> {
    pub offsets: Cow<'a, [u32]>,
    pub indices: Cow<'a, [u32]>,
    pub values: Cow<'a, [f32]>,
}

impl Default for Csr<'_> {
    fn default() -> Self {
        Self { offsets: vec![0].into(), indices: Cow::default(), values: Cow::default() }
    }
}

impl Csr<'_> {
    pub fn push(&mut self, index: u32, value: f32) {
        self.indices.to_mut().push(index);
        self.values.to_mut().push(value);
    }

    pub fn end_row(&mut self) {
        self.offsets.to_mut().push(self.indices.len() as u32);
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> (&[u32], &[f32]) {
        let range = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        (&self.indices[range.clone()], &self.values[range])
    }
}

#[derive(Clone)]
pub struct Sparse<'a> {
    parts: Parts<Csr<'a>>,
    pub(super) width: usize,
}

impl<'a> Sparse<'a> {
    pub fn new(parts: Vec<Csr<'a>>, width: usize) -> Self {
        Self { parts: Parts::new(parts, |part| part.offsets.len() - 1), width }
    }

    pub fn rows(&self) -> usize {
        self.parts.rows()
    }

    pub(super) fn stored(&self) -> usize {
        self.parts.iter().map(|part| part.values.len()).sum()
    }
}

impl SparseRows for Sparse<'_> {
    #[inline(always)]
    fn row(&self, row: u32) -> (&[u32], &[f32]) {
        let (part, place) = self.parts.locate(row);
        part.row(place)
    }
}

/// One-hot columns, held as the position of each 1.
#[derive(Clone)]
pub struct Codes {
    parts: Parts<Vec<u32>>,
    ones: Vec<f32>,
    pub(super) width: usize,
}

impl Codes {
    /// Stands for a cell that sets no feature.
    pub const NONE: u32 = u32::MAX;

    /// `parts` are stacked, and each holds whole rows of `columns` positions.
    pub fn new(parts: Vec<Vec<u32>>, columns: usize, width: usize) -> Self {
        Self { parts: Parts::new(parts, |part| part.len() / columns), ones: vec![1.0; columns], width }
    }

    pub fn rows(&self) -> usize {
        self.parts.rows()
    }

    pub(super) fn stored(&self) -> usize {
        self.rows() * self.ones.len()
    }
}

impl SparseRows for Codes {
    #[inline(always)]
    fn row(&self, row: u32) -> (&[u32], &[f32]) {
        let (part, place) = self.parts.locate(row);
        (&part[place * self.ones.len()..][..self.ones.len()], &self.ones)
    }
}

pub(super) fn add_scores(block: &impl SparseRows, rows: &[u32], outputs: usize, weights: &[f32], scores: &mut [f32]) {
    if outputs > 1 {
        return Arch::new().dispatch(Scores { block, rows, outputs, weights, scores });
    }
    for (&row, score) in rows.iter().zip(scores) {
        let (indices, values) = block.row(row);
        *score += gathered_dot(indices, values, weights);
    }
}

#[inline(always)]
fn gathered_dot(indices: &[u32], values: &[f32], weights: &[f32]) -> f32 {
    // Separate sums, so that no addition waits for the one before.
    let mut sums = [0.0; 4];
    let mut add = |indices: &[u32], values: &[f32]| {
        for ((sum, &index), value) in sums.iter_mut().zip(indices).zip(values) {
            if let Some(weight) = weights.get(index as usize) {
                *sum += weight * value;
            }
        }
    };
    let ((indices, last_indices), (values, last_values)) = (indices.as_chunks::<4>(), values.as_chunks::<4>());
    indices.iter().zip(values).for_each(|(indices, values)| add(indices, values));
    add(last_indices, last_values);
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

pub(super) fn add_transposed<const SQUARED: bool>(block: &impl SparseRows, rows: &[u32], outputs: usize, slopes: &[f32], sums: &mut [f32]) {
    if outputs > 1 {
        return Arch::new().dispatch(Transposed::<_, SQUARED> { block, rows, outputs, slopes, sums });
    }
    for (&row, slope) in rows.iter().zip(slopes) {
        let (indices, values) = block.row(row);
        for (&index, &value) in indices.iter().zip(values) {
            if let Some(sum) = sums.get_mut(index as usize) {
                *sum += slope * if SQUARED { value * value } else { value };
            }
        }
    }
}

struct Scores<'a, B> {
    block: &'a B,
    rows: &'a [u32],
    outputs: usize,
    weights: &'a [f32],
    scores: &'a mut [f32],
}

impl<B: SparseRows> WithSimd for Scores<'_, B> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for (&row, scores) in self.rows.iter().zip(self.scores.chunks_exact_mut(self.outputs)) {
            let (indices, values) = self.block.row(row);
            for (&index, &value) in indices.iter().zip(values) {
                let start = index as usize * self.outputs;
                if let Some(weights) = self.weights.get(start..start + self.outputs) {
                    add_scaled(simd, scores, value, weights);
                }
            }
        }
    }
}

struct Transposed<'a, B, const SQUARED: bool> {
    block: &'a B,
    rows: &'a [u32],
    outputs: usize,
    slopes: &'a [f32],
    sums: &'a mut [f32],
}

impl<B: SparseRows, const SQUARED: bool> WithSimd for Transposed<'_, B, SQUARED> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for (&row, slopes) in self.rows.iter().zip(self.slopes.chunks_exact(self.outputs)) {
            let (indices, values) = self.block.row(row);
            for (&index, &value) in indices.iter().zip(values) {
                let start = index as usize * self.outputs;
                if let Some(sums) = self.sums.get_mut(start..start + self.outputs) {
                    add_scaled(simd, sums, if SQUARED { value * value } else { value }, slopes);
                }
            }
        }
    }
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, target: &mut [f32], factor: f32, source: &[f32]) {
    let (source, source_end) = S::as_simd_f32s(&source[..target.len()]);
    let (target, target_end) = S::as_mut_simd_f32s(target);
    for (target, &source) in target.iter_mut().zip(source) {
        *target = simd.mul_add_e_f32s(simd.splat_f32s(factor), source, *target);
    }
    for (target, source) in target_end.iter_mut().zip(source_end) {
        *target += factor * source;
    }
}
