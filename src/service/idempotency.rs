//! Makes it safe to repeat a request that creates something.

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::lifecycle::blocking;
use crate::error::Result;
use crate::formats::Source;
use crate::store::{IdempotencyKey, Store};

pub struct IdempotentRequest {
    /// The key that the client chose.
    pub key: String,
    /// The route, with those parameters that decide what is made.
    pub target: String,
}

/// Gives the key a hash of its request. The parts are hashed rather than the body, since each try has its own
/// multipart boundary.
pub(super) async fn fingerprint(
    request: Option<IdempotentRequest>,
    spec: Option<Bytes>,
    file: Option<&Source>,
) -> Result<Option<IdempotencyKey>> {
    let Some(IdempotentRequest { key, target }) = request else { return Ok(None) };
    let file = file.cloned();
    blocking(move || {
        let mut hasher = Sha256::new();
        for part in [Some(target.into()), spec, file.map(|file| file.bytes()).transpose()?] {
            let part: Bytes = part.unwrap_or_default();
            hasher.update((part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        let fingerprint = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Some(IdempotencyKey { key, fingerprint }))
    })
    .await
}

pub(super) enum Created<T> {
    Now(T),
    /// An earlier request made the thing with this id or reference.
    Earlier(String),
}

/// Runs `create` unless a request with the same key has succeeded. `create` must store the key with what it makes.
pub(super) async fn create_once<T>(
    store: &Store,
    key: Option<IdempotencyKey>,
    create: impl Future<Output = Result<T>>,
) -> Result<Created<T>> {
    let Some(key) = key else { return create.await.map(Created::Now) };
    if let Some(id) = store.created_with(&key).await? {
        return Ok(Created::Earlier(id));
    }
    match create.await {
        Ok(created) => Ok(Created::Now(created)),
        // A concurrent copy of the request may have come first, or the commit may have gone through unheard.
        Err(error) => store.created_with(&key).await?.map(Created::Earlier).ok_or(error),
    }
}
