//! The steps of a job in the process that works on it: it is claimed, trained while its lease is renewed, published
//! and released. The workers decide when to take each step.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::job_tracker::{JobTracker, RunningJob};
use super::lifecycle::blocking;
use super::model_cache::LoadedModel;
use super::registry::{Origin, Registry};
use super::stored_json::to_json;
use super::trainer::Trainer;
use crate::control::Progress;
use crate::error::{Code, Result, bail};
use crate::memory::Account;
use crate::spec::Spec;
use crate::spill::Spill;
use crate::store::{JobRow, Status, Store, Vacancy};

/// A job that has taken its process down this many times is not started again.
const MAX_ATTEMPTS: i64 = 3;
/// Progress is passed on to other replicas this often.
const HEARTBEAT: Duration = Duration::from_millis(100);
/// Renewing is also how a cancellation is found if word of it was lost, so even a long lease is renewed this often.
const MAX_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
/// A short lease is renewed this many times in its length, so that a late renewal or two do not lose it.
const RENEWALS_PER_LEASE: u32 = 4;
/// A model with no name is named after this many of the last digits of its job's id, which are random.
const DEFAULT_NAME_DIGITS: usize = 10;

pub struct JobRunner {
    store: Arc<Store>,
    trainer: Arc<Trainer>,
    registry: Arc<Registry>,
    tracker: Arc<JobTracker>,
}

impl JobRunner {
    pub(super) fn new(
        store: &Arc<Store>,
        trainer: &Arc<Trainer>,
        registry: &Arc<Registry>,
        tracker: &Arc<JobTracker>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            trainer: trainer.clone(),
            registry: registry.clone(),
            tracker: tracker.clone(),
        })
    }

    /// Waits until there may be a job to claim.
    pub async fn queue_changed(&self) {
        self.tracker.queued.notified().await;
    }

    /// Takes a job to work on. It must be given to [`Self::release`] afterwards. `vacancy` is absent if the process has
    /// no other job.
    pub async fn claim(&self, vacancy: Option<Vacancy>, lease: Duration) -> Result<Option<Arc<RunningJob>>> {
        Ok(self.store.claim_job(vacancy, MAX_ATTEMPTS - 1, lease).await?.map(|row| self.tracker.start(row, lease)))
    }

    /// Nothing shows which job took a process down, so a last attempt runs alone, where no other can be the cause.
    pub fn runs_alone(job: &RunningJob) -> bool {
        job.row.attempts >= MAX_ATTEMPTS
    }

    /// The folder for a job's temporary files.
    pub fn scratch(&self) -> Arc<Path> {
        self.store.folder.scratch.clone()
    }

    /// Renews the lease until this is dropped. It abandons a job that has ended or has been given to another worker.
    pub async fn keep_lease(&self, job: &RunningJob) -> Infallible {
        let interval = MAX_RENEWAL_INTERVAL.min(job.lease / RENEWALS_PER_LEASE);
        let mut last_renewal = None::<(Instant, Progress)>;
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let progress = job.progress();
            if last_renewal.is_some_and(|(time, reported)| reported == progress && time.elapsed() < interval) {
                continue;
            }
            match self.store.renew_lease(&job.current_row(), job.lease, &to_json(&progress)).await {
                Ok(true) => last_renewal = Some((Instant::now(), progress)),
                Ok(false) => job.abandon(),
                // The work goes on through an outage. If the lease is lost meanwhile, its result is refused.
                Err(_) => {}
            }
        }
    }

    /// Trains on the pool's threads, and returns the model with the name to publish it under.
    pub async fn train(
        &self,
        job: &Arc<RunningJob>,
        pool: Arc<ThreadPool>,
        account: Account,
        spill: Spill,
    ) -> Result<(String, Arc<LoadedModel>)> {
        let resolve = async { self.trainer.resolve(Spec::from_json(job.row.spec.as_bytes())?, None).await };
        // What is loaded goes to the caches, and is not the job's own.
        let Some(resolved) = job.abandoned.run_until_cancelled(Account::default().run_async(resolve)).await else {
            bail!(Cancelled, "the job was abandoned")
        };
        let mut resolved = resolved?;
        let name = resolved.spec.model.get_or_insert_with(|| default_name(job.id())).clone();
        let trainer = self.trainer.clone();
        let job = job.clone();
        let model = blocking(move || account.run_on(&pool, || trainer.train(&resolved, spill, &job.control))).await?;
        Ok((name, model))
    }

    /// Stores the model and marks the job as succeeded, unless its lease has been lost.
    pub async fn publish(&self, job: &RunningJob, name: String, model: Arc<LoadedModel>) -> Result<()> {
        self.registry.publish(name, model, Origin::Job(Box::new(job.current_row()))).await.map(drop)
    }

    /// Records how an attempt ended, and returns the status that it gave the job, if any.
    pub async fn release(&self, job: &Arc<RunningJob>, outcome: &Result<()>) -> Result<Option<Status>> {
        let status = self.record_outcome(&job.current_row(), outcome).await?;
        self.tracker.finish(job, status);
        Ok(status)
    }

    async fn record_outcome(&self, row: &JobRow, outcome: &Result<()>) -> Result<Option<Status>> {
        // A success was recorded with its model.
        let Err(error) = outcome else { return Ok(Some(Status::Succeeded)) };
        let is_unavailable = error.code == Code::Unavailable;
        if matches!(error.code, Code::Cancelled | Code::Overloaded) || (is_unavailable && !self.store.is_up().await) {
            // If its user cancelled it or its lease was lost, this has no effect.
            Ok(self.store.requeue_job(row, false).await?.then_some(Status::Queued))
        } else if is_unavailable && row.attempts < MAX_ATTEMPTS {
            // With no outage to blame, this job's own file may be unreadable. Others must not wait behind it for ever.
            Ok(self.store.requeue_job(row, true).await?.then_some(Status::Queued))
        } else {
            Ok(self.store.fail_job(row, &to_json(error)).await?.then_some(Status::Failed))
        }
    }

    /// Queues the jobs whose workers are gone, or fails those that have had all their attempts.
    pub(super) async fn recover_abandoned_jobs(&self) -> Result<()> {
        let error = Code::TooManyAttempts.because(format!(
            "the process died while running this job, {MAX_ATTEMPTS} times; it may need more memory than there is"
        ));
        let failed = self.store.recover_jobs(MAX_ATTEMPTS, &to_json(&error)).await?;
        self.tracker.telemetry.record_jobs_ended(Status::Failed, failed);
        Ok(())
    }
}

fn default_name(job_id: &str) -> String {
    format!("model-{}", &job_id[job_id.len() - DEFAULT_NAME_DIGITS..])
}
