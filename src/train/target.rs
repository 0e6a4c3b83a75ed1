//! The target column: its classes, and each row's class and weight.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::error::{Result, Warning, bail, ensure, listed, quoted};
use crate::limits::{Limits, within};
use crate::model::{Classes, number_value};
use crate::table::{ColumnInfo, Group, Kind, Levels, Table, Tally, is_placeholder, number, truth};

/// Stands for a row with no usable label.
pub const UNLABELLED: u32 = u32::MAX;

/// The classes among the rows that have weight. `declared` is the spec's type for the column.
pub fn classes(
    table: &Table,
    column: usize,
    declared: Option<Kind>,
    weights: Option<&[f32]>,
    limits: &Limits,
) -> Result<Classes> {
    let info = &table.columns[column];
    let name = quoted(&info.name);
    ensure!(info.kind.is_scalar(), InvalidTarget, "`target`: column {name} holds a {}, not labels", info.kind.name());
    let counted: Option<Vec<f32>> =
        weights.map(|weights| weights.iter().map(|&weight| f32::from(u8::from(weight > 0.0))).collect());
    let is_declared = declared.is_some_and(Kind::has_levels);
    let mut tally = Tally::of(table, column, counted.as_deref());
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
    let values: Option<Vec<f64>> =
        groups.iter().map(|group| number::meanings(group.name()).under(info.parse_options.decimal)).collect();
    if !is_declared {
        check_discrete(&groups, values.as_deref(), &name)?;
    }
    within!(limits, max_classes, groups.len(), format!("classes in column {name}"));
    let keys =
        Levels::new(groups.iter().map(|group| group.name().to_owned()).collect(), info.parse_options.case_sensitive);
    Ok(Classes { labels: labels(info, keys.names(), values), keys })
}

fn check_discrete(groups: &[Group], values: Option<&[f64]>, name: &str) -> Result<()> {
    let (distinct, rows) = (groups.len(), groups.iter().map(|group| group.weight).sum::<f64>());
    let mostly_unique = distinct as f64 * 2.0 > rows;
    let is_continuous = values.is_some_and(|values| {
        let is_fractional = values.iter().any(|value| value.fract() != 0.0);
        let is_scattered = values[distinct - 1] - values[0] > 2.0 * distinct as f64
            && groups.iter().filter(|group| group.weight < 2.0).count() * 4 > distinct;
        (is_fractional && mostly_unique && distinct > 2)
            || (distinct > 20 && (is_fractional || mostly_unique || is_scattered))
    });
    let advice = "If they really are classes, make the column a `category` in `types`";
    ensure!(
        !is_continuous,
        InvalidTarget,
        "`target`: column {name} is continuous, with {distinct} different numbers in {rows} rows, and linclass only classifies. {advice}"
    );
    ensure!(
        distinct <= 20 || !mostly_unique,
        InvalidTarget,
        "`target`: column {name} has {distinct} different values in {rows} rows, like an id or free text. {advice}"
    );
    Ok(())
}

/// Numbers and booleans come back as such, unless that would lose something.
fn labels(info: &ColumnInfo, keys: &[String], values: Option<Vec<f64>>) -> Vec<Value> {
    let is_plain = |key: &String| {
        key.replace(',', ".").parse::<f64>().is_ok() && !matches!(key.as_bytes(), [b'0', b'0'..=b'9', ..])
    };
    match values {
        Some(values) if info.kind == Kind::Number && !info.quoted && keys.iter().all(is_plain) => {
            let labels: Vec<Value> = values.iter().zip(keys).map(|(&value, key)| number_value(value, key)).collect();
            if labels.windows(2).all(|pair| pair[0] != pair[1]) {
                labels
            } else {
                keys.iter().cloned().map(Value::from).collect()
            }
        }
        _ if info.kind == Kind::Boolean && !info.quoted => keys.iter().map(|key| truth(key).into()).collect(),
        _ => keys.iter().cloned().map(Value::from).collect(),
    }
}

/// Each row's class, and the labels that are not among the classes.
pub fn read_labels(table: &Table, column: usize, classes: &Classes) -> (Vec<u32>, BTreeSet<String>) {
    let mut unknown = BTreeSet::new();
    let labels = table.map_spellings(column, |spelling| {
        classes.keys.find(spelling).unwrap_or_else(|| {
            unknown.extend((!is_placeholder(spelling)).then(|| spelling.to_owned()));
            UNLABELLED
        })
    });
    (labels, unknown)
}

pub fn read_weights(table: &Table, column: usize) -> Result<Vec<f32>> {
    let info = &table.columns[column];
    let read = |(row, cell)| match info.parse_options.number(cell) {
        Some(weight) if weight == 0.0 || (1e-15..=1e15).contains(&weight) => Ok(weight as f32),
        _ => bail!(
            InvalidColumn,
            "`weight`: row {} of column {} holds {}, not 0 or a number from 1e-15 to 1e15",
            row + 1,
            quoted(&info.name),
            quoted(&cell.spelling())
        ),
    };
    table.cells(column).enumerate().map(read).collect()
}

/// Whether it goes without saying which of two classes is the positive one.
pub fn has_obvious_positive(classes: &Classes) -> bool {
    let meaning = |class: usize| match classes.key(class).parse::<f64>() {
        Ok(number) => [0.0, -1.0, 1.0].contains(&number).then_some(number == 1.0),
        Err(_) => truth(classes.key(class)),
    };
    (meaning(0), meaning(1)) == (Some(false), Some(true))
}

pub fn placeholder_warning(classes: &Classes) -> Option<Warning> {
    let key = quoted(
        classes
            .keys
            .names()
            .iter()
            .find(|key| ["na", "n/a", "nan", "null", "#n/a", "?"].contains(&&*key.to_lowercase()))?,
    );
    Some(Warning::new(
        "placeholder_class",
        format!("{key} is learnt as a class; if it means that the label is missing, list it in the upload's `missing`"),
    ))
}

pub fn left_out_warnings(target: &str, unlabelled: usize, unknown: &BTreeSet<String>) -> Vec<Warning> {
    let why =
        if unknown.is_empty() { String::new() } else { format!(" that training saw (such as {})", listed(unknown)) };
    let detail = format!("{unlabelled} rows have no {}{why} and are left out", quoted(target));
    (unlabelled > 0).then(|| Warning::new("rows_left_out", detail)).into_iter().collect()
}
