//! How much memory this process may use, and how work asks for some of it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::Result;

/// For a system that does not say.
const GUESS: u64 = 8 << 30;

static LIMIT: LazyLock<u64> = LazyLock::new(|| {
    #[cfg(unix)]
    let ulimit = rustix::process::getrlimit(rustix::process::Resource::Data).current;
    #[cfg(not(unix))]
    let ulimit = None;
    container_or_machine().unwrap_or(GUESS).min(ulimit.unwrap_or(u64::MAX))
});

fn container_or_machine() -> Option<u64> {
    let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let container = system.process(own).and_then(|process| process.cgroup_limits());
    Some(container.map_or(system.total_memory(), |limits| limits.total_memory)).filter(|&bytes| bytes > 0)
}

/// One of so many equal parts of the limit, in bytes. The limit is the least of the machine's memory, the container's,
/// and `ulimit -d`.
pub fn share(parts: u64) -> u64 {
    *LIMIT / parts
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// How many pieces of a file or a table are being worked on at once.
pub fn pieces_in_flight() -> u64 {
    2 * rayon::current_num_threads() as u64 + 2
}

/// Keeps count of memory. What it has lent comes back when it is dropped.
pub trait Lender: Send + Sync {
    fn lend(&self, bytes: u64) -> Result<()>;
}

/// Passed into work that may take much memory. The default refuses nothing.
#[derive(Clone, Default)]
pub struct Allowance(Option<Arc<dyn Lender>>);

impl Allowance {
    pub fn new(lender: Arc<dyn Lender>) -> Self {
        Self(Some(lender))
    }

    pub fn take(&self, bytes: u64) -> Result<()> {
        self.0.as_ref().filter(|_| bytes > 0).map_or(Ok(()), |lender| lender.lend(bytes))
    }

    pub fn claim(&self) -> Claim {
        Claim { allowance: self.clone(), bytes: 0.into() }
    }
}

/// Memory for one purpose, whose size is learnt as the work goes on.
pub struct Claim {
    allowance: Allowance,
    bytes: AtomicU64,
}

impl Claim {
    /// To this many bytes in all, unless it has them.
    pub fn raise(&self, bytes: u64) -> Result<()> {
        self.allowance.take(bytes.saturating_sub(self.bytes.fetch_max(bytes, Relaxed)))
    }
}
