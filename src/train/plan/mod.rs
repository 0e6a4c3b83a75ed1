//! A spec, checked against its data and with every default filled in.
//!
//! Whatever is wrong with a job is found here, before it is queued. Training reads only the plan.

mod columns;
mod decision;
mod features;
mod image;
mod sampling;
mod solver;
mod target;
mod terms;
mod validation;

use std::sync::Arc;

use hashbrown::HashSet;

pub(super) use self::columns::{constants_warning, is_time_like};
pub(super) use self::decision::{DecisionPlan, RulePlan};
pub(super) use self::features::{Extra, FeaturePlan, InputPlan, TimePart, TimePlan};
pub(super) use self::sampling::Sampling;
pub(super) use self::solver::{SearchPlan, SolverPlan};
pub(super) use self::target::Target;
pub(super) use self::terms::{
    CALENDAR_PARTS, MAX_FOUND_MONOTONE_WEIGHTS, MAX_MONOTONE_WEIGHTS, Term, TermKind, TermsPlan, Variable,
};
pub(super) use self::validation::{HOLDOUT_FRACTION, Scheme, ValidationPlan};
use crate::error::{Result, Warning, ensure, listed};
use crate::limits::Limits;
use crate::model::Model;
use crate::spec::Spec;
use crate::spill::Spill;
use crate::table::Table;

/// Everything that a job reads.
#[derive(Clone, Copy)]
pub struct TrainingData<'a> {
    pub spec: &'a Spec,
    pub table: &'a Table,
    /// The table that the spec's `validation.id` names.
    pub validation_table: Option<&'a Table>,
    /// The model that the spec's `warm_start` names.
    pub warm_start: Option<&'a Model>,
    pub limits: &'a Limits,
}

/// A job that is known to make sense, and is ready to [`train`](Plan::train).
#[derive(Clone)]
pub struct Plan<'a> {
    pub(super) table: &'a Table,
    pub(super) warm_start: Option<&'a Model>,
    pub(super) limits: &'a Limits,
    pub(super) target: Arc<Target>,
    pub(super) features: FeaturePlan,
    pub(super) terms: TermsPlan,
    pub(super) solver: SolverPlan,
    pub(super) search: SearchPlan,
    pub(super) validation: ValidationPlan<'a>,
    /// It is there if the rows are so many that the search runs on a sample.
    pub(super) sampling: Option<Sampling>,
    pub(super) spill: Spill,
    pub(super) decision: Option<DecisionPlan>,
    pub(super) warnings: Vec<Warning>,
    /// The spec as it was posted. It decides nothing from here on, and is only copied into the model's card.
    pub(super) posted: &'a Spec,
}

impl<'a> Plan<'a> {
    pub fn new(data: TrainingData<'a>) -> Result<Self> {
        let TrainingData { spec, table, warm_start, limits, .. } = data;
        spec.check()?;
        let index = table.column_index();
        let mut warnings = Vec::new();
        let types = columns::declared_types(table, spec, &index)?;
        let target = Target::new(data, &index, &types, &mut warnings)?;
        let group = spec.validation.as_ref().and_then(|validation| validation.group.as_ref());
        let group = group.map(|name| index.find(name, "validation.group")).transpose()?;
        let reserved: Vec<usize> = target.weight_column.into_iter().chain(group).collect();
        let chosen = columns::choose(table, spec, &index, &types, target.column, &reserved, &mut warnings)?;
        let mut features = FeaturePlan::new(data, &index, chosen, &target)?;
        let decision = spec.decision.as_ref().map(|decision| DecisionPlan::new(decision, spec, &target)).transpose()?;
        let sampling = Sampling::of(spec, &target);
        let validation = ValidationPlan::new(data, &index, group, &target, &features, sampling, &mut warnings)?;
        let searched_rows =
            sampling.map_or(target.examples.len(), |sampling| sampling.most_rows) * validation.folds().max(1);
        let terms = TermsPlan::new(data, &index, &mut features, &target, searched_rows)?;
        warnings.extend(index.into_warnings());
        let plan = Self {
            table,
            warm_start,
            limits,
            solver: SolverPlan::new(spec, target.examples.len()),
            search: SearchPlan::new(spec),
            target: Arc::new(target),
            sampling,
            spill: Spill::default(),
            features,
            terms,
            validation,
            decision,
            warnings,
            posted: spec,
        };
        warm_start.map_or(Ok(()), |old| plan.check_warm_start(old)).map(|()| plan)
    }

    /// Says where the encoded features are kept, which is in memory unless this is called. The model is the same.
    pub fn with_spill(self, spill: Spill) -> Result<Self> {
        let mut target = Arc::unwrap_or_clone(self.target);
        target.examples = target.examples.spilled(&spill)?;
        Ok(Self { spill, target: Arc::new(target), ..self })
    }

    fn check_warm_start(&self, old: &Model) -> Result<()> {
        let shares_a_class = self.target.classes.keys.names().iter().any(|key| old.classes.keys.find(key).is_some());
        ensure!(
            shares_a_class,
            InvalidSpec,
            "`warm_start`: that model's classes are {}, and none is in this target",
            listed(old.classes.keys.names())
        );
        let old_inputs: HashSet<String> = old.input_names().into_iter().collect();
        let is_shared = |input: &InputPlan| old_inputs.contains(&self.table.columns[input.column].name);
        ensure!(
            self.features.inputs.iter().any(is_shared),
            InvalidSpec,
            "`warm_start`: that model's inputs are {}, and none is among the features",
            listed(old.input_names())
        );
        Ok(())
    }
}
