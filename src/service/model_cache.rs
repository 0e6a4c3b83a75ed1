//! From a reference to a model that is ready to answer. Once a reference has been used, using it again touches neither
//! the database nor the files, so the cached references are refreshed whenever their model changes.

use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashSet;
use quick_cache::UnitWeighter;
use tokio::sync::RwLock;

use super::cache::{Cache, CacheUsage, Weigh};
use super::lifecycle::blocking;
use crate::error::{Code, Result};
use crate::export::predictions::JsonLabels;
use crate::memory;
use crate::model::{Model, file};
use crate::store::{BlobKind, ResolvedVersion, Selector, Store, VersionRow, model_not_found};

/// Clients choose the references, so their number must be bounded.
const MAX_REFERENCES: usize = 10_000;

/// A model that is ready to answer.
pub struct LoadedModel {
    pub(super) model: Model,
    pub(super) json_labels: JsonLabels,
    bytes: u64,
}

impl LoadedModel {
    /// The model is charged all the memory that `make` leaves behind, with the lookup tables that scoring will need.
    pub(super) fn new(make: impl FnOnce() -> Result<Model>) -> Result<Arc<Self>> {
        let ((json_labels, model), bytes) = memory::measure(|| {
            let model = make()?;
            model.features.build_lookups();
            Ok((JsonLabels::new(&model), model))
        })?;
        Ok(Arc::new(Self { model, json_labels, bytes }))
    }
}

impl Weigh for Arc<LoadedModel> {
    fn bytes(&self) -> u64 {
        self.bytes
    }
}

struct Version {
    reference: String,
    row: VersionRow,
}

/// A loaded model, and which version in the registry it is.
#[derive(Clone)]
pub struct VersionedModel {
    version: Arc<Version>,
    pub(super) loaded: Arc<LoadedModel>,
}

impl VersionedModel {
    pub fn model(&self) -> &Model {
        &self.loaded.model
    }

    /// The reference that always names this version, such as `churn@3`.
    pub fn reference(&self) -> &str {
        &self.version.reference
    }

    pub fn name(&self) -> &str {
        &self.version.row.name
    }

    pub fn version(&self) -> i64 {
        self.version.row.version
    }

    pub fn created_at(&self) -> &str {
        &self.version.row.created_at
    }

    /// The id of the job that trained it, unless it was imported.
    pub fn job(&self) -> Option<&str> {
        self.version.row.job.as_deref()
    }
}

/// The version that a reference named, and the state of its model at that time.
#[derive(Clone)]
struct CachedReference {
    version: Arc<Version>,
    revision: i64,
    last_version: i64,
}

pub(super) fn parse_reference(reference: &str) -> (&str, Selector<'_>) {
    let Some((name, suffix)) = reference.split_once('@') else { return (reference, Selector::Default) };
    let selector = match suffix.parse() {
        Ok(number) if !suffix.starts_with(['0', '+']) => Selector::Version(number),
        _ if suffix == "latest" => Selector::Latest,
        _ => Selector::Alias(suffix),
    };
    (name, selector)
}

pub(super) struct ModelCache {
    store: Arc<Store>,
    /// The models are cached by the ids of their files.
    models: Cache<Arc<LoadedModel>>,
    /// The references are cached as they were written.
    references: quick_cache::sync::Cache<String, CachedReference, UnitWeighter, RandomState>,
    /// Lookups share this lock, so that a refresh waits for any answer from before a change, and then corrects it.
    lookups: RwLock<()>,
}

impl ModelCache {
    pub fn new(store: &Arc<Store>, cache_bytes: u64) -> Arc<Self> {
        let references = quick_cache::sync::Cache::with(
            MAX_REFERENCES,
            MAX_REFERENCES as u64,
            UnitWeighter,
            Default::default(),
            Default::default(),
        );
        let models = Cache::new(cache_bytes);
        Arc::new(Self { store: store.clone(), models, references, lookups: RwLock::new(()) })
    }

    pub async fn get(&self, reference: &str) -> Result<VersionedModel> {
        if let Some(CachedReference { version, .. }) = self.references.get(reference)
            && let Some(loaded) = self.models.get(&version.row.file)
        {
            return Ok(VersionedModel { version, loaded });
        }
        // The box keeps this large future out of every request's own.
        Box::pin(self.load(reference)).await
    }

    /// Returns a model only if it is ready, and does not count that as a use.
    pub fn peek(&self, reference: &str) -> Option<VersionedModel> {
        let CachedReference { version, .. } = self.references.peek(reference)?;
        Some(VersionedModel { loaded: self.models.peek(&version.row.file)?, version })
    }

