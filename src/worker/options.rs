//! The flags that set how jobs are run.

use std::num::NonZero;

use crate::memory;

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Jobs")]
pub struct WorkerOptions {
    /// Jobs that run at once. With 0, jobs only queue
    #[arg(long, env = "LINCLASS_WORKERS", default_value_t = 2)]
    pub(super) workers: usize,
    /// Threads for each job [default: one a core]
    #[arg(long, env = "LINCLASS_THREADS")]
    threads: Option<NonZero<usize>>,
    /// Memory for the jobs that run at once
    #[arg(long, env = "LINCLASS_JOB_MEMORY_BYTES", default_value_t = memory::for_jobs())]
    pub(super) job_memory_bytes: u64,
    /// How long a job may run
    #[arg(long, env = "LINCLASS_JOB_TIMEOUT_SECONDS", default_value_t = 6 * 3600, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) job_timeout_seconds: u32,
    /// With PostgreSQL, how long a worker may be silent before another takes its job
    #[arg(long, env = "LINCLASS_LEASE_SECONDS", default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) lease_seconds: u32,
}

impl WorkerOptions {
    pub fn count(&self) -> usize {
        self.workers
    }

    pub(super) fn threads(&self) -> usize {
        memory::threads(self.threads)
    }
}
