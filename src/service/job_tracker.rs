//! What this process knows of jobs without asking the database: which ones it runs, and when any has changed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;

use super::telemetry::Telemetry;
use crate::control::{Control, Progress};
use crate::store::{JobRow, Status};

/// A watcher that falls this many changes behind simply reads its job again.
const CHANGE_BUFFER: usize = 256;

/// A job that this process has claimed.
pub struct RunningJob {
    pub(super) row: JobRow,
    pub(super) control: Control,
    /// This is cancelled with `control`, for the steps that wait rather than compute.
    pub abandoned: CancellationToken,
    pub(super) lease: Duration,
    pub(super) started: Instant,
    progress: Arc<Mutex<Progress>>,
    memory: AtomicU64,
    spillable: AtomicU64,
}

impl RunningJob {
    pub fn id(&self) -> &str {
        &self.row.id
    }

    /// The most memory that it has needed, in this attempt or an earlier one, in bytes.
    pub fn memory(&self) -> u64 {
        self.memory.load(Relaxed)
    }

    /// Notes the bytes that it needs now, and those of its encoded features.
    pub fn record_usage(&self, memory: u64, spillable: u64) {
        self.memory.fetch_max(memory, Relaxed);
        self.spillable.fetch_max(spillable, Relaxed);
    }

    pub(super) fn with_usage(&self, mut row: JobRow) -> JobRow {
        row.memory = self.memory();
        row.spillable = self.spillable.load(Relaxed);
        row
    }

    /// Its row, as it would be stored now.
    pub(super) fn current_row(&self) -> JobRow {
        self.with_usage(self.row.clone())
    }

    /// Tells all of its work to stop.
    pub fn abandon(&self) {
        self.control.cancel();
        self.abandoned.cancel();
    }

    pub(super) fn progress(&self) -> Progress {
        *lock(&self.progress)
    }
}

pub(super) struct JobTracker {
    running: Mutex<HashMap<String, Arc<RunningJob>>>,
    /// This carries the id of each job as it changes.
    changes: broadcast::Sender<String>,
    /// This wakes the workers when there may be a job for them.
    pub queued: Notify,
    pub telemetry: Arc<Telemetry>,
}

impl JobTracker {
    pub fn new(telemetry: Arc<Telemetry>) -> Self {
        let changes = broadcast::Sender::new(CHANGE_BUFFER);
        Self { running: Mutex::default(), changes, queued: Notify::new(), telemetry }
    }

    pub fn start(&self, row: JobRow, lease: Duration) -> Arc<RunningJob> {
        let progress = Arc::<Mutex<Progress>>::default();
        let observed = progress.clone();
        let control = Control::observed(move |change| {
            let mut progress = lock(&observed);
            let done = progress.done;
            change(&mut progress);
            // A job that starts over with its features on disk keeps the share that it had reached.
            progress.done = progress.done.max(done);
        });
        let abandoned = CancellationToken::new();
        let (memory, spillable) = (row.memory.into(), row.spillable.into());
        let started = Instant::now();
        let job = Arc::new(RunningJob { row, control, abandoned, lease, started, progress, memory, spillable });
        lock(&self.running).insert(job.row.id.clone(), job.clone());
        self.announce(job.row.id.clone(), Status::Running);
        job
    }

    /// `status` is the one that this attempt gave the job, if any.
    pub fn finish(&self, job: &Arc<RunningJob>, status: Option<Status>) {
        // A later attempt at the same job may be running here already, so the id is not enough.
        lock(&self.running).retain(|_, other| !Arc::ptr_eq(other, job));
        if let Some(status) = status.filter(|status| status.has_ended()) {
            self.telemetry.record_jobs_ended(status, 1);
        }
        self.telemetry.record_job_duration(job.started.elapsed());
        let _ = self.changes.send(job.row.id.clone());
    }

    pub fn running(&self, id: &str) -> Option<Arc<RunningJob>> {
        lock(&self.running).get(id).cloned()
    }

    pub fn running_count(&self) -> usize {
        lock(&self.running).len()
    }

    pub fn subscribe(&self) -> broadcast::Receiver<String> {
        self.changes.subscribe()
    }

    /// Tells whoever in this process waits for the job, works on it, or could.
    pub fn announce(&self, id: String, status: Status) {
        if status == Status::Cancelled
            && let Some(job) = self.running(&id)
        {
            job.abandon();
        }
        // A job that leaves the queue may have been holding up others.
        if matches!(status, Status::Queued | Status::Cancelled) {
            self.queued.notify_one();
        }
        let _ = self.changes.send(id);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
