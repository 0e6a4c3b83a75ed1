//! Finds texts that are the same but for spaces, punctuation, or a short tag at one end such as `RE:` or a ticket's number.

use rayon::prelude::*;

use super::groups::Groups;
use crate::features::combine_fingerprints;
use crate::memory;

/// Two texts are compared only if this many of their first letters, or of their last, are the same.
const KEY_LETTERS: usize = 24;
/// A tag has at most this many letters, and what is shared is at least this many times as long.
const MAX_TAG_LETTERS: usize = 12;
const MIN_SHARED_FACTOR: usize = 3;

/// Returns pairs of such texts. Texts that more than `max_rows` rows start or end like come from a template, and are
/// left alone. So is a column of no more than `min_distinct` different texts.
pub fn pairs(texts: &[&str], max_rows: f64, min_distinct: usize) -> Vec<(usize, usize)> {
    let from_start = sharing_an_end(texts, max_rows, min_distinct, letters);
    [from_start, sharing_an_end(texts, max_rows, min_distinct, |text| letters(text).rev())].concat()
}

/// The letters and digits in lower case. Every byte of a character that is not ASCII counts as a letter.
fn letters(text: &str) -> impl DoubleEndedIterator<Item = u8> {
    text.bytes().filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()).map(|byte| byte.to_ascii_lowercase())
}

/// `read` gives a text's letters from the end that must be the same.
fn sharing_an_end<'t, Letters: Iterator<Item = u8>>(
    texts: &[&'t str],
    max_rows: f64,
    min_distinct: usize,
    read: impl Fn(&'t str) -> Letters + Sync,
) -> Vec<(usize, usize)> {
    let key = |&text: &&'t str| read(text).take(KEY_LETTERS).map(u64::from).fold(0, combine_fingerprints);
    let keys: Vec<u64> = memory::par_collect(texts.par_iter().map(key));
    let groups = Groups::new(keys, None);
    let are_alike = |&(first, other): &(usize, usize)| {
        let shared = read(texts[first]).zip(read(texts[other])).take_while(|(a, b)| a == b).count();
        let tag = read(texts[first]).count().max(read(texts[other]).count()) - shared;
        shared > 0 && tag <= MAX_TAG_LETTERS && tag * MIN_SHARED_FACTOR <= shared
    };
    let is_compared = |&(first, other): &(usize, usize)| {
        first != other && groups.size_of(other) <= max_rows && groups.count > min_distinct
    };
    let candidates = groups.firsts.par_iter().enumerate().map(|(other, &first)| (first as usize, other));
    candidates.filter(is_compared).filter(are_alike).collect()
}
