//! The worker pool: it claims jobs while it has a worker and memory for them, and runs each as a tokio task
//! with its own low-priority threads to compute on.

mod attempt;
mod budget;
mod options;

use std::sync::Arc;
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::attempt::{Attempt, RETRY_DELAY};
use self::budget::Budget;
pub use self::options::WorkerOptions;
use crate::error::{Code, Result};
use crate::service::{JobRunner, RunningJob, Service};

/// Predictions come first when the cores are busy.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 15;

/// Starts the workers. They end once the service is stopping and their jobs have been handed back.
pub fn start(service: &Arc<Service>, options: WorkerOptions) -> Result<()> {
    // In a shared pool a short job could be made to wait behind a long one.
    let idle = (0..options.workers).map(|worker| thread_pool(worker, options.threads())).collect::<Result<_>>()?;
    let budget = Budget::new(options.job_memory_bytes, options.workers);
    let dispatcher =
        Dispatcher { service: service.clone(), options, budget, idle, busy: JoinSet::new(), has_lone_job: false };
    service.lifecycle.tasks.spawn(dispatcher.run());
    Ok(())
}

struct Dispatcher {
    service: Arc<Service>,
    options: WorkerOptions,
    idle: Vec<Arc<ThreadPool>>,
    /// Each task gives back its threads.
    busy: JoinSet<Arc<ThreadPool>>,
    budget: Arc<Budget>,
    /// Whether the job that is running must have the process to itself.
    has_lone_job: bool,
}

impl Dispatcher {
    async fn run(mut self) {
        let stopping = self.service.lifecycle.stopping.clone();
        while !stopping.is_cancelled() {
            match self.claim().await {
                Ok(Some(job)) => self.spawn(job),
                Ok(None) => self.wait_for_change().await,
                Err(error) => {
                    tracing::error!(%error, "could not claim a job");
                    stopping.run_until_cancelled(sleep(RETRY_DELAY)).await;
                }
            }
        }
        while self.busy.join_next().await.is_some() {}
    }

    async fn claim(&self) -> Result<Option<Arc<RunningJob>>> {
        let vacancy = self.budget.vacancy();
        if self.idle.is_empty() || (self.has_lone_job && vacancy.is_some()) {
            return Ok(None);
        }
        self.service.runner.claim(vacancy, Duration::from_secs(self.options.lease_seconds.into())).await
    }

    fn spawn(&mut self, job: Arc<RunningJob>) {
        self.has_lone_job = JobRunner::runs_alone(&job);
        let attempt = Attempt {
            runner: self.service.runner.clone(),
            claim: self.budget.admit(&job),
            budget: self.budget.clone(),
            job,
            pool: self.idle.remove(0),
            options: self.options,
            stopping: self.service.lifecycle.stopping.clone(),
        };
        self.busy.spawn(async move {
            attempt.run().await;
            attempt.pool
        });
    }

    /// Waits until a claim that found nothing might find something.
    async fn wait_for_change(&mut self) {
        tokio::select! {
            biased;
            Some(Ok(pool)) = self.busy.join_next() => self.idle.insert(0, pool),
            () = self.service.runner.queue_changed() => {}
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
