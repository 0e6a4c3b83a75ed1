//! How much the requests that are under way may take. One that there is no room for is refused, and does not wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::error::{Result, ensure};
use crate::limits::{Limits, within};
use crate::memory::{self, MemoryBudget, MemoryPool, mebibytes};

/// A request that takes no more memory than this is bounded by the number of connections alone.
const UNCOUNTED_BYTES: u64 = 256 << 10;
/// A larger body or reply goes to disk, and a larger body counts as an upload whatever its route.
pub(super) const MAX_IN_MEMORY_BYTES: u64 = 4 << 20;
/// Reservations are clamped to this, which is more than any machine has, so that no sum of them can overflow.
const MAX_RESERVATION_BYTES: u64 = 1 << 50;

#[derive(clap::Args)]
#[group(id = "admission")]
pub(super) struct AdmissionOptions {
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
    pub limits: Limits,
    pub max_connections: usize,
    pub client_timeout: Duration,
    max_uploads: u64,
    uploads: AtomicU64,
    request_bytes: AtomicU64,
    job_bytes: AtomicU64,
}

/// Requests and jobs share this much. The rest is for the model cache and the process itself.
fn shared_memory() -> u64 {
    3 * memory::share(4)
}

/// Requests may have this much whatever jobs take.
fn guaranteed_memory() -> u64 {
    memory::share(12)
}

/// Adds to a count, unless that would take it past `max`.
fn try_add(count: &AtomicU64, more: u64, max: u64) -> bool {
    count.fetch_update(Relaxed, Relaxed, |before| Some(before + more).filter(|&after| after <= max)).is_ok()
}

impl Admission {
    pub(super) fn new(options: &AdmissionOptions, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            limits,
            max_connections: options.max_connections as usize,
            client_timeout: Duration::from_secs(options.client_timeout_seconds.into()),
            max_uploads: options.max_uploads,
            uploads: 0.into(),
            request_bytes: 0.into(),
            job_bytes: 0.into(),
        })
    }

    /// Makes a permit for one request, which has been granted nothing yet.
    pub fn permit(self: &Arc<Self>) -> Arc<Permit> {
        Arc::new(Permit { admission: self.clone(), is_upload: false.into(), requested: 0.into(), counted: 0.into() })
    }

    /// Makes a permit for a file that is to be stored, which counts as an upload however small it is.
    pub fn upload_permit(self: &Arc<Self>) -> Result<Arc<Permit>> {
        let permit = self.permit();
        permit.count_as_upload()?;
        Ok(permit)
    }

    /// Reserves memory for work whose size is known at once. It is counted until the result is dropped.
    pub(super) fn reserve(self: &Arc<Self>, bytes: usize) -> Result<MemoryBudget> {
        let budget = self.permit().budget();
        budget.reserve(bytes as u64).map(|()| budget)
    }

    /// Leaves requests only what the running jobs do not need.
    pub fn reserve_for_jobs(&self, bytes: u64) {
        self.job_bytes.store(bytes, Relaxed);
    }

    /// What requests have borrowed of the memory for jobs.
    pub fn borrowed_from_jobs(&self) -> u64 {
        self.request_bytes.load(Relaxed).saturating_sub(guaranteed_memory())
    }

    pub(super) fn uploads(&self) -> u64 {
        self.uploads.load(Relaxed)
    }
}

/// What one request has been granted, until the last of its work drops this.
pub struct Permit {
    admission: Arc<Admission>,
    is_upload: AtomicBool,
    /// The bytes that the request has asked for.
    requested: AtomicU64,
    /// The part of those bytes that has been added to the total of all requests.
    counted: AtomicU64,
}

impl Permit {
    pub fn budget(self: &Arc<Self>) -> MemoryBudget {
        MemoryBudget::new(self.clone())
    }

    /// Lets in a file that has, or is declared to have, this many bytes.
    pub fn admit_file(&self, bytes: u64) -> Result<()> {
        within!(self.admission.limits, max_file_bytes, bytes, "bytes");
        if bytes > MAX_IN_MEMORY_BYTES { self.count_as_upload() } else { Ok(()) }
    }

    fn count_as_upload(&self) -> Result<()> {
        let Admission { uploads, max_uploads, .. } = &*self.admission;
        ensure!(
            self.is_upload.load(Relaxed) || try_add(uploads, 1, *max_uploads),
            Overloaded,
            "{max_uploads} files are being taken in already (--max-uploads); try again later"
        );
        self.is_upload.store(true, Relaxed);
        Ok(())
    }
}

impl MemoryPool for Permit {
    fn try_reserve(&self, bytes: u64) -> Result<()> {
        let admission = &self.admission;
        let bytes = bytes.min(MAX_RESERVATION_BYTES);
        let requested = self.requested.fetch_add(bytes, Relaxed) + bytes;
        if requested <= UNCOUNTED_BYTES {
            return Ok(());
        }
        ensure!(
            requested <= shared_memory(),
            LimitExceeded,
            "the request would take at least {} of memory, and requests may have {}; send less at a time, or give linclass more",
            mebibytes(requested),
            mebibytes(shared_memory())
        );
        let max = shared_memory().saturating_sub(admission.job_bytes.load(Relaxed)).max(guaranteed_memory());
        ensure!(
            try_add(&admission.request_bytes, bytes, max),
            Overloaded,
            "other requests and jobs have the memory that this needs; try again later"
        );
        self.counted.fetch_add(bytes, Relaxed);
        Ok(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if *self.is_upload.get_mut() {
            self.admission.uploads.fetch_sub(1, Relaxed);
        }
        if *self.counted.get_mut() > 0 {
            self.admission.request_bytes.fetch_sub(*self.counted.get_mut(), Relaxed);
        }
    }
}
