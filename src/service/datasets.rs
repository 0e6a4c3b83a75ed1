//! Uploading, reading and deleting datasets.

use std::sync::Arc;
use std::time::SystemTime;

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::cache::Weighed;
use super::{Page, Service, from_stored, to_json};
use crate::error::{Result, bail, ensure};
use crate::formats::{Description, ReadOptions, Reader, Source, ingest};
use crate::memory::MemoryBudget;
use crate::model::{cell_value, number_value};
use crate::store::{DatasetRow, Draft, Receipt, Shelf, Window, now};
use crate::table::{Cell, ColumnInfo, Histogram, Kind, Table, file, time, truth};

/// The bytes that a cell takes in a preview.
const SHOWN_CELL: usize = 200;

#[derive(Serialize, ToSchema)]
pub struct Dataset {
    pub id: String,
    pub name: Option<String>,
    pub created_at: String,
    /// As stored.
    pub bytes: i64,
    #[serde(flatten)]
    pub description: Description,
}

#[derive(Serialize, ToSchema)]
pub struct DatasetSummary {
    pub id: String,
    pub name: Option<String>,
    pub created_at: String,
    pub bytes: i64,
    pub rows: i64,
    pub column_count: i64,
}

pub struct Upload {
    pub source: Source,
    pub options: ReadOptions,
    pub name: Option<String>,
}

/// An upload that has been read but is not yet a dataset.
pub(super) struct Staged {
    draft: Draft,
    name: Option<String>,
    description: Description,
    /// It counts as an upload until it has been stored.
    _budget: MemoryBudget,
}

impl Staged {
    pub fn table(&mut self) -> Result<Arc<Table>> {
        file::read(self.draft.map()?, self.description.columns.clone()).map(Arc::new)
    }
}

/// A dataset that stays mapped, so that the next job on it needs no download and finds its pages in place.
#[derive(Clone)]
pub(super) struct Mapped {
    table: Arc<Table>,
    bytes: u64,
    /// Of its file, when that matched its checksum.
    modified: Option<SystemTime>,
}

