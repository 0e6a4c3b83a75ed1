//! The table of imports. The process that runs one renews its lease, so that others can tell if that process has died.

use std::time::Duration;

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::jobs::status_of;
use super::{DatasetRow, IdempotencyKey, PageRequest, Status, Store, datasets, idempotency, new_id, now};
use crate::error::{Code, Error, Result, ensure, quoted};

/// This outlasts a short outage of the database.
const LEASE: Duration = Duration::from_secs(60);

/// A row of the table. Its `progress` and `error` are JSON.
pub struct ImportRow {
    pub id: String,
    pub url: String,
    pub status: Status,
    pub created_at: String,
    pub finished_at: Option<String>,
    pub progress: String,
    pub dataset: Option<String>,
    pub error: Option<String>,
}

fn from_row(row: AnyRow) -> sqlx::Result<ImportRow> {
    Ok(ImportRow {
        id: row.try_get("id")?,
        url: row.try_get("url")?,
        status: status_of(&row)?,
        created_at: row.try_get("created_at")?,
        finished_at: row.try_get("finished_at")?,
        progress: row.try_get("progress")?,
        dataset: row.try_get("dataset")?,
        error: row.try_get("error")?,
    })
}

impl Store {
    /// Returns the id of a new import, which is running.
    pub async fn insert_import(&self, url: &str, progress: &str, key: Option<&IdempotencyKey>) -> Result<String> {
        let insert = || async {
            let (id, lease_end) = (new_id(), self.lease_end());
            let mut transaction = self.db.pool.begin().await?;
            let query = sqlx::query(AssertSqlSafe(format!(
                "INSERT INTO imports (id, url, status, created_at, lease_end, progress)
                 VALUES ($1, $2, 'running', $3, {lease_end}, $4)"
            )));
            query.bind(&id).bind(url).bind(now()).bind(progress).execute(&mut *transaction).await?;
            idempotency::insert(&mut transaction, key, &id).await?;
            transaction.commit().await.map(|()| id).map_err(Error::from)
        };
        self.db.run(insert).await
    }

    fn lease_end(&self) -> String {
        format!("{} + {}", self.db.dialect.clock, LEASE.as_millis())
    }

    pub async fn import(&self, id: &str) -> Result<ImportRow> {
        let query = || sqlx::query("SELECT * FROM imports WHERE id = $1").bind(id).try_map(from_row);
        let found = self.db.run(|| query().fetch_optional(&self.db.pool)).await?;
        found.ok_or_else(|| Code::NotFound.because(format!("there is no import {}", quoted(id))))
    }

    pub async fn imports(&self, page: &PageRequest) -> Result<Vec<ImportRow>> {
        let query = || sqlx::query("SELECT * FROM imports WHERE id < $1 ORDER BY id DESC LIMIT $2");
        let bound = || query().bind(page.before_id()).bind(page.fetch_limit());
        self.db.run(|| bound().try_map(from_row).fetch_all(&self.db.pool)).await
    }

    /// Extends the lease and records the progress. Returns false if the import has been ended.
    pub async fn renew_import(&self, id: &str, progress: &str) -> Result<bool> {
        let update = format!(
            "UPDATE imports SET lease_end = {}, progress = $2 WHERE id = $1 AND status = 'running'",
            self.lease_end()
        );
        let query = || sqlx::query(AssertSqlSafe(update.clone())).bind(id).bind(progress).execute(&self.db.pool);
        Ok(self.db.run(query).await?.rows_affected() == 1)
    }

    /// Stores the dataset and marks the import as succeeded, unless it has been ended.
    pub async fn complete_import(&self, id: &str, progress: &str, dataset: &DatasetRow) -> Result<()> {
        let complete = || async {
            let mut transaction = self.db.pool.begin().await?;
            let query = sqlx::query(
                "UPDATE imports SET status = 'succeeded', finished_at = $2, progress = $3, dataset = $4
                 WHERE id = $1 AND status = 'running'",
            );
            let updated =
                query.bind(id).bind(now()).bind(progress).bind(&dataset.id).execute(&mut *transaction).await?;
            ensure!(updated.rows_affected() == 1, Cancelled, "the import was cancelled");
            datasets::insert(&mut transaction, dataset).await?;
            Ok(transaction.commit().await?)
        };
        self.db.run(complete).await
    }

    /// Ends an import that is running. Its idempotency key is forgotten, so that the request can be sent again.
    pub async fn end_import(&self, id: &str, status: Status, error: Option<&str>) -> Result<()> {
        let end = || async {
            let mut transaction = self.db.pool.begin().await?;
            let query = sqlx::query(
                "UPDATE imports SET status = $2, finished_at = $3, error = $4 WHERE id = $1 AND status = 'running'",
            );
            if query
                .bind(id)
                .bind(status.name())
                .bind(now())
                .bind(error)
                .execute(&mut *transaction)
                .await?
                .rows_affected()
                == 1
            {
                sqlx::query("DELETE FROM receipts WHERE made = $1").bind(id).execute(&mut *transaction).await?;
            }
            transaction.commit().await.map_err(Error::from)
        };
        self.db.run(end).await
    }

    /// The running imports whose lease has run out, or all of them if this process has only just `started` alone.
    pub async fn abandoned_imports(&self, started: bool) -> Result<Vec<String>> {
        let condition = if started { String::new() } else { format!("AND lease_end < {}", self.db.dialect.clock) };
        let select = format!("SELECT id FROM imports WHERE status = 'running' {condition}");
        self.db.run(|| sqlx::query_scalar(AssertSqlSafe(select.clone())).fetch_all(&self.db.pool)).await
    }
}
