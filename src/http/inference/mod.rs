//! The Open Inference Protocol, version 2, over REST and with the binary tensor extension.

mod request;
mod tensor;

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::request::{Inference, InferenceReply};
use self::tensor::{Datatype, TensorInfo};
use super::body::{self, File};
use super::query::Path;
use super::{Shared, health, reply};
use crate::error::Error;
use crate::problem::ProblemDetails;
use crate::service::Service;
use crate::store::Window;
use crate::table::Kind;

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

/// The protocol's own form of an error.
#[derive(Serialize, ToSchema)]
#[schema(as = InferenceError)]
pub struct Failure {
    error: String,
    #[serde(skip)]
    cause: Error,
}

impl From<Error> for Failure {
    fn from(cause: Error) -> Self {
        Self { error: cause.detail.clone(), cause }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = ProblemDetails::from(&self.cause).status;
        let status = StatusCode::from_u16(if status == 422 { 400 } else { status }).expect("a valid status");
        reply::failed((status, Json(&self)).into_response(), self.cause)
    }
}

type Reply<T> = Result<T, Failure>;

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
async fn server_live() -> Json<health::Live> {
    health::live().await
}

/// The same as `/health/ready`
#[utoipa::path(get, path = "/v2/health/ready", tag = "inference protocol",
    responses((status = 200, description = "It is ready", body = health::Ready), (status = 503, description = "It is not", body = Failure)))]
async fn server_ready(service: Shared) -> Reply<Json<health::Ready>> {
    Ok(health::ready(service).await?)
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

async fn metadata(service: Shared, reference: String) -> Reply<Json<ModelMetadata>> {
    let (version, served) = service.model(&reference).await?;
    let (model, rows) =
        (&served.model, service.store.versions(&version.row.name, &Window { after: None, limit: 999 }).await?);
    let input = |input: &crate::features::Input| match input.kind {
        Kind::Number => TensorInfo::new(&input.name, Datatype::Fp64, 1),
        Kind::Vector | Kind::Sparse => TensorInfo::new(&input.name, Datatype::Fp32, input.width),
        _ => TensorInfo::new(&input.name, Datatype::Bytes, 1),
    };
    Ok(Json(ModelMetadata {
        name: version.row.name.clone(),
        versions: rows.iter().rev().map(|row| row.version.to_string()).collect(),
        platform: "linclass",
        inputs: model.features.inputs.iter().map(input).collect(),
        outputs: request::outputs(model),
        parameters: [("classes", serde_json::Value::from(model.classes.labels.clone()).to_string())].into(),
    }))
}

#[derive(Serialize, ToSchema)]
pub struct ModelReady {
    name: String,
    ready: bool,
}

async fn readiness(service: Shared, reference: String) -> Reply<Json<ModelReady>> {
    Ok(Json(ModelReady { name: service.model(&reference).await?.0.row.name.clone(), ready: true }))
}

async fn inference(service: Shared, reference: String, headers: HeaderMap, body: Body) -> Reply<Response> {
    let budget = service.admission.pass().budget();
    let bytes = body::bytes(&service, body, request::BYTES, &budget).await?;
    let (version, served) = service.model(&reference).await?;
    let is_quick = bytes.len() * served.model.classes.len() < 1 << 17 && !headers.contains_key("content-encoding");
    let answer = move || request::answer(&served.model, &version.row, &headers, bytes, &budget);
    Ok(if is_quick { answer() } else { service.blocking(|_| answer()).await }?)
}

/// Declares a route twice: for a model's default version, and for a version or alias.
macro_rules! with_and_without_version {
    ($summary:literal, $method:ident, $plain:ident $plain_path:literal, $versioned:ident $versioned_path:literal,
     $handler:ident($($argument:ident: $type:ty),*) -> $output:ty, $body:ident $(, $($more:tt)*)?) => {
        #[doc = $summary]
        #[utoipa::path($method, path = $plain_path, tag = "inference protocol", params(("name" = String, Path)),
            responses((status = 200, description = "The answer", content(($body = "application/json"), (File = "application/octet-stream"))),
                (status = "4XX", description = "What went wrong", content((Failure = "application/json"), (ProblemDetails = "application/problem+json")))) $(, $($more)*)?)]
        async fn $plain(service: Shared, Path(name): Path<String> $(, $argument: $type)*) -> Reply<$output> {
            $handler(service, name $(, $argument)*).await
        }

        #[doc = $summary]
        #[utoipa::path($method, path = $versioned_path, tag = "inference protocol", params(("name" = String, Path), ("version" = String, Path, description = "A number or an alias")),
            responses((status = 200, description = "The answer", content(($body = "application/json"), (File = "application/octet-stream"))),
                (status = "4XX", description = "What went wrong", content((Failure = "application/json"), (ProblemDetails = "application/problem+json")))) $(, $($more)*)?)]
        async fn $versioned(service: Shared, Path((name, version)): Path<(String, String)> $(, $argument: $type)*) -> Reply<$output> {
            $handler(service, format!("{name}@{version}") $(, $argument)*).await
        }
    };
}

with_and_without_version!("Describe a model's tensors", get, model_metadata "/v2/models/{name}", version_metadata "/v2/models/{name}/versions/{version}",
    metadata() -> Json<ModelMetadata>, ModelMetadata);
with_and_without_version!("Load a model, and say that it is ready", get, model_ready "/v2/models/{name}/ready", version_ready "/v2/models/{name}/versions/{version}/ready",
    readiness() -> Json<ModelReady>, ModelReady);
with_and_without_version!("Score one tensor a column, or one matrix", post, infer "/v2/models/{name}/infer", infer_version "/v2/models/{name}/versions/{version}/infer",
    inference(headers: HeaderMap, body: Body) -> Response, InferenceReply, request_body = Inference);
