//! The JSON that the database holds in its text columns.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Code, Error, Result};
use crate::memory::{self, ReservingWriter};

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data serialises")
}

/// As [`to_json`], for a request that may be refused if there is no room.
pub(super) fn to_large(value: &impl Serialize) -> String {
    let mut json = ReservingWriter::default();
    serde_json::to_writer(&mut json, value).expect("plain data serialises");
    String::from_utf8(json.0).expect("JSON is text")
}

pub(super) fn from_stored<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(damaged)
}

/// As [`from_stored`], for a request that may be refused if there is no room.
pub(super) fn from_large<T: DeserializeOwned>(json: &str) -> Result<T> {
    memory::from_json(json.as_bytes()).map_err(damaged)
}

fn damaged(error: serde_json::Error) -> Error {
    Code::DamagedData.because(format!("a row of the database is damaged, at byte {}", error.column()))
}
