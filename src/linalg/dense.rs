//! A block of dense rows. Its weights lie one output after another, so both products run along rows.

use std::array::from_fn;
use std::borrow::Cow;

use ndarray::{Array2, ArrayView2};
use pulp::{Simd, WithSimd};

use super::chunked::Chunked;
use super::simd::{dispatch, prefetch};
use super::values::Values;

/// The gradient kernel sums this many rows in registers before it touches memory. They fit the first-level cache.
const BAND_ROWS: usize = 32;

#[derive(Clone)]
pub struct Dense<'a> {
    chunks: Chunked<Values<'a, f32>>,
    width: usize,
    /// Multiplies every value, so that borrowed data is scaled without a copy.
    pub(super) scale: f32,
}

impl<'a> Dense<'a> {
    /// `chunks` are stacked, and each holds whole rows of `width` values.
    pub fn new(chunks: Vec<impl Into<Values<'a, f32>>>, width: usize, scale: f32) -> Self {
        let chunks: Vec<Values<f32>> = chunks.into_iter().map(Into::into).collect();
        assert!(width > 0 && chunks.iter().all(|chunk| chunk.len() % width == 0));
        Self { chunks: Chunked::new(chunks, |chunk| chunk.len() / width), width, scale }
    }

    pub fn rows(&self) -> usize {
        self.chunks.rows()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// A row's values, not yet multiplied by `scale`.
    #[inline(always)]
    pub(super) fn row(&self, row: u32) -> &[f32] {
        let (chunk, index) = self.chunks.locate(row);
        &chunk[index * self.width..][..self.width]
    }

    pub(super) fn add_scores(&self, rows: &[u32], weights: &[f32], scores: &mut [f32]) {
        dispatch(ScoresKernel { block: self, rows, weights, scores });
    }

    /// Adds `Xᵀ slopes`, of the squared values if `SQUARED`, and meanwhile fetches the `upcoming` rows.
    pub(super) fn add_transposed<const SQUARED: bool>(
        &self,
        rows: &[u32],
        slopes: &[f32],
        sums: &mut [f32],
        upcoming: &[u32],
    ) {
        dispatch(GradientKernel::<SQUARED> { block: self, rows, slopes, sums, upcoming });
    }
}

impl<'a> From<ArrayView2<'a, f32>> for Dense<'a> {
    fn from(view: ArrayView2<'a, f32>) -> Self {
        let values = view.to_slice().map_or_else(|| view.iter().copied().collect(), Cow::Borrowed);
        Self::new(vec![values], view.ncols(), 1.0)
    }
}

impl From<Array2<f32>> for Dense<'_> {
    fn from(array: Array2<f32>) -> Self {
        let width = array.ncols();
        Self::new(vec![Vec::from_iter(array)], width, 1.0)
    }
}

/// The kernel for `X W`.
struct ScoresKernel<'a> {
    block: &'a Dense<'a>,
    rows: &'a [u32],
    weights: &'a [f32],
    scores: &'a mut [f32],
}

impl WithSimd for ScoresKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let grouped = self.rows.len() / 4 * 4;
        for first in (0..grouped).step_by(4) {
            self.score_rows::<S, 4>(simd, first);
        }
        for first in grouped..self.rows.len() {
            self.score_rows::<S, 1>(simd, first);
        }
    }
}

impl ScoresKernel<'_> {
    #[inline(always)]
    fn score_rows<S: Simd, const ROWS: usize>(&mut self, simd: S, first: usize) {
        let Dense { width, scale, .. } = *self.block;
        let outputs = self.weights.len() / width;
        let rows: [_; ROWS] = from_fn(
            #[inline(always)]
            |row| self.block.row(self.rows[first + row]),
        );
        let mut output = 0;
        while output < outputs {
            let weights = &self.weights[output * width..];
            let scores = &mut self.scores[first * outputs + output..];
            // Four rows by three outputs fill the sixteen vector registers.
            output += match outputs - output {
                1 => add_dots::<S, ROWS, 1>(simd, rows, weights, scale, scores, outputs),
                2 | 4 => add_dots::<S, ROWS, 2>(simd, rows, weights, scale, scores, outputs),
                _ => add_dots::<S, ROWS, 3>(simd, rows, weights, scale, scores, outputs),
            };
        }
    }
}

/// Adds the dot products of `ROWS` rows with the first `OUTPUTS` rows of `weights`, and returns `OUTPUTS`.
#[inline(always)]
fn add_dots<S: Simd, const ROWS: usize, const OUTPUTS: usize>(
    simd: S,
    rows: [&[f32]; ROWS],
    weights: &[f32],
    scale: f32,
    scores: &mut [f32],
    stride: usize,
) -> usize {
    let width = rows[0].len();
    let x: [_; ROWS] = from_fn(
        #[inline(always)]
        |row| S::as_simd_f32s(&rows[row][..width]),
    );
    let w: [_; OUTPUTS] = from_fn(
        #[inline(always)]
        |output| S::as_simd_f32s(&weights[output * width..][..width]),
    );
    let mut sums = [[simd.splat_f32s(0.0); OUTPUTS]; ROWS];
    for at in 0..x[0].0.len() {
        add_products(
            simd,
            &mut sums,
            #[inline(always)]
            |row| x[row].0[at],
            #[inline(always)]
            |output| w[output].0[at],
        );
    }
    if !x[0].1.is_empty() {
        add_products(
            simd,
            &mut sums,
            #[inline(always)]
            |row| simd.partial_load_f32s(x[row].1),
            #[inline(always)]
            |output| simd.partial_load_f32s(w[output].1),
        );
    }
    for (row, sums) in sums.into_iter().enumerate() {
        for (score, sum) in scores[row * stride..][..OUTPUTS].iter_mut().zip(sums) {
            *score += scale * simd.reduce_sum_f32s(sum);
        }
    }
    OUTPUTS
}

