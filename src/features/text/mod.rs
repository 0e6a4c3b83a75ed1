//! TF-IDF over words and word pairs, or over runs of characters: `(1 + ln count) · idf`, scaled to length 1.

mod counts;
mod tokens;
mod vocabulary;

use std::sync::OnceLock;

use hashbrown::HashTable;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::counts::{TermCounts, Texts};
pub use self::tokens::Unit;
use self::tokens::{Tokenizer, term_hash, word_around};
use self::vocabulary::{CommonTerm, Cutoff, common_terms, common_terms_by_passes};
use super::frame::TrainingRows;
use super::value::Value;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Csr, Sparse};
use crate::memory;

/// With fewer texts than this, a term counts even if only one of them has it.
const FEW_TEXTS: f64 = 200.0;

#[derive(Clone, Copy)]
pub struct TextOptions {
    pub unit: Unit,
    pub punctuation: bool,
    pub max_terms: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Text {
    pub input: usize,
    pub unit: Unit,
    /// Whether punctuation marks are terms too.
    #[serde(default)]
    pub punctuation: bool,
    /// The commonest terms come first, so that their weights share cache lines.
    pub terms: Vec<Box<str>>,
    pub idf: Vec<f32>,
    /// Each term's hash and feature.
    #[serde(skip)]
    index: OnceLock<HashTable<(u64, u32)>>,
}

#[derive(Clone, Copy)]
pub struct TermUsage {
    pub share: f64,
    pub value: f64,
}

impl Text {
    /// Returns the encoder, and its features for every row of the frame unless those are to go to disk. Then each text is
    /// cut up again as it is encoded, and no more is held than the vocabulary.
    pub fn fit(
        training: TrainingRows,
        input: usize,
        TextOptions { unit, punctuation, max_terms }: TextOptions,
        control: &Control,
    ) -> Result<(Self, Option<Sparse<'static>>)> {
        let rows = training.frame.rows();
        let run_rows = rows.div_ceil(rayon::current_num_threads()).max(1);
        let tokenizer = Tokenizer { unit, punctuation };
        let run = |first: usize| Texts { training, input, rows: first..rows.min(first + run_rows), tokenizer };
        let runs: Vec<Texts> = (0..rows).step_by(run_rows).map(run).collect();
        let (total, rare) = total_and_rare_texts(training);
        let cutoff = Cutoff { rare, max_terms };
        let encoder = |vocabulary: Vec<CommonTerm>| {
            let idf = memory::par_collect(vocabulary.par_iter().map(|term| idf(total, term.texts)));
            let index = build_index(vocabulary.iter().map(|term| term.hash)).into();
            Self {
                input,
                unit,
                punctuation,
                idf,
                index,
                terms: memory::collect(vocabulary.into_iter().map(|term| term.spelling)),
            }
        };
        let count = |texts| TermCounts::of(texts, control);
        let Some(runs) = runs.par_iter().map(count).collect::<Result<Option<Vec<_>>>>()? else {
            return Ok((encoder(common_terms_by_passes(&runs, cutoff, control)?), None));
        };
        let encoder = encoder(common_terms(&runs, cutoff, control)?);
        control.proceed()?;
        let chunks = runs.into_par_iter().flat_map_iter(|run| encoder.weigh_counts(run));
        let keep = |chunk: Csr| chunk.into_buffers().map(|buffer| training.frame.spill.in_memory(buffer));
        let chunks: Vec<_> = chunks.map(keep).collect();
        let matrix = Sparse::new(chunks, encoder.terms.len());
        Ok((encoder, Some(matrix)))
    }

    /// The idf from which a term would not be known, had training lacked one of the texts that have it.
    pub fn rare_idf(training: TrainingRows) -> f32 {
        let (total, rare) = total_and_rare_texts(training);
        idf(total, rare + 1.0)
    }

    /// Counts a text's words, and those of them that are not known or whose idf is at least `rare_idf`.
    pub fn count_words(&self, text: &str, rare_idf: f32) -> (usize, usize) {
        let is_common = |feature: u32| self.idf[feature as usize] < rare_idf;
        let count = |(words, unknown): (usize, usize), word: &str| {
            (words + 1, unknown + usize::from(!self.feature(term_hash(word.as_bytes())).is_some_and(is_common)))
        };
        self.tokenizer().normalise(text).split_ascii_whitespace().fold((0, 0), count)
    }

    /// It is built when it is first needed.
    #[inline(always)]
    pub(super) fn index(&self) -> &HashTable<(u64, u32)> {
        self.index.get_or_init(|| build_index(self.terms.iter().map(|term| term_hash(term.as_bytes()))))
    }

    #[inline(always)]
    fn feature(&self, hash: u64) -> Option<u32> {
        self.index().find(hash, |entry| entry.0 == hash).map(|entry| entry.1)
    }

