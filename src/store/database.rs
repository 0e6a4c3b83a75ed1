//! The connections, and all that differs between SQLite and PostgreSQL. Every query is written once, for both.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::{AnyPool, Connection};

use super::{DataFolder, postgres_url};
use crate::error::{Code, Error, Result};

/// How long PostgreSQL gets to accept a connection, and to answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
pub(super) const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONNECTIONS: u32 = 10;
/// A connection that has been idle for longer is pinged before it is used, in case the server has restarted.
const PING_AFTER_IDLE: Duration = Duration::from_millis(100);

/// On macOS a plain `fsync` leaves data in the drive's cache, so `fullfsync` is needed to survive a loss of power.
const SQLITE_SETTINGS: &str =
    "PRAGMA fullfsync = ON; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON";
/// A replica that is paused within a transaction must not keep its locks.
const POSTGRES_SETTINGS: &str =
    "SET idle_in_transaction_session_timeout = '3s'; SET default_transaction_isolation = 'read committed'";

/// The words that are not the same in both. SQLite has one writer, so it needs no locks.
pub(super) struct SqlDialect {
    /// An expression for the milliseconds since 1970.
    pub clock: &'static str,
    pub skip_locked: &'static str,
    pub for_share: &'static str,
    /// The type of text that sorts by its bytes.
    pub text: &'static str,
    /// A query that returns a row if the table `format` exists.
    pub find_format_table: &'static str,
    /// Begins a transaction that has the schema to itself, and may take its time.
    pub begin_exclusive: &'static str,
    /// Begins a transaction that sees one moment throughout.
    pub begin_snapshot: &'static str,
}

const SQLITE: SqlDialect = SqlDialect {
    clock: "(1000 * unixepoch())",
    skip_locked: "",
    for_share: "",
    text: "TEXT",
    find_format_table: "SELECT 1 FROM sqlite_master WHERE name = 'format'",
    begin_exclusive: "BEGIN",
    begin_snapshot: "BEGIN",
};

const POSTGRES: SqlDialect = SqlDialect {
    clock: "CAST(1000 * extract(epoch FROM statement_timestamp()) AS BIGINT)",
    skip_locked: "FOR UPDATE SKIP LOCKED",
    for_share: "FOR SHARE",
    text: "TEXT COLLATE \"C\"",
    find_format_table: "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'format'",
    // The lock's number spells `linclass`.
    begin_exclusive: "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '1min';
                  SELECT pg_advisory_xact_lock(7811896401949979507)",
    begin_snapshot: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
};

enum Engine {
    Sqlite(Arc<DataFolder>),
    Postgres(String),
}

pub(super) struct Database {
    pub pool: AnyPool,
    pub dialect: &'static SqlDialect,
    engine: Engine,
}

fn pool_options(settings: &'static str) -> AnyPoolOptions {
    sqlx::any::install_default_drivers();
    AnyPoolOptions::new().test_before_acquire(false).after_connect(move |connection, _| {
        Box::pin(async move { sqlx::raw_sql(settings).execute(connection).await.map(drop) })
    })
}

impl Database {
    pub async fn sqlite(path: &Path, folder: Arc<DataFolder>) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02X}")).collect();
        // SQLite has one writer anyway, and with one connection nobody sleeps on its lock.
        let options = pool_options(SQLITE_SETTINGS).max_connections(1).idle_timeout(None).max_lifetime(None);
        let pool = options.connect(&format!("sqlite:{escaped}?mode=rwc")).await?;
        Ok(Self { pool, dialect: &SQLITE, engine: Engine::Sqlite(folder) })
    }

    pub async fn postgres(url: &str) -> Result<Self> {
        let mut refusals = Vec::new();
        for url in postgres_url::candidates(url)? {
            match postgres_pool_options().connect(&url).await {
                Ok(pool) => {
                    if let Some(error) = refusals.first() {
                        tracing::warn!(error, "the database refused the first way of connecting that `sslmode` allows");
                    }
                    return Ok(Self { pool, dialect: &POSTGRES, engine: Engine::Postgres(url) });
                }
                Err(error) if may_depend_on_tls(&error) => refusals.push(error.to_string()),
                Err(error) => return Err(error.into()),
            }
        }
        refusals.dedup();
        Err(Code::Unavailable.because(format!("the database is unavailable: {}", refusals.join("; and then: "))))
    }

    pub fn postgres_url(&self) -> Option<&str> {
        if let Engine::Postgres(url) = &self.engine { Some(url) } else { None }
    }

    /// Runs a statement or a transaction. PostgreSQL gets a deadline, and SQLite on a full disk some of the reserve.
    /// After `Unavailable` it is not known whether a change was committed.
    pub async fn run<T, E, F>(&self, work: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, E>>,
        Error: From<E>,
    {
        let spend_reserve = || matches!(&self.engine, Engine::Sqlite(folder) if folder.spend_reserve());
        loop {
            match self.run_without_reserve(work()).await {
                Err(error) if error.code == Code::StorageFull && spend_reserve() => {}
                outcome => return outcome,
            }
        }
    }

    /// As [`Self::run`], for writes that come so often that they would use up the reserve.
    pub async fn run_without_reserve<T, E>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T>
    where
        Error: From<E>,
    {
        match self.engine {
            Engine::Sqlite(_) => work.await.map_err(Error::from),
            Engine::Postgres(_) => with_query_timeout(work).await,
        }
    }
}

