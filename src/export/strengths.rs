//! How much each feature moves the scores of real rows, which is what templates are ranked by.
//!
//! A feature's *strength* is its weight times its standard deviation. A word that three rows have may get a large weight,
//! but it does next to nothing.

use std::ops::Range;

use ndarray::{Array1, ArrayView1, ArrayView2, s};

use super::profiled_effect::ProfiledEffect;
use crate::features::{Domain, Encoder, TermUsage, Text, Unit, Value};
use crate::model::Model;
use crate::table::is_unspaced;

/// One feature, with its weight for each of some outputs in the column's own units.
pub struct Strength<'a> {
    pub encoder: &'a Encoder,
    pub feature: usize,
    pub weights: Array1<f64>,
    /// Turns those weights into strengths.
    pub deviation: f64,
}

/// Visits every feature that means something alone. A curve counts as its number's overall slope, and runs of characters
/// count towards the words that have them.
pub fn for_each<'a>(model: &'a Model, outputs: Range<usize>, mut visit: impl FnMut(Strength<'a>)) {
    let weights = model.weights().slice_move(s![.., outputs.clone()]);
    for part in ProfiledEffect::all(model) {
        for &(encoder, ref features) in &part.effect.encoders {
            let own = |feature: usize| weights.row(features.start + feature).mapv(f64::from);
            match encoder {
                Encoder::Bins(_) if part.profile.is_some() => {}
                Encoder::Text(text) => for_each_term(weights, &part, (encoder, text, features.start), &mut visit),
                _ => {
                    for feature in 0..features.len() {
                        let factor = encoder.affine(feature).factor;
                        let mut strength =
                            Strength { encoder, feature, weights: own(feature) * factor, deviation: 1.0 / factor };
                        if let Some((slopes, deviation)) = trend(model, &part, encoder) {
                            (strength.weights, strength.deviation) =
                                (slopes.slice_move(s![outputs.clone()]), deviation);
                        } else if let Some(share) = share_of_rows(model, &part, encoder, feature) {
                            strength.deviation = indicator_deviation(share);
                        }
                        visit(strength);
                    }
                }
            }
        }
    }
}

fn indicator_deviation(share: f64) -> f64 {
    // Even a level that every row has keeps a little, so that its sign still shows.
    (share * (1.0 - share)).max(1e-12).sqrt()
}

/// The share of the training rows for which an indicator is 1, if the model knows.
fn share_of_rows(model: &Model, part: &ProfiledEffect, encoder: &Encoder, feature: usize) -> Option<f64> {
    let profile = part.profile?;
    let rows = match (part.effect.domain, encoder) {
        (Domain::States(_), _) => profile.rows[feature],
        (Domain::Number { .. }, Encoder::Missing(_)) => profile.rows[profile.points.len()],
        (Domain::Number { .. }, Encoder::OneHot(tails)) => {
            let is_within =
                |&(&point, _): &(&f64, &u64)| tails.encode(|_| Value::Number(point)) == Some(feature as u32);
            profile
                .points
                .iter()
                .zip(&profile.rows)
                .filter(is_within)
                .fold(0u64, |sum, (_, &rows)| sum.saturating_add(rows))
        }
        _ => return None,
    };
    Some(rows as f64 / model.card.rows as f64)
}

/// For the straight part of a number that has a curve too: the slope of the line that fits their sum best, for each
/// output, and the number's standard deviation.
fn trend(model: &Model, part: &ProfiledEffect, encoder: &Encoder) -> Option<(Array1<f64>, f64)> {
    let has_curve = part.effect.encoders.iter().any(|(encoder, _)| matches!(encoder, Encoder::Bins(_)));
    let (Encoder::Number(number), Some(profile), true) = (encoder, part.profile, has_curve) else { return None };
    let rows: Array1<f64> = profile.rows[..profile.points.len()].iter().map(|&rows| rows as f64).collect();
    let values =
        ArrayView1::from(&profile.points).mapv(|point| number.bounds.map_or(point, |bounds| bounds.clip(point)));
    let centred = &values - values.dot(&rows) / rows.sum();
    let squares = (&centred * &centred).dot(&rows);
    let mut slopes = Array1::zeros(model.outputs());
    for (&point, lever) in profile.points.iter().zip(&centred * &rows / squares) {
        slopes.scaled_add(lever, &Array1::from(part.at(model, Value::Number(point))));
    }
    squares.is_normal().then(|| (slopes, (squares / rows.sum()).sqrt()))
}

fn for_each_term<'a>(
    weights: ArrayView2<f32>,
    part: &ProfiledEffect,
    (encoder, text, start): (&'a Encoder, &Text, usize),
    visit: &mut impl FnMut(Strength<'a>),
) {
    let characters = part.effect.encoders.iter().find_map(|(other, features)| match other {
        Encoder::Text(other) if other.unit != text.unit && text.unit == Unit::Words => {
            Some((other, other.usage(), features.start))
        }
        _ => None,
    });
    for (feature, (term, TermUsage { share, value })) in text.terms.iter().zip(text.usage()).enumerate() {
        // In a script without spaces, runs of characters are the nearest thing to words.
        if text.unit == Unit::Characters && !term.chars().any(is_unspaced) {
            continue;
        }
        let mut own = weights.row(start + feature).mapv(f64::from);
        if let Some((characters, usage, start)) = characters.as_ref().filter(|_| !term.contains(' ')) {
            characters.for_each_occurrence(term, |_, run| {
                own.zip_mut_with(&weights.row(start + run), |sum, &weight| {
                    *sum += f64::from(weight) * usage[run].value / value
                });
            });
        }
        visit(Strength { encoder, feature, weights: own, deviation: value * indicator_deviation(share) });
    }
}
