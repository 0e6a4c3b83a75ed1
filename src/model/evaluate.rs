//! Judges models on labelled rows.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::log::partly_logged_warning;
use super::overlap::Overlap;
use super::row::WeightColumn;
use super::segments::{Segment, Segmenter};
use super::{Model, PredictOptions, Rows, Scored, spell};
use crate::error::{Code, Result, Warning, ensure, listed, quoted};
use crate::features::Input;
use crate::memory;
use crate::metrics::{Headline, Metrics, Outcomes, RowOutcome, estimate};
use crate::table::{Kind, ParseOptions, is_placeholder, number};

/// The normal quantile for a 95% interval.
pub const Z_95: f64 = 1.959_963_984_540_054;

/// Training and scoring sum in different orders, so their log losses on the same rows agree only this closely.
const SAME_LOG_LOSS: f64 = 2e-6;

/// Says which columns hold the true labels and the weights. By default they are those that training used.
#[derive(Clone, Default)]
pub struct EvaluateOptions {
    pub target: Option<String>,
    pub weight: Option<String>,
    pub absent_is_missing: bool,
    /// A column whose values each get figures of their own.
    pub by: Option<String>,
}

impl EvaluateOptions {
    fn target<'a>(&'a self, model: &'a Model) -> &'a String {
        self.target.as_ref().unwrap_or(&model.card.spec.target)
    }

    fn weight<'a>(&'a self, model: &'a Model) -> Option<&'a String> {
        self.weight.as_ref().or(model.card.spec.weight.as_ref())
    }

    /// The columns that a file's header is recognised by.
    pub fn names(&self, model: &Model) -> Vec<String> {
        let own = [self.target(model)].into_iter().chain(self.weight(model)).chain(&self.by).cloned();
        model.input_names().into_iter().chain(own).collect()
    }

    /// A weight is spelt as the training file's was, or else as the model's other numbers were.
    fn weight_column(&self, model: &Model) -> Option<WeightColumn> {
        let name = self.weight(model)?;
        let of_numbers = || {
            let number = model.features.inputs.iter().find(|input| input.kind == Kind::Number);
            ParseOptions {
                decimal: number.map(|input| input.parse_options.decimal).unwrap_or_default(),
                ..Default::default()
            }
        };
        let input = Input::new(name, Kind::Number, model.weight_options.clone().unwrap_or_else(of_numbers));
        Some(WeightColumn { input, is_optional: self.weight.is_none() })
    }
}

/// Checks a row's weight, for training and evaluation alike. The range keeps sums of weights within `f32`.
pub fn checked_weight(weight: f64) -> Option<f32> {
    (weight == 0.0 || (1e-15..=1e15).contains(&weight)).then_some(weight as f32)
}

pub struct Evaluation {
    outcomes: Outcomes,
    pub segments: Option<Vec<Segment>>,
    pub warnings: Vec<Warning>,
}

/// What one chunk of rows adds to an evaluation.
struct JudgedChunk {
    outcomes: Outcomes,
    /// The label of each row that was left out. It is empty if the row has none.
    left_out: Vec<String>,
    fingerprints: Vec<u64>,
    /// Each judged row's cell in the column to segment by.
    segment_cells: Vec<Json>,
}

impl Evaluation {
    pub fn new(model: &Model, rows: Rows, options: &EvaluateOptions) -> Result<Self> {
        let input_named = |name: &String| Some(&model.features.inputs[model.keys.get_loosely(name)?].name);
        let by = options.by.as_ref().map(|name| input_named(name).unwrap_or(name));
        let predict_options = PredictOptions {
            absent_is_missing: options.absent_is_missing,
            keep: [options.target(model)].into_iter().chain(by).cloned().collect(),
            explain: 0,
        };
        let outcome_bytes = size_of::<RowOutcome>() + size_of::<f32>() * model.outputs();
        let mut scorer = model.predict(rows, &predict_options).with_output_bytes(outcome_bytes);
        scorer.row_scorer.weight = options.weight_column(model);
        scorer.row_scorer.wants_fingerprints = !model.training_sample.0.is_empty();

        let mut outcomes = model.head.outcomes::<f64>(&[], 0, |_| (0, 0.0));
        if let Rows::Table(table) = rows {
            outcomes.make_room(table.rows());
        }
        let mut left_out = BTreeMap::<String, usize>::new();
        let mut overlap = Overlap::new(&model.training_sample);
        let mut segmenter = by.map(|name| Segmenter::new(model, name));
        let mut warnings = scorer.run(
            |scored| judge(model, options, scored),
            |chunk| {
                outcomes.append(chunk.outcomes);
                chunk.left_out.into_iter().for_each(|label| *left_out.entry(label).or_default() += 1);
                overlap.observe(&chunk.fingerprints);
                if let Some(segmenter) = &mut segmenter {
                    chunk.segment_cells.into_iter().try_for_each(|cell| segmenter.push(cell))?;
                }
                Ok(())
            },
        )?;

        let target = quoted(options.target(model));
        if let Some(rows) = left_out.remove("") {
            warnings.push(Warning::new("rows_left_out", format!("{rows} rows have no {target} and are left out")));
        }
        if !left_out.is_empty() {
            let found = format!(
                "{} rows have labels that the model never saw: {}; it knows {}",
                left_out.values().sum::<usize>(),
                listed(left_out.keys()),
                listed(model.classes.keys.names())
            );
            ensure!(!outcomes.rows.is_empty(), InvalidTarget, "{found}");
            warnings.push(Warning::new("unknown_labels", format!("{found}. The figures leave those rows out")));
        }
        ensure!(!outcomes.rows.is_empty(), InvalidTarget, "no row has a {target} and a weight above zero");
        warnings.extend(training_rows_warning(model, &outcomes, &overlap));
        if let Rows::Table(table) = rows {
            warnings.extend(partly_logged_warning(
                table.columns.iter().filter(|column| model.keys.get(&column.name).is_some()),
            ));
        }
        let segments = segmenter.map(|segmenter| segmenter.finish(&outcomes, &mut warnings));
        Ok(Self { outcomes, segments, warnings })
    }

