//! Posting, watching and cancelling jobs.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, timeout_at};

use super::datasets::Datasets;
use super::idempotency::{self, Created, IdempotentRequest};
use super::input::Upload;
use super::job_tracker::JobTracker;
use super::lifecycle::{Lifecycle, blocking};
use super::model_cache::ModelCache;
use super::page::Page;
use super::stored_json::from_stored;
use super::trainer::Trainer;
use crate::control::Progress;
use crate::error::{Error, Result, ensure};
use crate::memory;
use crate::spec::Spec;
use crate::store::{DatasetRow, IdempotencyKey, JobRow, NewJob, PageRequest, Status, Store};

/// A job that is waited for is read again this often, in case word of its change was lost.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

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
    /// The most memory that it has needed so far, besides its mapped dataset and its encoded features.
    pub memory_bytes: u64,
    /// The most that its encoded features have taken so far: in memory if there is room, and otherwise on disk.
    pub spillable_bytes: u64,
    pub created_at: String,
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
}

pub struct Jobs {
    store: Arc<Store>,
    datasets: Arc<Datasets>,
    models: Arc<ModelCache>,
    trainer: Arc<Trainer>,
    tracker: Arc<JobTracker>,
    lifecycle: Lifecycle,
    max_queued: u32,
}

impl Jobs {
    pub(super) fn new(
        store: &Arc<Store>,
        datasets: &Arc<Datasets>,
        models: &Arc<ModelCache>,
        trainer: &Arc<Trainer>,
        tracker: &Arc<JobTracker>,
        lifecycle: &Lifecycle,
        max_queued: u32,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            datasets: datasets.clone(),
            models: models.clone(),
            trainer: trainer.clone(),
            tracker: tracker.clone(),
            lifecycle: lifecycle.clone(),
            max_queued,
        })
    }

    /// Checks a job against its data and queues it. If it is refused, a file that came with it is not kept.
    pub async fn submit(
        self: &Arc<Self>,
        spec_json: Bytes,
        file: Option<Upload>,
        request: Option<IdempotentRequest>,
    ) -> Result<Job> {
        let spec = Spec::from_json(&spec_json)?;
        let key =
            idempotency::fingerprint(request, Some(spec_json), file.as_ref().map_or(&[], |file| &file.files)).await?;
        match idempotency::create_once(&self.store, key.clone(), self.create(spec, file, key)).await? {
            Created::Now(job) => Ok(job),
            Created::Earlier(id) => self.get(&id).await,
        }
    }

    async fn create(self: &Arc<Self>, spec: Spec, file: Option<Upload>, key: Option<IdempotencyKey>) -> Result<Job> {
        let mut staged = None;
        if let Some(file) = file {
            // Reading the file is costly, so a full queue is found out first.
            self.store.ensure_queue_not_full(self.max_queued).await?;
            staged = Some(self.datasets.stage(file, |_| Ok(())).await?);
        }
        let table = staged.as_ref().map(|staged| staged.mapped.table.clone());
        let resolved = self.trainer.resolve(spec, table).await?;
        let trainer = self.trainer.clone();
        let (memory, spec) = blocking(move || Ok((trainer.check(&resolved)?, resolved.spec))).await?;
        let this = self.clone();
        let change = async move {
            let enqueue = |upload| this.enqueue(spec, memory, upload, key);
            let row = match staged {
                Some(staged) => this.datasets.persist(staged, |upload, _| enqueue(Some(upload))).await?,
                None => enqueue(None).await?,
            };
            this.tracker.queued.notify_one();
            this.describe(row)
        };
        self.lifecycle.run_uncancellable(change).await
    }

    async fn enqueue(
        &self,
        mut spec: Spec,
        memory: u64,
        upload: Option<DatasetRow>,
        key: Option<IdempotencyKey>,
    ) -> Result<JobRow> {
        spec.dataset = spec.dataset.or_else(|| Some(upload.as_ref()?.id.clone()));
        let job = NewJob {
            dataset: spec.dataset.as_deref().unwrap_or_default(),
            validation_dataset: spec.validation.as_ref().and_then(|validation| validation.id.as_deref()),
            spec: without_nulls(&spec),
            memory,
            upload: upload.as_ref(),
            idempotency_key: key.as_ref(),
        };
        self.store.insert_job(&job, self.max_queued).await
    }

    pub async fn get(&self, id: &str) -> Result<Job> {
        let row = self.store.job(id).await?;
        if let Some(version) = &row.model {
            self.models.catch_up_with(version).await;
        }
        self.describe(row)
    }

    pub async fn list(&self, status: Option<Status>, page: &PageRequest) -> Result<Page<Job>> {
        let rows = self.store.jobs(status, page).await?;
        for version in rows.iter().filter_map(|row| row.model.as_ref()) {
            self.models.catch_up_with(version).await;
        }
        let jobs = rows.into_iter().inspect(|_| memory::check()).map(|row| self.describe(row));
        Ok(Page::new(jobs.collect::<Result<_>>()?, page, |job| job.id.clone()))
    }

    pub async fn cancel(self: &Arc<Self>, id: String) -> Result<Job> {
        let this = self.clone();
        let change = async move {
            if this.store.cancel_job(&id).await? {
                this.tracker.telemetry.record_jobs_ended(Status::Cancelled, 1);
                this.tracker.announce(id.clone(), Status::Cancelled);
            }
            let row = this.store.job(&id).await?;
            ensure!(row.status == Status::Cancelled, Conflict, "the job has already {}", row.status.name());
            this.describe(row)
        };
        self.lifecycle.run_uncancellable(change).await
    }

    /// Returns the job as soon as it has ended, or as it was last seen when `wait` is over.
    pub async fn wait_until_ended(&self, job: Job, wait: Duration) -> Job {
        self.wait_until(job, wait, |job| job.status.has_ended()).await
    }

    /// Returns the job once it differs from `seen`, which unless it has ended is no sooner than `min_interval`.
    /// Returns `None` if it had ended already, or if the service is stopping.
    pub async fn next_state(&self, seen: &Job, min_interval: Duration) -> Option<Job> {
        let mut job = seen.clone();
        while job == *seen {
            if job.status.has_ended() || self.lifecycle.stopping.is_cancelled() {
                return None;
            }
            job = self.wait_until_ended(job, min_interval).await;
            // Progress that is made in this process is not announced, and everything else is.
            if self.tracker.running(&job.id).is_none() {
                job = self.wait_until(job, RECHECK_INTERVAL, |job| job != seen).await;
            }
        }
        Some(job)
    }

    /// An outage of the database is waited out.
    async fn wait_until(&self, mut job: Job, wait: Duration, condition: impl Fn(&Job) -> bool) -> Job {
        if wait.is_zero() || condition(&job) {
            return job;
        }
        let mut changes = self.tracker.subscribe();
        let deadline = Instant::now() + wait;
        let stopping = &self.lifecycle.stopping;
        loop {
            job = self.get(&job.id).await.unwrap_or(job);
            if condition(&job) || Instant::now() >= deadline || stopping.is_cancelled() {
                return job;
            }
            let recheck = deadline.min(Instant::now() + RECHECK_INTERVAL);
            let _ = timeout_at(recheck, stopping.run_until_cancelled(next_change(&mut changes, &job.id))).await;
        }
    }

    fn describe(&self, row: JobRow) -> Result<Job> {
        let running_here = self.tracker.running(&row.id).filter(|_| row.status == Status::Running);
        let stored_progress = row.progress.as_deref().map(from_stored).transpose()?;
        let row = match &running_here {
            Some(job) => job.with_usage(row),
            None => row,
        };
        Ok(Job {
            progress: running_here.map(|job| job.progress()).or(stored_progress).unwrap_or_default(),
            error: row.error.as_deref().map(from_stored).transpose()?,
            spec: from_stored(&row.spec)?,
            id: row.id,
            status: row.status,
            dataset: row.dataset,
            model: row.model,
            attempts: row.attempts,
            memory_bytes: row.memory,
            spillable_bytes: row.spillable,
            created_at: row.created_at,
            started_at: row.started_at,
            finished_at: row.finished_at,
        })
    }
}

/// Waits until the job may have changed.
async fn next_change(changes: &mut Receiver<String>, id: &str) {
    loop {
        match changes.recv().await {
            Ok(other) if other != id => {}
            // A receiver that has missed some changes may have missed this job's.
            Ok(_) | Err(RecvError::Lagged(_)) => return,
            Err(RecvError::Closed) => std::future::pending().await,
        }
    }
}

fn without_nulls(spec: &Spec) -> String {
    let mut fields = serde_json::to_value(spec).expect("plain data serialises");
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    fields.to_string()
}
