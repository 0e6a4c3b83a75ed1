//! Copies a whole store into an empty one: for a backup, to restore it, or to move to PostgreSQL and S3.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;

use futures_util::{StreamExt, stream};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use super::migrate::{FORMAT_VERSION, format_version};
use super::{BlobKind, Blobs, Database, Store, StoreOptions};
use crate::error::{Code, Result, ensure};

/// Each table comes after those that it refers to.
const TABLES: [&str; 11] = [
    "datasets",
    "jobs",
    "models",
    "versions",
    "aliases",
    "receipts",
    "dataset_parts",
    "imports",
    "traffic",
    "logs",
    "log_files",
];
const CONCURRENT_FILES: usize = 4;

/// The rows of each table.
type Snapshot = [Vec<AnyRow>; TABLES.len()];

pub struct CopySummary {
    pub datasets: usize,
    pub jobs: usize,
    pub versions: usize,
    pub bytes: u64,
}

fn in_folder(path: &Path) -> StoreOptions {
    StoreOptions { data_dir: path.to_owned(), ..StoreOptions::default() }
}

fn ensure_exists(options: &StoreOptions) -> Result<()> {
    let exists = options.database_url.is_some() || options.data_dir.join("linclass.db").exists();
    ensure!(exists, NotFound, "{} is not a data folder: it has no `linclass.db`", options.data_dir.display());
    Ok(())
}

/// Writes a new data folder. The source is only read, and may be in use.
pub async fn back_up(source: &StoreOptions, folder: &Path) -> Result<CopySummary> {
    ensure_exists(source)?;
    let target = Store::open_to_fill(&in_folder(folder)).await?;
    target.fill(&Store::connect(source, target.folder.clone()).await?).await
}

/// Fills a store from a data folder. The folder is only read. It must not be in use, so that nothing is left behind in it.
pub async fn restore(folder: &Path, target: &StoreOptions) -> Result<CopySummary> {
    ensure_exists(&in_folder(folder))?;
    let is_itself = target.storage_url.is_none() && target.data_dir.canonicalize().ok() == folder.canonicalize().ok();
    ensure!(!is_itself, Conflict, "say where to restore to: another --data-dir, or --database-url and --storage-url");
    let lock = File::open(folder.join("lock")).ok();
    let is_free = lock.as_ref().is_none_or(|lock| lock.try_lock_shared().is_ok());
    ensure!(is_free, Conflict, "{} is in use; stop the service first", folder.display());
    let target = Store::open_to_fill(target).await?;

    // The database may be of an earlier format, so a copy of it is migrated.
    let copy = tempfile::tempdir_in(&target.folder.scratch)?;
    for name in ["linclass.db", "linclass.db-wal"].into_iter().filter(|name| folder.join(name).exists()) {
        std::io::copy(&mut File::open(folder.join(name))?, &mut File::create(copy.path().join(name))?)?;
    }
    let db = Database::sqlite(&copy.path().join("linclass.db"), target.folder.clone()).await?;
    db.migrate(&mut *db.pool.acquire().await?).await?;
    let blobs = Blobs::new(folder, None, target.folder.scratch.clone());
    target.fill(&Store { db, blobs, sources: Default::default(), folder: target.folder.clone() }).await
}

pub(super) async fn ensure_copy_finished(db: &mut AnyConnection) -> Result<()> {
    let unfinished = sqlx::query("SELECT filling FROM folder WHERE filling = 1").fetch_optional(db).await?;
    ensure!(unfinished.is_none(), DamagedData, "the backup or restore that wrote this has not finished; run it again");
    Ok(())
}

async fn insert_row(db: &mut AnyConnection, table: &str, row: &AnyRow) -> Result<()> {
    let placeholders: Vec<_> = (1..=row.len()).map(|number| format!("${number}")).collect();
    let mut insert = sqlx::query(AssertSqlSafe(format!("INSERT INTO {table} VALUES ({})", placeholders.join(", "))));
    // A column is text, or a whole number that is never null.
    for column in 0..row.len() {
        insert = match row.try_get::<Option<String>, _>(column) {
            Ok(text) => insert.bind(text),
            Err(_) => insert.bind(row.try_get::<i64, _>(column)?),
        };
    }
    insert.execute(db).await?;
    Ok(())
}

