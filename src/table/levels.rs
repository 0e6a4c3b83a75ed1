//! Which spellings are one level of a category.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{HashMap, HashTable};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::cell::Cell;
use super::parse::ParseOptions;
use super::{Table, number};
use crate::control::Control;
use crate::error::Result;
use crate::memory;

/// A category with more levels than this forgets its rare ones, which would be most of a model's size.
const MAX_LEVELS_WITH_RARE: usize = 50_000;

/// What a usual spelling of a boolean means.
pub fn parse_boolean(word: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|known| word.eq_ignore_ascii_case(known));
    (is_any(["true", "yes", "t", "y", "1"]).then_some(true)).or(is_any(["false", "no", "f", "n", "0"]).then_some(false))
}

/// The key is the same for spellings that differ only in case, in spacing, in how characters are encoded, or as `30`, `+30` and `30.0` do.
pub fn level_key(spelling: &str, case_sensitive: bool) -> Cow<'_, str> {
    let unsigned = spelling.strip_prefix('+').filter(|rest| rest.len() < 7).unwrap_or(spelling);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if number::plain(whole).is_some() && fraction.bytes().all(|digit| digit == b'0') {
        return whole.into();
    }
    let is_tidy = spelling.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && !spelling.contains("  ");
    let composed: Cow<str> = if is_tidy {
        spelling.into()
    } else {
        spelling.nfkc().collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ").into()
    };
    let is_lower_case = is_tidy && !spelling.bytes().any(|byte| byte.is_ascii_uppercase());
    if case_sensitive || is_lower_case || composed.chars().nth(1).is_none() {
        composed
    } else {
        composed.to_lowercase().into()
    }
}

/// The weight of each spelling in a column.
#[derive(Default)]
pub struct Tally(HashMap<String, f64>);

/// Spellings that are one level, the commonest first.
pub struct Group {
    pub spellings: Vec<String>,
    pub weight: f64,
}

impl Tally {
    /// Tallies a table's column. Rows count by their `weights` if there are any.
    pub fn of(table: &Table, column: usize, weights: Option<&[f32]>, control: &Control) -> Result<Self> {
        Self::of_common(table, column, weights, |_| 0.0, control)
    }

    /// As [`Self::of`]. If the column has very many levels, those that weigh less than `min_weight(their weights)` are
    /// left out.
    fn of_common(
        table: &Table,
        column: usize,
        weights: Option<&[f32]>,
        min_weight: impl FnOnce(&[f32]) -> f32,
        control: &Control,
    ) -> Result<Self> {
        let parse_options = &table.columns[column].parse_options;
        let mut dictionaries = Vec::new();
        for coded in table.words(column) {
            control.proceed()?;
            dictionaries.push((coded.totals(weights), coded.names));
        }
        let spellings = || {
            let all = dictionaries.iter().flat_map(|(totals, names)| names.iter().flatten().zip(totals));
            all.filter(|&(name, &total)| total > 0.0 && !parse_options.is_missing(name.trim()))
        };
        let mut tally = Self::default();
        let count = spellings().count();
        if count <= MAX_LEVELS_WITH_RARE {
            spellings().for_each(|(name, &total)| tally.add(name, total));
            return Ok(tally);
        }
        // Most of so many levels are rare, and telling them by a hash spares copying their names.
        let hasher = foldhash::quality::FixedState::default();
        let hash = |name: &str| hasher.hash_one(level_key(name.trim(), parse_options.case_sensitive));
        let mut indices = HashMap::new();
        memory::grow_map(&mut indices, count / dictionaries.len());
        let mut level_weights = Vec::<f32>::new();
        let add = |(name, &total): (&str, &f64)| {
            memory::grow_map(&mut indices, 1);
            let index = *indices.entry(hash(name)).or_insert(level_weights.len() as u32);
            if index as usize == level_weights.len() {
                memory::push(&mut level_weights, 0.0);
            }
            level_weights[index as usize] += total as f32;
            index
        };
        let mut level_of_spelling = memory::with_capacity(count);
        level_of_spelling.extend(spellings().map(add));
        drop(indices);
        control.proceed()?;
        let least = if level_weights.len() > MAX_LEVELS_WITH_RARE { min_weight(&level_weights) } else { 0.0 };
        let common = spellings().zip(level_of_spelling).filter(|&(_, level)| level_weights[level as usize] >= least);
        common.for_each(|((name, &total), _)| tally.add(name, total));
        Ok(tally)
    }

