//! Predictions as the tensors of an inference reply.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::request::{InferenceRequest, RequestedOutput};
use super::tensor::{Datatype, Tensor, TensorInfo, parameter};
use crate::error::{Result, bail, listed, quoted};
use crate::model::{LabelType, Model, Verdict};
use crate::service::{BatchPredictions, VersionedModel, new_id};

const LABELS: &str = "predict";
const PROBABILITIES: &str = "predict_proba";

#[derive(Serialize, ToSchema)]
pub struct InferenceReply<'a> {
    model_name: &'a str,
    model_version: String,
    id: String,
    /// Any warnings, as one string under `warnings`.
    #[schema(value_type = Object)]
    parameters: Map<String, Value>,
    #[schema(value_type = Vec<Tensor>)]
    outputs: Vec<OutputTensor<'a>>,
    /// The data of the binary tensors, which is sent after the JSON.
    #[serde(skip)]
    binary: Vec<TensorData<'a>>,
}

/// A [`Tensor`] whose values are made as they are written.
#[derive(Serialize)]
struct OutputTensor<'a> {
    #[serde(flatten)]
    info: TensorInfo,
    parameters: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<TensorData<'a>>,
}

#[derive(Clone, Copy)]
enum TensorData<'a> {
    Labels(&'a Model, &'a [Verdict]),
    Probabilities(&'a [f64]),
}

/// Describes the tensors that a model can give.
pub fn outputs(model: &Model) -> Vec<TensorInfo> {
    let label_type = match model.tensor_label_type() {
        LabelType::Boolean => Datatype::Bool,
        LabelType::Integer => Datatype::Int64,
        LabelType::Number => Datatype::Fp64,
        LabelType::Text => Datatype::Bytes,
    };
    let mut outputs = vec![TensorInfo::new(LABELS, label_type, 1)];
    if model.head.has_probabilities() {
        outputs.push(TensorInfo::new(PROBABILITIES, Datatype::Fp64, model.classes.len()));
    }
    outputs
}

impl<'a> InferenceReply<'a> {
    pub fn new(
        model: &'a VersionedModel,
        request: InferenceRequest,
        predictions: &'a BatchPredictions,
    ) -> Result<Self> {
        let mut reply = Self {
            model_name: model.name(),
            model_version: model.version().to_string(),
            id: request.id.unwrap_or_else(new_id),
            parameters: Map::new(),
            outputs: Vec::new(),
            binary: Vec::new(),
        };
        if !predictions.warnings.is_empty() {
            let details: Vec<&str> = predictions.warnings.iter().map(|warning| warning.detail.as_str()).collect();
            reply.parameters.insert("warnings".to_owned(), details.join("; ").into());
        }
        let offered = outputs(model.model());
        let mut requested = request.outputs.unwrap_or_default();
        if requested.is_empty() {
            requested.extend(offered.iter().map(|info| RequestedOutput { name: info.name.clone(), parameters: None }));
        }
        for output in requested {
            let mut info = reply.find_unsent(&offered, &output.name)?;
            info.shape[0] = predictions.verdicts.len() as i64;
            let values = match info.name.as_str() {
                LABELS => TensorData::Labels(model.model(), &predictions.verdicts),
                _ => TensorData::Probabilities(&predictions.probabilities),
            };
            let as_binary =
                parameter(&output.parameters, "binary_data").or(parameter(&request.parameters, "binary_data_output"));
            reply.push(info, values, as_binary == Some(&json!(true)));
        }
        Ok(reply)
    }

    fn find_unsent(&self, offered: &[TensorInfo], name: &str) -> Result<TensorInfo> {
        let is_sent = self.outputs.iter().any(|tensor| tensor.info.name == name);
        match offered.iter().find(|info| info.name == name) {
            Some(info) if !is_sent => Ok(info.clone()),
            _ => bail!(
                InvalidRow,
                "cannot give the output {}; there is one each of {}",
                quoted(name),
                listed(offered.iter().map(|info| &info.name))
            ),
        }
    }

    fn push(&mut self, info: TensorInfo, data: TensorData<'a>, as_binary: bool) {
        let mut parameters = Map::new();
        if info.datatype == Datatype::Bytes {
            parameters.insert("content_type".to_owned(), json!("str"));
        }
        if as_binary {
            parameters.insert("binary_data_size".to_owned(), json!(length_of(|out| data.write_binary(out))));
            self.binary.push(data);
        }
        self.outputs.push(OutputTensor { info, parameters, data: (!as_binary).then_some(data) });
    }

    /// If binary data follows the JSON, returns the length of the JSON.
    pub fn write(&self, out: &mut impl Write) -> Result<Option<usize>> {
        serde_json::to_writer(&mut *out, self).map_err(io::Error::from)?;
        self.binary.iter().try_for_each(|data| data.write_binary(out))?;
        Ok((!self.binary.is_empty()).then(|| length_of(|out| Ok(serde_json::to_writer(out, self)?))))
    }
}

impl TensorData<'_> {
    fn write_binary(self, out: &mut impl Write) -> io::Result<()> {
        let (model, verdicts) = match self {
            Self::Probabilities(values) => return out.write_all(bytemuck::cast_slice(values)),
            Self::Labels(model, verdicts) => (model, verdicts),
        };
        let is_integer = model.tensor_label_type() == LabelType::Integer;
        labels(model, verdicts).try_for_each(|label| match label {
            Value::String(text) => {
                out.write_all(&(text.len() as u32).to_le_bytes()).and(out.write_all(text.as_bytes()))
            }
            Value::Bool(truth) => out.write_all(&[truth.into()]),
            _ if is_integer => out.write_all(&label.as_i64().unwrap_or_default().to_le_bytes()),
            _ => out.write_all(&label.as_f64().unwrap_or_default().to_le_bytes()),
        })
    }
}

impl Serialize for TensorData<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Labels(model, verdicts) => json.collect_seq(labels(model, verdicts)),
            Self::Probabilities(values) => values.serialize(json),
        }
    }
}

/// A tensor has no nulls, so a model that may abstain gives text, which is empty when it does.
fn labels(model: &Model, verdicts: &[Verdict]) -> impl Iterator<Item = Value> {
    let is_text = model.tensor_label_type() == LabelType::Text;
    verdicts.iter().map(move |verdict| match is_text {
        true => if verdict.abstains { "" } else { model.classes.key(verdict.class) }.into(),
        false => model.classes.labels[verdict.class].clone(),
    })
}

/// Counts bytes, and keeps none.
struct ByteCounter(usize);

impl Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn length_of(write: impl FnOnce(&mut ByteCounter) -> io::Result<()>) -> usize {
    let mut counter = ByteCounter(0);
    write(&mut counter).expect("counting cannot fail");
    counter.0
}
