//! Ties the files to one database. With the wrong database, every file would look like an orphan.

use super::layout::Area;
use super::{BlobKind, Store, now};
use crate::error::{Result, ensure};

struct Identity {
    /// The time when the database was made, which tells it from any other.
    created_at: String,
    /// Whether some folder or bucket has been marked as its own.
    has_marked_files: bool,
}

impl Store {
    pub(super) async fn migrate_and_check_owner(&self) -> Result<()> {
        let identity = self.migrate_and_identify().await?;
        match self.blobs.owner().await? {
            Some(owner) => {
                ensure!(owner == identity.created_at, DamagedData, "{} belongs to another database", self.blobs)
            }
            None => {
                ensure!(
                    self.may_adopt_files(&identity).await?,
                    DamagedData,
                    "the database's files are not in {}; check --data-dir and --storage-url",
                    self.blobs
                );
                self.blobs.set_owner(&identity.created_at).await?;
            }
        }
        if !identity.has_marked_files {
            sqlx::query("UPDATE folder SET marked = 1").execute(&self.db.pool).await?;
        }
        Ok(())
    }

    /// A new database is given an identity, but only if there are no files that another one may have left.
    async fn migrate_and_identify(&self) -> Result<Identity> {
        let is_unused = self.blobs.owner().await?.is_none() && self.blobs.is_empty().await?;
        let mut transaction = self.db.pool.begin_with(self.db.dialect.begin_exclusive).await?;
        self.db.migrate(&mut transaction).await?;
        let query = sqlx::query_as("SELECT created_at, marked FROM folder");
        let identity = match query.fetch_optional(&mut *transaction).await? {
            Some::<(String, i64)>((created_at, marked)) => Identity { created_at, has_marked_files: marked != 0 },
            None => {
                ensure!(
                    is_unused,
                    DamagedData,
                    "{} has been used before, but {} is missing or empty; restore it, or start in another place",
                    self.blobs,
                    if self.is_shared() { "the database" } else { "`linclass.db`" }
                );
                let created_at = now();
                let insert = sqlx::query("INSERT INTO folder (created_at) VALUES ($1)").bind(&created_at);
                insert.execute(&mut *transaction).await?;
                Identity { created_at, has_marked_files: false }
            }
        };
        transaction.commit().await?;
        Ok(identity)
    }

    /// A folder or bucket with no owner may be adopted if it holds the database's files, or if there are none yet.
    async fn may_adopt_files(&self, identity: &Identity) -> Result<bool> {
        let mut has_files_elsewhere = identity.has_marked_files;
        for kind in BlobKind::ALL {
            let referenced = self.referenced_files(kind).await?;
            if self.blobs.list(kind, Area::Live).await?.iter().any(|(id, _)| referenced.contains(id)) {
                return Ok(true);
            }
            has_files_elsewhere |= !referenced.is_empty();
        }
        Ok(!has_files_elsewhere)
    }
}
