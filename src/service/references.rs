//! From a reference to a model that is ready to answer. Once a reference has been used, using it again touches neither
//! the database nor the files, so what is remembered is refreshed whenever its model changes.

use std::sync::Arc;

use tokio::sync::RwLock;

use super::Service;
use super::cache::Weighed;
use crate::error::{Code, Result};
use crate::export::answers::Spellings;
use crate::memory::MemoryBudget;
use crate::model::{Model, file};
use crate::store::{Found, Selector, Shelf, VersionRow, no_model};

const REMEMBERED: usize = 10_000;

pub struct Version {
    /// Such as `churn@3`.
    pub reference: String,
    pub row: VersionRow,
}

/// A model that is ready to answer.
pub struct Served {
    pub model: Model,
    pub spellings: Spellings,
}

impl Served {
    pub fn new(model: Model) -> Arc<Self> {
        Arc::new(Self { spellings: Spellings::new(&model), model })
    }
}

impl Weighed for Arc<Served> {
    fn bytes(&self) -> u64 {
        self.model.bytes() as u64
    }
}

/// What a reference named when its model had come this far.
#[derive(Clone)]
struct Meaning {
    version: Arc<Version>,
    revision: i64,
    last_version: i64,
}

pub(super) struct References {
    /// By the reference as it was written.
    known: quick_cache::sync::Cache<String, Meaning, quick_cache::UnitWeighter, foldhash::fast::RandomState>,
    /// Shared by lookups, so that a refresh waits for any answer from before the change, and then corrects it.
    looking: RwLock<()>,
}

impl References {
    pub fn new() -> Self {
        let known = quick_cache::sync::Cache::with(
            REMEMBERED,
            REMEMBERED as u64,
            quick_cache::UnitWeighter,
            Default::default(),
            Default::default(),
        );
        Self { known, looking: RwLock::new(()) }
    }
}

pub fn parse_reference(reference: &str) -> (&str, Selector<'_>) {
    let Some((name, selector)) = reference.split_once('@') else { return (reference, Selector::Default) };
    let number = selector.parse().ok().filter(|_| !selector.starts_with(['0', '+']));
    (
        name,
        number
            .map_or(if selector == "latest" { Selector::Latest } else { Selector::Alias(selector) }, Selector::Version),
    )
}

impl Service {
    pub async fn model(self: &Arc<Self>, reference: &str) -> Result<(Arc<Version>, Arc<Served>)> {
        let known = self.references.known.get(reference).map(|meaning| meaning.version);
        match known.and_then(|version| Some((self.models.get(&version.row.file)?, version))) {
            Some((served, version)) => Ok((version, served)),
            None => Box::pin(self.load(reference)).await,
        }
    }

    /// The same, with memory for copying its weights into another form.
    pub async fn model_to_show(self: &Arc<Self>, reference: &str) -> Result<(Arc<Version>, Arc<Served>, MemoryBudget)> {
        let (version, served) = self.model(reference).await?;
        let memory = self.admission.reserve(4 * served.model.bytes())?;
        Ok((version, served, memory))
    }

    async fn load(self: &Arc<Self>, reference: &str) -> Result<(Arc<Version>, Arc<Served>)> {
        let resolve = || async {
            let _looking = self.references.looking.read().await;
            self.look_up(reference).await
        };
        let mut version = resolve().await?;
        loop {
            let read = async {
                let bytes = self.store.blobs.read(Shelf::Models, &version.row.file, version.row.checksum).await?;
                self.blocking(move |_| file::read(&bytes).map(Served::new)).await
            };
            let error = match self.models.load(&version.row.file, read).await {
                Ok(served) => return Ok((version, served)),
                Err(error) => error,
            };
            // The alias may have moved, and its old version been deleted, since it was resolved.
            let failed = std::mem::replace(&mut version, resolve().await?);
            if failed.row.file == version.row.file {
                return Err(error);
            }
        }
    }

    async fn look_up(&self, reference: &str) -> Result<Arc<Version>> {
        let (name, selector) = parse_reference(reference);
        let Found { row, revision, last_version } =
            self.store.version(name, selector).await?.ok_or_else(|| no_model(reference))?;
        let version = Arc::new(Version { reference: format!("{}@{}", row.name, row.version), row });
        for spelling in [reference, &version.reference] {
            self.references
                .known
                .insert(spelling.to_owned(), Meaning { version: version.clone(), revision, last_version });
        }
        Ok(version)
    }

    /// For a change to the model that this process has made or is about to report, and so must not answer without.
    pub(super) async fn learn_of_change(&self, name: &str) {
        if self.refresh(name).await.is_err() {
            self.references.known.retain(|_, meaning| meaning.version.row.name != name);
        }
    }

    /// Looks up again what is remembered of a model. In an outage that stays as it is, for the next poll to correct.
    pub(super) async fn refresh(&self, name: &str) -> Result<()> {
        let (_alone, known) = (self.references.looking.write().await, &self.references.known);
        let (numbered, moving): (Vec<_>, Vec<_>) = known
            .iter()
            .filter(|(_, meaning)| meaning.version.row.name == name)
            .partition(|(reference, meaning)| *reference == meaning.version.reference);
        for (reference, _) in moving {
            match self.look_up(&reference).await {
                Err(error) if error.code == Code::NotFound => drop(known.remove(&reference)),
                found => drop(found?),
            }
        }
        // There may be thousands of these, but a numbered version can only have been deleted.
        let numbers = if numbered.is_empty() { Vec::new() } else { self.store.version_numbers(name).await? };
        for (reference, meaning) in numbered {
            match numbers.binary_search_by_key(&meaning.version.row.version, |(number, _)| *number) {
                Ok(at) => known.insert(reference, Meaning { revision: numbers[at].1, ..meaning }),
                Err(_) => {
                    known.remove(&reference);
                    self.models.remove(&meaning.version.row.file);
                }
            }
        }
        Ok(())
    }

    /// Whoever has been told of a new version must not get an older one as the newest.
    pub(super) async fn catch_up_with(&self, made: &str) {
        let (name, Selector::Version(number)) = parse_reference(made) else { return };
        let is_behind = |reference: &str| {
            self.references.known.peek(reference).is_some_and(|meaning| meaning.last_version < number)
        };
        if is_behind(name) || is_behind(&format!("{name}@latest")) {
            self.learn_of_change(name).await;
        }
    }

    /// Refreshes the models that other replicas have changed.
    pub(super) async fn refresh_changed(&self) -> Result<()> {
        let known: Vec<Meaning> = self.references.known.iter().map(|(_, meaning)| meaning).collect();
        let names: hashbrown::HashSet<&str> = known.iter().map(|meaning| &*meaning.version.row.name).collect();
        let mut revisions = self.store.revisions(&Vec::from_iter(names)).await?;
        for Meaning { version, revision, .. } in known {
            if revisions.get(&version.row.name).is_some_and(|now| *now != revision) {
                revisions.remove(&version.row.name);
                self.refresh(&version.row.name).await?;
            }
        }
        Ok(())
    }
}
