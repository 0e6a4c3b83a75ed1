//! What the operating system allows this process, and what it says the process has.

use std::num::NonZero;
use std::sync::LazyLock;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The limit that is assumed on a system that does not report its memory.
const FALLBACK_LIMIT: u64 = 8 << 30;
/// The service has four pools by default, whose stacks of 2 MiB then take an eighth of the limit.
const BYTES_PER_THREAD: u64 = 64 << 20;

static ULIMIT: LazyLock<Option<u64>> = LazyLock::new(|| {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::Data).current;
    #[cfg(not(unix))]
    None
});

static LIMIT: LazyLock<u64> =
    LazyLock::new(|| container_or_machine().unwrap_or(FALLBACK_LIMIT).min(ulimit().unwrap_or(u64::MAX)));

/// The least of the machine's memory, the container's, and `ulimit -d`, in bytes.
pub fn limit() -> u64 {
    *LIMIT
}

/// What `ulimit -d` allows, in bytes.
pub fn ulimit() -> Option<u64> {
    *ULIMIT
}

/// How many threads a pool gets that wants so many, or by default one a core. `ulimit -d` counts each thread's whole stack.
pub fn threads(wanted: Option<NonZero<usize>>) -> usize {
    let wanted = wanted.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
    ulimit().map_or(wanted, |bytes| wanted.min((bytes / BYTES_PER_THREAD).max(1) as usize))
}

fn container_or_machine() -> Option<u64> {
    let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let container = system.process(own).and_then(|process| process.cgroup_limits());
    Some(container.map_or(system.total_memory(), |limits| limits.total_memory)).filter(|&bytes| bytes > 0)
}

/// The bytes that count towards the limit: all writable ones under `ulimit -d`, and otherwise the resident ones that no
/// file backs.
#[cfg(target_os = "linux")]
pub(super) fn in_use() -> Option<u64> {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    static STATM: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc/self/statm").ok());
    let mut line = [0; 128];
    let length = STATM.as_ref()?.read_at(&mut line, 0).ok()?;
    let field = |index| str::from_utf8(&line[..length]).ok()?.split(' ').nth(index)?.parse::<u64>().ok();
    let (resident, of_files, writable) = (field(1)?, field(2)?, field(5)?);
    let pages = if ulimit() == Some(limit()) { writable } else { resident.saturating_sub(of_files) };
    Some(pages * rustix::param::page_size() as u64)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn in_use() -> Option<u64> {
    None
}
