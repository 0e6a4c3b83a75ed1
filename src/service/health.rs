//! Says whether the service is ready, and how busy it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use chrono::{DateTime, Utc};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tokio::time::timeout;

use super::admission::Admission;
use super::datasets::Datasets;
use super::job_tracker::JobTracker;
use super::lifecycle::Lifecycle;
use super::log::Logs;
use super::model_cache::{ModelCache, VersionedModel};
use super::monitor::{Figures, Monitor};
use super::periods::Period;
use super::telemetry::Telemetry;
use crate::error::{Result, bail, ensure};
use crate::memory;
use crate::store::{Backlog, Store};

/// This is within the five seconds that the deployment files give a probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
/// The other metrics are most wanted when the database is down, so they do not wait long for it.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Health {
    pub telemetry: Arc<Telemetry>,
    pub(super) store: Arc<Store>,
    pub(super) datasets: Arc<Datasets>,
    pub(super) models: Arc<ModelCache>,
    pub(super) tracker: Arc<JobTracker>,
    pub(super) admission: Arc<Admission>,
    pub(super) monitor: Arc<Monitor>,
    pub(super) logs: Arc<Logs>,
    pub(super) lifecycle: Lifecycle,
}

impl Health {
    /// Succeeds while the database and the stored files can be reached, and the service is not stopping.
    pub async fn check_ready(&self) -> Result<()> {
        ensure!(!self.lifecycle.stopping.is_cancelled(), Unavailable, "linclass is stopping");
        let database = probe("the database", self.store.ping_database());
        let files = probe("the stored files", self.store.blobs.ping());
        tokio::try_join!(database, files).map(drop)
    }

    /// Returns every metric in OpenMetrics' text format.
    pub async fn metrics(&self) -> String {
        let (backlog, latest) = tokio::join!(
            timeout(DATABASE_TIMEOUT, self.store.backlog()),
            timeout(DATABASE_TIMEOUT, self.monitor.latest())
        );
        let backlog = backlog.ok().and_then(Result::ok);
        let mut snapshot = Registry::with_prefix("linclass");
        let mut gauge = |name, help, value: f64| snapshot.register(name, help, ConstGauge::new(value));
        gauge("database_up", "Whether the database answered", u8::from(backlog.is_some()).into());
        if let Some(Backlog { queued, running, oldest }) = backlog {
            let posted = oldest.and_then(|posted| posted.parse::<DateTime<Utc>>().ok());
            let waited = posted.map_or(0.0, |posted| (Utc::now() - posted).as_seconds_f64().max(0.0));
            gauge("jobs_queued", "Jobs in the queue, which all replicas share", queued as f64);
            gauge("jobs_running", "Jobs that are running on any replica", running as f64);
            gauge("queue_wait_seconds", "The age of the oldest queued job", waited);
        }
        gauge("workers_busy", "Jobs that this process is running", self.tracker.running_count() as f64);
        gauge("uploads_active", "Files that are being taken in", self.admission.uploads() as f64);
        gauge("memory_allocated_bytes", "What requests, jobs and caches hold", memory::allocated() as f64);
        gauge("memory_room_bytes", "What could still be reserved", memory::room() as f64);
        for (name, usage) in [("model_cache", self.models.usage()), ("dataset_cache", self.datasets.tables.usage())] {
            let cache = snapshot.sub_registry_with_prefix(name);
            cache.register("hits", "Uses that found it ready", ConstCounter::new(usage.hits));
            cache.register("misses", "Uses that had to load it", ConstCounter::new(usage.misses));
            cache.register("bytes", "What the cache holds", ConstGauge::new(usage.bytes as f64));
        }
        let dropped = ConstCounter::new(self.logs.queue.dropped_rows.load(Relaxed));
        snapshot.register("log_dropped_rows", "Rows that were scored, but that there was no room to log", dropped);
        register_models(
            snapshot.sub_registry_with_prefix("model"),
            latest.ok().and_then(Result::ok).unwrap_or_default(),
        );
        self.telemetry.encode(&snapshot)
    }
}

fn register_models(registry: &mut Registry, latest: Vec<(VersionedModel, Period, Figures)>) {
    let mut family = |name, help, value: fn(&Figures) -> Option<f64>| {
        let gauges = Family::<[(&str, String); 3], Gauge<f64, AtomicU64>>::default();
        for (model, period, figures) in &latest {
            let period = if *period == Period::Hour { "hour" } else { "day" };
            let labels =
                [("model", model.name().into()), ("version", model.version().to_string()), ("period", period.into())];
            value(figures).map(|value| gauges.get_or_create(&labels).set(value));
        }
        registry.register(name, help, gauges);
    };
    family("rows", "Rows that all replicas served in this period and the last", |of| Some(of.rows as f64));
    family("drifted", "Whether those rows have drifted", |of| of.drifted.map(|drifted| u8::from(drifted).into()));
    family("expected_accuracy", "The accuracy that their probabilities predict", |of| {
        Some(of.expected.as_ref()?.accuracy)
    });
}

/// Anyone may ask whether the service is ready, so the cause goes only to the log.
async fn probe(what: &str, ping: impl Future<Output = Result<()>>) -> Result<()> {
    match timeout(PROBE_TIMEOUT, ping).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => tracing::warn!(%error, "not ready"),
        Err(_) => {}
    }
    bail!(Unavailable, "{what} cannot be reached")
}
