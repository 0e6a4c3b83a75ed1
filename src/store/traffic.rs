//! The table of what each version has served, period by period.

use std::ops::Range;

use super::Store;
use crate::error::{Error, Result};

/// One period of one version. Times are milliseconds since 1970.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrafficKey {
    pub name: String,
    pub version: i64,
    pub length: i64,
    pub start: i64,
}

impl Store {
    /// Replaces each period's tally by `add(its value, the tally)`, all or none. A new period's tally is empty, and a deleted
    /// version is passed over. The periods must be in order, so that two replicas cannot wait for each other's locks.
    pub async fn add_traffic<T>(&self, periods: &[(&TrafficKey, &T)], add: impl Fn(&T, &str) -> String) -> Result<()> {
        let update = async {
            let mut transaction = self.db.pool.begin().await?;
            for (TrafficKey { name, version, length, start }, value) in periods.iter().copied() {
                let query = |sql| sqlx::query(sql).bind(name).bind(version).bind(length).bind(start);
                // The update changes nothing, but locks the row and returns it.
                let lock = query(
                    "INSERT INTO traffic SELECT name, version, $3, $4, '' FROM versions WHERE name = $1 AND version = $2
                     ON CONFLICT (name, version, length, start) DO UPDATE SET start = traffic.start RETURNING tally",
                );
                let Some(row) = lock.fetch_optional(&mut *transaction).await? else { continue };
                let tally = add(value, &sqlx::Row::try_get::<String, _>(&row, "tally")?);
                let write = query(
                    "UPDATE traffic SET tally = $5 WHERE name = $1 AND version = $2 AND length = $3 AND start = $4",
                );
                write.bind(tally).execute(&mut *transaction).await?;
            }
            transaction.commit().await.map_err(Error::from)
        };
        self.db.run_without_reserve(update).await
    }

    /// Lists a version's first few periods of one `length` that start within `times`, with their tallies.
    pub async fn traffic(
        &self,
        (name, version): (&str, i64),
        length: i64,
        times: Range<i64>,
        limit: usize,
    ) -> Result<Vec<(i64, String)>> {
        let query = || {
            let query = sqlx::query_as(
                "SELECT start, tally FROM traffic
                 WHERE name = $1 AND version = $2 AND length = $3 AND start >= $4 AND start < $5 ORDER BY start LIMIT $6",
            );
            query.bind(name).bind(version).bind(length).bind(times.start).bind(times.end).bind(limit as i64)
        };
        self.db.run(|| query().fetch_all(&self.db.pool)).await
    }

    /// Lists the newest few versions of a model that have periods of one `length` that start within `times`.
    pub async fn served_versions(&self, name: &str, length: i64, times: Range<i64>, limit: usize) -> Result<Vec<i64>> {
        let query = || {
            let query = sqlx::query_scalar(
                "SELECT DISTINCT version FROM traffic WHERE name = $1 AND length = $2 AND start >= $3 AND start < $4
                 ORDER BY version DESC LIMIT $5",
            );
            query.bind(name).bind(length).bind(times.start).bind(times.end).bind(limit as i64)
        };
        self.db.run(|| query().fetch_all(&self.db.pool)).await
    }

    /// Deletes the periods of one `length` that started before a time.
    pub async fn delete_traffic(&self, length: i64, before: i64) -> Result<()> {
        let query = || sqlx::query("DELETE FROM traffic WHERE length = $1 AND start < $2").bind(length).bind(before);
        self.db.run(|| query().execute(&self.db.pool)).await.map(drop)
    }
}
