//! Uploading, loading and deleting datasets.

use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::admission::Admission;
use super::cache::{Cache, CacheUsage, Weigh};
use super::idempotency::{self, Created, IdempotentRequest};
use super::input::{InputFile, InputRows, LoadedRows};
use super::lifecycle::{Lifecycle, blocking};
use super::page::Page;
use super::stored_json::{from_stored, to_json};
use super::{cleanup, previews};
use crate::error::{Result, ensure};
use crate::formats::{Description, Reader, ingest};
use crate::memory::MemoryBudget;
use crate::store::{BlobKind, DatasetRow, IdempotencyKey, PageRequest, PendingFile, Store, now};
use crate::table::{Histogram, Table, file};

/// However small they are, no more datasets than this stay mapped.
const MAX_MAPPED_TABLES: u64 = 32;
const MAX_NAME_BYTES: usize = 1000;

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

impl Dataset {
    fn new(row: DatasetRow, description: Description) -> Self {
        Self { id: row.id, name: row.name, created_at: row.created_at, bytes: row.bytes, description }
    }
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

impl From<DatasetRow> for DatasetSummary {
    fn from(DatasetRow { id, name, created_at, rows, columns, bytes, .. }: DatasetRow) -> Self {
        Self { id, name, created_at, bytes, rows, column_count: columns }
    }
}

/// An upload that has been read but is not yet a dataset.
pub(super) struct StagedDataset {
    file: PendingFile,
    name: Option<String>,
    description: Description,
    /// Holding this counts the file as an upload until it has been stored.
    budget: MemoryBudget,
}

impl StagedDataset {
    /// Maps the staged file as a table.
    pub async fn with_table(mut self) -> Result<(Self, Arc<Table>)> {
        blocking(move || {
            let table = file::read(self.file.map()?, self.description.columns.clone())?;
            Ok((self, Arc::new(table)))
        })
        .await
    }
}

/// A dataset that stays mapped, so that the next job on it needs no download and finds its pages in memory.
#[derive(Clone)]
struct MappedTable {
    table: Arc<Table>,
    bytes: u64,
    /// The time that its file had when it matched its checksum.
    modified: Option<SystemTime>,
}

impl Weigh for MappedTable {
    fn bytes(&self) -> u64 {
        self.bytes
    }
}

pub struct Datasets {
    store: Arc<Store>,
    admission: Arc<Admission>,
    lifecycle: Lifecycle,
    /// The tables are cached by their ids.
    tables: Cache<MappedTable>,
}

impl Datasets {
    pub(super) fn new(
        store: &Arc<Store>,
        admission: &Arc<Admission>,
        lifecycle: &Lifecycle,
        cache_bytes: u64,
    ) -> Arc<Self> {
        let tables = Cache::new(cache_bytes, MAX_MAPPED_TABLES);
        Arc::new(Self { store: store.clone(), admission: admission.clone(), lifecycle: lifecycle.clone(), tables })
    }

    pub async fn upload(self: &Arc<Self>, file: InputFile, request: Option<IdempotentRequest>) -> Result<Dataset> {
        let key = idempotency::fingerprint(request, None, Some(&file.source)).await?;
        match idempotency::create_once(&self.store, key.clone(), self.create(file, key)).await? {
            Created::Now(dataset) => Ok(dataset),
            Created::Earlier(id) => self.get(&id).await,
        }
    }

    async fn create(self: &Arc<Self>, file: InputFile, key: Option<IdempotencyKey>) -> Result<Dataset> {
        let staged = self.stage(file).await?;
        let this = self.clone();
        let change = async move {
            let store = &this.store;
            let commit = |row, description| async move {
                store.insert_dataset(&row, key.as_ref()).await?;
                Ok(Dataset::new(row, description))
            };
            this.persist(staged, commit).await
        };
        self.lifecycle.run_uncancellable(change).await
    }

    /// Reads an upload into the stored form, in a temporary file.
    pub(super) async fn stage(&self, InputFile { source, name, options, limits }: InputFile) -> Result<StagedDataset> {
        ensure!(
            name.as_ref().is_none_or(|name| name.len() <= MAX_NAME_BYTES && !name.contains('\0')),
            InvalidQuery,
            "`name` must be text of at most {MAX_NAME_BYTES} bytes"
        );
        let folder = self.store.folder.clone();
        blocking(move || {
            let budget = source.budget.clone();
            let (description, file) = ingest(&Reader::open(source, &options, &limits, None)?, || folder.new_file())?;
            Ok(StagedDataset { file, name, description, budget })
        })
        .await
    }

