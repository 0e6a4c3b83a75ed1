//! The registry's tables: names, their versions, and aliases.

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::{Blob, Receipt, Store, Window, now, receipts};
use crate::error::{Code, Error, Result, bail, ensure, listed, quoted};

#[derive(Clone)]
pub struct VersionRow {
    pub name: String,
    pub version: i64,
    pub file: String,
    pub checksum: i64,
    pub job: Option<String>,
    pub created_at: String,
    /// JSON.
    pub summary: String,
}

/// A version, and how far its model had come when it was looked up.
pub struct Found {
    pub row: VersionRow,
    pub revision: i64,
    pub last_version: i64,
}

pub struct NewVersion<'a> {
    pub name: &'a str,
    pub blob: &'a Blob,
    pub summary: String,
}

/// What follows the `@` of a reference.
#[derive(Clone, Copy)]
pub enum Selector<'a> {
    /// `production` if there is one, else the newest.
    Default,
    Latest,
    Version(i64),
    Alias(&'a str),
}

pub fn no_model(reference: &str) -> Error {
    Code::NotFound.because(format!("there is no model {}", quoted(reference)))
}

fn read(row: AnyRow) -> sqlx::Result<VersionRow> {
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

impl Store {
    /// Counting the change first also makes the changes to one model take turns.
    async fn begin_revision(&self, name: &str) -> Result<sqlx::Transaction<'static, sqlx::Any>> {
        let mut change = self.db.pool.begin().await?;
        sqlx::query("UPDATE models SET revision = revision + 1 WHERE name = $1")
            .bind(name)
            .execute(&mut *change)
            .await?;
        Ok(change)
    }

    pub async fn insert_version(&self, new: &NewVersion<'_>, receipt: Option<&Receipt>) -> Result<i64> {
        let add = || async {
            let mut change = self.db.pool.begin().await?;
            let version = insert(&mut change, new, None).await?;
            receipts::insert(&mut change, receipt, &format!("{}@{version}", new.name)).await?;
            change.commit().await.map(|()| version).map_err(Error::from)
        };
        self.db.run(add).await
    }

    pub async fn version(&self, name: &str, selector: Selector<'_>) -> Result<Option<Found>> {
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
            Ok(Found {
                revision: row.try_get("revision")?,
                last_version: row.try_get("last_version")?,
                row: read(row)?,
            })
        };
        self.db.run(|| query().try_map(found).fetch_optional(&self.db.pool)).await
    }

    /// Each version's number in order, with the model's revision.
    pub async fn version_numbers(&self, name: &str) -> Result<Vec<(i64, i64)>> {
        let query = || {
            sqlx::query_as(
                "SELECT version, revision FROM versions JOIN models USING (name) WHERE name = $1 ORDER BY version",
            )
        };
        self.db.run(|| query().bind(name).fetch_all(&self.db.pool)).await
    }

    /// The newest version of each model, by name.
    pub async fn newest_versions(&self, window: &Window) -> Result<Vec<VersionRow>> {
        let query = || {
            sqlx::query(
                "SELECT versions.* FROM models CROSS JOIN versions
                 WHERE models.name > $1 AND versions.name = models.name
                     AND version = (SELECT MAX(version) FROM versions AS own WHERE own.name = models.name)
                 ORDER BY models.name LIMIT $2",
            )
        };
        let after = window.after.as_deref().unwrap_or_default();
        self.db.run(|| query().bind(after).bind(window.fetched()).try_map(read).fetch_all(&self.db.pool)).await
    }

    /// The newest first.
    pub async fn versions(&self, name: &str, window: &Window) -> Result<Vec<VersionRow>> {
        let Ok(before) = window.after.as_deref().map_or(Ok(i64::MAX), str::parse) else {
            bail!(InvalidQuery, "`after` must be the `next` of an earlier page")
        };
        let query =
            || sqlx::query("SELECT * FROM versions WHERE name = $1 AND version < $2 ORDER BY version DESC LIMIT $3");
        self.db
            .run(|| query().bind(name).bind(before).bind(window.fetched()).try_map(read).fetch_all(&self.db.pool))
            .await
    }

    /// The name, alias and version of each alias of the models from `first` to `last`.
    pub async fn aliases(&self, first: &str, last: &str) -> Result<Vec<(String, String, i64)>> {
        let query = || {
            sqlx::query_as("SELECT name, alias, version FROM aliases WHERE name BETWEEN $1 AND $2 ORDER BY name, alias")
        };
        self.db.run(|| query().bind(first).bind(last).fetch_all(&self.db.pool)).await
    }

    pub async fn set_alias(&self, name: &str, alias: &str, version: i64) -> Result<()> {
        let set = || async {
            let mut change = self.begin_revision(name).await?;
            let query = sqlx::query(
                "INSERT INTO aliases SELECT name, $2, version FROM versions WHERE name = $1 AND version = $3
                 ON CONFLICT (name, alias) DO UPDATE SET version = excluded.version",
            );
            match query.bind(name).bind(alias).bind(version).execute(&mut *change).await?.rows_affected() {
                0 => Err(no_model(&format!("{name}@{version}"))),
                _ => Ok(change.commit().await?),
            }
        };
        self.db.run(set).await
    }

    pub async fn delete_alias(&self, name: &str, alias: &str) -> Result<()> {
        let delete = || async {
            let mut change = self.begin_revision(name).await?;
            let query = sqlx::query("DELETE FROM aliases WHERE name = $1 AND alias = $2").bind(name).bind(alias);
            let deleted = query.execute(&mut *change).await?.rows_affected();
            ensure!(deleted == 1, NotFound, "model {} has no alias {}", quoted(name), quoted(alias));
            change.commit().await.map_err(Error::from)
        };
        self.db.run(delete).await
    }

    /// One version, or all of them with their aliases. Returns the ids of their files, which are left to the caller.
    pub async fn delete_versions(&self, name: &str, version: Option<i64>) -> Result<Vec<String>> {
        let delete = || async {
            let mut change = self.begin_revision(name).await?;
            let unname = sqlx::query_scalar(
                "DELETE FROM aliases WHERE name = $1 AND version = COALESCE($2, version) RETURNING alias",
            );
            let aliases: Vec<String> = unname.bind(name).bind(version).fetch_all(&mut *change).await?;
            ensure!(
                version.is_none() || aliases.is_empty(),
                Conflict,
                "the alias {} names this version; move or delete it first",
                listed(&aliases)
            );
            let delete = sqlx::query_scalar(
                "DELETE FROM versions WHERE name = $1 AND version = COALESCE($2, version) RETURNING file",
            );
            let files: Vec<String> = delete.bind(name).bind(version).fetch_all(&mut *change).await?;
            if files.is_empty() {
                return Err(no_model(&version.map_or(name.to_owned(), |version| format!("{name}@{version}"))));
            }
            Ok(change.commit().await.map(|()| files)?)
        };
        self.db.run(delete).await
    }
}
