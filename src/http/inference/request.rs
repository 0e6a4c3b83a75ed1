//! One inference: from tensors to columns, and from scores to tensors.

use std::io::Read;

use axum::http::{HeaderMap, header};
use axum::response::Response;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::tensor::{Datatype, Matrix, Tensor, TensorInfo, encode, parameter};
use crate::error::{Code, Result, bail, ensure, listed, quoted};
use crate::http::body::parsed_size;
use crate::http::reply;
use crate::memory::MemoryBudget;
use crate::model::{LabelType, Model, PredictOptions, Rows};
use crate::store::VersionRow;
use crate::table::{Batch, Column};

/// A request is held in memory. Larger work belongs on `/predict`.
pub const BYTES: usize = 256 << 20;
/// The most memory that a byte of binary data, or a value of the reply, comes to.
const BINARY_BYTE: usize = 32;
const REPLY_VALUE: usize = 128;
const JSON_LENGTH: &str = "inference-header-content-length";

#[derive(Deserialize, ToSchema)]
pub struct Inference {
    id: Option<String>,
    #[schema(value_type = Option<Object>)]
    parameters: Option<Map<String, Value>>,
    inputs: Vec<Tensor>,
    /// By default all.
    outputs: Option<Vec<WantedOutput>>,
}

#[derive(Deserialize, ToSchema)]
struct WantedOutput {
    name: String,
    #[schema(value_type = Option<Object>)]
    parameters: Option<Map<String, Value>>,
}

#[derive(Serialize, ToSchema)]
pub struct InferenceReply<'a> {
    model_name: &'a str,
    model_version: String,
    id: String,
    /// Any warnings, as one string under `warnings`.
    #[schema(value_type = Object)]
    parameters: Map<String, Value>,
    outputs: Vec<Tensor>,
}

pub fn outputs(model: &Model) -> Vec<TensorInfo> {
    let label = match model.tensor_label_type() {
        LabelType::Boolean => Datatype::Bool,
        LabelType::Integer => Datatype::Int64,
        LabelType::Number => Datatype::Fp64,
        LabelType::Text => Datatype::Bytes,
    };
    let chances =
        model.head.has_probabilities().then(|| TensorInfo::new("predict_proba", Datatype::Fp64, model.classes.len()));
    [TensorInfo::new("predict", label, 1)].into_iter().chain(chances).collect()
}

fn decompressed(headers: &HeaderMap, body: Bytes, budget: &MemoryBudget) -> Result<Bytes> {
    let mut decoder: Box<dyn Read> = match headers.get(header::CONTENT_ENCODING).map(|encoding| encoding.as_bytes()) {
        None | Some(b"identity") => return Ok(body),
        Some(b"gzip") => Box::new(flate2::read::MultiGzDecoder::new(&body[..])),
        Some(b"deflate") => Box::new(flate2::read::ZlibDecoder::new(&body[..])),
        Some(_) => bail!(MalformedRequest, "Content-Encoding must be gzip or deflate"),
    };
    let (mut plain, damaged) =
        (Vec::new(), |error| Code::MalformedRequest.because(format!("the body cannot be decompressed: {error}")));
    while let more @ 1.. = decoder.by_ref().take(1 << 20).read_to_end(&mut plain).map_err(damaged)? {
        ensure!(plain.len() <= BYTES, LimitExceeded, "the body decompresses to over {BYTES} bytes; use /predict");
        budget.reserve(2 * more as u64)?;
    }
    Ok(plain.into())
}

fn columns<'a>(model: &Model, tensors: &'a [Tensor], mut binary: &'a [u8]) -> Result<(Vec<String>, Batch)> {
    let (inputs, mut names, mut batch) = (&model.features.inputs, Vec::new(), Batch::default());
    let by_name: hashbrown::HashMap<&str, _> = inputs.iter().map(|input| (input.name.as_str(), input)).collect();
    for tensor in tensors {
        let mut add = || {
            let mut matrix = Matrix::read(tensor, &mut binary)?;
            let named = by_name.get(tensor.info.name.as_str()).map(|&input| std::slice::from_ref(input));
            // A lone tensor with a name of its own is the whole matrix. Others that name no input are ignored.
            let Some(fed) = named.or((tensors.len() == 1).then_some(inputs)) else { return Ok(()) };
            let widths = fed.iter().map(|input| if input.kind.is_scalar() { 1 } else { input.width });
            if tensor.info.shape.len() == 1 && matrix.rows == widths.clone().sum::<usize>() {
                (matrix.rows, matrix.width) = (1, matrix.rows);
            }
            let read: Vec<Column> = match fed {
                [input] if !input.kind.is_scalar() && (matrix.width > 1 || input.width == 1) => vec![matrix.vectors()?],
                _ if matrix.width == fed.len() => {
                    (0..matrix.width).map(|place| matrix.column(place)).collect::<Result<_>>()?
                }
                _ => bail!(
                    InvalidRow,
                    "its rows have {} values, but it stands for {}",
                    matrix.width,
                    listed(fed.iter().map(|input| &input.name))
                ),
            };
            ensure!(
                names.is_empty() || batch.rows == matrix.rows,
                InvalidRow,
                "it has {} rows, and the tensor before it {}",
                matrix.rows,
                batch.rows
            );
            names.extend(fed.iter().map(|input| input.name.clone()));
            batch.columns.extend(read);
            batch.rows = matrix.rows;
            Ok(())
        };
        add().map_err(|error| error.at(format_args!("input {}", quoted(&tensor.info.name))))?;
    }
    Ok((names, batch))
}

