//! The Open Inference Protocol, version 2, over REST and with the binary tensor extension.

mod request;
mod response;
mod tensor;

use std::io::Write;
use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;
use bytes::Bytes;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::request::{InferenceRequest, NamedColumns};
use self::response::InferenceReply;
use self::tensor::{Datatype, TensorInfo};
use super::body::RequestBody;
use super::errors::InferenceError;
use super::query::Path;
use super::reply::Json;
use super::schemas::File;
use super::{ServiceState, health, reply};
use crate::error::{Result, bail, ensure};
use crate::features::Input;
use crate::memory::ReservingWriter;
use crate::service::{Output, Predictor, Service, VersionedModel};
use crate::table::Kind;

/// A request and its probabilities are held in memory. Larger work belongs on `/predict`.
const MAX_BODY_BYTES: usize = 256 << 20;
const MAX_REPLY_VALUES: usize = 16 << 20;
/// A request of fewer bytes times classes takes about a millisecond, and is scored without changing threads.
const MAX_INLINE_WORK: usize = 1 << 17;
const MAX_LISTED_VERSIONS: usize = 1000;
/// This header says where the JSON ends and the binary data starts.
const JSON_LENGTH: &str = "inference-header-content-length";

pub fn routes() -> OpenApiRouter<Arc<Service>> {
    OpenApiRouter::new()
        .routes(routes!(server_metadata))
        .routes(routes!(server_live))
        .routes(routes!(server_ready))
        .routes(routes!(model_metadata))
        .routes(routes!(version_metadata))
        .routes(routes!(model_ready))
        .routes(routes!(version_ready))
        .routes(routes!(infer))
        .routes(routes!(infer_version))
}

#[derive(Serialize, ToSchema)]
pub struct ServerMetadata {
    name: &'static str,
    version: &'static str,
    extensions: Vec<&'static str>,
}

/// Describe the server
#[utoipa::path(get, path = "/v2", tag = "inference protocol", responses((status = 200, description = "The server", body = ServerMetadata)))]
async fn server_metadata() -> Json<ServerMetadata> {
    Json(ServerMetadata {
        name: "linclass",
        version: env!("CARGO_PKG_VERSION"),
        extensions: vec!["binary_tensor_data"],
    })
}

/// The same as `/health/live`
#[utoipa::path(get, path = "/v2/health/live", tag = "inference protocol", responses((status = 200, description = "It is alive", body = health::Live)))]
async fn server_live() -> axum::Json<health::Live> {
    health::live().await
}

/// The same as `/health/ready`
#[utoipa::path(get, path = "/v2/health/ready", tag = "inference protocol",
    responses((status = 200, description = "It is ready", body = health::Ready), (status = 503, description = "It is not", body = InferenceError)))]
async fn server_ready(service: ServiceState) -> Result<axum::Json<health::Ready>> {
    health::ready(service).await
}

#[derive(Serialize, ToSchema)]
pub struct ModelMetadata {
    name: String,
    /// The newest thousand.
    versions: Vec<String>,
    platform: &'static str,
    inputs: Vec<TensorInfo>,
    outputs: Vec<TensorInfo>,
    /// The labels, in the order of the columns of `predict_proba`, as a JSON array under `classes`.
    parameters: std::collections::BTreeMap<&'static str, String>,
}

async fn metadata(service: ServiceState, reference: String) -> Result<Json<ModelMetadata>> {
    let versioned = service.registry.get(&reference).await?;
    let versions = service.registry.version_numbers(versioned.name(), MAX_LISTED_VERSIONS).await?;
    let model = versioned.model();
    let input = |input: &Input| match input.kind {
        Kind::Number => TensorInfo::new(&input.name, Datatype::Fp64, 1),
        Kind::Vector | Kind::Sparse => TensorInfo::new(&input.name, Datatype::Fp32, input.width),
        _ => TensorInfo::new(&input.name, Datatype::Bytes, 1),
    };
    Ok(Json(ModelMetadata {
        name: versioned.name().to_owned(),
        versions: versions.iter().map(i64::to_string).collect(),
        platform: "linclass",
        inputs: model.features.inputs.iter().map(input).collect(),
        outputs: response::outputs(model),
        parameters: [("classes", serde_json::Value::from(model.classes.labels.clone()).to_string())].into(),
    }))
}

#[derive(Serialize, ToSchema)]
pub struct ModelReady {
    name: String,
    ready: bool,
}

async fn readiness(service: ServiceState, reference: String) -> Result<Json<ModelReady>> {
    Ok(Json(ModelReady { name: service.registry.get(&reference).await?.name().to_owned(), ready: true }))
}

