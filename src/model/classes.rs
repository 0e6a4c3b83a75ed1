//! The labels that a model chooses among.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Code, Result, listed, quoted};
use crate::table::{Levels, number};

#[derive(Clone, Serialize, Deserialize)]
pub struct Classes {
    /// Each label is in its own type: a string, a number or a boolean.
    pub labels: Vec<Value>,
    /// Each label as the training file spelt it.
    pub keys: Levels,
}

/// The type that all of a model's labels have.
#[derive(Clone, Copy, PartialEq)]
pub enum LabelType {
    Boolean,
    Integer,
    Number,
    Text,
}

impl Classes {
    pub fn label_type(&self) -> LabelType {
        match () {
            () if self.labels.iter().all(Value::is_boolean) => LabelType::Boolean,
            () if self.labels.iter().all(Value::is_i64) => LabelType::Integer,
            () if self.labels.iter().all(|label| label.is_f64() || label.is_i64()) => LabelType::Number,
            () => LabelType::Text,
        }
    }

    pub fn len(&self) -> usize {
        self.labels.len()
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    pub fn key(&self, class: usize) -> &str {
        &self.keys.names()[class]
    }

    /// The class of a label in any of its spellings.
    pub fn find(&self, label: &Value) -> Option<usize> {
        self.keys.find(spell(label).trim()).map(|class| class as usize)
    }

    /// Does what [`Self::find`] does for a label that the spec's `field` gave, and an unknown one is an error.
    pub fn named(&self, label: &Value, field: &str) -> Result<usize> {
        let unknown =
            || format!("`{field}`: {} is not one of the labels {}", quoted(&spell(label)), listed(self.keys.names()));
        self.find(label).ok_or_else(|| Code::InvalidSpec.because(unknown()))
    }

    pub(super) fn is_consistent(&self) -> bool {
        let is_scalar = |label: &Value| label.is_string() || label.is_number() || label.is_boolean();
        self.labels.len() == self.keys.len() && self.labels.iter().all(is_scalar)
    }
}

/// A JSON value as a cell would hold it.
pub fn spell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => number::spell(number.as_f64().unwrap_or_default()),
        other => other.to_string(),
    }
}

/// A number as JSON, whole if it is whole. `spelling` has the digits that a float would lose.
pub fn number_value(value: f64, spelling: &str) -> Value {
    let exact = || spelling.parse::<i64>().map(Value::from).or_else(|_| spelling.parse::<u64>().map(Value::from));
    if value.fract() == 0.0 && value.abs() < 9e15 {
        (value as i64).into()
    } else {
        exact().unwrap_or_else(|_| value.into())
    }
}
