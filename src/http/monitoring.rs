//! `/models/{ref}/drift` and `/models/{ref}/monitor`

use axum::extract::Request;
use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;

use super::query::{Path, Query};
use super::schemas::{File, FileForm, JsonRows, Reference};
use super::{ServiceState, reply, rows};
use crate::error::Result;
use crate::formats::{Absent, ReadOptions};
use crate::service::{DriftReport, MonitorReport, MonitorRequest};

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DriftQuery {
    #[param(inline)]
    absent: Option<Absent>,
}

/// Compare rows with those that a model was trained on
///
/// The body is what `/predict` takes. The rows need no labels.
#[utoipa::path(post, path = "/api/v1/models/{ref}/drift", tag = "monitoring", params(Reference, DriftQuery, ReadOptions),
    request_body(content((JsonRows = "application/json"), (File = "application/octet-stream"), (FileForm = "multipart/form-data"))),
    responses((status = 200, description = "What has moved", body = DriftReport)))]
pub async fn drift(
    service: ServiceState,
    Path(reference): Path<String>,
    Query(query, options): Query<DriftQuery, ReadOptions>,
    request: Request,
) -> Result<Response> {
    let rows = rows::receive(&service, request, options).await?;
    let output = service.evaluator.drift(&reference, rows, query.absent == Some(Absent::Missing)).await?;
    Ok(reply::from_output(reply::JSON, output))
}

/// See the drift and the accuracy of the rows that a model has served
#[utoipa::path(get, path = "/api/v1/models/{ref}/monitor", tag = "monitoring", params(Reference, MonitorRequest),
    responses((status = 200, description = "The figures, in all, by period and by version", body = MonitorReport)))]
pub async fn monitor(
    service: ServiceState,
    Path(reference): Path<String>,
    Query(request, _): Query<MonitorRequest>,
) -> Result<Response> {
    Ok(reply::from_output(reply::JSON, service.monitor.report(&reference, request).await?))
}
