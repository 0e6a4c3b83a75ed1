//! Some encoders together with their features for every row of a frame. A design matrix is such blocks side by side.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{Buffer, ScalarBuffer};
use rayon::prelude::*;

use super::encoder::{Encoder, spans};
use super::frame::{Frame, FrameColumn, Part};
use super::number::Number;
use super::one_hot::OneHot;
use super::value::Value;
use super::vector::norm_clipping;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Block, Codes, Csr, Dense, KnotFormat, Knots, Sparse};
use crate::memory;
use crate::table::Column;

/// Encoding a block counts as this share of what is left of its stage.
const PROGRESS_SHARE: f64 = 0.2;

/// How an encoder's features are held. Blocks stand in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Layout {
    Dense,
    /// A vector input has a block to itself, so that it can be used where it lies.
    StoredDense(usize),
    Codes,
    /// Few rows are outliers, so their indicators are sparse rows.
    Tails,
    Knots,
    Sparse,
    StoredSparse(usize),
}

impl Layout {
    fn of(encoder: &Encoder) -> Self {
        match encoder {
            Encoder::Number(_) | Encoder::Missing(_) => Self::Dense,
            Encoder::Vector(vector) => Self::StoredDense(vector.input),
            Encoder::OneHot(one_hot) if one_hot.is_of_tails() => Self::Tails,
            Encoder::OneHot(_) => Self::Codes,
            Encoder::Bins(_) => Self::Knots,
            Encoder::Text(_) => Self::Sparse,
            Encoder::Sparse(sparse) => Self::StoredSparse(sparse.input),
        }
    }
}

#[derive(Clone)]
pub struct FeatureBlock {
    pub encoders: Vec<Encoder>,
    /// It has a row for each of the frame's, and the encoders' features as its columns.
    pub matrix: Arc<Block<'static>>,
}

impl FeatureBlock {
    pub fn width(&self) -> usize {
        self.encoders.iter().map(Encoder::width).sum()
    }

    /// Runs the encoders over a frame. Those whose features are held alike share a block.
    pub fn encode(mut encoders: Vec<Encoder>, frame: &Frame, control: &Control) -> Result<Vec<Self>> {
        encoders.retain(|encoder| encoder.width() > 0);
        encoders.sort_by_key(Layout::of);
        let mut blocks = Vec::new();
        while let Some(layout) = encoders.first().map(Layout::of) {
            let encoders: Vec<Encoder> = encoders.extract_if(.., |encoder| Layout::of(encoder) == layout).collect();
            let matrix = share_stored(&encoders[0], frame)?.map_or_else(|| compute(&encoders, frame, control), Ok)?;
            blocks.push(Self { encoders, matrix: Arc::new(matrix) });
        }
        Ok(blocks)
    }

    /// Runs encoders whose features are held alike, and keeps them in their order.
    pub fn compute(encoders: Vec<Encoder>, frame: &Frame, control: &Control) -> Result<Self> {
        Ok(Self { matrix: Arc::new(compute(&encoders, frame, control)?), encoders })
    }
}

/// Uses stored vectors or sparse rows where they lie. Only a batch that holds an outlier is copied.
fn share_stored(encoder: &Encoder, frame: &Frame) -> Result<Option<Block<'static>>> {
    let stored = |part: &Part<'_>| match part.columns[encoder.input()] {
        FrameColumn::Stored(column @ (Column::Vectors { .. } | Column::Sparse { .. })) => Some(column.clone()),
        _ => None,
    };
    let Some(columns) = frame.parts.iter().map(stored).collect::<Option<Vec<Column>>>() else { return Ok(None) };
    Ok(match encoder {
        Encoder::Vector(vector) if vector.centers.is_empty() => {
            let clipping = vector.norm_bounds.map(|bounds| move |value: Value| norm_clipping(Some(bounds), value));
            let values = clipped_values(&columns, encoder.input(), clipping, frame)?;
            Some(Block::Dense(Dense::new(values, vector.width, vector.factor)))
        }
        Encoder::Sparse(sparse) if sparse.used.is_none() => {
            let clipping = sparse.norm_bounds.map(|_| |value: Value| sparse.clipping(value));
            let values = clipped_values(&columns, encoder.input(), clipping, frame)?;
            let with_positions = |(column, values): (Column, Buffer)| match column {
                Column::Sparse { offsets, indices, .. } => [offsets.into(), indices.into(), values],
                _ => unreachable!("a sparse input is stored as sparse rows"),
            };
            Some(Block::Sparse(Sparse::new(
                columns.into_iter().zip(values).map(with_positions).collect(),
                sparse.width,
            )))
        }
        _ => None,
    })
}

