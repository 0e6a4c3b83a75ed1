//! `/models/{ref}/predict`

use std::fmt::Write;

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use indexmap::IndexSet;
use serde::Deserialize;
use utoipa::IntoParams;

use super::query::{Path, Query};
use super::rows;
use super::schemas::{File, FileForm, JsonRows, Reference};
use super::{ServiceState, accept, reply};
use crate::error::{Result, Warning, ensure};
use crate::export::predictions::{OutputFormat, PredictRequest, PredictionsReply};
use crate::formats::{Absent, ReadOptions};
use crate::model::PredictOptions;
use crate::service::PredictionOutput;

/// Proxies refuse long headers, so only the start of the first few warnings goes into one.
const MAX_HEADER_WARNINGS: usize = 4;
const MAX_HEADER_DETAIL_BYTES: usize = 300;
const OUTPUT_FORMATS: [(OutputFormat, &str); 6] = [
    (OutputFormat::Json, reply::JSON),
    (OutputFormat::Jsonl, "application/x-ndjson"),
    (OutputFormat::Csv, "text/csv; charset=utf-8"),
    (OutputFormat::Arrow, "application/vnd.apache.arrow.stream"),
    (OutputFormat::Jsonl, "application/jsonl"),
    (OutputFormat::Jsonl, "application/jsonlines"),
];

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PredictQuery {
    /// Lists only the most probable classes, in that order.
    #[param(minimum = 1)]
    top_k: Option<usize>,
    /// Adds `scores` and `distance`.
    scores: Option<bool>,
    /// Adds this many of the largest `contributions`.
    explain: Option<usize>,
    /// Columns to echo, separated by commas.
    keep: Option<String>,
    /// Whether an absent key or column is an error (the default) or a missing value.
    #[param(inline)]
    absent: Option<Absent>,
    /// With `false`, the rows are left out of `/monitor` and of the log, as those of a test should be.
    monitor: Option<bool>,
}

impl PredictQuery {
    fn into_request(self, format: OutputFormat) -> PredictRequest {
        let keep: IndexSet<&str, foldhash::fast::RandomState> =
            self.keep.iter().flat_map(|names| names.split(',')).collect();
        let options = PredictOptions {
            absent_is_missing: self.absent == Some(Absent::Missing),
            keep: keep.into_iter().map(str::to_owned).collect(),
            explain: self.explain.unwrap_or(0),
        };
        PredictRequest { options, format, top_k: self.top_k, scores: self.scores == Some(true) }
    }
}

/// Score rows
///
/// The body is JSON rows, any file that `/datasets` takes, or `{"dataset": id}`. `Accept` chooses the reply's format.
/// Outside JSON, the version and the warnings come in the headers `Linclass-Model` and `Linclass-Warnings`.
#[utoipa::path(post, path = "/api/v1/models/{ref}/predict", tag = "predictions", params(Reference, PredictQuery, ReadOptions),
    request_body(content((JsonRows = "application/json"), (File = "application/octet-stream"), (FileForm = "multipart/form-data"))),
    responses((status = 200, description = "One prediction a row, in their order", content(
        (PredictionsReply = "application/json"), (String = "application/x-ndjson"), (String = "text/csv"), (File = "application/vnd.apache.arrow.stream")))))]
pub async fn predict(
    service: ServiceState,
    Path(reference): Path<String>,
    Query(query, options): Query<PredictQuery, ReadOptions>,
    request: Request,
) -> Result<Response> {
    ensure!(query.top_k != Some(0), InvalidQuery, "`top_k` must be at least 1");
    let (format, content_type) = accept::negotiate(request.headers(), &OUTPUT_FORMATS);
    let rows = rows::receive(&service, request, options).await?;
    let is_traffic = query.monitor != Some(false);
    let PredictionOutput { model, output, warnings } =
        service.predictor.predict(&reference, rows, query.into_request(format), is_traffic).await?;
    let mut response = reply::from_output(content_type, output);
    if format != OutputFormat::Json {
        add_metadata(response.headers_mut(), model.reference(), &warnings);
    }
    Ok(response)
}

/// Adds what only a JSON reply has room for in its body.
fn add_metadata(headers: &mut HeaderMap, reference: &str, warnings: &[Warning]) {
    let shorten = |Warning { code, detail }: &Warning| {
        Warning::new(code, &detail[..detail.floor_char_boundary(MAX_HEADER_DETAIL_BYTES)])
    };
    let warnings: Vec<Warning> = warnings.iter().take(MAX_HEADER_WARNINGS).map(shorten).collect();
    let warnings = escape_non_ascii(&serde_json::to_string(&warnings).unwrap_or_default());
    for (name, value) in [("linclass-model", reference), ("linclass-warnings", &warnings)] {
        if let Ok(value) = HeaderValue::from_str(value) {
            headers.insert(name, value);
        }
    }
}

/// Makes JSON safe in a header.
fn escape_non_ascii(json: &str) -> String {
    let mut escaped = String::new();
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => escaped.push(byte.into()),
            _ => write!(escaped, "\\u{unit:04x}").expect("a string takes any text"),
        }
    }
    escaped
}
