//! `/datasets/import` and `/imports`

use std::time::Duration;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::ServiceState;
use super::body::RequestBody;
use super::datasets::created;
use super::idempotency::Idempotency;
use super::query::{MAX_WAIT, PageQuery, Path, Query, WaitQuery};
use crate::error::{Result, bail};
use crate::formats::ReadOptions;
use crate::service::{Dataset, Import, ImportRequest, Page, Status};

/// Import the files under an S3 prefix as a dataset
///
/// It waits for the end unless `wait` says otherwise, and goes on if the client hangs up. The query's options are for the files.
#[utoipa::path(post, path = "/api/v1/datasets/import", tag = "datasets", params(WaitQuery, ReadOptions, Idempotency), request_body = ImportRequest,
    responses((status = 201, description = "The dataset", body = Dataset), (status = 202, description = "The import is still running", body = Import)))]
pub async fn import_dataset(
    service: ServiceState,
    Query(query, options): Query<WaitQuery, ReadOptions>,
    idempotency: Idempotency,
    body: RequestBody,
) -> Result<Response> {
    let wait = query.or(MAX_WAIT)?;
    let id = service.importer.start(body.json(&service).await?, options, idempotency.request).await?;
    match service.importer.get(&id, wait).await? {
        Import { dataset: Some(dataset), .. } => service.datasets.get(&dataset).await.map(created),
        Import { error: Some(error), .. } => Err(error),
        Import { status: Status::Cancelled, .. } => bail!(Conflict, "import {id} was cancelled"),
        import => {
            Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("/api/v1/imports/{id}"))], Json(import))
                .into_response())
        }
    }
}

/// List imports, the newest first
#[utoipa::path(get, path = "/api/v1/imports", tag = "datasets", params(PageQuery), responses((status = 200, description = "A page", body = Page<Import>)))]
pub async fn list_imports(service: ServiceState, Query(page, _): Query<PageQuery>) -> Result<Json<Page<Import>>> {
    service.importer.list(&page.into_request()?).await.map(Json)
}

/// Follow an import
#[utoipa::path(get, path = "/api/v1/imports/{id}", tag = "datasets", params(("id" = String, Path), WaitQuery), responses((status = 200, description = "The import", body = Import)))]
pub async fn get_import(
    service: ServiceState,
    Path(id): Path<String>,
    Query(query, _): Query<WaitQuery>,
) -> Result<Json<Import>> {
    service.importer.get(&id, query.or(Duration::ZERO)?).await.map(Json)
}

/// Cancel an import that has not ended
#[utoipa::path(post, path = "/api/v1/imports/{id}/cancel", tag = "datasets", params(("id" = String, Path)), responses((status = 200, description = "The cancelled import", body = Import)))]
pub async fn cancel_import(service: ServiceState, Path(id): Path<String>) -> Result<Json<Import>> {
    service.importer.cancel(&id).await.map(Json)
}
