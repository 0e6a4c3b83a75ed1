//! Vectors, readers and writers that reserve their memory before they take it.

use std::hash::Hash;
use std::io::{self, BufReader, Read, Write};

use hashbrown::HashMap;
use rayon::prelude::*;
use serde::de::DeserializeOwned;

use super::{Account, can_spare, check, reserve, reserve_for, reserve_table};

/// As `vec![value; count]`.
pub fn filled<T: Clone>(value: T, count: usize) -> Vec<T> {
    reserve_for::<T>(count);
    vec![value; count]
}

/// As [`Vec::with_capacity`].
pub fn with_capacity<T>(count: usize) -> Vec<T> {
    reserve_for::<T>(count);
    Vec::with_capacity(count)
}

/// As [`Iterator::collect`]. What the items hold themselves is asked for as they come.
pub fn collect<T>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let items = items.into_iter().inspect(|_| {
        if std::mem::needs_drop::<T>() {
            check();
        }
    });
    let (least, most) = items.size_hint();
    let mut collected = with_capacity(least);
    if most == Some(least) {
        collected.extend(items);
        return collected;
    }
    items.for_each(|item| push(&mut collected, item));
    collected
}

/// As [`ParallelIterator::collect`].
pub fn par_collect<T: Send>(items: impl IndexedParallelIterator<Item = T>) -> Vec<T> {
    reserve_for::<T>(items.len());
    items.collect()
}

/// As [`Vec::resize`].
pub fn resize<T: Clone>(values: &mut Vec<T>, length: usize, value: T) {
    grow(values, length.saturating_sub(values.len()));
    values.resize(length, value);
}

/// As [`Vec::push`].
#[inline(always)]
pub fn push<T>(values: &mut Vec<T>, value: T) {
    grow(values, 1);
    values.push(value);
}

/// As [`slice::to_vec`].
pub fn cloned<T: Clone>(values: &[T]) -> Vec<T> {
    if !std::mem::needs_drop::<T>() {
        reserve_for::<T>(values.len());
        return values.to_vec();
    }
    collect(values.iter().cloned())
}

/// As [`Vec::reserve`].
#[inline(always)]
pub fn grow<T>(values: &mut Vec<T>, more: usize) {
    if values.capacity() - values.len() < more {
        reallocate(values, more);
    }
}

#[cold]
fn reallocate<T>(values: &mut Vec<T>, more: usize) {
    reserve_for::<T>(values.len().saturating_add(more).max(2 * values.capacity()));
    values.reserve(more);
}

/// As [`String::reserve`].
pub fn grow_text(text: &mut String, more: usize) {
    if text.capacity() - text.len() < more {
        reserve((text.len() + more).max(2 * text.capacity()));
        text.reserve(more);
    }
}

/// As [`HashMap::reserve`].
#[inline(always)]
pub fn grow_map<K: Hash + Eq, V>(map: &mut HashMap<K, V>, more: usize) {
    if map.capacity() - map.len() < more {
        reserve_table::<(K, V)>(map.len() + more);
        map.reserve(more);
    }
}

/// Gathers bytes in memory.
#[derive(Default)]
pub struct ReservingWriter(pub Vec<u8>);

impl Write for ReservingWriter {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        grow(&mut self.0, bytes.len());
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Feeds a parser that cannot reserve for itself. Before each read it reserves room for all that has been parsed to be
/// moved to a vector twice as large.
pub struct ReservingReader<R> {
    inner: R,
    account: Account,
    held_before: u64,
}

impl<R: Read> ReservingReader<R> {
    pub fn buffered(inner: R) -> BufReader<Self> {
        let account = Account::current().unwrap_or_default();
        BufReader::new(Self { inner, held_before: account.held(), account })
    }
}

impl<R: Read> Read for ReservingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        reserve(2 * self.account.held().saturating_sub(self.held_before) as usize);
        self.inner.read(buffer)
    }
}

/// Parses a document of any size. A slice is parsed much faster than a stream, so that is done if there is room for
/// each of its bytes to become a value.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    let most = json.len().saturating_mul(size_of::<serde_json::Value>());
    if most < super::meter::STEP_BYTES || can_spare(most) {
        reserve(most);
        return serde_json::from_slice(json);
    }
    serde_json::from_reader(ReservingReader::buffered(json))
}
