//! How the OpenAPI document shows the fields that have several forms. Nothing here is ever constructed.
#![allow(dead_code)]

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::solve::LossKind;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Auto {
    Auto,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Balanced {
    Balanced,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Losses {
    One(LossKind),
    Many(Vec<LossKind>),
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Ratios {
    One(f64),
    Many(Vec<f64>),
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Strength {
    Auto(Auto),
    One(f64),
    Many(Vec<f64>),
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Bins {
    Auto(Auto),
    Count(usize),
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum CharNgrams {
    Auto(Auto),
    Flag(bool),
    Columns(Vec<String>),
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum ClassWeight {
    Balanced(Balanced),
    ByLabel(BTreeMap<String, f64>),
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Interactions {
    Auto(Auto),
    Count(usize),
}
