//! `Idempotency-Key`, which makes it safe to send a POST again.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use utoipa::IntoParams;

use crate::error::{Error, Result, ensure};
use crate::service::IdempotentRequest;

const MAX_KEY_BYTES: usize = 255;

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct Idempotency {
    /// For 24 hours, the same request with the same key makes nothing new, and is answered with what the first one made.
    #[param(rename = "Idempotency-Key", value_type = Option<String>, nullable = false, min_length = 1, max_length = 255, pattern = "^[ -~]+$")]
    pub request: Option<IdempotentRequest>,
}

impl<S: Sync> FromRequestParts<S> for Idempotency {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Some(key) = parts.headers.get("idempotency-key") else { return Ok(Self { request: None }) };
        let key = key.to_str().unwrap_or_default().to_owned();
        ensure!(
            (1..=MAX_KEY_BYTES).contains(&key.len()),
            MalformedRequest,
            "`Idempotency-Key` must be from 1 to {MAX_KEY_BYTES} ASCII characters"
        );
        // Neither `wait` nor the order of the parameters changes what is made.
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let mut pairs: Vec<_> = pairs.filter(|pair| !pair.is_empty() && !pair.starts_with("wait=")).collect();
        pairs.sort_unstable();
        let target = format!("{}?{}", parts.uri.path(), pairs.join("&"));
        Ok(Self { request: Some(IdempotentRequest { key, target }) })
    }
}
