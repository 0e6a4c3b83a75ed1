//! The algebraic viewpoint: the matrix and the bias, in the units of the user's columns.

use std::io::Write;

use serde::{Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

use crate::error::Result;
use crate::features::Encoder;
use crate::model::{Coefficient, Model, RawWeights};

/// A sparse column may have millions of positions, so the long lists are made as they are written.
#[derive(Serialize, ToSchema)]
pub struct Weights<'a> {
    classes: &'a [Value],
    /// The class of each row of `weights`: the positive one, or all.
    rows: Vec<&'a Value>,
    #[schema(value_type = Vec<String>)]
    features: Names<'a>,
    /// With `bias_trick`, each row ends with its bias and `features` with `(bias)`.
    #[schema(value_type = Vec<Vec<f64>>)]
    weights: Vec<Row<'a>>,
    bias: Vec<f64>,
    /// The norms of each row, without its bias.
    norms: Vec<Norms>,
    /// They are there only for a small logistic or softmax fit with no penalty and no class weights.
    coefficients: Option<&'a [Coefficient]>,
}

#[derive(Serialize, ToSchema)]
struct Norms {
    l1: f64,
    l2: f64,
}

#[derive(Clone, Copy)]
struct Names<'a> {
    model: &'a Model,
    bias_trick: bool,
}

struct Row<'a> {
    names: Names<'a>,
    raw: &'a RawWeights,
    output: usize,
}

/// Lists every feature, and every position of a sparse column whether it has a feature or not.
/// Each item is an encoder, a position in it, and the row of the model's weights if there is one.
fn positions(model: &Model) -> impl Iterator<Item = (&Encoder, usize, Option<usize>)> {
    model.features.spans().flat_map(|(encoder, start)| {
        let sparse = if let Encoder::Sparse(sparse) = encoder { Some(sparse) } else { None };
        let feature = move |position: usize| sparse.map_or(Some(position), |sparse| sparse.feature(position as u32));
        (0..sparse.map_or(encoder.width(), |sparse| sparse.width))
            .map(move |position| (encoder, position, feature(position).map(|feature| start + feature)))
    })
}

impl Serialize for Names<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let inputs = &self.model.features.inputs;
        let names = positions(self.model).map(|(encoder, position, _)| match encoder {
            Encoder::Sparse(sparse) => format!("{}[{position}]", inputs[sparse.input].name),
            _ => encoder.name(position, inputs),
        });
        json.collect_seq(names.chain(self.bias_trick.then(|| "(bias)".to_owned())))
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let weights = positions(self.names.model)
            .map(|(.., feature)| feature.map_or(0.0, |feature| self.raw.weights[(feature, self.output)]));
        json.collect_seq(weights.chain(self.names.bias_trick.then(|| self.raw.bias[self.output])))
    }
}

pub fn write(model: &Model, bias_trick: bool, out: &mut impl Write) -> Result<()> {
    let (raw, names, outputs) = (&model.raw_weights(), Names { model, bias_trick }, || 0..model.outputs());
    let norms = |output| {
        let weights = raw.weights.column(output);
        Norms {
            l1: weights.fold(0.0, |sum, weight| sum + weight.abs()),
            l2: weights.fold(0.0, |norm: f64, &weight| norm.hypot(weight)),
        }
    };
    let view = Weights {
        classes: &model.classes.labels,
        rows: outputs().map(|output| &model.classes.labels[model.class_of(output)]).collect(),
        features: names,
        weights: outputs().map(|output| Row { names, raw, output }).collect(),
        bias: raw.bias.to_vec(),
        norms: outputs().map(norms).collect(),
        coefficients: model.card.coefficients.as_deref(),
    };
    Ok(serde_json::to_writer(out, &view).map_err(std::io::Error::from)?)
}
