//! The target column: its classes, and each row's class and weight.

use std::collections::BTreeSet;

use serde_json::Value;

use super::TrainingData;
use super::columns::DeclaredTypes;
use crate::control::Control;
use crate::error::{Result, Warning, bail, ensure, listed, quoted};
use crate::limits::{Limits, within};
use crate::memory;
use crate::model::evaluate::checked_weight;
use crate::model::{Classes, number_value};
use crate::solve::Examples;
use crate::spec::{ClassWeight, Spec};
use crate::table::{
    ColumnIndex, ColumnInfo, Group, Kind, Levels, Logged, ParseOptions, Table, Tally, is_placeholder, number,
    parse_boolean,
};

/// The label of a row that has no usable one.
const UNLABELLED: u32 = u32::MAX;
/// A target with this many values or fewer is taken for classes, unless they are nearly all different fractions.
const FEW_CLASSES: usize = 20;

#[derive(Clone)]
pub struct Target {
    pub column: usize,
    pub weight_column: Option<usize>,
    pub classes: Classes,
    /// The class that scores and metrics speak of, if there are two.
    pub positive: Option<usize>,
    pub class_weights: Vec<f64>,
    /// The table's rows that have a label and some weight.
    pub examples: Examples,
}

impl Target {
    pub(super) fn new(
        TrainingData { spec, table, limits, .. }: TrainingData,
        index: &ColumnIndex,
        types: &DeclaredTypes,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let column = index.find(&spec.target, "target")?;
        let weight_column = spec.weight.as_ref().map(|name| index.find(name, "weight")).transpose()?;
        ensure!(weight_column != Some(column), InvalidSpec, "`weight` and `target` are the same column");
        let read = |column: usize| read_weights(table, column, &table.columns[column].parse_options);
        let weights = weight_column.map(read).transpose()?;
        let has_weight = weights.as_ref().is_none_or(|weights| weights.iter().any(|&weight| weight > 0.0));
        ensure!(has_weight, InvalidColumn, "`weight`: every weight is 0");

        let is_declared = types.get(&column).is_some_and(|kind| kind.has_levels());
        let classes = find_classes(table, column, is_declared, weights.as_deref(), limits)?;
        warnings.extend(placeholder_warning(&classes));
        let examples = labelled_rows(table, column, weights, &classes, 0, warnings).0;
        let positive = positive_class(spec, &classes)?;
        let class_weights = class_weights(spec, &classes, &examples)?;
        Ok(Self { column, weight_column, classes, positive, class_weights, examples })
    }

    /// The number of scores that a row gets under most losses.
    pub fn outputs(&self) -> usize {
        if self.classes.len() == 2 { 1 } else { self.classes.len() }
    }

    pub fn has_class_weights(&self) -> bool {
        self.class_weights.iter().any(|&weight| weight != self.class_weights[0])
    }

    pub fn rows_by_class(&self) -> Vec<usize> {
        let mut counts = vec![0; self.classes.len()];
        self.examples.labels.iter().for_each(|&label| counts[label as usize] += 1);
        counts
    }

    /// The labelled rows of a validation table, numbered on from the training table's.
    pub(super) fn examples_in(&self, table: &Table, other: &Table, warnings: &mut Vec<Warning>) -> Result<Examples> {
        let index = other.column_index();
        let read = |column: usize| {
            let own = &table.columns[column];
            Some(read_weights(other, index.find(&own.name, "weight").ok()?, &own.parse_options))
        };
        let weights = self.weight_column.and_then(read).transpose()?;
        let column = index.find(&table.columns[self.column].name, "validation.id")?;
        let (examples, unknown) = labelled_rows(other, column, weights, &self.classes, table.rows() as u32, warnings);
        ensure!(
            !examples.is_empty(),
            InvalidTarget,
            "`validation.id`: none of its labels ({}) is among {}",
            listed(unknown),
            listed(self.classes.keys.names())
        );
        Ok(examples)
    }
}

