//! Finds the image that `image_shape` describes: one vector, or as many number columns as it has values.

use hashbrown::HashMap;

use super::task::Task;
use crate::error::{Result, bail};
use crate::features::{Encoder, Features};
use crate::solve::Cutout;
use crate::table::{ColumnInfo, Kind};

enum Image<'a> {
    Vector(&'a ColumnInfo),
    Numbers(Vec<&'a ColumnInfo>),
}

fn find<'a>(task: &'a Task, shape: &[usize]) -> Result<Image<'a>> {
    let values: usize = shape.iter().product();
    let columns = || task.selection.candidates.iter().map(|&column| &task.job.table.columns[column]);
    // A LIBSVM file may count from 1, and leaves out trailing positions that are always zero.
    let fits = |info: &&ColumnInfo| {
        info.width.is_some_and(|width| {
            width == values || (info.kind == Kind::Sparse && width <= values + 1 && 2 * width > values)
        })
    };
    let numbers: Vec<_> = columns().filter(|info| info.kind == Kind::Number).collect();
    match columns().find(fits) {
        Some(vector) => Ok(Image::Vector(vector)),
        None if numbers.len() == values => Ok(Image::Numbers(numbers)),
        None => bail!(
            InvalidSpec,
            "`image_shape` has {values} values, but no vector has that width and there are {} number columns",
            numbers.len()
        ),
    }
}

pub fn check(task: &Task) -> Result<()> {
    task.job.spec.image_shape.iter().try_for_each(|shape| find(task, shape).map(drop))
}

/// The feature of each of the image's values.
pub fn pixels(task: &Task, features: &Features) -> Option<Vec<Option<u32>>> {
    let shape = task.job.spec.image_shape.as_ref()?;
    let own = features
        .spans()
        .filter(|(encoder, _)| matches!(encoder, Encoder::Number(_) | Encoder::Vector(_) | Encoder::Sparse(_)));
    let encoders: HashMap<&str, _> =
        own.map(|(encoder, start)| (features.inputs[encoder.input()].name.as_str(), (encoder, start as u32))).collect();
    let values = shape.iter().product::<usize>() as u32;
    Some(match find(task, shape).ok()? {
        Image::Numbers(columns) => columns.iter().map(|info| Some(encoders.get(info.name.as_str())?.1)).collect(),
        Image::Vector(info) => match *encoders.get(info.name.as_str())? {
            (Encoder::Sparse(sparse), start) => {
                let first = u32::from(sparse.width > values as usize);
                (first..first + values).map(|position| Some(start + sparse.feature(position)? as u32)).collect()
            }
            (_, start) => (start..start + values).map(Some).collect(),
        },
    })
}

pub fn cutout(task: &Task, features: &Features) -> Option<Cutout> {
    let (side, shape) = (task.job.spec.cutout.filter(|&side| side > 0)?, task.job.spec.image_shape.as_ref()?);
    let (height, width, channels) = (shape[0], shape[1], shape.get(2).copied().unwrap_or(1));
    let mut places = vec![None; features.width()];
    for (value, feature) in pixels(task, features)?.into_iter().enumerate() {
        feature
            .inspect(|&feature| places[feature as usize] = Some((value / channels / width, value / channels % width)));
    }
    Some(Cutout { side, height, width, pixels: places })
}
