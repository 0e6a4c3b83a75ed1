//! Rows ranked by their ranking score for one class, against the rest. One sort gives the counts of true and false positives
//! at every threshold, from which come the ROC AUC, the average precision and the curves.

use rayon::prelude::*;

use super::Outcomes;
use crate::memory;

/// The weight of the rows whose ranking score is at least some value.
#[derive(Clone, Copy, Default)]
pub struct Cut {
    pub score: f32,
    pub positives: f64,
    pub negatives: f64,
}

impl Cut {
    pub fn precision(self) -> f64 {
        self.positives / (self.positives + self.negatives)
    }
}

pub struct Ranking {
    /// The cuts run from the highest score down. Unless every cut was asked for, a run of negatives has only its last.
    pub cuts: Vec<Cut>,
    /// The cut that takes every row.
    pub all: Cut,
}

/// Bits that sort as the numbers do, the largest first. It is its own inverse.
fn descending(bits: u32) -> u32 {
    if bits >> 31 == 0 { bits ^ (u32::MAX >> 1) } else { bits }
}

impl Ranking {
    /// Returns nothing unless the class has some of the rows but not all.
    pub fn new(outcomes: &Outcomes, class: usize, every_cut: bool) -> Option<Self> {
        let ranked = outcomes.ranked_classes();
        let ranking_scores = outcomes.ranking_scores.iter().skip(class - ranked.start).step_by(ranked.len());
        // The weight's sign bit marks a positive, so that sorting carries all that is needed.
        let pack = |(row, score): (&super::RowOutcome, &f32)| {
            u64::from(descending((score + 0.0).to_bits())) << 32
                | u64::from(row.actual as usize == class) << 31
                | u64::from(row.weight.to_bits())
        };
        let mut sorted: Vec<u64> = memory::collect(outcomes.rows.iter().zip(ranking_scores).map(pack));
        sorted.par_sort_unstable();
        let mut cuts = Vec::<Cut>::new();
        let mut all = Cut::default();
        let mut is_negative_run = false;
        for tied in sorted.chunk_by(|a, b| a >> 32 == b >> 32) {
            let before = all.positives;
            for &row in tied {
                let weight = f64::from(f32::from_bits(row as u32 & (u32::MAX >> 1)));
                let is_positive = f64::from(row as u32 >> 31);
                all.positives += weight * is_positive;
                all.negatives += weight * (1.0 - is_positive);
            }
            all.score = f32::from_bits(descending((tied[0] >> 32) as u32));
            let is_negative = all.positives == before;
            cuts.truncate(cuts.len() - usize::from(is_negative & is_negative_run & !every_cut));
            memory::push(&mut cuts, all);
            is_negative_run = is_negative;
        }
        (all.positives > 0.0 && all.negatives > 0.0).then_some(Self { cuts, all })
    }

    /// Each cut with the one before it.
    fn steps(&self) -> impl DoubleEndedIterator<Item = (Cut, Cut)> + ExactSizeIterator {
        self.cuts
            .iter()
            .enumerate()
            .map(|(at, &cut)| (at.checked_sub(1).map_or(Cut::default(), |before| self.cuts[before]), cut))
    }

    pub fn roc_auc(&self) -> f64 {
        let area: f64 = self
            .steps()
            .map(|(before, cut)| (cut.negatives - before.negatives) * (cut.positives + before.positives))
            .sum();
        area / (2.0 * self.all.positives * self.all.negatives)
    }

    pub fn average_precision(&self) -> f64 {
        self.steps().map(|(before, cut)| (cut.positives - before.positives) * cut.precision()).sum::<f64>()
            / self.all.positives
    }

    /// The index of the cut that first takes a row of this ranking score.
    pub fn cut_index(&self, score: f32) -> usize {
        self.cuts.partition_point(|cut| cut.score > score)
    }

    /// For each cut, how the ROC AUC changes with the weight of a negative and of a positive there (DeLong).
    pub fn roc_auc_influences(&self) -> Vec<[f64; 2]> {
        let area = self.roc_auc();
        let Cut { positives, negatives, .. } = self.all;
        let influence = |(before, cut): (Cut, Cut)| {
            let outranked_by = (before.positives + cut.positives) / 2.0;
            let outranks = negatives - (before.negatives + cut.negatives) / 2.0;
            [(outranked_by / positives - area) / negatives, (outranks / negatives - area) / positives]
        };
        memory::collect(self.steps().map(influence))
    }

    /// The same for the average precision: a row changes the precision of every cut from its own down.
    pub fn average_precision_influences(&self) -> Vec<[f64; 2]> {
        let average = self.average_precision();
        let mut below = [0.0; 2];
        let influence = |(before, cut): (Cut, Cut)| {
            let share = (cut.positives - before.positives) / (cut.positives + cut.negatives);
            below = [below[0] - share * cut.precision(), below[1] + share * (1.0 - cut.precision())];
            [below[0], below[1] + cut.precision() - average].map(|change| change / self.all.positives)
        };
        let mut influences: Vec<_> = memory::collect(self.steps().rev().map(influence));
        influences.reverse();
        influences
    }
}
