//! Which rows are held out. Splits are seeded, and stratified unless they follow time.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use crate::error::{Result, ensure};

/// The fold of a row that is never held out.
pub const KEPT: u8 = u8::MAX;

/// `shares` are each fold's share of the rows. What they leave of 1 is never held out.
/// A class of one row is never held out either, and every class keeps a row to train on.
pub fn stratified(labels: &[u32], classes: usize, shares: &[f64], seed: u64) -> Vec<u8> {
    let mut members = vec![Vec::new(); classes];
    (0..).zip(labels).for_each(|(place, &label): (u32, _)| members[label as usize].push(place));
    let (mut folds, mut random, mut dealt) = (vec![KEPT; labels.len()], Pcg64Mcg::seed_from_u64(seed), 0);
    for members in members.iter_mut().filter(|members| members.len() > 1) {
        let count = match shares {
            [share] => ((members.len() as f64 * share).round() as usize).clamp(1, members.len() - 1),
            _ => members.len(),
        };
        for &mut place in members.partial_shuffle(&mut random, count).0 {
            folds[place as usize] = (dealt % shares.len()) as u8;
            dealt += 1;
        }
    }
    folds
}

/// Whole groups go, the largest first, to the fold that most lacks their classes.
pub fn grouped(labels: &[u32], groups: &[u32], classes: usize, shares: &[f64], seed: u64) -> Result<Vec<u8>> {
    let mut members = vec![Vec::new(); groups.iter().max().map_or(0, |&last| last as usize + 1)];
    groups.iter().enumerate().for_each(|(place, &group)| members[group as usize].push(place));
    members.retain(|members| !members.is_empty());
    ensure!(
        members.len() >= 2,
        InvalidSpec,
        "`validation.group`: the column has only one value, so nothing can be held out"
    );
    members.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));
    members.sort_by_key(|members| std::cmp::Reverse(members.len()));
    let rooms = if let [share] = shares { vec![*share, 1.0 - share] } else { shares.to_vec() };
    let mut totals = vec![0.0; classes];
    labels.iter().for_each(|&label| totals[label as usize] += 1.0);
    let (mut filled, mut sizes, mut folds) =
        (vec![vec![0.0; classes]; rooms.len()], vec![0; rooms.len()], vec![KEPT; labels.len()]);
    for members in &members {
        let crowding = |fold: usize| {
            members
                .iter()
                .map(|&place| filled[fold][labels[place] as usize] / totals[labels[place] as usize])
                .sum::<f64>()
                / rooms[fold]
        };
        // Among equals the emptiest, and then the last, which in a holdout is the training side.
        let choices = (0..rooms.len()).rev().map(|fold| (sizes[fold] > 0, crowding(fold), sizes[fold], fold));
        let fold = choices
            .min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.cmp(&b.2)))
            .map_or(0, |choice| choice.3);
        sizes[fold] += members.len();
        for &place in members {
            filled[fold][labels[place] as usize] += 1.0;
            folds[place] = if fold < shares.len() { fold as u8 } else { KEPT };
        }
    }
    Ok(folds)
}

/// Holds out the latest rows. Rows of the same moment stay together, and one with no time is trained on.
pub fn latest(times: &[f64], share: f64) -> Result<Vec<u8>> {
    let mut sorted: Vec<f64> = times.iter().copied().filter(|time| !time.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    ensure!(
        sorted.first() != sorted.last(),
        InvalidSpec,
        "`validation.column` needs at least two different numbers or times"
    );
    let after_first = sorted.partition_point(|&time| time == sorted[0]);
    let start = sorted[((sorted.len() as f64 * (1.0 - share)).round() as usize).clamp(after_first, sorted.len() - 1)];
    Ok(times.iter().map(|&time| if time >= start { 0 } else { KEPT }).collect())
}
