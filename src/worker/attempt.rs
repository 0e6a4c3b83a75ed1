//! One attempt at one job, from its claim to its release.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use rayon::ThreadPool;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::options::WorkerOptions;
use crate::error::{Code, Error, Result, ensure};
use crate::memory::mebibytes;
use crate::service::{JobRunner, RunningJob, Status};

/// A worker waits this long after the store has failed.
pub(super) const RETRY_DELAY: Duration = Duration::from_secs(1);
/// A model that is being stored may hold up a worker that has been told to stop for this long.
const PUBLISH_GRACE_PERIOD: Duration = Duration::from_secs(3);

pub(super) struct Attempt {
    pub runner: Arc<JobRunner>,
    pub job: Arc<RunningJob>,
    pub pool: Arc<ThreadPool>,
    /// Whether there is no room for the encoded features, so that they go to disk.
    pub spills: bool,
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
            spilled = self.spills,
            "worked on a job"
        );
        if code == Some(Code::Unavailable) {
            // Another worker may be able to reach what this one cannot.
            self.stopping.run_until_cancelled(sleep(RETRY_DELAY)).await;
        }
    }

    /// Threads cannot be interrupted, so an attempt that must stop is told to, and then waited for.
    async fn run_within_limits(&self) -> Result<()> {
        let WorkerOptions { job_memory_bytes, job_timeout_seconds, .. } = self.options;
        ensure!(
            self.job.memory() <= job_memory_bytes,
            NotEnoughMemory,
            "the job needs about {} of memory, and jobs may have {} (--job-memory-bytes); give linclass more, or use fewer rows or columns",
            mebibytes(self.job.memory()),
            mebibytes(job_memory_bytes)
        );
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

    async fn train_and_publish(&self) -> Result<()> {
        let job = &self.job;
        let (name, model) = self.runner.train(job, self.pool.clone(), self.spills).await?;
        loop {
            let published = tokio::select! {
                published = self.runner.publish(job, name.clone(), model.clone()) => published,
                () = job.abandoned.cancelled().then(|()| sleep(PUBLISH_GRACE_PERIOD)) => Err(abandoned()),
            };
            match published {
                // The model is kept through an outage. If it was stored after all, the next try is refused.
                Err(error) if error.code == Code::Unavailable => {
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
