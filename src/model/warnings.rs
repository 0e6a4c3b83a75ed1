//! Gathers what was scored, but perhaps not as the user meant.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Warning, listed, quoted};
use crate::features::Input;
use crate::formats::ShortLines;

/// This many unseen levels are named for each column.
const NAMED_LEVELS: usize = 8;
/// A wide table in the wrong units would otherwise get a warning for each column.
const MAX_WARNINGS_OF_A_KIND: usize = 20;

#[derive(Default)]
pub(super) struct Warnings {
    /// For each input, the number of rows with a level that training never saw, and the first few such levels.
    unseen: BTreeMap<usize, (usize, BTreeSet<String>)>,
    /// For each input, the number of rows that lie far outside its range, and the first such value.
    out_of_range: BTreeMap<usize, (usize, f64)>,
    pub short_lines: ShortLines,
    others: Vec<Warning>,
}

impl Warnings {
    #[cold]
    pub fn note_unseen(&mut self, input: usize, level: &str) {
        let (rows, levels) = self.unseen.entry(input).or_default();
        *rows += 1;
        levels.extend((levels.len() < NAMED_LEVELS).then(|| level.to_owned()));
    }

    #[cold]
    pub fn note_out_of_range(&mut self, input: usize, value: f64) {
        self.out_of_range.entry(input).or_insert((0, value)).0 += 1;
    }

    /// Adds a warning, unless it has been given already.
    pub fn note(&mut self, warning: Warning) {
        let of_its_kind = self.others.iter().filter(|other| other.code == warning.code).count();
        if of_its_kind < MAX_WARNINGS_OF_A_KIND && !self.others.contains(&warning) {
            self.others.push(warning);
        }
    }

    /// Adds the warnings of later rows.
    pub fn merge(&mut self, later: Self) {
        for (input, (more_rows, more_levels)) in later.unseen {
            let (rows, levels) = self.unseen.entry(input).or_default();
            *rows += more_rows;
            levels.extend(more_levels.into_iter().take(NAMED_LEVELS.saturating_sub(levels.len())));
        }
        for (input, (rows, value)) in later.out_of_range {
            self.out_of_range.entry(input).or_insert((0, value)).0 += rows;
        }
        self.short_lines.add(later.short_lines);
        later.others.into_iter().for_each(|warning| self.note(warning));
    }

    pub fn into_list(self, inputs: &[Input]) -> Vec<Warning> {
        let unseen = self.unseen.iter().map(|(&input, (rows, levels))| {
            let column = quoted(&inputs[input].name);
            let detail = format!(
                "column {column}: {} did not occur in training, or too seldom to be kept (rows affected: {rows})",
                listed(levels)
            );
            Warning::new("unseen_level", detail)
        });
        let out_of_range = self.out_of_range.iter().take(MAX_WARNINGS_OF_A_KIND);
        let out_of_range =
            out_of_range.filter_map(|(&input, &(rows, value))| range_warning(&inputs[input], rows, value));
        unseen.chain(out_of_range).chain(self.short_lines.warning()).chain(self.others).collect()
    }
}

fn range_warning(input: &Input, rows: usize, value: f64) -> Option<Warning> {
    let range = input.range?;
    let found = match input.kind.is_scalar() {
        true => format!("{} is far outside", input.spell(value)),
        false => format!("a vector whose L2 norm is {} is far outside", input.spell_size(value)),
    };
    let [low, high] = [range.low, range.high].map(|end| input.spell_size(end));
    let column = quoted(&input.name);
    let detail = format!("column {column}: {found} the {low} to {high} that training saw (rows affected: {rows})");
    Some(Warning::new("out_of_range", detail))
}
