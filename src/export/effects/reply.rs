//! The effects as they are sent.

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

/// `base`, and one `effect` from each item, add up to a row's score.
#[derive(Serialize, ToSchema)]
pub struct Effects {
    /// The class whose score this is. Under the default loss with two classes, a score is its log-odds.
    pub class: Value,
    /// The score of a typical row, which is the mean score of the training rows.
    pub base: f64,
    /// The class's probability for that row. It is null if the model has no probabilities.
    pub probability: Option<f64>,
    /// The rows that the model was fitted on.
    pub rows: usize,
    /// The most important comes first.
    pub items: Vec<Item>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Effect)]
pub struct Item {
    /// Such as `tenure`, `seen:hour`, `shipped − ordered` or `tenure × plan`.
    pub name: String,
    pub columns: Vec<String>,
    /// The standard deviation of its part of the score, as a share of that of all effects.
    pub importance: f64,
    #[serde(flatten)]
    pub shape: Shape,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schema(as = EffectShape)]
pub enum Shape {
    /// A number, a time, or the span between two times in seconds. The effect is straight between the points.
    Curve {
        points: Vec<Point>,
        /// Its change for one unit beyond the first and the last point. It is 0 if the model clips.
        slope_outside: f64,
        /// Values that count as missing, such as −999.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        sentinels: Vec<f64>,
        missing: Outcome,
    },
    /// A category, or the month, weekday or hour of a time.
    Levels {
        levels: Vec<Level>,
        missing: Outcome,
        /// For a level that is not listed.
        other: Outcome,
    },
    /// An interaction. A cell's `probability` also counts what its columns do on their own there.
    Table {
        axes: Vec<Axis>,
        cells: Vec<Cell>,
        /// For a row that is in no listed cell.
        other: Outcome,
    },
    /// A text, a vector or a sparse column. Its effect is what its features' weights add up to, less `mean`.
    Weights { mean: f64 },
}

#[derive(Serialize, ToSchema)]
#[schema(as = EffectOutcome)]
pub struct Outcome {
    /// What is added to the score.
    pub effect: f64,
    /// The class's probability for a row that is otherwise typical.
    pub probability: Option<f64>,
    /// The training rows here; for a point, from it up to the next. It is null for a model from before version 0.4.
    pub rows: Option<u64>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = EffectPoint)]
pub struct Point {
    /// For a time, the seconds since 1970.
    pub value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize, ToSchema)]
#[schema(as = EffectLevel)]
pub struct Level {
    pub level: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize, ToSchema)]
#[schema(as = EffectAxis)]
pub struct Axis {
    pub column: String,
    /// Null stands for a missing value.
    pub values: Vec<Option<AxisValue>>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[schema(as = EffectAxisValue)]
pub enum AxisValue {
    Level(String),
    /// The numbers from `from` up to, but not including, `below`. A null end is open.
    Range {
        from: Option<f64>,
        below: Option<f64>,
    },
}

#[derive(Serialize, ToSchema)]
#[schema(as = EffectCell)]
pub struct Cell {
    /// Its index among the values of each axis.
    pub at: Vec<usize>,
    #[serde(flatten)]
    pub outcome: Outcome,
}
