//! The datasets that stay mapped, so that the next job on one needs no download and finds its pages in memory.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::cache::{Cache, CacheUsage, Weigh};
use super::lifecycle::blocking;
use super::stored_json::from_large;
use crate::error::Result;
use crate::formats::Description;
use crate::memory;
use crate::spill::Spill;
use crate::store::{BlobKind, Store};
use crate::table::combine::{Manifest, ManifestPart};
use crate::table::{ColumnInfo, Table, file};

/// However small they are, no more datasets than this stay mapped.
const MAX_MAPPED_TABLES: f64 = 32.0;
/// What they hold in memory is at most the memory divided by this.
const MEMORY_DIVISOR: u64 = 16;
const CONCURRENT_PARTS: usize = 4;

#[derive(Clone)]
pub(super) struct MappedTable {
    pub table: Arc<Table>,
    /// The stored tables that it is made of, if it is a combined one.
    pub parts: Arc<[(ManifestPart, MappedTable)]>,
    /// The bytes of its file, and those that describe its columns and batches in memory.
    file_bytes: u64,
    memory_bytes: u64,
    /// The time that its file had when it matched its checksum.
    modified: Option<SystemTime>,
}

impl MappedTable {
    fn total(&self, bytes: fn(&Self) -> u64) -> u64 {
        bytes(self) + self.parts.iter().map(|(_, part)| bytes(part)).sum::<u64>()
    }
}

impl Weigh for MappedTable {
    fn bytes(&self) -> u64 {
        self.total(|table| table.file_bytes)
    }

    fn least_share(&self) -> f64 {
        let of_memory = self.total(|table| table.memory_bytes) as f64 / memory::share(MEMORY_DIVISOR) as f64;
        of_memory.max(1.0 / MAX_MAPPED_TABLES)
    }
}

pub(super) struct TableCache {
    store: Arc<Store>,
    /// The tables are cached by their ids.
    tables: Cache<MappedTable>,
}

impl TableCache {
    pub fn new(store: &Arc<Store>, bytes: u64) -> Self {
        Self { store: store.clone(), tables: Cache::new(bytes) }
    }

    pub async fn get(&self, id: &str) -> Result<MappedTable> {
        // Another replica may have deleted it.
        self.store.ensure_dataset(id).await?;
        let load = async {
            let (bytes, columns, modified) = self.read(id).await?;
            let file = bytes.clone();
            let Some(manifest) = blocking(move || Manifest::read(&file)).await? else {
                return open(bytes, columns, modified).await;
            };
            let ids: Vec<String> = manifest.parts.iter().map(|part| part.id.clone()).collect();
            let parts = stream::iter(ids).map(|id| self.get_part(id)).buffered(CONCURRENT_PARTS).try_collect().await?;
            self.assemble(manifest, parts, columns).await.map(|mapped| MappedTable { modified, ..mapped })
        };
        self.get_or_load(id, load).await
    }

    async fn get_part(&self, id: String) -> Result<MappedTable> {
        let load = async {
            let (bytes, columns, modified) = self.read(&id).await?;
            open(bytes, columns, modified).await
        };
        self.get_or_load(&id, load).await
    }

    async fn get_or_load(&self, id: &str, load: impl Future<Output = Result<MappedTable>>) -> Result<MappedTable> {
        match self.tables.get(id) {
            Some(mapped) if self.is_unchanged(id, &mapped) => return Ok(mapped),
            Some(_) => self.tables.remove(id),
            None => {}
        }
        self.tables.get_or_load(id, load).await
    }

    /// Whether nothing else has written to its files.
    fn is_unchanged(&self, id: &str, mapped: &MappedTable) -> bool {
        mapped.modified == self.store.blobs.modified(BlobKind::Dataset, id)
            && mapped.parts.iter().all(|(part, own)| self.is_unchanged(&part.id, own))
    }

    async fn read(&self, id: &str) -> Result<(Bytes, Vec<ColumnInfo>, Option<SystemTime>)> {
        let modified = self.store.blobs.modified(BlobKind::Dataset, id);
        let row = self.store.dataset(id).await?;
        let bytes = self.store.blobs.read(BlobKind::Dataset, id, row.checksum).await?;
        let description: Description = blocking(move || from_large(&row.description)).await?;
        Ok((bytes, description.columns, modified))
    }

    /// The combined table of a manifest's `parts`.
    pub async fn assemble(
        &self,
        manifest: Manifest,
        parts: Vec<MappedTable>,
        columns: Vec<ColumnInfo>,
    ) -> Result<MappedTable> {
        let spill = Spill::to_folder(self.store.folder.scratch.clone());
        blocking(move || {
            let tables: Vec<Arc<Table>> = parts.iter().map(|part| part.table.clone()).collect();
            let (table, memory_bytes) =
                memory::measure(|| manifest.assemble(&tables, memory::cloned(&columns), &spill))?;
            let parts = manifest.parts.into_iter().zip(parts).collect();
            Ok(MappedTable { table: Arc::new(table), parts, file_bytes: 0, memory_bytes, modified: None })
        })
        .await
    }

    /// Keeps a table that has just been stored, so that it need not be read and checked again.
    pub fn insert(&self, id: String, mapped: MappedTable) {
        let modified = self.store.blobs.modified(BlobKind::Dataset, &id);
        self.tables.insert(id, MappedTable { modified, ..mapped });
    }

    pub fn remove(&self, id: &str) {
        self.tables.remove(id);
    }

    /// Unmaps the datasets that other replicas have deleted.
    pub async fn evict_deleted(&self) -> Result<()> {
        self.store.deleted_datasets(&self.tables.keys()).await?.iter().for_each(|id| self.tables.remove(id));
        Ok(())
    }

    pub fn usage(&self) -> CacheUsage {
        self.tables.usage()
    }
}

/// Maps the file of a table that is not a combined one.
pub(super) async fn open(bytes: Bytes, columns: Vec<ColumnInfo>, modified: Option<SystemTime>) -> Result<MappedTable> {
    let file_bytes = bytes.len() as u64;
    // Copying the descriptions has them measured too.
    let read = move || memory::measure(|| file::read(bytes.clone(), memory::cloned(&columns)));
    let (table, memory_bytes) = blocking(read).await?;
    Ok(MappedTable { table: Arc::new(table), parts: [].into(), file_bytes, memory_bytes, modified })
}
