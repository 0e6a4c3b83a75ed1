//! An allocator that notes each allocation that takes the heap too far past the last reservation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::backtrace::Backtrace;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use linclass::memory::{self, Metered};

/// The small constant.
pub const ALLOWED_BYTES: usize = 6 << 20;
const NAMED_FRAMES: usize = 4;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static IS_WATCHING: AtomicBool = AtomicBool::new(false);
/// The reservation that was last overrun, which is noted only once.
static OVERRUN: AtomicUsize = AtomicUsize::new(0);
static OVERRUNS: Mutex<Vec<(usize, Backtrace)>> = Mutex::new(Vec::new());

thread_local! {
    static IS_NOTING: Cell<bool> = const { Cell::new(false) };
}

#[global_allocator]
static ALLOCATOR: Watcher = Watcher;

struct Watcher;

// SAFETY: each call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watcher {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        grow(layout.size());
        unsafe { Metered(System).alloc(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        LIVE.fetch_sub(layout.size(), Relaxed);
        grow(size);
        unsafe { Metered(System).realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        unsafe { Metered(System).dealloc(block, layout) }
    }
}

fn grow(bytes: usize) {
    let live = LIVE.fetch_add(bytes, Relaxed) + bytes;
    let reserved = memory::reserved() as usize;
    let is_overrun = IS_WATCHING.load(Relaxed) && live > reserved + ALLOWED_BYTES;
    if is_overrun && !IS_NOTING.get() && OVERRUN.swap(reserved, Relaxed) != reserved {
        IS_NOTING.set(true);
        OVERRUNS.lock().unwrap().push((live - reserved, Backtrace::force_capture()));
        IS_NOTING.set(false);
    }
}

pub fn live_bytes() -> usize {
    LIVE.load(Relaxed)
}

pub fn during<T>(work: impl FnOnce() -> T) -> T {
    // This makes the last reservation a recent one, so that it covers nothing that has been freed.
    memory::inherit(memory::reserve)(1 << 16);
    IS_WATCHING.store(true, Relaxed);
    let result = work();
    IS_WATCHING.store(false, Relaxed);
    result
}

/// The worst overrun at each place.
pub fn overruns() -> Vec<String> {
    let mut worst = BTreeMap::<String, usize>::new();
    for (excess, trace) in std::mem::take(&mut *OVERRUNS.lock().unwrap()) {
        let trace = trace.to_string();
        // The size of faer's buffer depends on the processor, and is known only once the first thread has one.
        if trace.contains("prepare_thread") {
            continue;
        }
        // Files and lines are known only in a build that has debugging information.
        let own = if trace.contains("./src/") { "./src/" } else { "linclass::" };
        let lines = trace.lines().filter(|line| line.contains(own) && !line.contains("memory"));
        let place = lines.take(NAMED_FRAMES).map(str::trim).collect::<Vec<_>>().join("\n    ");
        worst.entry(place).and_modify(|most| *most = excess.max(*most)).or_insert(excess);
    }
    worst.iter().map(|(place, &excess)| format!("{} ahead\n    {place}", memory::mebibytes(excess as u64))).collect()
}
