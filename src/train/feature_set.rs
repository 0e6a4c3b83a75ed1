//! A candidate's features as they were fitted on some rows, and the design matrix of them all.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;
use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use super::fit::TrainingContext;
use super::plan::{MAX_MONOTONE_WEIGHTS, Term, TermKind};
use super::terms::steps;
use crate::error::{Result, ensure};
use crate::features::{Encoder, FeatureBlock};
use crate::limits::within;
use crate::linalg::{Design, Mapping};
use crate::memory;
use crate::spec::Monotone;

/// One group of features, as it was fitted.
#[derive(Clone)]
pub struct FittedGroup {
    pub block: Arc<FeatureBlock>,
    /// What each feature is multiplied by, if not by 1.
    pub scales: Option<Arc<[f32]>>,
}

/// The design's columns are those of the groups, and then those of the curves and tables. If all are plain features with
/// no scale, it is simply the groups' blocks. Otherwise it is an expansion of those, the curves' knots and the tables'
/// cells, and the model gets the folded weights.
pub struct FeatureSet {
    pub groups: Vec<FittedGroup>,
    pub terms: Vec<Term>,
    /// The blocks of the stored design.
    pub blocks: Vec<Arc<FeatureBlock>>,
    pub design: Design<'static>,
    /// The design's columns in runs, each with the term that it would belong to.
    spans: Vec<(Option<TermKind>, Range<usize>)>,
    /// How many of the design's columns are the groups'.
    group_columns: usize,
}

impl FeatureSet {
    pub fn new(groups: Vec<FittedGroup>, terms: Vec<Term>, context: TrainingContext) -> Result<Self> {
        let plan = context.plan;
        let scales = terms.iter().map(|term| (&term.kind, term.scale)).collect();
        let mut builder = Builder { context, terms: &terms, scales, parts: Parts::default(), stored_columns: 0 };
        groups.iter().for_each(|group| builder.add_group(group));
        let group_columns = builder.parts.columns();
        builder.add_curves()?;
        builder.add_tables()?;
        let Parts { blocks, mappings, spans, scales, nonnegative } = { builder }.parts;

        ensure!(
            nonnegative.len() <= MAX_MONOTONE_WEIGHTS,
            LimitExceeded,
            "`monotone` would hold {} weights to one sign, and at most {MAX_MONOTONE_WEIGHTS} can be; use fewer `bins`, columns or interactions",
            nonnegative.len()
        );
        let matrices = blocks.iter().map(|block| block.matrix.clone()).collect();
        let stored = Design::shared(matrices, context.prepared.frame.rows(), plan.features.scaling.has_bias);
        within!(plan.limits, max_weights, stored.features() * plan.target.outputs(), "weights");
        let is_plain = scales.len() == stored.features()
            && mappings.iter().all(|mapping| mapping.axes.is_empty())
            && scales.iter().all(|&scale| scale == 1.0);
        let design = if is_plain { stored } else { stored.expanded(mappings, scales) };
        let design = design.with_nonnegative(nonnegative, plan.target.positive.unwrap_or(1));
        Ok(Self { groups, terms, blocks, design, spans, group_columns })
    }

    pub fn encoders(&self) -> impl Iterator<Item = &Encoder> {
        self.blocks.iter().flat_map(|block| &block.encoders)
    }

    /// The runs of the design's columns that belong to a term, or that a plain one could scale.
    pub fn spans(&self) -> impl Iterator<Item = (&TermKind, Range<usize>)> {
        self.spans.iter().filter_map(|(kind, columns)| Some((kind.as_ref()?, columns.clone())))
    }

    /// Translates the weights of another set, whose groups this one has or extends, so that each feature that both have
    /// keeps its effect. The others start at zero.
    pub fn carry(&self, from: &Self, weights: &Array2<f32>) -> Array2<f32> {
        memory::reserve_for::<f32>(self.design.columns() * weights.ncols());
        let mut carried = Array2::zeros((self.design.columns(), weights.ncols()));
        let mut copy = |columns: Range<usize>, old_start: usize| {
            let mut rows = carried.slice_mut(s![columns.clone(), ..]);
            rows.assign(&weights.slice(s![old_start..old_start + columns.len(), ..]));
            if self.design.is_expanded() || from.design.is_expanded() {
                for (mut row, (new, old)) in rows.axis_iter_mut(Axis(0)).zip(columns.zip(old_start..)) {
                    let scale = self.design.scale(new);
                    row *= if scale == 0.0 { 0.0 } else { from.design.scale(old) / scale };
                }
            }
        };
        copy(0..from.group_columns, 0);
        let old_spans: HashMap<_, _> =
            from.spans().filter(|(_, columns)| columns.start >= from.group_columns).collect();
        for (kind, columns) in self.spans().filter(|(_, columns)| columns.start >= self.group_columns) {
            if let Some(old) = old_spans.get(kind) {
                copy(columns, old.start);
            }
        }
        carried.slice_mut(s![self.design.features().., ..]).assign(&weights.slice(s![from.design.features().., ..]));
        carried
    }
}