impl Store {
    /// Opens an empty store, and marks it so that nothing else will use it until it has been filled.
    async fn open_to_fill(options: &StoreOptions) -> Result<Self> {
        let store = Self::open_unchecked(options).await?;
        let used = sqlx::query(
            "SELECT id FROM datasets UNION ALL SELECT id FROM jobs UNION ALL SELECT name FROM models
             UNION ALL SELECT id FROM imports LIMIT 1",
        );
        ensure!(
            used.fetch_optional(&store.db.pool).await?.is_none(),
            Conflict,
            "the destination already has datasets, jobs or models; it must be empty"
        );
        sqlx::query("UPDATE folder SET filling = 1").execute(&store.db.pool).await?;
        Ok(store)
    }

    /// The rows go in last and together, so a copy that breaks off can simply be run again.
    async fn fill(&self, source: &Self) -> Result<CopySummary> {
        let (tables, bytes) = self.copy_files(source).await?;
        let mut transaction = self.db.pool.begin_with(self.db.dialect.begin_exclusive).await?;
        for (table, rows) in TABLES.iter().zip(&tables) {
            for row in rows {
                insert_row(&mut transaction, table, row).await?;
            }
        }
        sqlx::query("UPDATE folder SET filling = 0").execute(&mut *transaction).await?;
        transaction.commit().await?;
        self.close().await;
        source.close().await;
        let [datasets, jobs, _, versions, ..] = tables.map(|rows| rows.len());
        Ok(CopySummary { datasets, jobs, versions, bytes })
    }

    /// Returns a snapshot whose files have all been copied, and how many bytes that took.
    async fn copy_files(&self, source: &Self) -> Result<(Snapshot, u64)> {
        let mut copied = HashMap::new();
        let mut failed = HashSet::new();
        loop {
            let tables = source.snapshot().await?;
            let [datasets, _, _, versions, .., log_files] = &tables;
            let mut wanted = Vec::new();
            let kinds = [
                (BlobKind::Dataset, "id", datasets),
                (BlobKind::Model, "file", versions),
                (BlobKind::Log, "id", log_files),
            ];
            for (kind, column, rows) in kinds {
                for row in rows {
                    wanted.push((kind, row.try_get::<String, _>(column)?, row.try_get("checksum")?));
                }
            }
            wanted.retain(|(_, id, _)| !copied.contains_key(id));
            let copy = async |(kind, id, checksum): (_, String, _)| {
                (self.blobs.copy_from(&source.blobs, kind, &id, checksum).await, id)
            };
            let mut copies = stream::iter(wanted).map(copy).buffer_unordered(CONCURRENT_FILES);
            let mut is_complete = true;
            while let Some((outcome, id)) = copies.next().await {
                match outcome {
                    // If it has just been deleted, the next snapshot will not want it.
                    Err(error) if error.code == Code::DamagedData && failed.insert(id.clone()) => is_complete = false,
                    outcome => drop(copied.insert(id, outcome?)),
                }
            }
            if is_complete {
                return Ok((tables, copied.values().sum()));
            }
        }
    }

    /// Reads every table as it was at the same moment.
    async fn snapshot(&self) -> Result<Snapshot> {
        let mut transaction = self.db.pool.begin_with(self.db.dialect.begin_snapshot).await?;
        ensure!(
            format_version(&mut transaction).await? == FORMAT_VERSION,
            UnknownFormatVersion,
            "the database is from an earlier release; start this one on it first, or stop the service and copy its folder"
        );
        ensure_copy_finished(&mut transaction).await?;
        let mut tables = Snapshot::default();
        for (table, rows) in TABLES.iter().zip(&mut tables) {
            *rows = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch_all(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(tables)
    }
}