async fn inference(
    service: ServiceState,
    reference: String,
    headers: HeaderMap,
    body: RequestBody,
) -> Result<Response> {
    let bytes = body.bytes(&service, MAX_BODY_BYTES).await?;
    let model = service.registry.get(&reference).await?;
    let is_quick = bytes.len() * model.model().classes.len() < MAX_INLINE_WORK;
    let (json, binary) = split_body(bytes, headers.get(JSON_LENGTH))?;
    let (output, json_length) = if is_quick {
        let mut out = ReservingWriter::default();
        let json_length = predict(&service.predictor, &model, &json, binary, &mut out)?;
        (Output::Memory(out.0), json_length)
    } else {
        let spool = service.spool.clone();
        // The box keeps this large future out of every request's own.
        Box::pin(spool.write(move |out| predict(&service.predictor, &model, &json, binary, out))).await?
    };
    let mut response = reply::from_output(if json_length.is_some() { reply::BINARY } else { reply::JSON }, output);
    response.headers_mut().extend(json_length.map(|length| (HeaderName::from_static(JSON_LENGTH), length.into())));
    Ok(response)
}

/// Splits a body into its JSON and its binary data.
fn split_body(mut body: Bytes, json_length: Option<&HeaderValue>) -> Result<(Bytes, Bytes)> {
    let Some(json_length) = json_length else { return Ok((body, Bytes::new())) };
    match json_length.to_str().unwrap_or_default().parse() {
        Ok(length) if length <= body.len() => Ok((body.split_to(length), body)),
        _ => bail!(MalformedRequest, "Inference-Header-Content-Length must be a length within the body"),
    }
}

/// Writes the reply. If binary data follows its JSON, returns the length of the JSON.
fn predict(
    predictor: &Predictor,
    model: &VersionedModel,
    json: &[u8],
    binary: Bytes,
    out: &mut impl Write,
) -> Result<Option<usize>> {
    let request = InferenceRequest::parse(json, binary)?;
    let NamedColumns { names, batch } = request.columns(model.model(), &predictor.logged_columns(model))?;
    ensure!(
        batch.rows * model.model().classes.len() <= MAX_REPLY_VALUES,
        LimitExceeded,
        "the reply would be too large to hold in memory; use /predict"
    );
    predictor.predict_batch(model, (&names, &batch), |predictions| {
        InferenceReply::new(model, request, predictions)?.write(out)
    })
}

/// Declares a route twice: for a model's default version, and for a version or alias.
macro_rules! with_and_without_version {
    ($summary:literal, $method:ident, $plain:ident $plain_path:literal, $versioned:ident $versioned_path:literal,
     $handler:ident($($argument:ident: $type:ty),*) -> $output:ty, $body:ident $(, $($more:tt)*)?) => {
        #[doc = $summary]
        #[utoipa::path($method, path = $plain_path, tag = "inference protocol", params(("name" = String, Path)),
            responses((status = 200, description = "The answer", content(($body = "application/json"), (File = "application/octet-stream")))) $(, $($more)*)?)]
        async fn $plain(service: ServiceState, Path(name): Path<String> $(, $argument: $type)*) -> Result<$output> {
            $handler(service, name $(, $argument)*).await
        }

        #[doc = $summary]
        #[utoipa::path($method, path = $versioned_path, tag = "inference protocol", params(("name" = String, Path), ("version" = String, Path, description = "A number or an alias")),
            responses((status = 200, description = "The answer", content(($body = "application/json"), (File = "application/octet-stream")))) $(, $($more)*)?)]
        async fn $versioned(service: ServiceState, Path((name, version)): Path<(String, String)> $(, $argument: $type)*) -> Result<$output> {
            $handler(service, format!("{name}@{version}") $(, $argument)*).await
        }
    };
}

with_and_without_version!("Describe a model's tensors", get, model_metadata "/v2/models/{name}", version_metadata "/v2/models/{name}/versions/{version}",
    metadata() -> Json<ModelMetadata>, ModelMetadata);
with_and_without_version!("Load a model, and say that it is ready", get, model_ready "/v2/models/{name}/ready", version_ready "/v2/models/{name}/versions/{version}/ready",
    readiness() -> Json<ModelReady>, ModelReady);
with_and_without_version!("Score one tensor a column, or one matrix", post, infer "/v2/models/{name}/infer", infer_version "/v2/models/{name}/versions/{version}/infer",
    inference(headers: HeaderMap, body: RequestBody) -> Response, InferenceReply, request_body = InferenceRequest);
