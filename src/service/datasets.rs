//! Uploading, loading and deleting datasets.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::admission::{Admission, Permit};
use super::idempotency::{self, Created, IdempotentRequest};
use super::input::{InputRows, LoadedRows, Upload};
use super::lifecycle::{Lifecycle, blocking};
use super::page::Page;
use super::spool::{Output, Spool};
use super::stored_json::{from_large, from_stored, to_large};
use super::table_cache::{self, MappedTable, TableCache};
use super::{cleanup, previews};
use crate::error::{Result, ensure};
use crate::formats::{Description, Parts, ingest};
use crate::memory;
use crate::store::{BlobKind, DataFolder, DatasetRow, IdempotencyKey, PageRequest, PendingFile, Store, now};
use crate::table::{Histogram, Table};

const MAX_NAME_BYTES: usize = 1000;

#[derive(Serialize, ToSchema)]
pub struct Dataset {
    pub id: String,
    pub name: Option<String>,
    pub created_at: String,
    /// As stored. A combined dataset does not count its parts'.
    pub bytes: i64,
    #[serde(flatten)]
    pub description: Description,
    #[serde(flatten)]
    pub origin: Origin,
}

/// How a combined dataset was made. Any other has neither field.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = DatasetOrigin)]
pub struct Origin {
    /// The uploaded or imported datasets that hold its rows, which cannot be deleted before it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<String>,
    /// The columns by which later rows replaced earlier ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
}

/// The two are stored as one JSON object.
#[derive(Serialize)]
struct StoredDescription<'a> {
    #[serde(flatten)]
    description: &'a Description,
    #[serde(flatten)]
    origin: &'a Origin,
}

