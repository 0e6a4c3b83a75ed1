//! The connections, and all that differs between SQLite and PostgreSQL. Every query is written once, for both.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::{AnyPool, Connection};

use super::Folder;
use crate::error::{Code, Error, Result, ensure};

/// How long PostgreSQL gets to accept a connection, and to answer.
const CONNECTING: Duration = Duration::from_secs(3);
pub(super) const ANSWERING: Duration = Duration::from_secs(10);
const CONNECTIONS: u32 = 10;

/// The words that are not the same in both. SQLite has one writer, so it needs no locks.
pub(super) struct Dialect {
    /// Milliseconds since 1970.
    pub clock: &'static str,
    pub skip_locked: &'static str,
    pub for_share: &'static str,
    /// The type of text that sorts by its bytes.
    pub text: &'static str,
    /// Begins a transaction that has the schema to itself, and may take its time.
    pub begin_alone: &'static str,
    /// Begins a transaction that sees one moment throughout.
    pub begin_snapshot: &'static str,
}

const SQLITE: Dialect = Dialect {
    clock: "(1000 * unixepoch())",
    skip_locked: "",
    for_share: "",
    text: "TEXT",
    begin_alone: "BEGIN",
    begin_snapshot: "BEGIN",
};

const POSTGRES: Dialect = Dialect {
    clock: "CAST(1000 * extract(epoch FROM statement_timestamp()) AS BIGINT)",
    skip_locked: "FOR UPDATE SKIP LOCKED",
    for_share: "FOR SHARE",
    text: "TEXT COLLATE \"C\"",
    // The lock's number spells `linclass`.
    begin_alone: "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '1min';
                  SELECT pg_advisory_xact_lock(7811896401949979507)",
    begin_snapshot: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
};

enum Engine {
    Sqlite(Arc<Folder>),
    Postgres(String),
}

pub(super) struct Database {
    pub pool: AnyPool,
    pub dialect: &'static Dialect,
    engine: Engine,
}

fn options(settings: &'static str) -> AnyPoolOptions {
    sqlx::any::install_default_drivers();
    AnyPoolOptions::new().test_before_acquire(false).after_connect(move |connection, _| {
        Box::pin(async move { sqlx::raw_sql(settings).execute(connection).await.map(drop) })
    })
}

impl Database {
    pub async fn sqlite(path: &Path, folder: Arc<Folder>) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02X}")).collect();
        // SQLite has one writer anyway, and with one connection nobody sleeps on its lock.
        let options = options("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
            .max_connections(1)
            .idle_timeout(None)
            .max_lifetime(None);
        let pool = options.connect(&format!("sqlite:{escaped}?mode=rwc")).await?;
        Ok(Self { pool, dialect: &SQLITE, engine: Engine::Sqlite(folder) })
    }

    pub async fn postgres(url: &str) -> Result<Self> {
        ensure!(
            url.starts_with("postgres://") || url.starts_with("postgresql://"),
            InvalidQuery,
            "--database-url must start with postgres://"
        );
        // A replica that is paused within a transaction must not keep its locks.
        let options = options(
            "SET idle_in_transaction_session_timeout = '3s'; SET default_transaction_isolation = 'read committed'",
        );
        let options = options
            .max_connections(CONNECTIONS)
            .acquire_timeout(CONNECTING)
            .before_acquire(|connection, use_| {
                Box::pin(async move {
                    if use_.idle_for > Duration::from_millis(100) {
                        connection.ping().await.map(|()| true)
                    } else {
                        Ok(true)
                    }
                })
            })
            // Without a deadline, connections to a server that has vanished would fill the pool.
            .after_release(|connection, _| {
                Box::pin(async move {
                    tokio::time::timeout(CONNECTING, connection.ping()).await.map_err(io::Error::from)?.map(|()| true)
                })
            });
        Ok(Self { pool: options.connect(url).await?, dialect: &POSTGRES, engine: Engine::Postgres(url.to_owned()) })
    }

    pub fn shared_url(&self) -> Option<&str> {
        if let Engine::Postgres(url) = &self.engine { Some(url) } else { None }
    }

    /// Runs a statement or a transaction. PostgreSQL gets a deadline, and SQLite on a full disk some of the reserve.
    /// After `Unavailable` it is not known whether a change was committed.
    pub async fn run<T, E, F>(&self, work: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, E>>,
        Error: From<E>,
    {
        let Engine::Sqlite(folder) = &self.engine else { return timely(work()).await };
        loop {
            match work().await.map_err(Error::from) {
                Err(error) if error.code == Code::StorageFull && folder.spend_reserve() => {}
                outcome => return outcome,
            }
        }
    }
}

pub(super) async fn timely<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<T>
where
    Error: From<E>,
{
    let late = |_| Code::Unavailable.because("the database is unavailable: it did not answer in time");
    tokio::time::timeout(ANSWERING, work).await.map_err(late)?.map_err(Error::from)
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{Io, PoolClosed, PoolTimedOut, Protocol, Tls};
        // SQLite's codes, and PostgreSQL's SQLSTATEs.
        const FULL: [&str; 3] = ["13", "4874", "53100"];
        const NUL_IN_TEXT: &str = "22021";
        const PASSING: [&str; 8] = ["08", "25", "28", "3D", "40", "53", "55", "57"];
        let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
        let is_passing = code.len() == 5 && PASSING.iter().any(|class| code.starts_with(class));
        match error {
            _ if FULL.contains(&&*code) => Code::StorageFull.because("the database's disk is full"),
            _ if code == NUL_IN_TEXT => Code::NotFound.because("no name or id has a NUL character"),
            PoolTimedOut => {
                Code::Unavailable.because("the database is unavailable: no connection could be made in time")
            }
            _ if is_passing || matches!(error, Io(_) | Tls(_) | Protocol(_) | PoolClosed) => {
                Code::Unavailable.because(format!("the database is unavailable: {error}"))
            }
            _ => Code::Internal.because(format!("the database failed: {error}")),
        }
    }
}
