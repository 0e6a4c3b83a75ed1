//! Posting, watching and cancelling jobs.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::Instant;

use super::{Page, Served, Service, Upload, from_stored};
use crate::control::Progress;
use crate::error::{Code, Error, Result, bail, ensure};
use crate::limits::Limits;
use crate::spec::Spec;
use crate::store::{DatasetRow, JobRow, NewJob, Receipt, Status, Window};
use crate::table::Table;
use crate::train::{Plan, TrainingData};

/// How often a job that is waited for is read again, in case word of its change was lost.
const RECHECK: Duration = Duration::from_secs(1);
/// The bytes that a row takes while a job is checked.
const CHECKED_ROW: usize = 32;

#[derive(Clone, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Job {
    pub id: String,
    pub status: Status,
    pub dataset: String,
    /// The version that it made, such as `churn@1`.
    pub model: Option<String>,
    #[schema(value_type = Option<crate::problem::ProblemDetails>)]
    #[serde(serialize_with = "crate::problem::serialize_optional")]
    pub error: Option<Error>,
    pub progress: Progress,
    /// As it was posted.
    #[schema(value_type = Spec)]
    pub spec: Value,
    /// How many times it has been started.
    pub attempts: i64,
    /// The memory that it is estimated to need, besides its mapped dataset.
    pub memory_bytes: u64,
    pub created_at: String,
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
}

/// What a job's spec refers to.
pub struct Inputs {
    pub spec: Spec,
    table: Arc<Table>,
    validation_table: Option<Arc<Table>>,
    warm_start: Option<Arc<Served>>,
}

impl Inputs {
    pub fn task<'a>(&'a self, limits: &'a Limits) -> Result<Plan<'a>> {
        let (validation_table, warm_start) =
            (self.validation_table.as_deref(), self.warm_start.as_deref().map(|served| &served.model));
        Plan::new(TrainingData { spec: &self.spec, table: &self.table, validation_table, warm_start, limits })
    }
}

/// In a spec, a name that leads nowhere is a fault of the spec.
fn of_field(field: &'static str) -> impl Fn(Error) -> Error {
    move |error| {
        if error.code == Code::NotFound { Code::InvalidSpec.because(format!("`{field}`: {error}")) } else { error }
    }
}

impl Service {
    /// `table` replaces the spec's `dataset`. A warm start is pinned to the version that it names now.
    pub async fn inputs(self: &Arc<Self>, mut spec: Spec, table: Option<Arc<Table>>) -> Result<Inputs> {
        let table = match (table, &spec.dataset) {
            (Some(table), None) => table,
            (None, Some(id)) => self.table(id).await.map_err(of_field("dataset"))?,
            (None, None) => {
                bail!(InvalidSpec, "`dataset` is required, unless the file is sent with the spec as multipart `data`")
            }
            (Some(_), Some(_)) => bail!(InvalidSpec, "`dataset` must be left out when a file is sent as `data`"),
        };
        let (mut validation_table, mut warm_start) = (None, None);
        if let Some(id) = spec.validation.as_ref().and_then(|validation| validation.id.as_ref()) {
            validation_table = Some(self.table(id).await.map_err(of_field("validation.id"))?);
        }
        if let Some(reference) = &mut spec.warm_start {
            let (version, served) = self.model(reference).await.map_err(of_field("warm_start"))?;
            (*reference, warm_start) = (version.reference.clone(), Some(served));
        }
        Ok(Inputs { spec, table, validation_table, warm_start })
    }

    /// Checks a job against its data and queues it. If it is refused, an upload that came with it is not kept.
    pub async fn submit(self: &Arc<Self>, spec: Spec, upload: Option<Upload>, receipt: Option<Receipt>) -> Result<Job> {
        let (mut table, mut staged) = (None, None);
        if let Some(upload) = upload {
            self.store.ensure_room_in_queue(self.most_queued).await?;
            let stage =
                |service: &Self| service.stage(upload).and_then(|mut staged| Ok((Some(staged.table()?), Some(staged))));
            (table, staged) = self.blocking(stage).await?;
        }
        let inputs = self.inputs(spec, table).await?;
        let check = |service: &Self| {
            let _memory = service.admission.reserve(CHECKED_ROW * inputs.table.rows())?;
            Ok((inputs.task(&service.limits)?.memory(service.job_threads), inputs.spec))
        };
        let (memory, spec) = self.blocking(check).await?;
        self.run_uncancellable(move |service| async move {
            let queue = |upload| service.queue(spec, memory, upload, receipt);
            let row = match staged {
                Some(staged) => service.keep(staged, |upload, _| queue(Some(upload))).await?,
                None => queue(None).await?,
            };
            service.queued.notify_one();
            service.describe(row)
        })
        .await
    }