/// The classes among the rows that have weight. `is_declared` says that the spec calls the column a category.
fn find_classes(
    table: &Table,
    column: usize,
    is_declared: bool,
    weights: Option<&[f32]>,
    limits: &Limits,
) -> Result<Classes> {
    let info = &table.columns[column];
    let name = quoted(&info.name);
    ensure!(info.kind.is_scalar(), InvalidTarget, "`target`: column {name} holds a {}, not labels", info.kind.name());
    let counted: Option<Vec<f32>> =
        weights.map(|weights| memory::collect(weights.iter().map(|&weight| f32::from(u8::from(weight > 0.0)))));
    let mut tally = Tally::of(table, column, counted.as_deref(), &Control::default())?;
    if !is_declared && matches!(info.kind, Kind::Number | Kind::Datetime) {
        tally.retain(|spelling| !is_placeholder(spelling));
    }
    let groups = tally.groups(&info.parse_options);
    match &groups[..] {
        [] => bail!(InvalidTarget, "`target`: column {name} is empty"),
        [only] => bail!(
            InvalidTarget,
            "`target`: column {name} has only one value, {}; a classifier needs two or more",
            quoted(only.name())
        ),
        _ => {}
    }
    let values: Option<Vec<f64>> = Some(memory::collect(
        groups.iter().map_while(|group| number::interpret(group.name()).under(info.parse_options.decimal)),
    ))
    .filter(|values| values.len() == groups.len());
    if !is_declared {
        check_single_labels(info, &groups)?;
        check_discrete(&groups, values.as_deref(), &name)?;
    }
    within!(limits, max_classes, groups.len(), format!("classes in column {name}"));
    let names = groups.iter().map(|group| group.name().to_owned()).collect();
    let keys = Levels::new(names, info.parse_options.case_sensitive);
    Ok(Classes { labels: typed_labels(info, keys.names(), values), keys })
}

/// Refuses lists of labels, whether the format typed them or they were saved as text, such as `['late', 'broken']`.
fn check_single_labels(info: &ColumnInfo, groups: &[Group]) -> Result<()> {
    let is_spelt_list = |label: &str| {
        let items = label.strip_prefix(['[', '{']).and_then(|rest| rest.strip_suffix([']', '}']));
        items.is_some_and(|items| items.starts_with(['"', '\'']) && items.matches(['"', '\'']).count() >= 4)
    };
    let is_list = |label: &&str| if info.list { label.contains(", ") } else { is_spelt_list(label) };
    let Some(list) = groups.iter().map(Group::name).find(is_list) else { return Ok(()) };
    bail!(
        InvalidTarget,
        "`target`: column {} holds lists of labels, such as {}, and a model gives one label a row. Train a model for each \
         label, or make the column a `category` in `types` if each combination is a class",
        quoted(&info.name),
        quoted(list)
    )
}

/// `values` are the groups' numbers, in ascending order, if all are numbers.
fn check_discrete(groups: &[Group], values: Option<&[f64]>, name: &str) -> Result<()> {
    let distinct = groups.len();
    let rows: f64 = groups.iter().map(|group| group.weight).sum();
    let is_mostly_unique = distinct as f64 * 2.0 > rows;
    let is_continuous = values.is_some_and(|values| {
        let is_fractional = values.iter().any(|value| value.fract() != 0.0);
        let is_scattered = values[distinct - 1] - values[0] > 2.0 * distinct as f64
            && groups.iter().filter(|group| group.weight < 2.0).count() * 4 > distinct;
        (is_fractional && is_mostly_unique && distinct > 2)
            || (distinct > FEW_CLASSES && (is_fractional || is_mostly_unique || is_scattered))
    });
    let advice = "If they really are classes, make the column a `category` in `types`";
    ensure!(
        !is_continuous,
        InvalidTarget,
        "`target`: column {name} is continuous, with {distinct} different numbers in {rows} rows, and linclass only classifies. {advice}"
    );
    ensure!(
        distinct <= FEW_CLASSES || !is_mostly_unique,
        InvalidTarget,
        "`target`: column {name} has {distinct} different values in {rows} rows, like an id or free text. {advice}"
    );
    Ok(())
}

