//! What it takes to read the rows that one version of a model has logged. It is stored with them, so they outlive the version.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::error::{Warning, quoted};
use crate::features::Input;
use crate::model::{Classes, Head, Model};
use crate::table::{Kind, ParseOptions};

/// A category with at most this many levels is logged as one byte, and any other as text.
pub(super) const MAX_CODED_LEVELS: usize = 240;

#[derive(Serialize, Deserialize)]
pub struct LogLayout {
    pub version: i64,
    /// The key, and then the other columns that are kept besides the inputs.
    pub extra_columns: Vec<String>,
    pub(super) inputs: Vec<LoggedInput>,
    pub(super) outputs: usize,
    pub(super) classes: Classes,
    pub(super) head: Head,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LoggedInput {
    pub name: String,
    pub kind: Kind,
    #[serde(rename = "reading")]
    pub parse_options: ParseOptions,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<String>,
}

impl LogLayout {
    pub fn new(model: &Model, version: i64, key: &str, keep: &[String]) -> Self {
        let describe = |input: &Input| {
            let levels = Some(input.levels.names()).filter(|names| names.len() <= MAX_CODED_LEVELS);
            LoggedInput {
                name: input.name.clone(),
                kind: input.kind,
                parse_options: input.parse_options.clone(),
                levels: levels.unwrap_or_default().to_vec(),
            }
        };
        let inputs = &model.features.inputs;
        let others = keep.iter().map(String::as_str).filter(|&name| inputs.iter().all(|input| input.name != name));
        let extra_columns: IndexSet<&str> = [key].into_iter().chain(others).collect();
        Self {
            version,
            extra_columns: extra_columns.into_iter().map(str::to_owned).collect(),
            inputs: inputs.iter().map(describe).collect(),
            outputs: model.outputs(),
            classes: model.classes.clone(),
            head: model.head.clone(),
        }
    }

    pub(crate) fn keyless_warning(&self, rows: usize) -> Warning {
        let key = quoted(&self.extra_columns[0]);
        Warning::new(
            "no_log_key",
            format!("{rows} rows have no {key}; they are logged, but no label can be joined to them"),
        )
    }
}
