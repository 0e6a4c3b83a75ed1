//! Says which slot each key of a JSON record fills.

use hashbrown::HashMap;

use crate::formats::json::Wanted;
use crate::memory;
use crate::table::{loose_name, unique_loose_names};

#[derive(Default)]
pub(super) struct Keys {
    exact: HashMap<Box<str>, Wanted>,
    /// Each loose name that just one slot has, with that slot.
    loose: HashMap<String, Option<usize>>,
}

impl Keys {
    /// Takes each name with its slot, and whether that holds a sparse row.
    pub fn new<'a>(slots: impl Iterator<Item = (&'a str, usize, bool)> + Clone) -> Self {
        let mut exact = HashMap::new();
        for (name, slot, is_sparse) in slots.clone() {
            memory::grow_map(&mut exact, 1);
            exact.entry(name.into()).or_insert(if is_sparse { Wanted::Sparse(slot) } else { Wanted::Cell(slot) });
        }
        // `a.b.c` may come as `{"a": {"b": {"c": …}}}`, so its parents are wanted too.
        for (name, ..) in slots.clone() {
            name.match_indices('.').for_each(|(dot, _)| _ = exact.entry(name[..dot].into()).or_insert(Wanted::Within));
        }
        let distinct: HashMap<&str, usize> = slots.map(|(name, slot, _)| (name, slot)).collect();
        Self { exact, loose: unique_loose_names(distinct.into_iter()) }
    }

    #[inline(always)]
    pub fn get(&self, key: &str) -> Option<Wanted> {
        self.exact.get(key).copied()
    }

    /// The one slot whose name differs from `key` only in case, spacing and punctuation.
    pub fn get_loosely(&self, key: &str) -> Option<usize> {
        *self.loose.get(&loose_name(key))?
    }
}
