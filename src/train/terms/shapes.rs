//! The curves and axes of a job. None of them sees the target, so each is fitted once, when it is first needed.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use hashbrown::HashMap;
use rayon::prelude::*;

use super::axis::TableAxis;
use super::curve::Curve;
use crate::error::Result;
use crate::features::{Encoder, FeatureBlock, Frame, OneHot};
use crate::linalg::{Basis, Block, Codes};
use crate::train::fit::TrainingContext;
use crate::train::plan::Variable;

/// The codes of this many rows stay in the cache while one table after another is written.
const CHUNK_ROWS: usize = 512;

/// By variable, and by the number of axes in the table.
type Axes = HashMap<(Variable, usize), Option<Arc<TableAxis>>>;

#[derive(Default)]
pub struct Shapes {
    curves: OnceLock<Curves>,
    axes: Mutex<Axes>,
    latest_tables: Mutex<Weak<FeatureBlock>>,
}

pub struct Curves {
    /// The knots of every curve. There is none if no number has a curve.
    pub block: Option<Arc<FeatureBlock>>,
    /// The basis of each of the block's encoders.
    pub bases: Vec<Arc<Basis>>,
}

impl<'a> TrainingContext<'a> {
    /// The curves of the numbers that the plan gives one or tries one for.
    pub fn curves(self) -> Result<&'a Curves> {
        if let Some(curves) = self.shapes.curves.get() {
            return Ok(curves);
        }
        let fitted = self.plan.terms.curves.par_iter().filter_map(|&input| Curve::fit(self, input));
        let (encoders, bases): (Vec<_>, Vec<_>) = fitted.map(|curve| (Encoder::Bins(curve.bins), curve.basis)).unzip();
        let block = (!encoders.is_empty()).then(|| FeatureBlock::compute(encoders, &self.prepared.frame, self.control));
        let block = block.transpose()?.map(Arc::new);
        Ok(self.shapes.curves.get_or_init(|| Curves { block, bases }))
    }

    /// A variable as an axis of a table that has so many, unless it does not vary.
    pub fn axis(self, variable: Variable, axes: usize) -> Result<Option<Arc<TableAxis>>> {
        // The lock is not held during the fit, which runs on the pool and might be handed a task that wants the lock.
        let cache = || self.shapes.axes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(axis) = cache().get(&(variable, axes)) {
            return Ok(axis.clone());
        }
        let axis = TableAxis::fit(self, variable, axes)?.map(Arc::new);
        Ok(cache().entry((variable, axes)).or_insert(axis).clone())
    }

    /// The bases of a table that has a monotone column. Any other table has those of its axes.
    pub fn monotone_bases(self, axes: &[Arc<TableAxis>]) -> Option<Vec<Arc<Basis>>> {
        let monotone = |axis: &TableAxis| self.monotone(axis.factor.input);
        let count = axes.iter().filter(|axis| monotone(axis).is_some()).count();
        (count > 0).then(|| axes.iter().map(|axis| axis.monotone_basis(monotone(axis), count == 1)).collect())
    }

    pub fn table_axes(self, variables: &[Variable]) -> Result<Option<Vec<Arc<TableAxis>>>> {
        variables.iter().map(|&variable| self.axis(variable, variables.len())).collect()
    }

    /// The block of some tables, which feature sets that have the same ones share.
    pub fn table_block(self, tables: &[Vec<Arc<TableAxis>>]) -> Result<Arc<FeatureBlock>> {
        let latest = || self.shapes.latest_tables.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = |(known, axes): (&Encoder, &Vec<Arc<TableAxis>>)| {
            let Encoder::OneHot(known) = known else { return false };
            known.factors.iter().eq(axes.iter().map(|axis| &axis.factor))
        };
        let known = latest().upgrade().filter(|block| block.encoders.len() == tables.len());
        if let Some(block) = known.filter(|block| block.encoders.iter().zip(tables).all(is_same)) {
            return Ok(block);
        }
        let block = Arc::new(table_block(tables, &self.prepared.frame)?);
        *latest() = Arc::downgrade(&block);
        Ok(block)
    }
}

/// The cells of some tables as one-hot features, worked out from the cells of their axes.
fn table_block(tables: &[Vec<Arc<TableAxis>>], frame: &Frame) -> Result<FeatureBlock> {
    let rows = frame.rows();
    let encoders: Vec<Encoder> = tables.iter().map(|axes| Encoder::OneHot(encoder(axes))).collect();
    let chunk = |first: usize| {
        let rows = first..rows.min(first + CHUNK_ROWS);
        let mut codes = vec![0; rows.len() * tables.len()];
        let mut start = 0;
        for (column, (axes, encoder)) in tables.iter().zip(&encoders).enumerate() {
            let mut cells = [0u32; CHUNK_ROWS];
            for axis in axes {
                let length = axis.states.len() as u32;
                for (cell, &own) in cells.iter_mut().zip(&axis.cells[rows.clone()]) {
                    let is_outside = (*cell == Codes::NONE) | (u32::from(own) == length);
                    *cell = if is_outside { Codes::NONE } else { cell.wrapping_mul(length).wrapping_add(own.into()) };
                }
            }
            for (code, cell) in codes[column..].iter_mut().step_by(tables.len()).zip(cells) {
                *code = cell.saturating_add(start);
            }
            start += encoder.width() as u32;
        }
        Ok([codes.into()])
    };
    let chunks = frame
        .spill
        .collect((0..rows).into_par_iter().step_by(CHUNK_ROWS).with_min_len(16).map(chunk))?
        .into_flattened();
    let codes = Codes::new(chunks, tables.len(), encoders.iter().map(Encoder::width).sum());
    Ok(FeatureBlock { encoders, matrix: Arc::new(Block::Codes(codes)) })
}

fn encoder(axes: &[Arc<TableAxis>]) -> OneHot {
    let extend = |states: Vec<u64>, axis: &Arc<TableAxis>| {
        let after = |before: &u64| {
            let first = before * axis.factor.states();
            axis.states.iter().map(move |state| first + state)
        };
        states.iter().flat_map(after).collect()
    };
    OneHot::of_states(axes.iter().map(|axis| axis.factor.clone()).collect(), axes.iter().fold(vec![0], extend))
}