    pub fn insert(&self, file: String, model: Arc<LoadedModel>) {
        self.models.insert(file, model);
    }

    pub fn remove(&self, file: &str) {
        self.models.remove(file);
    }

    pub fn usage(&self) -> CacheUsage {
        self.models.usage()
    }

    async fn load(&self, reference: &str) -> Result<VersionedModel> {
        let mut version = self.resolve(reference).await?;
        loop {
            let error = match self.models.get_or_load(&version.row.file, self.read_file(&version.row)).await {
                Ok(loaded) => return Ok(VersionedModel { version, loaded }),
                Err(error) => error,
            };
            // The alias may have moved, and its old version been deleted, since it was resolved.
            let current = self.resolve(reference).await?;
            if current.row.file == version.row.file {
                return Err(error);
            }
            version = current;
        }
    }

    async fn read_file(&self, row: &VersionRow) -> Result<Arc<LoadedModel>> {
        let bytes = self.store.blobs.read(BlobKind::Model, &row.file, row.checksum).await?;
        blocking(move || LoadedModel::new(|| file::read(&bytes))).await
    }

    async fn resolve(&self, reference: &str) -> Result<Arc<Version>> {
        let _shared = self.lookups.read().await;
        self.look_up(reference).await
    }

    /// Asks the database and caches its answer. The caller holds the lock.
    async fn look_up(&self, reference: &str) -> Result<Arc<Version>> {
        let (name, selector) = parse_reference(reference);
        let ResolvedVersion { row, revision, last_version } =
            self.store.version(name, selector).await?.ok_or_else(|| model_not_found(reference))?;
        let version = Arc::new(Version { reference: format!("{}@{}", row.name, row.version), row });
        for spelling in [reference, &version.reference] {
            let cached = CachedReference { version: version.clone(), revision, last_version };
            self.references.insert(spelling.to_owned(), cached);
        }
        Ok(version)
    }

    /// Refreshes a model's references, or else forgets them. This is for a change that this process has made or is
    /// about to report, and so must not answer without.
    pub async fn refresh_or_forget(&self, name: &str) {
        if self.refresh(name).await.is_err() {
            self.references.retain(|_, cached| cached.version.row.name != name);
        }
    }

    /// Looks up a model's cached references again. In an outage they stay as they are, for the next poll to correct.
    pub async fn refresh(&self, name: &str) -> Result<()> {
        let _exclusive = self.lookups.write().await;
        let (numbered, movable): (Vec<_>, Vec<_>) = self
            .references
            .iter()
            .filter(|(_, cached)| cached.version.row.name == name)
            .partition(|(reference, cached)| *reference == cached.version.reference);
        for (reference, _) in movable {
            match self.look_up(&reference).await {
                Err(error) if error.code == Code::NotFound => drop(self.references.remove(&reference)),
                found => drop(found?),
            }
        }
        // There may be thousands of these, but a numbered version can only have been deleted.
        let existing = if numbered.is_empty() { Vec::new() } else { self.store.version_numbers(name).await? };
        for (reference, cached) in numbered {
            match existing.binary_search_by_key(&cached.version.row.version, |(number, _)| *number) {
                Ok(index) => {
                    let (_, revision) = existing[index];
                    self.references.insert(reference, CachedReference { revision, ..cached });
                }
                Err(_) => {
                    self.references.remove(&reference);
                    self.models.remove(&cached.version.row.file);
                }
            }
        }
        Ok(())
    }

    /// Makes sure that whoever has been told of a new version does not then get an older one as the newest.
    pub async fn catch_up_with(&self, new_version: &str) {
        let (name, Selector::Version(number)) = parse_reference(new_version) else { return };
        let is_behind =
            |reference: &str| self.references.peek(reference).is_some_and(|cached| cached.last_version < number);
        if is_behind(name) || is_behind(&format!("{name}@latest")) {
            self.refresh_or_forget(name).await;
        }
    }

    /// Refreshes the models that other replicas have changed.
    pub async fn refresh_changed(&self) -> Result<()> {
        let cached: Vec<CachedReference> = self.references.iter().map(|(_, cached)| cached).collect();
        let names: HashSet<&str> = cached.iter().map(|cached| &*cached.version.row.name).collect();
        let mut revisions = self.store.revisions(&Vec::from_iter(names)).await?;
        for CachedReference { version, revision, .. } in cached {
            if revisions.get(&version.row.name).is_some_and(|current| *current != revision) {
                revisions.remove(&version.row.name);
                self.refresh(&version.row.name).await?;
            }
        }
        Ok(())
    }
}
