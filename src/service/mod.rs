//! What the routes do, with no HTTP in it.

mod datasets;
mod jobs;
mod registry;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use quick_cache::sync::Cache;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

pub use self::datasets::{Dataset, DatasetSummary, Upload};
pub use self::jobs::{Inputs, Job, Running};
use self::registry::Registry;
pub use self::registry::{ModelSummary, Served, Version, parse_reference};
use crate::error::{Code, Result};
use crate::limits::Limits;
use crate::store::{Store, Window};
use crate::table::Table;

/// Datasets that stay mapped, so that a second job on one finds its pages in place.
const OPEN_TABLES: usize = 16;

pub struct Service {
    pub store: Store,
    pub limits: Limits,
    /// Cancelled when the process is asked to stop.
    pub stopping: CancellationToken,
    /// Wakes a worker when a job is queued.
    pub queued: Notify,
    /// The id of each job as it ends.
    ended: broadcast::Sender<String>,
    running: Mutex<HashMap<String, Arc<Running>>>,
    tables: Cache<String, Arc<Table>>,
    registry: Registry,
}

impl Service {
    pub async fn open(folder: &Path, limits: Limits, model_cache_bytes: u64) -> Result<Arc<Self>> {
        let service = Self {
            store: Store::open(folder).await?,
            limits,
            stopping: CancellationToken::new(),
            queued: Notify::new(),
            ended: broadcast::Sender::new(256),
            running: Mutex::default(),
            tables: Cache::new(OPEN_TABLES),
            registry: Registry::new(model_cache_bytes),
        };
        service.recover_jobs().await?;
        Ok(Arc::new(service))
    }

    /// Runs work that computes or touches files off the async threads.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let service = self.clone();
        tokio::task::spawn_blocking(move || work(&service)).await?
    }

    /// Runs a change to its end even if whoever asked for it hangs up, so that files, rows and caches stay in step.
    async fn whole<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T> {
        tokio::spawn(change(self.clone())).await?
    }
}

impl From<tokio::task::JoinError> for crate::Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Code::Internal.because(error.to_string())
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
    serde_json::from_str(json)
        .map_err(|error| Code::DamagedData.because(format!("a row of the database is damaged: {error}")))
}
