//! Finds the terms that enough texts have.

use std::ops::RangeInclusive;

use rayon::prelude::*;

use super::counts::{Term, TermCounts, Texts};
use crate::control::Control;
use crate::error::{Result, ensure};
use crate::memory;

/// Counting may take the memory divided by this.
const MEMORY_DIVISOR: u64 = 8;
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
    let of_run = |run: usize| memory::collect(runs[run].terms.iter().filter_map(|term| merge(run, term)));
    let of_runs: Vec<Vec<CommonTerm>> = (0..runs.len()).into_par_iter().map(of_run).collect();
    let mut terms = memory::with_capacity(of_runs.iter().map(Vec::len).sum());
    terms.extend(of_runs.into_iter().flatten());
    control.proceed()?;
    cutoff.apply(&mut terms);
    Ok(terms)
}

/// Gives the same in bounded memory. Each pass over the texts counts only the terms whose hash is in one range.
pub fn common_terms_by_passes(runs: &[Texts], cutoff: Cutoff, control: &Control) -> Result<Vec<CommonTerm>> {
    let max_bytes = memory::share(MEMORY_DIVISOR) as usize / runs.len();
    let mut terms = Vec::new();
    let mut hashes: RangeInclusive<u64> = 0..=u64::MAX;
    loop {
        let (start, end) = (*hashes.start(), *hashes.end());
        let count = |texts: &Texts| TermCounts::of_hashes(texts, &hashes, max_bytes, control);
        let Some(counts) = runs.par_iter().map(count).collect::<Result<Option<Vec<_>>>>()? else {
            ensure!(start < end, NotEnoughMemory, "a text is too long to count its words in this much memory");
            hashes = start..=start + (end - start) / NARROWING;
            continue;
        };
        let found = common_terms(&counts, cutoff, control)?;
        memory::grow(&mut terms, found.len());
        terms.extend(found);
        cutoff.apply(&mut terms);
        if end == u64::MAX {
            return Ok(terms);
        }
        hashes = end + 1..=(end + 1).saturating_add(end - start);
    }
}
