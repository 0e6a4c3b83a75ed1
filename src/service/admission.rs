//! How much the requests that are under way may take. One that there is no room for is refused, and does not wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::error::{Result, ensure};
use crate::memory::{self, MemoryBudget, MemoryPool, mebibytes};

/// A request that takes no more memory than this is bounded by the number of connections alone.
const SLIGHT: u64 = 256 << 10;

#[derive(clap::Args)]
#[group(id = "admission")]
pub(super) struct Settings {
    /// Files that may be coming in, or being read, at once
    #[arg(long, env = "LINCLASS_MAX_UPLOADS", default_value_t = 64)]
    max_uploads: u64,
    /// Connections that may be open at once
    #[arg(long, env = "LINCLASS_MAX_CONNECTIONS", default_value_t = memory::share(1 << 20).clamp(256, 10_000) as u32)]
    max_connections: u32,
    /// How long a client may keep the service waiting: for a request, for more of its body, or to take more of a reply
    #[arg(long, env = "LINCLASS_CLIENT_TIMEOUT_SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    client_timeout_seconds: u32,
}

pub struct Admission {
    pub most_connections: usize,
    pub patience: Duration,
    most_uploads: u64,
    uploads: AtomicU64,
    /// In bytes.
    taken_by_requests: AtomicU64,
    taken_by_jobs: AtomicU64,
}

/// Requests and jobs share this much. The rest is for the model cache and the process itself.
fn shared_memory() -> u64 {
    3 * memory::share(4)
}

/// Requests may have this much whatever jobs take.
fn assured_memory() -> u64 {
    memory::share(12)
}

/// Adds to a count, unless that would take it past `most`.
fn try_add(count: &AtomicU64, more: u64, most: u64) -> bool {
    count.fetch_update(Relaxed, Relaxed, |before| Some(before + more).filter(|&after| after <= most)).is_ok()
}

impl Admission {
    pub(super) fn new(settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            most_connections: settings.max_connections as usize,
            patience: Duration::from_secs(settings.client_timeout_seconds.into()),
            most_uploads: settings.max_uploads,
            uploads: 0.into(),
            taken_by_requests: 0.into(),
            taken_by_jobs: 0.into(),
        })
    }

    pub fn pass(self: &Arc<Self>) -> Arc<Permit> {
        Arc::new(Permit { admission: self.clone(), is_upload: false.into(), wanted: 0.into(), taken: 0.into() })
    }

    /// For work whose size is known at once. The memory is counted until the result is dropped.
    pub fn reserve(self: &Arc<Self>, bytes: usize) -> Result<MemoryBudget> {
        let budget = self.pass().budget();
        budget.reserve(bytes as u64).map(|()| budget)
    }

    /// Leaves requests only what the running jobs do not need.
    pub fn set_aside_for_jobs(&self, bytes: u64) {
        self.taken_by_jobs.store(bytes, Relaxed);
    }

    /// What requests have borrowed of the memory for jobs.
    pub fn borrowed_from_jobs(&self) -> u64 {
        self.taken_by_requests.load(Relaxed).saturating_sub(assured_memory())
    }

    pub(super) fn uploads(&self) -> u64 {
        self.uploads.load(Relaxed)
    }
}

/// What one request has been granted, until the last of its work drops this.
pub struct Permit {
    admission: Arc<Admission>,
    is_upload: AtomicBool,
    wanted: AtomicU64,
    /// The part of that which is counted.
    taken: AtomicU64,
}

impl Permit {
    pub fn budget(self: &Arc<Self>) -> MemoryBudget {
        MemoryBudget::new(self.clone())
    }

    pub fn count_as_upload(&self) -> Result<()> {
        let Admission { uploads, most_uploads, .. } = &*self.admission;
        ensure!(
            self.is_upload.load(Relaxed) || try_add(uploads, 1, *most_uploads),
            Overloaded,
            "{most_uploads} files are being taken in already (--max-uploads); try again later"
        );
        self.is_upload.store(true, Relaxed);
        Ok(())
    }
}

impl MemoryPool for Permit {
    fn try_reserve(&self, bytes: u64) -> Result<()> {
        // No sum of these can overflow.
        let bytes = bytes.min(1 << 50);
        let (wanted, admission) = (self.wanted.fetch_add(bytes, Relaxed) + bytes, &self.admission);
        if wanted <= SLIGHT {
            return Ok(());
        }
        ensure!(
            wanted <= shared_memory(),
            LimitExceeded,
            "the request would take at least {} of memory, and requests may have {}; send less at a time, or give linclass more",
            mebibytes(wanted),
            mebibytes(shared_memory())
        );
        let most = shared_memory().saturating_sub(admission.taken_by_jobs.load(Relaxed)).max(assured_memory());
        ensure!(
            try_add(&admission.taken_by_requests, bytes, most),
            Overloaded,
            "other requests and jobs have the memory that this needs; try again later"
        );
        self.taken.fetch_add(bytes, Relaxed);
        Ok(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if *self.is_upload.get_mut() {
            self.admission.uploads.fetch_sub(1, Relaxed);
        }
        if *self.taken.get_mut() > 0 {
            self.admission.taken_by_requests.fetch_sub(*self.taken.get_mut(), Relaxed);
        }
    }
}
