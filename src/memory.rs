//! How much memory this process may use, and how work asks for some of it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::Result;

/// The limit that is assumed on a system that does not report its memory.
const FALLBACK_LIMIT: u64 = 8 << 30;

static LIMIT: LazyLock<u64> =
    LazyLock::new(|| container_or_machine().unwrap_or(FALLBACK_LIMIT).min(ulimit().unwrap_or(u64::MAX)));

/// What `ulimit -d` allows, in bytes.
pub fn ulimit() -> Option<u64> {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::Data).current;
    #[cfg(not(unix))]
    None
}

fn container_or_machine() -> Option<u64> {
    let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let container = system.process(own).and_then(|process| process.cgroup_limits());
    Some(container.map_or(system.total_memory(), |limits| limits.total_memory)).filter(|&bytes| bytes > 0)
}

/// The limit divided by `parts`, in bytes. The limit is the least of the machine's memory, the container's,
/// and `ulimit -d`.
pub fn share(parts: u64) -> u64 {
    *LIMIT / parts
}

/// What jobs may have by default, in bytes.
pub fn for_jobs() -> u64 {
    2 * share(3)
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// How many chunks of a file or a table are being worked on at once.
pub fn chunks_in_flight() -> u64 {
    2 * rayon::current_num_threads() as u64 + 2
}

/// Grants or refuses memory. Everything that it has granted is released when it is dropped.
pub trait MemoryPool: Send + Sync {
    fn try_reserve(&self, bytes: u64) -> Result<()>;
}

/// A handle on a pool, for work that may take much memory. The default has no pool and refuses nothing.
#[derive(Clone, Default)]
pub struct MemoryBudget(Option<Arc<dyn MemoryPool>>);

impl MemoryBudget {
    pub fn new(pool: Arc<dyn MemoryPool>) -> Self {
        Self(Some(pool))
    }

    pub fn reserve(&self, bytes: u64) -> Result<()> {
        self.0.as_ref().filter(|_| bytes > 0).map_or(Ok(()), |pool| pool.try_reserve(bytes))
    }

    /// An empty reservation, which can grow.
    pub fn reservation(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0.into() }
    }
}

/// Memory for one purpose, whose size is learnt as the work goes on.
pub struct Reservation {
    budget: MemoryBudget,
    bytes: AtomicU64,
}

impl Reservation {
    /// Grows to `bytes` in all. It never shrinks.
    pub fn grow_to(&self, bytes: u64) -> Result<()> {
        self.budget.reserve(bytes.saturating_sub(self.bytes.fetch_max(bytes, Relaxed)))
    }

    /// A budget for one of several tasks that run in turn. The reservation grows to the most that any of them takes.
    pub fn reuse(self: &Arc<Self>) -> MemoryBudget {
        MemoryBudget::new(Arc::new(Turn { shared: self.clone(), bytes: 0.into() }))
    }
}

struct Turn {
    shared: Arc<Reservation>,
    bytes: AtomicU64,
}

impl MemoryPool for Turn {
    fn try_reserve(&self, bytes: u64) -> Result<()> {
        self.shared.grow_to(self.bytes.fetch_add(bytes, Relaxed).saturating_add(bytes))
    }
}