pub fn answer(
    model: &Model,
    version: &VersionRow,
    headers: &HeaderMap,
    body: Bytes,
    budget: &MemoryBudget,
) -> Result<Response> {
    let body = decompressed(headers, body, budget)?;
    let json_length = headers.get(JSON_LENGTH).map_or(Some(body.len()), |length| length.to_str().ok()?.parse().ok());
    let Some((json, binary)) = json_length.and_then(|length| body.split_at_checked(length)) else {
        bail!(MalformedRequest, "Inference-Header-Content-Length must be a length within the body")
    };
    budget.reserve(parsed_size(json) + (BINARY_BYTE * binary.len()) as u64)?;
    let request: Inference = serde_json::from_slice(json)
        .map_err(|error| Code::MalformedRequest.because(format!("the request is not valid: {error}")))?;
    let (names, batch) = columns(model, &request.inputs, binary)?;
    ensure!(
        batch.rows * model.classes.len() <= BYTES / 16,
        LimitExceeded,
        "the reply would be too large to hold in memory; use /predict"
    );
    budget.reserve((REPLY_VALUE * batch.rows * (model.classes.len() + 2)) as u64)?;
    let (mut labels, mut chances, is_text) =
        (Vec::new(), vec![0.0; batch.rows * model.classes.len()], model.tensor_label_type() == LabelType::Text);
    let warnings = model.predict(Rows::Batch(&names, &batch), &PredictOptions::default()).run(Ok, |scored| {
        for (scores, chances) in
            scored.scores.chunks_exact(model.outputs()).zip(chances.chunks_exact_mut(model.classes.len()))
        {
            let verdict = model.head.decide(scores.iter().copied(), chances);
            labels.push(match is_text {
                true => if verdict.abstains { "" } else { model.classes.key(verdict.class) }.into(),
                false => model.classes.labels[verdict.class].clone(),
            });
        }
        Ok(())
    })?;

    let offered = outputs(model);
    let all = || offered.iter().map(|output| WantedOutput { name: output.name.clone(), parameters: None }).collect();
    let (mut tensors, mut binary, mut has_binary) = (Vec::new(), Vec::new(), false);
    for wanted in request.outputs.filter(|wanted| !wanted.is_empty()).unwrap_or_else(all) {
        let info = offered.iter().find(|output| {
            output.name == wanted.name && tensors.iter().all(|sent: &Tensor| sent.info.name != wanted.name)
        });
        let unknown = || {
            format!(
                "cannot give the output {}; there is one each of {}",
                quoted(&wanted.name),
                listed(offered.iter().map(|output| &output.name))
            )
        };
        let mut info = info.ok_or_else(|| Code::InvalidRow.because(unknown()))?.clone();
        info.shape[0] = batch.rows as i64;
        let values: Vec<Value> = if info.name == "predict" {
            std::mem::take(&mut labels)
        } else {
            chances.iter().map(|&chance| chance.into()).collect()
        };
        let is_binary = parameter(&wanted.parameters, "binary_data")
            .or(parameter(&request.parameters, "binary_data_output"))
            == Some(&json!(true));
        let mut parameters =
            Map::from_iter((info.datatype == Datatype::Bytes).then(|| ("content_type".to_owned(), json!("str"))));
        if is_binary {
            let start = binary.len();
            values.iter().for_each(|value| encode(info.datatype, value, &mut binary));
            parameters.insert("binary_data_size".to_owned(), json!(binary.len() - start));
        }
        has_binary |= is_binary;
        tensors.push(Tensor { info, parameters: Some(parameters), data: (!is_binary).then(|| values.into()) });
    }
    let warnings: Vec<String> = warnings.into_iter().map(|warning| warning.detail).collect();
    let parameters =
        Map::from_iter((!warnings.is_empty()).then(|| ("warnings".to_owned(), warnings.join("; ").into())));
    let id = request.id.unwrap_or_else(crate::store::new_id);
    let reply = InferenceReply {
        model_name: &version.name,
        model_version: version.version.to_string(),
        id,
        parameters,
        outputs: tensors,
    };
    let json = serde_json::to_vec(&reply).map_err(std::io::Error::from)?;
    if !has_binary {
        return Ok(reply::typed(reply::JSON, json));
    }
    let mut response = reply::typed("application/octet-stream", [&json[..], &binary].concat());
    response.headers_mut().insert(JSON_LENGTH, json.len().into());
    Ok(response)
}
