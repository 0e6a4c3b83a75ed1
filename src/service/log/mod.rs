//! The log of predictions and their true labels. This file turns it on and off, and knows which models have one.

mod dataset;
mod feedback;
mod files;
mod queue;
mod upkeep;

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::dataset::LogDatasetRequest;
pub use self::feedback::{FeedbackOptions, FeedbackReceipt, Matches};
use self::files::KeyIndex;
pub(super) use self::queue::{LoggedRows, Queue};
use super::cache::Cache;
use super::cleanup;
use super::datasets::Datasets;
use super::lifecycle::Lifecycle;
use super::model_cache::{ModelCache, VersionedModel, parse_reference};
use super::periods::{Period, spell_time};
use super::stored_json::{from_stored, to_json};
use crate::error::{Result, ensure, quoted};
use crate::memory;
use crate::model::log::LogLayout;
use crate::store::{BlobKind, LogContent, LogRow, Selector, Store, log_not_found, now_millis};

const MAX_DAYS: f64 = 36_500.0;
const MAX_KEPT_COLUMNS: usize = 100;
const MAX_NAME_BYTES: usize = 1000;
/// A log holds the layouts of this many versions ready.
const MAX_LAYOUTS: usize = 16;
/// The keys of logged rows that are held ready may take the memory divided by this.
const KEY_INDEX_DIVISOR: u64 = 32;

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LogSettings {
    /// The column that identifies a row. Send it with each row to score, and later with its label.
    key: String,
    /// How long rows and labels are kept. By default 30.
    #[serde(default = "default_days")]
    days: f64,
    /// Other columns to log, besides the key and the model's inputs.
    #[serde(default)]
    keep: Vec<String>,
}

fn default_days() -> f64 {
    30.0
}

impl LogSettings {
    fn check(&self, target: &str) -> Result<()> {
        ensure!(
            self.days > 0.0 && self.days <= MAX_DAYS,
            InvalidSpec,
            "`days` must be above 0, and at most {MAX_DAYS}"
        );
        ensure!(self.keep.len() <= MAX_KEPT_COLUMNS, InvalidSpec, "`keep` may name at most {MAX_KEPT_COLUMNS} columns");
        for (field, name) in self.keep.iter().map(|name| ("keep", name)).chain([("key", &self.key)]) {
            let is_name = !name.trim().is_empty() && name.len() <= MAX_NAME_BYTES && !name.contains('\0');
            ensure!(is_name, InvalidSpec, "`{field}` must name a column, in at most {MAX_NAME_BYTES} bytes");
            ensure!(
                name != target,
                InvalidSpec,
                "`{field}` cannot be the target {}, which feedback brings",
                quoted(target)
            );
        }
        Ok(())
    }
}

#[derive(Serialize, ToSchema)]
pub struct LogStatus {
    model: String,
    key: String,
    days: f64,
    keep: Vec<String>,
    created_at: String,
    /// The rows that are stored, and when the oldest of them was scored.
    rows: i64,
    oldest: Option<String>,
    /// The rows that were scored while the store was too slow to take them.
    dropped: i64,
    /// What rows and labels take in the store.
    bytes: i64,
    /// These count the keys that have a label.
    #[serde(flatten)]
    matches: Matches,
}

/// One model's log.
pub(super) struct Log {
    id: String,
    settings: LogSettings,
    layouts: Mutex<HashMap<i64, Arc<LogLayout>>>,
}

impl Log {
    fn new(row: &LogRow) -> Result<Arc<Self>> {
        let settings = from_stored(&row.settings)?;
        Ok(Arc::new(Self { id: row.id.clone(), settings, layouts: Mutex::default() }))
    }

    pub fn layout(&self, model: &VersionedModel) -> Arc<LogLayout> {
        let mut layouts = self.layouts.lock().unwrap_or_else(PoisonError::into_inner);
        if layouts.len() > MAX_LAYOUTS {
            layouts.clear();
        }
        let new = || Arc::new(LogLayout::new(model.model(), model.version(), &self.settings.key, &self.settings.keep));
        layouts.entry(model.version()).or_insert_with(new).clone()
    }

    /// The times of the rows that have not expired. Others are never read, even while their file is still there.
    fn retained(&self) -> Range<i64> {
        now_millis() - (self.settings.days * Period::Day.millis() as f64) as i64..i64::MAX
    }
}

pub struct Logs {
    store: Arc<Store>,
    datasets: Arc<Datasets>,
    models: Arc<ModelCache>,
    lifecycle: Lifecycle,
    /// The logs that are on, by their models' names, so that a prediction need not ask the database.
    active: RwLock<HashMap<String, Arc<Log>>>,
    /// Refreshes take turns, so that an older answer cannot replace a newer one.
    refreshing: tokio::sync::Mutex<()>,
    pub(super) queue: Arc<Queue>,
    /// Each is under the id of its file.
    key_indices: Cache<KeyIndex>,
}

