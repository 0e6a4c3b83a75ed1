//! What the routes and the workers do, with no HTTP in it.

mod admission;
mod cache;
mod datasets;
mod jobs;
mod leases;
mod references;
mod registry;
mod telemetry;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use utoipa::ToSchema;

pub use self::admission::{Admission, Permit};
use self::cache::Cache;
use self::datasets::Mapped;
pub use self::datasets::{Dataset, DatasetSummary, Upload};
pub use self::jobs::{Inputs, Job};
pub use self::leases::Running;
use self::leases::RunningJobs;
use self::references::References;
pub use self::references::{Served, Version, parse_reference};
pub use self::registry::{ModelSummary, Origin};
pub use self::telemetry::Telemetry;
use crate::error::{Code, Result};
use crate::limits::Limits;
use crate::memory;
use crate::store::{Receipt, Shelf, Store, Window};

/// However small they are, no more datasets than this stay mapped.
const OPEN_TABLES: u64 = 32;

#[derive(clap::Args)]
#[command(next_help_heading = "Capacity")]
pub struct Capacity {
    /// Jobs that may wait in the queue
    #[arg(long, env = "LINCLASS_MAX_QUEUED_JOBS", default_value_t = 10_000)]
    max_queued_jobs: u32,
    /// Memory for models that are kept ready
    #[arg(long, env = "LINCLASS_MODEL_CACHE_BYTES", default_value_t = memory::share(8).min(2 << 30))]
    model_cache_bytes: u64,
    /// Datasets that stay mapped. With S3, this is the disk that their local copies take
    #[arg(long, env = "LINCLASS_DATASET_CACHE_BYTES", default_value_t = 8 << 30)]
    dataset_cache_bytes: u64,
    #[command(flatten)]
    admission: admission::Settings,
}

pub struct Service {
    pub store: Store,
    pub limits: Limits,
    pub admission: Arc<Admission>,
    pub telemetry: Telemetry,
    /// Cancelled when the process is asked to stop.
    pub stopping: CancellationToken,
    /// What must finish before the process does.
    pub tasks: TaskTracker,
    /// Wakes the workers when there may be a job for them.
    pub queued: Notify,
    most_queued: u32,
    /// The most threads that a job may get, on which its memory depends.
    job_threads: usize,
    /// The id of each job as it changes.
    changed: broadcast::Sender<String>,
    running: RunningJobs,
    /// By id.
    tables: Cache<Mapped>,
    /// By file.
    models: Cache<Arc<Served>>,
    references: References,
}

impl Service {
    pub async fn start(store: Store, limits: Limits, capacity: Capacity, job_threads: usize) -> Result<Arc<Self>> {
        let service = Arc::new(Self {
            store,
            limits,
            admission: Admission::new(&capacity.admission),
            telemetry: Telemetry::new(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            queued: Notify::new(),
            most_queued: capacity.max_queued_jobs,
            job_threads,
            changed: broadcast::Sender::new(256),
            running: RunningJobs::default(),
            tables: Cache::new(capacity.dataset_cache_bytes, OPEN_TABLES),
            models: Cache::new(capacity.model_cache_bytes, u64::MAX),
            references: References::new(),
        });
        service.start_upkeep().await.map(|()| service)
    }

    /// Runs work that computes or touches files off the async threads.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let service = self.clone();
        tokio::task::spawn_blocking(move || work(&service)).await?
    }

    /// What `make` gives, unless a request with the same key has made it already. `make` must store the receipt.
    pub async fn once<T, F: Future<Output = Result<T>>>(
        &self,
        receipt: Option<Receipt>,
        make: impl Future<Output = Result<T>>,
        recall: impl FnOnce(String) -> F,
    ) -> Result<T> {
        let Some(receipt) = receipt else { return make.await };
        let made = match self.store.made_before(&receipt).await? {
            Some(made) => made,
            None => match make.await {
                // Its twin may have come first, or the commit may have gone through unheard.
                Err(error) => self.store.made_before(&receipt).await?.ok_or(error)?,
                made => return made,
            },
        };
        recall(made).await
    }

    /// Removes files whose rows are gone. If the bucket is slow, that goes on after the reply.
    async fn remove_files(self: &Arc<Self>, shelf: Shelf, ids: Vec<String>) {
        let service = self.clone();
        let removal = self.tasks.spawn(async move {
            for id in ids {
                service.store.blobs.remove(shelf, &id).await;
            }
        });
        let _ = tokio::time::timeout(Duration::from_secs(2), removal).await;
    }

    /// Runs a change to its end even if whoever asked for it hangs up, so that files, rows and caches stay in step.
    async fn run_uncancellable<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T> {
        self.tasks.spawn(change(self.clone())).await?
    }
}

impl From<tokio::task::JoinError> for crate::Error {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::panicked()
    }
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// What to send as `after` for the next page. Null on the last.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// `items` has one more than the window's limit if there is a next page.
    fn new(mut items: Vec<T>, window: &Window, key: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > window.limit;
        items.truncate(window.limit);
        Self { next: items.last().filter(|_| has_more).map(key), items }
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data serialises")
}

fn from_stored<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        Code::DamagedData.because(format!("a row of the database is damaged, at byte {}", error.column()))
    })
}
