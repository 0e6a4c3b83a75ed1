//! Blocks of sparse rows. Their weights lie one feature after another, so a value updates all outputs at once.

use std::array::from_fn;
use std::borrow::Cow;
use std::ops::Range;

use arrow_buffer::Buffer;
use pulp::{Simd, WithSimd};

use super::chunked::Chunked;
use super::simd::{dispatch, prefetch};
use super::values::Values;
use crate::memory;

/// The most vectors of outputs in a span. Five of sums and five of weights leave spare registers out of sixteen.
const SPAN_VECTORS: usize = 5;

/// Room for the positions and the values of a row that is not held that way.
pub(super) type RowBuffer = (Vec<u32>, Vec<f32>);

/// Rows of positions and values. A position past the block's width is skipped.
pub(super) trait SparseRows {
    fn row<'s>(&'s self, row: u32, buffer: &'s mut RowBuffer) -> (&'s [u32], &'s [f32]);

    /// A row's product with the weights of a single output. The `next` row may be fetched into the cache meanwhile.
    fn dot(&self, row: u32, weights: &[f32], next: Option<u32>) -> f32;

    /// Adds a row, or its squares, times `factor` to the sums of a single output.
    fn add_scaled<const SQUARED: bool>(&self, row: u32, factor: f32, sums: &mut [f32])
    where
        Self: Sized;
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
        memory::push(self.indices.to_mut(), index);
        memory::push(self.values.to_mut(), value);
    }

    pub fn end_row(&mut self) {
        memory::push(self.offsets.to_mut(), self.indices.len() as u32);
    }

    /// The offsets, the indices and the values.
    pub fn into_buffers(self) -> [Buffer; 3] {
        let Self { offsets, indices, values } = self;
        [
            Buffer::from_vec(offsets.into_owned()),
            Buffer::from_vec(indices.into_owned()),
            Buffer::from_vec(values.into_owned()),
        ]
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> (&[u32], &[f32]) {
        let range = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        (&self.indices[range.clone()], &self.values[range])
    }
}

/// As [`Csr`], once it is complete.
#[derive(Clone)]
pub struct SparseChunk<'a> {
    offsets: Values<'a, u32>,
    indices: Values<'a, u32>,
    values: Values<'a, f32>,
}

impl<'a> From<Csr<'a>> for SparseChunk<'a> {
    fn from(Csr { offsets, indices, values }: Csr<'a>) -> Self {
        Self { offsets: offsets.into(), indices: indices.into(), values: values.into() }
    }
}

impl From<[Buffer; 3]> for SparseChunk<'_> {
    fn from([offsets, indices, values]: [Buffer; 3]) -> Self {
        Self { offsets: offsets.into(), indices: indices.into(), values: values.into() }
    }
}

#[derive(Clone)]
pub struct Sparse<'a> {
    chunks: Chunked<SparseChunk<'a>>,
    stored: usize,
    pub(super) width: usize,
}

impl<'a> Sparse<'a> {
    pub fn new(chunks: Vec<impl Into<SparseChunk<'a>>>, width: usize) -> Self {
        let chunks = Chunked::new(chunks.into_iter().map(Into::into).collect(), |chunk| chunk.offsets.len() - 1);
        Self { stored: chunks.iter().map(|chunk| chunk.values.len()).sum(), chunks, width }
    }

    pub fn rows(&self) -> usize {
        self.chunks.rows()
    }

    pub(super) fn stored(&self) -> usize {
        self.stored
    }

    #[inline(always)]
    pub(super) fn entries(&self, row: u32) -> (&[u32], &[f32]) {
        let (chunk, index) = self.chunks.locate(row);
        let range = chunk.offsets[index] as usize..chunk.offsets[index + 1] as usize;
        (&chunk.indices[range.clone()], &chunk.values[range])
    }
}

impl SparseRows for Sparse<'_> {
    #[inline(always)]
    fn row<'s>(&'s self, row: u32, _: &'s mut RowBuffer) -> (&'s [u32], &'s [f32]) {
        self.entries(row)
    }

    #[inline(always)]
    fn dot(&self, row: u32, weights: &[f32], next: Option<u32>) -> f32 {
        gathered_dot(self.entries(row), weights, next.map_or((&[], &[]), |next| self.entries(next)))
    }

    #[inline(always)]
    fn add_scaled<const SQUARED: bool>(&self, row: u32, factor: f32, sums: &mut [f32]) {
        let mut add = |indices: &[u32], values: &[f32]| {
            for (&index, &value) in indices.iter().zip(values) {
                if let Some(sum) = sums.get_mut(index as usize) {
                    *sum += factor * if SQUARED { value * value } else { value };
                }
            }
        };
        let (indices, values) = self.entries(row);
        let (indices, last_indices) = indices.as_chunks::<4>();
        let (values, last_values) = values.as_chunks::<4>();
        indices.iter().zip(values).for_each(|(indices, values)| add(indices, values));
        add(last_indices, last_values);
    }
}

