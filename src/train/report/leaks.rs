//! Flags columns that predict the target almost perfectly by themselves, as one that is only known afterwards does.

use rayon::prelude::*;

use crate::error::{Warning, quoted};
use crate::features::Value;
use crate::train::fit::TrainingContext;

/// A glance at this many rows clears any column whose neighbours differ at over this share of the rate of chance.
const GLANCE: (usize, f64) = (200, 0.4);
/// What is left is flagged if it stays under this share on this many rows.
const CLOSE_LOOK: (usize, f64) = (10_000, 0.08);
/// Chance must be expected to give this many changes of class before their absence means anything.
const MIN_EXPECTED_CHANGES: f64 = 10.0;
const MAX_WARNINGS: usize = 20;

pub fn find(context: TrainingContext, inputs: &[usize]) -> Vec<Warning> {
    let warn = |&input: &usize| {
        let described = &context.prepared.inputs[input];
        let is_under = |(rows, share): (usize, f64)| change_rate(context, input, rows).map(|rate| rate <= share);
        let is_sortable = described.kind.is_single_value();
        let detail = || {
            format!(
                "column {} predicts the target almost perfectly by itself; if it is only known afterwards, put it in `exclude`",
                quoted(&described.name)
            )
        };
        (is_sortable && is_under(GLANCE) != Some(false) && is_under(CLOSE_LOOK) == Some(true))
            .then(|| Warning::new("likely_leak", detail()))
    };
    let mut warnings: Vec<Warning> = inputs.par_iter().filter_map(warn).collect();
    warnings.truncate(MAX_WARNINGS);
    warnings
}

/// Sorts a sample by an input, and returns how often the class changes between neighbours, as a share of how often it
/// would by chance. Of a category, only neighbours of the same level count. Returns nothing if too few do.
fn change_rate(context: TrainingContext, input: usize, rows: usize) -> Option<f64> {
    let target = &context.plan.target;
    let sample = target.examples.select(target.examples.sample_evenly(rows));
    let entry = |(index, (&row, &label)): (usize, (&u32, &u32))| {
        let value = match context.prepared.frame.value(input, row as usize) {
            Value::Number(number) => number,
            Value::Level(level) => level.into(),
            _ => f64::INFINITY,
        };
        // Ties are shuffled, or a file that is sorted by class would make every column a leak.
        (value, (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15), label)
    };
    let mut entries: Vec<_> = sample.rows.iter().zip(&sample.labels).enumerate().map(entry).collect();
    entries.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let is_ordered = !context.prepared.inputs[input].kind.has_levels();
    let neighbours: Vec<_> = entries.windows(2).filter(|pair| is_ordered || pair[0].0 == pair[1].0).collect();

    let mut class_shares = vec![0.0; target.classes.len()];
    sample.labels.iter().for_each(|&label| class_shares[label as usize] += 1.0 / sample.len() as f64);
    let by_chance = neighbours.len() as f64 * (1.0 - class_shares.iter().map(|share| share * share).sum::<f64>());
    let changes = neighbours.iter().filter(|pair| pair[0].2 != pair[1].2).count() as f64;
    // Even a perfect number must change class once for each class after the first.
    let unavoidable =
        if is_ordered { class_shares.iter().filter(|&&share| share > 0.0).count() as f64 - 1.0 } else { 0.0 };
    let is_telling = by_chance >= MIN_EXPECTED_CHANGES + 2.0 * unavoidable && neighbours.len() * 2 >= entries.len();
    is_telling.then(|| (changes - unavoidable) / by_chance)
}
