//! What goes on in the background: sweeping, and keeping up with the other replicas.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::Service;
use crate::error::Result;
use crate::store::Notice;

/// Often enough that a change arrives within a second with no notice at all.
const POLL: Duration = Duration::from_millis(400);
/// After an outage, workers that are alive get this long to renew their leases.
const REPRIEVE: Duration = Duration::from_secs(2);
const TIDY: Duration = Duration::from_hours(1);
/// No file waits this long for its row.
const ORPHAN_AGE: Duration = Duration::from_hours(24);

impl Service {
    pub(super) async fn start_upkeep(self: &Arc<Self>) -> Result<()> {
        if !self.store.is_shared() {
            self.recover_jobs().await?;
        }
        let service = self.clone();
        let upkeep = async move {
            match service.store.is_shared() {
                true => drop(tokio::join!(service.tidy(), service.listen(), service.poll())),
                false => service.tidy().await,
            }
        };
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(upkeep));
        Ok(())
    }

    async fn tidy(&self) {
        // A local folder was swept as it was opened.
        let mut is_swept = !self.store.blobs.is_remote();
        loop {
            let swept = if std::mem::take(&mut is_swept) { Ok(()) } else { self.store.sweep(ORPHAN_AGE).await };
            if let Err(error) = self.store.drop_old_receipts().await.and(swept) {
                tracing::warn!(%error, "could not tidy the store");
            }
            sleep(TIDY).await;
        }
    }

    async fn listen(&self) {
        loop {
            if let Ok(mut listener) = self.store.listen().await {
                while let Ok(notice) = listener.next().await {
                    match notice {
                        Notice::Job(id, status) => self.job_changed(id, status),
                        Notice::Model(name) => drop(self.refresh(&name).await),
                    }
                }
            }
            sleep(POLL).await;
        }
    }

    async fn poll(&self) {
        let (mut last_trouble, mut was_up) = (Instant::now(), true);
        loop {
            sleep(POLL).await;
            let asked = Instant::now();
            let polled = self.drop_what_is_stale().await;
            match (&polled, std::mem::replace(&mut was_up, polled.is_ok())) {
                (Ok(()), false) => tracing::info!("the database is back"),
                (Err(error), true) => tracing::error!(%error, "lost the database"),
                _ => {}
            }
            // A database that was only frozen answers late rather than not at all.
            if polled.is_err() || asked.elapsed() > REPRIEVE {
                last_trouble = Instant::now();
                continue;
            }
            if last_trouble.elapsed() > REPRIEVE
                && let Err(error) = self.recover_jobs().await
            {
                tracing::warn!(%error, "could not end leases");
            }
            self.queued.notify_one();
        }
    }

    async fn drop_what_is_stale(&self) -> Result<()> {
        self.refresh_changed().await?;
        self.store.deleted_datasets(&self.tables.keys()).await?.iter().for_each(|id| self.tables.remove(id));
        Ok(())
    }
}
