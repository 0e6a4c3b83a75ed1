//! A model on disk. All numbers are little-endian, and the parts are:
//!
//! 1. `LINCLASS`, and the format version as a `u32`.
//! 2. A length as a `u64`, and that many bytes of JSON. From version 3 on, it has a profile of the training rows.
//! 3. From version 2 on, a length as a `u64`, and that many bytes of training rows' `u64` fingerprints.
//! 4. From version 4 on, a length as a `u64`, and that many bytes of JSON: validation's mistakes, or null.
//! 5. The weights as `f32`, one feature after another.

use std::io::Write;

use ndarray::Array2;

use super::{Definition, Model, TrainingSample};
use crate::error::{Code, Result, ensure};
use crate::memory::{self, ReservingWriter};

const MAGIC: &[u8; 8] = b"LINCLASS";
const VERSION: u32 = 4;

const _: () = assert!(cfg!(target_endian = "little"), "weights are written as they lie in memory");

pub fn write(model: &Model, out: &mut impl Write) -> Result<()> {
    let mut json = ReservingWriter::default();
    serde_json::to_writer(&mut json, &model.definition).map_err(std::io::Error::from)?;
    let mistakes = serde_json::to_vec(&model.mistakes).map_err(std::io::Error::from)?;
    out.write_all(MAGIC)?;
    out.write_all(&VERSION.to_le_bytes())?;
    for section in [&json.0[..], bytemuck::cast_slice(&model.training_sample.0), &mistakes] {
        out.write_all(&(section.len() as u64).to_le_bytes())?;
        out.write_all(section)?;
    }
    Ok(out.write_all(bytemuck::cast_slice(model.weights.as_slice().expect("standard layout")))?)
}

pub fn read(bytes: &[u8]) -> Result<Model> {
    let damaged =
        |why: &dyn std::fmt::Display| Code::DamagedData.because(format!("the stored model is damaged: {why}"));
    let (version, mut rest) = bytes
        .strip_prefix(MAGIC)
        .and_then(<[u8]>::split_first_chunk)
        .ok_or_else(|| damaged(&"it is not a linclass model"))?;
    let version = u32::from_le_bytes(*version);
    ensure!(
        (1..=VERSION).contains(&version),
        UnknownFormatVersion,
        "the stored model has format version {version}, and this linclass reads up to {VERSION}; upgrade linclass"
    );
    let mut section = || next_section(&mut rest).ok_or_else(|| damaged(&"it is cut short"));
    let definition: Definition = memory::from_json(section()?).map_err(|error| damaged(&error))?;
    let fingerprints = if version >= 2 { section()? } else { &[] };
    let sample = TrainingSample(fingerprints.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect());
    let mistakes =
        if version >= 4 { serde_json::from_slice(section()?).map_err(|error| damaged(&error))? } else { None };
    let weights = memory::collect(rest.as_chunks().0.iter().copied().map(f32::from_le_bytes));
    let rows = definition.features.width() + 1;
    let weights = Array2::from_shape_vec((rows, weights.len() / rows), weights).map_err(|error| damaged(&error))?;
    Ok(Model::new(definition, weights).map_err(|error| damaged(&error))?.with_training_rows(sample, mistakes))
}

/// Takes a length, and that many bytes, from the front of `bytes`.
fn next_section<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
    bytes.split_off(..usize::try_from(length).ok()?)
}
