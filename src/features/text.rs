//! TF-IDF over words and word pairs, or over runs of characters: `(1 + ln count) · idf`, scaled to length 1.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::OnceLock;

use hashbrown::HashTable;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::frame::Training;
use super::input::Value;
use crate::control::Control;
use crate::error::Result;
use crate::table::is_unspaced;

/// With fewer texts than this, a term counts even if only one of them has it.
const FEW_TEXTS: f64 = 200.0;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Words,
    Characters,
}

/// Lower-case words with one space between them and at both ends. Every term is a piece of this.
fn normalise(text: &str) -> String {
    if text.is_ascii() {
        let (mut bytes, mut length) = (vec![b' '; text.len() + 2], 1);
        let mut is_in_word = false;
        for byte in text.bytes() {
            let is_letter = byte.is_ascii_alphanumeric();
            bytes[length] = if is_letter { byte | 0x20 } else { b' ' };
            length += usize::from(is_letter | is_in_word);
            is_in_word = is_letter;
        }
        bytes.truncate(length + usize::from(is_in_word));
        return String::from_utf8(bytes).expect("it is ASCII");
    }
    let mut words = String::with_capacity(text.len() + 2);
    let separate = |words: &mut String| words.extend((!words.ends_with(' ')).then_some(' '));
    separate(&mut words);
    let mut push = |c: char| match c {
        _ if c.is_ascii_alphanumeric() => words.push(c.to_ascii_lowercase()),
        '\u{2600}'..='\u{27bf}' | '\u{1f300}'..='\u{1faff}' => {
            separate(&mut words);
            words.extend([c, ' ']);
        }
        _ if !c.is_ascii() && (c.is_alphanumeric() || (is_combining_mark(c) && c != '\u{fe0f}')) => {
            words.extend(c.to_lowercase())
        }
        _ => separate(&mut words),
    };
    match unicode_normalization::is_nfkc_quick(text.chars()) {
        unicode_normalization::IsNormalized::Yes => text.chars().for_each(&mut push),
        _ => text.nfkc().for_each(&mut push),
    }
    separate(&mut words);
    words
}

impl Unit {
    #[inline(always)]
    fn each_term(self, words: &str, mut visit: impl FnMut(Range<usize>)) {
        let (mut before, mut start) = (None, 1);
        let mut bounds = Vec::new();
        for end in memchr::memchr_iter(b' ', words.as_bytes()).skip(1) {
            if self == Self::Words {
                visit(start..end);
                before.inspect(|&before| visit(before..end));
            } else {
                // The spaces on both sides mark where the word starts and ends.
                bounds.clear();
                bounds.extend(
                    words[start - 1..=end]
                        .char_indices()
                        .map(|(at, c)| (start - 1 + at, is_unspaced(c)))
                        .chain([(end + 1, false)]),
                );
                for (first, &(from, unspaced)) in bounds.iter().enumerate() {
                    let lengths = if unspaced { 1..=3 } else { 2..=4 };
                    lengths.filter_map(|length| bounds.get(first + length)).for_each(|&(to, _)| visit(from..to));
                }
            }
            (before, start) = (Some(start), end + 1);
        }
    }
}

