//! One attempt at one job, from its claim to its release.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use rayon::ThreadPool;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::budget::{Budget, Claim};
use super::options::WorkerOptions;
use crate::error::{Code, Error, Result};
use crate::memory::Account;
use crate::service::{JobRunner, LoadedModel, RunningJob, Status};
use crate::spill::Spill;

/// A worker waits this long after the store has failed.
pub(super) const RETRY_DELAY: Duration = Duration::from_secs(1);
/// A model that is being stored may hold up a worker that has been told to stop for this long.
const PUBLISH_GRACE_PERIOD: Duration = Duration::from_secs(3);

pub(super) struct Attempt {
    pub runner: Arc<JobRunner>,
    pub job: Arc<RunningJob>,
    pub pool: Arc<ThreadPool>,
    pub budget: Arc<Budget>,
    pub claim: Arc<Claim>,
    pub options: WorkerOptions,
    pub stopping: CancellationToken,
}

impl Attempt {
    pub async fn run(&self) {
        let started = Instant::now();
        let outcome = tokio::select! {
            outcome = self.run_within_limits() => outcome,
            never = self.runner.keep_lease(&self.job) => match never {},
        };
        self.budget.release(&self.claim);
        let status = loop {
            match self.runner.release(&self.job, &outcome).await {
                Ok(status) => break status.map_or("dropped", Status::name),
                Err(error) => tracing::error!(job = self.job.id(), %error, "could not record the end of a job"),
            }
            if self.stopping.run_until_cancelled(sleep(RETRY_DELAY)).await.is_none() {
                return;
            }
        };
        // An error's detail may quote the data, so only its code is logged.
        let code = outcome.err().map(|error| error.code);
        let seconds = started.elapsed().as_secs_f64();
        tracing::info!(
            job = self.job.id(),
            status,
            code = code.map(tracing::field::display),
            seconds,
            memory_bytes = self.job.memory(),
            "worked on a job"
        );
        if matches!(code, Some(Code::Unavailable | Code::Overloaded)) {
            // Another worker may be able to reach what this one cannot, or have the memory that this one lacks.
            self.stopping.run_until_cancelled(sleep(RETRY_DELAY)).await;
        }
    }

    /// Threads cannot be interrupted, so an attempt that must stop is told to, and then waited for.
    async fn run_within_limits(&self) -> Result<()> {
        let job_timeout_seconds = self.options.job_timeout_seconds;
        let work = AssertUnwindSafe(self.train_and_publish()).catch_unwind();
        let mut work = pin!(work.map(|outcome| outcome.unwrap_or_else(|_| Err(Error::panicked()))));
        let reason = tokio::select! {
            outcome = &mut work => return outcome,
            () = self.stopping.cancelled() => abandoned(),
            () = sleep(Duration::from_secs(job_timeout_seconds.into())) => Code::TimedOut.because(format!(
                "the job was stopped at its limit of {job_timeout_seconds} s (--job-timeout-seconds)"
            )),
        };
        self.job.abandon();
        work.await.or(Err(reason))
    }

    /// A job that runs short of memory with some of its features there starts over with all of them on disk.
    async fn train(&self) -> Result<(String, Arc<LoadedModel>)> {
        match self.train_with(Spill::when_short(self.runner.scratch())).await {
            Err(error) if matches!(error.code, Code::NotEnoughMemory | Code::Overloaded) => {
                self.train_with(Spill::to_folder(self.runner.scratch())).await
            }
            outcome => outcome,
        }
    }

    async fn train_with(&self, spill: Spill) -> Result<(String, Arc<LoadedModel>)> {
        let features = spill.usage();
        let account = Account::in_pool(self.budget.pool(&self.claim, features.clone()));
        let trained = self.runner.train(&self.job, self.pool.clone(), account, spill).await;
        if features.written() > 0 {
            tracing::info!(job = self.job.id(), bytes = features.written(), "spilled features");
        }
        trained
    }

    async fn train_and_publish(&self) -> Result<()> {
        let job = &self.job;
        let (name, model) = self.train().await?;
        loop {
            let published = tokio::select! {
                published = self.runner.publish(job, name.clone(), model.clone()) => published,
                () = job.abandoned.cancelled().then(|()| sleep(PUBLISH_GRACE_PERIOD)) => Err(abandoned()),
            };
            match published {
                // The model is kept through an outage, or a rush of requests. If it was stored after all, the next try is refused.
                Err(error) if matches!(error.code, Code::Unavailable | Code::Overloaded) => {
                    tracing::warn!(job = job.id(), %error, "could not store a model")
                }
                outcome => return outcome,
            }
            job.abandoned.run_until_cancelled(sleep(RETRY_DELAY)).await.ok_or_else(abandoned)?;
        }
    }
}

fn abandoned() -> Error {
    Code::Cancelled.because("the job was abandoned")
}
