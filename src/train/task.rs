//! A spec checked against its data. Whatever is wrong with a job is found here, before it is queued.

use serde_json::Value;

use super::columns::{self, Selection};
use super::split::{self, KEPT};
use super::target::{self, UNLABELLED};
use crate::error::{Result, Warning, bail, ensure, listed, quoted};
use crate::limits::Limits;
use crate::model::{Classes, Model};
use crate::solve::Examples;
use crate::spec::{ClassWeight, Costs, Spec, Validation, ValidationMethod};
use crate::table::{ColumnIndex, Kind, Levels, Table, Tally};

/// From this many rows (half as many if the classes are fairly even), or this many values times classes,
/// `auto` validates on a holdout.
const MANY_ROWS: usize = 50_000;
const MUCH_WORK: f64 = 3e6;
/// A holdout smaller than this would be too noisy to prefer.
const SMALLEST_HOLDOUT: usize = 1000;

/// Everything that a job reads.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub spec: &'a Spec,
    pub table: &'a Table,
    /// What the spec's `validation.id` and `warm_start` name.
    pub validation_table: Option<&'a Table>,
    pub warm_start: Option<&'a Model>,
    pub limits: &'a Limits,
}

pub struct Task<'a> {
    pub(super) job: Job<'a>,
    pub(super) selection: Selection,
    pub(super) classes: Classes,
    pub(super) positive: Option<usize>,
    /// The labelled rows of the table, with their row weights.
    pub(super) examples: Examples,
    pub(super) class_weights: Vec<f64>,
    /// With its method and sizes filled in.
    pub(super) validation: Validation,
    /// Each example's fold, unless another table is held out.
    pub(super) folds: Vec<u8>,
    /// The rows of that other table, numbered on from this one's.
    pub(super) held_out: Option<Examples>,
    pub(super) warnings: Vec<Warning>,
}

impl<'a> Task<'a> {
    pub fn new(job: Job<'a>) -> Result<Self> {
        let Job { spec, table, limits, .. } = job;
        spec.check()?;
        let (index, validation) = (ColumnIndex::new(&table.columns), spec.validation.clone().unwrap_or_default());
        let find = |name: &Option<String>, field| name.as_ref().map(|name| index.find(name, field)).transpose();
        let (target, weight, group) = (
            index.find(&spec.target, "target")?,
            find(&spec.weight, "weight")?,
            find(&validation.group, "validation.group")?,
        );
        ensure!(weight != Some(target), InvalidSpec, "`weight` and `target` are the same column");
        let weights = weight.map(|column| target::read_weights(table, column)).transpose()?;
        ensure!(
            weights.as_ref().is_none_or(|weights| weights.iter().any(|&weight| weight > 0.0)),
            InvalidColumn,
            "`weight`: every weight is 0"
        );
        let declared = spec.types.as_ref().and_then(|types| types.get(&spec.target)).copied();
        let classes = target::classes(table, target, declared, weights.as_deref(), limits)?;
        let mut warnings = Vec::new();
        warnings.extend(target::placeholder_warning(&classes));
        let examples = labelled(table, target, weights, &classes, 0, &mut warnings);
        let reserved: Vec<usize> = [Some(target), weight, group].into_iter().flatten().collect();
        let selection = columns::select(table, spec, &reserved, &mut warnings)?;
        let (positive, class_weights) = (positive(spec, &classes)?, class_weights(spec, &classes, &examples)?);
        let mut task = Self {
            job,
            selection,
            classes,
            positive,
            examples,
            class_weights,
            validation,
            folds: Vec::new(),
            held_out: None,
            warnings,
        };
        task.split(group, find(&task.validation.column, "validation.column")?)?;
        super::image::check(&task)?;
        super::warm::check(&task)?;
        Ok(task)
    }

    pub(super) fn has_class_weights(&self) -> bool {
        self.class_weights.iter().any(|&weight| weight != self.class_weights[0])
    }

