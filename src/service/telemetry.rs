//! Prometheus metrics. No label takes a value that a user chose, so the number of series is bounded.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::Service;
use crate::store::{Backlog, Status};

const REQUEST_SECONDS: [f64; 14] =
    [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 25.0, 100.0, 1000.0];
const JOB_SECONDS: [f64; 12] = [0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3600.0];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct Route {
    pub method: &'static str,
    /// As it is declared, such as `/api/v1/jobs/{id}`.
    pub route: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Answered {
    status: u16,
    #[prometheus(flatten)]
    route: Route,
}

pub struct Telemetry {
    counted: Registry,
    requests: Family<Answered, Counter>,
    request_seconds: Family<Route, Histogram>,
    jobs: Family<[(&'static str, &'static str); 1], Counter>,
    job_seconds: Histogram,
}

impl Telemetry {
    pub(super) fn new() -> Self {
        let mut new = Self {
            counted: Registry::with_prefix("linclass"),
            requests: Family::default(),
            request_seconds: Family::new_with_constructor(|| Histogram::new(REQUEST_SECONDS)),
            jobs: Family::default(),
            job_seconds: Histogram::new(JOB_SECONDS),
        };
        new.counted.register("http_requests", "Requests that were answered", new.requests.clone());
        new.counted.register(
            "http_request_duration_seconds",
            "Time until the reply began",
            new.request_seconds.clone(),
        );
        new.counted.register("jobs_ended", "Jobs that this process ended", new.jobs.clone());
        new.counted.register("job_duration_seconds", "Time that a worker spent on a job", new.job_seconds.clone());
        Status::ALL.into_iter().filter(|status| status.has_ended()).for_each(|status| new.jobs_ended(status, 0));
        new
    }

    pub fn answered(&self, method: &'static str, route: &str, status: u16, took: Duration) {
        let labels = Answered { status, route: Route { method, route: route.to_owned() } };
        self.requests.get_or_create(&labels).inc();
        self.request_seconds.get_or_create(&labels.route).observe(took.as_secs_f64());
    }

    pub fn worked(&self, took: Duration) {
        self.job_seconds.observe(took.as_secs_f64());
    }

    pub(super) fn jobs_ended(&self, status: Status, count: u64) {
        self.jobs.get_or_create(&[("status", status.name())]).inc_by(count);
    }
}

impl Service {
    /// In OpenMetrics' text format.
    pub async fn metrics(self: &Arc<Self>) -> String {
        let backlog =
            tokio::time::timeout(Duration::from_secs(2), self.store.backlog()).await.ok().and_then(Result::ok);
        let mut present = Registry::with_prefix("linclass");
        let mut gauge = |name, help, value: f64| present.register(name, help, ConstGauge::new(value));
        gauge("database_up", "Whether the database answered", u8::from(backlog.is_some()).into());
        if let Some(Backlog { queued, running, oldest }) = backlog {
            let posted = oldest.and_then(|posted| posted.parse::<chrono::DateTime<chrono::Utc>>().ok());
            let waited = posted.map_or(0.0, |posted| (chrono::Utc::now() - posted).as_seconds_f64().max(0.0));
            gauge("jobs_queued", "Jobs in the queue, which all replicas share", queued as f64);
            gauge("jobs_running", "Jobs that are running on any replica", running as f64);
            gauge("queue_wait_seconds", "The age of the oldest queued job", waited);
        }
        gauge("workers_busy", "Jobs that this process is running", self.running.count() as f64);
        gauge("uploads_active", "Files that are being taken in", self.admission.uploads() as f64);
        for (name, usage) in [("model_cache", self.models.usage()), ("dataset_cache", self.tables.usage())] {
            let cache = present.sub_registry_with_prefix(name);
            cache.register("hits", "Uses that found it ready", ConstCounter::new(usage.hits));
            cache.register("misses", "Uses that had to load it", ConstCounter::new(usage.misses));
            cache.register("bytes", "What the cache holds", ConstGauge::new(usage.bytes as f64));
        }
        let mut out = String::new();
        let written =
            text::encode_registry(&mut out, &self.telemetry.counted).and_then(|()| text::encode(&mut out, &present));
        written.map(|()| out).expect("a string takes any text")
    }
}
