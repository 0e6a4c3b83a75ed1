//! The tables of prediction logs and of their files. Adding a file locks its log's row, and so does deleting the log.

use std::ops::Range;

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::models::has_versions;
use super::{Blob, Store, model_not_found, new_id, now};
use crate::error::{Code, Error, Result, ensure, quoted};

pub struct LogRow {
    pub id: String,
    pub name: String,
    /// What the caller asked for, as JSON.
    pub settings: String,
    pub created_at: String,
    /// The rows that were scored but could not be stored.
    pub dropped: i64,
}

#[derive(Clone, Copy)]
pub enum LogContent {
    Predictions,
    Labels,
}

impl LogContent {
    fn name(self) -> &'static str {
        match self {
            Self::Predictions => "predictions",
            Self::Labels => "labels",
        }
    }
}

#[derive(Clone)]
pub struct LogFile {
    pub blob: Blob,
    /// The times of its earliest and its latest row, in milliseconds since 1970.
    pub first_time: i64,
    pub last_time: i64,
    pub rows: i64,
    /// Its size before compression.
    pub plain_bytes: i64,
}

pub fn log_not_found(name: &str) -> Error {
    Code::NotFound.because(format!("model {} has no log; turn it on with PUT /api/v1/models/NAME/log", quoted(name)))
}

fn log_from_row(row: AnyRow) -> sqlx::Result<LogRow> {
    Ok(LogRow {
        id: row.try_get("id")?,
        name: row.try_get("name")?,
        settings: row.try_get("settings")?,
        created_at: row.try_get("created_at")?,
        dropped: row.try_get("dropped")?,
    })
}

fn file_from_row(row: AnyRow) -> sqlx::Result<LogFile> {
    Ok(LogFile {
        blob: Blob { id: row.try_get("id")?, checksum: row.try_get("checksum")?, bytes: row.try_get("bytes")? },
        first_time: row.try_get("first_time")?,
        last_time: row.try_get("last_time")?,
        rows: row.try_get("row_count")?,
        plain_bytes: row.try_get("plain_bytes")?,
    })
}

/// Locks a log, and returns the next number in its sequence.
async fn lock(db: &mut AnyConnection, log: &str) -> Result<i64> {
    let query =
        sqlx::query_scalar("UPDATE logs SET last_sequence = last_sequence + 1 WHERE id = $1 RETURNING last_sequence");
    query.bind(log).fetch_optional(db).await?.ok_or_else(|| Code::NotFound.because("the log has been deleted"))
}

/// Deletes a model's log if it has one, and returns the ids of its files.
pub(super) async fn delete(db: &mut AnyConnection, name: &str) -> Result<Option<Vec<String>>> {
    let find = sqlx::query_scalar("UPDATE logs SET dropped = 0 WHERE name = $1 RETURNING id").bind(name);
    let Some::<String>(id) = find.fetch_optional(&mut *db).await? else { return Ok(None) };
    let files =
        sqlx::query_scalar("DELETE FROM log_files WHERE log = $1 RETURNING id").bind(&id).fetch_all(&mut *db).await?;
    sqlx::query("DELETE FROM logs WHERE id = $1").bind(&id).execute(db).await?;
    Ok(Some(files))
}

impl Store {
    /// Turns a model's log on, or changes its settings. Its key cannot change, since its rows could then not be joined.
    pub async fn set_log(&self, name: &str, key: &str, settings: &str) -> Result<()> {
        let set = || async {
            let mut transaction = self.begin_revision(name).await?;
            if !has_versions(&mut transaction, name).await? {
                return Err(model_not_found(name));
            }
            let query = sqlx::query_scalar(
                "INSERT INTO logs VALUES ($1, $2, $3, $4, $5, 0, 0)
                 ON CONFLICT (name) DO UPDATE SET settings = excluded.settings RETURNING key_column",
            );
            let query = query.bind(new_id()).bind(name).bind(key).bind(settings).bind(now());
            let old_key: String = query.fetch_one(&mut *transaction).await?;
            ensure!(
                old_key == key,
                Conflict,
                "the log's key is {}; to change it, delete the log first",
                quoted(&old_key)
            );
            Ok(transaction.commit().await?)
        };
        self.db.run(set).await
    }

