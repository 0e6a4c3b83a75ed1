//! Holds logged rows until they are stored, a few seconds' worth at a time. No prediction waits for the store.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use hashbrown::HashMap;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Log;
use super::files::{FILE_BYTES, NewFile, store_file};
use crate::error::{Code, Result};
use crate::model::log::{Block, LogLayout};
use crate::service::lifecycle::in_background;
use crate::service::traffic::FLUSH_INTERVAL;
use crate::spill;
use crate::store::{LogContent, Store, now_millis};

/// A request's rows go to a temporary file from this size on.
const MAX_IN_MEMORY_BYTES: usize = 4 << 20;
/// Rows in such a file count against the buffer by their size divided by this.
const ON_DISK_DIVISOR: usize = 16;

/// The rows that one request has logged so far. They join the queue only if it succeeds.
#[derive(Default)]
pub struct LoggedRows {
    blocks: Vec<Block>,
    bytes: usize,
    file: Option<File>,
    /// The length and the rows of each block in the file. They follow those in memory.
    written: Vec<(usize, usize)>,
    /// These could not be written.
    lost: usize,
}

impl LoggedRows {
    pub fn push(&mut self, block: Block, queue: &Queue) {
        self.bytes += block.bytes.len();
        let has_room = || queue.has_room_for(self.bytes / ON_DISK_DIVISOR);
        if self.bytes <= MAX_IN_MEMORY_BYTES {
            self.blocks.extend(Some(block).filter(|block| block.rows > 0));
        } else if self.lost > 0 || !has_room() || self.write(&block, queue).is_err() {
            self.lost += block.rows;
        }
    }

    fn write(&mut self, block: &Block, queue: &Queue) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&queue.store.folder.scratch)?),
        };
        file.write_all(&block.bytes).map(|()| self.written.push((block.bytes.len(), block.rows)))
    }
}

struct Entry {
    layout: Arc<LogLayout>,
    time: i64,
    rows: usize,
    bytes: Bytes,
}

/// The rows of one file.
struct Batch {
    log: Arc<Log>,
    entries: Vec<Entry>,
    bytes: usize,
    /// What it counts for against the buffer.
    weight: u64,
}

#[derive(Default)]
struct Waiting {
    /// The batches of each log, of which the last may still grow.
    batches: HashMap<String, Vec<Batch>>,
    /// The rows that each log has lost, and that the database has yet to hear of.
    dropped: HashMap<String, i64>,
}

pub struct Queue {
    store: Arc<Store>,
    buffer_bytes: u64,
    /// The weight of all rows that are not stored yet.
    weight: AtomicU64,
    waiting: Mutex<Waiting>,
    /// Batches that are complete, the oldest first. Whoever flushes holds this.
    backlog: Arc<tokio::sync::Mutex<VecDeque<Arc<Batch>>>>,
    has_full_batch: Notify,
    pub dropped_rows: AtomicU64,
}

