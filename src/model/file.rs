//! A model on disk: `LINCLASS`, a format version and a length (little-endian `u32` and `u64`),
//! that many bytes of JSON, and the weights as little-endian `f32`, one feature after another.

use std::io::Write;

use ndarray::Array2;

use super::{Definition, Model};
use crate::error::{Code, Result, ensure};

const MAGIC: &[u8; 8] = b"LINCLASS";
const VERSION: u32 = 1;

const _: () = assert!(cfg!(target_endian = "little"), "weights are written as they lie in memory");

pub fn write(model: &Model, out: &mut impl Write) -> Result<()> {
    let json = serde_json::to_vec(&model.definition).map_err(std::io::Error::from)?;
    let weights = bytemuck::cast_slice(model.weights.as_slice().expect("standard layout"));
    let parts: [&[u8]; 5] = [MAGIC, &VERSION.to_le_bytes(), &(json.len() as u64).to_le_bytes(), &json, weights];
    Ok(parts.into_iter().try_for_each(|part| out.write_all(part))?)
}

pub fn read(bytes: &[u8]) -> Result<Model> {
    let damaged =
        |why: &dyn std::fmt::Display| Code::DamagedData.because(format!("the stored model is damaged: {why}"));
    let (version, rest) = bytes
        .strip_prefix(MAGIC)
        .and_then(<[u8]>::split_first_chunk)
        .ok_or_else(|| damaged(&"it is not a linclass model"))?;
    let version = u32::from_le_bytes(*version);
    ensure!(
        version == VERSION,
        UnknownFormatVersion,
        "the stored model has format version {version}, and this linclass reads {VERSION}; upgrade linclass"
    );
    let split =
        rest.split_first_chunk().and_then(|(length, rest)| rest.split_at_checked(u64::from_le_bytes(*length) as usize));
    let (json, weights) = split.ok_or_else(|| damaged(&"it is cut short"))?;
    let definition: Definition = serde_json::from_slice(json).map_err(|error| damaged(&error))?;
    let weights: Vec<f32> = weights.as_chunks().0.iter().map(|&weight| f32::from_le_bytes(weight)).collect();
    let rows = definition.features.width() + 1;
    let weights = Array2::from_shape_vec((rows, weights.len() / rows), weights).map_err(|error| damaged(&error))?;
    Model::new(definition, weights).map_err(|error| damaged(&error))
}