    pub fn add(&mut self, spelling: &str, weight: f64) {
        memory::grow_map(&mut self.0, 1);
        memory::reserve(spelling.len());
        *self.0.entry_ref(spelling).or_default() += weight;
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|spelling, _| keep(spelling.trim()));
    }

    pub fn count(&self, is_wanted: impl Fn(&str) -> bool) -> usize {
        self.0.keys().filter(|spelling| is_wanted(spelling.trim())).count()
    }

    pub fn spellings(&self) -> usize {
        self.0.len()
    }

    /// The levels in order: by value if all are numbers, and otherwise by name.
    pub fn groups(&self, parse_options: &ParseOptions) -> Vec<Group> {
        let trimmed = || self.0.keys().map(|spelling| spelling.trim());
        // Single letters alone may be codes that merely look like booleans.
        let is_boolean = !parse_options.case_sensitive
            && trimmed().all(|spelling| parse_boolean(spelling).is_some())
            && trimmed().any(|spelling| spelling.len() > 1);
        let mut by_key = HashMap::<Cow<str>, Vec<(&str, f64)>>::new();
        memory::grow_map(&mut by_key, self.0.len());
        for (spelling, &weight) in &self.0 {
            let key = match parse_boolean(spelling.trim()).filter(|_| is_boolean) {
                Some(truth) => truth.to_string().into(),
                None => level_key(spelling.trim(), parse_options.case_sensitive),
            };
            by_key.entry(key).or_default().push((spelling, weight));
            memory::check();
        }
        let groups = memory::collect(by_key.into_values().map(Group::of));
        let value = |group: &Group| match is_boolean {
            true => parse_boolean(group.name()).map(f64::from),
            false => number::interpret(group.name()).under(parse_options.decimal),
        };
        let values = memory::collect(groups.iter().map_while(value));
        match values.len() == groups.len() {
            true => {
                let mut valued = memory::collect(values.into_iter().zip(groups));
                valued.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.name().cmp(b.1.name())));
                memory::collect(valued.into_iter().map(|(_, group)| group))
            }
            false => {
                let mut keyed = memory::collect(groups.into_iter().map(|group| (leading_bytes(group.name()), group)));
                keyed.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.name().cmp(b.1.name())));
                memory::collect(keyed.into_iter().map(|(_, group)| group))
            }
        }
    }
}

/// A number that sorts as the start of the name does, so that most comparisons follow no pointer.
fn leading_bytes(name: &str) -> u128 {
    let mut bytes = [0; size_of::<u128>()];
    bytes.iter_mut().zip(name.bytes()).for_each(|(slot, byte)| *slot = byte);
    u128::from_be_bytes(bytes)
}

impl Group {
    fn of(mut spellings: Vec<(&str, f64)>) -> Self {
        spellings.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then_with(|| (a.0.trim(), a.0).cmp(&(b.0.trim(), b.0))));
        Self {
            weight: spellings.iter().map(|&(_, weight)| weight).sum(),
            spellings: spellings.iter().map(|&(spelling, _)| spelling.to_owned()).collect(),
        }
    }

    pub fn name(&self) -> &str {
        self.spellings[0].trim()
    }
}

/// The levels of a category, found by any of their spellings. Clones share them.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Levels(Arc<Index>);

#[derive(Default, Serialize, Deserialize)]
#[serde(from = "Stored")]
struct Index {
    #[serde(flatten)]
    stored: Stored,
    #[serde(skip)]
    hasher: foldhash::fast::RandomState,
    /// Each level, by its name.
    #[serde(skip)]
    by_name: HashTable<u32>,
    /// The levels whose key is not their name.
    #[serde(skip)]
    by_key: HashMap<Box<str>, u32>,
    /// With this, the number 1.5 finds the level `1.50`.
    #[serde(skip)]
    by_value: HashMap<u64, u32>,
    /// With this, a fraction finds its level when only one of the two has been through a 32-bit float.
    #[serde(skip)]
    by_narrowed_value: HashMap<u32, u32>,
    /// The levels for false and true, if there are no others.
    #[serde(skip)]
    booleans: Option<[Option<u32>; 2]>,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    names: Vec<String>,
    case_sensitive: bool,
}

