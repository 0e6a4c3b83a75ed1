//! Which rows will be held out.

use super::TrainingData;
use super::features::{Extra, FeaturePlan, InputPlan};
use super::sampling::Sampling;
use super::target::Target;
use crate::control::Control;
use crate::error::{Result, Warning, bail, ensure, quoted};
use crate::memory;
use crate::solve::Examples;
use crate::spec::{Validation, ValidationMethod};
use crate::table::{Cell, ColumnIndex, Kind, Levels, Table};
use crate::train::split;

pub const HOLDOUT_FRACTION: f64 = 0.2;
const FOLDS: usize = 5;
/// `auto` prefers a holdout to cross-validation from this many rows, or half as many if the classes are fairly even.
const MANY_ROWS: usize = 50_000;
/// It does so on fewer rows too, if their values times the classes come to this.
const MUCH_WORK: f64 = 3e6;
/// With fewer rows than this, a holdout of them would be too noisy to prefer.
const MIN_ROWS_FOR_HOLDOUT: usize = 5000;

#[derive(Clone)]
pub enum Scheme<'a> {
    None,
    /// Rows are dealt at random to folds of these shares, once their copies are known.
    Random {
        shares: Vec<f64>,
    },
    /// These two hold the fold of each example, which its group or its time has settled.
    Grouped(Vec<u8>),
    Latest(Vec<u8>),
    /// Another table is held out. `columns` are the inputs' positions in it.
    Table {
        table: &'a Table,
        columns: Vec<usize>,
        examples: Examples,
    },
}

#[derive(Clone)]
pub struct ValidationPlan<'a> {
    pub scheme: Scheme<'a>,
    pub seed: u64,
    /// Whether the latest rows are held out instead, if they turn out to do worse than rows at random.
    pub may_follow_time: bool,
    /// The spec's `validation`, with its method and sizes filled in.
    pub description: Validation,
}

impl<'a> ValidationPlan<'a> {
    pub(super) fn new(
        data: TrainingData<'a>,
        index: &ColumnIndex,
        group: Option<usize>,
        target: &Target,
        features: &FeaturePlan,
        sampling: Option<Sampling>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let TrainingData { spec, table, .. } = data;
        let seed = spec.seed.unwrap_or(0);
        let mut description = spec.validation.clone().unwrap_or_default();
        let asked = description.method();
        let method = match asked {
            ValidationMethod::Auto if is_large(table, target, features) => ValidationMethod::Holdout,
            ValidationMethod::Auto => ValidationMethod::Cv,
            method => method,
        };
        description.method = Some(method);
        if let (ValidationMethod::Auto, None, Some(sampling)) = (asked, group, sampling) {
            description.fraction = Some(sampling.holdout_fraction(target.examples.len()));
        }
        let shares = match method {
            ValidationMethod::Holdout | ValidationMethod::Time => {
                vec![*description.fraction.get_or_insert(HOLDOUT_FRACTION)]
            }
            ValidationMethod::Cv => {
                let folds = *description.folds.get_or_insert(FOLDS);
                vec![1.0 / folds as f64; folds]
            }
            _ => Vec::new(),
        };
        let Examples { rows, labels, .. } = &target.examples;
        let scheme = match (method, group, &description.column) {
            (ValidationMethod::None, ..) => Scheme::None,
            (ValidationMethod::Dataset, ..) => other_table(data, target, features, warnings)?,
            (_, _, Some(name)) => latest_rows(table, index.find(name, "validation.column")?, rows, shares[0])?,
            (_, Some(column), _) => {
                let groups = of_rows(rows, &read_groups(table, column)?);
                Scheme::Grouped(split::grouped(labels, &groups, target.classes.len(), &shares, seed)?)
            }
            // Every class keeps a row to train on.
            _ if target.rows_by_class().iter().all(|&rows| rows < 2) => {
                spec.check_needs_no_validation("no row can be held out")?;
                warnings.extend(split::unvalidated_warning(&target.classes, &[]));
                description = Validation { method: Some(ValidationMethod::None), ..Validation::default() };
                Scheme::None
            }
            _ => Scheme::Random { shares },
        };
        let may_follow_time = asked == ValidationMethod::Auto && matches!(scheme, Scheme::Random { .. });
        Ok(Self { scheme, seed, may_follow_time, description })
    }

