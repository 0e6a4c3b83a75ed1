//! What a job is asked to do, as users write it.

mod check;
mod choices;
mod forms;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

pub use self::check::check_name;
pub use self::choices::{
    Auto, Choices, ClassWeight, Costs, Decision, Goal, Metric, Monotone, SolverKind, TermScales, TimeFeature,
    Validation, ValidationMethod, WhichColumns,
};
use crate::error::{Code, Result, suggestion};
use crate::solve::LossKind;
use crate::table::Kind;

/// Only `target` is required, and `dataset` unless the file comes with the spec.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// A dataset's id.
    pub dataset: Option<String>,
    /// The column to predict.
    pub target: String,
    /// The name to store the model under. Made up if not given.
    pub model: Option<String>,
    /// The columns to use. By default all but ids and constants.
    pub features: Option<Vec<String>>,
    pub exclude: Option<Vec<String>>,
    /// Types that replace the inferred ones.
    pub types: Option<BTreeMap<String, Kind>>,
    /// A column of row weights.
    pub weight: Option<String>,
    /// `"balanced"`, or a weight for some labels. The others have 1.
    #[schema(value_type = Option<forms::ClassWeight>)]
    pub class_weight: Option<ClassWeight>,
    /// The class that two-class scores and metrics speak of. By default the last of the sorted labels.
    pub positive: Option<Value>,
    /// A loss, or a list of them to search. By default `logistic`.
    #[schema(value_type = Option<forms::Losses>)]
    pub loss: Option<Choices<LossKind>>,
    /// For the hinges. By default 1.
    pub margin: Option<f64>,
    /// The penalty's strength: a number, a list to search, or `"auto"` (the default) to search a path.
    #[schema(value_type = Option<forms::Strength>)]
    pub strength: Option<Auto<Choices<f64>>>,
    /// The L1 share of the penalty, or a list to search. By default 0.
    #[schema(value_type = Option<forms::Ratios>)]
    pub l1_ratio: Option<Choices<f64>>,
    /// What a search chooses by. By default `log_loss`.
    pub metric: Option<Metric>,
    /// By default true.
    pub bias: Option<bool>,
    /// By default true.
    pub standardize: Option<bool>,
    /// A piecewise-linear curve for each number: a count of bins, 0 for none, or `"auto"` to take curves if validation
    /// shows a gain.
    #[schema(value_type = Option<forms::Bins>)]
    pub bins: Option<Auto<usize>>,
    /// How many combinations of columns may be found and added, or 0 for none. By default `"auto"` if the job leaves the
    /// model's form to linclass, and otherwise 0.
    #[schema(value_type = Option<forms::Interactions>)]
    pub interactions: Option<Auto<usize>>,
    /// Numbers with which the positive class's probability may only rise, or only fall.
    pub monotone: Option<BTreeMap<String, Monotone>>,
    /// The curves and interactions to use, and how much room each has. A job finds these itself unless they are given.
    pub terms: Option<Vec<TermScales>>,
    /// Whether each term of a text is scaled by how unevenly the classes use it. By default true from 500 rows up, if the
    /// job leaves the model's form to linclass.
    pub contrast: Option<bool>,
    /// What logistic or softmax scores are divided by, so that their probabilities are neither too sure nor too timid. By default
    /// validation chooses it for a model with a `contrast` or with `terms` that the job found, and otherwise it is 1.
    pub temperature: Option<f64>,
    /// Character n-grams: for each text, for the listed ones, or `"auto"` to take them if validation shows a gain or the
    /// script has no spaces.
    #[schema(value_type = Option<forms::CharNgrams>)]
    pub char_ngrams: Option<Auto<WhichColumns>>,
    /// Whether punctuation marks are terms of a text. By default true if the job leaves the model's form to linclass.
    pub punctuation: Option<bool>,
    /// Whether outliers, and new values beyond the training range, count as the edge of that range, and sentinels as
    /// missing. By default true if the job leaves the model's form to linclass.
    pub clip: Option<bool>,
    /// The features of each listed time. One that is not listed gets those that help on the latest rows if the job
    /// leaves the model's form to linclass, and otherwise its trend, month, weekday and hour.
    pub time_features: Option<BTreeMap<String, Vec<TimeFeature>>>,
    /// Lists of columns whose combinations become features. A time may be given as `name:month`, `name:weekday` or `name:hour`.
    pub crosses: Option<Vec<Vec<String>>>,
    /// Levels with fewer rows are pooled. By default only a column of over 100 levels pools any.
    pub min_level_count: Option<usize>,
    pub solver: Option<SolverKind>,
    /// How far the cost may stay above its minimum, relative to it. By default 1e-5.
    pub tolerance: Option<f64>,
    pub max_iterations: Option<usize>,
    pub learning_rate: Option<f64>,
    pub epochs: Option<usize>,
    pub batch_size: Option<usize>,
    pub momentum: Option<f64>,
    /// For the validation split and for `sgd`. By default 0.
    pub seed: Option<u64>,
    /// The chance that an input is zeroed.
    pub dropout: Option<f64>,
    pub batch_norm: Option<bool>,
    /// The side of the square that is zeroed, in pixels.
    pub cutout: Option<usize>,
    /// The parameter of the Beta distribution that blends are drawn from.
    pub mixup: Option<f64>,
    /// `[height, width]` or `[height, width, channels]`.
    pub image_shape: Option<Vec<usize>>,
    pub validation: Option<Validation>,
    pub decision: Option<Decision>,
    /// A model to start from.
    pub warm_start: Option<String>,
}

