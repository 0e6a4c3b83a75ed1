//! What outlives the process: a SQLite database, and a folder of files that it refers to.
//! A file is made durable before the row that names it is committed, and removed after that row is gone.

mod blobs;
mod datasets;
mod jobs;
mod models;

use std::path::Path;

use sqlx::AnyPool;
use sqlx::any::AnyPoolOptions;

pub use self::blobs::{Blob, Blobs, Draft, Shelf};
pub use self::datasets::DatasetRow;
pub use self::jobs::{JobRow, NewJob, Status};
pub use self::models::{NewVersion, Selector, VersionRow, no_model};
use crate::error::{Code, Error, Result, ensure};

/// Each runs once, in order. Their number is the database's format version.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];

pub struct Store {
    db: AnyPool,
    pub blobs: Blobs,
}

/// Which part of a list is wanted.
pub struct Window {
    /// The key of the last item that has been seen.
    pub after: Option<String>,
    pub limit: usize,
}

impl Window {
    /// Lists of ids run from the newest down, and `~` sorts after every id.
    fn before_id(&self) -> &str {
        self.after.as_deref().unwrap_or("~")
    }

    /// One more than is wanted, to tell whether there is a next page.
    fn fetched(&self) -> i64 {
        self.limit as i64 + 1
    }
}

impl Store {
    pub async fn open(folder: &Path) -> Result<Self> {
        let blobs = Blobs::open(folder)?;
        sqlx::any::install_default_drivers();
        let path = std::path::absolute(folder.join("linclass.db"))?;
        let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02X}")).collect();
        // SQLite has one writer anyway, and with one connection nobody sleeps on its lock.
        let options =
            AnyPoolOptions::new().max_connections(1).test_before_acquire(false).idle_timeout(None).max_lifetime(None);
        let options = options.after_connect(|connection, _| {
            Box::pin(async move {
                sqlx::raw_sql("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
                    .execute(connection)
                    .await
                    .map(drop)
            })
        });
        let store = Self { db: options.connect(&format!("sqlite:{escaped}?mode=rwc")).await?, blobs };
        store.migrate().await?;
        store.sweep().await?;
        Ok(store)
    }

    async fn migrate(&self) -> Result<()> {
        let mut change = self.db.begin().await?;
        sqlx::query("CREATE TABLE IF NOT EXISTS format (version BIGINT NOT NULL)").execute(&mut *change).await?;
        let found: i64 =
            sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM format").fetch_one(&mut *change).await?;
        let known = MIGRATIONS.len() as i64;
        ensure!(
            found <= known,
            UnknownFormatVersion,
            "the database has format version {found}, and this linclass reads up to {known}; upgrade linclass"
        );
        for (version, migration) in (1..).zip(MIGRATIONS).filter(|&(version, _): &(i64, _)| version > found) {
            sqlx::raw_sql(migration).execute(&mut *change).await?;
            sqlx::query("INSERT INTO format VALUES ($1)").bind(version).execute(&mut *change).await?;
        }
        Ok(change.commit().await?)
    }

    /// Removes the files that a crash left with no row.
    async fn sweep(&self) -> Result<()> {
        let is_new: bool = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM folder").fetch_one(&self.db).await? == 0;
        for (shelf, query) in
            [(Shelf::Datasets, "SELECT id FROM datasets"), (Shelf::Models, "SELECT file FROM versions")]
        {
            let known: hashbrown::HashSet<String> =
                sqlx::query_scalar(query).fetch_all(&self.db).await?.into_iter().collect();
            for orphan in self.blobs.list(shelf)?.iter().filter(|id| !known.contains(*id)) {
                ensure!(
                    !is_new,
                    DamagedData,
                    "the folder has datasets or models, but `linclass.db` is missing or empty; restore it, or use another folder"
                );
                self.blobs.remove(shelf, orphan);
            }
        }
        if is_new {
            sqlx::query("INSERT INTO folder VALUES ($1)").bind(now()).execute(&self.db).await?;
        }
        Ok(())
    }

    pub async fn ping(&self) -> Result<()> {
        Ok(sqlx::query("SELECT version FROM format").fetch_one(&self.db).await.map(drop)?)
    }

    pub async fn close(&self) {
        self.db.close().await;
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        const SQLITE_FULL: &str = "13";
        match error.as_database_error().and_then(|error| error.code()).as_deref() {
            Some(SQLITE_FULL) => std::io::Error::from(std::io::ErrorKind::StorageFull).into(),
            _ => Code::Internal.because(format!("the database failed: {error}")),
        }
    }
}

/// Unique, and sorted by when it was made.
pub fn new_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}

pub fn now() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