    async fn queue(
        &self,
        mut spec: Spec,
        memory: u64,
        upload: Option<DatasetRow>,
        receipt: Option<Receipt>,
    ) -> Result<JobRow> {
        spec.dataset = spec.dataset.or_else(|| Some(upload.as_ref()?.id.clone()));
        let job = NewJob {
            dataset: spec.dataset.as_deref().unwrap_or_default(),
            validation_dataset: spec.validation.as_ref().and_then(|validation| validation.id.as_deref()),
            spec: without_nulls(&spec),
            memory,
            upload: upload.as_ref(),
            receipt: receipt.as_ref(),
        };
        self.store.insert_job(&job, self.most_queued).await
    }

    fn describe(&self, row: JobRow) -> Result<Job> {
        let live =
            self.running.get(&row.id).filter(|_| row.status == Status::Running).map(|running| running.progress());
        Ok(Job {
            progress: live.or(row.progress.as_deref().map(from_stored).transpose()?).unwrap_or_default(),
            error: row.error.as_deref().map(from_stored).transpose()?,
            spec: from_stored(&row.spec)?,
            id: row.id,
            status: row.status,
            dataset: row.dataset,
            model: row.model,
            attempts: row.attempts,
            memory_bytes: row.memory,
            created_at: row.created_at,
            started_at: row.started_at,
            finished_at: row.finished_at,
        })
    }

    pub async fn job(&self, id: &str) -> Result<Job> {
        let row = self.store.job(id).await?;
        if let Some(made) = &row.model {
            self.catch_up_with(made).await;
        }
        self.describe(row)
    }

    /// The job as soon as it `is_awaited`, or as it was last seen when `wait` is over. An outage is waited out.
    pub async fn wait_for(&self, mut job: Job, wait: Duration, is_awaited: impl Fn(&Job) -> bool) -> Job {
        let (mut changed, deadline) = (self.changed.subscribe(), Instant::now() + wait);
        if wait.is_zero() || is_awaited(&job) {
            return job;
        }
        loop {
            job = self.job(&job.id).await.unwrap_or(job);
            if is_awaited(&job) || Instant::now() >= deadline || self.stopping.is_cancelled() {
                return job;
            }
            // Having missed some changes, it may have missed its own.
            let may_have_changed = async {
                while changed.recv().await.map_or_else(|error| error == RecvError::Closed, |other| other != job.id) {}
            };
            let next_look = deadline.min(Instant::now() + RECHECK);
            let _ = tokio::time::timeout_at(next_look, self.stopping.run_until_cancelled(may_have_changed)).await;
        }
    }

    /// The job once it differs from `seen`, which unless it has ended is no sooner than `pace`.
    /// Nothing if it had ended already, or the service is stopping.
    pub async fn next_state(&self, seen: &Job, pace: Duration) -> Option<Job> {
        let mut job = seen.clone();
        while job == *seen {
            if job.status.has_ended() || self.stopping.is_cancelled() {
                return None;
            }
            job = self.wait_for(job, pace, |job| job.status.has_ended()).await;
            // Progress that is made here is not announced, and everything else is.
            if self.running.get(&job.id).is_none() {
                job = self.wait_for(job, RECHECK, |job| job != seen).await;
            }
        }
        Some(job)
    }

    pub async fn jobs(&self, status: Option<Status>, window: &Window) -> Result<Page<Job>> {
        let rows = self.store.jobs(status, window).await?;
        for made in rows.iter().filter_map(|row| row.model.as_ref()) {
            self.catch_up_with(made).await;
        }
        let jobs = rows.into_iter().map(|row| self.describe(row));
        Ok(Page::new(jobs.collect::<Result<_>>()?, window, |job| job.id.clone()))
    }

    pub async fn cancel(self: &Arc<Self>, id: String) -> Result<Job> {
        self.run_uncancellable(|service| async move {
            if service.store.cancel_job(&id).await? {
                service.telemetry.jobs_ended(Status::Cancelled, 1);
                service.job_changed(id.clone(), Status::Cancelled);
            }
            let row = service.store.job(&id).await?;
            ensure!(row.status == Status::Cancelled, Conflict, "the job has already {}", row.status.name());
            service.describe(row)
        })
        .await
    }

    /// Tells whoever in this process waits for the job, works on it, or could.
    pub(super) fn job_changed(&self, id: String, status: Status) {
        if status == Status::Cancelled {
            self.running.get(&id).inspect(|running| running.abandon());
        }
        // A job that leaves the queue may have been holding up others.
        if matches!(status, Status::Queued | Status::Cancelled) {
            self.queued.notify_one();
        }
        let _ = self.changed.send(id);
    }
}

fn without_nulls(spec: &Spec) -> String {
    let mut fields = serde_json::to_value(spec).expect("plain data serialises");
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    fields.to_string()
}
