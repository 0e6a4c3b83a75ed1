//! The table of datasets.

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::{Shelf, Store, Window};
use crate::error::{Result, bail, ensure, quoted};

#[derive(Clone)]
pub struct DatasetRow {
    pub id: String,
    pub name: Option<String>,
    pub created_at: String,
    pub rows: i64,
    pub columns: i64,
    pub bytes: i64,
    pub checksum: i64,
    /// JSON. Empty in a list.
    pub description: String,
}

fn read(row: AnyRow) -> sqlx::Result<DatasetRow> {
    Ok(DatasetRow {
        id: row.try_get("id")?,
        name: row.try_get("name")?,
        created_at: row.try_get("created_at")?,
        rows: row.try_get("row_count")?,
        columns: row.try_get("column_count")?,
        bytes: row.try_get("bytes")?,
        checksum: row.try_get("checksum")?,
        description: row.try_get("description")?,
    })
}

pub(super) async fn insert(db: &mut AnyConnection, row: &DatasetRow) -> Result<()> {
    let query = sqlx::query("INSERT INTO datasets VALUES ($1, $2, $3, $4, $5, $6, $7, $8)")
        .bind(&row.id)
        .bind(&row.name)
        .bind(&row.created_at);
    Ok(query
        .bind(row.rows)
        .bind(row.columns)
        .bind(row.bytes)
        .bind(row.checksum)
        .bind(&row.description)
        .execute(db)
        .await
        .map(drop)?)
}

impl Store {
    pub async fn insert_dataset(&self, row: &DatasetRow) -> Result<()> {
        insert(&mut *self.db.acquire().await?, row).await
    }

    pub async fn dataset(&self, id: &str) -> Result<DatasetRow> {
        match sqlx::query("SELECT * FROM datasets WHERE id = $1")
            .bind(id)
            .try_map(read)
            .fetch_optional(&self.db)
            .await?
        {
            Some(row) => Ok(row),
            None => bail!(NotFound, "there is no dataset {}", quoted(id)),
        }
    }

    pub async fn datasets(&self, window: &Window) -> Result<Vec<DatasetRow>> {
        let query = sqlx::query(
            "SELECT id, name, created_at, row_count, column_count, bytes, checksum, '' AS description
             FROM datasets WHERE id < $1 ORDER BY id DESC LIMIT $2",
        );
        Ok(query.bind(window.before_id()).bind(window.fetched()).try_map(read).fetch_all(&self.db).await?)
    }

    pub async fn delete_dataset(&self, id: &str) -> Result<()> {
        let mut change = self.db.begin().await?;
        let deleted = sqlx::query("DELETE FROM datasets WHERE id = $1").bind(id).execute(&mut *change).await?;
        ensure!(deleted.rows_affected() == 1, NotFound, "there is no dataset {}", quoted(id));
        let users = sqlx::query_scalar(
            "SELECT id FROM jobs WHERE status IN ('queued', 'running') AND (dataset = $1 OR validation_dataset = $1) LIMIT 1",
        );
        if let Some::<String>(job) = users.bind(id).fetch_optional(&mut *change).await? {
            bail!(Conflict, "job {job} needs this dataset; wait for it or cancel it");
        }
        change.commit().await?;
        self.blobs.remove(Shelf::Datasets, id);
        Ok(())
    }
}