impl Queue {
    pub(super) fn new(store: &Arc<Store>, buffer_bytes: u64) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            buffer_bytes,
            weight: 0.into(),
            waiting: Mutex::default(),
            backlog: Arc::default(),
            has_full_batch: Notify::new(),
            dropped_rows: 0.into(),
        })
    }

    fn has_room_for(&self, weight: usize) -> bool {
        self.weight.load(Relaxed) + (weight as u64) < self.buffer_bytes
    }

    /// Takes a request's rows, or drops and counts them if the buffer is full.
    pub(in crate::service) fn push(&self, log: &Arc<Log>, layout: &Arc<LogLayout>, logged: LoggedRows) {
        let LoggedRows { blocks, file, written, mut lost, .. } = logged;
        let has_room = self.has_room_for(0);
        let mut mapped = file.and_then(|file| spill::map(&file).ok());
        let in_memory = blocks.into_iter().map(|block| (block.rows, block.bytes.capacity(), Some(block.bytes.into())));
        let on_disk = written
            .into_iter()
            .map(|(length, rows)| (rows, length / ON_DISK_DIVISOR, mapped.as_mut().map(|all| all.split_to(length))));

        let time = now_millis();
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        for (rows, weight, bytes) in in_memory.chain(on_disk) {
            match bytes.filter(|_| has_room) {
                Some(bytes) => self.add(&mut waiting, log, Entry { layout: layout.clone(), time, rows, bytes }, weight),
                None => lost += rows,
            }
        }
        if lost > 0 {
            *waiting.dropped.entry_ref(&log.id).or_default() += lost as i64;
            self.dropped_rows.fetch_add(lost as u64, Relaxed);
        }
    }

    fn add(&self, waiting: &mut Waiting, log: &Arc<Log>, entry: Entry, weight: usize) {
        let batches = waiting.batches.entry_ref(&log.id).or_default();
        if batches.last().is_none_or(|batch| batch.bytes >= FILE_BYTES) {
            batches.push(Batch { log: log.clone(), entries: Vec::new(), bytes: 0, weight: 0 });
        }
        let batch = batches.last_mut().expect("there is a batch");
        let weight = (weight + 2 * size_of::<Entry>()) as u64;
        batch.bytes += entry.bytes.len();
        batch.weight += weight;
        batch.entries.push(entry);
        let total = self.weight.fetch_add(weight, Relaxed) + weight;
        if batch.bytes >= FILE_BYTES || (total - weight + 1..=total).contains(&(self.buffer_bytes / 2)) {
            self.has_full_batch.notify_one();
        }
    }

    pub(super) async fn run(self: Arc<Self>) {
        loop {
            let _ = timeout(FLUSH_INTERVAL, self.has_full_batch.notified()).await;
            self.flush().await;
        }
    }

    /// Lets a report show the rows that have just been scored, unless the store is slow.
    pub async fn flush_briefly(self: &Arc<Self>) {
        let _ = timeout(FLUSH_INTERVAL, self.flush()).await;
    }

    /// Stores every row that is waiting. What the store does not take is kept for the next time.
    pub async fn flush(self: &Arc<Self>) {
        let (this, mut backlog) = (self.clone(), self.backlog.clone().lock_owned().await);
        let store_all = async move {
            let batches = std::mem::take(&mut this.waiting.lock().unwrap_or_else(PoisonError::into_inner).batches);
            let has_failed = !backlog.is_empty();
            backlog.extend(batches.into_values().flatten().map(Arc::new));
            if has_failed {
                // Each try without a database would leave a file behind.
                this.store.ping_database().await?;
            }
            let counted = this.store_dropped_counts().await;
            while let Some(batch) = backlog.front() {
                match this.store_batch(batch.clone()).await {
                    // A log that has been deleted wants no more rows.
                    Err(error) if error.code != Code::NotFound => return Err(error),
                    _ => this.weight.fetch_sub(batch.weight, Relaxed),
                };
                backlog.pop_front();
            }
            counted
        };
        in_background("store logged predictions", store_all).await;
    }

    async fn store_batch(&self, batch: Arc<Batch>) -> Result<()> {
        let log = batch.log.clone();
        let write = move |file: &mut NewFile| {
            let mut layout = None;
            for entry in &batch.entries {
                if layout.replace(&entry.layout).is_none_or(|last| !Arc::ptr_eq(last, &entry.layout)) {
                    file.writer.layout(&entry.layout)?;
                }
                file.add_rows(entry.time, entry.rows, &entry.bytes)?;
            }
            Ok(())
        };
        store_file(&self.store, &log, LogContent::Predictions, &[], write).await
    }

    async fn store_dropped_counts(&self) -> Result<()> {
        let dropped = self.waiting.lock().unwrap_or_else(PoisonError::into_inner).dropped.clone();
        for (log, rows) in dropped {
            self.store.count_dropped_rows(&log, rows).await?;
            let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
            waiting.dropped.entry(log).and_replace_entry_with(|_, count| Some(count - rows).filter(|&left| left > 0));
        }
        Ok(())
    }
}
