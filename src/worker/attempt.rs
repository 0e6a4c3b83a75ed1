//! One attempt at one job, from its claim to its release.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use rayon::ThreadPool;
use tokio::time::sleep;

use super::{RETRY, Workers};
use crate::error::{Code, Error, Result, ensure};
use crate::memory::mebibytes;
use crate::service::{Origin, Running, Served, Service};
use crate::spec::Spec;
use crate::store::Status;

/// How long a model that is being stored may hold up a worker that has been told to stop.
const LAST_CHANCE: Duration = Duration::from_secs(3);

pub(super) async fn attend(service: &Arc<Service>, pool: &Arc<ThreadPool>, running: Arc<Running>, settings: Workers) {
    let (started, id) = (Instant::now(), &running.job.id);
    let outcome = tokio::select! {
        outcome = supervise(service, pool, &running, settings) => outcome,
        never = service.keep_lease(&running) => match never {},
    };
    let status = loop {
        match service.release(&running, &outcome).await {
            Ok(status) => break status,
            Err(error) => tracing::error!(job = id, %error, "could not record the end of a job"),
        }
        if service.stopping.run_until_cancelled(sleep(RETRY)).await.is_none() {
            return;
        }
    };
    service.telemetry.worked(started.elapsed());
    // An error's detail may quote the data, so only its code is logged.
    let code = outcome.err().map(|error| error.code);
    let (status, seconds) = (status.map_or("dropped", Status::name), started.elapsed().as_secs_f64());
    tracing::info!(job = id, status, code = code.map(tracing::field::display), seconds, "worked on a job");
    if code == Some(Code::Unavailable) {
        // Another worker may be able to reach what this one cannot.
        service.stopping.run_until_cancelled(sleep(RETRY)).await;
    }
}

/// Threads cannot be interrupted, so an attempt that must stop is told to, and then waited for.
async fn supervise(
    service: &Arc<Service>,
    pool: &Arc<ThreadPool>,
    running: &Arc<Running>,
    settings: Workers,
) -> Result<()> {
    let (needed, budget, seconds) = (running.job.memory, settings.job_memory_bytes, settings.job_timeout_seconds);
    ensure!(
        needed <= budget,
        NotEnoughMemory,
        "the job needs about {} of memory, and jobs may have {} (--job-memory-bytes); give linclass more, or use fewer rows or columns",
        mebibytes(needed),
        mebibytes(budget)
    );
    let attempt = AssertUnwindSafe(attempt(service, pool.clone(), running)).catch_unwind();
    let mut attempt = std::pin::pin!(attempt.map(|outcome| outcome.unwrap_or_else(|_| Err(Error::panicked()))));
    let reason = tokio::select! {
        outcome = &mut attempt => return outcome,
        () = service.stopping.cancelled() => abandoned(),
        () = sleep(Duration::from_secs(seconds.into())) => {
            Code::TimedOut.because(format!("the job was stopped at its limit of {seconds} s (--job-timeout-seconds)"))
        }
    };
    running.abandon();
    attempt.await.or(Err(reason))
}

fn abandoned() -> Error {
    Code::Cancelled.because("the job was abandoned")
}

async fn attempt(service: &Arc<Service>, pool: Arc<ThreadPool>, running: &Arc<Running>) -> Result<()> {
    let (job, spec) = (&running.job, Spec::from_json(running.job.spec.as_bytes())?);
    let mut inputs =
        running.abandoned.run_until_cancelled(service.inputs(spec, None)).await.ok_or_else(abandoned)??;
    let name = inputs.spec.model.get_or_insert_with(|| format!("model-{}", &job.id[job.id.len() - 10..])).clone();
    let watched = running.clone();
    let train = move |service: &Service| {
        pool.install(|| inputs.task(&service.limits)?.train(&watched.control).map(Served::new))
    };
    let served = service.blocking(train).await?;
    loop {
        let published = tokio::select! {
            published = service.publish(name.clone(), served.clone(), Origin::Job(Box::new(job.clone()))) => published,
            () = running.abandoned.cancelled().then(|()| sleep(LAST_CHANCE)) => Err(abandoned()),
        };
        match published {
            // The model is kept through an outage. If it was stored after all, the next try is refused.
            Err(error) if error.code == Code::Unavailable => {
                tracing::warn!(job = job.id, %error, "could not store a model")
            }
            outcome => return outcome.map(drop),
        }
        running.abandoned.run_until_cancelled(sleep(RETRY)).await.ok_or_else(abandoned)?;
    }
}
