//! Copies a whole store into an empty one: for a backup, to restore it, or to move to PostgreSQL and S3.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;

use futures_util::{StreamExt, stream};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use super::migrate::{FORMAT, format_of};
use super::{Blobs, Database, Location, Shelf, Store};
use crate::error::{Code, Result, ensure};

/// Each comes after those that it refers to.
const TABLES: [&str; 6] = ["datasets", "jobs", "models", "versions", "aliases", "receipts"];
const FILES_AT_ONCE: usize = 4;

/// The rows of each table.
type Snapshot = [Vec<AnyRow>; TABLES.len()];

pub struct Copied {
    pub datasets: usize,
    pub jobs: usize,
    pub versions: usize,
    pub bytes: u64,
}

fn in_folder(path: &Path) -> Location {
    Location { data_dir: path.to_owned(), ..Location::default() }
}

fn ensure_exists(location: &Location) -> Result<()> {
    let exists = location.database_url.is_some() || location.data_dir.join("linclass.db").exists();
    ensure!(exists, NotFound, "{} is not a data folder: it has no `linclass.db`", location.data_dir.display());
    Ok(())
}

/// Writes a new data folder. The source is only read, and may be in use.
pub async fn back_up(source: &Location, folder: &Path) -> Result<Copied> {
    ensure_exists(source)?;
    let target = Store::open_to_fill(&in_folder(folder)).await?;
    target.fill(&Store::connect(source, target.folder.clone()).await?).await
}

/// The folder is only read. It must not be in use, so that nothing is left behind in it.
pub async fn restore(folder: &Path, target: &Location) -> Result<Copied> {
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
    target.fill(&Store { db, blobs, folder: target.folder.clone() }).await
}

pub(super) async fn ensure_whole(db: &mut AnyConnection) -> Result<()> {
    let unfinished = sqlx::query("SELECT filling FROM folder WHERE filling = 1").fetch_optional(db).await?;
    ensure!(unfinished.is_none(), DamagedData, "the backup or restore that wrote this has not finished; run it again");
    Ok(())
}

impl Store {
    /// From here until it has been filled, nothing else will use it.
    async fn open_to_fill(location: &Location) -> Result<Self> {
        let store = Self::open_as_it_is(location).await?;
        let used = sqlx::query(
            "SELECT id FROM datasets UNION ALL SELECT id FROM jobs UNION ALL SELECT name FROM models LIMIT 1",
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
    async fn fill(&self, source: &Self) -> Result<Copied> {
        let (tables, bytes) = self.copy_files(source).await?;
        let mut change = self.db.pool.begin_with(self.db.dialect.begin_alone).await?;
        for (table, row) in
            TABLES.iter().zip(&tables).flat_map(|(table, rows)| rows.iter().map(move |row| (table, row)))
        {
            let places: Vec<_> = (1..=row.len()).map(|place| format!("${place}")).collect();
            let mut insert = sqlx::query(AssertSqlSafe(format!("INSERT INTO {table} VALUES ({})", places.join(", "))));
            // A column is text, or a whole number that is never null.
            for column in 0..row.len() {
                insert = match row.try_get::<Option<String>, _>(column) {
                    Ok(text) => insert.bind(text),
                    Err(_) => insert.bind(row.try_get::<i64, _>(column)?),
                };
            }
            insert.execute(&mut *change).await?;
        }
        sqlx::query("UPDATE folder SET filling = 0").execute(&mut *change).await?;
        change.commit().await?;
        self.close().await;
        source.close().await;
        let [datasets, jobs, _, versions, ..] = tables.map(|rows| rows.len());
        Ok(Copied { datasets, jobs, versions, bytes })
    }

    /// Returns a snapshot whose files have all been copied, and how many bytes that took.
    async fn copy_files(&self, source: &Self) -> Result<(Snapshot, u64)> {
        let (mut copied, mut failed) = (HashMap::new(), HashSet::new());
        loop {
            let tables = source.snapshot().await?;
            let [datasets, _, _, versions, ..] = &tables;
            let mut wanted = Vec::new();
            for (shelf, column, rows) in [(Shelf::Datasets, "id", datasets), (Shelf::Models, "file", versions)] {
                for row in rows {
                    wanted.push((shelf, row.try_get::<String, _>(column)?, row.try_get("checksum")?));
                }
            }
            wanted.retain(|(_, id, _)| !copied.contains_key(id));
            let copy = async |(shelf, id, checksum): (_, String, _)| {
                (self.blobs.copy_from(&source.blobs, shelf, &id, checksum).await, id)
            };
            let (mut copies, mut is_whole) = (stream::iter(wanted).map(copy).buffer_unordered(FILES_AT_ONCE), true);
            while let Some((outcome, id)) = copies.next().await {
                match outcome {
                    // If it has just been deleted, the next snapshot will not want it.
                    Err(error) if error.code == Code::DamagedData && failed.insert(id.clone()) => is_whole = false,
                    outcome => drop(copied.insert(id, outcome?)),
                }
            }
            if is_whole {
                return Ok((tables, copied.values().sum()));
            }
        }
    }

    /// Every table is as it was at the same moment.
    async fn snapshot(&self) -> Result<Snapshot> {
        let (mut moment, mut tables) =
            (self.db.pool.begin_with(self.db.dialect.begin_snapshot).await?, TABLES.map(|_| Vec::new()));
        ensure!(
            format_of(&mut moment).await? == FORMAT,
            UnknownFormatVersion,
            "the database is from an earlier release; start this one on it first, or stop the service and copy its folder"
        );
        ensure_whole(&mut moment).await?;
        for (table, rows) in TABLES.iter().zip(&mut tables) {
            *rows = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch_all(&mut *moment).await?;
        }
        moment.commit().await?;
        Ok(tables)
    }
}
