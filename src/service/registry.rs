//! Named, versioned models: publishing, importing, aliases, deletion and lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::cleanup;
use super::idempotency::{self, Created, IdempotentRequest};
use super::input::InputFile;
use super::lifecycle::{Lifecycle, blocking};
use super::log::Logs;
use super::model_cache::{LoadedModel, ModelCache, VersionedModel, parse_reference};
use super::page::Page;
use super::stored_json::{from_stored, to_json};
use crate::control::{Progress, Stage};
use crate::error::{Result, bail, ensure, quoted};
use crate::export::portable;
use crate::formats::Part;
use crate::metrics::Headline;
use crate::model::{Card, file};
use crate::spec::check_name;
use crate::store::{
    AliasRow, BlobKind, IdempotencyKey, JobRow, NewVersion, PageRequest, Selector, Store, VersionRow, model_not_found,
};

#[derive(Serialize, ToSchema)]
pub struct ModelSummary {
    pub name: String,
    pub version: i64,
    pub created_at: String,
    /// All of the model's aliases, each with the version that it names.
    pub aliases: BTreeMap<String, i64>,
    #[serde(flatten)]
    pub card: CardSummary,
}

impl ModelSummary {
    fn new(row: VersionRow, aliases: &[AliasRow]) -> Result<Self> {
        let own_aliases = aliases.iter().filter(|alias| alias.name == row.name);
        Ok(Self {
            aliases: own_aliases.map(|alias| (alias.alias.clone(), alias.version)).collect(),
            card: from_stored(&row.summary)?,
            name: row.name,
            version: row.version,
            created_at: row.created_at,
        })
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Outline)]
pub struct CardSummary {
    pub target: String,
    pub class_count: usize,
    pub rows: usize,
    pub validation: Option<Headline>,
}

impl From<&Card> for CardSummary {
    fn from(card: &Card) -> Self {
        Self {
            target: card.spec.target.clone(),
            class_count: card.classes.len(),
            rows: card.rows,
            validation: card.metrics.validation.as_ref().map(|metrics| metrics.headline.clone()),
        }
    }
}

pub struct ModelDetails {
    pub model: VersionedModel,
    /// The aliases that name this version.
    pub aliases: Vec<String>,
}

/// Where a new version comes from.
pub(super) enum Origin {
    /// The job is marked as succeeded in the transaction that adds its version.
    Job(Box<JobRow>),
    Import(Option<IdempotencyKey>),
}

pub struct Registry {
    store: Arc<Store>,
    models: Arc<ModelCache>,
    logs: Arc<Logs>,
    lifecycle: Lifecycle,
}