impl Weighed for Mapped {
    fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Service {
    pub(super) fn stage(&self, Upload { source, options, name }: Upload) -> Result<Staged> {
        ensure!(
            name.as_ref().is_none_or(|name| name.len() <= 1000 && !name.contains('\0')),
            InvalidQuery,
            "`name` must be text of at most 1000 bytes"
        );
        let _budget = source.budget.clone();
        let (description, draft) =
            ingest(&Reader::open(source, &options, &self.limits, None)?, || self.store.folder.draft())?;
        Ok(Staged { draft, name, description, _budget })
    }

    /// Makes the file durable, and has `commit` store its row.
    pub(super) async fn keep<T, F: Future<Output = Result<T>>>(
        self: &Arc<Self>,
        mut staged: Staged,
        commit: impl FnOnce(DatasetRow, Description) -> F,
    ) -> Result<T> {
        let local_copy;
        (local_copy, staged) = match self.store.blobs.is_remote() {
            true => self.blocking(|_| Ok((Some(staged.table()?), staged))).await?,
            false => (None, staged),
        };
        let Staged { draft, name, description, _budget } = staged;
        let blob = self.store.blobs.keep(Shelf::Datasets, draft).await?;
        let row = DatasetRow {
            id: blob.id.clone(),
            name,
            created_at: now(),
            rows: description.rows as i64,
            columns: description.columns.len() as i64,
            bytes: blob.bytes,
            checksum: blob.checksum,
            description: to_json(&description),
        };
        let committed =
            self.store.blobs.discard_unless(Shelf::Datasets, &blob.id, commit(row, description).await).await?;
        if let Some(table) = local_copy {
            self.tables.insert(blob.id, Mapped { table, bytes: blob.bytes as u64, modified: None });
        }
        Ok(committed)
    }

    pub async fn upload(self: &Arc<Self>, upload: Upload, receipt: Option<Receipt>) -> Result<Dataset> {
        let staged = self.blocking(|service| service.stage(upload)).await?;
        self.run_uncancellable(|service| async move {
            let commit = |row, description| async {
                let (row, description) = (row, description);
                service.store.insert_dataset(&row, receipt.as_ref()).await?;
                Ok(Dataset { id: row.id, name: row.name, created_at: row.created_at, bytes: row.bytes, description })
            };
            service.keep(staged, commit).await
        })
        .await
    }

    pub async fn dataset(&self, id: &str) -> Result<Dataset> {
        let row = self.store.dataset(id).await?;
        Ok(Dataset {
            description: from_stored(&row.description)?,
            id: row.id,
            name: row.name,
            created_at: row.created_at,
            bytes: row.bytes,
        })
    }

    pub async fn datasets(&self, window: &Window) -> Result<Page<DatasetSummary>> {
        let summarise = |DatasetRow { id, name, created_at, rows, columns, bytes, .. }| DatasetSummary {
            id,
            name,
            created_at,
            bytes,
            rows,
            column_count: columns,
        };
        Ok(Page::new(self.store.datasets(window).await?.into_iter().map(summarise).collect(), window, |dataset| {
            dataset.id.clone()
        }))
    }

    pub async fn delete_dataset(self: &Arc<Self>, id: String) -> Result<()> {
        self.run_uncancellable(|service| async move {
            service.store.delete_dataset(&id).await?;
            service.tables.remove(&id);
            service.remove_files(Shelf::Datasets, vec![id]).await;
            Ok(())
        })
        .await
    }

    pub async fn table(self: &Arc<Self>, id: &str) -> Result<Arc<Table>> {
        // Another replica may have deleted it, or something else written to its file.
        self.store.ensure_dataset(id).await?;
        let modified = self.store.blobs.modified(Shelf::Datasets, id);
        match self.tables.get(id) {
            Some(mapped) if mapped.modified == modified => return Ok(mapped.table),
            Some(_) => self.tables.remove(id),
            None => {}
        }
        let load = async {
            let row = self.store.dataset(id).await?;
            let bytes = self.store.blobs.read(Shelf::Datasets, id, row.checksum).await?;
            let open = move |_: &Self| file::read(bytes, from_stored::<Description>(&row.description)?.columns);
            Ok(Mapped { table: Arc::new(self.blocking(open).await?), bytes: row.bytes as u64, modified })
        };
        Ok(self.tables.load(id, load).await?.table)
    }

    /// Rows as their columns' types read them. The cursor is the number of rows that have been seen.
    pub async fn preview(self: &Arc<Self>, id: &str, window: Window) -> Result<Page<Map<String, Value>>> {
        let start = seen(&window, "rows")?;
        let table = self.table(id).await?;
        self.blocking(move |service| {
            let width = |column: &ColumnInfo| if column.kind == Kind::Vector { column.width.unwrap_or(1) } else { 1 };
            let cells: usize = table.columns.iter().map(width).sum();
            // A page of very wide rows is shorter than was asked for.
            let end = table.rows().min(start + window.limit.min(1_000_000 / cells).max(1));
            let _memory = service.admission.reserve(SHOWN_CELL * cells * end.saturating_sub(start))?;
            let record = |row| {
                let (batch, place) = table.locate(row)?;
                Some(
                    table
                        .columns
                        .iter()
                        .zip(&batch.columns)
                        .map(|(info, column)| (info.name.clone(), typed_value(info, column.cell(place))))
                        .collect(),
                )
            };
            Ok(Page {
                items: (start..end).filter_map(record).collect(),
                next: (end < table.rows()).then(|| end.to_string()),
            })
        })
        .await
    }

    /// Those of the numbers, times and texts among a page of columns. The cursor is the number of columns that have been seen.
    pub async fn histograms(self: &Arc<Self>, id: &str, window: Window) -> Result<Page<Histogram>> {
        let (start, table) = (seen(&window, "columns")?, self.table(id).await?);
        self.blocking(move |_| {
            let end = table.columns.len().min(start + window.limit);
            Ok(Page {
                items: (start..end).into_par_iter().filter_map(|column| Histogram::of(&table, column)).collect(),
                next: (end < table.columns.len()).then(|| end.to_string()),
            })
        })
        .await
    }
}

fn seen(window: &Window, what: &str) -> Result<usize> {
    let Ok(count) = window.after.as_deref().map_or(Ok(0), str::parse::<u32>) else {
        bail!(InvalidQuery, "`after` must be a number of {what}")
    };
    Ok(count as usize)
}

fn typed_value(info: &ColumnInfo, cell: Cell) -> Value {
    match (info.kind, cell) {
        (_, Cell::Number(value, _)) if value.is_nan() => Value::Null,
        (Kind::Datetime, Cell::Number(seconds, _)) => time::spell(seconds).into(),
        (_, Cell::Number(value, spelling)) => number_value(value, spelling),
        (Kind::Boolean, Cell::Text(word)) => truth(word.trim()).into(),
        (_, Cell::Text(text)) => text.trim().into(),
        _ => cell_value(cell),
    }
}
