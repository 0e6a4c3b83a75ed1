//! Judges models on labelled rows.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{Model, PredictOptions, Rows, Scored, spell};
use crate::error::{Code, Result, Warning, ensure, listed, quoted};
use crate::memory::MemoryBudget;
use crate::metrics::{Headline, Metrics, Outcomes, estimate};
use crate::table::{Cell, ParseOptions, is_placeholder};

/// The normal quantile for 95%.
pub const Z_95: f64 = 1.959_963_984_540_054;

/// The bytes that a row, and its odds for one class, come to while metrics are worked out.
const OUTCOME: usize = 150;
const STRENGTH: usize = 12;

/// Where the truth is. By default, in the columns that training used.
#[derive(Clone, Default)]
pub struct EvaluateOptions {
    pub target: Option<String>,
    pub weight: Option<String>,
    pub absent_is_missing: bool,
    pub budget: MemoryBudget,
}

impl EvaluateOptions {
    fn wish(&self, model: &Model) -> PredictOptions {
        let spec = &model.card.spec;
        let keep: Vec<String> =
            [self.target.as_ref().or(Some(&spec.target)), self.weight.as_ref().or(spec.weight.as_ref())]
                .into_iter()
                .flatten()
                .cloned()
                .collect();
        let optional = usize::from(keep.len() == 2 && self.weight.is_none());
        PredictOptions {
            absent_is_missing: self.absent_is_missing,
            keep,
            optional,
            explain: 0,
            budget: self.budget.clone(),
        }
    }

    /// The columns that a file's header is recognised by.
    pub fn names(&self, model: &Model) -> Vec<String> {
        [model.input_names(), self.wish(model).keep].concat()
    }
}

pub struct Evaluation {
    outcomes: Outcomes,
    pub warnings: Vec<Warning>,
}

impl Evaluation {
    pub fn new(model: &Model, rows: Rows, truth: &EvaluateOptions) -> Result<Self> {
        let wish = truth.wish(model);
        let mut outcomes = model.head.outcomes::<f64>(&[], 0, |_| (0, 0.0));
        let mut left_out = BTreeMap::<String, usize>::new();
        let warnings = model.predict(rows, &wish).with_output_bytes(2 * STRENGTH * model.outputs()).run(
            |scored| judge(model, &wish, scored),
            |(more, unknown)| {
                truth.budget.reserve((more.rows.len() * OUTCOME + more.strengths.len() * STRENGTH) as u64)?;
                outcomes.append(more);
                unknown.into_iter().for_each(|label| *left_out.entry(label).or_default() += 1);
                Ok(())
            },
        )?;
        let mut warnings = warnings.list(model);
        let (target, unlabelled) = (quoted(&wish.keep[0]), left_out.remove(""));
        warnings.extend(
            unlabelled
                .map(|rows| Warning::new("rows_left_out", format!("{rows} rows have no {target} and are left out"))),
        );
        if !left_out.is_empty() {
            let (rows, known) = (left_out.values().sum::<usize>(), listed(model.classes.keys.names()));
            let found = format!(
                "{rows} rows have labels that the model never saw: {}; it knows {known}",
                listed(left_out.keys())
            );
            ensure!(!outcomes.rows.is_empty(), InvalidTarget, "{found}");
            warnings.push(Warning::new("unknown_labels", format!("{found}. The figures leave those rows out")));
        }
        ensure!(!outcomes.rows.is_empty(), InvalidTarget, "no row has a {target} and a weight above zero");
        Ok(Self { outcomes, warnings })
    }

    pub fn metrics(&self, model: &Model) -> Metrics {
        Metrics::new(&self.outcomes, &model.classes.labels)
    }

    /// How this differs from another model's evaluation on the same rows.
    pub fn against(&self, reference: &Self) -> Result<Difference> {
        let truths =
            |evaluation: &Self| evaluation.outcomes.rows.iter().map(|row| (row.truth, row.weight)).collect::<Vec<_>>();
        let is_fair = self.outcomes.positive == reference.outcomes.positive && truths(self) == truths(reference);
        ensure!(
            is_fair,
            InvalidSpec,
            "`models` must have the same target, classes, positive class and weights to be compared"
        );
        let mut differences = Vec::new();
        let value = Headline::from_fn(|metric| {
            let difference = estimate(&self.outcomes, metric)
                .zip(estimate(&reference.outcomes, metric))
                .map(|(own, other)| own.minus(&other));
            differences.push(difference.map(|difference| (difference.value, Z_95 * difference.standard_error())));
            differences[differences.len() - 1].map(|(value, _)| value)
        });
        let [low, high] = [-1.0, 1.0].map(|side| {
            let mut differences = differences.iter();
            Headline::from_fn(|_| differences.next()?.map(|(value, reach)| value + side * reach))
        });
        Ok(Difference { value, low, high })
    }
}

/// A model's figures minus the reference's, with a 95% interval that allows for both being judged on the same rows.
#[derive(Serialize, ToSchema)]
pub struct Difference {
    pub value: Headline,
    pub low: Headline,
    pub high: Headline,
}

/// Also returns the label of each row that is left out for it, which is empty if the row has none.
fn judge(model: &Model, wish: &PredictOptions, scored: Scored) -> Result<(Outcomes, Vec<String>)> {
    let (mut truths, mut scores, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
    for (kept, row_scores) in scored.kept.chunks_exact(wish.keep.len()).zip(scored.scores.chunks_exact(model.outputs()))
    {
        let weight = kept
            .get(1)
            .filter(|weight| !weight.is_null())
            .map_or(Ok(1.0), |weight| read_weight(weight, &wish.keep[1]))?;
        match model.classes.find(&kept[0]) {
            Some(_) if weight == 0.0 => {}
            Some(class) => {
                truths.push((class as u32, weight));
                scores.extend_from_slice(row_scores);
            }
            None => left_out.push(
                Some(spell(&kept[0]).trim().to_owned()).filter(|label| !is_placeholder(label)).unwrap_or_default(),
            ),
        }
    }
    Ok((model.head.outcomes(&scores, truths.len(), |row| truths[row]), left_out))
}

fn read_weight(cell: &Value, column: &str) -> Result<f32> {
    let weight = cell
        .as_f64()
        .or_else(|| ParseOptions::default().number(Cell::Text(cell.as_str()?)))
        .filter(|weight| (0.0..1e30).contains(weight));
    let invalid = || {
        Code::InvalidColumn.because(format!(
            "column {}: the weight {} is not a number from 0 up",
            quoted(column),
            quoted(&spell(cell))
        ))
    };
    weight.map(|weight| weight as f32).ok_or_else(invalid)
}
