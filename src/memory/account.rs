//! Whom a thread's memory is charged to, and what happens when there is none left for them.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Poll;

use super::meter::{self, Balance};
use super::{CEILING, mebibytes, share, taken};
use crate::error::{Code, Error, Result};

/// A request that takes no more than this is never refused. The limit on connections bounds such requests.
const SMALL_REQUEST_BYTES: u64 = 256 << 10;
/// A request that takes less than the limit divided by this is always told to try again. Replies that are still being sent
/// belong to no account, and may be what is in its way.
const RETRIED_DIVISOR: u64 = 4;
/// Reservations are clamped to this, which is more than any machine has, so that no sum of them can overflow.
const MAX_RESERVATION_BYTES: usize = usize::MAX >> 14;

static LAST_GRANTED: AtomicU64 = AtomicU64::new(0);

/// Decides on the reservations of work that has a budget of its own.
pub trait MemoryPool: Send + Sync {
    /// Lets the work have this many bytes in all, perhaps after a wait.
    fn grant(&self, bytes: u64) -> Result<()>;

    /// The most that it could have now.
    fn allowed(&self) -> u64;
}

/// The process has been asked for more than it has.
#[derive(Clone, Copy)]
pub struct Shortage {
    lacking: u64,
    /// What all requests and jobs held and had reserved at the time, and what was being asked for.
    of_all_work: u64,
    asked: u64,
}

impl Shortage {
    pub fn now() -> Option<Self> {
        let lacking = taken().saturating_sub(CEILING.load(Relaxed));
        (lacking > 0).then(|| Self { lacking, of_all_work: meter::charged() + meter::promised(), asked: 0 })
    }

    /// For work that wants so many bytes, the most that it could have if all other work ended, if that is too little.
    pub fn most_alone(self, bytes: u64) -> Option<u64> {
        let lacking = self.lacking.saturating_sub(self.of_all_work.saturating_sub(bytes));
        (lacking > 0).then(|| bytes.saturating_sub(lacking))
    }

    fn for_request(self, bytes: u64) -> Error {
        match self.most_alone(bytes).filter(|_| bytes > share(RETRIED_DIVISOR)) {
            Some(most) => Code::LimitExceeded.because(format!(
                "this needs at least {} of memory, and there is room for {}; send less at a time, or give linclass more",
                mebibytes(bytes),
                mebibytes(most)
            )),
            None => Code::Overloaded.because("other requests and jobs have the memory that this needs; try again later"),
        }
    }
}

/// The memory of one request or one job. A clone is the same account.
#[derive(Clone, Default)]
pub struct Account(Arc<Balance>);

impl Account {
    pub fn in_pool(pool: Arc<dyn MemoryPool>) -> Self {
        let mut balance = Balance::default();
        balance.pool = Some(pool);
        Self(Arc::new(balance))
    }

    /// The one that this thread is working for.
    pub fn current() -> Option<Self> {
        meter::balance().map(Self)
    }

    pub fn held(&self) -> u64 {
        self.0.held.load(Relaxed)
    }

    /// What it holds, and what its threads have asked for besides.
    pub fn wanted(&self) -> u64 {
        self.0.wanted()
    }

    pub(super) fn allowed(&self) -> u64 {
        self.0.pool.as_ref().map_or(u64::MAX, |pool| pool.allowed())
    }

    /// Charges `work` to this account. It fails if a reservation is refused.
    pub fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.enter(work)));
        outcome.unwrap_or_else(|cause| match cause.downcast::<Shortage>() {
            Ok(shortage) => Err(shortage.for_request(self.0.peak.load(Relaxed) + shortage.asked)),
            Err(cause) => Err(*cause.downcast::<Error>().unwrap_or_else(|panic| resume_unwind(panic))),
        })
    }

    /// As [`Self::run`], on every thread of a pool that has nothing else to do.
    pub fn run_on<T: Send>(&self, pool: &rayon::ThreadPool, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        pool.broadcast(|_| meter::switch(Some(self.0.clone())));
        pool.install(|| {
            let outcome = self.run(work);
            rayon::broadcast(|_| meter::switch(None));
            outcome
        })
    }

    /// As [`Self::run`], for a future.
    pub async fn run_async<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        let mut poll = |context: &mut std::task::Context| self.run(|| Ok(work.as_mut().poll(context)));
        std::future::poll_fn(|context| poll(context).unwrap_or_else(|error| Poll::Ready(Err(error)))).await
    }

    fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Arc<Balance>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                meter::switch(self.0.take());
            }
        }
        let _restore = Restore(meter::switch(Some(self.0.clone())));
        work()
    }
}

/// Whether the stack is being unwound for want of memory, and not by a panic.
pub fn is_refusal(cause: &(dyn Any + Send)) -> bool {
    cause.is::<Shortage>() || cause.is::<Error>()
}

/// Makes a task for other threads, whose memory is charged as this thread's is.
pub fn inherit<A, T>(task: impl Fn(A) -> T) -> impl Fn(A) -> T {
    let account = Account::current().unwrap_or_default();
    move |argument| account.enter(|| task(argument))
}

/// Also returns the bytes that the result holds.
pub fn measure<T>(make: impl FnOnce() -> Result<T>) -> Result<(T, u64)> {
    let account = Account::current().unwrap_or_default();
    let held = || {
        meter::settle(0);
        if rayon::current_thread_index().is_some() {
            rayon::broadcast(|_| meter::settle(0));
        }
        account.held()
    };
    account.enter(|| {
        let before = held();
        make().map(|made| (made, held().saturating_sub(before)))
    })
}

pub(super) fn last_granted() -> u64 {
    LAST_GRANTED.load(Relaxed)
}

/// The bytes are set aside first, so that two threads cannot both be granted the last of the room.
#[cold]
pub(super) fn ask(bytes: usize) {
    // A destructor may allocate, as a buffered writer's does, and unwinding again from there would end the process.
    if std::thread::panicking() {
        return;
    }
    let asked = bytes.min(MAX_RESERVATION_BYTES) as u64;
    meter::settle(asked);
    let balance = meter::balance();
    let wanted = balance.as_ref().map_or(u64::MAX, |own| own.wanted());
    let refusal: Option<Box<dyn Any + Send>> = match balance.as_ref().and_then(|own| own.pool.as_ref()) {
        Some(pool) => pool.grant(wanted).err().map(|error| Box::new(error) as _),
        None if wanted <= SMALL_REQUEST_BYTES || CEILING.load(Relaxed) == u64::MAX => None,
        None => Shortage::now().map(|shortage| Box::new(Shortage { asked, ..shortage }) as _),
    };
    if let Some(refusal) = refusal {
        meter::settle(0);
        resume_unwind(refusal);
    }
    // In this order, bytes that another thread moves from one count to the other are not missed.
    LAST_GRANTED.store(meter::promised() + meter::allocated(), Relaxed);
}
