//! Works out one effect of a model at any value, from the model's own encoders and weights.

use crate::features::{Effect, OneHot, Value};
use crate::model::{EffectProfile, Model};

/// An effect, with what the model remembers of it.
pub struct ProfiledEffect<'a> {
    pub effect: Effect<'a>,
    pub profile: Option<&'a EffectProfile>,
}

impl<'a> ProfiledEffect<'a> {
    pub fn all(model: &'a Model) -> Vec<Self> {
        let part =
            |(index, effect)| ProfiledEffect { effect, profile: model.profile.as_ref().map(|profile| &profile[index]) };
        model.features.effects().into_iter().enumerate().map(part).collect()
    }

    /// What some features add to each output's score, less the effect's mean. `encode` gives them with their values.
    fn scores(&self, model: &Model, encode: impl FnOnce(&mut dyn FnMut(usize, f64))) -> Vec<f64> {
        let mut scores: Vec<f64> = match self.profile {
            Some(profile) => profile.means.iter().map(|mean| -mean).collect(),
            None => vec![0.0; model.outputs()],
        };
        encode(&mut |feature, x| {
            scores
                .iter_mut()
                .zip(model.weights().row(feature))
                .for_each(|(score, &weight)| *score += x * f64::from(weight));
        });
        scores
    }

    /// Its scores where its first input has this value. A span's start counts as zero.
    pub fn at(&self, model: &Model, value: Value) -> Vec<f64> {
        self.scores(model, |emit| {
            for (encoder, features) in &self.effect.encoders {
                let of_input = |input: usize| if input == encoder.input() { value } else { Value::Number(0.0) };
                encoder.encode(of_input, |feature, x| emit(features.start + feature, x));
            }
        })
    }

    /// Its scores in a state of its one-hot encoder, or in one that training never saw.
    pub fn in_state(&self, model: &Model, one_hot: &OneHot, state: Option<u64>) -> Vec<f64> {
        let start = self.effect.encoders[0].1.start;
        self.scores(model, |emit| {
            one_hot.feature(state).into_iter().for_each(|feature| emit(start + feature as usize, 1.0))
        })
    }

    pub fn rows(&self, index: usize) -> Option<u64> {
        self.profile.map(|profile| profile.rows[index])
    }

    pub fn points(&self, model: &Model) -> Vec<f64> {
        self.profile.map_or_else(|| self.effect.breakpoints(&model.features.inputs), |profile| profile.points.clone())
    }
}
