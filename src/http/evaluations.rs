//! `/models/{ref}/evaluate`, `/models/{ref}/mistakes` and `/models/compare`

use axum::extract::Request;
use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;

use super::ServiceState;
use super::body::RequestBody;
use super::query::{PageQuery, Path, Query};
use super::schemas::{File, FileForm, JsonRows, Reference};
use super::{reply, rows};
use crate::error::{Code, Result};
use crate::formats::{Absent, ReadOptions};
use crate::model::evaluate::EvaluateOptions;
use crate::service::{Comparison, ComparisonRequest, EvaluationReport, Mistakes};
use crate::spec::from_json;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EvaluateQuery {
    /// The column of labels. By default the model's target.
    target: Option<String>,
    /// A column of row weights. By default the model's, if the rows have it.
    weight: Option<String>,
    /// A column whose values each get figures of their own.
    by: Option<String>,
    #[param(inline)]
    absent: Option<Absent>,
}

/// Measure a model on labelled rows
#[utoipa::path(post, path = "/api/v1/models/{ref}/evaluate", tag = "predictions", params(Reference, EvaluateQuery, ReadOptions),
    request_body(content((JsonRows = "application/json"), (File = "application/octet-stream"), (FileForm = "multipart/form-data"))),
    responses((status = 200, description = "The figures", body = EvaluationReport)))]
pub async fn evaluate(
    service: ServiceState,
    Path(reference): Path<String>,
    Query(query, options): Query<EvaluateQuery, ReadOptions>,
    request: Request,
) -> Result<Response> {
    let rows = rows::receive(&service, request, options).await?;
    let absent_is_missing = query.absent == Some(Absent::Missing);
    let options = EvaluateOptions { target: query.target, weight: query.weight, absent_is_missing, by: query.by };
    Ok(reply::from_output(reply::JSON, service.evaluator.evaluate(&reference, rows, options).await?))
}

/// Measure several models on the same dataset, with intervals for their differences
#[utoipa::path(post, path = "/api/v1/models/compare", tag = "predictions", request_body = ComparisonRequest, responses((status = 200, description = "The figures", body = Comparison)))]
pub async fn compare(service: ServiceState, body: RequestBody) -> Result<Response> {
    let request = from_json(&body.json(&service).await?, Code::InvalidSpec)?;
    Ok(reply::from_output(reply::JSON, service.evaluator.compare(request).await?))
}

/// List the rows that validation got most wrong
#[utoipa::path(get, path = "/api/v1/models/{ref}/mistakes", tag = "monitoring", params(Reference, PageQuery),
    responses((status = 200, description = "A page", body = Mistakes)))]
pub async fn mistakes(
    service: ServiceState,
    Path(reference): Path<String>,
    Query(page, _): Query<PageQuery>,
) -> Result<Response> {
    Ok(reply::from_output(reply::JSON, service.evaluator.mistakes(&reference, page.into_request()?).await?))
}
