//! Combining datasets. The new one stores only a manifest, which names the datasets that hold its rows.

use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashMap;
use indexmap::IndexSet;
use serde::Deserialize;
use utoipa::ToSchema;

use super::datasets::{Dataset, Datasets, Origin, StagedDataset, check_name};
use super::idempotency::{self, IdempotentRequest};
use super::lifecycle::blocking;
use super::table_cache::MappedTable;
use crate::error::{Code, Error, Result, ensure, quoted};
use crate::formats::{Absent, Description};
use crate::limits::within;
use crate::spec::from_json;
use crate::table::combine::{Combined, ManifestPart, Member, combine};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CombineRequest {
    /// The ids of the datasets, in order.
    #[schema(min_items = 1)]
    parts: Vec<String>,
    /// A column, or several. Of the rows that are the same in those, only the last is kept.
    #[schema(inline)]
    key: Option<KeyColumns>,
    name: Option<String>,
    /// Whether a column that only some parts have is an error (the default), or is missing in the others.
    #[schema(inline)]
    absent: Option<Absent>,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a column or a list of columns")]
enum KeyColumns {
    One(String),
    Several(Vec<String>),
}

impl Datasets {
    /// `json` is a [`CombineRequest`].
    pub async fn combine(self: &Arc<Self>, json: Bytes, request: Option<IdempotentRequest>) -> Result<Dataset> {
        let wanted: CombineRequest = from_json(&json, Code::InvalidQuery)?;
        let key = idempotency::fingerprint(request, Some(json), &[]).await?;
        self.create_once(key, self.stage_combination(wanted)).await
    }

    async fn stage_combination(
        &self,
        CombineRequest { parts, key, name, absent }: CombineRequest,
    ) -> Result<StagedDataset> {
        check_name(name.as_deref())?;
        ensure!(!parts.is_empty(), InvalidQuery, "`parts` must name at least one dataset");
        within!(self.admission.limits, max_parts, parts.len(), "parts");
        let key = match key {
            None => Vec::new(),
            Some(KeyColumns::One(column)) => vec![column],
            Some(KeyColumns::Several(columns)) => columns,
        };
        let permit = self.admission.upload_permit()?;

        let mut members = Vec::new();
        let mut stored = HashMap::<String, MappedTable>::new();
        let mut dialect = None;
        for id in &parts {
            let (member, mapped, dataset) = self.member(id, absent.unwrap_or_default()).await.map_err(in_parts)?;
            for ((part, _), own) in member.parts.iter().zip(mapped) {
                let is_new = stored.insert(part.id.clone(), own).is_none();
                ensure!(is_new || !key.is_empty(), InvalidQuery, "`parts` has the rows of dataset {} twice", part.id);
            }
            members.push(member);
            dialect = dialect.or(Some(dataset.description.dialect));
        }
        within!(self.admission.limits, max_parts, stored.len(), "parts");

        let (folder, own_key) = (self.store.folder.clone(), key.clone());
        let (Combined { manifest, rows, columns, warnings }, file) = blocking(move || {
            let combined = combine(members, &own_key)?;
            let mut file = folder.new_file()?;
            serde_json::to_writer(&mut file, &combined.manifest).map_err(std::io::Error::from)?;
            Ok((combined, file))
        })
        .await?;
        within!(self.admission.limits, max_columns, columns.len(), "columns");
        let ids: IndexSet<String> = manifest.parts.iter().map(|part| part.id.clone()).collect();
        let tables = manifest.parts.iter().map(|part| stored[&part.id].clone()).collect();
        let mapped = self.tables.assemble(manifest, tables, columns.clone()).await?;
        let description = Description::new(rows, columns, dialect.expect("there is a part"), warnings);
        Ok(StagedDataset {
            file,
            mapped,
            name,
            description,
            origin: Origin { parts: ids.into_iter().collect(), key },
            permit,
        })
    }

    /// A dataset as it goes into a combination, with the mapping of each stored table that it is made of.
    async fn member(&self, id: &str, absent: Absent) -> Result<(Member, Vec<MappedTable>, Dataset)> {
        let dataset = self.get(id).await?;
        let mapped = self.tables.get(id).await?;
        let parts = match &mapped.parts[..] {
            [] => vec![(ManifestPart::whole(id.to_owned(), &mapped.table), mapped.clone())],
            parts => parts.to_vec(),
        };
        let member = Member {
            name: dataset
                .name
                .as_ref()
                .map_or_else(|| format!("part {id}"), |name| format!("part {id} ({})", quoted(name))),
            rows: dataset.description.rows,
            columns: mapped.table.columns.clone(),
            may_lack_columns: absent.allows(dataset.description.dialect.format),
            parts: parts.iter().map(|(part, own)| (part.clone(), own.table.clone())).collect(),
        };
        Ok((member, parts.into_iter().map(|(_, own)| own).collect(), dataset))
    }
}

/// An id that leads nowhere is a fault of the request, and not an unknown route.
fn in_parts(error: Error) -> Error {
    if error.code == Code::NotFound { Code::InvalidQuery.because(format!("`parts`: {error}")) } else { error }
}