fn postgres_pool_options() -> AnyPoolOptions {
    pool_options(POSTGRES_SETTINGS)
        .max_connections(MAX_CONNECTIONS)
        .acquire_timeout(CONNECT_TIMEOUT)
        .before_acquire(|connection, metadata| {
            Box::pin(async move {
                if metadata.idle_for > PING_AFTER_IDLE {
                    connection.ping().await?;
                }
                Ok(true)
            })
        })
        // Without a deadline, connections to a server that has vanished would fill the pool.
        .after_release(|connection, _| {
            Box::pin(async move {
                tokio::time::timeout(CONNECT_TIMEOUT, connection.ping()).await.map_err(io::Error::from)??;
                Ok(true)
            })
        })
}

/// Whether the handshake failed or `pg_hba.conf` refused, after which libpq tries the other way of connecting.
fn may_depend_on_tls(error: &sqlx::Error) -> bool {
    const INVALID_AUTHORIZATION: &str = "28";
    match error {
        sqlx::Error::Tls(_) => true,
        sqlx::Error::Io(error) => error.kind() == io::ErrorKind::InvalidData,
        sqlx::Error::Database(error) => error.code().is_some_and(|code| code.starts_with(INVALID_AUTHORIZATION)),
        _ => false,
    }
}

pub(super) async fn with_query_timeout<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<T>
where
    Error: From<E>,
{
    let late = |_| Code::Unavailable.because("the database is unavailable: it did not answer in time");
    tokio::time::timeout(QUERY_TIMEOUT, work).await.map_err(late)?.map_err(Error::from)
}

/// Says what to set, for the errors that come from how PostgreSQL or its pooler is set up.
fn advice(code: &str, message: &str) -> &'static str {
    const PROTOCOL_VIOLATION: &str = "08P01";
    const INSUFFICIENT_PRIVILEGE: &str = "42501";
    const NO_SCHEMA: &str = "3F000";
    const DUPLICATE_STATEMENT: &str = "42P05";
    const UNKNOWN_STATEMENT: &str = "26000";
    match code {
        PROTOCOL_VIOLATION if message.contains("extra_float_digits") => {
            "; set `ignore_startup_parameters = extra_float_digits` in pgbouncer.ini"
        }
        INSUFFICIENT_PRIVILEGE | NO_SCHEMA => {
            "; linclass must be allowed to create and use its tables, so as the database's owner run \
             `GRANT USAGE, CREATE ON SCHEMA public TO <user>`, or `CREATE SCHEMA AUTHORIZATION <user>`"
        }
        DUPLICATE_STATEMENT | UNKNOWN_STATEMENT => "; a pooler must have `pool_mode = session`",
        _ => "",
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{Io, PoolClosed, PoolTimedOut, Protocol, Tls};
        // These are SQLite's result codes and PostgreSQL's SQLSTATEs.
        const DISK_FULL: [&str; 3] = ["13", "4874", "53100"];
        const NUL_IN_TEXT: &str = "22021";
        const TRANSIENT_CLASSES: [&str; 8] = ["08", "25", "28", "3D", "40", "53", "55", "57"];
        let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
        let is_transient = code.len() == 5 && TRANSIENT_CLASSES.iter().any(|class| code.starts_with(class));
        let advice = advice(&code, &error.to_string());
        match error {
            _ if DISK_FULL.contains(&&*code) => Code::StorageFull.because("the database's disk is full"),
            _ if code == NUL_IN_TEXT => Code::NotFound.because("no name or id has a NUL character"),
            PoolTimedOut => {
                Code::Unavailable.because("the database is unavailable: no connection could be made in time")
            }
            _ if is_transient || matches!(error, Io(_) | Tls(_) | Protocol(_) | PoolClosed) => {
                Code::Unavailable.because(format!("the database is unavailable: {error}{advice}"))
            }
            _ => Code::Internal.because(format!("the database failed: {error}{advice}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn sqlite_flushes_the_drives_cache_at_each_commit() {
        let path = tempfile::tempdir().unwrap();
        let folder = Arc::new(DataFolder::open(path.path()).unwrap());
        let db = Database::sqlite(&path.path().join("linclass.db"), folder).await.unwrap();
        // SQLite reports `synchronous = FULL` as 2.
        for (pragma, expected) in [("PRAGMA fullfsync", 1), ("PRAGMA synchronous", 2)] {
            let found: i64 = sqlx::query_scalar(pragma).fetch_one(&db.pool).await.unwrap();
            assert_eq!(found, expected, "{pragma}");
        }
    }
}