/// Numbers and booleans come back as such, unless that would lose something.
fn typed_labels(info: &ColumnInfo, keys: &[String], values: Option<Vec<f64>>) -> Vec<Value> {
    let is_plain = |key: &String| {
        key.replace(',', ".").parse::<f64>().is_ok() && !matches!(key.as_bytes(), [b'0', b'0'..=b'9', ..])
    };
    let as_strings = || keys.iter().cloned().map(Value::from).collect();
    match values {
        Some(values) if info.kind == Kind::Number && !info.quoted && keys.iter().all(is_plain) => {
            let labels: Vec<Value> = values.iter().zip(keys).map(|(&value, key)| number_value(value, key)).collect();
            if labels.windows(2).all(|pair| pair[0] != pair[1]) { labels } else { as_strings() }
        }
        _ if info.kind == Kind::Boolean && !info.quoted => keys.iter().map(|key| parse_boolean(key).into()).collect(),
        _ => as_strings(),
    }
}

fn read_weights(table: &Table, column: usize, options: &ParseOptions) -> Result<Vec<f32>> {
    let read = |(row, cell)| match options.number(cell).and_then(checked_weight) {
        Some(weight) => Ok(weight),
        None if table.columns[column].logged == Some(Logged::Never) => bail!(
            InvalidColumn,
            "`weight`: the logged rows have no {}; train without `weight`, or add the column to the log's `keep` and send it with each row",
            quoted(&table.columns[column].name)
        ),
        None => bail!(
            InvalidColumn,
            "`weight`: row {} of column {} holds {}, not 0 or a number from 1e-15 to 1e15",
            row + 1,
            quoted(&table.columns[column].name),
            quoted(&cell.spelling())
        ),
    };
    let mut weights = memory::with_capacity(table.rows());
    table.cells(column).enumerate().try_for_each(|cell| read(cell).map(|weight| weights.push(weight))).map(|()| weights)
}

/// Returns the rows that have a class and some weight, numbered from `first_row`, and the labels that are no class.
fn labelled_rows(
    table: &Table,
    column: usize,
    weights: Option<Vec<f32>>,
    classes: &Classes,
    first_row: u32,
    warnings: &mut Vec<Warning>,
) -> (Examples, BTreeSet<String>) {
    let mut unknown = BTreeSet::new();
    let labels = table.map_spellings(column, |spelling| {
        classes.keys.find(spelling).unwrap_or_else(|| {
            unknown.extend((!is_placeholder(spelling)).then(|| spelling.to_owned()));
            UNLABELLED
        })
    });
    let weights = weights.unwrap_or_else(|| memory::filled(1.0, labels.len()));
    let unlabelled =
        labels.iter().zip(&weights).filter(|&(&label, &weight)| (label == UNLABELLED) & (weight > 0.0)).count();
    if unlabelled > 0 {
        let name = quoted(&table.columns[column].name);
        let why = if unknown.is_empty() {
            String::new()
        } else {
            format!(" that training saw (such as {})", listed(&unknown))
        };
        warnings.push(Warning::new("rows_left_out", format!("{unlabelled} rows have no {name}{why} and are left out")));
    }
    let all = Examples::new(memory::collect(first_row..first_row + labels.len() as u32), labels, weights);
    if unlabelled == 0 && !all.weights.contains(&0.0) {
        return (all, unknown);
    }
    (all.select((0..all.len()).filter(|&index| all.labels[index] != UNLABELLED && all.weights[index] > 0.0)), unknown)
}

fn positive_class(spec: &Spec, classes: &Classes) -> Result<Option<usize>> {
    let count = classes.len();
    match &spec.positive {
        Some(_) if count > 2 => bail!(InvalidSpec, "`positive` is for two classes, but the target has {count}"),
        Some(label) => classes.named(label, "positive").map(Some),
        None => Ok((count == 2).then_some(1)),
    }
}

fn class_weights(spec: &Spec, classes: &Classes, examples: &Examples) -> Result<Vec<f64>> {
    let mut weights = vec![1.0; classes.len()];
    match &spec.class_weight {
        Some(ClassWeight::Balanced) => {
            let mut totals = vec![0.0; classes.len()];
            for (&label, &weight) in examples.labels.iter().zip(&examples.weights) {
                totals[label as usize] += f64::from(weight);
            }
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

fn placeholder_warning(classes: &Classes) -> Option<Warning> {
    let looks_missing = |key: &&String| ["na", "n/a", "nan", "null", "#n/a", "?"].contains(&&*key.to_lowercase());
    let key = quoted(classes.keys.names().iter().find(looks_missing)?);
    let detail =
        format!("{key} is learnt as a class; if it means that the label is missing, list it in the upload's `missing`");
    Some(Warning::new("placeholder_class", detail))
}
