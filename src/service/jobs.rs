//! Posting, watching and cancelling jobs.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::broadcast::error::RecvError;

use super::{Page, Served, Service, Upload, from_stored, to_json};
use crate::control::{Control, Progress};
use crate::error::{Code, Error, Result, bail, ensure};
use crate::limits::Limits;
use crate::spec::Spec;
use crate::store::{JobRow, NewJob, Status, Window};
use crate::table::Table;
use crate::train::{self, Task};

/// A job that has taken the process down this many times is not started again.
const ATTEMPTS: i64 = 3;

#[derive(Clone, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Job {
    pub id: String,
    pub status: Status,
    pub dataset: String,
    /// The version that it made, such as `churn@1`.
    pub model: Option<String>,
    #[schema(value_type = Option<crate::problem::Problem>)]
    #[serde(serialize_with = "crate::problem::serialize_optional")]
    pub error: Option<Error>,
    pub progress: Progress,
    /// As it was posted.
    #[schema(value_type = Spec)]
    pub spec: Value,
    /// How many times it has been started.
    pub attempts: i64,
    pub created_at: String,
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
}

/// A job that this process is working on.
pub struct Running {
    pub control: Control,
    progress: Arc<Mutex<Progress>>,
}

/// What a job's spec refers to.
pub struct Inputs {
    pub spec: Spec,
    table: Arc<Table>,
    validation_table: Option<Arc<Table>>,
    warm_start: Option<Arc<Served>>,
}

impl Inputs {
    pub fn task<'a>(&'a self, limits: &'a Limits) -> Result<Task<'a>> {
        let (validation_table, warm_start) =
            (self.validation_table.as_deref(), self.warm_start.as_deref().map(|served| &served.model));
        Task::new(train::Job { spec: &self.spec, table: &self.table, validation_table, warm_start, limits })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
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
    pub async fn submit(self: &Arc<Self>, spec: Spec, upload: Option<Upload>) -> Result<Job> {
        let (table, staged) = match upload {
            Some(upload) => {
                self.blocking(|service| {
                    service.stage(upload).and_then(|mut staged| Ok((Some(staged.table()?), Some(staged))))
                })
                .await?
            }
            None => (None, None),
        };
        let inputs = self.inputs(spec, table).await?;
        self.whole(|service| async move {
            let check = move |service: &Self| {
                inputs.task(&service.limits)?;
                Ok((inputs.spec, staged.map(|staged| service.keep(staged)).transpose()?.map(|(row, _)| row)))
            };
            let (mut spec, upload) = service.blocking(check).await?;
            let dataset = spec.dataset.take().or_else(|| Some(upload.as_ref()?.id.clone())).unwrap_or_default();
            spec.dataset = Some(dataset.clone());
            let validation_dataset = spec.validation.as_ref().and_then(|validation| validation.id.as_deref());
            let job =
                NewJob { dataset: &dataset, validation_dataset, spec: without_nulls(&spec), upload: upload.as_ref() };
            let row = service
                .store
                .insert_job(job)
                .await
                .inspect_err(|_| upload.iter().for_each(|upload| service.discard(&upload.id)))?;
            service.queued.notify_one();
            service.describe(row)
        })
        .await
    }

    fn describe(&self, row: JobRow) -> Result<Job> {
        let live = lock(&self.running).get(&row.id).map(|running| *lock(&running.progress));
        Ok(Job {
            progress: row.progress.as_deref().map(from_stored).transpose()?.or(live).unwrap_or_default(),
            error: row.error.as_deref().map(from_stored).transpose()?,
            spec: from_stored(&row.spec)?,
            id: row.id,
            status: row.status,
            dataset: row.dataset,
            model: row.model,
            attempts: row.attempts,
            created_at: row.created_at,
            started_at: row.started_at,
            finished_at: row.finished_at,
        })
    }

    /// The job, as soon as it has ended or when `wait` is over.
    pub async fn job(&self, id: &str, wait: Duration) -> Result<Job> {
        let mut ended = self.ended.subscribe();
        let mut row = self.store.job(id).await?;
        let deadline = tokio::time::Instant::now() + wait;
        while !row.status.has_ended() && tokio::time::Instant::now() < deadline && !self.stopping.is_cancelled() {
            // Having missed some endings, it may have missed its own.
            let may_have_ended = async {
                while ended.recv().await.map_or_else(|error| error == RecvError::Closed, |other| other != id) {}
            };
            let _ = tokio::time::timeout_at(deadline, self.stopping.run_until_cancelled(may_have_ended)).await;
            row = self.store.job(id).await?;
        }
        self.describe(row)
    }

    pub async fn jobs(&self, status: Option<Status>, window: &Window) -> Result<Page<Job>> {
        let jobs = self.store.jobs(status, window).await?.into_iter().map(|row| self.describe(row));
        Ok(Page::new(jobs.collect::<Result<_>>()?, window, |job| job.id.clone()))
    }

    pub async fn cancel(self: &Arc<Self>, id: String) -> Result<Job> {
        self.whole(|service| async move {
            service.store.cancel_job(&id).await?;
            let row = service.store.job(&id).await?;
            ensure!(row.status == Status::Cancelled, Conflict, "the job has already {}", row.status.name());
            lock(&service.running).get(&id).inspect(|running| running.control.cancel());
            let _ = service.ended.send(id);
            service.describe(row)
        })
        .await
    }

    /// Takes a job to work on. It must be given to [`Self::release`] afterwards.
    pub async fn claim(&self) -> Result<Option<(JobRow, Arc<Running>)>> {
        let Some(row) = self.store.claim_job().await? else { return Ok(None) };
        let progress = Arc::<Mutex<Progress>>::default();
        let shared = progress.clone();
        let running =
            Arc::new(Running { control: Control::observed(move |change| change(&mut lock(&shared))), progress });
        lock(&self.running).insert(row.id.clone(), running.clone());
        // A cancellation just before this found nothing to tell.
        if self.store.job(&row.id).await.is_ok_and(|row| row.status.has_ended()) {
            running.control.cancel();
        }
        Ok(Some((row, running)))
    }

    /// Records how an attempt ended. A success has been recorded already, with its model.
    pub async fn release(&self, job: &JobRow, outcome: &Result<()>) -> Result<()> {
        match outcome {
            Ok(()) => {}
            // A job that its user cancelled is no longer running, so this only affects one that a shutdown stopped.
            Err(error) if error.code == Code::Cancelled => self.store.hand_back(job).await?,
            Err(error) => self.store.fail_job(job, &to_json(error)).await?,
        }
        lock(&self.running).remove(&job.id);
        let _ = self.ended.send(job.id.clone());
        Ok(())
    }

    pub(super) async fn recover_jobs(&self) -> Result<()> {
        let detail =
            format!("the process died while running this job, {ATTEMPTS} times; it may need more memory than there is");
        self.store.recover_jobs(ATTEMPTS, &to_json(&Code::TooManyAttempts.because(detail))).await
    }
}

fn without_nulls(spec: &Spec) -> String {
    let mut fields = serde_json::to_value(spec).expect("plain data serialises");
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    fields.to_string()
}
