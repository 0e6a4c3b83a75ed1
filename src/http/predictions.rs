//! `/models/{ref}/predict`

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::response::Response;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::body::{self, File, FileForm};
use super::datasets::Record;
use super::guard::Scope;
use super::models::Reference;
use super::query::{Path, Query};
use super::{Shared, reply};
use crate::error::{Result, Warning, ensure};
use crate::export::answers::{self, Answers, Layout, Predictions};
use crate::formats::{Format, ReadOptions, Reader, Source, json};
use crate::limits::Limits;
use crate::memory::MemoryBudget;
use crate::model::{PredictOptions, Rows};
use crate::service::Service;
use crate::table::Table;

/// JSON of up to this many bytes times classes takes about a millisecond, and is scored without changing threads.
const QUICK_WORK: usize = 1 << 20;
const LAYOUTS: [(Layout, &str); 6] = [
    (Layout::Json, reply::JSON),
    (Layout::Jsonl, "application/x-ndjson"),
    (Layout::Csv, "text/csv; charset=utf-8"),
    (Layout::Arrow, "application/vnd.apache.arrow.stream"),
    (Layout::Jsonl, "application/jsonl"),
    (Layout::Jsonl, "application/jsonlines"),
];

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Absent {
    Error,
    Missing,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Predicting {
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
}

#[derive(ToSchema)]
#[serde(untagged)]
#[allow(dead_code)]
pub enum JsonRows {
    Rows { rows: Vec<Record> },
    Stored { dataset: String },
}

/// The rows of a request.
pub enum Posted {
    File(Source, ReadOptions),
    Table(Arc<Table>),
}

impl Posted {
    pub async fn receive(
        service: &Arc<Service>,
        options: ReadOptions,
        request: Request,
    ) -> Result<(Self, MemoryBudget)> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Stored {
            dataset: String,
        }
        let ((parts, body), pass) = (request.into_parts(), service.admission.pass());
        let (source, _) = body::file(service, &parts.headers, body, &pass).await?;
        let could_name_one = |bytes: &&bytes::Bytes| bytes.len() < 200 && !bytes.contains(&b'[');
        let Some(Stored { dataset }) =
            source.location().ok().filter(could_name_one).and_then(|bytes| serde_json::from_slice(bytes).ok())
        else {
            return Ok((Self::File(source, options), pass.budget()));
        };
        // `keep` would echo the stored rows.
        parts.extensions.get::<Scope>().map_or(Ok(()), |scope| scope.permit(Scope::Read))?;
        Ok((Self::Table(Box::pin(service.table(&dataset)).await?), pass.budget()))
    }

    /// The text, if it is a JSON document in memory that needs no options.
    fn document(&self) -> Option<&str> {
        let Self::File(source, options) = self else { return None };
        let text = str::from_utf8(source.location().ok()?).ok().filter(|_| *options == ReadOptions::default())?;
        (json::recognise(text) == Some(Format::Json)).then_some(text)
    }

    /// `names` gives the columns that a file's header is recognised by.
    pub fn read<T>(
        &self,
        limits: &Limits,
        names: impl FnOnce() -> Vec<String>,
        with: impl FnOnce(Rows) -> Result<T>,
    ) -> Result<T> {
        match (self, self.document()) {
            (_, Some(text)) => with(Rows::Json(text, limits)),
            (Self::File(source, options), _) => {
                with(Rows::File(&Reader::open(source.clone(), options, limits, Some(&names()))?))
            }
            (Self::Table(table), _) => with(Rows::Table(table)),
        }
    }
}

/// The most wanted of the types that there are, and otherwise JSON.
fn negotiate(headers: &HeaderMap) -> (Layout, &'static str) {
    let accepted = headers.get(header::ACCEPT).and_then(|accepted| accepted.to_str().ok()).unwrap_or_default();
    let offer = |range: &str| {
        let mut parts = range.split(';').map(str::trim);
        let name = parts.next()?;
        let known = LAYOUTS
            .into_iter()
            .find(|(_, known)| known.split(';').next().is_some_and(|known| known.eq_ignore_ascii_case(name)))?;
        Some((known, parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0f32)))
            .filter(|offer| offer.1 > 0.0)
    };
    accepted
        .split(',')
        .filter_map(offer)
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .map_or(LAYOUTS[0], |offer| offer.0)
}