impl Logs {
    pub(super) async fn start(
        store: &Arc<Store>,
        datasets: &Arc<Datasets>,
        models: &Arc<ModelCache>,
        lifecycle: &Lifecycle,
        buffer_bytes: u64,
    ) -> Result<Arc<Self>> {
        let logs = Arc::new(Self {
            store: store.clone(),
            datasets: datasets.clone(),
            models: models.clone(),
            lifecycle: lifecycle.clone(),
            active: RwLock::default(),
            refreshing: Default::default(),
            queue: Queue::new(store, buffer_bytes),
            key_indices: Cache::new(memory::share(KEY_INDEX_DIVISOR)),
        });
        logs.refresh().await?;
        lifecycle.spawn_background(logs.queue.clone().run());
        lifecycle.spawn_background(logs.clone().run_upkeep());
        Ok(logs)
    }

    pub(super) fn active(&self, name: &str) -> Option<Arc<Log>> {
        self.active.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    /// Asks the database which logs are on.
    pub(super) async fn refresh(&self) -> Result<()> {
        let _turn = self.refreshing.lock().await;
        let mut active = HashMap::new();
        for row in self.store.logs().await? {
            let new = Log::new(&row)?;
            let unchanged = self.active(&row.name).filter(|old| old.id == new.id && old.settings == new.settings);
            active.insert(row.name, unchanged.unwrap_or(new));
        }
        *self.active.write().unwrap_or_else(PoisonError::into_inner) = active;
        Ok(())
    }

    /// Finds a model's log in the database, since another replica may have just changed it.
    pub(super) async fn find(&self, name: &str) -> Result<Option<Arc<Log>>> {
        self.store.log(name).await?.as_ref().map(Log::new).transpose()
    }

    async fn row(&self, name: &str) -> Result<LogRow> {
        check_bare(name)?;
        match self.store.log(name).await? {
            Some(row) => Ok(row),
            None => self.models.get(name).await.and_then(|_| Err(log_not_found(name))),
        }
    }

    /// Turns a log on, or changes its settings. Rows that are older than the new `days` go at once.
    pub async fn set(self: &Arc<Self>, name: String, settings: LogSettings) -> Result<LogStatus> {
        check_bare(&name)?;
        settings.check(&self.models.get(&name).await?.model().card.spec.target)?;
        let this = self.clone();
        let change = async move {
            this.store.set_log(&name, &settings.key, &to_json(&settings)).await?;
            this.refresh().await?;
            this.expire(&*Log::new(&this.row(&name).await?)?).await?;
            this.status(&name, false).await
        };
        self.lifecycle.run_uncancellable(change).await
    }

    /// Turns a log off, and deletes its rows and labels.
    pub async fn delete(self: &Arc<Self>, name: String) -> Result<()> {
        self.row(&name).await?;
        let this = self.clone();
        let change = async move { this.forget(this.store.delete_log(&name).await?).await };
        self.lifecycle.run_uncancellable(change).await
    }

    /// Removes the files of a log whose row is gone, and stops logging to it.
    pub(super) async fn forget(&self, files: Vec<String>) -> Result<()> {
        let refreshed = self.refresh().await;
        self.remove_files(files).await;
        refreshed
    }

    async fn remove_files(&self, ids: Vec<String>) {
        ids.iter().for_each(|id| self.key_indices.remove(id));
        cleanup::remove_files(&self.store, &self.lifecycle, BlobKind::Log, ids).await;
    }

    /// Counting the matches reads the whole log.
    pub async fn status(&self, name: &str, counts_matches: bool) -> Result<LogStatus> {
        self.queue.flush_briefly().await;
        let row = self.row(name).await?;
        let log = Log::new(&row)?;
        let predictions = self.store.log_files(&log.id, LogContent::Predictions, log.retained()).await?;
        let labels = self.store.log_files(&log.id, LogContent::Labels, log.retained()).await?;
        let LogSettings { key, days, keep } = log.settings.clone();
        Ok(LogStatus {
            model: row.name,
            key,
            days,
            keep,
            created_at: row.created_at,
            rows: predictions.iter().map(|file| file.rows).sum(),
            oldest: predictions.iter().map(|file| file.first_time).min().map(spell_time),
            dropped: row.dropped,
            bytes: predictions.iter().chain(&labels).map(|file| file.blob.bytes).sum(),
            matches: if counts_matches { self.match_all_labels(&log).await? } else { Matches::default() },
        })
    }
}

fn check_bare(reference: &str) -> Result<()> {
    let (name, selector) = parse_reference(reference);
    let is_bare = matches!(selector, Selector::Default);
    ensure!(is_bare, InvalidQuery, "all versions of a model share one log, so name only the model: {}", quoted(name));
    Ok(())
}
