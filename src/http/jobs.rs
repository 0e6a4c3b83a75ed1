//! `/jobs`

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::Shared;
use super::body::{self, File, Form};
use super::idempotency::Idempotency;
use super::query::{Paging, Path, Query};
use crate::error::{Code, Result, ensure};
use crate::formats::ReadOptions;
use crate::service::{Job, Page, Upload};
use crate::spec::Spec;
use crate::store::Status;

const LONGEST_WAIT: f64 = 3600.0;
/// The least time between two events of progress.
const TICK: Duration = Duration::from_millis(50);

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Waiting {
    /// Seconds to wait for the job to end. More than an hour counts as an hour.
    #[param(minimum = 0)]
    wait: Option<f64>,
}

impl Waiting {
    fn duration(&self) -> Result<Duration> {
        let seconds = self.wait.unwrap_or(0.0);
        ensure!(seconds >= 0.0, InvalidQuery, "`wait` must be a number of seconds from 0 up");
        Ok(Duration::from_secs_f64(seconds.min(LONGEST_WAIT)))
    }
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    #[param(inline)]
    status: Option<Status>,
}

#[derive(ToSchema)]
#[allow(dead_code)]
pub struct JobForm {
    data: File,
    spec: Spec,
}

/// Train a model
///
/// The body is a spec, or multipart with the file as `data` and the spec as `spec`. The query's options are for that file.
#[utoipa::path(post, path = "/api/v1/jobs", tag = "jobs", params(Waiting, ReadOptions, Idempotency),
    request_body(content((Spec = "application/json"), (JobForm = "multipart/form-data"))),
    responses((status = 200, description = "The job ended within `wait`; see its `status`", body = Job), (status = 202, description = "The job is queued or running", body = Job)))]
pub async fn create_job(
    service: Shared,
    Query(waiting, options): Query<Waiting, ReadOptions>,
    idempotency: Idempotency,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse> {
    let wait = waiting.duration()?;
    let Form { data, file_name, spec } = match body::is_multipart(&headers) {
        true => body::form(&service, &headers, body, &body::upload_pass(&service)?).await?,
        false => Form { spec: Some(body::json(&service, body).await?), ..Form::default() },
    };
    let receipt = idempotency.receipt(&service, spec.clone(), data.as_ref()).await?;
    let spec =
        Spec::from_json(&spec.ok_or_else(|| {
            Code::InvalidSpec.because("the part `spec` is missing; it must at least name the `target`")
        })?)?;
    ensure!(
        data.is_some() || options == ReadOptions::default(),
        InvalidQuery,
        "options for reading a file need the file, as multipart `data`"
    );
    let submit = service.submit(spec, data.map(|source| Upload { source, options, name: file_name }), receipt.clone());
    let job = service.once(receipt, submit, |id| async { service.job(&{ id }).await }).await?;
    let job = service.wait_for(job, wait, |job| job.status.has_ended()).await;
    let status = if job.status.has_ended() { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, [(header::LOCATION, format!("/api/v1/jobs/{}", job.id))], Json(job)))
}

/// List jobs, the newest first
#[utoipa::path(get, path = "/api/v1/jobs", tag = "jobs", params(Paging, Filter), responses((status = 200, description = "A page", body = Page<Job>)))]
pub async fn list_jobs(service: Shared, Query(paging, filter): Query<Paging, Filter>) -> Result<Json<Page<Job>>> {
    service.jobs(filter.status, &paging.window()?).await.map(Json)
}

/// Read a job
#[utoipa::path(get, path = "/api/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path), Waiting), responses((status = 200, description = "The job", body = Job)))]
pub async fn get_job(service: Shared, Path(id): Path<String>, Query(waiting, _): Query<Waiting>) -> Result<Json<Job>> {
    let (wait, job) = (waiting.duration()?, service.job(&id).await?);
    Ok(Json(service.wait_for(job, wait, |job| job.status.has_ended()).await))
}

#[derive(ToSchema)]
#[allow(dead_code)]
pub struct JobEvent {
    /// `progress`, or `done` for the last.
    event: String,
    /// The job, as JSON.
    data: String,
}

/// Follow a job
#[utoipa::path(get, path = "/api/v1/jobs/{id}/events", tag = "jobs", params(("id" = String, Path)),
    responses((status = 200, description = "Server-sent events", body = JobEvent, content_type = "text/event-stream")))]
pub async fn job_events(service: Shared, Path(id): Path<String>) -> Result<impl IntoResponse> {
    let first = service.job(&id).await?;
    let next = move |(mut job, is_sent): (Job, bool)| {
        let service = service.0.clone();
        async move {
            if is_sent {
                job = service.next_state(&job, TICK).await?;
            }
            Some((
                Event::default().event(if job.status.has_ended() { "done" } else { "progress" }).json_data(&job),
                (job, true),
            ))
        }
    };
    Ok(Sse::new(futures_util::stream::unfold((first, false), next)).keep_alive(KeepAlive::default()))
}

/// Cancel a job that has not ended
#[utoipa::path(post, path = "/api/v1/jobs/{id}/cancel", tag = "jobs", params(("id" = String, Path)), responses((status = 200, description = "The cancelled job", body = Job)))]
pub async fn cancel_job(service: Shared, Path(id): Path<String>) -> Result<Json<Job>> {
    service.cancel(id).await.map(Json)
}