    /// Emits the features of one text, given each of its terms' features and how often it occurs.
    #[inline(always)]
    fn weigh(&self, counts: &mut [(u32, f64)], mut emit: impl FnMut(usize, f64)) {
        for (feature, count) in counts.iter_mut() {
            *count = f64::from(self.idf[*feature as usize]) * if *count > 1.0 { 1.0 + count.ln() } else { 1.0 };
        }
        let to_unit_length = counts.iter().map(|(_, weight)| weight * weight).sum::<f64>().sqrt().recip();
        counts.iter().for_each(|&(feature, weight)| emit(feature as usize, weight * to_unit_length));
    }

    /// Turns the counts of a run of rows into their features, in the same buffers.
    fn weigh_counts(&self, run: TermCounts) -> Vec<Csr<'static>> {
        let mut features = memory::filled(None, run.terms.len());
        run.terms.iter().for_each(|term| features[term.id as usize] = self.feature(term.hash));
        let mut counts = Vec::new();
        let mut chunks = run.chunks;
        for chunk in &mut chunks {
            let (indices, values) = (chunk.indices.to_mut(), chunk.values.to_mut());
            let (mut read, mut written) = (0, 0);
            for row_end in &mut chunk.offsets.to_mut()[1..] {
                let entries = std::mem::replace(&mut read, *row_end as usize)..*row_end as usize;
                counts.clear();
                memory::grow(&mut counts, entries.len());
                counts.extend(entries.filter_map(|at| Some((features[indices[at] as usize]?, f64::from(values[at])))));
                self.weigh(&mut counts, |feature, value| {
                    (indices[written], values[written]) = (feature as u32, value as f32);
                    written += 1;
                });
                *row_end = written as u32;
            }
            indices.truncate(written);
            values.truncate(written);
        }
        chunks
    }

    pub fn encode(&self, value: Value, emit: impl FnMut(usize, f64)) {
        let Value::Text(text) = value else { return };
        let tokenizer = self.tokenizer();
        let words = tokenizer.normalise(text);
        // Hashing apart from looking up lets the processor wait for many cache lines at once.
        let mut hashes = memory::with_capacity(words.len() / 2);
        tokenizer.for_each_term(&words, |span| memory::push(&mut hashes, term_hash(&words.as_bytes()[span])));
        let mut features = memory::with_capacity(hashes.len());
        features.extend(hashes.into_iter().filter_map(|hash| self.feature(hash)));
        features.sort_unstable();
        let mut counts = memory::with_capacity(features.len());
        counts.extend(features.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64)));
        self.weigh(&mut counts, emit);
    }

    fn tokenizer(&self) -> Tokenizer {
        Tokenizer { unit: self.unit, punctuation: self.punctuation }
    }

    /// Calls `visit(words, feature)` for each known term of a text, as often as it occurs. A run of characters comes
    /// with the word that it lies in, and any other term with itself.
    pub fn for_each_occurrence(&self, text: &str, mut visit: impl FnMut(&str, usize)) {
        let words = self.tokenizer().normalise(text);
        self.tokenizer().for_each_term(&words, |term| {
            if let Some(feature) = self.feature(term_hash(&words.as_bytes()[term.clone()])) {
                visit(
                    if self.unit == Unit::Words { &words[term] } else { word_around(&words, term) },
                    feature as usize,
                );
            }
        });
    }

    /// For each term, about what share of the training texts had it, and about what its feature is in such a text.
    /// Both follow from the idf.
    pub fn usage(&self) -> Vec<TermUsage> {
        let share = |idf: f32| (1.0 - f64::from(idf)).exp().min(1.0);
        let square = |idf: f32| f64::from(idf).powi(2);
        let mean_squared_length: f64 = self.idf.iter().map(|&idf| share(idf) * square(idf)).sum();
        // A text that has the term is longer than the mean by that term, which matters most in short ones.
        let value = |idf: f32| f64::from(idf) / (mean_squared_length + (1.0 - share(idf)) * square(idf)).sqrt();
        memory::collect(self.idf.iter().map(|&idf| TermUsage { share: share(idf), value: value(idf) }))
    }

    /// Gives `review:not good` for words, and `review~_go` for characters, where `_` is a word's edge.
    pub fn name(&self, feature: usize, column: &str) -> String {
        match self.unit {
            Unit::Words => format!("{column}:{}", self.terms[feature]),
            Unit::Characters => format!("{column}~{}", self.terms[feature].replace(' ', "_")),
        }
    }
}

/// How many texts there are, and how many a term must have more than.
fn total_and_rare_texts(training: TrainingRows) -> (f64, f32) {
    let total: f64 = training.counts.iter().map(|&count| f64::from(count)).sum();
    (total, if total < FEW_TEXTS { 0.0 } else { 1.5 })
}

fn idf(total: f64, texts: f32) -> f32 {
    (((1.0 + total) / (1.0 + f64::from(texts))).ln() + 1.0) as f32
}

fn build_index(hashes: impl ExactSizeIterator<Item = u64>) -> HashTable<(u64, u32)> {
    memory::reserve_table::<(u64, u32)>(hashes.len());
    let mut index = HashTable::with_capacity(hashes.len());
    for (hash, feature) in hashes.zip(0..) {
        index.insert_unique(hash, (hash, feature), |entry: &(u64, u32)| entry.0);
    }
    index
}
