//! A model as one SQL query that PostgreSQL and SQLite both run: `label`, and a `probability_` column a class.

use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::spellings::{level_spellings, sentinels};
use crate::error::{Result, bail, ensure, quoted};
use crate::features::{Aspect, Bins, Encoder, Factor, Input, OneHot};
use crate::model::{Model, Rule};
use crate::table::Kind;

/// Both databases limit the columns of a query, and SQLite the parts of a union.
const MOST_CLASSES: usize = 400;
const MOST_COLUMNS: usize = 1500;
const MOST_WEIGHTS: usize = 2_000_000;

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Dialect)]
pub enum SqlDialect {
    #[serde(alias = "postgres")]
    Postgresql,
    Sqlite,
}

#[derive(Default, PartialEq, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Options {
    /// For SQL, needed only if the model reads a time.
    #[param(inline)]
    pub dialect: Option<SqlDialect>,
    /// For SQL, the table or view to read. By default `input`.
    pub table: Option<String>,
    /// For SQL, columns to pass through, separated by commas.
    pub keep: Option<String>,
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// In brackets if it is negative, so that no `--` can start a comment.
fn number(value: impl Into<f64>) -> String {
    let value: f64 = value.into();
    if value.is_sign_negative() { format!("({value:e})") } else { format!("{value:e}") }
}

/// Nested evenly, since SQLite limits the depth of an expression.
fn sum(terms: &[String]) -> String {
    match terms {
        [] => "0".to_owned(),
        _ if terms.len() <= 16 => terms.join("\n      + "),
        _ => format!("({})\n      + ({})", sum(&terms[..terms.len() / 2]), sum(&terms[terms.len() / 2..])),
    }
}

fn case(subject: &str, branches: impl IntoIterator<Item = (String, String)>, otherwise: &str) -> String {
    let branches: String = branches.into_iter().map(|(when, then)| format!(" WHEN {when} THEN {then}")).collect();
    if branches.is_empty() {
        otherwise.to_owned()
    } else {
        format!("CASE{}{subject}{branches} ELSE {otherwise} END", if subject.is_empty() { "" } else { " " })
    }
}

fn largest(prefix: &str, count: usize) -> String {
    let each: Vec<String> = (0..count).map(|class| format!("SELECT {prefix}{class} AS v")).collect();
    format!("(SELECT MAX(v) FROM ({}) AS candidates)", each.join(" UNION ALL "))
}

pub fn query(model: &Model, options: &Options) -> Result<String> {
    let (inputs, classes) = (&model.features.inputs, model.classes.len());
    let keep: Vec<&str> = options.keep.iter().flat_map(|names| names.split(',')).collect();
    let cells = inputs.iter().enumerate().map(|(at, input)| Ok(format!("{} AS x{at}", read(input, options.dialect)?)));
    let mut steps: Vec<Vec<String>> = vec![cells.collect::<Result<_>>()?];
    let fits = classes <= MOST_CLASSES
        && 2 * inputs.len() + keep.len() <= MOST_COLUMNS
        && model.weights().len() <= MOST_WEIGHTS;
    ensure!(fits, Unsupported, "the model has too many classes, columns or weights for one SQL query");
    let states = model.features.encoders.iter().enumerate().filter_map(|(at, encoder)| match encoder {
        Encoder::OneHot(one_hot) => Some(format!("{} AS s{at}", combined_state(one_hot, options.dialect))),
        _ => None,
    });
    steps.push((0..inputs.len()).map(|at| format!("x{at}")).chain(states).collect());
    steps.push(
        (0..classes).map(|class| format!("CAST({} AS DOUBLE PRECISION) AS z{class}", logit(model, class))).collect(),
    );
    let outputs = decide(model, &mut steps);

    let table = options.table.as_deref().unwrap_or("input").split('.').map(identifier).collect::<Vec<_>>().join(".");
    let (mut text, mut source) = (String::new(), format!("{table} AS t"));
    for (step, columns) in steps.iter().enumerate() {
        let kept = keep
            .iter()
            .enumerate()
            .map(|(at, name)| if step == 0 { format!("t.{} AS k{at}", identifier(name)) } else { format!("k{at}") });
        let columns: Vec<String> = kept.chain(columns.iter().cloned()).collect();
        // Without MATERIALIZED each database would work a score out again wherever it is used.
        let opening = if step == 0 { "WITH" } else { "," };
        text += &format!(
            "{opening} linclass_{step} AS MATERIALIZED (\n  SELECT\n    {}\n  FROM {source}\n)",
            columns.join(",\n    ")
        );
        source = format!("linclass_{step}");
    }
    let columns: Vec<String> =
        keep.iter().enumerate().map(|(at, name)| format!("k{at} AS {}", identifier(name))).chain(outputs).collect();
    text += &format!("\nSELECT\n  {}\nFROM {source}\n", columns.join(",\n  "));
    ensure!(!text.contains('\0'), Unsupported, "a name or level holds a NUL character, which SQL cannot express");
    Ok(text)
}

