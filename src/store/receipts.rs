//! What each request with an `Idempotency-Key` made. A receipt is committed together with that thing.

use std::time::Duration;

use sqlx::AnyConnection;

use super::{Store, ago, now};
use crate::error::{Result, ensure};

const KEPT_FOR: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub struct Receipt {
    pub key: String,
    /// A hash of what was asked for.
    pub fingerprint: String,
}

pub(super) async fn insert(db: &mut AnyConnection, receipt: Option<&Receipt>, made: &str) -> Result<()> {
    let Some(Receipt { key, fingerprint }) = receipt else { return Ok(()) };
    let query = sqlx::query("INSERT INTO receipts VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING");
    let inserted = query.bind(key).bind(fingerprint).bind(made).bind(now()).execute(db).await?;
    ensure!(inserted.rows_affected() == 1, Conflict, "another request with this Idempotency-Key came first");
    Ok(())
}

impl Store {
    /// The id or reference of what an earlier request with this key made.
    pub async fn made_before(&self, receipt: &Receipt) -> Result<Option<String>> {
        let query = || sqlx::query_as("SELECT fingerprint, made FROM receipts WHERE idempotency_key = $1");
        let found: Option<(String, String)> =
            self.db.run(|| query().bind(&receipt.key).fetch_optional(&self.db.pool)).await?;
        ensure!(
            found.as_ref().is_none_or(|found| found.0 == receipt.fingerprint),
            IdempotencyKeyReused,
            "this Idempotency-Key was used for a different request; send a new key, or the same request"
        );
        Ok(found.map(|found| found.1))
    }

    pub async fn drop_old_receipts(&self) -> Result<()> {
        let query = || sqlx::query("DELETE FROM receipts WHERE created_at < $1").bind(ago(KEPT_FOR));
        self.db.run(|| query().execute(&self.db.pool)).await.map(drop)
    }
}
