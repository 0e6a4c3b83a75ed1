//! Predictions as JSON, JSON Lines, CSV or an Arrow stream.

mod json;
mod tabular;

use std::collections::BTreeMap;
use std::io::Write;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

pub use self::json::JsonLabels;
use crate::error::{Result, Warning};
use crate::model::{Explanation, Model, PredictOptions, Scorer, Verdict};

/// No number is spelt in more bytes than this, with its separator.
const NUMBER_BYTES: usize = 25;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "server", derive(clap::ValueEnum))]
pub enum OutputFormat {
    #[default]
    Json,
    Jsonl,
    Csv,
    Arrow,
}

#[derive(Clone, Default)]
pub struct PredictRequest {
    pub options: PredictOptions,
    pub format: OutputFormat,
    /// If it is set, only this many of the most probable classes are listed, in that order.
    pub top_k: Option<usize>,
    /// Whether to add the scores and the distance.
    pub scores: bool,
}

/// The JSON reply. It is written straight from the scores, so this type only describes it.
#[derive(Serialize, ToSchema)]
#[schema(as = Predictions)]
pub struct PredictionsReply {
    /// The version that answered.
    pub model: String,
    pub predictions: Vec<Prediction>,
    pub warnings: Vec<Warning>,
}

/// Kept columns come first, under their own names. One that has the name of a field here gets `input_` before it.
#[derive(Serialize, ToSchema)]
pub struct Prediction {
    /// Null when the model abstains.
    pub label: Value,
    /// Left out if the model has none.
    pub probabilities: Option<BTreeMap<String, f64>>,
    /// The positive class's, or one a class.
    pub scores: Option<BTreeMap<String, f64>>,
    pub distance: Option<f64>,
    #[serde(flatten)]
    pub explanation: Option<Explanation>,
}

pub struct PredictionWriter<'a> {
    pub model: &'a Model,
    pub json_labels: &'a JsonLabels,
    pub request: &'a PredictRequest,
}

impl PredictionWriter<'_> {
    /// Runs `scorer` into `out`. It must have the request's options. `reference` names the model in a JSON reply.
    pub fn write(&self, reference: &str, scorer: Scorer, out: &mut impl Write) -> Result<Vec<Warning>> {
        let scorer = scorer.with_output_bytes(self.row_bytes());
        match self.request.format {
            OutputFormat::Json | OutputFormat::Jsonl => json::write(self, reference, scorer, out),
            OutputFormat::Csv => tabular::write_csv(self, scorer, out),
            OutputFormat::Arrow => tabular::write_arrow(self, scorer, out),
        }
    }

    /// The most that a row's label, probabilities and scores take as text.
    fn row_bytes(&self) -> usize {
        let PredictRequest { top_k, scores, .. } = self.request;
        let classes = self.model.classes.len();
        let listed = classes.min(top_k.unwrap_or(classes)) * (1 + usize::from(*scores));
        (2 + listed) * (self.json_labels.longest + NUMBER_BYTES)
    }

    /// Leaves the row's probabilities in `probabilities`, and in `shown` the classes to list.
    #[inline(always)]
    fn decide(&self, scores: &[f64], probabilities: &mut [f64], shown: &mut Vec<usize>) -> Verdict {
        let verdict = self.model.head.decide(scores.iter().copied(), probabilities);
        shown.clear();
        shown.extend(0..probabilities.len());
        if let Some(count) = self.request.top_k {
            let order = |a: &usize, b: &usize| probabilities[*b].total_cmp(&probabilities[*a]).then(a.cmp(b));
            if count < shown.len() {
                shown.select_nth_unstable_by(count, order);
                shown.truncate(count);
            }
            shown.sort_unstable_by(order);
        }
        verdict
    }

    fn kept_names(&self) -> Vec<String> {
        const FIELD_NAMES: [&str; 8] =
            ["label", "probabilities", "scores", "distance", "score", "base", "contributions", "remainder"];
        self.request
            .options
            .keep
            .iter()
            .map(|name| if FIELD_NAMES.contains(&name.as_str()) { format!("input_{name}") } else { name.clone() })
            .collect()
    }
}
