//! What outlives the process: a database, SQLite or PostgreSQL, and the files that it refers to, in a folder or in S3.
//! A file is made durable before the row that names it is committed, and removed after that row is gone.

mod backup;
mod blobs;
mod bucket;
mod database;
mod datasets;
mod folder;
mod idempotency;
mod imports;
mod jobs;
mod layout;
mod logs;
mod migrate;
mod models;
mod notifications;
mod orphans;
mod ownership;
mod pending_file;
mod postgres_url;
mod queue;
mod sources;
mod traffic;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use self::backup::{CopySummary, back_up, restore};
pub use self::blobs::{Blob, Blobs};
use self::bucket::Bucket;
use self::database::Database;
pub use self::datasets::DatasetRow;
pub use self::folder::DataFolder;
pub use self::idempotency::IdempotencyKey;
pub use self::imports::ImportRow;
pub use self::jobs::{JobRow, NewJob, Status};
pub use self::layout::BlobKind;
pub use self::logs::{LogContent, LogFile, LogRow, log_not_found};
pub use self::models::{AliasRow, DeletedFiles, NewVersion, ResolvedVersion, Selector, VersionRow, model_not_found};
pub use self::notifications::{Listener, Notification};
pub use self::pending_file::PendingFile;
pub use self::queue::{Backlog, Vacancy};
use self::sources::Sources;
pub use self::sources::{SourceFile, SourceFolder};
pub use self::traffic::TrafficKey;
use crate::error::Result;

/// A store that takes longer than this to answer a ping counts as being down.
const PING_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Storage")]
pub struct StoreOptions {
    /// The folder for the database, datasets and models, or with the next two for working files alone
    #[arg(long, env = "LINCLASS_DATA_DIR", default_value = "./linclass-data")]
    pub data_dir: PathBuf,
    /// PostgreSQL, as postgres://USER:PASSWORD@HOST/DATABASE [default: SQLite, in the data folder]
    #[arg(long, env = "LINCLASS_DATABASE_URL", hide_env_values = true)]
    pub database_url: Option<String>,
    /// Where datasets and models go, as s3://BUCKET/PREFIX, with the usual AWS_ variables [default: the data folder]
    #[arg(long, env = "LINCLASS_STORAGE_URL")]
    pub storage_url: Option<String>,
    /// A prefix that datasets may be imported from, as s3://BUCKET/PREFIX. It may be given several times [default: none]
    #[arg(long, env = "LINCLASS_SOURCE_URL", value_delimiter = ',')]
    pub source_url: Vec<String>,
    /// How long S3 may be silent. A transfer that is only slow may take longer
    #[arg(long, env = "LINCLASS_STORAGE_TIMEOUT_SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    pub storage_timeout_seconds: u32,
    /// Without AWS keys, ask the cloud's metadata service for credentials
    #[arg(long, env = "LINCLASS_AWS_METADATA", value_parser = clap::builder::BoolishValueParser::new())]
    pub aws_metadata: bool,
}

impl StoreOptions {
    /// Whether both the database and the files are on other machines.
    pub fn is_for_replicas(&self) -> bool {
        self.database_url.is_some() && self.storage_url.is_some()
    }
}

pub struct Store {
    db: Database,
    pub blobs: Blobs,
    pub sources: Sources,
    pub folder: Arc<DataFolder>,
}

/// Which page of a list is wanted.
pub struct PageRequest {
    /// The key of the last item that has been seen.
    pub after: Option<String>,
    pub limit: usize,
}

impl PageRequest {
    /// Lists of ids run from the newest down, and `~` sorts after every id.
    fn before_id(&self) -> &str {
        self.after.as_deref().unwrap_or("~")
    }

    /// One more row is fetched than is wanted, to tell whether there is a next page.
    fn fetch_limit(&self) -> i64 {
        self.limit as i64 + 1
    }
}

impl Store {
    pub async fn open(options: &StoreOptions) -> Result<Self> {
        let store = Self::open_unchecked(options).await?;
        backup::ensure_copy_finished(&mut *store.db.pool.acquire().await?).await?;
        Ok(store)
    }

    /// Opens the store even if a backup or a restore into it broke off.
    async fn open_unchecked(options: &StoreOptions) -> Result<Self> {
        let folder = match options.is_for_replicas() {
            true => DataFolder::open_for_replica(&options.data_dir),
            false => DataFolder::open(&options.data_dir),
        };
        let folder = folder.map_err(|error| error.at(options.data_dir.display()))?;
        let store = Self::connect(options, Arc::new(folder)).await?;
        store.migrate_and_check_owner().await?;
        if store.blobs.is_remote() {
            store.restore_orphans().await?;
        } else {
            // No other process has the folder, so no file is still waiting for its row.
            store.sweep(Duration::ZERO).await?;
        }
        // On a full disk the service must still start.
        let _ = store.folder.fill_reserve();
        Ok(store)
    }

    /// Connects without changing anything. Working files go to `folder`, which need not be the store's own.
    async fn connect(options: &StoreOptions, folder: Arc<DataFolder>) -> Result<Self> {
        let open = |url: &String| Bucket::new("--storage-url", url, options, folder.scratch.clone());
        let bucket = options.storage_url.as_ref().map(open).transpose()?;
        let sources = Sources::new(options, &folder.scratch)?;
        let db = match &options.database_url {
            Some(url) => Database::postgres(url).await?,
            None => Database::sqlite(&options.data_dir.join("linclass.db"), folder.clone()).await?,
        };
        Ok(Self { db, blobs: Blobs::new(&options.data_dir, bucket, folder.scratch.clone()), sources, folder })
    }

    /// Whether other processes may be using the database.
    pub fn is_shared(&self) -> bool {
        self.db.postgres_url().is_some()
    }

    pub async fn ping_database(&self) -> Result<()> {
        self.db.run(|| sqlx::query("SELECT version FROM format").fetch_all(&self.db.pool)).await.map(drop)
    }

    /// Whether both the database and the files answer promptly.
    pub async fn is_up(&self) -> bool {
        let pings = async { tokio::try_join!(self.ping_database(), self.blobs.ping()) };
        tokio::time::timeout(PING_TIMEOUT, pings).await.is_ok_and(|pings| pings.is_ok())
    }

    pub async fn close(&self) {
        self.db.pool.close().await;
    }
}

/// Makes a unique id. Ids sort by when they were made.
pub fn new_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}

/// The present time, as the database stores times.
pub fn now() -> String {
    ago(Duration::ZERO)
}

/// The present time, in milliseconds since 1970.
pub fn now_millis() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

fn ago(time: Duration) -> String {
    (chrono::Utc::now() - time).to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}

impl From<tokio::task::JoinError> for crate::Error {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::panicked()
    }
}
