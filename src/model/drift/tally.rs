//! Counts scored rows in the bins of a model's profile.

use serde::{Deserialize, Serialize};

use super::column::{ColumnProfile, Rarity};
use super::distribution::Distribution;
use super::profile::{DriftProfile, read_answer};
use crate::features::{Features, Value};
use crate::linalg::math::accumulate;
use crate::memory;
use crate::metrics::ExpectedSums;
use crate::model::Model;

const MAX_SCORE: f64 = 1e100;

/// Sums over some rows, which hold no row and no text. Two tallies of one model add up. This is a stored form.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    /// All rows. The rest is of those that were measured, each weighted by how many it stands for.
    pub rows: u64,
    pub(super) weight: f64,
    pub(super) squared_weights: f64,
    pub(super) expected: ExpectedSums,
    /// The bins of one distribution after another.
    pub(super) counts: Vec<f64>,
    /// For each column, its unseen levels or words.
    pub(super) unseen: Vec<f64>,
    /// For each column, and last for all others, its part of each output's score.
    pub(super) effects: Vec<f64>,
}

/// For each encoder, the profiled columns among which its part of the score is shared out.
#[derive(Default)]
pub(crate) struct EffectSlots(Vec<Box<[usize]>>);

impl EffectSlots {
    pub(crate) fn new(features: &Features, profile: &DriftProfile) -> Self {
        let slots = Self::of_inputs(features, &profile.columns);
        let of_inputs = |inputs: Vec<usize>| inputs.into_iter().map(|input| slots[input]).collect();
        Self(memory::collect(features.encoders.iter().map(|encoder| of_inputs(encoder.inputs()))))
    }

    /// Each input's index among the `columns`. Those that have no profile share the index after the last.
    pub(super) fn of_inputs(features: &Features, columns: &[ColumnProfile]) -> Vec<usize> {
        let mut slots = vec![columns.len(); features.inputs.len()];
        columns.iter().enumerate().for_each(|(slot, column)| slots[column.input] = slot);
        slots
    }
}

impl Tally {
    /// Measures a row that stands for `weight` rows. It does not change `rows`.
    pub(crate) fn measure<'v>(
        &mut self,
        model: &Model,
        value: impl Fn(usize) -> Value<'v> + Copy,
        scores: &[f64],
        weight: f64,
    ) {
        // A sum that is not finite could not be stored.
        if !scores.iter().all(|score| score.abs() < MAX_SCORE) {
            return;
        }
        self.weight += weight;
        self.squared_weights += weight * weight;
        let mut probabilities = vec![0.0; model.classes.len()];
        let verdict = model.head.decide(scores.iter().copied(), &mut probabilities);
        if model.head.has_probabilities() {
            self.expected.add(&probabilities, verdict.class, verdict.abstains, weight);
        }
        let Some(profile) = &model.drift_profile else { return };
        if self.counts.is_empty() {
            self.counts = memory::filled(0.0, profile.distributions().map(Distribution::bins).sum());
            self.unseen = vec![0.0; profile.columns.len()];
            self.effects = memory::filled(0.0, profile.means.len());
        }

        let mut start = 0;
        let mut count = |distributions: &[Distribution], readings: &[f64]| {
            for (distribution, &reading) in distributions.iter().zip(readings) {
                self.counts[start + distribution.bin(reading)] += weight;
                start += distribution.bins();
            }
        };
        count(&profile.answers, &read_answer(&model.head, verdict, &probabilities));
        for (column, unseen) in profile.columns.iter().zip(&mut self.unseen) {
            let readings = column.read(&model.features, value(column.input), &Rarity::NONE);
            count(&column.distributions, &readings);
            *unseen += weight * column.unseen_share(&readings);
        }
        self.add_effects(model, value, weight);
    }

    fn add_effects<'v>(&mut self, model: &Model, value: impl Fn(usize) -> Value<'v> + Copy, weight: f64) {
        let (weights, outputs) = (model.weights.as_slice().expect("standard layout"), model.outputs());
        for ((encoder, start), slots) in model.features.spans().zip(&model.effect_slots.0) {
            let share = weight / slots.len() as f64;
            encoder.encode(value, |feature, x| {
                let weights = &weights[(start + feature) * outputs..][..outputs];
                for slot in slots {
                    let sums = self.effects[slot * outputs..].iter_mut().zip(weights);
                    sums.for_each(|(sum, &own)| *sum += share * x * f64::from(own));
                }
            });
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.weight += other.weight;
        self.squared_weights += other.squared_weights;
        self.expected.merge(&other.expected);
        accumulate(&mut self.counts, &other.counts);
        accumulate(&mut self.unseen, &other.unseen);
        accumulate(&mut self.effects, &other.effects);
    }

    /// How many unweighted rows would say as much, by Kish's formula.
    pub(super) fn effective_rows(&self) -> f64 {
        self.weight * self.weight / self.squared_weights
    }
}