/// Score rows
///
/// The body is JSON rows, any file that `/datasets` takes, or `{"dataset": id}`. `Accept` chooses the reply's format.
/// Outside JSON, the version and the warnings come in the headers `Linclass-Model` and `Linclass-Warnings`.
#[utoipa::path(post, path = "/api/v1/models/{ref}/predict", tag = "predictions", params(Reference, Predicting, ReadOptions),
    request_body(content((JsonRows = "application/json"), (File = "application/octet-stream"), (FileForm = "multipart/form-data"))),
    responses((status = 200, description = "One prediction a row, in their order", content(
        (Predictions = "application/json"), (String = "application/x-ndjson"), (String = "text/csv"), (File = "application/vnd.apache.arrow.stream")))))]
pub async fn predict(
    service: Shared,
    Path(reference): Path<String>,
    Query(query, options): Query<Predicting, ReadOptions>,
    request: Request,
) -> Result<Response> {
    ensure!(query.top_k != Some(0), InvalidQuery, "`top_k` must be at least 1");
    let (layout, content_type) = negotiate(request.headers());
    let keep: indexmap::IndexSet<String, foldhash::fast::RandomState> =
        query.keep.iter().flat_map(|names| names.split(',')).map(str::to_owned).collect();
    let (posted, budget) = Posted::receive(&service, options, request).await?;
    let predict_options = PredictOptions {
        budget,
        absent_is_missing: query.absent == Some(Absent::Missing),
        keep: keep.into_iter().collect(),
        explain: query.explain.unwrap_or(0),
    };
    let wanted =
        answers::Request { options: predict_options, layout, top_k: query.top_k, scores: query.scores == Some(true) };
    let (version, served) = service.model(&reference).await?;

    let is_quick = |text: &&str| {
        layout == Layout::Json
            && text.len() * served.model.classes.len() * (1 + wanted.options.explain.min(7)) <= QUICK_WORK
    };
    if let Some(text) = posted.document().filter(is_quick) {
        let (answers, mut out) = (
            Answers { model: &served.model, spellings: &served.spellings, request: &wanted },
            Vec::with_capacity(256 + text.len() / 4),
        );
        answers.write(&version.reference, Rows::Json(text, &service.limits), &mut out)?;
        return Ok(reply::typed(content_type, out));
    }
    let name = HeaderValue::from_str(&version.reference);
    let write = move |service: &Service, out: &mut _| {
        let answers = Answers { model: &served.model, spellings: &served.spellings, request: &wanted };
        posted.read(
            &service.limits,
            || [served.model.input_names(), wanted.options.keep.clone()].concat(),
            |rows| answers.write(&version.reference, rows, out),
        )
    };
    let (mut response, warnings) = Box::pin(reply::spooled(&service, content_type, write)).await?;
    if layout != Layout::Json {
        let headers = [
            ("linclass-model", name),
            ("linclass-warnings", HeaderValue::try_from(ascii_json(&warnings[..warnings.len().min(4)]))),
        ];
        response
            .headers_mut()
            .extend(headers.into_iter().filter_map(|(name, value)| Some((HeaderName::from_static(name), value.ok()?))));
    }
    Ok(response)
}

/// JSON that is safe in a header.
fn ascii_json(warnings: &[Warning]) -> String {
    let short =
        |warning: &Warning| Warning::new(&warning.code, &warning.detail[..warning.detail.floor_char_boundary(300)]);
    let json = serde_json::to_string(&warnings.iter().map(short).collect::<Vec<_>>()).unwrap_or_default();
    json.encode_utf16()
        .map(
            |unit| {
                if (0x20..0x7f).contains(&unit) { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") }
            },
        )
        .collect()
}
