//! What the routes and the workers do, with no HTTP in it. [`Service`] only puts the parts together: each has one job,
//! and holds just the others that it needs. None of them shows the store to its callers.

mod admission;
mod cache;
mod cleanup;
mod combinations;
mod datasets;
mod evaluations;
mod exports;
mod health;
mod idempotency;
mod imports;
mod input;
mod job_runner;
mod job_tracker;
mod jobs;
mod lifecycle;
mod log;
mod mistakes;
mod model_cache;
mod monitor;
mod page;
mod periods;
mod predictions;
mod previews;
mod recording;
mod registry;
mod replica_sync;
mod spool;
mod stored_json;
mod table_cache;
mod telemetry;
mod traffic;
mod trainer;

use std::sync::Arc;

pub use self::admission::{Admission, Permit};
pub use self::combinations::CombineRequest;
pub use self::datasets::{Dataset, DatasetSummary, Datasets};
pub use self::evaluations::{Comparison, ComparisonRequest, DriftReport, EvaluationReport, Evaluator};
pub use self::exports::{Export, Exporter, TemplateView};
pub use self::health::Health;
pub use self::idempotency::IdempotentRequest;
pub use self::imports::{Import, ImportRequest, Importer};
pub use self::input::{InputFile, InputRows, Upload};
pub use self::job_runner::JobRunner;
use self::job_tracker::JobTracker;
pub use self::job_tracker::RunningJob;
pub use self::jobs::{Job, Jobs};
pub use self::lifecycle::{Lifecycle, blocking};
pub use self::log::{FeedbackOptions, FeedbackReceipt, LogDatasetRequest, LogSettings, LogStatus, Logs};
pub use self::mistakes::Mistakes;
use self::model_cache::ModelCache;
pub use self::model_cache::{LoadedModel, VersionedModel};
pub use self::monitor::{Monitor, MonitorReport, MonitorRequest};
pub use self::page::Page;
pub use self::predictions::{BatchPredictions, PredictionOutput, Predictor};
use self::recording::Recording;
pub use self::registry::{ModelDetails, ModelSummary, Registry};
use self::replica_sync::ReplicaSync;
pub use self::spool::{Output, Spool, collect_in_memory};
pub use self::telemetry::Telemetry;
use self::traffic::Traffic;
use self::trainer::Trainer;
use crate::error::Result;
use crate::limits::Limits;
use crate::memory;
use crate::store::Store;
pub use crate::store::{PageRequest, Status, Vacancy, new_id};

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
    /// How long the counts behind /monitor are kept. With 0, none are made
    #[arg(long, env = "LINCLASS_MONITOR_DAYS", default_value_t = 400)]
    monitor_days: u32,
    /// Memory for logged predictions that are not stored yet. Beyond it, rows are dropped and counted
    #[arg(long, env = "LINCLASS_LOG_BUFFER_BYTES", default_value_t = memory::share(16).min(256 << 20))]
    log_buffer_bytes: u64,
    #[command(flatten)]
    admission: admission::AdmissionOptions,
}

pub struct Service {
    pub admission: Arc<Admission>,
    pub spool: Spool,
    pub datasets: Arc<Datasets>,
    pub importer: Arc<Importer>,
    pub jobs: Arc<Jobs>,
    pub runner: Arc<JobRunner>,
    pub registry: Arc<Registry>,
    pub predictor: Predictor,
    pub evaluator: Evaluator,
    pub exporter: Exporter,
    pub monitor: Arc<Monitor>,
    pub logs: Arc<Logs>,
    pub health: Health,
    pub lifecycle: Lifecycle,
    traffic: Arc<Traffic>,
}

impl Service {
    /// Builds the parts and starts their background work.
    pub async fn start(store: Arc<Store>, limits: Limits, capacity: Capacity) -> Result<Arc<Self>> {
        let lifecycle = Lifecycle::default();
        let admission = Admission::new(&capacity.admission, limits);
        let spool = Spool::new(store.folder.scratch.clone());
        let telemetry = Arc::new(Telemetry::new());
        let tracker = Arc::new(JobTracker::new(telemetry.clone()));
        let datasets = Datasets::new(&store, &admission, &lifecycle, capacity.dataset_cache_bytes);
        let importer = Importer::new(&store, &datasets, &admission, &lifecycle);
        let models = ModelCache::new(&store, capacity.model_cache_bytes);
        let traffic = Traffic::new(&store, capacity.monitor_days);
        let logs = Logs::start(&store, &datasets, &models, &lifecycle, capacity.log_buffer_bytes).await?;
        let monitor = Monitor::new(&store, &models, &traffic, &logs, &spool);
        let registry = Registry::new(&store, &models, &logs, &lifecycle);
        let trainer = Trainer::new(&datasets, &models, &admission);
        let runner = JobRunner::new(&store, &trainer, &registry, &tracker);

        if store.is_shared() {
            lifecycle.spawn_background(ReplicaSync::new(&store, &datasets, &models, &logs, &tracker, &runner).run());
        } else {
            // No other process uses the database, so every job and import that is marked as running has lost its worker.
            runner.recover_abandoned_jobs().await?;
            importer.fail_abandoned(true).await?;
        }
        lifecycle.spawn_background(cleanup::run_hourly(store.clone()));
        if capacity.monitor_days > 0 {
            lifecycle.spawn_background(traffic.clone().run());
        }

        Ok(Arc::new(Self {
            jobs: Jobs::new(&store, &datasets, &models, &trainer, &tracker, &lifecycle, capacity.max_queued_jobs),
            predictor: Predictor::new(
                &datasets,
                &models,
                Recording { traffic: traffic.clone(), logs: logs.clone() },
                &spool,
            ),
            evaluator: Evaluator::new(&datasets, &models, &spool),
            exporter: Exporter::new(&datasets, &models, &spool),
            health: Health {
                telemetry,
                store,
                datasets: datasets.clone(),
                models,
                tracker,
                admission: admission.clone(),
                monitor: monitor.clone(),
                logs: logs.clone(),
                lifecycle: lifecycle.clone(),
            },
            monitor,
            logs,
            traffic,
            admission,
            spool,
            datasets,
            importer,
            runner,
            registry,
            lifecycle,
        }))
    }

    /// Waits for the requests and jobs in flight, and then stores what has been counted and logged.
    pub async fn stop(&self) {
        let flush = || async { tokio::join!(self.traffic.flush(), self.logs.queue.flush()) };
        // The first flush does not wait, since a slow request may use up all the time that there is.
        tokio::join!(self.lifecycle.stop(), flush());
        flush().await;
    }
}
