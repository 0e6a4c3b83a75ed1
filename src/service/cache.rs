//! Things that are costly to load, within a budget of bytes. The least used are dropped.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use quick_cache::sync::DefaultLifecycle;
use quick_cache::{OptionsBuilder, Weighter};

use crate::error::Result;

pub(super) trait Weigh: Clone {
    fn bytes(&self) -> u64;

    /// It counts as at least this share of the cache, if something other than its bytes is scarce.
    fn least_share(&self) -> f64 {
        0.0
    }
}

#[derive(Clone)]
struct Scale {
    capacity: u64,
}

impl<T: Weigh> Weighter<String, T> for Scale {
    fn weight(&self, _: &String, item: &T) -> u64 {
        item.bytes().max((item.least_share() * self.capacity as f64) as u64).max(1)
    }
}

pub(super) struct Cache<T> {
    items: quick_cache::sync::Cache<String, T, Scale, foldhash::fast::RandomState>,
    hits: AtomicU64,
    misses: AtomicU64,
}

pub(super) struct CacheUsage {
    pub hits: u64,
    pub misses: u64,
    pub bytes: u64,
}

impl<T: Weigh> Cache<T> {
    pub fn new(bytes: u64) -> Self {
        // With one shard, a single item may take the whole budget.
        let options = OptionsBuilder::new().shards(1).estimated_items_capacity(1000).weight_capacity(bytes).build();
        let items = quick_cache::sync::Cache::with_options(
            options.expect("valid options"),
            Scale { capacity: bytes },
            Default::default(),
            DefaultLifecycle::default(),
        );
        Self { items, hits: 0.into(), misses: 0.into() }
    }

    pub fn get(&self, key: &str) -> Option<T> {
        self.items.get(key).inspect(|_| _ = self.hits.fetch_add(1, Relaxed))
    }

    pub fn peek(&self, key: &str) -> Option<T> {
        self.items.peek(key)
    }

    /// If several callers want the same item at once, only one of them loads it.
    pub async fn get_or_load(&self, key: &str, load: impl Future<Output = Result<T>>) -> Result<T> {
        let counted = async {
            self.misses.fetch_add(1, Relaxed);
            load.await
        };
        self.items.get_or_insert_async(key, counted).await
    }

    pub fn insert(&self, key: String, item: T) {
        self.items.insert(key, item);
    }

    pub fn remove(&self, key: &str) {
        self.items.remove(key);
    }

    pub fn keys(&self) -> Vec<String> {
        self.items.iter().map(|(key, _)| key).collect()
    }

    pub fn usage(&self) -> CacheUsage {
        let bytes = self.items.iter().map(|(_, item)| item.bytes()).sum();
        CacheUsage { hits: self.hits.load(Relaxed), misses: self.misses.load(Relaxed), bytes }
    }
}
