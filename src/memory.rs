//! How much memory this process may use. The default budgets are shares of it.

use std::sync::LazyLock;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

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
