//! Some encoders together with their features for every row of a frame. A design matrix is such blocks side by side.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::encoder::{Encoder, spans};
use super::frame::{CHUNK_ROWS, Frame, FrameColumn, Part};
use super::vector::norm_clipping;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Block, Codes, Csr, Dense, Sparse};
use crate::table::Column;

/// How an encoder's features are held. Blocks stand in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Layout {
    Dense,
    /// A vector input has a block to itself, so that it can be used where it lies.
    StoredDense(usize),
    Codes,
    Sparse,
    StoredSparse(usize),
}

impl Layout {
    fn of(encoder: &Encoder) -> Self {
        match encoder {
            Encoder::Number(_) | Encoder::Missing(_) => Self::Dense,
            Encoder::Vector(vector) => Self::StoredDense(vector.input),
            Encoder::OneHot(_) => Self::Codes,
            Encoder::Bins(_) | Encoder::Text(_) => Self::Sparse,
            Encoder::Sparse(sparse) => Self::StoredSparse(sparse.input),
        }
    }
}

#[derive(Clone)]
pub struct FeatureBlock<'a> {
    pub encoders: Vec<Encoder>,
    /// It has a row for each of the frame's, and the encoders' features as its columns.
    pub matrix: Arc<Block<'a>>,
}

impl<'a> FeatureBlock<'a> {
    pub fn width(&self) -> usize {
        self.encoders.iter().map(Encoder::width).sum()
    }

    /// Runs the encoders over a frame. Those whose features are held alike share a block.
    pub fn encode(mut encoders: Vec<Encoder>, frame: &Frame<'a>, control: &Control) -> Result<Vec<Self>> {
        encoders.retain(|encoder| encoder.width() > 0);
        encoders.sort_by_key(Layout::of);
        let mut blocks = Vec::new();
        while let Some(layout) = encoders.first().map(Layout::of) {
            let encoders: Vec<Encoder> = encoders.extract_if(.., |encoder| Layout::of(encoder) == layout).collect();
            let matrix = borrow_stored(&encoders[0], frame).map_or_else(|| compute(&encoders, frame, control), Ok)?;
            blocks.push(Self { encoders, matrix: Arc::new(matrix) });
        }
        Ok(blocks)
    }
}

impl FeatureBlock<'static> {
    /// Runs encoders whose features are held alike, and keeps them in their order.
    pub fn compute(encoders: Vec<Encoder>, frame: &Frame, control: &Control) -> Result<Self> {
        Ok(Self { matrix: Arc::new(compute(&encoders, frame, control)?), encoders })
    }
}

/// Uses stored vectors or sparse rows where they lie. Only a batch that holds an outlier is copied.
fn borrow_stored<'a>(encoder: &Encoder, frame: &Frame<'a>) -> Option<Block<'a>> {
    let stored = |part: &Part<'a>| match part.columns[encoder.input()] {
        FrameColumn::Stored(column) => Some(column),
        _ => None,
    };
    let clip = |values: &mut Cow<[f32]>, span: Range<usize>, clipping: f64| {
        if clipping != 1.0 {
            values.to_mut()[span].iter_mut().for_each(|value| *value = (f64::from(*value) * clipping) as f32);
        }
    };
    match encoder {
        Encoder::Vector(vector) if vector.centers.is_empty() => {
            let of_part = |part: &Part<'a>| {
                let Column::Vectors { values, width, .. } = stored(part)? else { return None };
                let mut values = Cow::from(&values[..]);
                for row in (0..part.rows.len()).take_while(|_| vector.norm_bounds.is_some()) {
                    let clipping = norm_clipping(vector.norm_bounds, part.columns[vector.input].value(row));
                    clip(&mut values, row * width..(row + 1) * width, clipping);
                }
                Some(values)
            };
            let parts = frame.parts.par_iter().map(of_part).collect::<Option<_>>()?;
            Some(Block::Dense(Dense::new(parts, vector.width, vector.factor)))
        }
        Encoder::Sparse(sparse) if sparse.used.is_none() => {
            let of_part = |part: &Part<'a>| {
                let Column::Sparse { offsets, indices, values } = stored(part)? else { return None };
                let mut values = Cow::from(&values[..]);
                for row in (0..part.rows.len()).take_while(|_| sparse.norm_bounds.is_some()) {
                    let clipping = sparse.clipping(part.columns[sparse.input].value(row));
                    clip(&mut values, offsets[row] as usize..offsets[row + 1] as usize, clipping);
                }
                Some(Csr { offsets: offsets[..].into(), indices: indices[..].into(), values })
            };
            let parts = frame.parts.par_iter().map(of_part).collect::<Option<_>>()?;
            Some(Block::Sparse(Sparse::new(parts, sparse.width)))
        }
        _ => None,
    }
}

