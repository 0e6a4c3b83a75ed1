//! Regularisers that alter a mini-batch: dropout, cutout and mixup.

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};
use rand_distr::Beta;

use crate::linalg::Design;
use crate::solve::problem::Problem;

#[derive(Clone, Default)]
pub struct Augment {
    /// The probability that an input is zeroed.
    pub dropout: f64,
    pub cutout: Option<Cutout>,
    /// The parameter of the Beta distribution that blends are drawn from. 0 is off.
    pub mixup: f64,
}

#[derive(Clone)]
pub struct Cutout {
    /// The side of the square, in pixels.
    pub side: usize,
    pub height: usize,
    pub width: usize,
    /// For each feature that is a pixel, its row and column.
    pub pixels: Vec<Option<(usize, usize)>>,
}

impl Augment {
    /// A copy of `rows` with some inputs zeroed, or nothing if none are to be.
    pub(super) fn corrupt(&self, design: &Design, rows: &[u32], random: &mut impl Rng) -> Option<Design<'static>> {
        if self.dropout == 0.0 && self.cutout.is_none() {
            return None;
        }
        let mut corner = |cutout: &Cutout| {
            (random.random_range(0..=cutout.height - cutout.side), random.random_range(0..=cutout.width - cutout.side))
        };
        let corners: Vec<_> =
            self.cutout.iter().flat_map(|cutout| rows.iter().map(move |_| cutout)).map(&mut corner).collect();
        let is_cut = |index: usize, feature: usize| {
            self.cutout.as_ref().is_some_and(|cutout| {
                let within = |at: usize, start: usize| at.wrapping_sub(start) < cutout.side;
                cutout.pixels[feature].is_some_and(|(y, x)| within(y, corners[index].0) && within(x, corners[index].1))
            })
        };
        let threshold = (self.dropout * 2f64.powi(32)) as u32;
        let boost = (1.0 / (1.0 - self.dropout)) as f32;
        Some(design.copy_rows(rows, |index, feature, value| {
            let kept = (random.next_u32() >= threshold) & !is_cut(index, feature);
            value * boost * f32::from(u8::from(kept))
        }))
    }

    /// The derivative of the batch's weighted loss by each of its `scores`.
    /// The model is linear, so blending two rows' scores is blending the rows.
    pub(super) fn slopes(&self, batch: Problem, scores: &[f32], random: &mut impl Rng) -> Vec<f32> {
        let count = batch.examples.len();
        let outputs = batch.outputs();
        let slopes_of = |batch: Problem, scores: &[f32]| {
            batch.weighted_slopes(batch.loss, 0..count, scores, &mut Vec::new()).1.to_vec()
        };
        let Ok(beta) = Beta::new(self.mixup, self.mixup) else { return slopes_of(batch, scores) };
        let mut partners: Vec<usize> = (0..count).collect();
        partners.shuffle(random);
        let shares: Vec<f32> = (0..count).map(|_| random.sample::<f64, _>(beta) as f32).collect();
        let blend = |entry: usize| (shares[entry / outputs], partners[entry / outputs] * outputs + entry % outputs);
        let mix = |entry: usize, own: f32, other: f32| blend(entry).0 * own + (1.0 - blend(entry).0) * other;

        let mixed: Vec<f32> =
            (0..scores.len()).map(|entry| mix(entry, scores[entry], scores[blend(entry).1])).collect();
        let own = slopes_of(batch, &mixed);
        let other = slopes_of(Problem { examples: &batch.examples.select(partners.iter().copied()), ..batch }, &mixed);
        let mut slopes = vec![0.0; scores.len()];
        for entry in 0..scores.len() {
            let (share, partner) = blend(entry);
            let slope = mix(entry, own[entry], other[entry]);
            slopes[entry] += share * slope;
            slopes[partner] += (1.0 - share) * slope;
        }
        slopes
    }
}
