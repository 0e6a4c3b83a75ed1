//! Scores JSON records as they are parsed.

use serde_json::Value;

use super::scoring::{Scored, Scorer, Warnings, cell_value};
use crate::error::Result;
use crate::features::OwnedValue;
use crate::formats::json::{Fields, Wanted};
use crate::table::{Cell, NameMap};

/// Scores that are gathered before they are passed on.
const STRETCH_SCORES: usize = 8192;

pub type Keys = NameMap<Box<str>, Wanted>;

/// `a.b.c` may come as `{"a": {"b": {"c": …}}}`, so its parents are wanted too.
pub fn keys<'a>(cells: impl Iterator<Item = (&'a str, Wanted)> + Clone) -> Keys {
    let parents =
        cells.clone().flat_map(|(name, _)| name.match_indices('.').map(|(dot, _)| (&name[..dot], Wanted::Within)));
    let mut keys = Keys::default();
    for (name, wanted) in cells.chain(parents) {
        keys.get_or_insert(name.into(), || wanted);
    }
    keys
}

/// Slots are the model's inputs, then the kept columns.
pub struct Records<'a> {
    scorer: &'a Scorer<'a>,
    pass_on: &'a mut dyn FnMut(Scored, Warnings) -> Result<()>,
    kept_keys: Keys,
    held: Vec<OwnedValue<'static>>,
    kept: Vec<Value>,
    is_set: Vec<bool>,
    /// The row's keys that nothing wanted, one a line. One of them may be a misspelling.
    ignored: String,
    scored: Scored,
    warnings: Warnings,
}

impl<'a> Records<'a> {
    pub fn new(scorer: &'a Scorer<'a>, pass_on: &'a mut dyn FnMut(Scored, Warnings) -> Result<()>) -> Self {
        let (inputs, keep) = (scorer.model.features.inputs.len(), &scorer.options.keep);
        let kept_keys = keys(keep.iter().zip(inputs..).map(|(name, slot)| (name.as_str(), Wanted::Cell(slot))));
        let (held, kept, is_set) =
            (vec![OwnedValue::Missing; inputs], vec![Value::Null; keep.len()], vec![false; inputs + keep.len()]);
        Self {
            scorer,
            pass_on,
            kept_keys,
            held,
            kept,
            is_set,
            ignored: String::new(),
            scored: Scored::default(),
            warnings: Warnings::default(),
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        (self.pass_on)(std::mem::take(&mut self.scored), std::mem::take(&mut self.warnings))
    }

    fn name(&self, slot: usize) -> &'a str {
        let inputs = &self.scorer.model.features.inputs;
        inputs.get(slot).map_or_else(|| &self.scorer.options.keep[slot - inputs.len()], |input| &input.name)
    }
}

impl Fields for Records<'_> {
    #[inline(always)]
    fn wants(&mut self, name: &str) -> Result<Wanted> {
        Ok(match self.scorer.model.keys.get(name) {
            Some(wanted @ (Wanted::Cell(_) | Wanted::Sparse(_))) => wanted,
            parent => self.kept_keys.get(name).or(parent).unwrap_or_else(|| {
                if self.ignored.len() < 4096 {
                    self.ignored.extend([name, "\n"]);
                }
                Wanted::No
            }),
        })
    }

    #[inline(always)]
    fn set(&mut self, slot: usize, cell: Cell, is_string: bool) -> Result<()> {
        self.is_set[slot] = true;
        if slot < self.held.len() {
            self.scorer.read(slot, cell, &mut self.held[slot], OwnedValue::into_owned)?;
        }
        for kept in 0..self.kept.len() {
            if self.name(self.held.len() + kept) == self.name(slot) {
                self.is_set[self.held.len() + kept] = true;
                self.kept[kept] = if let (Cell::Text(word), false) = (cell, is_string) {
                    (word == "true").into()
                } else {
                    cell_value(cell)
                };
            }
        }
        Ok(())
    }

    fn set_all_missing(&mut self, parent: &str) {
        for slot in 0..self.is_set.len() {
            if self.name(slot).strip_prefix(parent).is_some_and(|rest| rest.starts_with('.')) {
                self.is_set[slot] = true;
                self.held.get_mut(slot).map(std::mem::take);
            }
        }
    }

    #[inline]
    fn end_record(&mut self) -> Result<bool> {
        if self.is_set.contains(&false) {
            self.scorer.check_present(|slot| !self.is_set[slot], self.ignored.lines())?;
            self.held
                .iter_mut()
                .zip(&self.is_set)
                .filter(|(_, is_set)| !**is_set)
                .for_each(|(held, _)| *held = OwnedValue::Missing);
        }
        self.scorer.add_row(&self.held, &mut self.scored, &mut self.warnings);
        self.scored.kept.extend(self.kept.iter_mut().map(std::mem::take));
        self.is_set.fill(false);
        self.ignored.clear();
        if self.scored.scores.len() >= STRETCH_SCORES {
            self.flush()?;
        }
        Ok(true)
    }
}
