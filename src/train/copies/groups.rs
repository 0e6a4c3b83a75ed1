//! Groups of examples that are alike.

use hashbrown::HashMap;

/// The examples that have the same fingerprint.
pub struct Groups {
    /// For each example, the index of the first one in its group.
    pub firsts: Vec<u32>,
    /// At the index of a group's first example, the sum of its frequencies.
    pub sizes: Vec<f64>,
    pub count: usize,
}

impl Groups {
    pub fn new(fingerprints: impl ExactSizeIterator<Item = u64>, frequencies: &[f32]) -> Self {
        let mut first_with = HashMap::with_capacity(fingerprints.len());
        let first_of = |(fingerprint, index)| *first_with.entry(fingerprint).or_insert(index);
        let firsts: Vec<u32> = fingerprints.zip(0..).map(first_of).collect();
        let mut sizes = vec![0.0; firsts.len()];
        firsts.iter().zip(frequencies).for_each(|(&first, &frequency)| sizes[first as usize] += f64::from(frequency));
        Self { firsts, sizes, count: first_with.len() }
    }

    pub fn size_of(&self, example: usize) -> f64 {
        self.sizes[self.firsts[example] as usize]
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
        Self::new((0..parents.len()).map(|example| root(&parents, example) as u64), frequencies)
    }
}