    /// Makes the file durable, and has `commit` store its row.
    pub(super) async fn persist<T, F: Future<Output = Result<T>>>(
        &self,
        staged: StagedDataset,
        commit: impl FnOnce(DatasetRow, Description) -> F,
    ) -> Result<T> {
        // A file that goes to the bucket stays mapped here too, so that it need not be downloaded again.
        let (staged, local_copy) = match self.store.blobs.is_remote() {
            true => staged.with_table().await.map(|(staged, table)| (staged, Some(table)))?,
            false => (staged, None),
        };
        let StagedDataset { file, name, description, budget: _budget } = staged;
        let blob = self.store.blobs.insert(BlobKind::Dataset, file).await?;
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
        let committed = commit(row, description).await;
        let committed = self.store.blobs.remove_if_refused(BlobKind::Dataset, &blob.id, committed).await?;
        if let Some(table) = local_copy {
            self.tables.insert(blob.id, MappedTable { table, bytes: blob.bytes as u64, modified: None });
        }
        Ok(committed)
    }

    pub async fn get(&self, id: &str) -> Result<Dataset> {
        let row = self.store.dataset(id).await?;
        let description = from_stored(&row.description)?;
        Ok(Dataset::new(row, description))
    }

    pub async fn list(&self, page: &PageRequest) -> Result<Page<DatasetSummary>> {
        let summaries = self.store.datasets(page).await?.into_iter().map(DatasetSummary::from).collect();
        Ok(Page::new(summaries, page, |dataset| dataset.id.clone()))
    }

    pub async fn delete(self: &Arc<Self>, id: String) -> Result<()> {
        let this = self.clone();
        let change = async move {
            this.store.delete_dataset(&id).await?;
            this.tables.remove(&id);
            cleanup::remove_files(&this.store, &this.lifecycle, BlobKind::Dataset, vec![id]).await;
            Ok(())
        };
        self.lifecycle.run_uncancellable(change).await
    }

    /// Shows rows as their columns' types read them. The cursor is the number of rows that have been seen.
    pub async fn preview(&self, id: &str, page: PageRequest) -> Result<Page<Map<String, Value>>> {
        let start = previews::offset(&page, "rows")?;
        let table = self.table(id).await?;
        let budget = self.admission.permit().budget();
        blocking(move || previews::rows(&table, start, page.limit, &budget)).await
    }

    /// Describes a page of columns. The cursor is the number of columns that have been seen.
    pub async fn histograms(&self, id: &str, page: PageRequest) -> Result<Page<Histogram>> {
        let start = previews::offset(&page, "columns")?;
        let table = self.table(id).await?;
        blocking(move || Ok(previews::histograms(&table, start, page.limit))).await
    }

    pub(super) async fn table(&self, id: &str) -> Result<Arc<Table>> {
        // Another replica may have deleted it, or something else may have written to its file.
        self.store.ensure_dataset(id).await?;
        let modified = self.store.blobs.modified(BlobKind::Dataset, id);
        match self.tables.get(id) {
            Some(mapped) if mapped.modified == modified => return Ok(mapped.table),
            Some(_) => self.tables.remove(id),
            None => {}
        }
        let load = async {
            let row = self.store.dataset(id).await?;
            let bytes = self.store.blobs.read(BlobKind::Dataset, id, row.checksum).await?;
            let open = move || file::read(bytes, from_stored::<Description>(&row.description)?.columns);
            Ok(MappedTable { table: Arc::new(blocking(open).await?), bytes: row.bytes as u64, modified })
        };
        Ok(self.tables.get_or_load(id, load).await?.table)
    }

    pub(super) async fn load_rows(&self, rows: InputRows) -> Result<LoadedRows> {
        match rows {
            InputRows::File(file) => Ok(LoadedRows::File(file)),
            // The box keeps this large future out of every request's own.
            InputRows::Dataset(id) => {
                let table = Box::pin(self.table(&id)).await?;
                Ok(LoadedRows::Dataset { id, table })
            }
        }
    }

    /// Unmaps the datasets that other replicas have deleted.
    pub(super) async fn evict_deleted(&self) -> Result<()> {
        for id in self.store.deleted_datasets(&self.tables.keys()).await? {
            self.tables.remove(&id);
        }
        Ok(())
    }

    pub(super) fn cache_usage(&self) -> CacheUsage {
        self.tables.usage()
    }
}
