//! Reads on the calling thread while rayon parses, with a bounded number of pieces in between.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};

use super::Chunk;
use crate::error::{Code, Result};

/// The part of making a piece that can be done on any thread.
pub type Parse = Box<dyn FnOnce() -> Result<Chunk> + Send>;

/// Returns false when no more pieces are wanted.
pub type Emit<'a> = dyn FnMut(Parse) -> Result<bool> + 'a;

pub fn run<T: Send>(
    produce: impl FnOnce(&mut Emit) -> Result<()>,
    work: impl Fn(Parse) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<bool>,
) -> Result<()> {
    let work = &work;
    // A thread of the pool must not wait for the pool.
    let is_pool_thread = rayon::current_thread_index().is_some();
    rayon::in_place_scope(|scope| {
        let mut queue: VecDeque<Receiver<Result<T>>> = VecDeque::new();
        let (mut is_first, mut is_wanted) = (true, true);
        let receive = |result: Receiver<Result<T>>| {
            result.recv().unwrap_or_else(|_| Err(Code::Internal.because("a parser panicked")))
        };
        let produced = produce(&mut |parse| {
            // Most files are one piece, and some callers want only the first.
            let result = if std::mem::take(&mut is_first) || is_pool_thread {
                work(parse)
            } else {
                let (sender, receiver) = sync_channel(1);
                scope.spawn(move |_| drop(sender.send(work(parse))));
                queue.push_back(receiver);
                if queue.len() <= 2 * rayon::current_num_threads() {
                    return Ok(true);
                }
                receive(queue.pop_front().expect("one was just added"))
            };
            is_wanted = false;
            is_wanted = take(result?)?;
            Ok(is_wanted)
        });
        // Errors are reported in the file's order, so what was queued comes first.
        while let Some(result) = queue.pop_front().filter(|_| is_wanted) {
            is_wanted = take(receive(result)?)?;
        }
        produced
    })
}
