//! Named, versioned models: publishing, aliases, deletion and lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Page, Served, Service, from_stored, parse_reference, to_json};
use crate::control::{Progress, Stage};
use crate::error::{Result, bail, ensure, quoted};
use crate::metrics::Headline;
use crate::model::file;
use crate::spec::check_name;
use crate::store::{JobRow, NewVersion, Receipt, Selector, Shelf, VersionRow, Window, no_model};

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

/// Where a new version comes from.
pub enum Origin {
    /// It ends in the same step.
    Job(Box<JobRow>),
    Import(Option<Receipt>),
}

impl Service {
    /// Stores a new version, and returns its reference.
    pub async fn publish(self: &Arc<Self>, name: String, served: Arc<Served>, origin: Origin) -> Result<String> {
        self.run_uncancellable(|service| async move {
            let written = served.clone();
            let write = move |service: &Self| {
                let mut draft = service.store.folder.draft()?;
                file::write(&written.model, &mut draft).map(|()| draft)
            };
            let blob = service.store.blobs.keep(Shelf::Models, service.blocking(write).await?).await?;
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
                trials: card.search.len(),
                iteration: card.fit.iterations,
                cost: Some(card.fit.cost),
                gap: Some(card.fit.gap),
            };
            let new = NewVersion { name: &name, blob: &blob, summary: to_json(&outline) };
            let inserted = match &origin {
                Origin::Job(job) => service.store.complete_job(job, &new, &to_json(&progress)).await,
                Origin::Import(receipt) => service.store.insert_version(&new, receipt.as_ref()).await,
            };
            let version = service.store.blobs.discard_unless(Shelf::Models, &blob.id, inserted).await?;
            service.models.insert(blob.id, served);
            service.learn_of_change(&name).await;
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
        self.run_uncancellable(|service| async move {
            match version {
                Some(version) => service.store.set_alias(&name, &alias, version).await?,
                None => service.store.delete_alias(&name, &alias).await?,
            }
            service.learn_of_change(&name).await;
            Ok(())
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
        self.run_uncancellable(|service| async move {
            let files = service.store.delete_versions(&name, version).await?;
            service.learn_of_change(&name).await;
            files.iter().for_each(|file| service.models.remove(file));
            service.remove_files(Shelf::Models, files).await;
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