/// A column as a number (NULL if missing), or as the index of its level (NULL if unseen).
fn read(input: &Input, dialect: Option<SqlDialect>) -> Result<String> {
    // Unqualified, SQLite would take a name that it does not know for a string.
    let (column, name) = (format!("t.{}", identifier(&input.name)), quoted(&input.name));
    let text = format!("TRIM(CAST({column} AS TEXT))");
    Ok(match (input.kind, dialect) {
        (Kind::Number, _) => {
            let blanks: Vec<String> = ["", "NaN", "NA", "N/A", "n/a", "?", "-"]
                .into_iter()
                .chain(input.parse_options.strays.iter().chain(&input.parse_options.missing).map(String::as_str))
                .map(string)
                .collect();
            let value =
                format!("CASE WHEN {text} NOT IN ({}) THEN CAST({column} AS DOUBLE PRECISION) END", blanks.join(", "));
            sentinels(input).fold(value, |value, sentinel| format!("NULLIF({value}, {})", number(sentinel)))
        }
        (Kind::Datetime, Some(SqlDialect::Postgresql)) => {
            format!("CAST(EXTRACT(EPOCH FROM {column}) AS DOUBLE PRECISION)")
        }
        (Kind::Datetime, Some(SqlDialect::Sqlite)) => format!("ROUND((JULIANDAY({column}) - 2440587.5) * 86400.0, 3)"),
        (Kind::Datetime, None) => bail!(
            Unsupported,
            "column {name} is a time, which each database reads in its own way; add `dialect=postgresql` or `dialect=sqlite`"
        ),
        (Kind::Boolean | Kind::Category, _) => {
            let state = |level: Option<u32>| level.map_or(input.levels.len(), |level| level as usize).to_string();
            let spellings = level_spellings(input);
            let folds = |(spelling, level): &(&String, &Option<u32>)| {
                level.is_some()
                    && spelling.len() > 1
                    && **spelling == spelling.to_lowercase()
                    && !input.parse_options.case_sensitive
            };
            let in_any_case = case(
                &format!("LOWER({text})"),
                spellings.iter().filter(folds).map(|(spelling, &level)| (string(spelling), state(level))),
                "CAST(NULL AS INTEGER)",
            );
            // What SQLite's LOWER, which knows only ASCII, would not find.
            let needs_listing = |(spelling, level): &(&String, &Option<u32>)| {
                !spelling.is_ascii() || !folds(&(&spelling.to_lowercase(), level))
            };
            case(
                &format!("COALESCE({text}, '')"),
                spellings.iter().filter(needs_listing).map(|(spelling, &level)| (string(spelling), state(level))),
                &in_any_case,
            )
        }
        (Kind::Text | Kind::Vector | Kind::Sparse, _) => {
            bail!(Unsupported, "column {name} is of the type {}, which SQL cannot express exactly", input.kind.name())
        }
    })
}

fn combined_state(one_hot: &OneHot, dialect: Option<SqlDialect>) -> String {
    let state = |factor: &Factor| {
        let x = format!("x{}", factor.input);
        let part = |postgresql: &str, sqlite: &str| match dialect {
            Some(SqlDialect::Postgresql) => {
                format!("CAST(EXTRACT({postgresql} FROM TO_TIMESTAMP({x}) AT TIME ZONE 'UTC') AS INTEGER)")
            }
            _ => format!("CAST(STRFTIME('%{sqlite}', {x}, 'unixepoch') AS INTEGER)"),
        };
        let known = match &factor.aspect {
            Aspect::Level(_) => return x,
            Aspect::Month => format!("{} - 1", part("MONTH", "m")),
            Aspect::Weekday => format!("({} + 6) % 7", part("DOW", "w")),
            Aspect::Hour => part("HOUR", "H"),
            Aspect::Range(edges) => case(
                "",
                edges.iter().enumerate().map(|(range, &edge)| (format!("{x} < {}", number(edge)), range.to_string())),
                &edges.len().to_string(),
            ),
        };
        format!("CASE WHEN {x} IS NULL THEN {} ELSE {known} END", factor.states() - 1)
    };
    let join =
        |before: String, factor: &Factor| format!("CAST({before} AS BIGINT) * {} + {}", factor.states(), state(factor));
    one_hot.factors[1..].iter().fold(state(&one_hot.factors[0]), join)
}

