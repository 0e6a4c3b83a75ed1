//! The whole model as one JSON document, which another linclass imports unchanged.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::file::write_file;
use crate::error::{Code, Error, Result, ensure};
use crate::limits::{Limits, within};
use crate::memory;
use crate::model::{Definition, Model};

const FORMAT: &str = "linclass-model";
const VERSION: u32 = 3;

#[derive(Serialize, Deserialize)]
struct Document<'a> {
    format: Cow<'a, str>,
    format_version: u32,
    /// What it was called where it came from.
    name: Option<String>,
    model: Cow<'a, Definition>,
    /// One row an output: a weight for each encoded feature, and last the bias.
    weights: Vec<Vec<f32>>,
}

impl Model {
    /// Writes the model as JSON, which [`Model::load`], `linclass predict` and the service's import all read.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let name = self.card.spec.model.as_deref().unwrap_or("model");
        write_file(path.as_ref(), |mut out| write(self, name, &mut out))
    }

    /// Reads a model that [`Model::save`] or `linclass train` wrote, or that the service exported as JSON.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), &Limits::default())
    }
}

pub fn write(model: &Model, name: &str, out: &mut impl Write) -> Result<()> {
    let weights =
        model.weights().columns().into_iter().map(|weights| memory::collect(weights.iter().copied())).collect();
    let document = Document {
        format: FORMAT.into(),
        format_version: VERSION,
        name: Some(name.to_owned()),
        model: Cow::Borrowed(model),
        weights,
    };
    Ok(serde_json::to_writer(out, &document).map_err(std::io::Error::from)?)
}

pub fn read_file(path: &Path, limits: &Limits) -> Result<Model> {
    let read = || Ok(read(&std::fs::read(path)?, limits)?.0);
    read().map_err(|error: Error| error.at(path.display()))
}

/// Also returns the name that the model had.
pub fn read(json: &[u8], limits: &Limits) -> Result<(Model, Option<String>)> {
    #[derive(Deserialize)]
    struct Envelope {
        format: String,
        format_version: u32,
    }
    let invalid = |error: &dyn std::fmt::Display| {
        Code::InvalidFile.because(format!("this is not a model from `export?format=json`: {error}"))
    };
    within!(limits, max_archive_bytes, json.len() as u64, "bytes");
    let Envelope { format, format_version } = serde_json::from_slice(json).map_err(|error| invalid(&error))?;
    ensure!(format == FORMAT, InvalidFile, "`format` must be `{FORMAT}`");
    ensure!(
        (1..=VERSION).contains(&format_version),
        Unsupported,
        "the model has format version {format_version}, and this linclass reads up to {VERSION}; upgrade linclass"
    );
    let Document { name, model, weights, .. } = memory::from_json(json).map_err(|error| invalid(&error))?;
    within!(limits, max_width, model.features.inputs.iter().map(|input| input.width).max().unwrap_or(0), "positions");
    within!(limits, max_classes, model.classes.len(), "classes");
    let columns = weights.first().map_or(0, Vec::len);
    ensure!(weights.iter().all(|row| row.len() == columns), InvalidFile, "the rows of `weights` differ in length");
    memory::reserve_for::<f32>(columns * weights.len());
    let weights = Array2::from_shape_fn((columns, weights.len()), |(feature, output)| weights[output][feature]);
    Ok((Model::new(model.into_owned(), weights)?, name))
}