/// The values of each part's column, with every row multiplied by its `clipping`.
fn clipped_values(
    columns: &[Column],
    input: usize,
    clipping: Option<impl Fn(Value) -> f64 + Sync>,
    frame: &Frame,
) -> Result<Vec<Buffer>> {
    let values_of = |column: &Column| match column {
        Column::Vectors { values, .. } | Column::Sparse { values, .. } => values.clone(),
        _ => ScalarBuffer::default(),
    };
    let copy_if_clipped = |(part, column): (&Part, &Column)| {
        let (stored, mut copy) = (values_of(column), Vec::new());
        let mut end = 0;
        for (row, clipping) in (0..part.rows.len()).map_while(|row| Some((row, clipping.as_ref()?))) {
            let value = part.columns[input].value(row);
            let start = end;
            end = match column {
                Column::Sparse { offsets, .. } => offsets[row + 1] as usize,
                _ => start + stored.len() / part.rows.len(),
            };
            let factor = clipping(value);
            if factor != 1.0 {
                memory::reserve_for::<f32>(stored.len() - copy.len());
                copy.extend_from_slice(&stored[copy.len()..]);
                copy[start..end].iter_mut().for_each(|value| *value = (f64::from(*value) * factor) as f32);
            }
        }
        Ok([Buffer::from_vec(copy)])
    };
    let copies = frame.spill.collect(frame.parts.par_iter().zip(columns).map(copy_if_clipped))?;
    let copy_or_stored =
        |([copy], column): ([Buffer; 1], _)| if copy.is_empty() { values_of(column).into() } else { copy };
    Ok(copies.into_iter().zip(columns).map(copy_or_stored).collect())
}

fn compute(encoders: &[Encoder], frame: &Frame, control: &Control) -> Result<Block<'static>> {
    let widths: Vec<usize> = encoders.iter().map(Encoder::width).collect();
    let width = widths.iter().sum();
    // Each of these layouts has a cell of four bytes for each feature, or else for each encoder.
    let single = |cells: usize, encode: &(dyn Fn(&Part, Range<usize>) -> Buffer + Sync)| {
        map_chunks(frame, size_of::<u32>() * cells, control, |part, rows| [encode(part, rows)]).map(Vec::into_flattened)
    };
    Ok(match Layout::of(&encoders[0]) {
        Layout::Dense | Layout::StoredDense(_) => {
            let chunks = single(width, &|part, rows| dense_chunk(encoders, width, part, rows).into())?;
            Block::Dense(Dense::new(chunks, width, 1.0))
        }
        Layout::Codes => {
            let chunks = single(encoders.len(), &|part, rows| codes_chunk(encoders, part, rows).into())?;
            Block::Codes(Codes::new(chunks, encoders.len(), width))
        }
        Layout::Knots => {
            let format = KnotFormat::new(widths.iter().copied().max().unwrap_or(0));
            let chunks = single(encoders.len(), &|part, rows| knots_chunk(encoders, format, part, rows).into())?;
            Block::Knots(Knots::new(chunks, format, &widths))
        }
        layout @ (Layout::Tails | Layout::Sparse | Layout::StoredSparse(_)) => {
            let encode = if layout == Layout::Tails { tails_chunk } else { sparse_chunk };
            let chunks = map_chunks(frame, 0, control, |part, rows| encode(encoders, part, rows).into_buffers())?;
            Block::Sparse(Sparse::new(chunks, width))
        }
    })
}

fn map_chunks<const BUFFERS: usize>(
    frame: &Frame,
    row_bytes: usize,
    control: &Control,
    encode: impl Fn(&Part, Range<usize>) -> [Buffer; BUFFERS] + Sync,
) -> Result<Vec<[Buffer; BUFFERS]>> {
    let task = control.task(PROGRESS_SHARE, frame.rows());
    frame.spill.collect(frame.chunks(row_bytes).into_par_iter().map(|(part, rows)| {
        task.advance(rows.len());
        control.proceed()?;
        memory::reserve(row_bytes * rows.len());
        Ok(encode(part, rows))
    }))
}

