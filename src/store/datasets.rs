//! The table of datasets.

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use super::{IdempotencyKey, PageRequest, Store, idempotency};
use crate::error::{Code, Error, Result, bail, ensure, quoted};
use crate::memory;

const DRIVER_COPIES: usize = 2;

#[derive(Clone)]
pub struct DatasetRow {
    pub id: String,
    pub name: Option<String>,
    pub created_at: String,
    pub rows: i64,
    pub columns: i64,
    pub bytes: i64,
    pub checksum: i64,
    /// The profile as JSON. It is left empty in a list.
    pub description: String,
}

fn from_row(row: AnyRow) -> sqlx::Result<DatasetRow> {
    // The driver has made its own copies of the description.
    memory::check();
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
    // The driver copies its arguments. A refusal here rolls the transaction back, and a sweep finds the file.
    memory::reserve(DRIVER_COPIES * row.description.len());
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

fn dataset_not_found(id: &str) -> Error {
    Code::NotFound.because(format!("there is no dataset {}", quoted(id)))
}

impl Store {
    /// `parts` are the datasets that it is combined from, which cannot be deleted from then on.
    pub async fn insert_dataset(
        &self,
        row: &DatasetRow,
        parts: &[String],
        idempotency_key: Option<&IdempotencyKey>,
    ) -> Result<()> {
        let lock = self.db.dialect.for_share;
        let add = || async {
            let mut transaction = self.db.pool.begin().await?;
            insert(&mut transaction, row).await?;
            for part in parts {
                let query = sqlx::query(AssertSqlSafe(format!(
                    "INSERT INTO dataset_parts SELECT $1, $2 WHERE EXISTS (SELECT 1 FROM datasets WHERE id = $2 {lock})"
                )));
                let inserted = query.bind(&row.id).bind(part).execute(&mut *transaction).await?.rows_affected();
                ensure!(inserted == 1, Conflict, "dataset {part} was deleted while it was being combined");
            }
            idempotency::insert(&mut transaction, idempotency_key, &row.id).await?;
            transaction.commit().await.map_err(Error::from)
        };
        self.db.run(add).await
    }

    pub async fn dataset(&self, id: &str) -> Result<DatasetRow> {
        let query = || sqlx::query("SELECT * FROM datasets WHERE id = $1").bind(id).try_map(from_row);
        self.db.run(|| query().fetch_optional(&self.db.pool)).await?.ok_or_else(|| dataset_not_found(id))
    }

    pub async fn ensure_dataset(&self, id: &str) -> Result<()> {
        let query = || sqlx::query("SELECT id FROM datasets WHERE id = $1").bind(id);
        self.db.run(|| query().fetch_optional(&self.db.pool)).await?.map(drop).ok_or_else(|| dataset_not_found(id))
    }

    pub async fn datasets(&self, page: &PageRequest) -> Result<Vec<DatasetRow>> {
        let query = || {
            sqlx::query(
                "SELECT id, name, created_at, row_count, column_count, bytes, checksum, '' AS description
                 FROM datasets WHERE id < $1 ORDER BY id DESC LIMIT $2",
            )
        };
        self.db
            .run(|| query().bind(page.before_id()).bind(page.fetch_limit()).try_map(from_row).fetch_all(&self.db.pool))
            .await
    }

    /// Deletes the row. The caller removes the file.
    pub async fn delete_dataset(&self, id: &str) -> Result<()> {
        let delete = || async {
            let mut transaction = self.db.pool.begin().await?;
            // Deleting first waits for any job or combination that is being posted, so that the next queries see it.
            if sqlx::query("DELETE FROM datasets WHERE id = $1")
                .bind(id)
                .execute(&mut *transaction)
                .await?
                .rows_affected()
                == 0
            {
                return Err(dataset_not_found(id));
            }
            let needing_jobs = sqlx::query_scalar(
                "SELECT id FROM jobs WHERE status IN ('queued', 'running') AND (dataset = $1 OR validation_dataset = $1) LIMIT 1",
            );
            if let Some::<String>(job) = needing_jobs.bind(id).fetch_optional(&mut *transaction).await? {
                bail!(Conflict, "job {job} needs this dataset; wait for it or cancel it");
            }
            let wholes = sqlx::query_scalar("SELECT dataset FROM dataset_parts WHERE part = $1 LIMIT 1");
            if let Some::<String>(whole) = wholes.bind(id).fetch_optional(&mut *transaction).await? {
                bail!(Conflict, "this is a part of dataset {whole}; delete that first");
            }
            sqlx::query("DELETE FROM dataset_parts WHERE dataset = $1").bind(id).execute(&mut *transaction).await?;
            Ok(transaction.commit().await?)
        };
        self.db.run(delete).await
    }
}
