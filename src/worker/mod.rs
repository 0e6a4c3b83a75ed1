//! The worker pool: it claims jobs while it has a worker and memory for them, and runs each as a tokio task
//! with its own low-priority threads to compute on.

mod attempt;

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::task::JoinSet;

use crate::error::{Code, Result};
use crate::memory;
use crate::service::Service;
use crate::store::Room;

/// How long to wait after the store has failed.
const RETRY: Duration = Duration::from_secs(1);
/// Predictions come first when the cores are busy.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 15;

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Jobs")]
pub struct Workers {
    /// Jobs that run at once. With 0, jobs only queue
    #[arg(long, env = "LINCLASS_WORKERS", default_value_t = 2)]
    workers: usize,
    /// Threads for each job [default: one a core]
    #[arg(long, env = "LINCLASS_THREADS")]
    threads: Option<NonZero<usize>>,
    /// Memory for the jobs that run at once
    #[arg(long, env = "LINCLASS_JOB_MEMORY_BYTES", default_value_t = 2 * memory::share(3))]
    job_memory_bytes: u64,
    /// How long a job may run
    #[arg(long, env = "LINCLASS_JOB_TIMEOUT_SECONDS", default_value_t = 6 * 3600, value_parser = clap::value_parser!(u32).range(1..))]
    job_timeout_seconds: u32,
    /// With PostgreSQL, how long a worker may be silent before another takes its job
    #[arg(long, env = "LINCLASS_LEASE_SECONDS", default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..))]
    lease_seconds: u32,
}

impl Workers {
    pub fn threads(&self) -> usize {
        self.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get)
    }

    /// They end once the service is stopping and their jobs have been handed back.
    pub fn start(self, service: &Arc<Service>) -> Result<()> {
        // In a shared pool a short job could be made to wait behind a long one.
        let pool = |worker| {
            ThreadPoolBuilder::new()
                .num_threads(self.threads())
                .thread_name(move |thread| format!("train-{worker}-{thread}"))
                .start_handler(|_| yield_to_requests())
                .build()
                .map(Arc::new)
                .map_err(|error| Code::Internal.because(error.to_string()))
        };
        let idle = (0..self.workers).map(pool).collect::<Result<_>>()?;
        service.tasks.spawn(self.dispatch(service.clone(), idle));
        Ok(())
    }

    async fn dispatch(self, service: Arc<Service>, mut idle: Vec<Arc<ThreadPool>>) {
        let (budget, lease) = (self.job_memory_bytes, Duration::from_secs(self.lease_seconds.into()));
        // Together, the jobs that are not counted take at most a sixteenth of the budget.
        let (slight, mut taken_in_all) = (budget / (16 * self.workers.max(1) as u64), 0);
        let mut busy = JoinSet::new();
        while !service.stopping.is_cancelled() {
            service.admission.set_aside_for_jobs(taken_in_all);
            let borrowed = service.admission.borrowed_from_jobs();
            let room = Room { budget, slight, free: (budget - taken_in_all).saturating_sub(borrowed) };
            let claimed = if idle.is_empty() { Ok(None) } else { service.claim(room, lease).await };
            match claimed {
                Ok(Some(running)) => {
                    let (service, pool) = (service.clone(), idle.remove(0));
                    let taken =
                        Some(running.job.memory).filter(|&bytes| bytes > slight && bytes <= budget).unwrap_or(0);
                    taken_in_all += taken;
                    busy.spawn(async move {
                        attempt::attend(&service, &pool, running, self).await;
                        (pool, taken)
                    });
                }
                Ok(None) => tokio::select! {
                    biased;
                    Some(Ok((pool, taken))) = busy.join_next() => {
                        idle.insert(0, pool);
                        taken_in_all -= taken;
                    }
                    () = service.queued.notified() => {}
                    () = tokio::time::sleep(RETRY / 10), if borrowed > 0 => {}
                    () = service.stopping.cancelled() => {}
                },
                Err(error) => {
                    tracing::error!(%error, "could not claim a job");
                    service.stopping.run_until_cancelled(tokio::time::sleep(RETRY)).await;
                }
            }
        }
        while busy.join_next().await.is_some() {}
    }
}

fn yield_to_requests() {
    // On Linux this sets the calling thread's priority alone. If it is not allowed, training merely competes.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(None, NICENESS);
}