/// A class's logit, calibrated if the model has probabilities.
fn logit(model: &Model, class: usize) -> String {
    let output = if model.outputs() == 1 { (class == model.class_of(0)).then_some(0) } else { Some(class) };
    let score = output.map_or_else(|| "0".to_owned(), |output| score(model, output));
    model.head.calibration.as_ref().map_or(score.clone(), |calibration| {
        format!("{} + {} * ({score})", number(calibration.offsets[class]), number(calibration.scale))
    })
}

fn score(model: &Model, output: usize) -> String {
    let weights = model.weights().index_axis_move(ndarray::Axis(1), output).mapv(f64::from);
    let mut terms = vec![number(weights[weights.len() - 1] - if model.outputs() == 1 { model.head.cut } else { 0.0 })];
    for (at, (encoder, start)) in model.features.spans().enumerate() {
        let (x, weight) = (format!("x{}", encoder.input()), |feature: usize| weights[start + feature]);
        terms.push(match encoder {
            Encoder::Number(own) => format!(
                "{} * (COALESCE({x}, {}) - {})",
                number(weight(0) * own.affine.factor),
                number(own.fill),
                number(own.affine.center)
            ),
            Encoder::Missing(_) => format!("CASE WHEN {x} IS NULL THEN {} ELSE 0 END", number(weight(0))),
            Encoder::OneHot(one_hot) => {
                let of_state = |state| number(one_hot.feature(state).map_or(0.0, |feature| weight(feature as usize)));
                case(
                    &format!("s{at}"),
                    one_hot.states.iter().chain(&one_hot.base).map(|&state| (state.to_string(), of_state(Some(state)))),
                    &of_state(None),
                )
            }
            Encoder::Bins(Bins { knots, .. }) => {
                let between = (1..knots.len()).map(|knot| {
                    let slope = (weight(knot) - weight(knot - 1)) / (knots[knot] - knots[knot - 1]);
                    (
                        format!("{x} < {}", number(knots[knot])),
                        format!(
                            "{} + {} * ({x} - {})",
                            number(weight(knot - 1)),
                            number(slope),
                            number(knots[knot - 1])
                        ),
                    )
                });
                let outside = [
                    (format!("{x} IS NULL"), "0".to_owned()),
                    (format!("{x} < {}", number(knots[0])), number(weight(0))),
                ];
                case("", outside.into_iter().chain(between), &number(weight(knots.len() - 1)))
            }
            Encoder::Vector(_) | Encoder::Text(_) | Encoder::Sparse(_) => unreachable!("their inputs are refused"),
        });
    }
    sum(&terms)
}

/// Adds the steps from logits `z` to probabilities `p` and merits `m`, and returns the query's own columns.
fn decide(model: &Model, steps: &mut Vec<Vec<String>>) -> Vec<String> {
    let (head, classes) = (&model.head, model.classes.len());
    let each = |column: &dyn Fn(usize) -> String| (0..classes).map(column).collect::<Vec<_>>();
    let with = |columns: Vec<String>, more: String| [columns, vec![more]].concat();
    let label = |class: usize| match &model.classes.labels[class] {
        Value::String(text) => string(text),
        other => other.to_string(),
    };
    steps.push(with(each(&|class| format!("z{class}")), format!("{} AS top", largest("z", classes))));
    if !head.has_probabilities() {
        return vec![format!(
            "{} AS label",
            case("top", (0..classes).map(|class| (format!("z{class}"), label(class))), "NULL")
        )];
    }
    // PostgreSQL raises an error where a result would underflow.
    steps.push(each(&|class| {
        format!("CASE WHEN z{class} - top < -600 THEN 0 ELSE EXP(z{class} - top) END AS e{class}")
    }));
    steps.push(with(
        each(&|class| format!("e{class}")),
        format!("{} AS total", sum(&each(&|class| format!("e{class}")))),
    ));
    let merit = |class: usize| match &head.rule {
        Rule::Weighted(weights) => format!("{} * e{class}", number(weights[class])),
        Rule::Costs(costs) => sum(&each(&|actual| format!("{} * e{actual}", number(-costs[class][actual])))),
        Rule::Threshold(_) if head.positive == Some(class) => format!("e{class} / total"),
        Rule::Threshold(threshold) => format!("CAST({} AS DOUBLE PRECISION)", number(threshold.next_down())),
    };
    steps.push(each(&|class| format!("e{class} / total AS p{class}, {} AS m{class}", merit(class))));
    let answer = |class: usize| {
        head.min_confidence
            .map_or(label(class), |least| format!("CASE WHEN p{class} >= {} THEN {} END", number(least), label(class)))
    };
    let chosen = case(&largest("m", classes), (0..classes).map(|class| (format!("m{class}"), answer(class))), "NULL");
    let chances =
        each(&|class| format!("p{class} AS {}", identifier(&format!("probability_{}", model.classes.key(class)))));
    [vec![format!("{chosen} AS label")], chances].concat()
}
