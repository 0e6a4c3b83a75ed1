//! `/datasets`

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::Shared;
use super::body::{self, File, FileForm};
use super::idempotency::Idempotency;
use super::query::{Paging, Path, Query};
use crate::error::Result;
use crate::formats::ReadOptions;
use crate::service::{Dataset, DatasetSummary, Page, Upload};
use crate::table::Histogram;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Naming {
    /// By default the file's name, if it was sent as multipart.
    name: Option<String>,
}

/// A row, with a key for each column.
#[derive(ToSchema)]
#[allow(dead_code)]
pub struct Record(std::collections::BTreeMap<String, Value>);

/// Upload a file
#[utoipa::path(post, path = "/api/v1/datasets", tag = "datasets", params(Naming, ReadOptions, Idempotency),
    request_body(content((File = "application/octet-stream"), (FileForm = "multipart/form-data"))),
    responses((status = 201, description = "The dataset", body = Dataset)))]
pub async fn upload_dataset(
    service: Shared,
    Query(naming, options): Query<Naming, ReadOptions>,
    idempotency: Idempotency,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse> {
    let (source, file_name) = body::file(&service, &headers, body, &body::upload_pass(&service)?).await?;
    let receipt = idempotency.receipt(&service, None, Some(&source)).await?;
    let upload = service.upload(Upload { source, options, name: naming.name.or(file_name) }, receipt.clone());
    let dataset = service.once(receipt, upload, |id| async { service.dataset(&{ id }).await }).await?;
    Ok((StatusCode::CREATED, [(header::LOCATION, format!("/api/v1/datasets/{}", dataset.id))], Json(dataset)))
}

/// List datasets, the newest first
#[utoipa::path(get, path = "/api/v1/datasets", tag = "datasets", params(Paging), responses((status = 200, description = "A page", body = Page<DatasetSummary>)))]
pub async fn list_datasets(service: Shared, Query(paging, _): Query<Paging>) -> Result<Json<Page<DatasetSummary>>> {
    service.datasets(&paging.window()?).await.map(Json)
}

/// Read a dataset's profile
#[utoipa::path(get, path = "/api/v1/datasets/{id}", tag = "datasets", params(("id" = String, Path)), responses((status = 200, description = "The dataset", body = Dataset)))]
pub async fn get_dataset(service: Shared, Path(id): Path<String>) -> Result<Json<Dataset>> {
    service.dataset(&id).await.map(Json)
}

/// Delete a dataset that no queued or running job needs
#[utoipa::path(delete, path = "/api/v1/datasets/{id}", tag = "datasets", params(("id" = String, Path)), responses((status = 204, description = "It is gone")))]
pub async fn delete_dataset(service: Shared, Path(id): Path<String>) -> Result<StatusCode> {
    service.delete_dataset(id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Preview rows as they were read
#[utoipa::path(get, path = "/api/v1/datasets/{id}/rows", tag = "datasets", params(("id" = String, Path), Paging),
    responses((status = 200, description = "A page", body = Page<Record>)))]
pub async fn preview_dataset(
    service: Shared,
    Path(id): Path<String>,
    Query(paging, _): Query<Paging>,
) -> Result<Json<Page<Map<String, Value>>>> {
    service.preview(&id, paging.window()?).await.map(Json)
}

/// See how numbers, times and the lengths of texts are distributed
///
/// A page covers `limit` columns, and has an item for each of those that is a number, a time or a text.
#[utoipa::path(get, path = "/api/v1/datasets/{id}/histograms", tag = "datasets", params(("id" = String, Path), Paging),
    responses((status = 200, description = "A page", body = Page<Histogram>)))]
pub async fn dataset_histograms(
    service: Shared,
    Path(id): Path<String>,
    Query(paging, _): Query<Paging>,
) -> Result<Json<Page<Histogram>>> {
    service.histograms(&id, paging.window()?).await.map(Json)
}
