//! Counts what each thread allocates and frees, and passes the counts on in steps so that threads seldom meet.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

/// A thread passes its count on once it has come to this many bytes, either way. Less than this is never asked for.
pub(super) const STEP_BYTES: usize = 64 << 10;

/// One thread may report freeing a block before another has reported allocating it, so this can dip below zero.
static ALLOCATED: AtomicI64 = AtomicI64::new(0);
/// What has been reserved and not yet allocated.
static PROMISED: AtomicU64 = AtomicU64::new(0);
/// The sum of all open balances.
static CHARGED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static METER: Meter = const {
        Meter { unreported: Cell::new(0), promised: Cell::new(0), has_grown: Cell::new(false), balance: RefCell::new(None) }
    };
}

/// An allocator that counts the bytes of another.
pub struct Metered<A>(pub A);

#[allow(unsafe_code)]
// SAFETY: each call goes to the inner allocator unchanged. Counting never unwinds, and never allocates.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Metered<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as i64 - layout.size() as i64);
        unsafe { self.0.realloc(block, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { self.0.dealloc(block, layout) };
        count(-(layout.size() as i64));
    }
}

#[inline(always)]
fn count(bytes: i64) {
    let counted = METER.try_with(|meter| {
        meter.unreported.update(|before| before + bytes);
        if meter.unreported.get().unsigned_abs() >= STEP_BYTES as u64 {
            meter.report();
        }
    });
    // A thread that is ending has no meter left.
    if counted.is_err() {
        ALLOCATED.fetch_add(bytes, Relaxed);
    }
}

/// The bytes of one piece of work, which several threads may share.
#[derive(Default)]
pub(super) struct Balance {
    pub held: AtomicU64,
    pub promised: AtomicU64,
    /// The most that it has held.
    pub peak: AtomicU64,
    /// It is absent for a request.
    pub pool: Option<Arc<dyn super::MemoryPool>>,
}

impl Balance {
    pub fn wanted(&self) -> u64 {
        self.held.load(Relaxed) + self.promised.load(Relaxed)
    }

    /// Work may free what it did not allocate, such as its request's body, and that earns it nothing.
    fn add(&self, bytes: i64) {
        let before = self.held.update(Relaxed, Relaxed, |held| held.saturating_add_signed(bytes));
        let after = before.saturating_add_signed(bytes);
        CHARGED.fetch_add(after.wrapping_sub(before), Relaxed);
        self.peak.fetch_max(after, Relaxed);
    }
}

impl Drop for Balance {
    fn drop(&mut self) {
        if *self.held.get_mut() > 0 {
            CHARGED.fetch_sub(*self.held.get_mut(), Relaxed);
        }
    }
}

struct Meter {
    unreported: Cell<i64>,
    /// What is left of this thread's last reservation.
    promised: Cell<u64>,
    /// Whether it has allocated more than that since.
    has_grown: Cell<bool>,
    balance: RefCell<Option<Arc<Balance>>>,
}

impl Meter {
    #[cold]
    fn report(&self) {
        let bytes = self.unreported.take();
        ALLOCATED.fetch_add(bytes, Relaxed);
        self.with_balance(|balance| balance.add(bytes));
        if let Ok(grown) = u64::try_from(bytes) {
            self.has_grown.update(|has_grown| has_grown || grown > self.promised.get());
            self.promise(self.promised.get().saturating_sub(grown));
        }
    }

    fn promise(&self, bytes: u64) {
        let change = bytes.wrapping_sub(self.promised.replace(bytes));
        if change != 0 {
            PROMISED.fetch_add(change, Relaxed);
            self.with_balance(|balance| _ = balance.promised.fetch_add(change, Relaxed));
        }
    }

    fn with_balance(&self, change: impl FnOnce(&Balance)) {
        if let Ok(Some(balance)) = self.balance.try_borrow().as_deref() {
            change(balance);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.report();
        self.promise(0);
    }
}

pub(super) fn allocated() -> u64 {
    ALLOCATED.load(Relaxed).max(0) as u64
}

pub(super) fn promised() -> u64 {
    PROMISED.load(Relaxed)
}

/// What all requests and jobs hold.
pub(super) fn charged() -> u64 {
    CHARGED.load(Relaxed)
}

/// Whether this thread's last reservation falls short of what it has allocated since, and of so many bytes more.
#[inline]
pub(super) fn must_ask(bytes: usize) -> bool {
    METER.with(|meter| meter.has_grown.get() || (bytes >= STEP_BYTES && bytes as u64 > meter.promised.get()))
}

/// Brings the counts up to date, and sets aside so many bytes in place of this thread's last reservation.
pub(super) fn settle(promised: u64) {
    METER.with(|meter| {
        meter.report();
        meter.promise(promised);
        meter.has_grown.set(false);
    });
}

pub(super) fn balance() -> Option<Arc<Balance>> {
    METER.with(|meter| meter.balance.borrow().clone())
}

/// Charges this thread's allocations to another balance from now on, and returns the last one.
/// Less than a step may go to the wrong one, which saves most requests from touching any shared count.
pub(super) fn switch(balance: Option<Arc<Balance>>) -> Option<Arc<Balance>> {
    METER.with(|meter| {
        meter.promise(0);
        meter.balance.replace(balance)
    })
}
