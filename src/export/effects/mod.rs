//! The additive viewpoint: each column's curve or levels and each interaction's table, in the columns' own units.
//!
//! A score is a sum of effects. Each is shown less its mean over the training rows, and `base` takes up those means, so
//! the sum stays the score. A *typical row* is one whose other effects are all at their means.

mod reply;

use hashbrown::HashMap;
use indexmap::IndexSet;

pub use self::reply::Effects;
use self::reply::{Axis, AxisValue, Cell, Item, Level, Outcome, Point, Shape};
use super::profiled_effect::ProfiledEffect;
use crate::error::{Code, Result, quoted, suggestion};
use crate::features::{Aspect, Domain, Factor, Input, OneHot, Value};
use crate::memory;
use crate::model::Model;
use crate::table::Kind;

/// Lists the `top` effects on one class's score. With a `column`, only those that depend on it are listed.
pub fn list(model: &Model, class: usize, column: Option<&str>, top: usize) -> Result<Effects> {
    let inputs = &model.features.inputs;
    let find = |name: &str| {
        let hint = || suggestion(name, inputs.iter().map(|input| &*input.name));
        let unknown =
            || Code::InvalidQuery.because(format!("`column`: the model has no input {}{}", quoted(name), hint()));
        inputs.iter().position(|input| input.name == name).ok_or_else(unknown)
    };
    let wanted = column.map(find).transpose()?;
    let view = View::new(model, class);
    let is_wanted = |part: &&ProfiledEffect| {
        wanted.is_none_or(|input| part.effect.encoders.iter().any(|(encoder, _)| encoder.inputs().contains(&input)))
    };
    let mut ranked: Vec<(&ProfiledEffect, f64)> =
        view.parts.iter().filter(is_wanted).map(|part| (part, view.importance(part))).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let items = ranked
        .into_iter()
        .take(top)
        .inspect(|_| memory::check())
        .map(|(part, importance)| view.item(part, importance))
        .collect();
    Ok(Effects {
        class: model.classes.labels[class].clone(),
        base: view.sign * view.base[view.output],
        probability: view.probability(&[]),
        rows: model.card.rows,
        items,
    })
}

struct View<'a> {
    model: &'a Model,
    class: usize,
    output: usize,
    sign: f64,
    parts: Vec<ProfiledEffect<'a>>,
    /// Each output's score for the typical row.
    base: Vec<f64>,
    total_deviation: f64,
    /// A model with no profile has only its card to rank the effects by.
    card_importance: HashMap<&'a str, f64>,
}

impl<'a> View<'a> {
    fn new(model: &'a Model, class: usize) -> Self {
        let (output, sign) = model.output_and_sign(class);
        let profiles = || model.profile.iter().flatten();
        let base = |output: usize| {
            let bias = f64::from(model.weights()[(model.features.width(), output)]);
            profiles().fold(bias, |sum, profile| sum + profile.means[output])
        };
        Self {
            model,
            class,
            output,
            sign,
            parts: ProfiledEffect::all(model),
            base: (0..model.outputs()).map(base).collect(),
            card_importance: model.card.importance.iter().map(|share| (&*share.column, share.importance)).collect(),
            total_deviation: profiles().map(|profile| profile.deviation).sum::<f64>().max(f64::MIN_POSITIVE),
        }
    }

    /// The class's probability for the typical row, once these are added to its scores.
    fn probability(&self, changes: &[&[f64]]) -> Option<f64> {
        let scores =
            self.base.iter().enumerate().map(|(at, base)| changes.iter().fold(*base, |sum, change| sum + change[at]));
        let mut probabilities = vec![0.0; self.model.classes.len()];
        self.model.head.decide(scores, &mut probabilities);
        self.model.head.has_probabilities().then(|| probabilities[self.class])
    }

    fn outcome(&self, scores: &[f64], rows: Option<u64>) -> Outcome {
        Outcome { effect: self.sign * scores[self.output], probability: self.probability(&[scores]), rows }
    }