impl From<Stored> for Index {
    fn from(stored: Stored) -> Self {
        let hasher = foldhash::fast::RandomState::default();
        let hash = |&level: &u32| hasher.hash_one(stored.names[level as usize].as_str());
        memory::reserve_table::<u32>(stored.names.len());
        let mut by_name = HashTable::with_capacity(stored.names.len());
        let mut by_key = HashMap::<Box<str>, u32>::new();
        let mut by_value = HashMap::new();
        let mut by_narrowed_value = HashMap::new();
        for (level, name) in (0..).zip(&stored.names) {
            // Where two levels share a spelling, the first has it.
            if !by_key.contains_key(name.as_str()) {
                by_name.entry(hash(&level), |&other| stored.names[other as usize] == *name, hash).or_insert(level);
            }
            let key = level_key(name, stored.case_sensitive);
            if key != *name {
                memory::grow_map(&mut by_key, 1);
                memory::check();
                by_key.entry(key.into()).or_insert(level);
            }
            if let Some(value) = fraction(name) {
                memory::grow_map(&mut by_value, 1);
                memory::grow_map(&mut by_narrowed_value, 1);
                by_value.entry(value.to_bits()).or_insert(level);
                by_narrowed_value.entry((value as f32).to_bits()).or_insert(level);
            }
        }
        let truths: Option<Vec<bool>> = stored.names.iter().map(|name| parse_boolean(name)).collect();
        let pair = truths.filter(|truths| matches!(truths[..], [_] | [true, false] | [false, true]));
        let booleans = pair
            .map(|truths| [false, true].map(|truth| truths.iter().position(|&t| t == truth).map(|level| level as u32)));
        Self { stored, hasher, by_name, by_key, by_value, by_narrowed_value, booleans }
    }
}

/// The value of a spelling such as `1.50` or `1,5`.
fn fraction(spelling: &str) -> Option<f64> {
    spelling.contains(['.', ',']).then(|| number::interpret(spelling).under(Default::default())).flatten()
}

impl Levels {
    pub fn new(names: Vec<String>, case_sensitive: bool) -> Self {
        Self(Arc::new(Stored { names, case_sensitive }.into()))
    }

    /// The levels of a table's column, whose rows count by their `weights` if there are any. If it has very many, those
    /// that weigh less than `min_weight(the weights of all levels)` are left out.
    pub fn of(
        table: &Table,
        column: usize,
        weights: Option<&[f32]>,
        min_weight: impl FnOnce(&[f32]) -> f32,
        control: &Control,
    ) -> Result<Self> {
        let parse_options = &table.columns[column].parse_options;
        let groups = Tally::of_common(table, column, weights, min_weight, control)?.groups(parse_options);
        control.proceed()?;
        let names = memory::collect(groups.into_iter().map(|group| group.name().to_owned()));
        control.proceed()?;
        Ok(Self::new(names, parse_options.case_sensitive))
    }

    pub fn names(&self) -> &[String] {
        &self.0.stored.names
    }

    pub fn len(&self) -> usize {
        self.0.stored.names.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.stored.names.is_empty()
    }

    /// `spelling` must be trimmed.
    #[inline]
    pub fn find(&self, spelling: &str) -> Option<u32> {
        self.find_exactly(spelling).or_else(|| self.find_respelt(spelling))
    }

    #[inline(always)]
    pub fn find_exactly(&self, spelling: &str) -> Option<u32> {
        let Index { stored, hasher, by_name, by_key, .. } = &*self.0;
        let named = by_name.find(hasher.hash_one(spelling), |&level| stored.names[level as usize] == spelling);
        named.or_else(|| by_key.get(spelling)).copied()
    }

    fn find_respelt(&self, spelling: &str) -> Option<u32> {
        let key = level_key(spelling, self.0.stored.case_sensitive);
        let by_key = self.find_exactly(&key);
        let by_value = || self.find_value(fraction(spelling).or_else(|| spelling.parse().ok())?);
        let by_truth = || self.0.booleans?[usize::from(parse_boolean(&key)?)];
        by_key.or_else(by_value).or_else(by_truth)
    }

    fn find_value(&self, value: f64) -> Option<u32> {
        let is_narrow = |value: f64| f64::from(value as f32) == value;
        let by_narrowed = || {
            let level = *self.0.by_narrowed_value.get(&(value as f32).to_bits())?;
            let named = fraction(&self.0.stored.names[level as usize])?;
            (value.fract() != 0.0 && (is_narrow(value) || is_narrow(named))).then_some(level)
        };
        self.0.by_value.get(&value.to_bits()).copied().or_else(by_narrowed)
    }

    /// Returns nothing if the cell is missing. Otherwise it returns its level, or its spelling if it has none.
    #[inline]
    pub fn read<'a>(&self, cell: Cell<'a>, parse_options: &ParseOptions) -> Option<Result<u32, Cow<'a, str>>> {
        let spelling = cell.spelling();
        (!parse_options.is_missing(&spelling)).then(|| self.find(&spelling).ok_or(spelling))
    }
}
