//! The image that `image_shape` describes: one vector, or as many number columns as it has values.

use hashbrown::HashMap;

use crate::error::{Result, bail};
use crate::features::{Encoder, Input};
use crate::solve::Cutout;
use crate::table::{ColumnInfo, Kind, Table};

#[derive(Clone)]
pub struct Image {
    height: usize,
    width: usize,
    channels: usize,
    source: Source,
}

/// The names of the columns that hold the pixels.
#[derive(Clone)]
enum Source {
    Vector(String),
    Numbers(Vec<String>),
}

impl Image {
    /// `eligible` are the columns that may hold the pixels. They include constant ones, such as an image's blank corners.
    pub(super) fn find(shape: &[usize], table: &Table, eligible: &[usize]) -> Result<Self> {
        let values: usize = shape.iter().product();
        let columns = || eligible.iter().map(|&column| &table.columns[column]);
        // A LIBSVM file may count from 1, and leaves out trailing positions that are always zero.
        let fits = |info: &&ColumnInfo| {
            info.width.is_some_and(|width| {
                width == values || (info.kind == Kind::Sparse && width <= values + 1 && 2 * width > values)
            })
        };
        let numbers: Vec<_> =
            columns().filter(|info| info.kind == Kind::Number).map(|info| info.name.clone()).collect();
        let source = match columns().find(fits) {
            Some(vector) => Source::Vector(vector.name.clone()),
            None if numbers.len() == values => Source::Numbers(numbers),
            None => bail!(
                InvalidSpec,
                "`image_shape` has {values} values, but no vector has that width and there are {} number columns",
                numbers.len()
            ),
        };
        Ok(Self { height: shape[0], width: shape[1], channels: shape.get(2).copied().unwrap_or(1), source })
    }

    /// The feature of each of the image's values, when the encoders' features lie side by side.
    pub fn pixels<'e>(
        &self,
        encoders: impl Iterator<Item = &'e Encoder>,
        inputs: &[Input],
    ) -> Option<Vec<Option<u32>>> {
        let mut by_name = HashMap::new();
        let mut start = 0;
        for encoder in encoders {
            if matches!(encoder, Encoder::Number(_) | Encoder::Vector(_) | Encoder::Sparse(_)) {
                by_name.insert(encoder.column(inputs), (encoder, start));
            }
            start += encoder.width() as u32;
        }
        let values = (self.height * self.width * self.channels) as u32;
        Some(match &self.source {
            Source::Numbers(names) => names.iter().map(|name| Some(by_name.get(name)?.1)).collect(),
            Source::Vector(name) => match *by_name.get(name)? {
                (Encoder::Sparse(sparse), start) => {
                    let first = u32::from(sparse.width > values as usize);
                    (first..first + values).map(|position| Some(start + sparse.feature(position)? as u32)).collect()
                }
                (_, start) => (start..start + values).map(Some).collect(),
            },
        })
    }

    /// Says where in the image each of a design's `features` lies, given what [`Self::pixels`] returned.
    pub fn cutout(&self, side: usize, pixels: &[Option<u32>], features: usize) -> Cutout {
        let mut coordinates = vec![None; features];
        for (value, feature) in pixels.iter().enumerate() {
            let pixel = value / self.channels;
            feature.inspect(|&feature| coordinates[feature as usize] = Some((pixel / self.width, pixel % self.width)));
        }
        Cutout { side, height: self.height, width: self.width, pixels: coordinates }
    }
}
