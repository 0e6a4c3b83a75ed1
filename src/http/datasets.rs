//! `/datasets`

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;

use super::ServiceState;
use super::body::RequestBody;
use super::idempotency::Idempotency;
use super::query::{Nothing, PageQuery, Path, Query};
use super::reply::{self, Json};
use super::schemas::{File, FilesForm, Record};
use crate::error::Result;
use crate::formats::{Absent, ReadOptions};
use crate::service::{CombineRequest, Dataset, DatasetSummary, Page, Upload};
use crate::table::Histogram;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    /// By default the first file's name, if it was sent as multipart.
    name: Option<String>,
    /// Whether a column that only some files have is an error (the default), or is missing in the others.
    #[param(inline)]
    absent: Option<Absent>,
}

/// Upload a file
///
/// Several multipart `data` files, or a zip of tables, are the parts of one dataset.
#[utoipa::path(post, path = "/api/v1/datasets", tag = "datasets", params(UploadQuery, ReadOptions, Idempotency),
    request_body(content((File = "application/octet-stream"), (FilesForm = "multipart/form-data"))),
    responses((status = 201, description = "The dataset", body = Dataset)))]
pub async fn upload_dataset(
    service: ServiceState,
    Query(query, options): Query<UploadQuery, ReadOptions>,
    idempotency: Idempotency,
    body: RequestBody,
) -> Result<Response> {
    let sent = body.files(&service, &service.admission.upload_permit()?, options).await?;
    let upload = Upload { name: query.name.or(sent.name), absent: query.absent.unwrap_or_default(), ..sent };
    service.datasets.upload(upload, idempotency.request).await.map(created)
}

pub(super) fn created(dataset: Dataset) -> Response {
    (StatusCode::CREATED, [(header::LOCATION, format!("/api/v1/datasets/{}", dataset.id))], axum::Json(dataset))
        .into_response()
}

/// Combine datasets
///
/// The new dataset has the rows of its parts, in order, and copies none of them. Columns are matched by name.
#[utoipa::path(post, path = "/api/v1/datasets/combine", tag = "datasets", params(Idempotency), request_body = CombineRequest,
    responses((status = 201, description = "The dataset", body = Dataset)))]
pub async fn combine_datasets(
    service: ServiceState,
    _: Query<Nothing>,
    idempotency: Idempotency,
    body: RequestBody,
) -> Result<Response> {
    service.datasets.combine(body.json(&service).await?, idempotency.request).await.map(created)
}

/// List datasets, the newest first
#[utoipa::path(get, path = "/api/v1/datasets", tag = "datasets", params(PageQuery), responses((status = 200, description = "A page", body = Page<DatasetSummary>)))]
pub async fn list_datasets(
    service: ServiceState,
    Query(page, _): Query<PageQuery>,
) -> Result<Json<Page<DatasetSummary>>> {
    service.datasets.list(&page.into_request()?).await.map(Json)
}

/// Read a dataset's profile
#[utoipa::path(get, path = "/api/v1/datasets/{id}", tag = "datasets", params(("id" = String, Path)), responses((status = 200, description = "The dataset", body = Dataset)))]
pub async fn get_dataset(service: ServiceState, Path(id): Path<String>) -> Result<Json<Dataset>> {
    service.datasets.get(&id).await.map(Json)
}

/// Delete a dataset that no queued or running job needs, and that is part of no other
#[utoipa::path(delete, path = "/api/v1/datasets/{id}", tag = "datasets", params(("id" = String, Path)), responses((status = 204, description = "It is gone")))]
pub async fn delete_dataset(service: ServiceState, Path(id): Path<String>) -> Result<StatusCode> {
    service.datasets.delete(id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Preview rows as they were read
#[utoipa::path(get, path = "/api/v1/datasets/{id}/rows", tag = "datasets", params(("id" = String, Path), PageQuery),
    responses((status = 200, description = "A page", body = Page<Record>)))]
pub async fn preview_dataset(
    service: ServiceState,
    Path(id): Path<String>,
    Query(page, _): Query<PageQuery>,
) -> Result<Response> {
    Ok(reply::from_output(reply::JSON, service.datasets.preview(&id, page.into_request()?, &service.spool).await?))
}

/// See how numbers, times and the lengths of texts are distributed
///
/// A page covers `limit` columns, and has an item for each of those that is a number, a time or a text.
#[utoipa::path(get, path = "/api/v1/datasets/{id}/histograms", tag = "datasets", params(("id" = String, Path), PageQuery),
    responses((status = 200, description = "A page", body = Page<Histogram>)))]
pub async fn dataset_histograms(
    service: ServiceState,
    Path(id): Path<String>,
    Query(page, _): Query<PageQuery>,
) -> Result<Json<Page<Histogram>>> {
    service.datasets.histograms(&id, page.into_request()?).await.map(Json)
}
