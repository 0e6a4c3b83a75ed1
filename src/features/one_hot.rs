//! Indicators: for the levels of a category, the parts of a time, and the combinations in a cross.

use std::ops::Range;
use std::sync::OnceLock;

use chrono::Datelike;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::frame::{Part, TrainingRows};
use super::input::Input;
use super::outliers::Tails;
use super::value::Value;
use crate::memory;
use crate::table::number::spell;

/// A column with more levels than this has its rare ones pooled.
const MANY_LEVELS: usize = 100;
/// Levels with fewer rows than the first of these are pooled, unless that pools over `LARGEST_POOL` of the rows.
/// Then the next is tried.
const MIN_COUNTS: [usize; 4] = [5, 4, 3, 2];
const LARGEST_POOL: f64 = 0.1;
/// The counts of copies are fractions, whose sum may fall just short of a whole number.
const COUNT_ROUNDING: f64 = 1e-3;
/// With more states than this, the commonest come first, so that the weights that most rows use share cache lines.
const MAX_STATES_IN_ORDER: usize = 1000;
/// Up to this many possible states are looked up in an array.
const DENSE_STATES: u64 = 1 << 20;
/// A model keeps the array for a cross only if it has at most this many entries for each feature, or this many in all.
const DENSE_STATES_PER_FEATURE: usize = 8;
const FEW_STATES: usize = 4096;
const NO_FEATURE: u32 = u32::MAX;

