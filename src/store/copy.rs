//! Copies a whole store into an empty one: for a backup, to restore it, or to move to PostgreSQL and S3.

use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::migrate::{FORMAT, format_of};
use super::{Location, Shelf, Store};
use crate::error::{Result, ensure};

/// Each comes after those that it refers to.
const TABLES: [&str; 6] = ["datasets", "jobs", "models", "versions", "aliases", "receipts"];
const FILES_AT_ONCE: usize = 4;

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
    let target = Store::open(&in_folder(folder)).await?;
    target.fill(&Store::connect(source, target.folder.clone()).await?).await
}

/// The folder must not be in use, so that nothing is left behind in it.
pub async fn restore(folder: &Path, target: &Location) -> Result<Copied> {
    ensure_exists(&in_folder(folder))?;
    let is_itself = target.storage_url.is_none() && target.data_dir.canonicalize().ok() == folder.canonicalize().ok();
    ensure!(!is_itself, Conflict, "say where to restore to: another --data-dir, or --database-url and --storage-url");
    let source = Store::open(&in_folder(folder)).await?;
    Store::open(target).await?.fill(&source).await
}

impl Store {
    /// The rows go in last and together, so a copy that breaks off can simply be run again.
    async fn fill(&self, source: &Self) -> Result<Copied> {
        let used = sqlx::query(
            "SELECT id FROM datasets UNION ALL SELECT id FROM jobs UNION ALL SELECT name FROM models LIMIT 1",
        );
        ensure!(
            used.fetch_optional(&self.db.pool).await?.is_none(),
            Conflict,
            "the destination already has datasets, jobs or models; it must be empty"
        );
        let tables = source.snapshot().await?;
        let [datasets, jobs, _, versions, ..] = &tables;
        let files = [(Shelf::Datasets, "id", datasets), (Shelf::Models, "file", versions)]
            .into_iter()
            .flat_map(|(shelf, column, rows)| rows.iter().map(move |row| (shelf, column, row)));
        let copies = stream::iter(files).map(async |(shelf, column, row)| {
            self.blobs.copy_from(&source.blobs, shelf, row.try_get(column)?, row.try_get("checksum")?).await
        });
        let sizes: Vec<u64> = copies.buffer_unordered(FILES_AT_ONCE).try_collect().await?;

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
        change.commit().await?;
        self.close().await;
        source.close().await;
        Ok(Copied { datasets: datasets.len(), jobs: jobs.len(), versions: versions.len(), bytes: sizes.iter().sum() })
    }

    /// The rows of every table, as they were at one moment.
    async fn snapshot(&self) -> Result<[Vec<AnyRow>; TABLES.len()]> {
        let (mut moment, mut tables) =
            (self.db.pool.begin_with(self.db.dialect.begin_snapshot).await?, TABLES.map(|_| Vec::new()));
        ensure!(
            format_of(&mut moment).await? == FORMAT,
            UnknownFormatVersion,
            "the database is from an earlier release; start this one on it first, or stop the service and copy its folder"
        );
        for (table, rows) in TABLES.iter().zip(&mut tables) {
            *rows = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch_all(&mut *moment).await?;
        }
        moment.commit().await?;
        Ok(tables)
    }
}
