//! Decides whether a distribution has shifted: by more than chance would, and by enough to matter.

use super::distribution::Distribution;

/// By the usual rule of thumb, a smaller population stability index is no shift worth acting on.
const MIN_PSI: f64 = 0.1;
/// In the index, a bin's share counts as at least this, so that an empty one has a logarithm.
const MIN_SHARE: f64 = 1e-4;

pub(super) struct Comparison {
    pub psi: f64,
    pub has_drifted: bool,
}

/// Compares the `shares` of so many new `rows` with training. With no shift, it errs at most at `false_alarm_rate`.
///
/// Each bin is tested against the rest, and for an ordered measure so is all that lies below each edge. Where training has
/// two sets of counts, the new rows must lie beyond both, on the same side.
pub(super) fn compare(distribution: &Distribution, shares: &[f64], rows: f64, false_alarm_rate: f64) -> Comparison {
    let bins = distribution.bins();
    let prefixes = (2..bins - 1).filter(|_| distribution.measure.is_ordered()).map(|end| 0..end);
    let splits: Vec<_> = (0..bins).map(|bin| bin..bin + 1).chain(prefixes).collect();
    let references: Vec<(Vec<f64>, f64)> = distribution.references().map(shares_and_rows).collect();
    let is_significant = splits.iter().any(|split| {
        let share = |shares: &[f64]| shares[split.clone()].iter().sum::<f64>();
        let scores = references.iter().map(|(own, own_rows)| z_score((share(shares), rows), (share(own), *own_rows)));
        let (low, high) = scores.fold((f64::MAX, f64::MIN), |(low, high), score| (low.min(score), high.max(score)));
        let p_value = libm::erfc(low.max(-high).max(0.0) / std::f64::consts::SQRT_2);
        p_value < false_alarm_rate / splits.len() as f64
    });
    let is_large = references.iter().all(|(own, _)| psi(own, shares) >= MIN_PSI);
    Comparison { psi: psi(&references[0].0, shares), has_drifted: is_significant && is_large }
}

pub(super) fn shares_and_rows(counts: &[u32]) -> (Vec<f64>, f64) {
    let rows: f64 = counts.iter().map(|&count| f64::from(count)).sum();
    (counts.iter().map(|&count| f64::from(count) / rows).collect(), rows)
}

fn psi(old: &[f64], new: &[f64]) -> f64 {
    let term = |(old, new): (f64, f64)| (new - old) * (new / old).ln();
    old.iter().zip(new).map(|(old, new)| term((old.max(MIN_SHARE), new.max(MIN_SHARE)))).sum()
}

/// The signed root of the G statistic for two shares, each with its number of rows. With Yates's correction it is close to
/// Fisher's exact test even for a few rows or a rare bin, where Pearson's statistic is not.
fn z_score((new_share, new_rows): (f64, f64), (old_share, old_rows): (f64, f64)) -> f64 {
    let pooled = ((new_share * new_rows + old_share * old_rows) / (new_rows + old_rows)).clamp(0.0, 1.0);
    let excess = (new_share - pooled) * new_rows;
    let corrected = (excess.abs() - 0.5).max(0.0).copysign(excess);
    let term = |expected: f64, excess: f64| {
        let observed = expected + excess;
        if observed > 0.0 && expected > 0.0 { observed * (excess / expected).ln_1p() } else { 0.0 }
    };
    let of_sample = |rows: f64, excess: f64| term(rows * pooled, excess) + term(rows * (1.0 - pooled), -excess);
    (2.0 * (of_sample(new_rows, corrected) + of_sample(old_rows, -corrected))).max(0.0).sqrt().copysign(excess)
}
