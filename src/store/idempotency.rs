//! What each request with an `Idempotency-Key` made. Its key is committed together with that thing.

use std::time::Duration;

use sqlx::AnyConnection;

use super::{Store, ago, now};
use crate::error::{Result, ensure};

const RETENTION: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub struct IdempotencyKey {
    pub key: String,
    /// A hash of the request, which tells a retry from another request with the same key.
    pub fingerprint: String,
}

pub(super) async fn insert(db: &mut AnyConnection, idempotency_key: Option<&IdempotencyKey>, made: &str) -> Result<()> {
    let Some(IdempotencyKey { key, fingerprint }) = idempotency_key else { return Ok(()) };
    let query = sqlx::query("INSERT INTO receipts VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING");
    let inserted = query.bind(key).bind(fingerprint).bind(made).bind(now()).execute(db).await?;
    ensure!(inserted.rows_affected() == 1, Conflict, "another request with this Idempotency-Key came first");
    Ok(())
}

impl Store {
    /// Returns the id or reference of what an earlier request with this key made.
    pub async fn created_with(&self, idempotency_key: &IdempotencyKey) -> Result<Option<String>> {
        let query = || sqlx::query_as("SELECT fingerprint, made FROM receipts WHERE idempotency_key = $1");
        let found: Option<(String, String)> =
            self.db.run(|| query().bind(&idempotency_key.key).fetch_optional(&self.db.pool)).await?;
        ensure!(
            found.as_ref().is_none_or(|(fingerprint, _)| *fingerprint == idempotency_key.fingerprint),
            IdempotencyKeyReused,
            "this Idempotency-Key was used for a different request; send a new key, or the same request"
        );
        Ok(found.map(|(_, made)| made))
    }

    pub async fn delete_expired_idempotency_keys(&self) -> Result<()> {
        let query = || sqlx::query("DELETE FROM receipts WHERE created_at < $1").bind(ago(RETENTION));
        self.db.run(|| query().execute(&self.db.pool)).await.map(drop)
    }
}
