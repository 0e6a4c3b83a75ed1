//! An error as clients see it: RFC 9457's problem details.

use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use crate::error::{Code, Error};

#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemDetails<'a> {
    /// Always `about:blank`; `code` tells problems apart.
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    pub status: u16,
    code: Code,
    /// What to change.
    detail: &'a str,
}

impl<'a> From<&'a Error> for ProblemDetails<'a> {
    fn from(error: &'a Error) -> Self {
        let (status, title) = match error.code {
            Code::MalformedRequest => (400, "Bad Request"),
            Code::Unauthorized => (401, "Unauthorized"),
            Code::Forbidden => (403, "Forbidden"),
            Code::NotFound => (404, "Not Found"),
            Code::MethodNotAllowed => (405, "Method Not Allowed"),
            Code::RequestTimeout => (408, "Request Timeout"),
            Code::Conflict | Code::Cancelled => (409, "Conflict"),
            Code::LimitExceeded => (413, "Content Too Large"),
            Code::UnsupportedEncoding => (415, "Unsupported Media Type"),
            Code::InvalidQuery
            | Code::InvalidFile
            | Code::AmbiguousFile
            | Code::InvalidSpec
            | Code::UnknownColumn
            | Code::InvalidTarget
            | Code::InvalidColumn
            | Code::InvalidRow
            | Code::Unsupported
            | Code::IdempotencyKeyReused
            | Code::Diverged
            | Code::NotEnoughMemory
            | Code::TimedOut => (422, "Unprocessable Content"),
            Code::Overloaded => (429, "Too Many Requests"),
            Code::TooManyAttempts | Code::UnknownFormatVersion | Code::DamagedData | Code::Internal => {
                (500, "Internal Server Error")
            }
            Code::Unavailable => (503, "Service Unavailable"),
            Code::StorageFull => (507, "Insufficient Storage"),
        };
        Self { kind: "about:blank", title, status, code: error.code, detail: &error.detail }
    }
}

pub fn serialize_optional<S: Serializer>(error: &Option<Error>, json: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(ProblemDetails::from).serialize(json)
}