    /// Returns the ids of its files, for the caller to remove.
    pub async fn delete_log(&self, name: &str) -> Result<Vec<String>> {
        let delete = || async {
            let mut transaction = self.begin_revision(name).await?;
            let files = delete(&mut transaction, name).await?.ok_or_else(|| log_not_found(name))?;
            transaction.commit().await.map(|()| files).map_err(Error::from)
        };
        self.db.run(delete).await
    }

    pub async fn log(&self, name: &str) -> Result<Option<LogRow>> {
        let query = || sqlx::query("SELECT * FROM logs WHERE name = $1").bind(name).try_map(log_from_row);
        self.db.run(|| query().fetch_optional(&self.db.pool)).await
    }

    pub async fn logs(&self) -> Result<Vec<LogRow>> {
        self.db.run(|| sqlx::query("SELECT * FROM logs").try_map(log_from_row).fetch_all(&self.db.pool)).await
    }

    pub async fn count_dropped_rows(&self, log: &str, rows: i64) -> Result<()> {
        let query = sqlx::query("UPDATE logs SET dropped = dropped + $2 WHERE id = $1").bind(log).bind(rows);
        self.db.run_without_reserve(query.execute(&self.db.pool)).await.map(drop)
    }

    /// Adds a file after all others, or in the place of those that it `replaces`, which must all be there still.
    pub async fn insert_log_file(
        &self,
        log: &str,
        content: LogContent,
        file: &LogFile,
        replaces: &[String],
    ) -> Result<()> {
        let insert = async {
            let mut transaction = self.db.pool.begin().await?;
            let mut sequence = lock(&mut transaction, log).await?;
            for id in replaces {
                let delete = sqlx::query_scalar("DELETE FROM log_files WHERE id = $1 RETURNING sequence").bind(id);
                let deleted = delete.fetch_optional(&mut *transaction).await?;
                sequence = deleted.ok_or_else(|| Code::Conflict.because("another replica has replaced these files"))?;
            }
            let LogFile { blob, first_time, last_time, rows, plain_bytes } = file;
            let query = sqlx::query("INSERT INTO log_files VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)");
            let query =
                query.bind(&blob.id).bind(log).bind(content.name()).bind(sequence).bind(first_time).bind(last_time);
            query.bind(rows).bind(blob.bytes).bind(blob.checksum).bind(plain_bytes).execute(&mut *transaction).await?;
            transaction.commit().await.map_err(Error::from)
        };
        self.db.run_without_reserve(insert).await
    }

    /// Lists the files that may have rows from within `times`, in the order in which they were stored.
    pub async fn log_files(&self, log: &str, content: LogContent, times: Range<i64>) -> Result<Vec<LogFile>> {
        let query = || {
            let query = sqlx::query(
                "SELECT * FROM log_files WHERE log = $1 AND content = $2 AND last_time >= $3 AND first_time < $4
                 ORDER BY sequence",
            );
            query.bind(log).bind(content.name()).bind(times.start).bind(times.end).try_map(file_from_row)
        };
        self.db.run(|| query().fetch_all(&self.db.pool)).await
    }

    /// Deletes the files whose rows are all from before a time, and returns their ids for the caller to remove.
    pub async fn delete_log_files(&self, log: &str, before: i64) -> Result<Vec<String>> {
        let query = || sqlx::query_scalar("DELETE FROM log_files WHERE log = $1 AND last_time < $2 RETURNING id");
        self.db.run(|| query().bind(log).bind(before).fetch_all(&self.db.pool)).await
    }
}
