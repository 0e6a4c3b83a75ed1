//! The worker pool: tokio tasks that claim jobs, each with its own low-priority threads to compute on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::task::JoinSet;

use crate::error::{Code, Result};
use crate::service::{Running, Service};
use crate::spec::Spec;
use crate::store::JobRow;

/// How long to wait after the store has failed.
const RETRY: Duration = Duration::from_secs(1);
/// Predictions come first when the cores are busy.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 15;

/// The workers end once the service is stopping and their jobs have been handed back.
pub fn start(service: &Arc<Service>, workers: usize, threads: usize) -> Result<JoinSet<()>> {
    let mut tasks = JoinSet::new();
    for worker in 0..workers {
        // In a shared pool a short job could be made to wait behind a long one.
        let builder =
            ThreadPoolBuilder::new().num_threads(threads).thread_name(move |thread| format!("train-{worker}-{thread}"));
        let pool = builder
            .start_handler(|_| yield_to_requests())
            .build()
            .map_err(|error| Code::Internal.because(error.to_string()))?;
        tasks.spawn(work(service.clone(), Arc::new(pool)));
    }
    Ok(tasks)
}

fn yield_to_requests() {
    // On Linux this sets the calling thread's priority alone. If it is not allowed, training merely competes.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(None, NICENESS);
}

async fn work(service: Arc<Service>, pool: Arc<ThreadPool>) {
    while !service.stopping.is_cancelled() {
        match service.claim().await {
            Ok(Some((job, running))) => {
                // Wake-ups do not add up, so there may be more in the queue.
                service.queued.notify_one();
                attend(&service, &pool, &job, running).await;
            }
            Ok(None) => drop(service.stopping.run_until_cancelled(service.queued.notified()).await),
            Err(error) => {
                tracing::error!(%error, "could not claim a job");
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

async fn attend(service: &Arc<Service>, pool: &Arc<ThreadPool>, job: &JobRow, running: Arc<Running>) {
    let started = Instant::now();
    let mut attempt = std::pin::pin!(attempt(service, pool.clone(), job, running.clone()));
    let outcome = match service.stopping.run_until_cancelled(&mut attempt).await {
        Some(outcome) => outcome,
        None => {
            running.control.cancel();
            attempt.await
        }
    };
    while let Err(error) = service.release(job, &outcome).await {
        tracing::error!(job = job.id, %error, "could not record the end of a job");
        if service.stopping.run_until_cancelled(tokio::time::sleep(RETRY)).await.is_none() {
            return;
        }
    }
    // An error's detail may quote the data, so only its code is logged.
    tracing::info!(
        job = job.id,
        seconds = started.elapsed().as_secs_f32(),
        error = outcome.err().map(|error| tracing::field::debug(error.code)),
        "job ended"
    );
}

async fn attempt(service: &Arc<Service>, pool: Arc<ThreadPool>, job: &JobRow, running: Arc<Running>) -> Result<()> {
    let mut inputs = service.inputs(Spec::from_json(job.spec.as_bytes())?, None).await?;
    let name = inputs.spec.model.get_or_insert_with(|| format!("model-{}", &job.id[job.id.len() - 10..])).clone();
    // A panic comes back as this job's error.
    let model =
        service.blocking(move |service| pool.install(|| inputs.task(&service.limits)?.train(&running.control))).await?;
    service.publish(name, model, Some(job.clone())).await.map(drop)
}
