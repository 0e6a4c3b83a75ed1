//! Groups of examples that are alike.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hashbrown::HashMap;
use rayon::prelude::*;

use crate::features::combine_fingerprints;
use crate::memory;

/// The examples are split by fingerprint into partitions of about this many, whose hash tables fit the cache.
const PARTITION_ROWS: usize = 1 << 15;
const MAX_PARTITIONS: usize = 1 << 10;
/// One task deals this many examples to the partitions.
const DEALT_ROWS: usize = 1 << 20;

/// The examples that have the same fingerprint.
pub struct Groups {
    /// For each example, the index of the first one in its group.
    pub firsts: Vec<u32>,
    /// At the index of a group's first example, the sum of its frequencies.
    pub sizes: Vec<f32>,
    pub count: usize,
}

/// For each fingerprint, the index of the first that is the same.
fn first_indices(fingerprints: &[u64]) -> Vec<u32> {
    let partitions = fingerprints.len().div_ceil(PARTITION_ROWS).next_power_of_two().min(MAX_PARTITIONS);
    let partition_of = |fingerprint: u64| combine_fingerprints(fingerprint, 0) as usize & (partitions - 1);
    let deal = |(chunk, own): (usize, &[u64])| {
        memory::reserve_for::<u32>(own.len());
        let mut counts = vec![0; partitions];
        own.iter().for_each(|&fingerprint| counts[partition_of(fingerprint)] += 1);
        let mut members: Vec<Vec<u32>> = counts.into_iter().map(Vec::with_capacity).collect();
        (chunk * DEALT_ROWS..).zip(own).for_each(|(index, &own)| members[partition_of(own)].push(index as u32));
        members
    };
    let dealt: Vec<_> = fingerprints.par_chunks(DEALT_ROWS).enumerate().map(deal).collect();
    let firsts: Vec<AtomicU32> = memory::collect((0..fingerprints.len() as u32).map(AtomicU32::new));
    (0..partitions).into_par_iter().for_each_init(HashMap::new, |first_with, partition| {
        first_with.clear();
        memory::grow_map(first_with, fingerprints.len() / partitions);
        for members in &dealt {
            // Gathering apart from looking up lets the processor wait for many cache lines at once.
            let own: Vec<u64> = members[partition].iter().map(|&index| fingerprints[index as usize]).collect();
            for (&index, fingerprint) in members[partition].iter().zip(own) {
                let first = *first_with.entry(fingerprint).or_insert(index);
                if first != index {
                    firsts[index as usize].store(first, Relaxed);
                }
            }
        }
    });
    firsts.into_iter().map(AtomicU32::into_inner).collect()
}

impl Groups {
    /// Each example counts once, unless there are `frequencies`.
    pub fn new(fingerprints: Vec<u64>, frequencies: Option<&[f32]>) -> Self {
        let firsts = first_indices(&fingerprints);
        drop(fingerprints);
        let mut sizes = memory::filled(0.0, firsts.len());
        let mut count = 0;
        for (index, &first) in firsts.iter().enumerate() {
            sizes[first as usize] += frequencies.map_or(1.0, |frequencies| frequencies[index]);
            count += usize::from(first as usize == index);
        }
        Self { firsts, sizes, count }
    }

    pub fn size_of(&self, example: usize) -> f64 {
        self.sizes[self.firsts[example] as usize].into()
    }

    /// How many examples have another label than the first of their group.
    pub fn disagreements(&self, labels: &[u32]) -> usize {
        labels.iter().zip(&self.firsts).filter(|&(&label, &first)| label != labels[first as usize]).count()
    }

    /// Merges the groups of each pair of examples, by union-find.
    pub fn merged(self, pairs: &[(usize, usize)], frequencies: &[f32]) -> Self {
        if pairs.is_empty() {
            return self;
        }
        let root = |parents: &[u32], mut example: usize| {
            while parents[example] as usize != example {
                example = parents[example] as usize;
            }
            example
        };
        let mut parents = self.firsts;
        for &(first, second) in pairs {
            let [first, second] = [first, second].map(|example| root(&parents, example));
            parents[first.max(second)] = first.min(second) as u32;
        }
        Self::new(memory::collect((0..parents.len()).map(|example| root(&parents, example) as u64)), Some(frequencies))
    }
}
