//! Removes the files that no row names. With the wrong database that would be all of them,
//! so the place for files is first marked as one database's own.

use std::time::{Duration, SystemTime};

use hashbrown::HashSet;

use super::{Shelf, Store, now};
use crate::error::{Result, ensure};

impl Store {
    /// Migrates the database, and makes sure that the files are its own.
    pub(super) async fn pair(&self) -> Result<()> {
        let is_unused = self.blobs.owner().await?.is_none() && self.blobs.is_empty().await?;
        let mut change = self.db.pool.begin_with(self.db.dialect.begin_alone).await?;
        self.db.migrate(&mut change).await?;
        // When a database was made is its identity.
        let known = sqlx::query_as("SELECT created_at, marked FROM folder").fetch_optional(&mut *change).await?;
        let (identity, marked): (String, i64) = match known {
            Some(known) => known,
            None => {
                ensure!(
                    is_unused,
                    DamagedData,
                    "{} has been used before, but {} is missing or empty; restore it, or start in another place",
                    self.blobs,
                    if self.is_shared() { "the database" } else { "`linclass.db`" }
                );
                let identity = now();
                sqlx::query("INSERT INTO folder (created_at) VALUES ($1)")
                    .bind(&identity)
                    .execute(&mut *change)
                    .await?;
                (identity, 0)
            }
        };
        change.commit().await?;
        match self.blobs.owner().await? {
            Some(owner) => ensure!(owner == identity, DamagedData, "{} belongs to another database", self.blobs),
            None => {
                ensure!(
                    self.is_home(marked == 0).await?,
                    DamagedData,
                    "the database's files are not in {}; check --data-dir and --storage-url",
                    self.blobs
                );
                self.blobs.set_owner(&identity).await?;
            }
        }
        if marked == 0 {
            sqlx::query("UPDATE folder SET marked = 1").execute(&self.db.pool).await?;
        }
        Ok(())
    }

    /// Whether a place with no mark holds the database's files, or may be given to a database that has none yet.
    async fn is_home(&self, is_homeless: bool) -> Result<bool> {
        let mut needs_none = true;
        for shelf in Shelf::ALL {
            let named = self.named(shelf).await?;
            if self.blobs.list(shelf).await?.iter().any(|(id, _)| named.contains(id)) {
                return Ok(true);
            }
            needs_none &= named.is_empty();
        }
        Ok(needs_none && is_homeless)
    }

    async fn named(&self, shelf: Shelf) -> Result<HashSet<String>> {
        let query = ["SELECT id FROM datasets", "SELECT file FROM versions"][shelf as usize];
        Ok(self.db.run(|| sqlx::query_scalar(query).fetch_all(&self.db.pool)).await?.into_iter().collect())
    }

    /// A file that is younger than `grace` may be about to get its row.
    pub async fn sweep(&self, grace: Duration) -> Result<()> {
        for shelf in Shelf::ALL {
            let (files, named) = (self.blobs.list(shelf).await?, self.named(shelf).await?);
            let is_old = |written: SystemTime| written.elapsed().unwrap_or_default() >= grace;
            for (id, _) in files.iter().filter(|(id, written)| !named.contains(id) && is_old(*written)) {
                self.blobs.remove(shelf, id).await;
            }
        }
        Ok(())
    }
}
