//! The table of jobs, as their users see it.

use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row};
use utoipa::ToSchema;

use super::{DatasetRow, IdempotencyKey, PageRequest, Store, datasets, idempotency, new_id, now};
use crate::error::{Code, Error, Result, ensure, quoted};
use crate::memory;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl Status {
    pub const ALL: [Self; 5] = [Self::Queued, Self::Running, Self::Succeeded, Self::Failed, Self::Cancelled];

    pub fn name(self) -> &'static str {
        ["queued", "running", "succeeded", "failed", "cancelled"][self as usize]
    }

    pub(super) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.name() == name)
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// A row of the table. Its `spec`, `progress` and `error` are JSON.
#[derive(Clone)]
pub struct JobRow {
    pub id: String,
    pub status: Status,
    pub dataset: String,
    pub attempts: i64,
    pub model: Option<String>,
    pub created_at: String,
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
    pub spec: String,
    pub progress: Option<String>,
    pub error: Option<String>,
    /// The most memory that it has needed, and the most that it could keep on disk instead, in bytes.
    pub memory: u64,
    pub spillable: u64,
    pub(super) lease: Option<String>,
}

pub struct NewJob<'a> {
    pub dataset: &'a str,
    pub validation_dataset: Option<&'a str>,
    pub spec: String,
    pub memory: u64,
    /// A dataset that came with the job, and is only stored with it.
    pub upload: Option<&'a DatasetRow>,
    pub idempotency_key: Option<&'a IdempotencyKey>,
}

pub(super) fn status_of(row: &AnyRow) -> sqlx::Result<Status> {
    let status: String = row.try_get("status")?;
    Status::from_name(&status).ok_or_else(|| sqlx::Error::Decode(status.into()))
}

pub(super) fn from_row(row: AnyRow) -> sqlx::Result<JobRow> {
    Ok(JobRow {
        id: row.try_get("id")?,
        status: status_of(&row)?,
        dataset: row.try_get("dataset")?,
        attempts: row.try_get("attempts")?,
        model: row.try_get("model")?,
        created_at: row.try_get("created_at")?,
        started_at: row.try_get("started_at")?,
        finished_at: row.try_get("finished_at")?,
        spec: row.try_get("spec")?,
        progress: row.try_get("progress")?,
        error: row.try_get("error")?,
        memory: row.try_get::<i64, _>("memory")? as u64,
        spillable: row.try_get::<i64, _>("spillable")? as u64,
        lease: row.try_get("lease")?,
    })
}

async fn ensure_not_full(db: &mut AnyConnection, max_queued: u32) -> Result<()> {
    let queued: i64 = sqlx::query_scalar("SELECT COUNT(*) FROM jobs WHERE status = 'queued'").fetch_one(db).await?;
    ensure!(
        queued < max_queued.into(),
        Overloaded,
        "the queue is full with {queued} jobs (--max-queued-jobs); try again later"
    );
    Ok(())
}

impl Store {
    pub async fn ensure_queue_not_full(&self, max_queued: u32) -> Result<()> {
        self.db.run(|| async { ensure_not_full(&mut *self.db.pool.acquire().await?, max_queued).await }).await
    }

    pub async fn insert_job(&self, job: &NewJob<'_>, max_queued: u32) -> Result<JobRow> {
        self.folder.fill_reserve()?;
        let insert = || async {
            let mut transaction = self.db.pool.begin().await?;
            let id = new_id();
            let lock = self.db.dialect.for_share;
            ensure_not_full(&mut transaction, max_queued).await?;
            if let Some(upload) = job.upload {
                datasets::insert(&mut transaction, upload).await?;
            }
            let query = sqlx::query(AssertSqlSafe(format!(
                "INSERT INTO jobs (id, status, dataset, validation_dataset, attempts, created_at, spec, memory, spillable)
                 SELECT $1, 'queued', $2, $3, 0, $4, $5, $6, 0
                 WHERE EXISTS (SELECT 1 FROM datasets WHERE id = $2 {lock})
                     AND EXISTS (SELECT 1 FROM datasets WHERE id = COALESCE($3, $2) {lock})
                 RETURNING *"
            )));
            let query = query.bind(&id).bind(job.dataset).bind(job.validation_dataset).bind(now()).bind(&job.spec);
            let query = query.bind(job.memory as i64);
            let mut inserted = query.try_map(from_row).fetch_all(&mut *transaction).await?;
            ensure!(!inserted.is_empty(), Conflict, "the dataset was deleted while the job was being posted");
            idempotency::insert(&mut transaction, job.idempotency_key, &id).await?;
            transaction.commit().await.map(|()| inserted.remove(0)).map_err(Error::from)
        };
        self.db.run(insert).await
    }

    pub async fn job(&self, id: &str) -> Result<JobRow> {
        let query = || sqlx::query("SELECT * FROM jobs WHERE id = $1").bind(id).try_map(from_row);
        let found = self.db.run(|| query().fetch_optional(&self.db.pool)).await?;
        found.ok_or_else(|| Code::NotFound.because(format!("there is no job {}", quoted(id))))
    }

    pub async fn jobs(&self, status: Option<Status>, page: &PageRequest) -> Result<Vec<JobRow>> {
        let query = || match status {
            Some(status) => sqlx::query("SELECT * FROM jobs WHERE status = $1 AND id < $2 ORDER BY id DESC LIMIT $3")
                .bind(status.name()),
            None => sqlx::query("SELECT * FROM jobs WHERE id < $1 ORDER BY id DESC LIMIT $2"),
        };
        // A spec may be megabytes long.
        let read = |row| from_row(row).inspect(|_| memory::check());
        self.db
            .run(|| query().bind(page.before_id()).bind(page.fetch_limit()).try_map(read).fetch_all(&self.db.pool))
            .await
    }

    /// Returns false if the job had ended already.
    pub async fn cancel_job(&self, id: &str) -> Result<bool> {
        let query = || {
            sqlx::query(
                "UPDATE jobs SET status = 'cancelled', finished_at = $1 WHERE id = $2 AND status IN ('queued', 'running')",
            )
        };
        Ok(self.db.run(|| query().bind(now()).bind(id).execute(&self.db.pool)).await?.rows_affected() == 1)
    }
}