impl Spec {
    /// A spec that leaves everything but the target to linclass.
    pub fn for_target(target: &str) -> Self {
        Self { target: target.to_owned(), ..Self::default() }
    }

    /// Parses and checks a spec.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        let spec: Self = from_json(json, Code::InvalidSpec)?;
        spec.check().map(|()| spec)
    }

    pub fn losses(&self) -> Vec<LossKind> {
        self.loss.as_ref().map_or(vec![LossKind::default()], |losses| losses.0.clone())
    }

    pub fn l1_ratios(&self) -> Vec<f64> {
        self.l1_ratio.as_ref().map_or(vec![0.0], |ratios| ratios.0.clone())
    }

    /// Returns nothing for `"auto"`.
    pub fn strengths(&self) -> Option<&[f64]> {
        self.strength.as_ref().and_then(Auto::given).map(|strengths| &strengths.0[..])
    }

    pub fn is_unpenalised(&self) -> bool {
        self.strengths().is_some_and(|strengths| strengths.iter().all(|&strength| strength == 0.0))
    }

    /// Whether this is a default job, in which linclass shapes the features: it clips outliers, counts punctuation, judges
    /// times, and tries curves, interactions and more. Any other job minimises the textbook cost on the columns as they are.
    pub fn is_default_job(&self) -> bool {
        self.strengths().is_none() && self.standardizes() && !self.solver().is_first_order()
    }

    /// The setting that rules out the `online` solver, which needs a smooth loss and an L2 penalty, if one does.
    pub fn obstacle_to_online(&self) -> Option<&'static str> {
        let obstacles = [
            ("the `hinge` loss", self.losses().contains(&LossKind::Hinge)),
            ("`l1_ratio`", self.l1_ratios() != [0.0]),
            ("a `strength` of 0", self.strengths().is_some_and(|strengths| strengths.contains(&0.0))),
            ("`monotone`", self.monotone.as_ref().is_some_and(|columns| !columns.is_empty())),
            ("`warm_start`", self.warm_start.is_some()),
        ];
        obstacles.into_iter().find_map(|(field, is_set)| is_set.then_some(field))
    }

    pub fn has_bias(&self) -> bool {
        self.bias.unwrap_or(true)
    }

    pub fn standardizes(&self) -> bool {
        self.standardize.unwrap_or(true)
    }

    /// The first mini-batch regulariser that is turned on.
    pub fn regulariser(&self) -> Option<&'static str> {
        let switches = [
            ("dropout", self.dropout.is_some_and(|chance| chance > 0.0)),
            ("batch_norm", self.batch_norm == Some(true)),
            ("cutout", self.cutout.is_some_and(|side| side > 0)),
            ("mixup", self.mixup.is_some_and(|blend| blend > 0.0)),
        ];
        switches.into_iter().find(|&(_, is_on)| is_on).map(|(name, _)| name)
    }

    pub fn solver(&self) -> SolverKind {
        if self.regulariser().is_some() { SolverKind::Sgd } else { self.solver.unwrap_or_default() }
    }

    pub fn validation_method(&self) -> ValidationMethod {
        self.validation.as_ref().map_or_else(Default::default, Validation::method)
    }
}

/// Parses a request, with errors that name the field and, for a misspelt name, the nearest right one.
pub fn from_json<T: DeserializeOwned>(json: &[u8], code: Code) -> Result<T> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let value: Value = crate::memory::from_json(json)
        .map_err(|error| Code::MalformedRequest.because(format!("the JSON is not valid: {error}")))?;
    if !value.is_object() {
        return Err(code.because("the JSON must be an object"));
    }
    serde_path_to_error::deserialize(value)
        .map_err(|error| code.because(explain(&error.path().to_string(), &error.inner().to_string())))
}

/// Rewrites one of serde's messages about the field at `path`.
pub fn explain(path: &str, message: &str) -> String {
    let message = &message[..message.floor_char_boundary(2000)];
    let mut names = message.split('`').skip(1).step_by(2);
    match (names.next(), path) {
        (Some(unknown), _) if message.starts_with("unknown field") => {
            format!("unknown field `{path}`{}", suggestion(unknown, names))
        }
        (_, "." | "?") => message.to_owned(),
        _ => format!("`{path}`: {message}"),
    }
}