impl Dataset {
    fn new(row: DatasetRow, description: Description, origin: Origin) -> Self {
        Self { id: row.id, name: row.name, created_at: row.created_at, bytes: row.bytes, description, origin }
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

/// A dataset whose file has been written, but that is not stored yet.
pub(super) struct StagedDataset {
    pub file: PendingFile,
    pub mapped: MappedTable,
    pub name: Option<String>,
    pub description: Description,
    pub origin: Origin,
    /// Holding this counts the file as an upload until it has been stored.
    pub permit: Arc<Permit>,
}

pub(super) fn check_name(name: Option<&str>) -> Result<()> {
    let is_valid = name.is_none_or(|name| name.len() <= MAX_NAME_BYTES && !name.contains('\0'));
    ensure!(is_valid, InvalidQuery, "`name` must be text of at most {MAX_NAME_BYTES} bytes");
    Ok(())
}

pub struct Datasets {
    pub(super) store: Arc<Store>,
    pub(super) admission: Arc<Admission>,
    lifecycle: Lifecycle,
    pub(super) tables: TableCache,
}

impl Datasets {
    pub(super) fn new(
        store: &Arc<Store>,
        admission: &Arc<Admission>,
        lifecycle: &Lifecycle,
        cache_bytes: u64,
    ) -> Arc<Self> {
        let tables = TableCache::new(store, cache_bytes);
        Arc::new(Self { store: store.clone(), admission: admission.clone(), lifecycle: lifecycle.clone(), tables })
    }

    pub async fn upload(self: &Arc<Self>, upload: Upload, request: Option<IdempotentRequest>) -> Result<Dataset> {
        let key = idempotency::fingerprint(request, None, &upload.files).await?;
        self.create_once(key, self.stage(upload, |_| Ok(()))).await
    }

    /// Stores what `stage` makes, unless a request with this key has made a dataset already.
    pub(super) async fn create_once(
        self: &Arc<Self>,
        key: Option<IdempotencyKey>,
        stage: impl Future<Output = Result<StagedDataset>>,
    ) -> Result<Dataset> {
        let (this, own_key) = (self.clone(), key.clone());
        let create = async {
            let staged = stage.await?;
            let change = async move {
                let (store, origin) = (&this.store, staged.origin.clone());
                let commit = |row, description| async move {
                    store.insert_dataset(&row, &origin.parts, own_key.as_ref()).await?;
                    Ok(Dataset::new(row, description, origin))
                };
                this.persist(staged, commit).await
            };
            self.lifecycle.run_uncancellable(change).await
        };
        match idempotency::create_once(&self.store, key, create).await? {
            Created::Now(dataset) => Ok(dataset),
            Created::Earlier(id) => self.get(&id).await,
        }
    }

    /// Reads an upload into the stored form, in a temporary file. `observe` is told how many rows have been read.
    pub(super) async fn stage(
        &self,
        Upload { files, name, options, absent, limits, permit }: Upload,
        observe: impl FnMut(usize) -> Result<()> + Send + 'static,
    ) -> Result<StagedDataset> {
        let write = move |folder: &DataFolder| {
            ingest(&Parts::open(files, &options, absent, &limits)?, || folder.new_file(), observe)
        };
        self.stage_with(name, permit, write).await
    }

    /// Stages the file that `write` makes, off the async threads.
    pub(super) async fn stage_with(
        &self,
        name: Option<String>,
        permit: Arc<Permit>,
        write: impl FnOnce(&DataFolder) -> Result<(Description, PendingFile)> + Send + 'static,
    ) -> Result<StagedDataset> {
        check_name(name.as_deref())?;
        let folder = self.store.folder.clone();
        let own_permit = permit.clone();
        let (description, bytes, file) = blocking(move || {
            // The work goes on if the client hangs up, and counts as an upload until it ends.
            let _permit = own_permit;
            let (description, mut file) = write(&folder)?;
            Ok((description, file.map()?, file))
        })
        .await?;
        let mapped = table_cache::open(bytes, memory::cloned(&description.columns), None).await?;
        Ok(StagedDataset { file, mapped, name, description, origin: Origin::default(), permit })
    }

    /// Makes the file durable, and has `commit` store its row.
    pub(super) async fn persist<T, F: Future<Output = Result<T>>>(
        &self,
        staged: StagedDataset,
        commit: impl FnOnce(DatasetRow, Description) -> F,
    ) -> Result<T> {
        let StagedDataset { file, mapped, name, description, origin, permit: _permit } = staged;
        let stored = to_large(&StoredDescription { description: &description, origin: &origin });
        let blob = self.store.blobs.insert(BlobKind::Dataset, file).await?;
        let row = DatasetRow {
            id: blob.id.clone(),
            name,
            created_at: now(),
            rows: description.rows as i64,
            columns: description.columns.len() as i64,
            bytes: blob.bytes,
            checksum: blob.checksum,
            description: stored,
        };
        let committed = commit(row, description).await;
        let committed = self.store.blobs.remove_if_refused(BlobKind::Dataset, &blob.id, committed).await?;
        self.tables.insert(blob.id, mapped);
        Ok(committed)
    }

    pub async fn get(&self, id: &str) -> Result<Dataset> {
        let row = self.store.dataset(id).await?;
        let (description, origin) = (from_large(&row.description)?, from_stored(&row.description)?);
        Ok(Dataset::new(row, description, origin))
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
    pub async fn preview(&self, id: &str, page: PageRequest, spool: &Spool) -> Result<Output> {
        let start = previews::offset(&page, "rows")?;
        let table = self.table(id).await?;
        spool.write_json(move || Ok(previews::rows(table, start, page.limit))).await
    }

    /// Describes a page of columns. The cursor is the number of columns that have been seen.
    pub async fn histograms(&self, id: &str, page: PageRequest) -> Result<Page<Histogram>> {
        let start = previews::offset(&page, "columns")?;
        let table = self.table(id).await?;
        blocking(move || Ok(previews::histograms(&table, start, page.limit))).await
    }

    pub(super) async fn table(&self, id: &str) -> Result<Arc<Table>> {
        Ok(self.tables.get(id).await?.table)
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
}
