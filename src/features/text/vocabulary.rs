//! Finds the terms that enough texts have.

use std::ops::RangeInclusive;

use rayon::prelude::*;

use super::counts::{Term, TermCounts, Texts};
use crate::control::Control;
use crate::error::Result;
use crate::memory;

/// Counting may take the machine's memory divided by this, at so many bytes a term.
const MEMORY_DIVISOR: u64 = 6;
const TERM_BYTES: u64 = 100;
/// A range of hashes that has too many terms is narrowed by this factor.
const NARROWING: u64 = 3;

pub struct CommonTerm {
    pub texts: f32,
    pub hash: u64,
    pub spelling: Box<str>,
}

/// Which terms a vocabulary takes.
#[derive(Clone, Copy)]
pub struct Cutoff {
    /// More than this many texts must have a term.
    pub rare: f32,
    pub max_terms: usize,
}

impl Cutoff {
    /// Sorts the commonest terms first, and drops those that there is no room for.
    fn apply(self, terms: &mut Vec<CommonTerm>) {
        terms.par_sort_unstable_by_key(|term| (std::cmp::Reverse(term.texts.to_bits()), term.hash));
        terms.truncate(self.max_terms);
    }
}

/// Merges the runs' terms, and returns the common ones, the commonest first.
pub fn common_terms(runs: &[TermCounts], cutoff: Cutoff, control: &Control) -> Result<Vec<CommonTerm>> {
    // Each term is added up by the first run that has it.
    let merge = |run: usize, term: &Term| {
        if control.is_cancelled() || runs[..run].iter().any(|earlier| earlier.find(term.hash).is_some()) {
            return None;
        }
        let later: f32 = runs[run + 1..].iter().filter_map(|later| Some(later.find(term.hash)?.texts)).sum();
        let texts = term.texts + later;
        (texts > cutoff.rare).then(|| CommonTerm {
            texts,
            hash: term.hash,
            spelling: runs[run].spelling(term.id).into(),
        })
    };
    let of_run = |run: usize| runs[run].terms.iter().filter_map(move |term| merge(run, term));
    let mut terms: Vec<CommonTerm> = (0..runs.len()).into_par_iter().flat_map_iter(of_run).collect();
    control.proceed()?;
    cutoff.apply(&mut terms);
    Ok(terms)
}

/// Gives the same in bounded memory. Each pass over the texts counts only the terms whose hash is in one range.
pub fn common_terms_by_passes(runs: &[Texts], cutoff: Cutoff, control: &Control) -> Result<Vec<CommonTerm>> {
    let max_terms = (memory::share(MEMORY_DIVISOR) / TERM_BYTES) as usize / runs.len();
    let mut terms = Vec::new();
    let mut hashes: RangeInclusive<u64> = 0..=u64::MAX;
    loop {
        let (start, end) = (*hashes.start(), *hashes.end());
        let count = |texts: &Texts| TermCounts::of_hashes(texts, &hashes, max_terms, control);
        let Some(counts) = runs.par_iter().map(count).collect::<Result<Option<Vec<_>>>>()? else {
            hashes = start..=start + (end - start) / NARROWING;
            continue;
        };
        terms.extend(common_terms(&counts, cutoff, control)?);
        cutoff.apply(&mut terms);
        if end == u64::MAX {
            return Ok(terms);
        }
        hashes = end + 1..=(end + 1).saturating_add(end - start);
    }
}
