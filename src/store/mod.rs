//! What outlives the process: a database, SQLite or PostgreSQL, and the files that it refers to, in a folder or in S3.
//! A file is made durable before the row that names it is committed, and removed after that row is gone.

mod blobs;
mod bucket;
mod copy;
mod database;
mod datasets;
mod draft;
mod folder;
mod jobs;
mod migrate;
mod models;
mod notices;
mod queue;
mod receipts;
mod sweep;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use self::blobs::{Blob, Blobs, Shelf};
use self::bucket::Bucket;
pub use self::copy::{Copied, back_up, restore};
use self::database::Database;
pub use self::datasets::DatasetRow;
pub use self::draft::Draft;
pub use self::folder::Folder;
pub use self::jobs::{JobRow, NewJob, Status};
pub use self::models::{Found, NewVersion, Selector, VersionRow, no_model};
pub use self::notices::{Listener, Notice};
pub use self::queue::{Backlog, Room};
pub use self::receipts::Receipt;
use crate::error::Result;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Storage")]
pub struct Location {
    /// The folder for the database, datasets and models, or with the next two for working files alone
    #[arg(long, env = "LINCLASS_DATA_DIR", default_value = "./linclass-data")]
    pub data_dir: PathBuf,
    /// PostgreSQL, as postgres://USER:PASSWORD@HOST/DATABASE [default: SQLite, in the data folder]
    #[arg(long, env = "LINCLASS_DATABASE_URL", hide_env_values = true)]
    pub database_url: Option<String>,
    /// Where datasets and models go, as s3://BUCKET/PREFIX, with the usual AWS_ variables [default: the data folder]
    #[arg(long, env = "LINCLASS_STORAGE_URL")]
    pub storage_url: Option<String>,
    /// Without AWS keys, ask the cloud's metadata service for credentials
    #[arg(long, env = "LINCLASS_AWS_METADATA", value_parser = clap::builder::BoolishValueParser::new())]
    pub aws_metadata: bool,
}

impl Location {
    /// Whether nothing that lasts is on this machine.
    pub fn is_for_replicas(&self) -> bool {
        self.database_url.is_some() && self.storage_url.is_some()
    }
}

pub struct Store {
    db: Database,
    pub blobs: Blobs,
    pub folder: Arc<Folder>,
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
    pub async fn open(location: &Location) -> Result<Self> {
        let store = Self::open_as_it_is(location).await?;
        copy::ensure_whole(&mut *store.db.pool.acquire().await?).await.map(|()| store)
    }

    async fn open_as_it_is(location: &Location) -> Result<Self> {
        let folder = match location.is_for_replicas() {
            true => Folder::open_any(&location.data_dir),
            false => Folder::open(&location.data_dir),
        };
        let folder = folder.map_err(|error| error.at(location.data_dir.display()))?;
        let store = Self::connect(location, Arc::new(folder)).await?;
        store.pair().await?;
        if !store.blobs.is_remote() {
            // Nobody else has the folder, so no file is still on its way to a row.
            store.sweep(Duration::ZERO).await?;
        }
        // On a full disk the service must still start.
        let _ = store.folder.fill_reserve();
        Ok(store)
    }

    /// Changes nothing. Working files go to `folder`, which need not be the location's.
    async fn connect(location: &Location, folder: Arc<Folder>) -> Result<Self> {
        let bucket = location.storage_url.as_deref().map(|url| Bucket::new(url, location.aws_metadata)).transpose()?;
        let db = match &location.database_url {
            Some(url) => Database::postgres(url).await?,
            None => Database::sqlite(&location.data_dir.join("linclass.db"), folder.clone()).await?,
        };
        Ok(Self { db, blobs: Blobs::new(&location.data_dir, bucket, folder.scratch.clone()), folder })
    }

    /// Whether other processes may be using the database.
    pub fn is_shared(&self) -> bool {
        self.db.shared_url().is_some()
    }

    pub async fn ping_database(&self) -> Result<()> {
        self.db.run(|| sqlx::query("SELECT version FROM format").fetch_all(&self.db.pool)).await.map(drop)
    }

    /// Whether both the database and the files answer promptly.
    pub async fn is_up(&self) -> bool {
        let pings = async { tokio::try_join!(self.ping_database(), self.blobs.ping()) };
        tokio::time::timeout(Duration::from_secs(3), pings).await.is_ok_and(|pings| pings.is_ok())
    }

    pub async fn close(&self) {
        self.db.pool.close().await;
    }
}

/// Unique, and sorted by when it was made.
pub fn new_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}

pub fn now() -> String {
    ago(Duration::ZERO)
}

fn ago(time: Duration) -> String {
    (chrono::Utc::now() - time).to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
