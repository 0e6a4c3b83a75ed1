//! The registry's tables: names, their versions, and aliases.

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::{Blob, IdempotencyKey, PageRequest, Store, idempotency, logs, now};
use crate::error::{Code, Error, Result, bail, ensure, listed, quoted};

#[derive(Clone)]
pub struct VersionRow {
    pub name: String,
    pub version: i64,
    pub file: String,
    pub checksum: i64,
    pub job: Option<String>,
    pub created_at: String,
    /// What lists show of the model, as JSON.
    pub summary: String,
}

pub struct AliasRow {
    pub name: String,
    pub alias: String,
    pub version: i64,
}

/// A version, with the state of its model when it was looked up.
pub struct ResolvedVersion {
    pub row: VersionRow,
    /// A count of the changes to the model's versions and aliases.
    pub revision: i64,
    pub last_version: i64,
}

pub struct NewVersion<'a> {
    pub name: &'a str,
    pub blob: &'a Blob,
    pub summary: String,
}

/// The ids of the files whose rows have been deleted, for the caller to remove.
pub struct DeletedFiles {
    pub models: Vec<String>,
    pub logs: Vec<String>,
}

/// What follows the `@` of a reference.
#[derive(Clone, Copy)]
pub enum Selector<'a> {
    /// A bare name means `production` if there is such an alias, and otherwise the newest version.
    Default,
    Latest,
    Version(i64),
    Alias(&'a str),
}

pub fn model_not_found(reference: &str) -> Error {
    Code::NotFound.because(format!("there is no model {}", quoted(reference)))
}

fn from_row(row: AnyRow) -> sqlx::Result<VersionRow> {
    Ok(VersionRow {
        name: row.try_get("name")?,
        version: row.try_get("version")?,
        file: row.try_get("file")?,
        checksum: row.try_get("checksum")?,
        job: row.try_get("job")?,
        created_at: row.try_get("created_at")?,
        summary: row.try_get("summary")?,
    })
}

pub(super) async fn insert(db: &mut AnyConnection, new: &NewVersion<'_>, job: Option<&str>) -> Result<i64> {
    let next = sqlx::query_scalar(
        "INSERT INTO models VALUES ($1, 1, 1)
         ON CONFLICT (name) DO UPDATE SET last_version = models.last_version + 1, revision = models.revision + 1
         RETURNING last_version",
    );
    let version: i64 = next.bind(new.name).fetch_one(&mut *db).await?;
    let query = sqlx::query("INSERT INTO versions VALUES ($1, $2, $3, $4, $5, $6, $7)")
        .bind(new.name)
        .bind(version)
        .bind(&new.blob.id);
    query.bind(new.blob.checksum).bind(job).bind(now()).bind(&new.summary).execute(db).await?;
    Ok(version)
}

pub(super) async fn has_versions(db: &mut AnyConnection, name: &str) -> Result<bool> {
    Ok(sqlx::query("SELECT version FROM versions WHERE name = $1 LIMIT 1")
        .bind(name)
        .fetch_optional(db)
        .await?
        .is_some())
}

