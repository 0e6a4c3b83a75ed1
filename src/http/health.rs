//! Probes and metrics.

use std::time::Duration;

use axum::Json;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Shared, reply};
use crate::error::{Result, bail, ensure};

const PROBING: Duration = Duration::from_secs(4);

#[derive(Serialize, ToSchema)]
pub struct Live {
    live: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Ready {
    pub ready: bool,
}

/// Answers while the process runs
#[utoipa::path(get, path = "/health/live", tag = "health", responses((status = 200, description = "It is alive", body = Live)))]
pub async fn live() -> Json<Live> {
    Json(Live { live: true })
}

/// Answers while the database and the stored files can be reached, and the service is not stopping
#[utoipa::path(get, path = "/health/ready", tag = "health", responses((status = 200, description = "It is ready", body = Ready)))]
pub async fn ready(service: Shared) -> Result<Json<Ready>> {
    ensure!(!service.stopping.is_cancelled(), Unavailable, "linclass is stopping");
    tokio::try_join!(
        probe("the database", service.store.ping_database()),
        probe("the stored files", service.store.blobs.ping())
    )?;
    Ok(Json(Ready { ready: true }))
}

/// Anyone may ask, so the cause goes only to the log.
async fn probe(what: &str, ping: impl Future<Output = Result<()>>) -> Result<()> {
    match tokio::time::timeout(PROBING, ping).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => tracing::warn!(%error, "not ready"),
        Err(_) => {}
    }
    bail!(Unavailable, "{what} cannot be reached")
}

/// Read the metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "health",
    responses((status = 200, description = "The metrics", body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(service: Shared) -> Response {
    reply::typed("application/openmetrics-text; version=1.0.0; charset=utf-8", service.metrics().await)
}