/// What is taken from an input's value.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aspect {
    /// The level of a category that has this many levels.
    Level(usize),
    Month,
    Weekday,
    Hour,
    /// How many of these edges a number has reached.
    Range(Vec<f64>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Factor {
    pub input: usize,
    pub aspect: Aspect,
}

impl Factor {
    /// The number of states that it can be in. The last one stands for a missing value.
    pub fn states(&self) -> u64 {
        1 + match &self.aspect {
            Aspect::Level(levels) => (*levels as u64).min(u64::MAX - 1),
            Aspect::Month => 12,
            Aspect::Weekday => 7,
            Aspect::Hour => 24,
            Aspect::Range(edges) => edges.len() as u64 + 1,
        }
    }

    #[inline(always)]
    pub fn state(&self, value: Value) -> Option<u64> {
        let whole = |seconds: f64, unit: f64| (seconds / unit).floor() as i64;
        Some(match (&self.aspect, value) {
            (_, Value::Level(level)) => level.into(),
            (_, Value::Missing) => self.states() - 1,
            (Aspect::Month, Value::Number(time)) => {
                chrono::DateTime::from_timestamp(whole(time, 1.0), 0)?.month0().into()
            }
            // 1970 began on a Thursday.
            (Aspect::Weekday, Value::Number(time)) => (whole(time, 86_400.0).rem_euclid(7) as u64 + 3) % 7,
            (Aspect::Hour, Value::Number(time)) => whole(time, 3600.0).rem_euclid(24) as u64,
            (Aspect::Range(edges), Value::Number(number)) => edges.partition_point(|&edge| edge <= number) as u64,
            _ => return None,
        })
    }

    pub fn column(&self, inputs: &[Input]) -> String {
        let part = match self.aspect {
            Aspect::Month => ":month",
            Aspect::Weekday => ":weekday",
            Aspect::Hour => ":hour",
            _ => "",
        };
        format!("{}{part}", inputs[self.input].name)
    }

    fn name(&self, state: usize, inputs: &[Input]) -> String {
        let column = self.column(inputs);
        match &self.aspect {
            _ if state as u64 == self.states() - 1 => format!("{column} (missing)"),
            Aspect::Range(_) => match self.range(state).map(|edge| edge.map(spell)) {
                [Some(low), Some(high)] => format!("{low}<={column}<{high}"),
                [Some(low), None] => format!("{column}>={low}"),
                [None, high] => format!("{column}<{}", high.as_deref().unwrap_or("inf")),
            },
            _ => format!("{column}={}", self.level(state, inputs)),
        }
    }

    /// Spells a state that is neither a range nor missing.
    pub fn level(&self, state: usize, inputs: &[Input]) -> String {
        match self.aspect {
            Aspect::Level(_) => inputs[self.input].levels.names()[state].clone(),
            Aspect::Month => (state + 1).to_string(),
            Aspect::Weekday => ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"][state].to_owned(),
            Aspect::Hour | Aspect::Range(_) => state.to_string(),
        }
    }

    /// The edge at which a number's state starts and that at which the next does, where it has them.
    pub fn range(&self, state: usize) -> [Option<f64>; 2] {
        let Aspect::Range(edges) = &self.aspect else { return [None; 2] };
        [state.checked_sub(1).map(|below| edges[below]), edges.get(state).copied()]
    }
}

#[derive(Clone, Copy)]
pub struct Pooling {
    /// States with fewer rows than this share one feature. It is chosen from the data if not given.
    pub min_count: Option<usize>,
    /// Leaves out the first state, which the bias then stands for.
    pub drops_base: bool,
}

impl Pooling {
    /// The count of rows that a state needs for a feature of its own, given the counts of all that occur.
    pub fn least_count(self, counts: impl ExactSizeIterator<Item = f64> + Clone) -> f64 {
        let least = |min_count: usize| if min_count > 1 { min_count as f64 - COUNT_ROUNDING } else { 0.0 };
        let rows_below = |least: f64| -> f64 { counts.clone().filter(|&count| count < least).sum() };
        let is_small_pool =
            |&min_count: &usize| rows_below(least(min_count)) <= LARGEST_POOL * rows_below(f64::INFINITY);
        least(self.min_count.unwrap_or_else(|| {
            if counts.len() <= MANY_LEVELS { 1 } else { MIN_COUNTS.into_iter().find(is_small_pool).unwrap_or(2) }
        }))
    }
}

/// How many training rows are in each state that occurs, in ascending order, and how many have a forgotten level.
pub struct StateCounts {
    pub of_states: Vec<(u64, f64)>,
    forgotten: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OneHot {
    pub factors: Vec<Factor>,
    /// The combined state of each feature, with the first factor as its leading digit.
    pub states: Vec<u64>,
    pub base: Option<u64>,
    /// Whether a last feature stands for every other state, unseen ones included.
    pub pools: bool,
    #[serde(skip)]
    lookup: OnceLock<Lookup>,
}

/// The feature of each state, in an array if there are few possible ones and otherwise in a map.
#[derive(Clone)]
pub(super) struct Lookup {
    dense: Vec<u32>,
    sparse: HashMap<u64, u32>,
    pool: u32,
}

impl Lookup {
    #[inline(always)]
    fn feature(&self, state: Option<u64>) -> Option<u32> {
        let known = state.and_then(|state| self.dense.get(state as usize).or_else(|| self.sparse.get(&state)));
        Some(known.copied().unwrap_or(self.pool)).filter(|&feature| feature != NO_FEATURE)
    }
}

impl OneHot {
    pub fn fit(training: TrainingRows, factors: Vec<Factor>, pooling: Pooling) -> Self {
        let mut encoder = Self::of_states(factors, Vec::new());
        let StateCounts { of_states: mut counts, forgotten } = encoder.count_states(training);
        let least = pooling.least_count(counts.iter().map(|&(_, count)| count));
        encoder.pools = counts.extract_if(.., |&mut (_, count)| count < least).count() > 0 || forgotten > 0.0;
        if pooling.drops_base && !counts.is_empty() {
            encoder.base = Some(counts.remove(0).0);
        }
        if counts.len() > MAX_STATES_IN_ORDER {
            counts.sort_by(|a, b| b.1.total_cmp(&a.1));
        }
        encoder.states = memory::collect(counts.into_iter().map(|(state, _)| state));
        encoder
    }

    /// An indicator for each range of a number's outliers, and none for its ordinary values. It needs at least one range.
    pub fn of_tails(input: usize, Tails { below, above }: &Tails) -> Option<Self> {
        let edges: Vec<f64> = below.iter().rev().chain(above).copied().collect();
        let states: Vec<u64> = (0..=edges.len() as u64).filter(|&state| state != below.len() as u64).collect();
        let factors = vec![Factor { input, aspect: Aspect::Range(edges) }];
        (!states.is_empty()).then(|| Self::of_states(factors, states))
    }

    /// An indicator for each of these combined states, and none for any other.
    pub fn of_states(factors: Vec<Factor>, states: Vec<u64>) -> Self {
        Self { factors, states, base: None, pools: false, lookup: OnceLock::new() }
    }

    pub fn count_states(&self, training: TrainingRows) -> StateCounts {
        let mut dense = memory::filled(0.0, self.dense_states().unwrap_or(0));
        let mut sparse = HashMap::<u64, f64>::new();
        let mut forgotten = 0.0;
        for (part, counts) in training.counted_parts() {
            memory::grow_map(&mut sparse, if dense.is_empty() { counts.len() } else { 0 });
            self.zip_states(
                part,
                0..counts.len(),
                counts.iter(),
                |state| state,
                #[inline(always)]
                |&count, state| match state {
                    Some(state) if (state as usize) < dense.len() => dense[state as usize] += f64::from(count),
                    Some(state) => *sparse.entry(state).or_default() += f64::from(count),
                    None => forgotten += f64::from(count),
                },
            );
        }
        let mut counts = memory::collect((0..).zip(dense).chain(sparse).filter(|&(_, count)| count > 0.0));
        counts.sort_unstable_by_key(|&(state, _)| state);
        if self.is_part_of_a_time() {
            // The time's own indicator says that it is missing.
            counts.retain(|&(state, _)| state != self.factors[0].states() - 1);
        }
        StateCounts { of_states: counts, forgotten }
    }

    /// Calls `visit(slot, function(state))` for each of a part's `rows`, with the next of the `slots`.
    #[inline(always)]
    fn zip_states<S, T: Copy>(
        &self,
        part: &Part,
        rows: Range<usize>,
        slots: impl Iterator<Item = S>,
        function: impl Fn(Option<u64>) -> T,
        mut visit: impl FnMut(S, T),
    ) {
        if let [factor] = &self.factors[..] {
            return part.columns[factor.input].zip_map(
                rows,
                slots,
                #[inline(always)]
                |value| function(factor.state(value)),
                visit,
            );
        }
        slots
            .zip(rows)
            .for_each(|(slot, row)| visit(slot, function(self.state(|input| part.columns[input].value(row)))));
    }

    /// Calls `visit(slot, feature)` for each of a part's `rows`, with the next of the `slots`.
    #[inline(always)]
    pub fn zip_features<S>(
        &self,
        part: &Part,
        rows: Range<usize>,
        slots: impl Iterator<Item = S>,
        visit: impl FnMut(S, Option<u32>),
    ) {
        let lookup = self.lookup();
        self.zip_states(
            part,
            rows,
            slots,
            #[inline(always)]
            |state| lookup.feature(state),
            visit,
        );
    }

    /// Whether it marks the ranges of one number's outliers.
    pub fn is_of_tails(&self) -> bool {
        matches!(self.factors[..], [Factor { aspect: Aspect::Range(_), .. }])
    }

    fn is_part_of_a_time(&self) -> bool {
        matches!(self.factors[..], [Factor { aspect: Aspect::Month | Aspect::Weekday | Aspect::Hour, .. }])
    }

    /// The number of combined states, or nothing if it does not fit a `u64`.
    pub fn possible_states(factors: &[Factor]) -> Option<u64> {
        factors.iter().try_fold(1u64, |states, factor| states.checked_mul(factor.states()))
    }

    fn dense_states(&self) -> Option<usize> {
        Self::possible_states(&self.factors).filter(|&states| states <= DENSE_STATES).map(|states| states as usize)
    }

    pub fn width(&self) -> usize {
        self.states.len() + usize::from(self.pools)
    }

    /// Whether every training row was in the same state.
    pub fn is_constant(&self) -> bool {
        self.width() + usize::from(self.base.is_some()) <= 1
    }

    #[inline(always)]
    fn state<'v>(&self, value: impl Fn(usize) -> Value<'v>) -> Option<u64> {
        match &self.factors[..] {
            [factor] => factor.state(value(factor.input)),
            factors => factors
                .iter()
                .try_fold(0, |state, factor| Some(state * factor.states() + factor.state(value(factor.input))?)),
        }
    }

    #[inline(always)]
    pub fn encode<'v>(&self, value: impl Fn(usize) -> Value<'v>) -> Option<u32> {
        self.feature(self.state(value))
    }

    /// The feature of a combined state, or of a row with an unseen level.
    #[inline(always)]
    pub fn feature(&self, state: Option<u64>) -> Option<u32> {
        self.lookup().feature(state)
    }

    #[inline(always)]
    pub(super) fn lookup(&self) -> &Lookup {
        self.lookup.get_or_init(|| self.build_lookup())
    }

    fn build_lookup(&self) -> Lookup {
        let pool = if self.pools { self.states.len() as u32 } else { NO_FEATURE };
        let known = self.states.iter().copied().zip(0..).chain(self.base.map(|base| (base, NO_FEATURE)));
        let is_compact = |&states: &usize| {
            self.factors.len() == 1 || states <= FEW_STATES.max(DENSE_STATES_PER_FEATURE * self.states.len())
        };
        let Some(states) = self.dense_states().filter(is_compact) else {
            memory::reserve_table::<(u64, u32)>(self.width());
            return Lookup { dense: Vec::new(), sparse: known.collect(), pool };
        };
        let mut dense = memory::filled(pool, states);
        known.for_each(|(state, feature)| dense[state as usize] = feature);
        Lookup { dense, sparse: HashMap::new(), pool }
    }

    pub fn columns(&self, inputs: &[Input]) -> Vec<String> {
        self.factors.iter().map(|factor| factor.column(inputs)).collect()
    }

    pub fn column(&self, inputs: &[Input]) -> String {
        self.columns(inputs).join(" × ")
    }

    pub fn name(&self, feature: usize, inputs: &[Input]) -> String {
        let pool = || format!("{} (other)", self.column(inputs));
        self.states.get(feature).map_or_else(pool, |&state| self.state_name(state, inputs))
    }

    pub fn state_name(&self, state: u64, inputs: &[Input]) -> String {
        let names = self.factors.iter().zip(self.split(state)).map(|(factor, state)| factor.name(state, inputs));
        names.collect::<Vec<_>>().join(" × ")
    }

    /// Each factor's state within a combined one.
    pub fn split(&self, mut state: u64) -> Vec<usize> {
        let mut states = vec![0; self.factors.len()];
        for (own, factor) in states.iter_mut().zip(&self.factors).rev() {
            *own = (state % factor.states()) as usize;
            state /= factor.states();
        }
        states
    }
}
