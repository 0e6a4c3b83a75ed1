//! The table of jobs, as the workers' queue. Every write to a running job names its lease, so a stale one has no effect.

use std::time::Duration;

use sqlx::AssertSqlSafe;
use sqlx::any::AnyArguments;
use sqlx::query::Query;

use super::database::SqlDialect;
use super::jobs::from_row;
use super::{JobRow, NewVersion, Store, models, new_id, now};
use crate::error::{Error, Result, ensure};

/// What a process could take on, if it is running other jobs already.
#[derive(Clone, Copy)]
pub struct Vacancy {
    pub free_bytes: u64,
    /// A job that is known to need no more than this never waits for memory.
    pub small_job_bytes: u64,
}

pub struct Backlog {
    pub queued: i64,
    pub running: i64,
    /// When the oldest queued job was posted.
    pub oldest: Option<String>,
}

/// Sets `changes`, whose parameters count from `$3`, and the job's figures of memory, if the job is still this lease's.
fn update_if_leased<'q>(job: &JobRow, changes: &str) -> Query<'q, sqlx::Any, AnyArguments> {
    let JobRow { memory, spillable, .. } = job;
    let update = format!(
        "UPDATE jobs SET memory = {memory}, spillable = {spillable}, {changes}
         WHERE id = $1 AND lease = $2 AND status = 'running'"
    );
    sqlx::query(AssertSqlSafe(update)).bind(job.id.clone()).bind(job.lease.clone())
}

impl Store {
    /// Takes the oldest job that there is memory for, counting the attempt before it starts. Jobs that are not small
    /// keep their order, so none is passed over for ever.
    ///
    /// `vacancy` is absent if the process has no other job. Only then does it take one that has had `lone_after` attempts,
    /// and it takes no other while such a job is next.
    pub async fn claim_job(
        &self,
        vacancy: Option<Vacancy>,
        lone_after: i64,
        lease: Duration,
    ) -> Result<Option<JobRow>> {
        let SqlDialect { clock, skip_locked, .. } = self.db.dialect;
        let fits = match vacancy {
            None => "",
            Some(_) => {
                "AND attempts < $4 AND (SELECT attempts FROM jobs WHERE status = 'queued' ORDER BY id LIMIT 1) < $4
                 AND (memory <= $5 OR (memory <= $6 AND id = (SELECT MIN(id) FROM jobs WHERE status = 'queued' AND memory > $5)))"
            }
        };
        let claim = || {
            sqlx::query(AssertSqlSafe(format!(
                "UPDATE jobs SET status = 'running', attempts = attempts + 1, started_at = $1, lease = $2, lease_end = {clock} + $3
                 WHERE id = (SELECT id FROM jobs WHERE status = 'queued' {fits} ORDER BY id LIMIT 1 {skip_locked})
                 RETURNING *"
            )))
        };
        let bound = || {
            let query = claim().bind(now()).bind(new_id()).bind(lease.as_millis() as i64);
            let Some(Vacancy { free_bytes, small_job_bytes }) = vacancy else { return query };
            query.bind(lone_after).bind(small_job_bytes as i64).bind(free_bytes as i64)
        };
        // Reading every row is what commits a statement that returns some.
        Ok(self.db.run(|| bound().try_map(from_row).fetch_all(&self.db.pool)).await?.pop())
    }

    /// Extends the lease and shows other replicas the progress. Returns false if the job is no longer this lease's.
    pub async fn renew_lease(&self, job: &JobRow, lease: Duration, progress: &str) -> Result<bool> {
        if !self.is_shared() {
            // Nobody could take the job over, so the disk is spared.
            return Ok(!self.job(&job.id).await?.status.has_ended());
        }
        let changes = format!("lease_end = {} + $3, progress = $4", self.db.dialect.clock);
        let renew =
            || update_if_leased(job, &changes).bind(lease.as_millis() as i64).bind(progress).execute(&self.db.pool);
        Ok(self.db.run(renew).await?.rows_affected() == 1)
    }

    /// Queues the running jobs whose workers are gone, or fails them with `error` if they have had all their attempts.
    /// Returns how many it failed. With SQLite, every worker is gone when the process starts.
    pub async fn recover_jobs(&self, attempts: i64, error: &str) -> Result<u64> {
        let SqlDialect { clock, skip_locked, .. } = self.db.dialect;
        let recover = || {
            sqlx::query_scalar(AssertSqlSafe(format!(
                "UPDATE jobs SET status = CASE WHEN attempts < $1 THEN 'queued' ELSE 'failed' END, progress = NULL,
                     started_at = CASE WHEN attempts >= $1 THEN started_at END,
                     finished_at = CASE WHEN attempts >= $1 THEN $2 END, error = CASE WHEN attempts >= $1 THEN $3 END
                 WHERE id IN (SELECT id FROM jobs WHERE status = 'running' AND (lease_end < {clock} OR $4 = 0) {skip_locked})
                 RETURNING attempts"
            )))
        };
        let bound = || recover().bind(attempts).bind(now()).bind(error).bind(i64::from(self.is_shared()));
        let recovered: Vec<i64> = self.db.run(|| bound().fetch_all(&self.db.pool)).await?;
        Ok(recovered.iter().filter(|&&had| had >= attempts).count() as u64)
    }

    /// Queues a job again. Returns false if it is no longer this lease's.
    pub async fn requeue_job(&self, job: &JobRow, counts_as_attempt: bool) -> Result<bool> {
        let requeue =
            || update_if_leased(job, "status = 'queued', attempts = attempts - $3, started_at = NULL, progress = NULL");
        let refunded = i64::from(!counts_as_attempt);
        Ok(self.db.run(|| requeue().bind(refunded).execute(&self.db.pool)).await?.rows_affected() == 1)
    }

    /// Returns false if the job is no longer this lease's.
    pub async fn fail_job(&self, job: &JobRow, error: &str) -> Result<bool> {
        let fail = || update_if_leased(job, "status = 'failed', error = $3, finished_at = $4").bind(error).bind(now());
        Ok(self.db.run(|| fail().execute(&self.db.pool)).await?.rows_affected() == 1)
    }

    /// Adds the version and ends the job together, or does neither if the job is no longer this lease's.
    pub async fn complete_job(&self, job: &JobRow, version: &NewVersion<'_>, progress: &str) -> Result<i64> {
        let complete = || async {
            let mut transaction = self.db.pool.begin().await?;
            let number = models::insert(&mut transaction, version, Some(&job.id)).await?;
            let query = update_if_leased(job, "status = 'succeeded', model = $3, progress = $4, finished_at = $5");
            let query = query.bind(format!("{}@{number}", version.name)).bind(progress).bind(now());
            ensure!(
                query.execute(&mut *transaction).await?.rows_affected() == 1,
                Cancelled,
                "the job is no longer this worker's"
            );
            transaction.commit().await.map(|()| number).map_err(Error::from)
        };
        self.db.run(complete).await
    }

    pub async fn backlog(&self) -> Result<Backlog> {
        let query = || {
            sqlx::query_as(
                "SELECT (SELECT COUNT(*) FROM jobs WHERE status = 'queued'), (SELECT COUNT(*) FROM jobs WHERE status = 'running'),
                     (SELECT created_at FROM jobs WHERE status = 'queued' ORDER BY id LIMIT 1)",
            )
        };
        let (queued, running, oldest) = self.db.run(|| query().fetch_one(&self.db.pool)).await?;
        Ok(Backlog { queued, running, oldest })
    }
}
