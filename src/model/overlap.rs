//! Tells when the rows that a model is judged on are rows that it was trained on.

use hashbrown::HashSet;

/// The model keeps a fingerprint of this many training rows.
pub const SAMPLED_ROWS: usize = 256;
/// Fewer matches than this could be chance.
const MIN_MATCHES: usize = 3;
/// Figures flatter a model noticeably once this share of the rows are its own.
const NOTABLE_SHARE: f64 = 0.25;

/// The fingerprints of some evenly spread training rows. It is empty if rows recur by nature, since a match then
/// says nothing. It stays in the stored model and is never exported.
#[derive(Clone, Default)]
pub struct TrainingSample(pub Vec<u64>);

/// Counts the sampled training rows that turn up among other rows.
pub struct Overlap {
    unmatched: HashSet<u64>,
    sampled: usize,
    rows_seen: usize,
}

impl Overlap {
    pub fn new(sample: &TrainingSample) -> Self {
        let unmatched: HashSet<u64> = sample.0.iter().copied().collect();
        Self { sampled: unmatched.len(), unmatched, rows_seen: 0 }
    }

    pub fn observe(&mut self, fingerprints: &[u64]) {
        fingerprints.iter().for_each(|fingerprint| _ = self.unmatched.remove(fingerprint));
        self.rows_seen += fingerprints.len();
    }

    /// The estimated share of the observed rows that are training rows, if it is large enough to matter.
    pub fn notable_share(&self, training_rows: usize) -> Option<f64> {
        let matches = self.sampled - self.unmatched.len();
        let share = matches as f64 / self.sampled as f64 * training_rows as f64 / self.rows_seen as f64;
        (matches >= MIN_MATCHES && share >= NOTABLE_SHARE).then_some(share.min(1.0))
    }
}
