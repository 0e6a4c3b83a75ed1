//! The JSON that the database holds in its text columns.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Code, Result};

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data serialises")
}

pub(super) fn from_stored<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        Code::DamagedData.because(format!("a row of the database is damaged, at byte {}", error.column()))
    })
}
