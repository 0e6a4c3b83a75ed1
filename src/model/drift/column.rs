//! What is measured of each type of column, in training and in new rows alike.

use std::cmp::Reverse;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::distribution::{Distribution, Measure};
use crate::features::{Encoder, Features, Unit, Value};
use crate::linalg::math::mix;
use crate::table::Kind;

/// A category with more levels than this has bins only for the commonest.
const MAX_LISTED_LEVELS: usize = 20;
/// Those need this many rows, since a level that is commonest by luck would look rarer in all new rows.
const MIN_LISTED_ROWS: usize = 30;
/// A shift of a vector in any direction is all but sure to show in one of this many random projections.
const PROJECTIONS: usize = 8;

/// A column's readings, one for each of its measures.
pub(super) type Readings = [f64; 1 + PROJECTIONS];

/// The levels and words that a training row would find unseen, had the model been trained without that row.
pub struct Rarity {
    /// It has an entry for each level, or is empty if none is rare.
    pub levels: Vec<bool>,
    /// Words are rare from this idf up.
    pub idf: f32,
}

impl Rarity {
    pub const NONE: Self = Self { levels: Vec::new(), idf: f32::INFINITY };
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ColumnProfile {
    pub(super) input: usize,
    /// The levels that have a bin each. Two more follow, for the other levels and for unseen ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) levels: Vec<u32>,
    /// The encoder that knows a text's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    words: Option<usize>,
    /// The share of levels or words that new rows can be expected to find unseen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) unseen: Option<f64>,
    pub(super) distributions: Vec<Distribution>,
}

impl ColumnProfile {
    /// `values` are those of a sample of the training rows.
    pub fn new(features: &Features, input: usize, values: &[Value], rarity: &Rarity) -> Self {
        let kind = features.inputs[input].kind;
        let knows_words = |encoder: &Encoder| matches!(encoder, Encoder::Text(text) if text.input == input && text.unit == Unit::Words);
        let words = (kind == Kind::Text).then(|| features.encoders.iter().position(knows_words)).flatten();
        let levels = listed_levels(features.inputs[input].levels.len(), values);
        let mut profile = Self { input, levels, words, unseen: None, distributions: Vec::new() };
        let measures = match kind {
            Kind::Number => vec![Measure::Value],
            Kind::Boolean | Kind::Category => vec![Measure::Level],
            Kind::Text if words.is_some() => vec![Measure::Words, Measure::UnseenWords],
            // New rows are always later than the old ones, which is no cause for alarm.
            Kind::Datetime | Kind::Text => vec![Measure::Presence],
            Kind::Vector | Kind::Sparse => [&[Measure::Norm][..], &[Measure::Projection; PROJECTIONS]].concat(),
        };

        let read_all = |rarity| values.iter().map(|&value| profile.read(features, value, rarity)).collect::<Vec<_>>();
        let held_out = read_all(rarity);
        let fitted = if words.is_some() || !rarity.levels.is_empty() { read_all(&Rarity::NONE) } else { Vec::new() };
        let states = if kind.has_levels() { profile.levels.len() + 2 } else { 1 };
        let distribution = |(index, &measure): (usize, &Measure)| {
            let own = |rows: &[Readings]| rows.iter().map(|readings| readings[index]).collect::<Vec<_>>();
            Distribution::new(measure, states, &own(&held_out), &own(&fitted))
        };
        profile.distributions = measures.iter().enumerate().map(distribution).collect();
        let unseen = held_out.iter().map(|readings| profile.unseen_share(readings)).sum::<f64>() / values.len() as f64;
        Self { unseen: (kind.has_levels() || words.is_some()).then_some(unseen), ..profile }
    }

    #[inline(always)]
    pub(super) fn read(&self, features: &Features, value: Value, rarity: &Rarity) -> Readings {
        let mut readings = [f64::NAN; _];
        let unseen = self.levels.len() + 1;
        match value {
            Value::Missing => {}
            Value::Number(number) => readings[0] = number,
            Value::Unseen => readings[0] = unseen as f64,
            Value::Level(level) if rarity.levels.get(level as usize) == Some(&true) => readings[0] = unseen as f64,
            Value::Level(level) => {
                readings[0] = self.levels.iter().position(|&own| own == level).unwrap_or(self.levels.len()) as f64
            }
            Value::Text(text) => {
                let (words, unseen) = match self.words.and_then(|encoder| features.encoders.get(encoder)) {
                    Some(Encoder::Text(encoder)) => encoder.count_words(text, rarity.idf),
                    _ => (0, 0),
                };
                (readings[0], readings[1]) = (words as f64, unseen as f64 / words.max(1) as f64);
            }
            Value::Vector(values) => readings = project((0..).zip(values)),
            Value::Sparse(positions, values) => readings = project(positions.iter().copied().zip(values)),
        }
        readings
    }

    /// For a level, whether it is unseen. For a text, the share of its words that are.
    #[inline(always)]
    pub(super) fn unseen_share(&self, readings: &Readings) -> f64 {
        match self.distributions[0].measure {
            Measure::Level => f64::from(u8::from(readings[0] > self.levels.len() as f64)),
            Measure::Words if !readings[1].is_nan() => readings[1],
            _ => 0.0,
        }
    }

    /// Whether it can be used with these features, since it may come from a file.
    pub(super) fn suits(&self, features: &Features) -> bool {
        let has_levels = |levels: usize| self.levels.iter().all(|&level| (level as usize) < levels);
        features.inputs.get(self.input).is_some_and(|input| has_levels(input.levels.len()))
            && (1..=1 + PROJECTIONS).contains(&self.distributions.len())
            && self.distributions.iter().all(Distribution::is_sound)
    }
}

fn listed_levels(levels: usize, values: &[Value]) -> Vec<u32> {
    if levels <= MAX_LISTED_LEVELS {
        return (0..levels as u32).collect();
    }
    let mut counts = HashMap::<u32, usize>::new();
    for value in values {
        if let Value::Level(level) = value {
            *counts.entry(*level).or_default() += 1;
        }
    }
    let mut common: Vec<_> = counts.into_iter().filter(|&(_, rows)| rows >= MIN_LISTED_ROWS).collect();
    common.sort_unstable_by_key(|&(level, rows)| (Reverse(rows), level));
    common.into_iter().take(MAX_LISTED_LEVELS).map(|(level, _)| level).collect()
}

/// A vector's norm, and its projections on directions whose signs are the bits of each position's hash.
/// Stored profiles depend on these directions, so they must not change.
fn project<'a>(entries: impl Iterator<Item = (u32, &'a f32)>) -> Readings {
    let (mut squares, mut sums) = (0.0, [0.0; PROJECTIONS]);
    for (position, &value) in entries {
        let (value, signs) = (f64::from(value), mix(position.into()));
        squares += value * value;
        for (direction, sum) in sums.iter_mut().enumerate() {
            *sum += f64::from_bits(value.to_bits() ^ ((signs >> direction) << 63));
        }
    }
    let mut readings = [squares.sqrt(); _];
    readings[1..].copy_from_slice(&sums);
    readings
}
