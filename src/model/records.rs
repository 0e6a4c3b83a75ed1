//! Scores JSON records as they are parsed.

use serde_json::Value as Json;

use hashbrown::HashMap;

use super::keys::Keys;
use super::row::{RowScorer, Scored, cell_value};
use super::warnings::Warnings;
use crate::error::{Result, quoted};
use crate::features::OwnedValue;
use crate::formats::json::{Fields, Wanted};
use crate::table::{Cell, loose_match_warning};

/// Rows are passed on once they hold this much.
const CHUNK_BYTES: usize = 512 << 10;
/// At most this many keys that name no slot exactly are remembered.
const MAX_OTHER_KEYS: usize = 1024;

/// A cell whose key only resembles a slot's name. It is used if the record turns out to have nothing better.
struct LooseCell {
    /// The index of its key among `other_keys`.
    key: usize,
    slot: usize,
    value: Result<OwnedValue<'static>>,
    kept: Json,
}

pub(super) struct RecordScorer<'a> {
    scorer: &'a RowScorer<'a>,
    pass_on: &'a mut dyn FnMut(Scored, Warnings) -> Result<()>,
    /// The keys of the slots that follow the model's inputs.
    extra_keys: Keys,
    /// The keys that name no slot exactly, each with the slot that it resembles. They take the numbers after the slots.
    other_keys: Vec<(String, Option<usize>)>,
    other_key_indices: HashMap<Box<str>, usize>,
    values: Vec<OwnedValue<'static>>,
    kept: Vec<Json>,
    /// Each slot that has the name of a kept column, with that column's index.
    echoes: Vec<(usize, usize)>,
    is_set: Vec<bool>,
    loose_cells: Vec<LooseCell>,
    scored: Scored,
    warnings: Warnings,
}