/// `sums[i][j] += left(i) · right(j)`: the step that both kernels repeat.
#[inline(always)]
fn add_products<S: Simd, const LEFT: usize, const RIGHT: usize>(
    simd: S,
    sums: &mut [[S::f32s; RIGHT]; LEFT],
    left: impl Fn(usize) -> S::f32s,
    right: impl Fn(usize) -> S::f32s,
) {
    let right: [_; RIGHT] = from_fn(right);
    for (i, sums) in sums.iter_mut().enumerate() {
        let left = left(i);
        for (sum, right) in sums.iter_mut().zip(right) {
            *sum = simd.mul_add_e_f32s(left, right, *sum);
        }
    }
}

/// The kernel for `Xᵀ slopes`. It goes through a band of rows one stripe of columns at a time.
struct GradientKernel<'a, const SQUARED: bool> {
    block: &'a Dense<'a>,
    rows: &'a [u32],
    slopes: &'a [f32],
    sums: &'a mut [f32],
    upcoming: &'a [u32],
}

/// Up to `BAND_ROWS` rows with their slopes.
struct Band<'a> {
    rows: &'a [&'a [f32]],
    slopes: &'a [f32],
    outputs: usize,
}

impl<const SQUARED: bool> WithSimd for GradientKernel<'_, SQUARED> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let block = self.block;
        let width = block.width;
        let outputs = self.sums.len() / width;
        let mut upcoming = self.upcoming.iter();
        let mut rows: [&[f32]; BAND_ROWS] = [&[]; BAND_ROWS];
        let stripe = 4 * S::F32_LANES;
        for (ids, slopes) in self.rows.chunks(BAND_ROWS).zip(self.slopes.chunks(BAND_ROWS * outputs)) {
            for (row, &id) in rows.iter_mut().zip(ids) {
                *row = block.row(id);
            }
            let band = Band { rows: &rows[..ids.len()], slopes, outputs };
            let mut column = 0;
            let mut fetched = 0;
            while column < width {
                // Prefetches are spread over the band's work, so that memory is busy while the cores are.
                while fetched * width < ids.len() * (column + stripe).min(width) {
                    fetched += 1;
                    if let Some(&id) = upcoming.next() {
                        prefetch(block.row(id));
                    }
                }
                column += match width - column {
                    left if left >= stripe => self.add_stripe::<S, 4, true>(simd, &band, column),
                    left if left >= 2 * S::F32_LANES => self.add_stripe::<S, 2, true>(simd, &band, column),
                    left if left >= S::F32_LANES => self.add_stripe::<S, 1, true>(simd, &band, column),
                    _ => self.add_stripe::<S, 1, false>(simd, &band, column),
                };
            }
        }
    }
}

impl<const SQUARED: bool> GradientKernel<'_, SQUARED> {
    /// Sums `VECTORS` vectors of columns, or the ragged end unless `WHOLE`, and returns how many columns.
    #[inline(always)]
    fn add_stripe<S: Simd, const VECTORS: usize, const WHOLE: bool>(
        &mut self,
        simd: S,
        band: &Band,
        column: usize,
    ) -> usize {
        let mut output = 0;
        while output < band.outputs {
            output += match band.outputs - output {
                1 => self.add_tile::<S, VECTORS, WHOLE, 1>(simd, band, column, output),
                2 | 4 => self.add_tile::<S, VECTORS, WHOLE, 2>(simd, band, column, output),
                _ => self.add_tile::<S, VECTORS, WHOLE, 3>(simd, band, column, output),
            };
        }
        VECTORS * S::F32_LANES
    }

    #[inline(always)]
    fn add_tile<S: Simd, const VECTORS: usize, const WHOLE: bool, const OUTPUTS: usize>(
        &mut self,
        simd: S,
        band: &Band,
        column: usize,
        first_output: usize,
    ) -> usize {
        let Dense { width, scale, .. } = *self.block;
        let span = if WHOLE { VECTORS * S::F32_LANES } else { width - column };
        let mut sums = [[simd.splat_f32s(0.0); OUTPUTS]; VECTORS];
        for (index, row) in band.rows.iter().enumerate() {
            let (whole, end) = S::as_simd_f32s(&row[column..][..span]);
            let slopes = &band.slopes[index * band.outputs + first_output..][..OUTPUTS];
            add_products(
                simd,
                &mut sums,
                #[inline(always)]
                |vector| {
                    let x = if WHOLE { whole[vector] } else { simd.partial_load_f32s(end) };
                    if SQUARED { simd.mul_f32s(x, x) } else { x }
                },
                #[inline(always)]
                |output| simd.splat_f32s(slopes[output]),
            );
        }
        let scale = if SQUARED { scale * scale } else { scale };
        let by_output: [[_; VECTORS]; OUTPUTS] = from_fn(
            #[inline(always)]
            |output| {
                from_fn(
                    #[inline(always)]
                    |vector| sums[vector][output],
                )
            },
        );
        for (output, column_sums) in by_output.into_iter().enumerate() {
            let target = &mut self.sums[(first_output + output) * width + column..][..span];
            for (target, sum) in target.iter_mut().zip(bytemuck::cast_slice::<_, f32>(&column_sums)) {
                *target += scale * sum;
            }
        }
        OUTPUTS
    }
}
