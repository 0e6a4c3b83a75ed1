//! Encodes a frame's rows into the blocks of a design matrix.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::frame::{Frame, Part, Series};
use super::{Encoder, Features};
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Block, Codes, Csr, Dense, Design, Sparse};
use crate::table::Column;

/// Rows that one task encodes.
const STRETCH: usize = 2048;

/// Neighbouring encoders with the same form share a block. They are kept in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    Dense,
    Vector(usize),
    Codes,
    Sparse,
    StoredSparse(usize),
}

impl Encoder {
    pub(super) fn form(&self) -> Form {
        match self {
            Self::Number(_) | Self::Missing(_) => Form::Dense,
            Self::Vector(vector) => Form::Vector(vector.input),
            Self::OneHot(_) => Form::Codes,
            Self::Bins(_) | Self::Text(_) => Form::Sparse,
            Self::Sparse(sparse) => Form::StoredSparse(sparse.input),
        }
    }
}

impl Features {
    pub fn design<'a>(&self, frame: &Frame<'a>, bias: bool, control: &Control) -> Result<Design<'a>> {
        let groups = self
            .encoders
            .chunk_by(|a, b| a.form() == b.form())
            .filter(|group| group.iter().any(|encoder| encoder.width() > 0));
        let blocks = groups
            .map(|encoders| in_place(encoders, frame).unwrap_or_else(|| encode(encoders, frame, control)))
            .collect();
        control.proceed().map(|()| Design::new(blocks, frame.rows(), bias))
    }
}

fn in_place<'a>(encoders: &[Encoder], frame: &Frame<'a>) -> Option<Block<'a>> {
    let stored = frame
        .parts
        .iter()
        .map(|part| if let Series::Stored(column) = part.series[encoders[0].input()] { Some(column) } else { None });
    match encoders {
        [Encoder::Vector(vector)] if vector.centers.is_empty() => {
            let parts = stored.map(|column| {
                if let Column::Vectors { values, .. } = column? { Some(Cow::from(&values[..])) } else { None }
            });
            Some(Block::Dense(Dense::new(parts.collect::<Option<_>>()?, vector.width, vector.factor)))
        }
        [Encoder::Sparse(sparse)] if sparse.used.is_none() => {
            let parts = stored.map(|column| {
                let Column::Sparse { offsets, indices, values } = column? else { return None };
                Some(Csr { offsets: offsets[..].into(), indices: indices[..].into(), values: values[..].into() })
            });
            Some(Block::Sparse(Sparse::new(parts.collect::<Option<_>>()?, sparse.width)))
        }
        _ => None,
    }
}

fn encode(encoders: &[Encoder], frame: &Frame, control: &Control) -> Block<'static> {
    let width: usize = encoders.iter().map(Encoder::width).sum();
    let starts = || encoders.iter().scan(0, |start, encoder| Some(std::mem::replace(start, *start + encoder.width())));
    match encoders[0].form() {
        Form::Dense | Form::Vector(_) => {
            let parts = in_stretches(frame, control, |part, rows| {
                let mut values = vec![0.0; rows.len() * width];
                for (encoder, start) in encoders.iter().zip(starts()) {
                    for (row, out) in rows.clone().zip(values.chunks_exact_mut(width)) {
                        encoder.encode(
                            |input| part.series[input].value(row),
                            |feature, value| out[start + feature] = value as f32,
                        );
                    }
                }
                Cow::from(values)
            });
            Block::Dense(Dense::new(parts, width, 1.0))
        }
        Form::Codes => {
            let parts = in_stretches(frame, control, |part, rows| {
                let mut codes = vec![Codes::NONE; rows.len() * encoders.len()];
                for (column, (encoder, start)) in encoders.iter().zip(starts()).enumerate() {
                    for (row, out) in rows.clone().zip(codes.chunks_exact_mut(encoders.len())) {
                        encoder.encode(
                            |input| part.series[input].value(row),
                            |feature, _| out[column] = (start + feature) as u32,
                        );
                    }
                }
                codes
            });
            Block::Codes(Codes::new(parts, encoders.len(), width))
        }
        Form::Sparse | Form::StoredSparse(_) => {
            let parts = in_stretches(frame, control, |part, rows| {
                let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
                for row in rows {
                    for (encoder, start) in encoders.iter().zip(starts()) {
                        let push = |feature, value| {
                            indices.push((start + feature) as u32);
                            values.push(value as f32);
                        };
                        encoder.encode(|input| part.series[input].value(row), push);
                    }
                    offsets.push(indices.len() as u32);
                }
                Csr { offsets: offsets.into(), indices: indices.into(), values: values.into() }
            });
            Block::Sparse(Sparse::new(parts, width))
        }
    }
}

/// Once cancelled, the stretches that are left are empty.
fn in_stretches<T: Send>(frame: &Frame, control: &Control, encode: impl Fn(&Part, Range<usize>) -> T + Sync) -> Vec<T> {
    let cut = |part: &Part| {
        let rows = part.rows.len();
        (0..rows).step_by(STRETCH).map(move |start| start..rows.min(start + STRETCH))
    };
    let stretches: Vec<_> = frame.parts.iter().flat_map(|part| cut(part).map(move |rows| (part, rows))).collect();
    stretches
        .into_par_iter()
        .map(|(part, rows)| encode(part, if control.is_cancelled() { 0..0 } else { rows }))
        .collect()
}
