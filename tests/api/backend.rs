//! Where a test's service keeps things: in its folder, or in PostgreSQL and S3 when `tests/system/servers.py` runs the tests.

use std::env;
use std::path::PathBuf;

use futures_util::TryStreamExt;
use object_store::ObjectStore;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

pub struct Backend {
    pub folder: TempDir,
    /// The name of its database, and its prefix in the bucket.
    shared: Option<String>,
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

impl Backend {
    pub fn embedded() -> Self {
        Self { folder: TempDir::new().unwrap(), shared: None }
    }

    pub fn new() -> Self {
        let create = |server: String| {
            let name = format!("test_{}", linclass::store::new_id());
            let create = sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}")));
            block_on(async { create.execute(&mut PgConnection::connect(&format!("{server}/postgres")).await?).await })
                .unwrap();
            name
        };
        Self { shared: env::var("TEST_POSTGRES").ok().map(create), ..Self::embedded() }
    }

    /// The settings of each process. With PostgreSQL, jobs run in another process than the one that is spoken to.
    pub fn processes(&self) -> Vec<Vec<(&'static str, String)>> {
        let folder = ("LINCLASS_DATA_DIR", self.folder.path().to_str().unwrap().to_owned());
        let Some(name) = &self.shared else { return vec![vec![folder]] };
        let replica = |role: &str| {
            vec![
                folder.clone(),
                ("LINCLASS_DATABASE_URL", format!("{}/{name}", env::var("TEST_POSTGRES").unwrap())),
                ("LINCLASS_STORAGE_URL", format!("s3://{}/{name}", env::var("TEST_BUCKET").unwrap())),
                ("LINCLASS_LEASE_SECONDS", "3".to_owned()),
                ("LINCLASS_ROLE", role.to_owned()),
            ]
        };
        vec![replica("api"), replica("worker")]
    }

    /// The stored datasets, models and logs, and any working files.
    pub fn files(&self) -> Vec<PathBuf> {
        let local = |names: &[&str]| -> Vec<PathBuf> {
            let folders = names.iter().flat_map(|name| self.folder.path().join(name).read_dir().unwrap());
            folders.map(|entry| entry.unwrap().path()).collect()
        };
        let Some(name) = &self.shared else { return local(&["datasets", "models", "logs", "scratch"]) };
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let bucket = object_store::aws::AmazonS3Builder::from_env().with_bucket_name(env::var("TEST_BUCKET").unwrap());
        let objects: Vec<_> =
            block_on(bucket.with_allow_http(true).build().unwrap().list(Some(&name.as_str().into())).try_collect())
                .unwrap();
        let stored = objects
            .iter()
            .map(|object| PathBuf::from(object.location.as_ref()))
            .filter(|path| !path.ends_with("owner"));
        stored.chain(local(&["replica-1/scratch", "replica-2/scratch"])).collect()
    }
}