    /// Holds out the latest rows instead, as `description` says.
    pub fn follow_time(&mut self, description: Validation, table: &Table, target: &Target) -> Result<()> {
        let column =
            table.column_index().find(description.column.as_deref().unwrap_or_default(), "validation.column")?;
        self.scheme =
            latest_rows(table, column, &target.examples.rows, description.fraction.unwrap_or(HOLDOUT_FRACTION))?;
        self.description = description;
        Ok(())
    }

    /// How many fits each trial takes.
    pub fn folds(&self) -> usize {
        if matches!(self.scheme, Scheme::None) { 0 } else { self.description.folds.unwrap_or(1) }
    }
}

/// Whether one holdout is precise enough, and five folds slow enough, for `auto` to prefer it.
fn is_large(table: &Table, target: &Target, features: &FeaturePlan) -> bool {
    /// A dense value costs this much of what a sparse one does.
    const DENSE_COST: f64 = 0.2;
    /// The length of sparse rows is judged from this many.
    const SAMPLED_ROWS: usize = 200;
    let rows = target.examples.len();
    let cost = |input: &InputPlan| match input.kind {
        Kind::Number => DENSE_COST,
        Kind::Vector => DENSE_COST * table.columns[input.column].width.unwrap_or(100) as f64,
        // With its pairs, a text has a term for about every third byte. Its runs of characters are far more.
        Kind::Text if input.extra == Extra::No => input.mean_length as f64 / 3.0,
        Kind::Text => input.mean_length as f64 * 2.5,
        Kind::Sparse => {
            let entries = |cell| if let Cell::Sparse(indices, _) = cell { indices.len() } else { 0 };
            table.cells(input.column).take(SAMPLED_ROWS).map(entries).sum::<usize>() as f64 / SAMPLED_ROWS as f64
        }
        _ => 1.0,
    };
    let work =
        rows as f64 * features.inputs.iter().map(cost).sum::<f64>() * (target.classes.len() as f64 / 4.0).max(1.0);
    let outside_majority = rows - target.rows_by_class().into_iter().max().unwrap_or(0);
    rows >= MANY_ROWS
        || (rows >= MANY_ROWS / 2 && outside_majority >= MIN_ROWS_FOR_HOLDOUT)
        || (rows >= MIN_ROWS_FOR_HOLDOUT && work >= MUCH_WORK)
}

fn other_table<'a>(
    TrainingData { spec, table, validation_table, .. }: TrainingData<'a>,
    target: &Target,
    features: &FeaturePlan,
    warnings: &mut Vec<Warning>,
) -> Result<Scheme<'a>> {
    let Some(other) = validation_table else {
        bail!(InvalidSpec, "`validation.id` names a dataset that was not given")
    };
    ensure!(
        spec.validation.as_ref().is_none_or(|validation| validation.id != spec.dataset),
        InvalidSpec,
        "`validation.id` is the dataset that is trained on, so it would validate nothing"
    );
    let index = other.column_index();
    let names: Vec<&str> = features.columns.iter().map(|&column| table.columns[column].name.as_str()).collect();
    let columns = index.find_all(&names, "validation.id")?;
    warnings.extend(index.into_warnings());
    Ok(Scheme::Table { table: other, columns, examples: target.examples_in(table, other, warnings)? })
}

fn latest_rows(table: &Table, column: usize, rows: &[u32], share: f64) -> Result<Scheme<'static>> {
    let Some(folds) = split::latest(&of_rows(rows, &read_times(table, column)?), share) else {
        bail!(InvalidSpec, "`validation.column` needs at least two different numbers or times")
    };
    Ok(Scheme::Latest(folds))
}

fn of_rows<T: Copy>(rows: &[u32], all: &[T]) -> Vec<T> {
    memory::collect(rows.iter().map(|&row| all[row as usize]))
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
    Ok(memory::collect(table.cells(column).map(|cell| info.number_or_time(cell).unwrap_or(f64::NAN))))
}

/// Rows with no value are one group.
fn read_groups(table: &Table, column: usize) -> Result<Vec<u32>> {
    let info = &table.columns[column];
    ensure!(info.kind.is_scalar(), InvalidSpec, "`validation.group`: {} is a {}", quoted(&info.name), info.kind.name());
    let levels = Levels::of(table, column, None, |_| 0.0, &Control::default())?;
    Ok(table.map_spellings(column, |spelling| levels.find(spelling).unwrap_or(levels.len() as u32)))
}
