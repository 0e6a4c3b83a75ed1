//! The dictionaries that the chunks of a file share, so that a level is spelt once in a stored table and a job seldom
//! hashes a string. One that has outgrown its use or its memory is closed, and the column goes on with a new one.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use crate::memory;
use crate::table::file::Record;
use crate::table::{Column, Dictionary, Findings, Packed, ParseOptions};

/// All open dictionaries may hold this much, and at most the machine's memory divided by this.
const MAX_BYTES: u64 = 256 << 20;
const MEMORY_DIVISOR: u64 = 12;
/// A dictionary of this size is closed if most of its cells are different, as those of texts and ids are.
const MAX_UNREPEATED_BYTES: usize = 4 << 20;

pub struct Dictionaries<'a> {
    /// Each column's open dictionary, and its number in the file.
    open: Vec<Mutex<Option<(u64, Dictionary)>>>,
    next_number: AtomicU64,
    bytes: AtomicUsize,
    parse_options: &'a ParseOptions,
}

pub struct Coded {
    pub codes: Packed,
    pub dictionary: u64,
    pub closed: Option<ClosedDictionary>,
}

/// A dictionary that is to be written, with what its spellings show.
pub struct ClosedDictionary {
    pub column: usize,
    pub record: Record,
    pub findings: Findings,
}

impl<'a> Dictionaries<'a> {
    pub fn new(columns: usize, parse_options: &'a ParseOptions) -> Self {
        let open = (0..columns).map(|_| Mutex::default()).collect();
        Self { open, next_number: 0.into(), bytes: 0.into(), parse_options }
    }

    /// Whether another thread is coding this column now.
    pub fn is_busy(&self, index: usize) -> bool {
        self.open[index].try_lock().is_err()
    }

    /// Codes a chunk of the column at `index`. Chunks may come in any order.
    pub fn encode(&self, index: usize, column: &Column, rows: usize) -> Coded {
        let mut open = self.open[index].lock().unwrap_or_else(PoisonError::into_inner);
        let before = open.as_ref().map_or(0, |(_, dictionary)| dictionary.bytes());
        let (number, dictionary) =
            open.get_or_insert_with(|| (self.next_number.fetch_add(1, Relaxed), Dictionary::default()));
        let number = *number;
        let codes = dictionary.encode(column, rows);
        let own = dictionary.bytes();
        let total = self.bytes.fetch_add(own - before, Relaxed) + own - before;
        let is_unrepeated = own > MAX_UNREPEATED_BYTES && 2 * dictionary.spellings() > dictionary.cells();
        let is_crowding = total as u64 > MAX_BYTES.min(memory::share(MEMORY_DIVISOR)) && own * self.open.len() >= total;
        let closing = open.take_if(|_| is_unrepeated || is_crowding);
        drop(open);
        Coded { codes, dictionary: number, closed: closing.map(|open| self.close(index, open)) }
    }

    pub fn close_all(&self) -> Vec<ClosedDictionary> {
        let close = |(index, open): (usize, &Mutex<Option<_>>)| {
            Some(self.close(index, open.lock().unwrap_or_else(PoisonError::into_inner).take()?))
        };
        // The widest dictionaries are often side by side, so each is a task of its own.
        let closed = memory::par_collect(self.open.par_iter().enumerate().with_max_len(1).map(memory::inherit(close)));
        memory::collect(closed.into_iter().flatten())
    }

    fn close(&self, column: usize, (number, dictionary): (u64, Dictionary)) -> ClosedDictionary {
        self.bytes.fetch_sub(dictionary.bytes(), Relaxed);
        let mut findings = Findings::default();
        let names = findings.add_words(dictionary.finish(), self.parse_options);
        ClosedDictionary { column, record: Record::dictionary(number, &names), findings }
    }
}
