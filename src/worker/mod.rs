//! The worker pool: it claims jobs while it has a worker and memory for them, and runs each as a tokio task
//! with its own low-priority threads to compute on.

mod attempt;
mod options;

use std::sync::Arc;
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::attempt::{Attempt, RETRY_DELAY};
pub use self::options::WorkerOptions;
use crate::error::{Code, Result};
use crate::service::{JobMemory, RunningJob, Service};

/// Nothing announces that requests have given memory back, so while they have some it is checked this often.
const MEMORY_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Small jobs never wait for memory. Together they take at most the budget divided by this.
const SMALL_JOBS_SHARE: u64 = 16;
/// Predictions come first when the cores are busy.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 15;

/// Starts the workers. They end once the service is stopping and their jobs have been handed back.
pub fn start(service: &Arc<Service>, options: WorkerOptions) -> Result<()> {
    // In a shared pool a short job could be made to wait behind a long one.
    let idle = (0..options.workers).map(|worker| thread_pool(worker, options.threads())).collect::<Result<_>>()?;
    let dispatcher = Dispatcher { service: service.clone(), options, idle, busy: JoinSet::new(), reserved_bytes: 0 };
    service.lifecycle.tasks.spawn(dispatcher.run());
    Ok(())
}

struct Dispatcher {
    service: Arc<Service>,
    options: WorkerOptions,
    idle: Vec<Arc<ThreadPool>>,
    /// Each task gives back its threads and the bytes that were reserved for it.
    busy: JoinSet<(Arc<ThreadPool>, u64)>,
    reserved_bytes: u64,
}

impl Dispatcher {
    async fn run(mut self) {
        let stopping = self.service.lifecycle.stopping.clone();
        while !stopping.is_cancelled() {
            self.service.admission.reserve_for_jobs(self.reserved_bytes);
            let borrowed = self.service.admission.borrowed_from_jobs();
            match self.claim(borrowed).await {
                Ok(Some(job)) => self.spawn(job, borrowed),
                Ok(None) => self.wait_for_change(borrowed).await,
                Err(error) => {
                    tracing::error!(%error, "could not claim a job");
                    stopping.run_until_cancelled(sleep(RETRY_DELAY)).await;
                }
            }
        }
        while self.busy.join_next().await.is_some() {}
    }

    fn small_job_bytes(&self) -> u64 {
        self.options.job_memory_bytes / (SMALL_JOBS_SHARE * self.options.workers.max(1) as u64)
    }

    /// `borrowed` is the part of the memory for jobs that requests are using.
    fn free_bytes(&self, borrowed: u64) -> u64 {
        (self.options.job_memory_bytes - self.reserved_bytes).saturating_sub(borrowed)
    }

    async fn claim(&self, borrowed: u64) -> Result<Option<Arc<RunningJob>>> {
        if self.idle.is_empty() {
            return Ok(None);
        }
        let budget = self.options.job_memory_bytes;
        let free = self.free_bytes(borrowed);
        let lease = Duration::from_secs(self.options.lease_seconds.into());
        self.service.runner.claim(JobMemory { budget, free, small_job: self.small_job_bytes() }, lease).await
    }

    fn spawn(&mut self, job: Arc<RunningJob>, borrowed: u64) {
        let spills = job.spillable() > 0 && job.memory() + job.spillable() > self.free_bytes(borrowed);
        let memory = job.memory() + if spills { 0 } else { job.spillable() };
        // A job that is over the whole budget was claimed only to be failed.
        let is_counted = memory > self.small_job_bytes() && memory <= self.options.job_memory_bytes;
        let reserved = if is_counted { memory } else { 0 };
        self.reserved_bytes += reserved;
        let attempt = Attempt {
            runner: self.service.runner.clone(),
            job,
            pool: self.idle.remove(0),
            spills,
            options: self.options,
            stopping: self.service.lifecycle.stopping.clone(),
        };
        self.busy.spawn(async move {
            attempt.run().await;
            (attempt.pool, reserved)
        });
    }

    /// Waits until a claim that found nothing might find something.
    async fn wait_for_change(&mut self, borrowed: u64) {
        tokio::select! {
            biased;
            Some(Ok((pool, reserved))) = self.busy.join_next() => {
                self.idle.insert(0, pool);
                self.reserved_bytes -= reserved;
            }
            () = self.service.runner.queue_changed() => {}
            () = sleep(MEMORY_POLL_INTERVAL), if borrowed > 0 => {}
            () = self.service.lifecycle.stopping.cancelled() => {}
        }
    }
}

fn thread_pool(worker: usize, threads: usize) -> Result<Arc<ThreadPool>> {
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(move |thread| format!("train-{worker}-{thread}"))
        .start_handler(|_| lower_priority())
        .build()
        .map(Arc::new)
        .map_err(|error| Code::Internal.because(error.to_string()))
}

fn lower_priority() {
    // On Linux this sets the calling thread's priority alone. If it is not allowed, training merely competes.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(None, NICENESS);
}
