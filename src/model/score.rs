//! `W x + b` for one row, straight from its values.

use super::Model;
use crate::features::{Encoder, Factor, Features, Value};

/// The most factors whose states are worked out once a row. Any others are worked out for each table that has them.
const MAX_SHARED_FACTORS: usize = 64;
/// The state of a level that training never saw.
const UNSEEN: u32 = u32::MAX;

/// Where the encoders' weights lie, and which factors their tables have in common.
pub(super) struct Layout {
    encoders: Vec<EncoderLayout>,
    /// Many interactions cut the same number at the same edges, and finding its range is most of their work.
    factors: Vec<Factor>,
}

struct EncoderLayout {
    /// The index of its first feature.
    start: usize,
    /// For an interaction, each factor's index among the shared ones and its number of states.
    factors: Vec<(usize, u64)>,
}

impl Layout {
    pub fn new(features: &Features) -> Self {
        let mut shared: Vec<Factor> = Vec::new();
        let mut share = |factor: &Factor| {
            let index = shared.iter().position(|known| known == factor).unwrap_or(shared.len());
            if index == shared.len() && index < MAX_SHARED_FACTORS {
                shared.push(factor.clone());
            }
            (index < shared.len()).then_some((index, factor.states()))
        };
        let lay_out = |(encoder, start): (&Encoder, usize)| {
            let factors = match encoder {
                Encoder::OneHot(table) if table.factors.len() > 1 => table.factors.iter().map(&mut share).collect(),
                _ => None,
            };
            EncoderLayout { start, factors: factors.unwrap_or_default() }
        };
        Self { encoders: features.spans().map(lay_out).collect(), factors: shared }
    }
}

impl Model {
    /// Writes the scores of the row whose inputs have these values.
    #[inline]
    pub(crate) fn score<'v>(&self, value: impl Fn(usize) -> Value<'v> + Copy, scores: &mut [f64]) {
        let weights = self.weights.as_slice().expect("standard layout");
        let outputs = scores.len();
        scores.iter_mut().zip(&weights[weights.len() - outputs..]).for_each(|(score, &bias)| *score = bias.into());
        if let [score] = scores {
            let mut sum = *score;
            self.for_each_feature(value, |feature, x| sum += x * f64::from(weights[feature]));
            return *score = sum;
        }
        crate::linalg::vectorised(
            #[inline(always)]
            || {
                self.for_each_feature(
                    value,
                    #[inline(always)]
                    |feature, x| {
                        let weights = &weights[feature * outputs..];
                        scores.iter_mut().zip(weights).for_each(|(score, &weight)| *score += x * f64::from(weight));
                    },
                );
            },
        );
    }

    #[inline(always)]
    fn for_each_feature<'v>(&self, value: impl Fn(usize) -> Value<'v> + Copy, mut emit: impl FnMut(usize, f64)) {
        let mut states = [UNSEEN; MAX_SHARED_FACTORS];
        for (state, factor) in states.iter_mut().zip(&self.layout.factors) {
            *state = factor.state(value(factor.input)).map_or(UNSEEN, |state| state as u32);
        }
        for (encoder, EncoderLayout { start, factors }) in self.features.encoders.iter().zip(&self.layout.encoders) {
            match encoder {
                Encoder::OneHot(table) if !factors.is_empty() => {
                    let state = factors.iter().try_fold(0, |before, &(index, count)| {
                        (states[index] != UNSEEN).then(|| before * count + u64::from(states[index]))
                    });
                    table.feature(state).into_iter().for_each(|feature| emit(start + feature as usize, 1.0));
                }
                _ => encoder.encode(
                    value,
                    #[inline(always)]
                    |feature, x| emit(start + feature, x),
                ),
            }
        }
    }
}