    fn split(&mut self, group: Option<usize>, time: Option<usize>) -> Result<()> {
        let (Job { spec, table, .. }, Examples { rows, labels, .. }) = (self.job, &self.examples);
        let mut method = self.validation.method();
        if method == ValidationMethod::Auto {
            method = if self.is_large() { ValidationMethod::Holdout } else { ValidationMethod::Cv };
        }
        self.validation.method = Some(method);
        let shares = match method {
            ValidationMethod::Auto | ValidationMethod::None => return Ok(()),
            ValidationMethod::Dataset => return self.hold_out_table(),
            ValidationMethod::Holdout | ValidationMethod::Time => vec![*self.validation.fraction.get_or_insert(0.2)],
            ValidationMethod::Cv => {
                let folds = *self.validation.folds.get_or_insert(5);
                vec![1.0 / folds as f64; folds]
            }
        };
        let (classes, seed) = (self.classes.len(), spec.seed.unwrap_or(0));
        self.folds = match (group, time) {
            (_, Some(column)) => split::latest(&of_rows(rows, &read_times(table, column)?), shares[0])?,
            (Some(column), _) => {
                split::grouped(labels, &of_rows(rows, &read_groups(table, column)?), classes, &shares, seed)?
            }
            _ => split::stratified(labels, classes, &shares, seed),
        };
        let mut is_validated = vec![false; classes];
        self.folds.iter().zip(labels).for_each(|(&fold, &label)| is_validated[label as usize] |= fold != KEPT);
        let missed: Vec<&str> =
            (0..classes).filter(|&class| !is_validated[class]).map(|class| self.classes.key(class)).collect();
        if !missed.is_empty() {
            self.warnings.push(Warning::new(
                "not_validated",
                format!("no row of these classes could be held out, so they are not validated: {}", listed(&missed)),
            ));
        }
        if missed.len() == classes {
            spec.check_needs_no_validation("no row can be held out")?;
            (self.validation, self.folds) =
                (Validation { method: Some(ValidationMethod::None), ..Validation::default() }, Vec::new());
        }
        Ok(())
    }

    fn is_large(&self) -> bool {
        let (table, rows) = (self.job.table, self.examples.len());
        let values = |chosen: &columns::Chosen| match chosen.kind {
            // Dense values are far quicker than sparse ones.
            Kind::Number => 0.2,
            Kind::Vector => 0.2 * table.columns[chosen.column].width.unwrap_or(100) as f64,
            Kind::Text | Kind::Sparse => {
                let size = |cell| {
                    if let crate::table::Cell::Sparse(indices, _) = cell {
                        indices.len()
                    } else {
                        cell.spelling().len() / 3
                    }
                };
                table.cells(chosen.column).take(200).map(size).sum::<usize>() as f64 / 200.0
            }
            _ => 1.0,
        };
        let work = rows as f64
            * self.selection.chosen.iter().map(values).sum::<f64>()
            * (self.classes.len() as f64 / 4.0).max(1.0);
        let mut counts = vec![0; self.classes.len()];
        self.examples.labels.iter().for_each(|&label| counts[label as usize] += 1);
        let outside_majority = rows - counts.into_iter().max().unwrap_or(0);
        rows >= MANY_ROWS
            || (rows >= MANY_ROWS / 2 && outside_majority >= 5 * SMALLEST_HOLDOUT)
            || (rows >= 5 * SMALLEST_HOLDOUT && work >= MUCH_WORK)
    }

    fn hold_out_table(&mut self) -> Result<()> {
        let Some(other) = self.job.validation_table else {
            bail!(InvalidSpec, "`validation.id` names a dataset that was not given")
        };
        ensure!(
            self.validation.id != self.job.spec.dataset,
            InvalidSpec,
            "`validation.id` is the dataset that is trained on, so it would validate nothing"
        );
        self.columns_in(other)?;
        let (index, spec) = (ColumnIndex::new(&other.columns), self.job.spec);
        let weights = spec
            .weight
            .as_ref()
            .and_then(|name| index.find(name, "weight").ok())
            .map(|column| target::read_weights(other, column));
        let target = index.find(&spec.target, "validation.id")?;
        let examples = labelled(
            other,
            target,
            weights.transpose()?,
            &self.classes,
            self.job.table.rows() as u32,
            &mut self.warnings,
        );
        let unknown = || listed(target::read_labels(other, target, &self.classes).1);
        ensure!(
            !examples.is_empty(),
            InvalidTarget,
            "`validation.id`: none of its labels ({}) is among {}",
            unknown(),
            listed(self.classes.keys.names())
        );
        self.held_out = Some(examples);
        Ok(())
    }

    /// Where the chosen columns are in the validation table.
    pub(super) fn columns_in(&self, other: &Table) -> Result<Vec<usize>> {
        let index = ColumnIndex::new(&other.columns);
        self.selection
            .chosen
            .iter()
            .map(|chosen| index.find(&self.job.table.columns[chosen.column].name, "validation.id"))
            .collect()
    }
}