impl Store {
    /// Counting the change first also makes the changes to one model take turns.
    pub(super) async fn begin_revision(&self, name: &str) -> Result<sqlx::Transaction<'static, sqlx::Any>> {
        let mut transaction = self.db.pool.begin().await?;
        sqlx::query("UPDATE models SET revision = revision + 1 WHERE name = $1")
            .bind(name)
            .execute(&mut *transaction)
            .await?;
        Ok(transaction)
    }

    pub async fn insert_version(&self, new: &NewVersion<'_>, idempotency_key: Option<&IdempotencyKey>) -> Result<i64> {
        let add = || async {
            let mut transaction = self.db.pool.begin().await?;
            let version = insert(&mut transaction, new, None).await?;
            idempotency::insert(&mut transaction, idempotency_key, &format!("{}@{version}", new.name)).await?;
            transaction.commit().await.map(|()| version).map_err(Error::from)
        };
        self.db.run(add).await
    }

    pub async fn version(&self, name: &str, selector: Selector<'_>) -> Result<Option<ResolvedVersion>> {
        let (number, alias, or_newest) = match selector {
            Selector::Default => (None, "production", true),
            Selector::Latest => (None, "", true),
            Selector::Version(number) => (Some(number), "", false),
            Selector::Alias(alias) => (None, alias, false),
        };
        let query = || {
            sqlx::query(
                "SELECT * FROM versions JOIN models USING (name) WHERE name = $1 AND version = COALESCE($2,
                     (SELECT version FROM aliases WHERE name = $1 AND alias = $3),
                     (SELECT MAX(version) FROM versions WHERE name = $1 AND $4 = 1))",
            )
            .bind(name)
            .bind(number)
            .bind(alias)
            .bind(i64::from(or_newest))
        };
        let found = |row: AnyRow| {
            Ok(ResolvedVersion {
                revision: row.try_get("revision")?,
                last_version: row.try_get("last_version")?,
                row: from_row(row)?,
            })
        };
        self.db.run(|| query().try_map(found).fetch_optional(&self.db.pool)).await
    }

    /// Lists each version's number in order, with the model's revision.
    pub async fn version_numbers(&self, name: &str) -> Result<Vec<(i64, i64)>> {
        let query = || {
            sqlx::query_as(
                "SELECT version, revision FROM versions JOIN models USING (name) WHERE name = $1 ORDER BY version",
            )
        };
        self.db.run(|| query().bind(name).fetch_all(&self.db.pool)).await
    }

    /// Lists the newest version of each model, in the order of their names.
    pub async fn newest_versions(&self, page: &PageRequest) -> Result<Vec<VersionRow>> {
        let query = || {
            sqlx::query(
                "SELECT versions.* FROM models CROSS JOIN versions
                 WHERE models.name > $1 AND versions.name = models.name
                     AND version = (SELECT MAX(version) FROM versions AS own WHERE own.name = models.name)
                 ORDER BY models.name LIMIT $2",
            )
        };
        let after = page.after.as_deref().unwrap_or_default();
        self.db.run(|| query().bind(after).bind(page.fetch_limit()).try_map(from_row).fetch_all(&self.db.pool)).await
    }

    /// Lists a model's versions, the newest first.
    pub async fn versions(&self, name: &str, page: &PageRequest) -> Result<Vec<VersionRow>> {
        let Ok(before) = page.after.as_deref().map_or(Ok(i64::MAX), str::parse) else {
            bail!(InvalidQuery, "`after` must be the `next` of an earlier page")
        };
        let query =
            || sqlx::query("SELECT * FROM versions WHERE name = $1 AND version < $2 ORDER BY version DESC LIMIT $3");
        self.db
            .run(|| query().bind(name).bind(before).bind(page.fetch_limit()).try_map(from_row).fetch_all(&self.db.pool))
            .await
    }

    /// Lists the aliases of the models whose names run from `first` to `last`.
    pub async fn aliases(&self, first: &str, last: &str) -> Result<Vec<AliasRow>> {
        let query = || {
            sqlx::query_as("SELECT name, alias, version FROM aliases WHERE name BETWEEN $1 AND $2 ORDER BY name, alias")
        };
        let rows = self.db.run(|| query().bind(first).bind(last).fetch_all(&self.db.pool)).await?;
        Ok(rows.into_iter().map(|(name, alias, version)| AliasRow { name, alias, version }).collect())
    }

    pub async fn set_alias(&self, name: &str, alias: &str, version: i64) -> Result<()> {
        let set = || async {
            let mut transaction = self.begin_revision(name).await?;
            let query = sqlx::query(
                "INSERT INTO aliases SELECT name, $2, version FROM versions WHERE name = $1 AND version = $3
                 ON CONFLICT (name, alias) DO UPDATE SET version = excluded.version",
            );
            match query.bind(name).bind(alias).bind(version).execute(&mut *transaction).await?.rows_affected() {
                0 => Err(model_not_found(&format!("{name}@{version}"))),
                _ => Ok(transaction.commit().await?),
            }
        };
        self.db.run(set).await
    }

    pub async fn delete_alias(&self, name: &str, alias: &str) -> Result<()> {
        let delete = || async {
            let mut transaction = self.begin_revision(name).await?;
            let query = sqlx::query("DELETE FROM aliases WHERE name = $1 AND alias = $2").bind(name).bind(alias);
            let deleted = query.execute(&mut *transaction).await?.rows_affected();
            ensure!(deleted == 1, NotFound, "model {} has no alias {}", quoted(name), quoted(alias));
            transaction.commit().await.map_err(Error::from)
        };
        self.db.run(delete).await
    }

    /// Deletes one version, or all of them with their aliases. The model's log goes with its last version.
    pub async fn delete_versions(&self, name: &str, version: Option<i64>) -> Result<DeletedFiles> {
        let delete = || async {
            let mut transaction = self.begin_revision(name).await?;
            let delete_aliases = sqlx::query_scalar(
                "DELETE FROM aliases WHERE name = $1 AND version = COALESCE($2, version) RETURNING alias",
            );
            let aliases: Vec<String> = delete_aliases.bind(name).bind(version).fetch_all(&mut *transaction).await?;
            ensure!(
                version.is_none() || aliases.is_empty(),
                Conflict,
                "the alias {} names this version; move or delete it first",
                listed(&aliases)
            );
            let delete = sqlx::query_scalar(
                "DELETE FROM versions WHERE name = $1 AND version = COALESCE($2, version) RETURNING file",
            );
            let files: Vec<String> = delete.bind(name).bind(version).fetch_all(&mut *transaction).await?;
            if files.is_empty() {
                return Err(model_not_found(&version.map_or(name.to_owned(), |version| format!("{name}@{version}"))));
            }
            let logs = match has_versions(&mut transaction, name).await? {
                true => Vec::new(),
                false => logs::delete(&mut transaction, name).await?.unwrap_or_default(),
            };
            Ok(transaction.commit().await.map(|()| DeletedFiles { models: files, logs })?)
        };
        self.db.run(delete).await
    }
}