fn compute(encoders: &[Encoder], frame: &Frame, control: &Control) -> Result<Block<'static>> {
    let width = encoders.iter().map(Encoder::width).sum();
    Ok(match Layout::of(&encoders[0]) {
        Layout::Dense | Layout::StoredDense(_) => {
            let parts = map_chunks(frame, control, |part, rows| dense_chunk(encoders, width, part, rows).into())?;
            Block::Dense(Dense::new(parts, width, 1.0))
        }
        Layout::Codes => {
            let parts = map_chunks(frame, control, |part, rows| codes_chunk(encoders, part, rows))?;
            Block::Codes(Codes::new(parts, encoders.len(), width))
        }
        Layout::Sparse | Layout::StoredSparse(_) => {
            let parts = map_chunks(frame, control, |part, rows| sparse_chunk(encoders, part, rows))?;
            Block::Sparse(Sparse::new(parts, width))
        }
    })
}

fn map_chunks<T: Send>(
    frame: &Frame,
    control: &Control,
    encode: impl Fn(&Part, Range<usize>) -> T + Sync,
) -> Result<Vec<T>> {
    let mut chunks = Vec::new();
    for part in &frame.parts {
        let rows = part.rows.len();
        chunks.extend((0..rows).step_by(CHUNK_ROWS).map(|start| (part, start..rows.min(start + CHUNK_ROWS))));
    }
    chunks.into_par_iter().map(|(part, rows)| control.proceed().map(|()| encode(part, rows))).collect()
}

fn dense_chunk(encoders: &[Encoder], width: usize, part: &Part, rows: Range<usize>) -> Vec<f32> {
    let mut values = vec![0.0; rows.len() * width];
    for (encoder, start) in spans(encoders) {
        for (row, out) in rows.clone().zip(values.chunks_exact_mut(width)) {
            encoder.encode(|input| part.columns[input].value(row), |feature, x| out[start + feature] = x as f32);
        }
    }
    values
}

fn codes_chunk(encoders: &[Encoder], part: &Part, rows: Range<usize>) -> Vec<u32> {
    let mut codes = vec![Codes::NONE; rows.len() * encoders.len()];
    for (column, (encoder, start)) in spans(encoders).enumerate() {
        for (row, out) in rows.clone().zip(codes.chunks_exact_mut(encoders.len())) {
            encoder.encode(|input| part.columns[input].value(row), |feature, _| out[column] = (start + feature) as u32);
        }
    }
    codes
}

fn sparse_chunk(encoders: &[Encoder], part: &Part, rows: Range<usize>) -> Csr<'static> {
    let mut offsets = vec![0];
    let mut indices = Vec::with_capacity(2 * encoders.len() * rows.len());
    let mut values = Vec::with_capacity(indices.capacity());
    for row in rows {
        for (encoder, start) in spans(encoders) {
            let push = |feature, x| {
                indices.push((start + feature) as u32);
                values.push(x as f32);
            };
            encoder.encode(|input| part.columns[input].value(row), push);
        }
        offsets.push(indices.len() as u32);
    }
    Csr { offsets: offsets.into(), indices: indices.into(), values: values.into() }
}
