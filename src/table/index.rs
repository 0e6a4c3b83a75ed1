//! Finds columns by name: exactly, or else by the one name that differs only in case, spacing and punctuation.

use std::cell::RefCell;

use hashbrown::HashMap;

use crate::error::{Code, Result, Warning, quoted, suggestion};
use crate::memory;

pub struct ColumnIndex<'a> {
    names: Vec<&'a str>,
    positions: HashMap<&'a str, usize>,
    /// A warning for each name that was matched loosely.
    warnings: RefCell<Vec<Warning>>,
}

impl<'a> ColumnIndex<'a> {
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: Vec<&str> = names.into_iter().collect();
        Self { positions: names.iter().copied().zip(0..).collect(), names, warnings: RefCell::default() }
    }

    /// The position of each wanted name. A column that has one of the names exactly is never taken for another.
    pub fn match_all(&self, wanted: &[&str]) -> Vec<Option<usize>> {
        let mut found: Vec<_> = wanted.iter().map(|name| self.positions.get(name).copied()).collect();
        if !found.contains(&None) {
            return found;
        }
        let taken: hashbrown::HashSet<usize> = found.iter().flatten().copied().collect();
        let unclaimed = unique_loose_names(self.names.iter().copied().zip(0..).filter(|(_, at)| !taken.contains(at)));
        let absent: hashbrown::HashSet<&str> =
            wanted.iter().zip(&found).filter(|(_, found)| found.is_none()).map(|(&name, _)| name).collect();
        let absent = unique_loose_names(absent.into_iter().zip(0..));
        for (name, found) in wanted.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
            let loose = loose_name(name);
            if let (Some(&Some(position)), Some(Some(_))) = (unclaimed.get(&loose), absent.get(&loose)) {
                *found = Some(position);
                self.warnings.borrow_mut().push(loose_match_warning(self.names[position], name));
            }
        }
        found
    }

    /// As [`Self::match_all`], and an absent name is an error that starts with the spec's `field`.
    pub fn find_all(&self, wanted: &[&str], field: &str) -> Result<Vec<usize>> {
        let unknown = |name: &str| {
            let nearest = suggestion(name, self.names.iter().copied());
            Code::UnknownColumn.because(format!("`{field}`: the dataset has no column {}{nearest}", quoted(name)))
        };
        self.match_all(wanted).into_iter().zip(wanted).map(|(found, name)| found.ok_or_else(|| unknown(name))).collect()
    }

    pub fn find(&self, name: &str, field: &str) -> Result<usize> {
        self.find_all(&[name], field).map(|found| found[0])
    }

    pub fn into_warnings(self) -> Vec<Warning> {
        let mut warnings = self.warnings.into_inner();
        warnings.sort_by(|a, b| a.detail.cmp(&b.detail));
        warnings.dedup();
        warnings.truncate(MAX_LOOSE_MATCH_WARNINGS);
        warnings
    }
}

/// A wide file whose every name is in capitals would otherwise get a warning for each.
pub const MAX_LOOSE_MATCH_WARNINGS: usize = 20;

/// Maps each loose name to its one position, or to nothing if several names share it.
pub fn unique_loose_names<'a>(names: impl Iterator<Item = (&'a str, usize)>) -> HashMap<String, Option<usize>> {
    let mut positions = HashMap::new();
    for (name, position) in names {
        memory::grow_map(&mut positions, 1);
        positions.entry(loose_name(name)).and_modify(|shared| *shared = None).or_insert(Some(position));
    }
    positions
}

pub fn loose_match_warning(found: &str, wanted: &str) -> Warning {
    Warning::new("column_matched", format!("column {} is taken for {}", quoted(found), quoted(wanted)))
}

/// A column's name without its case, spaces and punctuation, so that `Monthly Charge` equals `monthly_charge`.
pub fn loose_name(name: &str) -> String {
    let is_kept = |c: &char| !c.is_whitespace() && !matches!(c, '_' | '-' | '.');
    name.chars().filter(is_kept).flat_map(char::to_lowercase).collect()
}
