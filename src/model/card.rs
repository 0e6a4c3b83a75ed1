//! What a model says about itself.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::error::Warning;
use crate::features::Interval;
use crate::metrics::{Abstention, Metrics};
use crate::solve::{Fit, LossKind};
use crate::spec::{Metric, Spec};
use crate::table::Kind;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Card {
    /// The labels, sorted.
    pub classes: Vec<Value>,
    /// The columns that a prediction needs.
    pub inputs: Vec<InputInfo>,
    /// The rows that it was fitted on.
    pub rows: usize,
    /// The features that the inputs became.
    pub features: usize,
    /// The job's spec with every choice filled in.
    #[schema(value_type = Spec)]
    pub spec: RecordedSpec,
    pub fit: Fit,
    pub metrics: ModelMetrics,
    /// Every setting that was validated, in the order tried.
    pub search: Vec<Trial>,
    /// Whether predictions have probabilities.
    pub probabilities: bool,
    /// Whether they were calibrated on validation rows.
    pub calibrated: bool,
    pub decision: Option<DecisionReport>,
    /// The most important column comes first.
    pub importance: Vec<Importance>,
    /// They are there only for a small logistic or softmax fit with no penalty and no class weights.
    pub coefficients: Option<Vec<Coefficient>>,
    pub warnings: Vec<Warning>,
}

/// A spec as a model keeps it. It is a record and is never checked again, so only the fields that a model uses are parsed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedSpec {
    pub dataset: Option<String>,
    pub target: String,
    pub model: Option<String>,
    pub weight: Option<String>,
    pub image_shape: Option<Vec<usize>>,
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

impl From<&Spec> for RecordedSpec {
    fn from(spec: &Spec) -> Self {
        serde_json::to_value(spec).and_then(serde_json::from_value).expect("a spec has these fields")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Input)]
pub struct InputInfo {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    /// The levels of a category that has at most 100.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub levels: Option<Vec<String>>,
    /// The number of positions in a vector or sparse column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<usize>,
    /// The mean, which stands in for a missing number or time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imputed: Option<f64>,
    /// Where training's values lay, isolated outliers apart: numbers, seconds since 1970, or the L2 norms of vectors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<Interval>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ModelMetrics {
    pub training: Metrics,
    /// These come from predictions on rows that the predicting fit did not see.
    pub validation: Option<Metrics>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    pub loss: LossKind,
    pub l1_ratio: f64,
    pub strength: f64,
    /// Whether it had more than the plain features: curves, interactions, character n-grams or scales of their own.
    pub extended: bool,
    /// The most interactions that any of its folds had.
    #[serde(default)]
    pub interactions: usize,
    /// If it was made on a sample of the rows, how many that had. Its strength is for that many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<usize>,
    pub metric: Metric,
    /// The metric on the validation rows, and its standard error.
    pub value: f64,
    pub spread: f64,
    pub chosen: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DecisionReport {
    /// The positive class wins from this probability up.
    pub threshold: Option<f64>,
    /// The label is null when its probability is below this.
    pub min_confidence: Option<f64>,
    /// What abstaining did on the validation rows.
    pub abstention: Option<Abstention>,
    /// False if a floor could not be met on the validation rows.
    pub met: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Importance {
    pub column: String,
    /// The standard deviation of the column's part of the score, as a share of that of all columns.
    pub importance: f64,
}

/// With more than two classes, each is measured against the first class.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Coefficient {
    pub class: Value,
    /// A feature, or `(bias)`.
    pub feature: String,
    pub estimate: f64,
    pub standard_error: f64,
    pub z: f64,
    pub p_value: f64,
    /// The 95% interval.
    pub confidence_interval: [f64; 2],
    /// Null if it overflows.
    pub odds_ratio: Option<f64>,
}
