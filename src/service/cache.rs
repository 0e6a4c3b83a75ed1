//! Things that are costly to load, within a budget of bytes. The least used are dropped.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use quick_cache::sync::DefaultLifecycle;
use quick_cache::{OptionsBuilder, Weighter};

use crate::error::Result;

pub(super) trait Weighed: Clone {
    fn bytes(&self) -> u64;
}

#[derive(Clone)]
struct AtLeast(u64);

impl<T: Weighed> Weighter<String, T> for AtLeast {
    fn weight(&self, _: &String, item: &T) -> u64 {
        item.bytes().max(self.0)
    }
}

pub(super) struct Cache<T> {
    items: quick_cache::sync::Cache<String, T, AtLeast, foldhash::fast::RandomState>,
    hits: AtomicU64,
    misses: AtomicU64,
}

pub(super) struct Usage {
    pub hits: u64,
    pub misses: u64,
    pub bytes: u64,
}

impl<T: Weighed> Cache<T> {
    pub fn new(bytes: u64, most_items: u64) -> Self {
        // With one shard, a single item may take the whole budget.
        let options = OptionsBuilder::new().shards(1).estimated_items_capacity(1000).weight_capacity(bytes).build();
        let items = quick_cache::sync::Cache::with_options(
            options.expect("valid options"),
            AtLeast(bytes / most_items),
            Default::default(),
            DefaultLifecycle::default(),
        );
        Self { items, hits: 0.into(), misses: 0.into() }
    }

    pub fn get(&self, key: &str) -> Option<T> {
        self.items.get(key).inspect(|_| _ = self.hits.fetch_add(1, Relaxed))
    }

    /// Of those who want the same item at once, only one loads it.
    pub async fn load(&self, key: &str, load: impl Future<Output = Result<T>>) -> Result<T> {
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

    pub fn usage(&self) -> Usage {
        let bytes = self.items.iter().map(|(_, item)| item.bytes()).sum();
        Usage { hits: self.hits.load(Relaxed), misses: self.misses.load(Relaxed), bytes }
    }
}