#[derive(Default)]
struct Parts {
    blocks: Vec<Arc<FeatureBlock>>,
    mappings: Vec<Mapping>,
    spans: Vec<(Option<TermKind>, Range<usize>)>,
    scales: Vec<f32>,
    nonnegative: Vec<usize>,
}

impl Parts {
    fn columns(&self) -> usize {
        self.scales.len()
    }

    fn push(&mut self, kind: Option<TermKind>, mapping: Mapping, scale: f64, is_monotone: bool) {
        let columns = self.columns()..self.columns() + mapping.width();
        memory::resize(&mut self.scales, columns.end, scale as f32);
        self.nonnegative.extend(columns.clone().filter(|_| is_monotone));
        self.mappings.push(mapping);
        self.spans.push((kind, columns));
    }
}

struct Builder<'t, 'a> {
    context: TrainingContext<'a>,
    terms: &'t [Term],
    scales: HashMap<&'t TermKind, f64>,
    parts: Parts,
    stored_columns: usize,
}

impl<'a> Builder<'_, 'a> {
    fn scale_of(&self, kind: &TermKind) -> Option<f64> {
        self.scales.get(kind).copied()
    }

    /// Adds a block to the stored design, and returns the stored columns of each of its encoders.
    fn store(&mut self, block: Arc<FeatureBlock>) -> Vec<Range<usize>> {
        let next = |encoder: &Encoder| {
            self.stored_columns += encoder.width();
            self.stored_columns - encoder.width()..self.stored_columns
        };
        let columns = block.encoders.iter().map(next).collect();
        self.parts.blocks.push(block);
        columns
    }

    fn add_group(&mut self, group: &FittedGroup) {
        let first = self.parts.columns();
        for (encoder, stored) in group.block.encoders.iter().zip(self.store(group.block.clone())) {
            let kind = Some(TermKind::Plain(encoder.input())).filter(|_| encoder.inputs().len() == 1);
            let scale = kind.as_ref().and_then(|kind| self.scale_of(kind)).unwrap_or(1.0);
            match (encoder, self.context.monotone(encoder.input())) {
                (Encoder::Number(_), Some(direction)) => {
                    let sign = if direction == Monotone::Increasing { 1.0 } else { -1.0 };
                    self.parts.push(kind, Mapping::identity(stored), sign * scale, true)
                }
                (Encoder::Bins(bins), Some(direction)) => {
                    self.parts.push(kind, Mapping { stored, axes: vec![steps(bins, direction)] }, scale, true)
                }
                _ => self.parts.push(kind, Mapping::identity(stored), scale, false),
            }
        }
        let own = group.scales.as_deref().unwrap_or_default();
        self.parts.scales[first..].iter_mut().zip(own).for_each(|(scale, own)| *scale *= own);
    }

    fn add_curves(&mut self) -> Result<()> {
        if !self.terms.iter().any(Term::is_curve) {
            return Ok(());
        }
        let curves = self.context.curves()?;
        let Some(block) = &curves.block else { return Ok(()) };
        for ((encoder, basis), stored) in block.encoders.iter().zip(&curves.bases).zip(self.store(block.clone())) {
            let input = encoder.input();
            let is_monotone = self.context.monotone(input).is_some();
            if let Some(scale) = self.scale_of(&TermKind::Curve(input)) {
                let mapping = Mapping { stored: stored.clone(), axes: vec![basis.clone()] };
                self.parts.push(Some(TermKind::Curve(input)), mapping, scale, is_monotone);
            }
            if let Some(scale) = self.scale_of(&TermKind::Spikes(input)).filter(|_| !is_monotone) {
                self.parts.push(Some(TermKind::Spikes(input)), Mapping::identity(stored), scale, false);
            }
        }
        Ok(())
    }

    fn add_tables(&mut self) -> Result<()> {
        let context = self.context;
        let with_axes = |term| match term {
            &Term { kind: TermKind::Table(ref variables), .. } => {
                Some(context.table_axes(variables).transpose()?.map(|axes| (term, axes)))
            }
            _ => None,
        };
        let (terms, tables): (Vec<&Term>, Vec<_>) =
            self.terms.par_iter().filter_map(with_axes).collect::<Result<_>>()?;
        if tables.is_empty() {
            return Ok(());
        }
        let stored = self.store(context.table_block(&tables)?);
        for ((term, axes), stored) in terms.into_iter().zip(&tables).zip(stored) {
            let monotone = context.monotone_bases(axes);
            let is_monotone = monotone.is_some();
            let axes = monotone.unwrap_or_else(|| axes.iter().map(|axis| axis.basis.clone()).collect());
            self.parts.push(Some(term.kind.clone()), Mapping { stored, axes }, term.scale, is_monotone);
        }
        Ok(())
    }
}
