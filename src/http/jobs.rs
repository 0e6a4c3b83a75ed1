//! `/jobs`

use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use super::ServiceState;
use super::body::{Form, RequestBody};
use super::idempotency::Idempotency;
use super::query::{PageQuery, Path, Query, WaitQuery};
use super::reply::Json;
use super::schemas::{JobEvent, JobForm};
use crate::error::{Result, bail, ensure};
use crate::formats::ReadOptions;
use crate::service::{Job, Page, Status};
use crate::spec::Spec;

/// The least time between two events of progress.
const MIN_EVENT_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StatusQuery {
    #[param(inline)]
    status: Option<Status>,
}

/// Train a model
///
/// The body is a spec, or multipart with the file as `data` and the spec as `spec`. The query's options are for that file.
#[utoipa::path(post, path = "/api/v1/jobs", tag = "jobs", params(WaitQuery, ReadOptions, Idempotency),
    request_body(content((Spec = "application/json"), (JobForm = "multipart/form-data"))),
    responses((status = 200, description = "The job ended within `wait`; see its `status`", body = Job), (status = 202, description = "The job is queued or running", body = Job)))]
pub async fn create_job(
    service: ServiceState,
    Query(query, options): Query<WaitQuery, ReadOptions>,
    idempotency: Idempotency,
    body: RequestBody,
) -> Result<impl IntoResponse> {
    let wait = query.or(Duration::ZERO)?;
    let has_read_options = options != ReadOptions::default();
    let Form { data, spec } = match body.is_multipart() {
        true => body.form(&service, &service.admission.upload_permit()?, options).await?,
        false => Form { data: None, spec: Some(body.json(&service).await?) },
    };
    let Some(spec) = spec else { bail!(InvalidSpec, "the part `spec` is missing; it must at least name the `target`") };
    ensure!(
        data.is_some() || !has_read_options,
        InvalidQuery,
        "options for reading a file need the file, as multipart `data`"
    );
    let job = service.jobs.submit(spec, data, idempotency.request).await?;
    let job = service.jobs.wait_until_ended(job, wait).await;
    let status = if job.status.has_ended() { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, [(header::LOCATION, format!("/api/v1/jobs/{}", job.id))], axum::Json(job)))
}

/// List jobs, the newest first
#[utoipa::path(get, path = "/api/v1/jobs", tag = "jobs", params(PageQuery, StatusQuery), responses((status = 200, description = "A page", body = Page<Job>)))]
pub async fn list_jobs(
    service: ServiceState,
    Query(page, filter): Query<PageQuery, StatusQuery>,
) -> Result<Json<Page<Job>>> {
    service.jobs.list(filter.status, &page.into_request()?).await.map(Json)
}

/// Read a job
#[utoipa::path(get, path = "/api/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path), WaitQuery), responses((status = 200, description = "The job", body = Job)))]
pub async fn get_job(
    service: ServiceState,
    Path(id): Path<String>,
    Query(query, _): Query<WaitQuery>,
) -> Result<Json<Job>> {
    let wait = query.or(Duration::ZERO)?;
    let job = service.jobs.get(&id).await?;
    Ok(Json(service.jobs.wait_until_ended(job, wait).await))
}

/// Follow a job
#[utoipa::path(get, path = "/api/v1/jobs/{id}/events", tag = "jobs", params(("id" = String, Path)),
    responses((status = 200, description = "Server-sent events", body = JobEvent, content_type = "text/event-stream")))]
pub async fn job_events(service: ServiceState, Path(id): Path<String>) -> Result<impl IntoResponse> {
    let first = service.jobs.get(&id).await?;
    let later = stream::unfold((service.jobs.clone(), first.clone()), async |(jobs, seen)| {
        let next = jobs.next_state(&seen, MIN_EVENT_INTERVAL).await?;
        Some((next.clone(), (jobs, next)))
    });
    let to_event =
        |job: Job| Event::default().event(if job.status.has_ended() { "done" } else { "progress" }).json_data(job);
    Ok(Sse::new(stream::iter([first]).chain(later).map(to_event)).keep_alive(KeepAlive::default()))
}

/// Cancel a job that has not ended
#[utoipa::path(post, path = "/api/v1/jobs/{id}/cancel", tag = "jobs", params(("id" = String, Path)), responses((status = 200, description = "The cancelled job", body = Job)))]
pub async fn cancel_job(service: ServiceState, Path(id): Path<String>) -> Result<Json<Job>> {
    service.jobs.cancel(id).await.map(Json)
}