    pub fn metrics(&self, model: &Model) -> Metrics {
        Metrics::new(&self.outcomes, &model.classes.labels)
    }

    /// How this differs from another model's evaluation on the same rows.
    pub fn against(&self, reference: &Self) -> Result<Difference> {
        let truth = |row: &RowOutcome| (row.actual, row.weight);
        let has_same_rows = self.outcomes.rows.iter().map(truth).eq(reference.outcomes.rows.iter().map(truth));
        let is_fair = self.outcomes.positive == reference.outcomes.positive && has_same_rows;
        ensure!(
            is_fair,
            InvalidSpec,
            "`models` must have the same target, classes, positive class and weights to be compared"
        );
        let mut intervals = Vec::new();
        let value = Headline::from_fn(|metric| {
            let both = estimate(&self.outcomes, metric).zip(estimate(&reference.outcomes, metric));
            let difference = both.map(|(own, other)| own.minus(&other));
            intervals
                .push(difference.as_ref().map(|difference| (difference.value, Z_95 * difference.standard_error())));
            difference.map(|difference| difference.value)
        });
        let [low, high] = [-1.0, 1.0].map(|side| {
            let mut intervals = intervals.iter();
            Headline::from_fn(|_| intervals.next()?.map(|(middle, half_width)| middle + side * half_width))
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

fn judge(model: &Model, options: &EvaluateOptions, mut scored: Scored) -> Result<JudgedChunk> {
    let invalid = |weight: f64| {
        let column = quoted(options.weight(model).map_or("", String::as_str));
        let weight = quoted(&number::spell(weight));
        Code::InvalidColumn
            .because(format!("column {column}: the weight {weight} is not 0 or a number from 1e-15 to 1e15"))
    };
    let mut truths = memory::with_capacity(scored.rows);
    let mut scores = memory::with_capacity(scored.scores.len());
    let mut left_out = Vec::new();
    let mut segment_cells = memory::with_capacity(scored.kept.len() - scored.rows);
    let kept = scored.kept.chunks_exact_mut(1 + usize::from(options.by.is_some()));
    for (row, (kept, row_scores)) in kept.zip(scored.scores.chunks_exact(model.outputs())).enumerate() {
        let label = &kept[0];
        let weight = scored.weights.get(row).copied().flatten().unwrap_or(1.0);
        let weight = checked_weight(weight).ok_or_else(|| invalid(weight))?;
        match model.classes.find(label) {
            Some(_) if weight == 0.0 => {}
            Some(class) => {
                truths.push((class as u32, weight));
                scores.extend_from_slice(row_scores);
                segment_cells.extend(kept[1..].iter_mut().map(Json::take));
            }
            None => {
                let label = spell(label).trim().to_owned();
                left_out.push(if is_placeholder(&label) { String::new() } else { label });
            }
        }
    }
    let outcomes = model.head.outcomes(&scores, truths.len(), |row| truths[row]);
    Ok(JudgedChunk { outcomes, left_out, fingerprints: scored.fingerprints, segment_cells })
}

/// Training rows are known by their fingerprints. Where the model has none, the whole training set is still known by
/// giving the very figures that it gave in training.
fn training_rows_warning(model: &Model, outcomes: &Outcomes, overlap: &Overlap) -> Option<Warning> {
    let training = &model.card.metrics.training;
    let repeats_training = || {
        let log_loss = outcomes.mean(|row| row.log_loss.into());
        training.rows == outcomes.rows.len()
            && training.headline.log_loss.is_some_and(|trained| (trained - log_loss).abs() < SAME_LOG_LOSS)
    };
    let share = if repeats_training() { 1.0 } else { overlap.notable_share(model.card.rows)? };
    let which =
        if share > 0.9 { "these rows".to_owned() } else { format!("about {:.0}% of these rows", 100.0 * share) };
    Some(Warning::new("trained_on_this", format!("the model was fitted on {which}, so its figures flatter it")))
}
