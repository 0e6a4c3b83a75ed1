//! The parts of a spec that can be written in more than one way.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

/// One value, or a list of them.
#[derive(Clone, Debug)]
pub struct Choices<T>(pub Vec<T>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Choices<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let values = match Value::deserialize(json)? {
            Value::Array(values) if !(1..=100).contains(&values.len()) => {
                return Err(Error::custom("a list must have 1 to 100 values"));
            }
            Value::Array(values) => values,
            value => vec![value],
        };
        values.into_iter().map(T::deserialize).collect::<Result<_, _>>().map(Self).map_err(Error::custom)
    }
}

impl<T: Serialize> Serialize for Choices<T> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        if let [only] = &self.0[..] { only.serialize(json) } else { self.0.serialize(json) }
    }
}

/// `"auto"`, or a value.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Auto<T> {
    Auto,
    #[serde(untagged)]
    Given(T),
}

impl<T> Auto<T> {
    pub fn given(&self) -> Option<&T> {
        if let Self::Given(value) = self { Some(value) } else { None }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Auto<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        match Value::deserialize(json)? {
            word if word == "auto" => Ok(Self::Auto),
            value => {
                T::deserialize(value).map(Self::Given).map_err(|error| Error::custom(format!("{error} (or \"auto\")")))
            }
        }
    }
}

/// All suitable columns or none, or those that are listed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false or a list of columns")]
pub enum WhichColumns {
    All(bool),
    Listed(Vec<String>),
}

/// The one way in which the positive class's probability may move as a number grows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", try_from = "Value")]
pub enum Monotone {
    Increasing,
    Decreasing,
}

/// Other tools spell a direction as 1 or −1, so the message must name the words whatever was given.
impl TryFrom<Value> for Monotone {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value.as_str() {
            Some("increasing") => Ok(Self::Increasing),
            Some("decreasing") => Ok(Self::Decreasing),
            _ => Err("expected `increasing` or `decreasing`"),
        }
    }
}

/// How much room one column or one interaction has. Its features are multiplied by these scales, so twice the scale
/// means a quarter of the L2 penalty.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TermScales {
    /// One column, or the two or three of an interaction. There a time is `name:month`, `name:weekday` or `name:hour`.
    pub columns: Vec<String>,
    /// For the column's plain features, or for the interaction's table. By default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<f64>,
    /// For a number's smooth curve. By default it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub curve: Option<f64>,
    /// For what single values of a number add to its curve. By default they add nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spikes: Option<f64>,
}

/// Something that a time can become.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TimeFeature {
    /// The time itself, as a number.
    Trend,
    Month,
    Weekday,
    Hour,
    /// How long it is after the time in this other column.
    Since(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", expecting = "expected \"balanced\" or an object of labels and their weights")]
pub enum ClassWeight {
    Balanced,
    #[serde(untagged)]
    Given(BTreeMap<String, f64>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Solver)]
pub enum SolverKind {
    #[default]
    Auto,
    Online,
    Gd,
    Sgd,
}

impl SolverKind {
    /// Whether it is plain gradient descent, in batches or not, whose steps depend on how the features are scaled.
    pub fn is_first_order(self) -> bool {
        matches!(self, Self::Gd | Self::Sgd)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    #[default]
    LogLoss,
    #[serde(alias = "brier_score")]
    Brier,
    Accuracy,
    BalancedAccuracy,
    RocAuc,
    AveragePrecision,
    F1,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ValidationMethod {
    /// Cross-validation on small data, and a holdout on large.
    #[default]
    Auto,
    Cv,
    Holdout,
    Time,
    Dataset,
    None,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Validation {
    pub method: Option<ValidationMethod>,
    /// For `cv`. By default 5.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folds: Option<usize>,
    /// For `cv` and `holdout`: rows with the same value in this column stay together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// For `holdout` and `time`: the share of rows that is held out. By default 0.2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fraction: Option<f64>,
    /// For `time`: the rows with the largest values in this column are held out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// For `dataset`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

impl Validation {
    /// Without a method, the other fields imply one.
    pub fn method(&self) -> ValidationMethod {
        match self.method.unwrap_or_default() {
            ValidationMethod::Auto if self.id.is_some() => ValidationMethod::Dataset,
            ValidationMethod::Auto if self.column.is_some() => ValidationMethod::Time,
            ValidationMethod::Auto if self.folds.is_some() => ValidationMethod::Cv,
            ValidationMethod::Auto if self.fraction.is_some() => ValidationMethod::Holdout,
            method => method,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    F1,
    Accuracy,
    BalancedAccuracy,
}

/// `{"false_positive": 1, "false_negative": 5}`, or `{actual: {predicted: cost}}`, where an error that is left out costs 1.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected `false_positive` and `false_negative`, or {actual: {predicted: cost}}"
)]
pub enum Costs {
    Errors { false_positive: f64, false_negative: f64 },
    Matrix(BTreeMap<String, BTreeMap<String, f64>>),
}

/// How probabilities become a label: at most one rule, and `abstain` with or without it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// The positive class wins from this probability up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maximize: Option<Goal>,
    /// The most recall that keeps this precision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_precision: Option<f64>,
    /// The most precision that keeps this recall.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_recall: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub costs: Option<Costs>,
    /// The share of answers that must be right. Rows too unsure for that get a null label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abstain: Option<f64>,
}

impl Decision {
    /// The names of the rules that are set.
    pub fn rules(&self) -> Vec<&'static str> {
        let set = [
            ("threshold", self.threshold.is_some()),
            ("maximize", self.maximize.is_some()),
            ("min_precision", self.min_precision.is_some()),
            ("min_recall", self.min_recall.is_some()),
            ("costs", self.costs.is_some()),
        ];
        set.into_iter().filter(|&(_, is_set)| is_set).map(|(name, _)| name).collect()
    }

    pub fn needs_validation(&self) -> bool {
        self.maximize.is_some() || self.min_precision.or(self.min_recall).or(self.abstain).is_some()
    }

    /// Whether it means something only for two classes, one of which is the positive one.
    pub fn speaks_of_positive(&self) -> bool {
        !self.rules().is_empty() && !matches!(self.costs, Some(Costs::Matrix(_)))
    }
}
