//! The table of jobs, which is also the queue. Every write to a running job names its attempt, so a stale one has no effect.

use serde::{Deserialize, Serialize};
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;

use super::{DatasetRow, NewVersion, Store, Window, datasets, models, now};
use crate::error::{Result, bail, ensure, quoted};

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

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// `spec`, `progress` and `error` are JSON.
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
}

pub struct NewJob<'a> {
    pub dataset: &'a str,
    pub validation_dataset: Option<&'a str>,
    pub spec: String,
    /// A dataset that came with the job, and is only stored with it.
    pub upload: Option<&'a DatasetRow>,
}

fn read(row: AnyRow) -> sqlx::Result<JobRow> {
    let status: String = row.try_get("status")?;
    Ok(JobRow {
        id: row.try_get("id")?,
        status: Status::ALL
            .into_iter()
            .find(|known| known.name() == status)
            .ok_or_else(|| sqlx::Error::Decode(status.into()))?,
        dataset: row.try_get("dataset")?,
        attempts: row.try_get("attempts")?,
        model: row.try_get("model")?,
        created_at: row.try_get("created_at")?,
        started_at: row.try_get("started_at")?,
        finished_at: row.try_get("finished_at")?,
        spec: row.try_get("spec")?,
        progress: row.try_get("progress")?,
        error: row.try_get("error")?,
    })
}

impl Store {
    pub async fn insert_job(&self, job: NewJob<'_>) -> Result<JobRow> {
        let mut change = self.db.begin().await?;
        if let Some(upload) = job.upload {
            datasets::insert(&mut change, upload).await?;
        }
        let query = sqlx::query(
            "INSERT INTO jobs (id, status, dataset, validation_dataset, attempts, created_at, spec)
             SELECT $1, 'queued', $2, $3, 0, $4, $5
             WHERE EXISTS (SELECT 1 FROM datasets WHERE id = $2) AND EXISTS (SELECT 1 FROM datasets WHERE id = COALESCE($3, $2))
             RETURNING *",
        );
        let query =
            query.bind(super::new_id()).bind(job.dataset).bind(job.validation_dataset).bind(now()).bind(job.spec);
        let mut inserted = query.try_map(read).fetch_all(&mut *change).await?;
        ensure!(!inserted.is_empty(), Conflict, "the dataset was deleted while the job was being posted");
        change.commit().await?;
        Ok(inserted.remove(0))
    }

    pub async fn job(&self, id: &str) -> Result<JobRow> {
        match sqlx::query("SELECT * FROM jobs WHERE id = $1").bind(id).try_map(read).fetch_optional(&self.db).await? {
            Some(row) => Ok(row),
            None => bail!(NotFound, "there is no job {}", quoted(id)),
        }
    }

    pub async fn jobs(&self, status: Option<Status>, window: &Window) -> Result<Vec<JobRow>> {
        let query = match status {
            Some(status) => sqlx::query("SELECT * FROM jobs WHERE status = $1 AND id < $2 ORDER BY id DESC LIMIT $3")
                .bind(status.name()),
            None => sqlx::query("SELECT * FROM jobs WHERE id < $1 ORDER BY id DESC LIMIT $2"),
        };
        Ok(query.bind(window.before_id()).bind(window.fetched()).try_map(read).fetch_all(&self.db).await?)
    }

    /// Takes the oldest queued job, counting the attempt before it starts.
    pub async fn claim_job(&self) -> Result<Option<JobRow>> {
        let query = sqlx::query(
            "UPDATE jobs SET status = 'running', attempts = attempts + 1, started_at = $1
             WHERE id = (SELECT id FROM jobs WHERE status = 'queued' ORDER BY id LIMIT 1) RETURNING *",
        );
        // Reading every row is what commits a statement that returns some.
        Ok(query.bind(now()).try_map(read).fetch_all(&self.db).await?.pop())
    }

    /// Queues the jobs that a dead process left running, or fails them with `error` if they have had all their attempts.
    pub async fn recover_jobs(&self, attempts: i64, error: &str) -> Result<()> {
        let give_up = sqlx::query(
            "UPDATE jobs SET status = 'failed', error = $1, finished_at = $2 WHERE status = 'running' AND attempts >= $3",
        );
        give_up.bind(error).bind(now()).bind(attempts).execute(&self.db).await?;
        Ok(sqlx::query("UPDATE jobs SET status = 'queued', started_at = NULL WHERE status = 'running'")
            .execute(&self.db)
            .await
            .map(drop)?)
    }

    /// Queues a job again without counting the attempt.
    pub async fn hand_back(&self, job: &JobRow) -> Result<()> {
        let query = sqlx::query(
            "UPDATE jobs SET status = 'queued', attempts = attempts - 1, started_at = NULL WHERE id = $1 AND status = 'running' AND attempts = $2",
        );
        Ok(query.bind(&job.id).bind(job.attempts).execute(&self.db).await.map(drop)?)
    }

    pub async fn cancel_job(&self, id: &str) -> Result<()> {
        let query = sqlx::query(
            "UPDATE jobs SET status = 'cancelled', finished_at = $1 WHERE id = $2 AND status IN ('queued', 'running')",
        );
        Ok(query.bind(now()).bind(id).execute(&self.db).await.map(drop)?)
    }

    pub async fn fail_job(&self, job: &JobRow, error: &str) -> Result<()> {
        let query = sqlx::query(
            "UPDATE jobs SET status = 'failed', error = $1, finished_at = $2 WHERE id = $3 AND status = 'running' AND attempts = $4",
        );
        Ok(query.bind(error).bind(now()).bind(&job.id).bind(job.attempts).execute(&self.db).await.map(drop)?)
    }

    /// Adds the version and ends the job together, or does neither if the job is no longer this attempt's.
    pub async fn complete_job(&self, job: &JobRow, version: &NewVersion<'_>, progress: &str) -> Result<i64> {
        let mut change = self.db.begin().await?;
        let number = models::insert(&mut change, version, Some(&job.id)).await?;
        let query = sqlx::query(
            "UPDATE jobs SET status = 'succeeded', model = $1, progress = $2, finished_at = $3 WHERE id = $4 AND status = 'running' AND attempts = $5",
        );
        let query = query
            .bind(format!("{}@{number}", version.name))
            .bind(progress)
            .bind(now())
            .bind(&job.id)
            .bind(job.attempts);
        ensure!(query.execute(&mut *change).await?.rows_affected() == 1, Cancelled, "the job was cancelled");
        change.commit().await?;
        Ok(number)
    }
}
