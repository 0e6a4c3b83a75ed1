//! Named, versioned models. Once a reference has been used, using it again touches neither the database nor the disk.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, PoisonError, RwLock};

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Page, Service, from_stored, to_json};
use crate::control::{Progress, Stage};
use crate::error::{Result, bail, ensure, quoted};
use crate::export::answers::Spellings;
use crate::metrics::Headline;
use crate::model::{Model, file};
use crate::spec::check_name;
use crate::store::{JobRow, NewVersion, Selector, Shelf, VersionRow, Window, no_model};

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

#[derive(Serialize, ToSchema)]
pub struct ModelSummary {
    pub name: String,
    pub version: i64,
    pub created_at: String,
    /// All of the model's aliases, each with the version that it names.
    pub aliases: BTreeMap<String, i64>,
    #[serde(flatten)]
    pub outline: Outline,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Outline {
    pub target: String,
    pub class_count: usize,
    pub rows: usize,
    pub validation: Option<Headline>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<String, Arc<Served>> for BySize {
    fn weight(&self, _: &String, served: &Arc<Served>) -> u64 {
        served.model.bytes() as u64
    }
}

pub(super) struct Registry {
    /// By the reference as it was written.
    references: RwLock<HashMap<String, Arc<Version>, foldhash::fast::RandomState>>,
    /// By file.
    models: Cache<String, Arc<Served>, BySize, foldhash::fast::RandomState>,
    /// Held while a reference is looked up or the registry changes, so that no stale answer is remembered.
    changing: tokio::sync::Mutex<()>,
}

impl Registry {
    pub fn new(bytes: u64) -> Self {
        // With one shard, a single model may take the whole budget.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(1000)
            .weight_capacity(bytes)
            .build()
            .expect("valid options");
        let models = Cache::with_options(options, BySize, Default::default(), DefaultLifecycle::default());
        Self { references: RwLock::default(), models, changing: Default::default() }
    }

    fn forget(&self, name: &str) {
        self.references.write().unwrap_or_else(PoisonError::into_inner).retain(|_, version| version.row.name != name);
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

impl Served {
    fn new(model: Model) -> Arc<Self> {
        Arc::new(Self { spellings: Spellings::new(&model), model })
    }
}

impl Service {
    pub async fn model(self: &Arc<Self>, reference: &str) -> Result<(Arc<Version>, Arc<Served>)> {
        let known = self.registry.references.read().unwrap_or_else(PoisonError::into_inner).get(reference).cloned();
        match known.and_then(|version| Some((self.registry.models.get(&version.row.file)?, version))) {
            Some((served, version)) => Ok((version, served)),
            None => Box::pin(self.load(reference)).await,
        }
    }

    async fn load(self: &Arc<Self>, reference: &str) -> Result<(Arc<Version>, Arc<Served>)> {
        let mut version = self.resolve(reference).await?;
        loop {
            let row = version.row.clone();
            let read = self.blocking(move |service| {
                file::read(&service.store.blobs.read(Shelf::Models, &row.file, row.checksum)?).map(Served::new)
            });
            let error = match self.registry.models.get_or_insert_async(&version.row.file, read).await {
                Ok(served) => return Ok((version, served)),
                Err(error) => error,
            };
            // The alias may have moved, and its old version been deleted, since it was resolved.
            let failed = std::mem::replace(&mut version, self.resolve(reference).await?);
            if failed.row.file == version.row.file {
                return Err(error);
            }
        }
    }

    async fn resolve(&self, reference: &str) -> Result<Arc<Version>> {
        let (_changing, (name, selector)) = (self.registry.changing.lock().await, parse_reference(reference));
        let row = self.store.version(name, selector).await?.ok_or_else(|| no_model(reference))?;
        let version = Arc::new(Version { reference: format!("{}@{}", row.name, row.version), row });
        self.registry
            .references
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(reference.to_owned(), version.clone());
        Ok(version)
    }

    /// Stores a new version, ending the `job` that made it in the same step. Returns its reference.
    pub async fn publish(self: &Arc<Self>, name: String, model: Model, job: Option<JobRow>) -> Result<String> {
        self.whole(|service| async move {
            let write = move |service: &Self| {
                let mut draft = service.store.blobs.draft()?;
                file::write(&model, &mut draft)?;
                Ok((service.store.blobs.keep(Shelf::Models, draft)?, Served::new(model)))
            };
            let (blob, served) = service.blocking(write).await?;
            let card = &served.model.card;
            let validation = card.metrics.validation.as_ref().map(|metrics| metrics.headline.clone());
            let outline = Outline {
                target: card.spec.target.clone(),
                class_count: card.classes.len(),
                rows: card.rows,
                validation,
            };
            let progress = Progress {
                stage: Stage::Done,
                iteration: card.fit.iterations,
                cost: Some(card.fit.cost),
                gap: Some(card.fit.gap),
            };
            let (new, _changing) = (
                NewVersion { name: &name, blob: &blob, summary: to_json(&outline) },
                service.registry.changing.lock().await,
            );
            // Whoever sees the commit must not find an older `latest` remembered.
            service.registry.forget(&name);
            let inserted = match &job {
                Some(job) => service.store.complete_job(job, &new, &to_json(&progress)).await,
                None => service.store.insert_version(&new).await,
            };
            let version = inserted.inspect_err(|_| service.store.blobs.remove(Shelf::Models, &blob.id))?;
            service.registry.models.insert(blob.id, served);
            Ok(format!("{name}@{version}"))
        })
        .await
    }

    /// Points an alias at a version, or deletes it.
    pub async fn set_alias(self: &Arc<Self>, name: String, alias: String, version: Option<i64>) -> Result<()> {
        if version.is_some() {
            check_name("alias", &alias)?;
            ensure!(
                alias.parse::<i64>().is_err(),
                InvalidSpec,
                "`alias` must not be a number, which would read as a version"
            );
        }
        self.whole(|service| async move {
            let _changing = service.registry.changing.lock().await;
            service.registry.forget(&name);
            match version {
                Some(version) => service.store.set_alias(&name, &alias, version).await,
                None => service.store.delete_alias(&name, &alias).await,
            }
        })
        .await
    }

    pub async fn delete_model(self: &Arc<Self>, reference: &str, all: bool) -> Result<()> {
        let (name, version) = match (parse_reference(reference), all) {
            ((name, Selector::Version(version)), false) => (name.to_owned(), Some(version)),
            ((name, Selector::Default), true) => (name.to_owned(), None),
            ((name, _), _) => bail!(
                InvalidQuery,
                "to delete one version name it, as in {}; to delete them all use {}",
                quoted(&format!("{name}@1")),
                quoted(&format!("{name}?all=true"))
            ),
        };
        self.whole(|service| async move {
            let _changing = service.registry.changing.lock().await;
            service.registry.forget(&name);
            service
                .store
                .delete_versions(&name, version)
                .await?
                .iter()
                .for_each(|file| drop(service.registry.models.remove(file)));
            Ok(())
        })
        .await
    }

    /// The newest version of each model, or every version of the one that is named.
    pub async fn models(&self, name: Option<&str>, window: &Window) -> Result<Page<ModelSummary>> {
        let rows = match name {
            Some(name) => self.store.versions(name, window).await?,
            None => self.store.newest_versions(window).await?,
        };
        let aliases = match (rows.first().zip(rows.last()), name) {
            (Some((first, last)), _) => self.store.aliases(&first.name, &last.name).await?,
            (None, Some(name)) if window.after.is_none() => {
                return Err(no_model(name));
            }
            (None, _) => Vec::new(),
        };
        let summarise = |row: VersionRow| {
            let aliases = aliases
                .iter()
                .filter(|alias| alias.0 == row.name)
                .map(|(_, alias, version)| (alias.clone(), *version))
                .collect();
            Ok(ModelSummary {
                outline: from_stored(&row.summary)?,
                name: row.name,
                version: row.version,
                created_at: row.created_at,
                aliases,
            })
        };
        let key = |model: &ModelSummary| if name.is_some() { model.version.to_string() } else { model.name.clone() };
        Ok(Page::new(rows.into_iter().map(summarise).collect::<Result<_>>()?, window, key))
    }
}
