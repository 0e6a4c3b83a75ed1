//! Predictions as the tensors of an inference reply.

use serde::Serialize;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::request::{InferenceRequest, RequestedOutput};
use super::tensor::{Datatype, Tensor, TensorInfo, encode, parameter};
use crate::error::{Result, bail, listed, quoted};
use crate::model::{LabelType, Model};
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
    outputs: Vec<Tensor>,
    /// The data of the binary tensors, if there are any. It is sent after the JSON.
    #[serde(skip)]
    pub binary: Option<Vec<u8>>,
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
    pub fn new(model: &'a VersionedModel, request: InferenceRequest, predictions: &BatchPredictions) -> Result<Self> {
        let mut reply = Self {
            model_name: model.name(),
            model_version: model.version().to_string(),
            id: request.id.unwrap_or_else(new_id),
            parameters: Map::new(),
            outputs: Vec::new(),
            binary: None,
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
                LABELS => labels(model.model(), predictions),
                _ => predictions.probabilities.iter().map(|&probability| probability.into()).collect(),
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

    fn push(&mut self, info: TensorInfo, values: Vec<Value>, as_binary: bool) {
        let mut parameters = Map::new();
        if info.datatype == Datatype::Bytes {
            parameters.insert("content_type".to_owned(), json!("str"));
        }
        if as_binary {
            let binary = self.binary.get_or_insert_default();
            let start = binary.len();
            values.iter().for_each(|value| encode(info.datatype, value, binary));
            parameters.insert("binary_data_size".to_owned(), json!(binary.len() - start));
        }
        self.outputs.push(Tensor { info, parameters: Some(parameters), data: (!as_binary).then(|| values.into()) });
    }
}

/// A tensor has no nulls, so a model that may abstain gives text, which is empty when it does.
fn labels(model: &Model, predictions: &BatchPredictions) -> Vec<Value> {
    let verdicts = predictions.verdicts.iter();
    if model.tensor_label_type() == LabelType::Text {
        verdicts.map(|verdict| if verdict.abstains { "" } else { model.classes.key(verdict.class) }.into()).collect()
    } else {
        verdicts.map(|verdict| model.classes.labels[verdict.class].clone()).collect()
    }
}
