//! Assigns each example to a fold. Splits are seeded, and stratified unless they follow time.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use crate::error::{Result, Warning, ensure, listed};
use crate::memory;
use crate::model::Classes;

/// The fold of a row that is never held out.
pub const NEVER_HELD_OUT: u8 = u8::MAX;

/// Deals each class's rows to the folds at random.
///
/// `shares` are the folds' shares of the rows, and what they leave of 1 is never held out. Every class keeps a row to
/// train on, so a class of one row is never held out either.
pub fn stratified(labels: &[u32], classes: usize, shares: &[f64], seed: u64) -> Vec<u8> {
    let mut members = vec![Vec::new(); classes];
    (0u32..).zip(labels).for_each(|(index, &label)| memory::push(&mut members[label as usize], index));
    let mut folds = memory::filled(NEVER_HELD_OUT, labels.len());
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let mut dealt = 0;
    for members in members.iter_mut().filter(|members| members.len() > 1) {
        let held_out = match shares {
            [share] => ((members.len() as f64 * share).round() as usize).clamp(1, members.len() - 1),
            _ => members.len(),
        };
        for &mut index in members.partial_shuffle(&mut random, held_out).0 {
            folds[index as usize] = (dealt % shares.len()) as u8;
            dealt += 1;
        }
    }
    folds
}

/// Does what [`stratified`] does, and each copy follows its original. `originals` gives each example's, or its own index.
pub fn stratified_with_copies(labels: &[u32], originals: &[u32], classes: usize, shares: &[f64], seed: u64) -> Vec<u8> {
    let distinct = || (0..labels.len()).filter(|&index| originals[index] as usize == index);
    let distinct_labels: Vec<u32> = memory::collect(distinct().map(|index| labels[index]));
    let mut folds = memory::filled(NEVER_HELD_OUT, labels.len());
    distinct().zip(stratified(&distinct_labels, classes, shares, seed)).for_each(|(index, fold)| folds[index] = fold);
    memory::collect(originals.iter().map(|&original| folds[original as usize]))
}

/// Whole groups go, the largest first, to the fold that most lacks their classes.
pub fn grouped(labels: &[u32], groups: &[u32], classes: usize, shares: &[f64], seed: u64) -> Result<Vec<u8>> {
    let mut members = memory::filled(Vec::new(), groups.iter().max().map_or(0, |&last| last as usize + 1));
    groups.iter().enumerate().for_each(|(index, &group)| {
        memory::push(&mut members[group as usize], index);
        memory::check();
    });
    members.retain(|members| !members.is_empty());
    ensure!(
        members.len() >= 2,
        InvalidSpec,
        "`validation.group`: the column has only one value, so nothing can be held out"
    );
    members.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));
    // A stable sort takes a buffer as large as what it sorts.
    memory::reserve(size_of_val(&members[..]));
    members.sort_by_key(|members| std::cmp::Reverse(members.len()));
    // In a holdout, the training side is filled as if it were a last fold.
    let capacities = if let [share] = shares { vec![*share, 1.0 - share] } else { shares.to_vec() };
    let mut class_rows = vec![0.0; classes];
    labels.iter().for_each(|&label| class_rows[label as usize] += 1.0);
    let mut fold_class_rows = vec![vec![0.0; classes]; capacities.len()];
    let mut fold_rows = vec![0; capacities.len()];
    let mut folds = memory::filled(NEVER_HELD_OUT, labels.len());
    for members in &members {
        let fullness = |fold: usize| {
            let classes = members.iter().map(|&index| labels[index] as usize);
            classes.map(|class| fold_class_rows[fold][class] / class_rows[class]).sum::<f64>() / capacities[fold]
        };
        // An empty fold comes first, then the least full of these classes, then the smallest, and then the last.
        let choices =
            (0..capacities.len()).rev().map(|fold| (fold_rows[fold] > 0, fullness(fold), fold_rows[fold], fold));
        let best = choices.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.cmp(&b.2)));
        let fold = best.map_or(0, |choice| choice.3);
        fold_rows[fold] += members.len();
        for &index in members {
            fold_class_rows[fold][labels[index] as usize] += 1.0;
            folds[index] = if fold < shares.len() { fold as u8 } else { NEVER_HELD_OUT };
        }
    }
    Ok(folds)
}

/// For each share, the earliest time among that share of the latest rows. Some row is always earlier still.
/// Returns nothing if all times are the same. NaN is a missing time.
pub fn cutoffs(times: &[f64], shares: &[f64]) -> Option<Vec<f64>> {
    let mut sorted: Vec<f64> = memory::collect(times.iter().copied().filter(|time| !time.is_nan()));
    sorted.sort_unstable_by(f64::total_cmp);
    let first_later = sorted.partition_point(|&time| time == sorted[0]);
    let cutoff = |share: &f64| {
        sorted[((sorted.len() as f64 * (1.0 - share)).round() as usize).clamp(first_later, sorted.len() - 1)]
    };
    (first_later < sorted.len()).then(|| shares.iter().map(cutoff).collect())
}

/// Holds out the latest rows. Rows of the same moment stay together, and one with no time is trained on.
pub fn latest(times: &[f64], share: f64) -> Option<Vec<u8>> {
    let cutoff = cutoffs(times, &[share])?[0];
    Some(memory::collect(times.iter().map(|&time| if time >= cutoff { 0 } else { NEVER_HELD_OUT })))
}

/// Names the classes that are not among the labels of the held-out rows.
pub fn unvalidated_warning(classes: &Classes, held_out_labels: &[u32]) -> Option<Warning> {
    let mut is_held_out = vec![false; classes.len()];
    held_out_labels.iter().for_each(|&label| is_held_out[label as usize] = true);
    let missed: Vec<&str> =
        (0..classes.len()).filter(|&class| !is_held_out[class]).map(|class| classes.key(class)).collect();
    let detail =
        || format!("no row of these classes could be held out, so they are not validated: {}", listed(&missed));
    (!missed.is_empty()).then(|| Warning::new("not_validated", detail()))
}
