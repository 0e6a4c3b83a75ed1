//! One axis of an interaction's table: a variable cut into a few cells, and the cell of every row.

use std::sync::Arc;

use arrow_buffer::ScalarBuffer;
use ndarray::{Array2, s};

use super::functions::{centred, cosines, decorrelated, hats, normalised, ramps, ranks};
use crate::error::Result;
use crate::features::{Aspect, Factor, OneHot, quantiles, round_between};
use crate::linalg::Basis;
use crate::spec::Monotone;
use crate::table::number::spell;
use crate::train::fit::TrainingContext;
use crate::train::plan::{TimePart, Variable};

/// In a monotone table, a number has this many functions. Each is a constraint, and those are slow to solve for.
const MONOTONE_FUNCTIONS: usize = 4;
/// An edge is part of its cells' names. One that is longer than this moves down to a rounder number, by at most this
/// share of the range below it.
const MAX_EDGE_CHARACTERS: usize = 6;
const EDGE_SLACK: f64 = 0.1;
/// The sizes of the cosines fall as their frequency to this power.
const DECAY: f64 = 0.8;
/// The size of the indicator of a missing number, beside that of the coarsest cosine.
const MISSING_SIZE: f64 = 1.5;

/// How finely the axes of a table are cut.
struct Resolution {
    ranges: usize,
    cosines: usize,
    levels: usize,
}

/// Finer tables than these gained nothing on two dozen public data sets.
const PAIR: Resolution = Resolution { ranges: 28, cosines: 12, levels: 32 };
const TRIPLE: Resolution = Resolution { ranges: 10, cosines: 4, levels: 8 };

pub struct TableAxis {
    pub factor: Factor,
    /// The factor's state in each cell. A rare level has no cell, and so no part in the interaction.
    pub states: Vec<u64>,
    /// The cell of each of the frame's rows, or the number of cells for a row that has none.
    pub cells: ScalarBuffer<u8>,
    /// Each cell's share of the rows that have one.
    shares: Vec<f64>,
    /// Those of the ordered cells, which come first. A category has none.
    ranks: Vec<f64>,
    /// Functions with a mean of zero, so that a table adds nothing that a column could on its own.
    pub basis: Arc<Basis>,
}

impl TableAxis {
    /// For a table of so many `axes`. Returns nothing if the variable does not vary.
    pub fn fit(context: TrainingContext, Variable { input, part }: Variable, axes: usize) -> Result<Option<Self>> {
        let resolution = if axes == 2 { PAIR } else { TRIPLE };
        let training = context.prepared.training_rows();
        let described = &context.prepared.inputs[input];
        let aspect = match part {
            Some(TimePart::Month) => Aspect::Month,
            Some(TimePart::Weekday) => Aspect::Weekday,
            Some(_) => Aspect::Hour,
            None if described.kind.has_levels() => Aspect::Level(described.levels.len()),
            None => Aspect::Range(edges(quantiles(&training.numbers(input), resolution.ranges), resolution.ranges)),
        };
        let factor = Factor { input, aspect };
        let is_ordered = !matches!(factor.aspect, Aspect::Level(_) | Aspect::Weekday);
        let mut counts = OneHot::of_states(vec![factor.clone()], Vec::new()).count_states(training).of_states;
        if let Aspect::Level(_) = factor.aspect {
            counts.sort_by(|a, b| b.1.total_cmp(&a.1));
            counts.truncate(resolution.levels);
            counts.sort_by_key(|&(state, _)| state);
        }
        if counts.len() < 2 {
            return Ok(None);
        }
        let total: f64 = counts.iter().map(|&(_, count)| count).sum();
        let (states, shares): (Vec<u64>, Vec<f64>) =
            counts.iter().map(|&(state, count)| (state, count / total)).unzip();
        let ordered = states.iter().filter(|&&state| is_ordered && state + 1 < factor.states()).count();
        let ranks = if ordered > 1 { ranks(&shares[..ordered]) } else { Vec::new() };

        let encoder = OneHot::of_states(vec![factor.clone()], states.clone());
        let cells = training.frame.map_parts(|part, cells: &mut [u8]| {
            let write = |cell: &mut u8, feature: Option<u32>| *cell = feature.unwrap_or(states.len() as u32) as u8;
            encoder.zip_features(part, 0..cells.len(), cells.iter_mut(), write);
        });
        let cells = training.frame.spill.keep(cells.into())?.into();
        let smooth = cosines(&ranks, if ranks.is_empty() { 0 } else { resolution.cosines }, DECAY);
        let size = if ranks.is_empty() { 1.0 } else { MISSING_SIZE };
        let functions = decorrelated(centred(with_indicators(smooth, states.len(), size), &shares), &shares);
        Ok(Some(Self { factor, states, cells, basis: normalised(functions, &shares), shares, ranks }))
    }

    /// Its functions in a table that is monotone along some axis, whose weights are then all zero or more.
    /// Along such an axis they follow the `direction`. They are not negative unless it is the `sole` one, because
    /// they multiply the functions of the others.
    pub fn monotone_basis(&self, direction: Option<Monotone>, sole: bool) -> Arc<Basis> {
        let count = MONOTONE_FUNCTIONS.min(self.ranks.len());
        let functions = match direction {
            Some(direction) => {
                let mut functions = Array2::zeros((self.states.len(), count.max(1)));
                functions.slice_mut(s![..self.ranks.len(), ..count]).assign(&ramps(&self.ranks, count, direction));
                if sole { centred(functions, &self.shares) } else { functions }
            }
            None => with_indicators(hats(&self.ranks, count), self.states.len(), 1.0),
        };
        normalised(functions, &self.shares)
    }
}

/// Each cut starts a range. The greatest value has one to itself only among so few values that each has its own.
fn edges(cuts: Vec<f64>, ranges: usize) -> Vec<f64> {
    let edge = |pair: &[f64]| match spell(pair[1]).len() <= MAX_EDGE_CHARACTERS {
        true => pair[1],
        false => round_between(pair[1] - (pair[1] - pair[0]) * EDGE_SLACK, pair[1]),
    };
    cuts.windows(2).map(edge).take(ranges - 1).collect()
}

/// Extends functions over the first cells with an indicator of this `size` for each of the other cells.
fn with_indicators(functions: Array2<f64>, cells: usize, size: f64) -> Array2<f64> {
    let (covered, count) = functions.dim();
    let mut all = Array2::zeros((cells, count + cells - covered));
    all.slice_mut(s![..covered, ..count]).assign(&functions);
    all.slice_mut(s![covered.., count..]).diag_mut().fill(size);
    all
}
