//! Errors as replies: problem details, or under `/v2` the inference protocol's own form.

use axum::Json;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::content_encoding;
use crate::error::{Code, Error};
use crate::problem::ProblemDetails;

pub const PROBLEM: &str = "application/problem+json";
pub const RETRY_AFTER_SECONDS: &str = "2";

/// The protocol's own form of an error.
#[derive(Serialize, ToSchema)]
pub struct InferenceError<'a> {
    pub error: &'a str,
}

pub fn is_inference_path(path: &str) -> bool {
    path.strip_prefix("/v2").is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The error itself goes into the reply's extensions, for the log and for `to_inference_form`.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let problem = ProblemDetails::from(&self);
        let status = StatusCode::from_u16(problem.status).expect("a valid status");
        let mut response = (status, [(header::CONTENT_TYPE, PROBLEM)], Json(problem)).into_response();
        if let Some((name, value)) = required_header(self.code) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response.extensions_mut().insert(self);
        response
    }
}

fn required_header(code: Code) -> Option<(HeaderName, &'static str)> {
    match code {
        Code::Unauthorized => Some((header::WWW_AUTHENTICATE, "Bearer")),
        Code::UnsupportedEncoding => Some((header::ACCEPT_ENCODING, content_encoding::SUPPORTED)),
        Code::Overloaded | Code::Unavailable => Some((header::RETRY_AFTER, RETRY_AFTER_SECONDS)),
        _ => None,
    }
}

/// Rewrites a reply that is an error, wherever that arose. The protocol has 400 where the API has 422.
pub fn to_inference_form(response: Response) -> Response {
    let Some(error) = response.extensions().get::<Error>() else { return response };
    let body = serde_json::to_vec(&InferenceError { error: &error.detail }).expect("plain data serialises");
    let (mut parts, _) = response.into_parts();
    if parts.status == StatusCode::UNPROCESSABLE_ENTITY {
        parts.status = StatusCode::BAD_REQUEST;
    }
    parts.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(super::reply::JSON));
    parts.headers.insert(header::CONTENT_LENGTH, body.len().into());
    Response::from_parts(parts, body.into())
}
