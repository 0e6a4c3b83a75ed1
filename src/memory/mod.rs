//! Keeps the process within its memory.
//!
//! [`Metered`], the allocator, counts every byte, and charges it to the [`Account`] of the request or the job that the
//! thread is working for. Code that is about to allocate something whose size depends on the input first calls [`reserve`]
//! with that size. A loop that makes many small things calls [`check`] as it goes. So nothing is ever estimated: what is
//! held is known, and what is about to be taken has been asked for.
//!
//! If there is no room, `reserve` unwinds the stack as far as [`Account::run`], which returns an error. That frees the
//! work's memory, and lets any function reserve at the line where it allocates, whatever it returns.
//!
//! A program that uses linclass as a library is refused nothing. To have the same guard, it makes [`Metered`] its global
//! allocator, calls [`enforce`] once, and does each piece of work inside [`Account::run`].

mod account;
mod buffers;
mod meter;
mod system;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use self::account::{Account, MemoryPool, Shortage, inherit, is_refusal, measure};
pub use self::buffers::{
    ReservingReader, ReservingWriter, cloned, collect, filled, from_json, grow, grow_map, grow_text, par_collect, push,
    resize, with_capacity,
};
pub use self::meter::Metered;
pub use self::system::{limit, threads, ulimit};

/// Reservations may fill this many eighths of the limit. The rest is for what is too small to be reserved.
const RESERVABLE_EIGHTHS: u64 = 7;
/// Work keeps what could go to disk in memory only while it holds no more than what it may have divided by this.
const SPARE_DIVISOR: u64 = 3;
/// Freed memory is quick to reuse, so the allocator may keep up to the limit divided by this while there is room.
const KEPT_DIVISOR: u64 = 4;

static CEILING: AtomicU64 = AtomicU64::new(u64::MAX);
static RELEASE: OnceLock<fn()> = OnceLock::new();

/// From now on, refuses what would take the process near its [`limit`]. The allocator must be [`Metered`].
/// `release` makes it give back to the system what has been freed.
pub fn enforce(release: fn()) {
    RELEASE.get_or_init(|| release);
    CEILING.store(RESERVABLE_EIGHTHS * share(8), Relaxed);
}

/// The [`limit`] divided by `parts`, in bytes.
pub fn share(parts: u64) -> u64 {
    limit() / parts
}

/// What jobs may have by default, in bytes.
pub fn for_jobs() -> u64 {
    2 * share(3)
}

/// What one request's chunks may hold while they wait for a thread or for their turn, in bytes.
pub fn for_work_in_flight() -> usize {
    share(32) as usize
}

/// Asks for the bytes that this thread is about to allocate. They are set aside until it has, or until it asks again.
/// A job may wait here, and work that there is no room for unwinds to its [`Account::run`].
#[inline]
pub fn reserve(bytes: usize) {
    if meter::must_ask(bytes) {
        account::ask(bytes);
    }
}

/// Reserves room for so many values.
#[inline]
pub fn reserve_for<T>(count: usize) {
    reserve(size_of::<T>().saturating_mul(count));
}

/// Reserves room for a hash table of so many entries. It has a power of two of slots, at most ⅞ full, with a tag byte each.
pub fn reserve_table<T>(entries: usize) {
    reserve((size_of::<T>() + 1).saturating_mul((entries + entries / 7).next_power_of_two()));
}

/// Asks for what this thread has allocated since it last asked.
#[inline]
pub fn check() {
    reserve(0);
}

/// The bytes that the process has allocated, as far as its allocator is [`Metered`].
pub fn allocated() -> u64 {
    meter::allocated()
}

/// The bytes that the process had allocated and set aside when it last granted a reservation.
pub fn reserved() -> u64 {
    account::last_granted()
}

/// What the process takes and has set aside. The system also knows of stacks, and of gaps in the heap.
fn taken() -> u64 {
    let measure = || allocated().max(system::in_use().unwrap_or(0)) + meter::promised();
    let taken = measure();
    let tolerated = CEILING.load(Relaxed).min(allocated() + meter::promised() + share(KEPT_DIVISOR));
    RELEASE.get().filter(|_| taken > tolerated).map_or(taken, |release| {
        release();
        measure()
    })
}

/// The bytes that could still be reserved.
pub fn room() -> u64 {
    CEILING.load(Relaxed).saturating_sub(taken())
}

/// Whether the current work could hold so many bytes more, and still have ample room for what it may need later.
pub fn can_spare(bytes: usize) -> bool {
    let (held, allowed) =
        Account::current().map_or_else(|| (allocated(), for_jobs()), |own| (own.held(), own.allowed()));
    held.saturating_add(bytes as u64) <= allowed.min(held.saturating_add(room())) / SPARE_DIVISOR
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
