//! Removes what is no longer needed: the files of deleted rows, orphaned files, and expired idempotency keys.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::lifecycle::Lifecycle;
use crate::store::{BlobKind, Store};

const INTERVAL: Duration = Duration::from_hours(1);
/// No file waits this long for its row.
const MIN_ORPHAN_AGE: Duration = Duration::from_hours(24);
/// A deletion waits this long for its files to go. If the bucket is slower, the rest is done after the reply.
const REMOVAL_WAIT: Duration = Duration::from_secs(2);

pub(super) async fn run_hourly(store: Arc<Store>) {
    // A local folder was swept as it was opened.
    let mut is_sweep_due = store.blobs.is_remote();
    loop {
        let swept = if is_sweep_due { store.sweep(MIN_ORPHAN_AGE).await } else { Ok(()) };
        if let Err(error) = store.delete_expired_idempotency_keys().await.and(swept) {
            tracing::warn!(%error, "could not clean up the store");
        }
        sleep(INTERVAL).await;
        is_sweep_due = true;
    }
}

/// Removes files whose rows are gone.
pub(super) async fn remove_files(store: &Arc<Store>, lifecycle: &Lifecycle, kind: BlobKind, ids: Vec<String>) {
    let store = store.clone();
    let removal = lifecycle.tasks.spawn(async move {
        for id in ids {
            store.blobs.remove(kind, &id).await;
        }
    });
    let _ = timeout(REMOVAL_WAIT, removal).await;
}
