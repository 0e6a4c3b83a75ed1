//! Counts the terms of some texts. Each text is cut up only once, for both the vocabulary and the design matrix.

use std::ops::{Range, RangeInclusive};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::tokens::{Tokenizer, term_hash};
use crate::control::Control;
use crate::error::Result;
use crate::features::frame::{CHUNK_ROWS, TrainingRows};
use crate::features::value::Value;
use crate::linalg::Csr;
use crate::memory;

/// The texts of a run of consecutive rows.
pub struct Texts<'a> {
    pub training: TrainingRows<'a>,
    pub input: usize,
    pub rows: Range<usize>,
    pub tokenizer: Tokenizer,
}

impl Texts<'_> {
    /// A row's text, and the number of observations that it counts as.
    fn get(&self, row: usize) -> (&str, f32) {
        let text = if let Value::Text(text) = self.training.frame.value(self.input, row) { text } else { "" };
        (text, self.training.counts.get(row).copied().unwrap_or(0.0))
    }
}

pub struct Term {
    pub hash: u64,
    /// Terms are numbered as they are first met.
    pub id: u32,
    /// How many texts have it, each by its count.
    pub texts: f32,
    /// Where its latest entry is, among the entries of all rows. It wraps around.
    last_entry: u32,
}

/// The terms of a run of consecutive rows.
#[derive(Default)]
pub struct TermCounts {
    pub terms: HashTable<Term>,
    /// The spellings of all terms, end to end in the order of their ids.
    spellings: String,
    spelling_ends: Vec<usize>,
    /// A row for each text. Its indices are ids of terms, and its values say how often the text has them.
    pub chunks: Vec<Csr<'static>>,
}

impl TermCounts {
    /// Returns nothing if there is no memory to spare for the rows.
    pub fn of(texts: &Texts, control: &Control) -> Result<Option<Self>> {
        let mut chunks = Vec::new();
        let keep = |_: &Self, mut chunk: Csr<'static>| {
            chunk.indices.to_mut().shrink_to_fit();
            chunk.values.to_mut().shrink_to_fit();
            chunks.push(chunk);
            texts.training.frame.spill.keeps(0)
        };
        Ok(Self::count(texts, &(0..=u64::MAX), keep, control)?.map(|counted| Self { chunks, ..counted }))
    }

    /// Counts only the terms that have one of these hashes, and keeps no rows. Returns nothing if they take too much.
    pub fn of_hashes(
        texts: &Texts,
        hashes: &RangeInclusive<u64>,
        max_bytes: usize,
        control: &Control,
    ) -> Result<Option<Self>> {
        Self::count(texts, hashes, |counted, _| counted.bytes() <= max_bytes, control)
    }

    fn bytes(&self) -> usize {
        self.terms.allocation_size() + self.spellings.capacity() + size_of::<usize>() * self.spelling_ends.capacity()
    }

    /// Reserves memory for so many more terms, unless there is room for them already.
    fn make_room(&mut self, terms: usize) {
        if self.terms.capacity() < self.terms.len() + terms {
            memory::reserve_table::<Term>(self.terms.len() + terms);
            self.terms.reserve(terms, |term| term.hash);
        }
        memory::grow(&mut self.spelling_ends, terms);
    }

    /// Hands each chunk of rows to `take`, and gives up if that returns false.
    fn count(
        texts: &Texts,
        hashes: &RangeInclusive<u64>,
        mut take: impl FnMut(&Self, Csr<'static>) -> bool,
        control: &Control,
    ) -> Result<Option<Self>> {
        let Texts { rows, tokenizer, .. } = texts;
        // A table looks at both ends of a hash, so a range is of its middle bits.
        let is_wanted = |hash: u64| hashes.contains(&hash.rotate_left(16));
        let mut counted = Self::default();
        let mut earlier_entries = 0u32;
        let mut spans = Vec::new();
        for first in rows.clone().step_by(CHUNK_ROWS) {
            let mut offsets = vec![0];
            let (mut ids, mut frequencies): (Vec<u32>, Vec<f32>) = Default::default();
            for (text, count) in (first..rows.end.min(first + CHUNK_ROWS)).map(|row| texts.get(row)) {
                control.proceed()?;
                let words = tokenizer.normalise(text);
                // Hashing apart from looking up lets the processor wait for many cache lines at once.
                tokenizer.for_each_term(&words, |span| {
                    memory::push(&mut spans, (term_hash(&words.as_bytes()[span.clone()]), span))
                });
                counted.make_room(spans.len());
                memory::grow(&mut ids, spans.len());
                memory::grow(&mut frequencies, spans.len());
                let row_start = ids.len();
                for (hash, span) in spans.drain(..).filter(|&(hash, _)| is_wanted(hash)) {
                    let term = counted.find_or_add(hash, || &words[span]);
                    let entry = term.last_entry.wrapping_sub(earlier_entries) as usize;
                    if entry >= row_start && ids.get(entry) == Some(&term.id) {
                        frequencies[entry] += 1.0;
                    } else {
                        term.texts += count;
                        term.last_entry = earlier_entries.wrapping_add(ids.len() as u32);
                        ids.push(term.id);
                        frequencies.push(1.0);
                    }
                }
                offsets.push(ids.len() as u32);
            }
            earlier_entries = earlier_entries.wrapping_add(ids.len() as u32);
            if !take(&counted, Csr { offsets: offsets.into(), indices: ids.into(), values: frequencies.into() }) {
                return Ok(None);
            }
        }
        Ok(Some(counted))
    }

    #[inline(always)]
    fn find_or_add<'s>(&mut self, hash: u64, spelling: impl FnOnce() -> &'s str) -> &mut Term {
        match self.terms.entry(hash, |term| term.hash == hash, |term| term.hash) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => {
                let id = self.spelling_ends.len() as u32;
                let spelling = spelling();
                memory::grow_text(&mut self.spellings, spelling.len());
                self.spellings.push_str(spelling);
                self.spelling_ends.push(self.spellings.len());
                vacant.insert(Term { hash, id, texts: 0.0, last_entry: u32::MAX }).into_mut()
            }
        }
    }

    pub fn find(&self, hash: u64) -> Option<&Term> {
        self.terms.find(hash, |term| term.hash == hash)
    }

    pub fn spelling(&self, id: u32) -> &str {
        let start = id.checked_sub(1).map_or(0, |previous| self.spelling_ends[previous as usize]);
        &self.spellings[start..self.spelling_ends[id as usize]]
    }
}
