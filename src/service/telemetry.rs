//! Prometheus metrics of requests and jobs. No label takes a value that a user chose, so the number of series is bounded.

use std::time::Duration;

use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::store::Status;

const REQUEST_SECONDS: [f64; 14] =
    [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 25.0, 100.0, 1000.0];
const JOB_SECONDS: [f64; 12] = [0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3600.0];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RouteLabels {
    method: &'static str,
    /// The path as it is declared, such as `/api/v1/jobs/{id}`.
    route: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ReplyLabels {
    status: u16,
    #[prometheus(flatten)]
    route: RouteLabels,
}

pub struct Telemetry {
    registry: Registry,
    requests: Family<ReplyLabels, Counter>,
    request_seconds: Family<RouteLabels, Histogram>,
    jobs: Family<[(&'static str, &'static str); 1], Counter>,
    job_seconds: Histogram,
}

impl Telemetry {
    pub(super) fn new() -> Self {
        let mut new = Self {
            registry: Registry::with_prefix("linclass"),
            requests: Family::default(),
            request_seconds: Family::new_with_constructor(|| Histogram::new(REQUEST_SECONDS)),
            jobs: Family::default(),
            job_seconds: Histogram::new(JOB_SECONDS),
        };
        new.registry.register("http_requests", "Requests that were answered", new.requests.clone());
        new.registry.register(
            "http_request_duration_seconds",
            "Time until the reply began",
            new.request_seconds.clone(),
        );
        new.registry.register("jobs_ended", "Jobs that this process ended", new.jobs.clone());
        new.registry.register("job_duration_seconds", "Time that a worker spent on a job", new.job_seconds.clone());
        Status::ALL.into_iter().filter(|status| status.has_ended()).for_each(|status| new.record_jobs_ended(status, 0));
        new
    }

    pub fn record_request(&self, method: &'static str, route: &str, status: u16, duration: Duration) {
        let labels = ReplyLabels { status, route: RouteLabels { method, route: route.to_owned() } };
        self.requests.get_or_create(&labels).inc();
        self.request_seconds.get_or_create(&labels.route).observe(duration.as_secs_f64());
    }

    pub(super) fn record_job_duration(&self, duration: Duration) {
        self.job_seconds.observe(duration.as_secs_f64());
    }

    pub(super) fn record_jobs_ended(&self, status: Status, count: u64) {
        self.jobs.get_or_create(&[("status", status.name())]).inc_by(count);
    }

    /// Writes these metrics and then the `snapshot` ones, in OpenMetrics' text format.
    pub(super) fn encode(&self, snapshot: &Registry) -> String {
        let mut out = String::new();
        let written = text::encode_registry(&mut out, &self.registry).and_then(|()| text::encode(&mut out, snapshot));
        written.map(|()| out).expect("a string takes any text")
    }
}
