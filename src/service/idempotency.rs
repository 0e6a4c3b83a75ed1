//! Makes it safe to repeat a request that creates something.

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::lifecycle::blocking;
use crate::error::Result;
use crate::formats::Part;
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
    files: &[Part],
) -> Result<Option<IdempotencyKey>> {
    let Some(IdempotentRequest { key, target }) = request else { return Ok(None) };
    let files = files.to_vec();
    blocking(move || {
        let mut hasher = Sha256::new();
        // Where there are several files, their paths may stand for columns.
        let paths = files.iter().filter(|_| files.len() > 1).map(|file| Ok(file.path.clone().into()));
        let contents = files.iter().map(|file| file.source.bytes()).chain(files.is_empty().then(|| Ok(Bytes::new())));
        for part in [Ok(target.into()), Ok(spec.unwrap_or_default())].into_iter().chain(contents).chain(paths) {
            let part: Bytes = part?;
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
