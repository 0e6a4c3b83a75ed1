//! Types that only describe requests and replies in the OpenAPI document.
#![allow(dead_code, reason = "they are never made")]

use std::collections::BTreeMap;

use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::spec::Spec;

/// A file in any supported format.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct File(Vec<u8>);

#[derive(ToSchema)]
pub struct FileForm {
    data: File,
}

#[derive(ToSchema)]
pub struct FilesForm {
    /// One file, or the parts of a table.
    #[schema(min_items = 1)]
    data: Vec<File>,
}

#[derive(ToSchema)]
pub struct JobForm {
    data: File,
    spec: Spec,
}

/// A row, with a key for each column.
#[derive(ToSchema)]
pub struct Record(BTreeMap<String, Value>);

#[derive(ToSchema)]
#[serde(untagged)]
pub enum JsonRows {
    Rows { rows: Vec<Record> },
    Stored { dataset: String },
}

#[derive(ToSchema)]
pub struct JobEvent {
    /// `progress`, or `done` for the last.
    event: String,
    /// The job, as JSON.
    data: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Reference {
    /// `churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.
    #[param(rename = "ref")]
    reference: String,
}
