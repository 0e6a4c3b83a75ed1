//! How a replica learns what the others have changed: it listens, and asks in case it has missed something.
//! Only PostgreSQL is shared, so only it is spoken to here.

use std::collections::HashMap;

use sqlx::postgres::PgListener;

use super::database::{QUERY_TIMEOUT, with_query_timeout};
use super::{Status, Store};
use crate::error::Result;

pub enum Notification {
    /// A job has a new status, or new progress.
    Job(String, Status),
    /// The versions or aliases of the model of this name have changed.
    Model(String),
}

pub struct Listener(PgListener);

impl Listener {
    /// After an error, another listener is needed.
    pub async fn next(&mut self) -> Result<Notification> {
        loop {
            let Ok(received) = tokio::time::timeout(QUERY_TIMEOUT, self.0.recv()).await else {
                // Silence may be a connection that has died.
                with_query_timeout(sqlx::query("SELECT 1").execute(&mut self.0)).await?;
                continue;
            };
            if let Some((kind, key)) = received?.payload().split_once(' ') {
                let key = key.to_owned();
                return Ok(match Status::from_name(kind) {
                    Some(status) => Notification::Job(key, status),
                    None => Notification::Model(key),
                });
            }
        }
    }
}

impl Store {
    pub async fn listen(&self) -> Result<Listener> {
        let mut listener = with_query_timeout(PgListener::connect(self.db.postgres_url().unwrap_or_default())).await?;
        with_query_timeout(listener.listen("linclass")).await.map(|()| Listener(listener))
    }

    /// The revisions of the models with these names.
    pub async fn revisions(&self, names: &[&str]) -> Result<HashMap<String, i64>> {
        let query = || sqlx::query_as("SELECT name, revision FROM models WHERE name = ANY(string_to_array($1, ','))");
        Ok(self.db.run(|| query().bind(names.join(",")).fetch_all(&self.db.pool)).await?.into_iter().collect())
    }

    /// Those of these datasets that have been deleted.
    pub async fn deleted_datasets(&self, ids: &[String]) -> Result<Vec<String>> {
        let query = || {
            sqlx::query_scalar(
                "SELECT wanted FROM unnest(string_to_array($1, ',')) AS wanted
                 WHERE NOT EXISTS (SELECT 1 FROM datasets WHERE id = wanted)",
            )
        };
        self.db.run(|| query().bind(ids.join(",")).fetch_all(&self.db.pool)).await
    }
}
