//! Sets aside the files that no row names. Most are left by a crash, but after a database has lost its latest changes
//! they are somebody's data. So they are kept for a time, and moved back if a row names them again.

use std::time::{Duration, SystemTime};

use hashbrown::HashSet;

use super::layout::Area;
use super::{BlobKind, Store};
use crate::error::Result;

/// How long a file is kept once it has been set aside.
fn retention_hours(kind: BlobKind) -> u64 {
    match kind {
        // This is long enough for a loss to be noticed, and for a newer backup of the database to be found.
        BlobKind::Dataset | BlobKind::Model => 30 * 24,
        // These may hold rows that were meant to be deleted.
        BlobKind::Log => 24,
    }
}

fn age(modified: SystemTime) -> Duration {
    modified.elapsed().unwrap_or_default()
}

impl Store {
    /// Sets aside new orphans and deletes old ones. A file that is younger than `min_age` may be about to get its row.
    pub async fn sweep(&self, min_age: Duration) -> Result<()> {
        self.restore_orphans().await?;
        for kind in BlobKind::ALL {
            // Files are listed before rows are read, so that a file which gets its row meanwhile is seen to have one.
            let live = self.blobs.list(kind, Area::Live).await?;
            let orphans = self.blobs.list(kind, Area::Orphans).await?;
            let referenced = self.referenced_files(kind).await?;
            for (id, modified) in orphans {
                if !referenced.contains(&id) && age(modified) >= Duration::from_hours(retention_hours(kind)) {
                    self.delete_orphan(kind, &id).await;
                }
            }
            for (id, modified) in live {
                if !referenced.contains(&id) && age(modified) >= min_age {
                    self.set_aside(kind, &id).await;
                }
            }
        }
        Ok(())
    }

    /// Moves back the orphans that the database names again.
    pub(super) async fn restore_orphans(&self) -> Result<()> {
        for kind in BlobKind::ALL {
            let orphans = self.blobs.list(kind, Area::Orphans).await?;
            let referenced = self.referenced_files(kind).await?;
            for (id, _) in orphans.iter().filter(|(id, _)| referenced.contains(id)) {
                let file = kind.key(Area::Live, id);
                match self.blobs.rename(&kind.key(Area::Orphans, id), &file).await {
                    Ok(()) => tracing::info!(file, "moved back a file that had been set aside"),
                    Err(error) => tracing::warn!(file, %error, "could not move back a file that had been set aside"),
                }
            }
        }
        Ok(())
    }

    async fn set_aside(&self, kind: BlobKind, id: &str) {
        let file = kind.key(Area::Orphans, id);
        match self.blobs.rename(&kind.key(Area::Live, id), &file).await {
            Ok(()) => {
                tracing::warn!(file, days_kept = retention_hours(kind) / 24, "set aside a file that no row names")
            }
            Err(error) => tracing::warn!(file, %error, "could not set aside a file that no row names"),
        }
    }

    async fn delete_orphan(&self, kind: BlobKind, id: &str) {
        let file = kind.key(Area::Orphans, id);
        match self.blobs.delete(&file).await {
            Ok(()) => tracing::info!(file, "deleted a file that had been set aside"),
            Err(error) => tracing::warn!(file, %error, "could not delete a file that had been set aside"),
        }
    }

    /// The ids of the files that rows name.
    pub(super) async fn referenced_files(&self, kind: BlobKind) -> Result<HashSet<String>> {
        let query = match kind {
            BlobKind::Dataset => "SELECT id FROM datasets",
            BlobKind::Model => "SELECT file FROM versions",
            BlobKind::Log => "SELECT id FROM log_files",
        };
        Ok(self.db.run(|| sqlx::query_scalar(query).fetch_all(&self.db.pool)).await?.into_iter().collect())
    }
}
