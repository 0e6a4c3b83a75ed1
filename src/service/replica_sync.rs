//! Keeps up with what the other replicas do, by listening to the database and by polling it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::datasets::Datasets;
use super::job_runner::JobRunner;
use super::job_tracker::JobTracker;
use super::log::Logs;
use super::model_cache::ModelCache;
use crate::error::Result;
use crate::store::{Notification, Store};

/// This is often enough that a change arrives within a second with no notification at all.
const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// After an outage, workers that are alive get this long to renew their leases.
const LEASE_GRACE_PERIOD: Duration = Duration::from_secs(2);

pub(super) struct ReplicaSync {
    store: Arc<Store>,
    datasets: Arc<Datasets>,
    models: Arc<ModelCache>,
    logs: Arc<Logs>,
    tracker: Arc<JobTracker>,
    runner: Arc<JobRunner>,
}

impl ReplicaSync {
    pub fn new(
        store: &Arc<Store>,
        datasets: &Arc<Datasets>,
        models: &Arc<ModelCache>,
        logs: &Arc<Logs>,
        tracker: &Arc<JobTracker>,
        runner: &Arc<JobRunner>,
    ) -> Self {
        Self {
            store: store.clone(),
            datasets: datasets.clone(),
            models: models.clone(),
            logs: logs.clone(),
            tracker: tracker.clone(),
            runner: runner.clone(),
        }
    }

    pub async fn run(self) {
        tokio::join!(self.listen(), self.poll());
    }

    async fn listen(&self) {
        loop {
            if let Ok(mut listener) = self.store.listen().await {
                while let Ok(notification) = listener.next().await {
                    match notification {
                        Notification::Job(id, status) => self.tracker.announce(id, status),
                        Notification::Model(name) => {
                            drop(tokio::join!(self.models.refresh(&name), self.logs.refresh()))
                        }
                    }
                }
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn poll(&self) {
        let mut last_outage = Instant::now();
        let mut was_up = true;
        loop {
            sleep(POLL_INTERVAL).await;
            let started = Instant::now();
            let refreshed = self.refresh_caches().await;
            match &refreshed {
                Ok(()) if !was_up => tracing::info!("the database is back"),
                Err(error) if was_up => tracing::error!(%error, "lost the database"),
                _ => {}
            }
            was_up = refreshed.is_ok();
            // A database that was only frozen answers late rather than not at all.
            if !was_up || started.elapsed() > LEASE_GRACE_PERIOD {
                last_outage = Instant::now();
                continue;
            }
            if last_outage.elapsed() > LEASE_GRACE_PERIOD
                && let Err(error) = self.runner.recover_abandoned_jobs().await
            {
                tracing::warn!(%error, "could not end leases");
            }
            self.tracker.queued.notify_one();
        }
    }

    async fn refresh_caches(&self) -> Result<()> {
        self.models.refresh_changed().await?;
        self.logs.refresh().await?;
        self.datasets.tables.evict_deleted().await
    }
}