fn of_rows<T: Copy>(rows: &[u32], all: &[T]) -> Vec<T> {
    rows.iter().map(|&row| all[row as usize]).collect()
}

/// The rows with a class and some weight, numbered from `first`.
fn labelled(
    table: &Table,
    target: usize,
    weights: Option<Vec<f32>>,
    classes: &Classes,
    first: u32,
    warnings: &mut Vec<Warning>,
) -> Examples {
    let (labels, unknown) = target::read_labels(table, target, classes);
    let weights = weights.unwrap_or_else(|| vec![1.0; labels.len()]);
    let unlabelled =
        labels.iter().zip(&weights).filter(|&(&label, &weight)| (label == UNLABELLED) & (weight > 0.0)).count();
    warnings.extend(target::left_out_warnings(&table.columns[target].name, unlabelled, &unknown));
    let all = Examples::new((first..first + labels.len() as u32).collect(), labels, weights);
    if unlabelled == 0 && !all.weights.contains(&0.0) {
        return all;
    }
    all.select((0..all.len()).filter(|&place| all.labels[place] != UNLABELLED && all.weights[place] > 0.0))
}

fn positive(spec: &Spec, classes: &Classes) -> Result<Option<usize>> {
    let decision = spec.decision.clone().unwrap_or_default();
    if let Some(Costs::Matrix(costs)) = &decision.costs {
        let mut labels = costs.iter().flat_map(|(actual, row)| row.keys().chain([actual]));
        labels.try_for_each(|label| classes.named(&Value::from(label.as_str()), "decision.costs").map(drop))?;
    }
    let needs_positive = decision.speaks_of_positive();
    if classes.len() > 2 {
        ensure!(
            spec.positive.is_none(),
            InvalidSpec,
            "`positive` is for two classes, but the target has {}",
            classes.len()
        );
        ensure!(
            !needs_positive,
            InvalidSpec,
            "this `decision` is for two classes, but the target has {}; use `abstain` or a matrix of `costs`",
            classes.len()
        );
        return Ok(None);
    }
    let is_unclear =
        needs_positive && spec.positive.is_none() && decision.maximize.is_none_or(|goal| goal == crate::spec::Goal::F1);
    ensure!(
        !is_unclear || target::has_obvious_positive(classes),
        InvalidSpec,
        "this `decision` needs `positive`: one of {}",
        listed(classes.keys.names())
    );
    spec.positive.as_ref().map_or(Ok(1), |label| classes.named(label, "positive")).map(Some)
}

fn class_weights(spec: &Spec, classes: &Classes, examples: &Examples) -> Result<Vec<f64>> {
    let mut weights = vec![1.0; classes.len()];
    match &spec.class_weight {
        Some(ClassWeight::Balanced) => {
            let mut totals = vec![0.0; classes.len()];
            examples
                .labels
                .iter()
                .zip(&examples.weights)
                .for_each(|(&label, &weight)| totals[label as usize] += f64::from(weight));
            weights = totals.iter().map(|total| examples.total_weight() / (classes.len() as f64 * total)).collect();
        }
        Some(ClassWeight::Given(given)) => {
            for (label, &weight) in given {
                weights[classes.named(&Value::from(label.as_str()), "class_weight")?] = weight;
            }
        }
        None => {}
    }
    Ok(weights)
}

fn read_times(table: &Table, column: usize) -> Result<Vec<f64>> {
    let info = &table.columns[column];
    ensure!(
        matches!(info.kind, Kind::Number | Kind::Datetime),
        InvalidSpec,
        "`validation.column`: {} is a {}, not a number or a time",
        quoted(&info.name),
        info.kind.name()
    );
    Ok(table.cells(column).map(|cell| info.parse_options.number(cell).unwrap_or(f64::NAN)).collect())
}

/// Rows with no value are one group.
fn read_groups(table: &Table, column: usize) -> Result<Vec<u32>> {
    let info = &table.columns[column];
    ensure!(info.kind.is_scalar(), InvalidSpec, "`validation.group`: {} is a {}", quoted(&info.name), info.kind.name());
    let levels = Levels::of(&Tally::of(table, column, None), &info.parse_options);
    Ok(table.map_spellings(column, |spelling| levels.find(spelling).unwrap_or(levels.len() as u32)))
}