    fn item(&self, part: &ProfiledEffect, importance: f64) -> Item {
        let inputs = &self.model.features.inputs;
        let shape = match part.effect.domain {
            Domain::Number { input, since } => self.curve(part, since.is_none().then(|| &inputs[input])),
            Domain::States(one_hot) if one_hot.factors.len() == 1 => self.levels(part, one_hot),
            Domain::States(one_hot) => self.table(part, one_hot),
            Domain::Many(_) => {
                Shape::Weights { mean: self.sign * part.profile.map_or(0.0, |own| own.means[self.output]) }
            }
        };
        Item { name: part.effect.name(inputs), columns: part.effect.columns(inputs), importance, shape }
    }

    fn importance(&self, part: &ProfiledEffect) -> f64 {
        let on_card =
            || self.card_importance.get(&*part.effect.encoders[0].0.column(&self.model.features.inputs)).copied();
        part.profile.map(|profile| profile.deviation / self.total_deviation).or_else(on_card).unwrap_or(0.0)
    }

    /// A span has no `input` whose values it shows.
    fn curve(&self, part: &ProfiledEffect, input: Option<&Input>) -> Shape {
        let is_time = input.is_some_and(|input| input.kind == Kind::Datetime);
        let values = part.points(self.model);
        let point = |(index, &value): (usize, &f64)| Point {
            value,
            time: is_time.then(|| crate::table::time::spell(value)),
            outcome: self.outcome(&part.at(self.model, Value::Number(value)), part.rows(index)),
        };
        let unbounded = part.effect.line().filter(|(number, _)| number.bounds.is_none());
        let slope = unbounded
            .map(|(number, feature)| f64::from(self.model.weights()[(feature, self.output)]) * number.affine.factor);
        Shape::Curve {
            points: values.iter().enumerate().map(point).collect(),
            sentinels: input
                .iter()
                .flat_map(|input| input.parse_options.sentinels().chain(input.sentinels.clone()))
                .collect(),
            slope_outside: slope.map_or(0.0, |slope| self.sign * slope),
            missing: self.outcome(&part.at(self.model, Value::Missing), part.rows(values.len())),
        }
    }

    /// The states that have an effect of their own, in ascending order and with their rows, and the rows in all others.
    fn states(&self, part: &ProfiledEffect, one_hot: &OneHot) -> (Vec<(u64, Option<u64>)>, Option<u64>) {
        let without_feature = part.rows(one_hot.width());
        let own = one_hot.states.iter().enumerate().map(|(feature, &state)| (state, part.rows(feature)));
        let mut states = memory::collect(one_hot.base.map(|base| (base, without_feature)).into_iter().chain(own));
        states.sort_unstable_by_key(|&(state, _)| state);
        let others = match (one_hot.pools, one_hot.base) {
            (true, _) => part.rows(one_hot.states.len()),
            (false, Some(_)) => without_feature.map(|_| 0),
            (false, None) => without_feature,
        };
        (states, others)
    }

    fn levels(&self, part: &ProfiledEffect, one_hot: &OneHot) -> Shape {
        let factor = &one_hot.factors[0];
        let outcome = |state: Option<u64>, rows| self.outcome(&part.in_state(self.model, one_hot, state), rows);
        let missing = factor.states() - 1;
        let (mut states, mut other_rows) = self.states(part, one_hot);
        let own_missing = states.extract_if(.., |(state, _)| *state == missing).last();
        let missing_rows = match (own_missing, &factor.aspect) {
            (Some((_, rows)), _) => rows,
            (None, Aspect::Level(_)) => other_rows.map(|_| 0),
            // A missing time has no feature among its parts.
            (None, _) => std::mem::replace(&mut other_rows, part.profile.map(|_| 0)),
        };
        let level = |(state, rows): (u64, Option<u64>)| Level {
            level: factor.level(state as usize, &self.model.features.inputs),
            outcome: outcome(Some(state), rows),
        };
        Shape::Levels {
            levels: memory::collect(states.into_iter().map(level)),
            missing: outcome(Some(missing), missing_rows),
            other: outcome(None, other_rows),
        }
    }

