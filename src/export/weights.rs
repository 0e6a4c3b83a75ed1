//! The algebraic viewpoint: the matrix and the bias, in the units of the user's columns.

use std::io::Write;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::error::{Result, ensure};
use crate::features::Encoder;
use crate::model::{Coefficient, Model, RawWeights};

/// The positions of sparse columns that no training row had may take up this much of a reply, with a name and zeros each.
const MAX_UNUSED_BYTES: usize = 512 << 20;
const ZERO: &str = "0.0,";

#[derive(Clone, Copy, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Options {
    /// Appends the bias to each row, as the weight of a constant 1.
    bias_trick: Option<bool>,
    /// Leaves out the positions of a sparse column that the model keeps no weight for, which are all zero.
    skip_unused: Option<bool>,
}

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
    skips_unused: bool,
}

struct Row<'a> {
    names: Names<'a>,
    raw: &'a RawWeights,
    output: usize,
}

impl<'a> Names<'a> {
    /// Lists every feature and, unless they are skipped, the positions of a sparse column that have none.
    /// Each item is an encoder, a position in it, and the row of the model's weights if there is one.
    fn positions(self) -> impl Iterator<Item = (&'a Encoder, usize, Option<usize>)> {
        self.model.features.spans().flat_map(move |(encoder, start)| {
            let sparse = if let Encoder::Sparse(sparse) = encoder { Some(sparse) } else { None };
            let used = sparse.and_then(|sparse| sparse.used.as_ref()).filter(|_| self.skips_unused);
            let count = sparse.filter(|_| used.is_none()).map_or(encoder.width(), |sparse| sparse.width);
            (0..count).map(move |index| {
                let position = used.map_or(index, |used| used[index] as usize);
                let feature = sparse.map_or(Some(position), |sparse| sparse.feature(position as u32));
                (encoder, position, feature.map(|feature| start + feature))
            })
        })
    }
}

/// A file of a few bytes can name a position in the millions, and every one below it would be listed.
fn check_unused(model: &Model) -> Result<()> {
    let unused_bytes = |encoder: &Encoder| {
        let Encoder::Sparse(sparse) = encoder else { return 0 };
        let name = format!("\"{}[{}]\",", model.features.inputs[sparse.input].name, sparse.width);
        (sparse.width - encoder.width()) * (name.len() + ZERO.len() * model.outputs())
    };
    ensure!(
        model.features.encoders.iter().map(unused_bytes).sum::<usize>() <= MAX_UNUSED_BYTES,
        LimitExceeded,
        "the reply would be hundreds of megabytes of zeros, for positions that no training row had; add `skip_unused=true`"
    );
    Ok(())
}

impl Serialize for Names<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let inputs = &self.model.features.inputs;
        let names = self.positions().map(|(encoder, position, _)| match encoder {
            Encoder::Sparse(sparse) => format!("{}[{position}]", inputs[sparse.input].name),
            _ => encoder.name(position, inputs),
        });
        json.collect_seq(names.chain(self.bias_trick.then(|| "(bias)".to_owned())))
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let weights = self
            .names
            .positions()
            .map(|(.., feature)| feature.map_or(0.0, |feature| self.raw.weights[(feature, self.output)]));
        json.collect_seq(weights.chain(self.names.bias_trick.then(|| self.raw.bias[self.output])))
    }
}

pub fn write(model: &Model, Options { bias_trick, skip_unused }: Options, out: &mut impl Write) -> Result<()> {
    let names = Names { model, bias_trick: bias_trick == Some(true), skips_unused: skip_unused == Some(true) };
    if !names.skips_unused {
        check_unused(model)?;
    }
    let raw = &model.raw_weights();
    let outputs = || 0..model.outputs();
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