/// The `upcoming` rows are fetched into the cache meanwhile.
pub(super) fn add_scores(
    block: &impl SparseRows,
    rows: &[u32],
    outputs: usize,
    weights: &[f32],
    scores: &mut [f32],
    upcoming: &[u32],
) {
    if outputs > 1 {
        return dispatch(Product { block, rows, outputs, direction: Direction::Scores { weights, scores } });
    }
    for (index, (&row, score)) in rows.iter().zip(scores).enumerate() {
        *score += block.dot(row, weights, upcoming.get(index).copied());
    }
}

/// The dot product of a sparse row with `weights`. The `next` row is fetched into the cache meanwhile.
#[inline(always)]
fn gathered_dot((indices, values): (&[u32], &[f32]), weights: &[f32], mut next: (&[u32], &[f32])) -> f32 {
    // The sums are separate, so that no addition waits for the one before.
    let mut sums = [0.0; 4];
    let mut add = |indices: &[u32], values: &[f32]| {
        for (lane, (&index, value)) in indices.iter().zip(values).enumerate() {
            if let Some(weight) = weights.get(index as usize) {
                sums[lane % 4] += weight * value;
            }
        }
    };
    let (indices, last_indices) = indices.as_chunks::<16>();
    let (values, last_values) = values.as_chunks::<16>();
    for (indices, values) in indices.iter().zip(values) {
        // The next row is fetched one cache line at a time, since asking for a whole row at once would stall.
        if let (Some(line), Some(values)) = (next.0.split_off(..16), next.1.split_off(..16)) {
            prefetch(line);
            prefetch(values);
        }
        add(indices, values);
    }
    prefetch(next.0);
    prefetch(next.1);
    let (indices, last_indices) = last_indices.as_chunks::<4>();
    let (values, last_values) = last_values.as_chunks::<4>();
    indices.iter().zip(values).for_each(|(indices, values)| add(indices, values));
    let last =
        last_indices.iter().zip(last_values).filter_map(|(&index, value)| Some(weights.get(index as usize)? * value));
    (sums[0] + sums[1]) + (sums[2] + sums[3]) + last.sum::<f32>()
}

pub(super) fn add_transposed<const SQUARED: bool>(
    block: &impl SparseRows,
    rows: &[u32],
    outputs: usize,
    slopes: &[f32],
    sums: &mut [f32],
) {
    if outputs > 1 {
        return dispatch(Product {
            block,
            rows,
            outputs,
            direction: Direction::Transposed { slopes, sums, squared: SQUARED },
        });
    }
    rows.iter().zip(slopes).for_each(|(&row, &slope)| block.add_scaled::<SQUARED>(row, slope, sums));
}

/// Either product for several outputs. A span of a row's outputs stays in registers while its values go by.
struct Product<'a> {
    block: &'a dyn SparseRows,
    rows: &'a [u32],
    outputs: usize,
    direction: Direction<'a>,
}

enum Direction<'a> {
    Scores { weights: &'a [f32], scores: &'a mut [f32] },
    Transposed { slopes: &'a [f32], sums: &'a mut [f32], squared: bool },
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        match self.outputs {
            ..=4 => self.padded::<4>(),
            5..8 => self.padded::<8>(),
            outputs if outputs < S::F32_LANES => self.padded::<16>(),
            _ => self.by_spans(simd),
        }
    }
}