/// Terms are told apart by this alone. Among millions of them, a clash in 64 bits is as good as impossible.
#[inline(always)]
fn fingerprint(term: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(term)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Text {
    pub input: usize,
    pub unit: Unit,
    /// The commonest first, so that their weights share cache lines.
    pub terms: Vec<Box<str>>,
    pub idf: Vec<f32>,
    #[serde(skip)]
    index: OnceLock<HashTable<(u64, u32)>>,
}

/// A term, with the last text that had it and its place there.
struct Sighting {
    fingerprint: u64,
    texts: f32,
    text: u32,
    place: Range<u32>,
}

impl Text {
    pub fn fit(training: Training, input: usize, unit: Unit, most_terms: usize, control: &Control) -> Result<Self> {
        let mut texts = Vec::new();
        training.each(|part, place, weight| {
            texts
                .push((if let Value::Text(text) = part.series[input].value(place) { text } else { "" }, weight as f32));
        });
        let texts: Vec<(String, f32)> = texts.par_iter().map(|&(text, weight)| (normalise(text), weight)).collect();
        let total: f64 = texts.iter().map(|&(_, weight)| f64::from(weight)).sum();
        let length = texts.len().div_ceil(rayon::current_num_threads()).max(1);
        let tables: Vec<_> = texts
            .par_chunks(length)
            .enumerate()
            .map(|(part, texts)| count(unit, part * length, texts, control))
            .collect();
        control.proceed()?;

        let least = if total < FEW_TEXTS { 0.0 } else { 1.5 };
        let total_in = |own: usize, sighting: &Sighting| {
            let elsewhere = |table: &HashTable<Sighting>| {
                table
                    .find(sighting.fingerprint, |other| other.fingerprint == sighting.fingerprint)
                    .map(|other| other.texts)
            };
            let is_first = tables[..own].iter().all(|table| elsewhere(table).is_none());
            is_first
                .then(|| sighting.texts + tables[own + 1..].iter().filter_map(elsewhere).sum::<f32>())
                .filter(|&texts| texts > least)
        };
        let common = |own: usize| {
            tables[own]
                .iter()
                .filter_map(move |sighting| Some((total_in(own, sighting)?, sighting.fingerprint, sighting)))
        };
        let mut kept: Vec<(f32, u64, &Sighting)> = (0..tables.len()).into_par_iter().flat_map_iter(common).collect();
        kept.par_sort_unstable_by_key(|&(texts, fingerprint, _)| (std::cmp::Reverse(texts.to_bits()), fingerprint));
        kept.truncate(most_terms);
        let describe = |&(count, _, sighting): &(f32, u64, &Sighting)| {
            let term = &texts[sighting.text as usize].0[sighting.place.start as usize..sighting.place.end as usize];
            (Box::from(term), (((1.0 + total) / (1.0 + f64::from(count))).ln() + 1.0) as f32)
        };
        let (terms, idf) = kept.par_iter().map(describe).unzip();
        Ok(Self { input, unit, terms, idf, index: OnceLock::new() })
    }

    fn index(&self) -> &HashTable<(u64, u32)> {
        self.index.get_or_init(|| {
            let mut index = HashTable::with_capacity(self.terms.len());
            for (feature, term) in (0..).zip(&self.terms) {
                let fingerprint = fingerprint(term.as_bytes());
                index.insert_unique(fingerprint, (fingerprint, feature), |entry: &(u64, u32)| entry.0);
            }
            index
        })
    }

    pub fn encode(&self, value: Value, mut emit: impl FnMut(usize, f64)) {
        let Value::Text(text) = value else { return };
        let (words, index) = (normalise(text), self.index());
        // Hashing apart from looking up lets the processor wait for many cache lines at once.
        let mut fingerprints = Vec::with_capacity(words.len() / 2);
        self.unit.each_term(&words, |term| fingerprints.push(fingerprint(&words.as_bytes()[term])));
        let mut features: Vec<u32> =
            fingerprints.iter().filter_map(|&wanted| Some(index.find(wanted, |entry| entry.0 == wanted)?.1)).collect();
        features.sort_unstable();
        let weigh = |run: &[u32]| {
            (
                run[0] as usize,
                f64::from(self.idf[run[0] as usize]) * if run.len() > 1 { 1.0 + (run.len() as f64).ln() } else { 1.0 },
            )
        };
        let entries: Vec<(usize, f64)> = features.chunk_by(|a, b| a == b).map(weigh).collect();
        let shrink = entries.iter().map(|(_, weight)| weight * weight).sum::<f64>().sqrt().recip();
        entries.into_iter().for_each(|(feature, weight)| emit(feature, weight * shrink));
    }

    /// `review:not good` for words, and `review~_go` for characters, where `_` is a word's edge.
    pub fn name(&self, feature: usize, column: &str) -> String {
        match self.unit {
            Unit::Words => format!("{column}:{}", self.terms[feature]),
            Unit::Characters => format!("{column}~{}", self.terms[feature].replace(' ', "_")),
        }
    }
}

fn count(unit: Unit, first: usize, texts: &[(String, f32)], control: &Control) -> HashTable<Sighting> {
    let (mut table, mut terms) = (HashTable::<Sighting>::new(), Vec::new());
    for (text, (words, weight)) in (first as u32..).zip(texts).take_while(|_| !control.is_cancelled()) {
        unit.each_term(words, |term| {
            terms.push((fingerprint(&words.as_bytes()[term.clone()]), term.start as u32..term.end as u32))
        });
        for (fingerprint, place) in terms.drain(..) {
            match table.find_mut(fingerprint, |sighting| sighting.fingerprint == fingerprint) {
                Some(sighting) if sighting.text == text => {}
                Some(sighting) => *sighting = Sighting { fingerprint, texts: sighting.texts + weight, text, place },
                None => drop(table.insert_unique(
                    fingerprint,
                    Sighting { fingerprint, texts: *weight, text, place },
                    |sighting| sighting.fingerprint,
                )),
            }
        }
    }
    table
}
