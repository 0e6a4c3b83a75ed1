//! `Idempotency-Key`, which makes it safe to send a POST again.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use bytes::Bytes;
use sha2::{Digest, Sha256};
use utoipa::IntoParams;

use crate::error::{Code, Error, Result};
use crate::formats::Source;
use crate::service::Service;
use crate::store::Receipt;

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct Idempotency {
    /// For 24 hours, the same request with the same key makes nothing new, and is answered with what the first one made.
    #[param(rename = "Idempotency-Key", nullable = false, min_length = 1, max_length = 255, pattern = "^[ -~]+$")]
    key: Option<String>,
    /// The path, and those parameters that decide what is made.
    #[param(ignore)]
    target: String,
}

impl<S: Sync> FromRequestParts<S> for Idempotency {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let read = |key: &axum::http::HeaderValue| {
            let key = key.to_str().ok().filter(|key| (1..=255).contains(&key.len())).map(str::to_owned);
            key.ok_or_else(|| {
                Code::MalformedRequest.because("`Idempotency-Key` must be from 1 to 255 ASCII characters")
            })
        };
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let mut pairs: Vec<_> = pairs.filter(|pair| !pair.is_empty() && !pair.starts_with("wait=")).collect();
        pairs.sort_unstable();
        let key = parts.headers.get("idempotency-key").map(read).transpose()?;
        Ok(Self { key, target: format!("{}?{}", parts.uri.path(), pairs.join("&")) })
    }
}

impl Idempotency {
    /// The parts are hashed rather than the body, since each try has its own multipart boundary.
    pub async fn receipt(
        self,
        service: &Arc<Service>,
        spec: Option<Bytes>,
        file: Option<&Source>,
    ) -> Result<Option<Receipt>> {
        let (Some(key), file) = (self.key, file.cloned()) else { return Ok(None) };
        let hash = move |_: &Service| {
            let mut hasher = Sha256::new();
            for part in [Some(self.target.into()), spec, file.map(|file| file.bytes()).transpose()?] {
                let part: Bytes = part.unwrap_or_default();
                hasher.update((part.len() as u64).to_le_bytes());
                hasher.update(part);
            }
            Ok(Some(Receipt { key, fingerprint: hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect() }))
        };
        service.blocking(hash).await
    }
}
