//! Reads on the calling thread while rayon parses, with as many chunks in between as threads and memory allow.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};

use super::chunk::Chunk;
use super::context::Context;
use crate::error::{Code, Result};
use crate::memory::{self, Account};

/// Each thread has one chunk to parse and one waiting, so that it never waits for the file.
const QUEUED_PER_THREAD: usize = 2;

/// The part of making a chunk that can be done on any thread.
pub type ParseTask = Box<dyn FnOnce() -> Result<Chunk> + Send>;

/// Queues a task, and returns false when no more chunks are wanted.
pub type Emit<'a> = dyn FnMut(ParseTask) -> Result<bool> + 'a;

/// The reader of one format.
pub trait FormatReader: Sync {
    /// Emits the file's chunks in order, from its start, until `emit` returns false.
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()>;
}

/// Runs `work` on each task that `produce` emits, and hands the results to `take` in order until it returns false.
/// `chunk_bytes` says how large the chunks are by now.
pub fn run<T: Send>(
    chunk_bytes: impl Fn() -> usize,
    produce: impl FnOnce(&mut Emit) -> Result<()>,
    work: impl Fn(ParseTask) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<bool>,
) -> Result<()> {
    let work = &work;
    let account = &Account::current().unwrap_or_default();
    let most_queued =
        || (QUEUED_PER_THREAD * rayon::current_num_threads()).min(memory::for_work_in_flight() / chunk_bytes());
    // A thread of the pool must not wait for the pool.
    let is_pool_thread = rayon::current_thread_index().is_some();
    rayon::in_place_scope(|scope| {
        let mut queue = VecDeque::new();
        let mut is_first = true;
        let mut is_wanted = true;
        let produced = produce(&mut |task| {
            // The first chunk stays on this thread, since most files have no other and some callers want no other.
            let result = if std::mem::take(&mut is_first) || is_pool_thread {
                work(task)
            } else {
                let (sender, receiver) = sync_channel(1);
                scope.spawn(move |_| drop(sender.send(account.run(|| work(task)))));
                queue.push_back(receiver);
                if queue.len() <= most_queued() {
                    return Ok(true);
                }
                receive(queue.pop_front().expect("one was just added"))
            };
            let taken = result.and_then(&mut take);
            is_wanted = taken == Ok(true);
            taken
        });
        // Errors are reported in the file's order, so what was queued comes first.
        while is_wanted && let Some(receiver) = queue.pop_front() {
            is_wanted = take(receive(receiver)?)?;
        }
        produced
    })
}

fn receive<T>(receiver: Receiver<Result<T>>) -> Result<T> {
    receiver.recv().unwrap_or_else(|_| Err(Code::Internal.because("a parser panicked")))
}
