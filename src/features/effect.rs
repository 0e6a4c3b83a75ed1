//! Groups a model's encoders into its *effects*: the parts of the score that each depend on one column, or on a few.

use std::ops::Range;

use indexmap::IndexMap;

use super::{Aspect, Encoder, Features, Input, Interval, Number, OneHot};
use crate::memory;
use crate::table::Kind;

/// A straight effect is shown at round values, about this many intervals apart, so that its rows can be counted there.
const GRID_INTERVALS: f64 = 10.0;

/// What an effect is a function of.
#[derive(Clone, Copy)]
pub enum Domain<'a> {
    /// A number, the trend of a time, or the span `since` another time.
    Number { input: usize, since: Option<usize> },
    /// The states of a category, of a part of a time, or of an interaction.
    States(&'a OneHot),
    /// A text, a vector or a sparse row, which has too many features to draw.
    Many(usize),
}

pub struct Effect<'a> {
    pub domain: Domain<'a>,
    /// Its encoders, each with the range of its features among the model's.
    pub encoders: Vec<(&'a Encoder, Range<usize>)>,
}

impl Features {
    /// Every encoder belongs to one effect. Stored profiles follow their order, so it must not change.
    pub fn effects(&self) -> Vec<Effect<'_>> {
        memory::reserve_for::<Effect>(self.encoders.len());
        let mut effects = IndexMap::with_capacity(self.encoders.len());
        for (index, (encoder, start)) in self.spans().enumerate() {
            let input = encoder.input();
            let (own, domain) = match encoder {
                Encoder::OneHot(one_hot) if !one_hot.is_of_tails() => (Some(index), Domain::States(one_hot)),
                &Encoder::Number(Number { since: since @ Some(_), .. }) => {
                    (Some(index), Domain::Number { input, since })
                }
                _ if matches!(self.inputs[input].kind, Kind::Number | Kind::Datetime) => {
                    (None, Domain::Number { input, since: None })
                }
                _ => (None, Domain::Many(input)),
            };
            let effect = effects.entry((input, own)).or_insert(Effect { domain, encoders: Vec::new() });
            effect.encoders.push((encoder, start..start + encoder.width()));
            memory::check();
        }
        memory::collect(effects.into_values())
    }
}

impl Effect<'_> {
    /// The columns that it depends on. A part of a time is named like `seen:hour`.
    pub fn columns(&self, inputs: &[Input]) -> Vec<String> {
        match self.domain {
            Domain::Number { input, since } => {
                [input].into_iter().chain(since).map(|at| inputs[at].name.clone()).collect()
            }
            Domain::States(one_hot) => one_hot.columns(inputs),
            Domain::Many(input) => vec![inputs[input].name.clone()],
        }
    }

    pub fn name(&self, inputs: &[Input]) -> String {
        self.columns(inputs).join(if let Domain::Number { .. } = self.domain { " − " } else { " × " })
    }

    /// The encoder of a number's straight part.
    pub fn line(&self) -> Option<(&Number, usize)> {
        self.encoders.iter().find_map(|(encoder, features)| match encoder {
            Encoder::Number(number) => Some((number, features.start)),
            _ => None,
        })
    }

    /// For a number, the values between which the effect is straight, in ascending order. They span training's range.
    pub fn breakpoints(&self, inputs: &[Input]) -> Vec<f64> {
        let Domain::Number { input, since } = self.domain else { return Vec::new() };
        let mut points = Vec::new();
        let ends = |interval: Interval| [interval.low, interval.high];
        points.extend(inputs[input].range.filter(|_| since.is_none()).into_iter().flat_map(ends));
        for (encoder, _) in &self.encoders {
            match encoder {
                Encoder::Number(number) => points.extend(number.bounds.into_iter().flat_map(ends)),
                Encoder::Bins(bins) => points.extend(&bins.knots),
                // The effect jumps at an edge, so both of its sides are points.
                Encoder::OneHot(OneHot { factors, .. }) => {
                    if let Aspect::Range(edges) = &factors[0].aspect {
                        points.extend(edges.iter().flat_map(|&edge| [edge.next_down(), edge]));
                    }
                }
                _ => {}
            }
        }
        if points.is_empty() {
            // With no range on record, two standard deviations on each side of the mean stand in for it.
            let (fill, factor) = self.line().map_or((0.0, 0.0), |(number, _)| (number.fill, number.affine.factor));
            let reach = if factor > 0.0 { 2.0 / factor } else { 0.0 };
            points.extend([fill - reach, fill + reach]);
        }
        points.sort_unstable_by(f64::total_cmp);
        points.dedup();
        points
    }

    /// Round values over the range of a number that has no knots.
    pub fn grid(&self, inputs: &[Input]) -> Vec<f64> {
        let points = self.breakpoints(inputs);
        let whole = points.iter().copied().fold(Interval::EMPTY, Interval::including);
        let range = self.line().and_then(|(number, _)| number.bounds).unwrap_or(whole);
        let has_knots = self.encoders.iter().any(|(encoder, _)| matches!(encoder, Encoder::Bins(_)));
        if has_knots || !range.width().is_normal() {
            return Vec::new();
        }
        let exponent = (range.width() / GRID_INTERVALS).log10().floor() as i32;
        let value = |digits: f64| format!("{digits}e{exponent}").parse().unwrap_or(f64::NAN);
        let step = [1.0, 2.0, 5.0].into_iter().find(|&step| range.width() / value(step) <= 1.5 * GRID_INTERVALS);
        let step = step.unwrap_or(10.0);
        let first = (range.low / value(step)).ceil();
        let steps = (0..2 * GRID_INTERVALS as u32).map(|index| value((first + f64::from(index)) * step));
        steps.filter(|&value| range.contains(value)).collect()
    }
}