impl Registry {
    pub(super) fn new(
        store: &Arc<Store>,
        models: &Arc<ModelCache>,
        logs: &Arc<Logs>,
        lifecycle: &Lifecycle,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            models: models.clone(),
            logs: logs.clone(),
            lifecycle: lifecycle.clone(),
        })
    }

    /// Finds the version that a reference names, and loads it if it is not cached.
    pub async fn get(&self, reference: &str) -> Result<VersionedModel> {
        self.models.get(reference).await
    }

    pub async fn describe(&self, reference: &str) -> Result<ModelDetails> {
        let model = self.models.get(reference).await?;
        let aliases = self.store.aliases(model.name(), model.name()).await?;
        let aliases = aliases.into_iter().filter(|row| row.version == model.version()).map(|row| row.alias).collect();
        Ok(ModelDetails { model, aliases })
    }

    /// Lists the newest version of each model.
    pub async fn list(&self, page: &PageRequest) -> Result<Page<ModelSummary>> {
        let summaries = self.summarise(self.store.newest_versions(page).await?).await?;
        Ok(Page::new(summaries, page, |model| model.name.clone()))
    }

    pub async fn versions(&self, name: &str, page: &PageRequest) -> Result<Page<ModelSummary>> {
        let rows = self.store.versions(name, page).await?;
        if rows.is_empty() && page.after.is_none() {
            return Err(model_not_found(name));
        }
        Ok(Page::new(self.summarise(rows).await?, page, |model| model.version.to_string()))
    }

    /// The numbers of a model's newest versions, in rising order.
    pub async fn version_numbers(&self, name: &str, limit: usize) -> Result<Vec<i64>> {
        let rows = self.store.versions(name, &PageRequest { after: None, limit }).await?;
        Ok(rows.iter().take(limit).rev().map(|row| row.version).collect())
    }

    /// The rows must be in the order of their names.
    async fn summarise(&self, rows: Vec<VersionRow>) -> Result<Vec<ModelSummary>> {
        let Some((first, last)) = rows.first().zip(rows.last()) else { return Ok(Vec::new()) };
        let aliases = self.store.aliases(&first.name, &last.name).await?;
        rows.into_iter().map(|row| ModelSummary::new(row, &aliases)).collect()
    }

    /// Adds an exported model as a new version, by default under the name that it was exported under.
    pub async fn import(
        self: &Arc<Self>,
        file: InputFile,
        name: Option<String>,
        request: Option<IdempotentRequest>,
    ) -> Result<ModelDetails> {
        let key = idempotency::fingerprint(request, None, &[Part::unnamed(file.source.clone())]).await?;
        let origin = Origin::Import(key.clone());
        let import = async {
            // Holding this counts the file as an upload until it has been stored.
            let _permit = file.permit.clone();
            let (model, exported_name) = blocking(move || read_export(&file)).await?;
            let name = name.or(exported_name).unwrap_or_default();
            check_name("name", &name)?;
            self.publish(name, model, origin).await
        };
        let (Created::Now(reference) | Created::Earlier(reference)) =
            idempotency::create_once(&self.store, key, import).await?;
        self.describe(&reference).await
    }

    /// Stores a new version, and returns its reference.
    pub(super) async fn publish(
        self: &Arc<Self>,
        name: String,
        loaded: Arc<LoadedModel>,
        origin: Origin,
    ) -> Result<String> {
        let this = self.clone();
        self.lifecycle.run_uncancellable(async move { this.store_version(&name, loaded, &origin).await }).await
    }

    async fn store_version(&self, name: &str, loaded: Arc<LoadedModel>, origin: &Origin) -> Result<String> {
        let folder = self.store.folder.clone();
        let written = loaded.clone();
        let write = move || {
            let mut pending = folder.new_file()?;
            file::write(&written.model, &mut pending).map(|()| pending)
        };
        let blob = self.store.blobs.insert(BlobKind::Model, blocking(write).await?).await?;
        let card = &loaded.model.card;
        let new = NewVersion { name, blob: &blob, summary: to_json(&CardSummary::from(card)) };
        let inserted = match origin {
            Origin::Job(job) => self.store.complete_job(job, &new, &to_json(&final_progress(card))).await,
            Origin::Import(key) => self.store.insert_version(&new, key.as_ref()).await,
        };
        let version = self.store.blobs.remove_if_refused(BlobKind::Model, &blob.id, inserted).await?;
        self.models.insert(blob.id, loaded);
        self.models.refresh_or_forget(name).await;
        Ok(format!("{name}@{version}"))
    }

    pub async fn set_alias(self: &Arc<Self>, name: String, alias: String, version: i64) -> Result<()> {
        check_name("alias", &alias)?;
        ensure!(
            alias.parse::<i64>().is_err(),
            InvalidSpec,
            "`alias` must not be a number, which would read as a version"
        );
        let this = self.clone();
        let change = async move {
            this.store.set_alias(&name, &alias, version).await?;
            this.models.refresh_or_forget(&name).await;
            Ok(())
        };
        self.lifecycle.run_uncancellable(change).await
    }

    pub async fn delete_alias(self: &Arc<Self>, name: String, alias: String) -> Result<()> {
        let this = self.clone();
        let change = async move {
            this.store.delete_alias(&name, &alias).await?;
            this.models.refresh_or_forget(&name).await;
            Ok(())
        };
        self.lifecycle.run_uncancellable(change).await
    }

    /// Deletes a numbered version, or with `all` and a bare name the whole model.
    pub async fn delete(self: &Arc<Self>, reference: &str, all: bool) -> Result<()> {
        let (name, selector) = parse_reference(reference);
        let version = match selector {
            Selector::Version(version) if !all => Some(version),
            Selector::Default if all => None,
            _ => bail!(
                InvalidQuery,
                "to delete one version name it, as in {}; to delete them all use {}",
                quoted(&format!("{name}@1")),
                quoted(&format!("{name}?all=true"))
            ),
        };
        let name = name.to_owned();
        let this = self.clone();
        let change = async move {
            let files = this.store.delete_versions(&name, version).await?;
            this.models.refresh_or_forget(&name).await;
            files.models.iter().for_each(|file| this.models.remove(file));
            cleanup::remove_files(&this.store, &this.lifecycle, BlobKind::Model, files.models).await;
            this.logs.forget(files.logs).await
        };
        self.lifecycle.run_uncancellable(change).await
    }
}

/// Also returns the name that the model was exported under.
fn read_export(file: &InputFile) -> Result<(Arc<LoadedModel>, Option<String>)> {
    let mut exported_name = None;
    let model = LoadedModel::new(|| {
        let (model, name) = portable::read(&file.source.bytes()?, &file.limits)?;
        exported_name = name;
        Ok(model)
    })?;
    Ok((model, exported_name))
}

fn final_progress(card: &Card) -> Progress {
    Progress {
        stage: Stage::Done,
        done: 1.0,
        trials: card.search.len(),
        iteration: card.fit.iterations,
        cost: Some(card.fit.cost),
        gap: Some(card.fit.gap),
    }
}