impl<'a> RecordScorer<'a> {
    pub fn new(scorer: &'a RowScorer<'a>, pass_on: &'a mut dyn FnMut(Scored, Warnings) -> Result<()>) -> Self {
        let extra_slots = scorer.model.features.inputs.len()..scorer.slots();
        let echoes = scorer.kept_names().enumerate().flat_map(|(kept, name)| {
            (0..scorer.slots()).filter(move |&slot| scorer.name(slot) == name).map(move |slot| (slot, kept))
        });
        Self {
            echoes: echoes.collect(),
            scorer,
            pass_on,
            extra_keys: Keys::new(extra_slots.map(|slot| (scorer.name(slot), slot, false))),
            other_keys: Vec::new(),
            other_key_indices: HashMap::default(),
            values: vec![OwnedValue::Missing; scorer.parsed_slots()],
            kept: vec![Json::Null; scorer.slots() - scorer.parsed_slots()],
            is_set: vec![false; scorer.slots()],
            loose_cells: Vec::new(),
            scored: Scored::default(),
            warnings: Warnings::default(),
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        (self.pass_on)(std::mem::take(&mut self.scored), std::mem::take(&mut self.warnings))
    }

    fn want_other(&mut self, key: &str) -> Wanted {
        let index = match self.other_key_indices.get(key).copied() {
            Some(index) => index,
            None if self.other_keys.len() == MAX_OTHER_KEYS => return Wanted::No,
            None => {
                let slot = self.scorer.model.keys.get_loosely(key).or_else(|| self.extra_keys.get_loosely(key));
                self.other_keys.push((key.to_owned(), slot));
                *self.other_key_indices.entry(key.into()).or_insert(self.other_keys.len() - 1)
            }
        };
        self.other_keys[index].1.map_or(Wanted::No, |_| Wanted::Cell(self.is_set.len() + index))
    }

    /// Echoes a cell in each kept column that has the name of `slot`.
    #[inline(always)]
    fn keep(&mut self, slot: usize, cell: impl Fn() -> Json) {
        for &(_, kept) in self.echoes.iter().filter(|(own, _)| *own == slot) {
            self.is_set[self.values.len() + kept] = true;
            self.kept[kept] = cell();
        }
    }

    #[cold]
    fn set_loosely(&mut self, key: usize, cell: Cell, is_string: bool) {
        let Some(slot) = self.other_keys[key].1 else { return };
        let value = match slot < self.values.len() {
            true => self.scorer.read(slot, cell).map(OwnedValue::into_owned),
            false => Ok(OwnedValue::Missing),
        };
        self.loose_cells.push(LooseCell { key, slot, value, kept: json_value(cell, is_string) });
    }

    /// Fills the slots that the record did not name: from the one key that resembles each, or else as missing.
    #[cold]
    fn fill_absent(&mut self) -> Result<()> {
        let cells = std::mem::take(&mut self.loose_cells);
        for cell in &cells {
            if self.is_set[cell.slot] || cells.iter().filter(|other| other.slot == cell.slot).count() > 1 {
                continue;
            }
            let key = &self.other_keys[cell.key].0;
            let value = cell.value.clone().map_err(|error| error.at(format_args!("column {}", quoted(key))))?;
            self.warnings.note(loose_match_warning(key, self.scorer.name(cell.slot)));
            self.is_set[cell.slot] = true;
            self.values.get_mut(cell.slot).into_iter().for_each(|slot| slot.clone_from(&value));
            self.keep(cell.slot, || cell.kept.clone());
        }
        self.scorer.check_present(|slot| !self.is_set[slot], self.other_keys.iter().map(|(key, _)| key.as_str()))?;
        for (value, _) in self.values.iter_mut().zip(&self.is_set).filter(|(_, is_set)| !**is_set) {
            *value = OwnedValue::Missing;
        }
        Ok(())
    }
}

fn json_value(cell: Cell, is_string: bool) -> Json {
    if let (Cell::Text(word), false) = (cell, is_string) { (word == "true").into() } else { cell_value(cell) }
}

impl Fields for RecordScorer<'_> {
    #[inline(always)]
    fn wants(&mut self, name: &str) -> Result<Wanted> {
        Ok(match self.scorer.model.keys.get(name) {
            Some(wanted @ (Wanted::Cell(_) | Wanted::Sparse(_))) => wanted,
            parent => self.extra_keys.get(name).or(parent).unwrap_or_else(|| self.want_other(name)),
        })
    }

    #[inline(always)]
    fn set(&mut self, slot: usize, cell: Cell, is_string: bool) -> Result<()> {
        if let Some(key) = slot.checked_sub(self.is_set.len()) {
            self.set_loosely(key, cell, is_string);
            return Ok(());
        }
        self.is_set[slot] = true;
        if slot < self.values.len() {
            self.values[slot] = self.scorer.read(slot, cell)?.into_owned();
        }
        // The weight may be one of the model's inputs too.
        if self.scorer.weight.as_ref().is_some_and(|weight| weight.input.name == self.scorer.name(slot)) {
            let weight_slot = self.values.len() - 1;
            self.values[weight_slot] = self.scorer.read(weight_slot, cell)?.into_owned();
            self.is_set[weight_slot] = true;
        }
        self.keep(slot, || json_value(cell, is_string));
        Ok(())
    }

    fn set_all_missing(&mut self, parent: &str) {
        for slot in 0..self.is_set.len() {
            if self.scorer.name(slot).strip_prefix(parent).is_some_and(|rest| rest.starts_with('.')) {
                self.is_set[slot] = true;
                self.values.get_mut(slot).map(std::mem::take);
            }
        }
    }

    #[inline]
    fn end_record(&mut self) -> Result<bool> {
        if self.is_set.contains(&false) {
            self.fill_absent()?;
        }
        self.scorer.add_row(&self.values, &mut self.kept, &mut self.scored, &mut self.warnings);
        self.is_set.fill(false);
        self.loose_cells.clear();
        if self.scored.bytes >= CHUNK_BYTES {
            self.flush()?;
        }
        Ok(true)
    }
}
