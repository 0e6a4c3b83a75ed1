//! `/models/{name}/log` and `/models/{name}/feedback`

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;

use super::body::RequestBody;
use super::idempotency::Idempotency;
use super::query::{Nothing, Path, Query};
use super::schemas::{File, FileForm, JsonRows};
use super::{ServiceState, datasets, rows};
use crate::error::{Code, Result, ensure};
use crate::formats::ReadOptions;
use crate::service::{Dataset, FeedbackOptions, FeedbackReceipt, LogDatasetRequest, LogSettings, LogStatus};
use crate::spec::from_json;

/// Log the rows that a model scores, and its answers
///
/// It covers every version. Sending this again changes `days` and `keep`.
#[utoipa::path(put, path = "/api/v1/models/{name}/log", tag = "monitoring", params(("name" = String, Path)), request_body = LogSettings,
    responses((status = 200, description = "The log", body = LogStatus)))]
pub async fn set_log(
    service: ServiceState,
    Path(name): Path<String>,
    _: Query<Nothing>,
    body: RequestBody,
) -> Result<Json<LogStatus>> {
    let settings = from_json(&body.json(&service).await?, Code::InvalidSpec)?;
    service.logs.set(name, settings).await.map(Json)
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// With `false`, the log is not searched for the keys of its labels.
    count: Option<bool>,
}

/// Read a log's settings, and how much it holds
#[utoipa::path(get, path = "/api/v1/models/{name}/log", tag = "monitoring", params(("name" = String, Path), LogQuery),
    responses((status = 200, description = "The log", body = LogStatus)))]
pub async fn get_log(
    service: ServiceState,
    Path(name): Path<String>,
    Query(query, _): Query<LogQuery>,
) -> Result<Json<LogStatus>> {
    service.logs.status(&name, query.count != Some(false)).await.map(Json)
}

/// Turn a log off, and delete its rows and labels
#[utoipa::path(delete, path = "/api/v1/models/{name}/log", tag = "monitoring", params(("name" = String, Path)),
    responses((status = 204, description = "It is gone")))]
pub async fn delete_log(service: ServiceState, Path(name): Path<String>, _: Query<Nothing>) -> Result<StatusCode> {
    service.logs.delete(name).await.map(|()| StatusCode::NO_CONTENT)
}

/// Give the true labels of logged rows
///
/// Each row has the log's key and the model's target. A later label for a key replaces an earlier one.
#[utoipa::path(post, path = "/api/v1/models/{name}/feedback", tag = "monitoring", params(("name" = String, Path), FeedbackOptions, ReadOptions),
    request_body(content((JsonRows = "application/json"), (File = "application/octet-stream"), (FileForm = "multipart/form-data"))),
    responses((status = 200, description = "The labels are stored", body = FeedbackReceipt)))]
pub async fn feedback(
    service: ServiceState,
    Path(name): Path<String>,
    Query(query, options): Query<FeedbackOptions, ReadOptions>,
    request: Request,
) -> Result<Json<FeedbackReceipt>> {
    let rows = rows::receive(&service, request, options).await?;
    service.logs.add_feedback(&name, rows, query).await.map(Json)
}

/// Make a dataset of the logged rows that have a label
#[utoipa::path(post, path = "/api/v1/models/{name}/log/dataset", tag = "monitoring", params(("name" = String, Path), LogDatasetRequest, Idempotency),
    responses((status = 201, description = "The dataset", body = Dataset)))]
pub async fn log_dataset(
    service: ServiceState,
    Path(name): Path<String>,
    Query(wanted, _): Query<LogDatasetRequest>,
    idempotency: Idempotency,
    body: RequestBody,
) -> Result<Response> {
    // An option in the body must not be ignored.
    let body = body.json(&service).await?;
    let is_empty = matches!(body.trim_ascii(), b"" | b"{}");
    ensure!(is_empty, InvalidQuery, "this takes no body; its options go in the query, as in `?name=live&since=7d`");
    service.logs.make_dataset(&name, wanted, idempotency.request).await.map(datasets::created)
}