impl Product<'_> {
    /// For outputs that do not fill a vector of `LANES`. The lanes after them reach into the next features' weights,
    /// which are read and ignored, or have zero added to them.
    #[inline(always)]
    fn padded<const LANES: usize>(&mut self) {
        let outputs = self.outputs;
        let mut buffer = RowBuffer::default();
        for (slot, &row) in self.rows.iter().enumerate() {
            let (indices, values) = self.block.row(row, &mut buffer);
            let entries = indices.iter().map(|&index| index as usize * outputs).zip(values);
            match &mut self.direction {
                Direction::Scores { weights, scores } => {
                    let scores = &mut scores[slot * outputs..][..outputs];
                    // Two sums take turns, so that no addition waits for the one before.
                    let mut sums = [[0.0; LANES]; 2];
                    for (start, &value) in entries {
                        match weights.get(start..).map(|rest| (rest, rest.first_chunk::<LANES>())) {
                            Some((_, Some(own))) => sums = [sums[1], from_fn(|lane| sums[0][lane] + value * own[lane])],
                            Some((last, None)) => add_times(scores, value, last),
                            None => {}
                        }
                    }
                    add_times(scores, 1.0, &from_fn::<_, LANES, _>(|lane| sums[0][lane] + sums[1][lane]));
                }
                Direction::Transposed { slopes, sums, squared } => {
                    let own = &slopes[slot * outputs..][..outputs];
                    let slopes: [f32; LANES] = from_fn(|lane| own.get(lane).copied().unwrap_or(0.0));
                    for (start, &value) in entries {
                        let value = if *squared { value * value } else { value };
                        let Some(rest) = sums.get_mut(start..) else { continue };
                        match rest.first_chunk_mut::<LANES>() {
                            Some(sums) => *sums = from_fn(|lane| sums[lane] + value * slopes[lane]),
                            None => add_times(rest, value, own),
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn by_spans<S: Simd>(&mut self, simd: S) {
        let spans = self.outputs.div_ceil(SPAN_VECTORS * S::F32_LANES);
        let mut buffer = RowBuffer::default();
        for slot in 0..self.rows.len() {
            let row = self.block.row(self.rows[slot], &mut buffer);
            for span in 0..spans {
                let span = span * self.outputs / spans..(span + 1) * self.outputs / spans;
                match span.len().div_ceil(S::F32_LANES) {
                    1 => self.span::<S, 1>(simd, slot, row, span),
                    2 => self.span::<S, 2>(simd, slot, row, span),
                    3 => self.span::<S, 3>(simd, slot, row, span),
                    4 => self.span::<S, 4>(simd, slot, row, span),
                    _ => self.span::<S, SPAN_VECTORS>(simd, slot, row, span),
                }
            }
        }
    }

    /// Does one span of outputs for the row whose scores or slopes are at `slot`.
    /// The last vector overlaps the one before it. All are loaded before any is stored, so both write the same there.
    #[inline(always)]
    fn span<S: Simd, const VECTORS: usize>(
        &mut self,
        simd: S,
        slot: usize,
        (indices, values): (&[u32], &[f32]),
        span: Range<usize>,
    ) {
        assert!(span.len() >= S::F32_LANES && span.len() > (VECTORS - 1) * S::F32_LANES);
        let within =
            |vector: usize| if vector + 1 < VECTORS { vector * S::F32_LANES } else { span.len() - S::F32_LANES };
        let load = |from: &[f32]| {
            from_fn::<_, VECTORS, _>(
                #[inline(always)]
                |vector| S::as_simd_f32s(&from[within(vector)..][..S::F32_LANES]).0[0],
            )
        };
        let store = |to: &mut [f32], vectors: [S::f32s; VECTORS]| {
            for (vector, values) in vectors.into_iter().enumerate() {
                S::as_mut_simd_f32s(&mut to[within(vector)..][..S::F32_LANES]).0[0] = values;
            }
        };
        let start_of = |line: usize| line * self.outputs + span.start;
        match &mut self.direction {
            Direction::Scores { weights, scores } => {
                let scores = &mut scores[start_of(slot)..][..span.len()];
                let mut sums = load(scores);
                for (&index, &value) in indices.iter().zip(values) {
                    if let Some(weights) =
                        weights.get(start_of(index as usize)..).and_then(|weights| weights.get(..span.len()))
                    {
                        sums = multiply_add(simd, value, load(weights), sums);
                    }
                }
                store(scores, sums);
            }
            Direction::Transposed { slopes, sums, squared } => {
                let slopes = load(&slopes[start_of(slot)..][..span.len()]);
                for (&index, &value) in indices.iter().zip(values) {
                    if let Some(sums) =
                        sums.get_mut(start_of(index as usize)..).and_then(|sums| sums.get_mut(..span.len()))
                    {
                        store(
                            sums,
                            multiply_add(simd, if *squared { value * value } else { value }, slopes, load(sums)),
                        );
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn multiply_add<S: Simd, const VECTORS: usize>(
    simd: S,
    factor: f32,
    vectors: [S::f32s; VECTORS],
    sums: [S::f32s; VECTORS],
) -> [S::f32s; VECTORS] {
    from_fn(
        #[inline(always)]
        |vector| simd.mul_add_e_f32s(simd.splat_f32s(factor), vectors[vector], sums[vector]),
    )
}

#[inline(always)]
fn add_times(sums: &mut [f32], factor: f32, values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}
