//! Probes.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use super::Shared;
use crate::error::{Code, Result, ensure};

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

/// Answers while the database does and the service is not stopping
#[utoipa::path(get, path = "/health/ready", tag = "health", responses((status = 200, description = "It is ready", body = Ready)))]
pub async fn ready(service: Shared) -> Result<Json<Ready>> {
    ensure!(!service.stopping.is_cancelled(), Unavailable, "linclass is stopping");
    service.store.ping().await.map_err(|error| Code::Unavailable.because(error.detail))?;
    Ok(Json(Ready { ready: true }))
}
