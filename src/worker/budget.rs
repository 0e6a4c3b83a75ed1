//! How the running jobs share their memory.
//!
//! Each is counted at the most that it has held, since it may come back to that. When there is too little, the oldest job
//! waits, and a younger one gives way: it goes back to the queue until what it needs is free. So jobs never wait for each
//! other in a circle, and a newcomer cannot make an older job fail.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::error::{Result, bail, ensure};
use crate::memory::{self, Account, MemoryPool, Shortage, mebibytes};
use crate::service::{RunningJob, Vacancy};
use crate::spill::SpillUsage;

/// Nothing announces that memory has been freed, so a job that waits looks this often.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Small jobs never wait for memory. Together they take at most the budget divided by this.
const SMALL_JOBS_DIVISOR: u64 = 16;

pub(super) struct Budget {
    bytes: u64,
    small_job_bytes: u64,
    running: Mutex<Vec<Arc<Claim>>>,
}

/// One running job's part of the budget.
pub(super) struct Claim {
    job: Arc<RunningJob>,
    bytes: AtomicU64,
}

impl Budget {
    pub fn new(bytes: u64, workers: usize) -> Arc<Self> {
        let bytes = bytes.min(memory::limit());
        let small_job_bytes = bytes / (SMALL_JOBS_DIVISOR * workers.max(1) as u64);
        Arc::new(Self { bytes, small_job_bytes, running: Mutex::default() })
    }

    /// Returns nothing if no job is running.
    pub fn vacancy(&self) -> Option<Vacancy> {
        let running = self.running();
        let free_bytes = self.bytes.saturating_sub(running.iter().map(|claim| self.counted(claim)).sum());
        (!running.is_empty()).then_some(Vacancy { free_bytes, small_job_bytes: self.small_job_bytes })
    }

    pub fn admit(&self, job: &Arc<RunningJob>) -> Arc<Claim> {
        let claim = Arc::new(Claim { job: job.clone(), bytes: job.memory().min(self.bytes).into() });
        self.running().push(claim.clone());
        claim
    }

    pub fn release(&self, claim: &Arc<Claim>) {
        self.running().retain(|other| !Arc::ptr_eq(other, claim));
    }

    /// The pool for one try at a job, which holds nothing from any earlier one.
    pub fn pool(self: &Arc<Self>, claim: &Arc<Claim>, features: Arc<SpillUsage>) -> Arc<dyn MemoryPool> {
        claim.bytes.fetch_min(claim.job.memory(), Relaxed);
        Arc::new(JobPool { budget: self.clone(), claim: claim.clone(), features })
    }

    fn counted(&self, claim: &Claim) -> u64 {
        Some(claim.bytes.load(Relaxed)).filter(|&bytes| bytes > self.small_job_bytes).unwrap_or(0)
    }

    /// What the other jobs have, and whether one that has any is older.
    fn others(&self, own: &Arc<Claim>) -> (u64, bool) {
        let running = self.running();
        let others = || running.iter().filter(|other| !Arc::ptr_eq(other, own) && self.counted(other) > 0);
        // Ids start with the time.
        (others().map(|other| self.counted(other)).sum(), others().any(|other| other.job.id() <= own.job.id()))
    }

    fn running(&self) -> MutexGuard<'_, Vec<Arc<Claim>>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct JobPool {
    budget: Arc<Budget>,
    claim: Arc<Claim>,
    features: Arc<SpillUsage>,
}

impl MemoryPool for JobPool {
    fn grant(&self, bytes: u64) -> Result<()> {
        let Self { budget, claim, features } = self;
        let in_memory = features.in_memory();
        claim.job.record_usage(bytes.saturating_sub(in_memory), in_memory + features.on_disk());
        let too_much = |most: u64, limit: &str| {
            let (needed, most) = (mebibytes(bytes), mebibytes(most));
            format!(
                "the job needs at least {needed} of memory, and {limit} {most}; give linclass more, or use fewer rows, columns or classes"
            )
        };
        ensure!(bytes <= budget.bytes, NotEnoughMemory, "{}", too_much(budget.bytes, "`--job-memory-bytes` allows"));
        let most = claim.bytes.fetch_max(bytes, Relaxed).max(bytes);
        if most <= budget.small_job_bytes {
            return Ok(());
        }
        loop {
            let (of_others, has_elder) = budget.others(claim);
            let shortage = Shortage::now();
            // The job's other threads may have taken more meanwhile, and it must not wait for itself.
            let own = Account::current().map_or(bytes, |account| account.wanted());
            if let Some(most) = shortage.and_then(|shortage| shortage.most_alone(own)) {
                bail!(NotEnoughMemory, "{}", too_much(most, "the process has room for"));
            }
            if shortage.is_none() && most + of_others <= budget.bytes {
                return Ok(());
            }
            ensure!(!has_elder, Overloaded, "an older job has the memory that this one needs");
            ensure!(!claim.job.abandoned.is_cancelled(), Cancelled, "the job was abandoned");
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn allowed(&self) -> u64 {
        self.budget.bytes.saturating_sub(self.budget.others(&self.claim).0)
    }
}
