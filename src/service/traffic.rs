//! Counts the rows that each version serves, and adds the counts to the database, where those of all replicas meet.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Duration;

use hashbrown::HashMap;
use tokio::time::sleep;

use super::lifecycle::in_background;
use super::model_cache::VersionedModel;
use super::periods::Period;
use super::stored_json::{from_large, to_large};
use crate::error::{Error, Result};
use crate::model::drift::Tally;
use crate::store::{Store, TrafficKey, now_millis};

pub(super) const FLUSH_INTERVAL: Duration = Duration::from_secs(2);
/// After this many days, only whole days are kept.
const HOURLY_DAYS: u32 = 14;
/// A transaction adds to at most this many periods, so that it holds its locks briefly.
const PERIODS_AT_ONCE: usize = 64;

/// What one version has served since the last flush.
pub(super) struct Counter {
    name: String,
    version: i64,
    tally: Mutex<Tally>,
    /// The rows of the last few seconds, which decide how many are sampled.
    pub recent_rows: AtomicU64,
    last_served: AtomicI64,
}

impl Counter {
    pub fn add(&self, tally: &Tally) {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner).merge(tally);
    }
}

pub(super) struct Traffic {
    store: Arc<Store>,
    /// How long counts are kept. With 0, none are made.
    pub days: u32,
    /// Each is under its version's reference.
    counters: RwLock<HashMap<String, Arc<Counter>>>,
    /// What the database has yet to take. Whoever flushes holds this.
    unsaved: Arc<tokio::sync::Mutex<BTreeMap<TrafficKey, Tally>>>,
}

impl Traffic {
    pub fn new(store: &Arc<Store>, days: u32) -> Arc<Self> {
        Arc::new(Self { store: store.clone(), days, counters: RwLock::default(), unsaved: Arc::default() })
    }

    pub fn counter(&self, model: &VersionedModel) -> Option<Arc<Counter>> {
        if self.days == 0 {
            return None;
        }
        let found = self.counters.read().unwrap_or_else(PoisonError::into_inner).get(model.reference()).cloned();
        found.or_else(|| {
            let new = Counter {
                name: model.name().to_owned(),
                version: model.version(),
                tally: Mutex::default(),
                recent_rows: 0.into(),
                last_served: now_millis().into(),
            };
            let mut counters = self.counters.write().unwrap_or_else(PoisonError::into_inner);
            Some(counters.entry(model.reference().to_owned()).or_insert(Arc::new(new)).clone())
        })
    }

    /// The references of the versions that this process has served in the last two days, the latest first.
    pub fn served(&self) -> Vec<String> {
        let counters = self.counters.read().unwrap_or_else(PoisonError::into_inner);
        let with_time =
            |(reference, counter): (&String, &Arc<Counter>)| (counter.last_served.load(Relaxed), reference.clone());
        let mut served: Vec<_> = counters.iter().map(with_time).collect();
        served.sort_unstable();
        served.into_iter().rev().map(|(_, reference)| reference).collect()
    }

    /// The time from which periods of this length are kept.
    pub fn kept_since(&self, period: Period) -> i64 {
        let days = if period == Period::Hour { self.days.min(HOURLY_DAYS) } else { self.days };
        period.start_of(now_millis() - i64::from(days) * Period::Day.millis())
    }

    pub async fn run(self: Arc<Self>) {
        let mut cleaned_hour = None;
        loop {
            sleep(FLUSH_INTERVAL).await;
            self.age_counters();
            self.flush().await;
            let hour = Some(Period::Hour.start_of(now_millis()));
            if cleaned_hour != hour && self.delete_expired().await.is_ok() {
                cleaned_hour = hour;
            }
        }
    }

    async fn delete_expired(&self) -> Result<()> {
        for period in Period::ALL {
            self.store.delete_traffic(period.millis(), self.kept_since(period)).await?;
        }
        Ok(())
    }

    fn age_counters(&self) {
        let idle_since = now_millis() - 2 * Period::Day.millis();
        self.counters.write().unwrap_or_else(PoisonError::into_inner).retain(|_, counter| {
            let recent_rows = counter.recent_rows.load(Relaxed);
            counter.recent_rows.fetch_sub(recent_rows.div_ceil(2), Relaxed);
            recent_rows > 0 || Arc::strong_count(counter) > 1 || counter.last_served.load(Relaxed) > idle_since
        });
    }

    /// Stores all that has been counted. What the database does not take is kept for the next time.
    pub async fn flush(self: &Arc<Self>) {
        let (this, mut unsaved) = (self.clone(), self.unsaved.clone().lock_owned().await);
        let save = async move {
            this.gather(&mut unsaved);
            while !unsaved.is_empty() {
                let periods: Vec<_> = unsaved.iter().take(PERIODS_AT_ONCE).collect();
                this.store.add_traffic(&periods, add).await?;
                (0..PERIODS_AT_ONCE).for_each(|_| drop(unsaved.pop_first()));
            }
            Ok(())
        };
        in_background("store the counts of predictions", save).await;
    }

    fn gather(&self, unsaved: &mut BTreeMap<TrafficKey, Tally>) {
        let now = now_millis();
        for counter in self.counters.read().unwrap_or_else(PoisonError::into_inner).values() {
            let tally = std::mem::take(&mut *counter.tally.lock().unwrap_or_else(PoisonError::into_inner));
            if tally.rows == 0 {
                continue;
            }
            counter.last_served.store(now, Relaxed);
            for period in Period::ALL {
                let (name, version) = (counter.name.clone(), counter.version);
                let key = TrafficKey { name, version, length: period.millis(), start: period.start_of(now) };
                unsaved.entry(key).or_default().merge(&tally);
            }
        }
    }
}

fn add(new: &Tally, stored: &str) -> String {
    // One damaged period must not keep all others from being stored.
    let warn = |error: &Error| tracing::warn!(%error, "started a period's counts afresh");
    let mut sum = Some(stored)
        .filter(|json| !json.is_empty())
        .and_then(|json| from_large::<Tally>(json).inspect_err(warn).ok())
        .unwrap_or_default();
    sum.merge(new);
    to_large(&sum)
}