/// The entries of one column, in rows of this `width`.
fn column_of<T>(values: &mut [T], column: usize, width: usize) -> impl Iterator<Item = &mut T> {
    values.chunks_exact_mut(width).map(move |row| &mut row[column])
}

fn dense_chunk(encoders: &[Encoder], width: usize, part: &Part, rows: Range<usize>) -> Vec<f32> {
    let mut values = vec![0.0; rows.len() * width];
    for (encoder, start) in spans(encoders) {
        let column = &part.columns[encoder.input()];
        let write = |out: &mut f32, feature: f32| *out = feature;
        match encoder {
            Encoder::Number(number @ Number { since: None, .. }) => {
                let feature = |value: Value| number.encode(|_| value) as f32;
                column.zip_map(rows.clone(), column_of(&mut values, start, width), feature, write)
            }
            Encoder::Missing(_) => {
                let feature = |value: Value| f32::from(u8::from(matches!(value, Value::Missing)));
                column.zip_map(rows.clone(), column_of(&mut values, start, width), feature, write)
            }
            _ => {
                for (row, out) in rows.clone().zip(values.chunks_exact_mut(width)) {
                    encoder
                        .encode(|input| part.columns[input].value(row), |feature, x| out[start + feature] = x as f32);
                }
            }
        }
    }
    values
}

/// Each encoder of indicators, with its first feature.
fn one_hots(encoders: &[Encoder]) -> impl Iterator<Item = (&OneHot, u32)> {
    spans(encoders).filter_map(|(encoder, start)| match encoder {
        Encoder::OneHot(one_hot) => Some((one_hot, start as u32)),
        _ => None,
    })
}

fn codes_chunk(encoders: &[Encoder], part: &Part, rows: Range<usize>) -> Vec<u32> {
    let mut codes = vec![0; rows.len() * encoders.len()];
    for (column, (one_hot, start)) in one_hots(encoders).enumerate() {
        one_hot.zip_features(
            part,
            rows.clone(),
            column_of(&mut codes, column, encoders.len()),
            #[inline(always)]
            |code, feature| *code = feature.map_or(Codes::NONE, |feature| start + feature),
        );
    }
    codes
}

fn knots_chunk(encoders: &[Encoder], format: KnotFormat, part: &Part, rows: Range<usize>) -> Vec<u32> {
    let mut positions = vec![0; rows.len() * encoders.len()];
    for (column, encoder) in encoders.iter().enumerate() {
        let Encoder::Bins(bins) = encoder else { continue };
        let position =
            |value: Value| bins.locate(value).map_or(KnotFormat::NONE, |(lower, share)| format.position(lower, share));
        let slots = column_of(&mut positions, column, encoders.len());
        part.columns[bins.input].zip_map(rows.clone(), slots, position, |slot, position| *slot = position);
    }
    positions
}

fn tails_chunk(encoders: &[Encoder], part: &Part, rows: Range<usize>) -> Csr<'static> {
    let mut entries = Vec::new();
    for (one_hot, start) in one_hots(encoders) {
        one_hot.zip_features(
            part,
            rows.clone(),
            0u32..,
            #[inline(always)]
            |row, feature| entries.extend(feature.map(|own| (row, start + own))),
        );
    }
    entries.sort_unstable();
    let mut offsets = vec![0; rows.len() + 1];
    entries.iter().for_each(|&(row, _)| offsets[row as usize + 1] += 1);
    (1..offsets.len()).for_each(|row| offsets[row] += offsets[row - 1]);
    let indices = entries.iter().map(|&(_, feature)| feature).collect();
    Csr { offsets: offsets.into(), indices, values: vec![1.0; entries.len()].into() }
}

fn sparse_chunk(encoders: &[Encoder], part: &Part, rows: Range<usize>) -> Csr<'static> {
    let mut chunk = Csr::default();
    for row in rows {
        for (encoder, start) in spans(encoders) {
            encoder.encode(
                |input| part.columns[input].value(row),
                |feature, x| chunk.push((start + feature) as u32, x as f32),
            );
        }
        chunk.end_row();
    }
    chunk
}