    fn table(&self, part: &ProfiledEffect, one_hot: &OneHot) -> Shape {
        let (states, other_rows) = self.states(part, one_hot);
        let split: Vec<Vec<usize>> = memory::collect(states.iter().map(|&(state, _)| one_hot.split(state)));
        let states_on = |axis: usize| {
            memory::reserve_table::<[usize; 3]>(split.len());
            let mut states: IndexSet<usize> = split.iter().map(|states| states[axis]).collect();
            states.sort_unstable();
            states
        };
        let axes: Vec<IndexSet<usize>> = (0..one_hot.factors.len()).map(states_on).collect();
        let own_effects = |(factor, states): (&Factor, &IndexSet<usize>)| -> Vec<Vec<f64>> {
            memory::collect(states.iter().map(|&state| self.own_effect(factor, state)))
        };
        let own_effects: Vec<_> = one_hot.factors.iter().zip(&axes).map(own_effects).collect();
        let cell = |(&(state, rows), states): (&(u64, Option<u64>), &Vec<usize>)| {
            let at: Vec<usize> = axes.iter().zip(states).filter_map(|(axis, state)| axis.get_index_of(state)).collect();
            let scores = part.in_state(self.model, one_hot, Some(state));
            let changes = own_effects.iter().zip(&at).map(|(effects, &index)| &effects[index][..]);
            let probability = self.probability(&changes.chain([&scores[..]]).collect::<Vec<_>>());
            Cell { at, outcome: Outcome { probability, ..self.outcome(&scores, rows) } }
        };
        Shape::Table {
            cells: memory::collect(states.iter().zip(&split).map(cell)),
            axes: one_hot.factors.iter().zip(&axes).map(|(factor, states)| self.axis(factor, states)).collect(),
            other: self.outcome(&part.in_state(self.model, one_hot, None), other_rows),
        }
    }

    fn axis(&self, factor: &Factor, states: &IndexSet<usize>) -> Axis {
        let inputs = &self.model.features.inputs;
        let value = |&state: &usize| match factor.aspect {
            _ if state as u64 == factor.states() - 1 => None,
            Aspect::Range(_) => {
                let [from, below] = factor.range(state);
                Some(AxisValue::Range { from, below })
            }
            _ => Some(AxisValue::Level(factor.level(state, inputs))),
        };
        Axis { column: factor.column(inputs), values: memory::collect(states.iter().map(value)) }
    }

    /// What a column adds on its own in one state of an interaction's axis. A range counts as its middle.
    fn own_effect(&self, factor: &Factor, state: usize) -> Vec<f64> {
        let model = self.model;
        let of_part = |part: &ProfiledEffect| match (part.effect.domain, &factor.aspect) {
            (Domain::States(own), _) if own.factors == std::slice::from_ref(factor) => {
                Some(part.in_state(model, own, Some(state as u64)))
            }
            (Domain::Number { input, since: None }, Aspect::Range(_)) if input == factor.input => {
                let is_missing = state as u64 == factor.states() - 1;
                Some(part.at(
                    model,
                    if is_missing { Value::Missing } else { Value::Number(self.middle(part, factor.range(state))) },
                ))
            }
            _ => None,
        };
        self.parts.iter().find_map(of_part).unwrap_or_else(|| vec![0.0; model.outputs()])
    }

    /// About the mean of the training values in a range.
    fn middle(&self, part: &ProfiledEffect, [from, below]: [Option<f64>; 2]) -> f64 {
        let points = part.points(self.model).into_iter().enumerate();
        let within = points
            .filter(|&(_, point)| from.is_none_or(|from| point >= from) && below.is_none_or(|below| point < below));
        let weighted = within.map(|(index, point)| (point, part.rows(index).unwrap_or(1) as f64));
        let (sum, rows) = weighted.fold((0.0, 0.0), |(sum, all), (point, rows)| (sum + point * rows, all + rows));
        match (from, below) {
            _ if rows > 0.0 => sum / rows,
            (Some(from), Some(below)) => from.midpoint(below),
            _ => from.or(below).unwrap_or(0.0),
        }
    }
}
