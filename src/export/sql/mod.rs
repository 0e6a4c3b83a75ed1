//! A model as one SQL query that PostgreSQL and SQLite both run: `label`, and a `probability_` column a class.

mod cells;
mod syntax;

use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;

pub use self::cells::SqlDialect;
use self::syntax::{append, case, concat, identifier, join, largest, number, string, sum};
use crate::error::{Result, ensure};
use crate::features::{Aspect, Bins, Encoder, Factor, Number, OneHot};
use crate::model::{Model, Rule};

/// Both databases limit the columns of a query, and SQLite the parts of a union.
const MAX_CLASSES: usize = 400;
const MAX_COLUMNS: usize = 1500;
const MAX_WEIGHTS: usize = 2_000_000;

#[derive(Default, PartialEq, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Options {
    /// For SQL, the database. It is needed only if the model reads a time.
    #[param(inline)]
    pub dialect: Option<SqlDialect>,
    /// For SQL, the table or view to read. By default `input`.
    pub table: Option<String>,
    /// For SQL, columns to pass through, separated by commas.
    pub keep: Option<String>,
}

/// The query is a chain of steps. Their columns are the cells `x`, the states of one-hot encoders `s`, and then each
/// class's logit `z`, exponential `e`, probability `p` and merit `m`. The kept columns `k` pass through them all.
pub fn query(model: &Model, options: &Options) -> Result<String> {
    let inputs = &model.features.inputs;
    let classes = model.classes.len();
    let keep: Vec<&str> = options.keep.iter().flat_map(|names| names.split(',')).collect();
    let cells: Vec<_> = inputs.iter().map(|input| cells::read(input, options.dialect)).collect::<Result<_>>()?;
    let fits =
        classes <= MAX_CLASSES && 2 * inputs.len() + keep.len() <= MAX_COLUMNS && model.weights().len() <= MAX_WEIGHTS;
    ensure!(fits, Unsupported, "the model has too many classes, columns or weights for one SQL query");

    // A row with a cell that SQL cannot parse gets NULL for an answer, where the service would parse it or refuse it.
    let unreadable = cells.iter().filter_map(|cell| Some((cell.is_unreadable.clone()?, "NULL".to_owned())));
    let readable = format!("{} AS readable", case("", unreadable, "1"));
    let values = cells.iter().enumerate().map(|(input, cell)| concat(&[&cell.value, &format!(" AS x{input}")]));
    let states = model.features.encoders.iter().enumerate().filter_map(|(index, encoder)| match encoder {
        Encoder::OneHot(one_hot) => Some(format!("{} AS s{index}", combined_state(one_hot, options.dialect))),
        _ => None,
    });
    let logits = (0..classes).map(|class| {
        concat(&["readable * CAST(", &logit(model, class), &format!(" AS DOUBLE PRECISION) AS z{class}")])
    });
    let mut steps: Vec<Vec<String>> = vec![
        values.chain([readable]).collect(),
        (0..inputs.len()).map(|input| format!("x{input}")).chain(states).chain(["readable".to_owned()]).collect(),
        logits.collect(),
    ];
    let outputs = decide(model, &mut steps);

    let table = options.table.as_deref().unwrap_or("input").split('.').map(identifier).collect::<Vec<_>>().join(".");
    let mut text = String::new();
    let mut source = format!("{table} AS t");
    for (step, columns) in steps.into_iter().enumerate() {
        let kept = keep
            .iter()
            .enumerate()
            .map(|(at, name)| if step == 0 { format!("t.{} AS k{at}", identifier(name)) } else { format!("k{at}") });
        let columns: Vec<String> = kept.chain(columns).collect();
        // Without MATERIALIZED each database would work a score out again wherever it is used.
        let opening = if step == 0 { "WITH" } else { "," };
        let head = format!("{opening} linclass_{step} AS MATERIALIZED (\n  SELECT\n    ");
        append(&mut text, &[&head, &join(&columns, ",\n    "), &format!("\n  FROM {source}\n)")]);
        source = format!("linclass_{step}");
    }
    let columns: Vec<String> =
        keep.iter().enumerate().map(|(at, name)| format!("k{at} AS {}", identifier(name))).chain(outputs).collect();
    append(&mut text, &[&format!("\nSELECT\n  {}\nFROM {source}\n", columns.join(",\n  "))]);
    ensure!(!text.contains('\0'), Unsupported, "a name or level holds a NUL character, which SQL cannot express");
    Ok(text)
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
    let combine =
        |before: String, factor: &Factor| format!("CAST({before} AS BIGINT) * {} + {}", factor.states(), state(factor));
    one_hot.factors[1..].iter().fold(state(&one_hot.factors[0]), combine)
}

/// A class's logit, calibrated if the model has probabilities.
fn logit(model: &Model, class: usize) -> String {
    let output = if model.outputs() == 1 { (class == model.class_of(0)).then_some(0) } else { Some(class) };
    let score = output.map_or_else(|| "0".to_owned(), |output| score(model, output));
    let Some(calibration) = &model.head.calibration else { return score };
    concat(&[&number(calibration.offsets[class]), " + ", &number(calibration.scale), " * (", &score, ")"])
}

fn score(model: &Model, output: usize) -> String {
    let weights = model.weights().index_axis_move(ndarray::Axis(1), output).mapv(f64::from);
    let mut terms = vec![number(weights[weights.len() - 1] - if model.outputs() == 1 { model.head.cut } else { 0.0 })];
    for (at, (encoder, start)) in model.features.spans().enumerate() {
        let x = format!("x{}", encoder.input());
        let weight = |feature: usize| weights[start + feature];
        terms.push(match encoder {
            Encoder::Number(own) => format!(
                "{} * ({} - {})",
                number(weight(0) * own.affine.factor),
                clipped(own),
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

/// A number encoder's value before it is centred and scaled.
fn clipped(encoder: &Number) -> String {
    let since = encoder.since.map_or_else(String::new, |start| format!(" - x{start}"));
    let value = format!("COALESCE(x{}{since}, {})", encoder.input, number(encoder.fill));
    let ends = encoder.bounds.into_iter().flat_map(|bounds| [('<', bounds.low), ('>', bounds.high)]);
    case("", ends.map(|(side, end)| (format!("{value} {side} {}", number(end)), number(end))), &value)
}

/// Adds the steps from logits `z` to probabilities `p` and merits `m`, and returns the query's own columns.
fn decide(model: &Model, steps: &mut Vec<Vec<String>>) -> Vec<String> {
    let head = &model.head;
    let classes = model.classes.len();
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
        // Adding no part of the total makes it a double, and NULL for a row that has no answer.
        Rule::Threshold(threshold) => format!("0 * total + {}", number(threshold.next_down())),
    };
    steps.push(each(&|class| format!("e{class} / total AS p{class}, {} AS m{class}", merit(class))));
    let answer = |class: usize| {
        head.min_confidence
            .map_or(label(class), |least| format!("CASE WHEN p{class} >= {} THEN {} END", number(least), label(class)))
    };
    let chosen = case(&largest("m", classes), (0..classes).map(|class| (format!("m{class}"), answer(class))), "NULL");
    let probabilities =
        each(&|class| format!("p{class} AS {}", identifier(&format!("probability_{}", model.classes.key(class)))));
    [vec![format!("{chosen} AS label")], probabilities].concat()
}
