//! Probes and metrics.

use axum::Json;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::{ServiceState, reply};
use crate::error::Result;

#[derive(Serialize, ToSchema)]
pub struct Live {
    live: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Ready {
    ready: bool,
}

/// Answers while the process runs
#[utoipa::path(get, path = "/health/live", tag = "health", responses((status = 200, description = "It is alive", body = Live)))]
pub async fn live() -> Json<Live> {
    Json(Live { live: true })
}

/// Answers while the database and the stored files can be reached, and the service is not stopping
#[utoipa::path(get, path = "/health/ready", tag = "health", responses((status = 200, description = "It is ready", body = Ready)))]
pub async fn ready(service: ServiceState) -> Result<Json<Ready>> {
    service.health.check_ready().await?;
    Ok(Json(Ready { ready: true }))
}

/// Read the metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "health",
    responses((status = 200, description = "The metrics", body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(service: ServiceState) -> Response {
    reply::typed("application/openmetrics-text; version=1.0.0; charset=utf-8", service.health.metrics().await)
}
