//! Replies: errors as problem details, and bodies of any size.

use std::io::{BufWriter, Seek, Write};
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tempfile::{SpooledData, SpooledTempFile};
use tokio_util::io::ReaderStream;

use crate::error::{Code, Error, Result};
use crate::problem::ProblemDetails;
use crate::service::Service;

pub const JSON: &str = "application/json";
pub const PROBLEM: &str = "application/problem+json";

/// A larger reply waits in a file.
const IN_MEMORY: usize = 4 << 20;

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let problem = ProblemDetails::from(&self);
        let status = StatusCode::from_u16(problem.status).expect("a valid status");
        failed((status, [(header::CONTENT_TYPE, PROBLEM)], axum::Json(problem)).into_response(), self)
    }
}

/// Adds the headers that go with an error, and the error itself for the log.
pub fn failed(mut response: Response, error: Error) -> Response {
    let advice = match error.code {
        Code::Unauthorized => Some((header::WWW_AUTHENTICATE, "Bearer")),
        Code::Overloaded | Code::Unavailable => Some((header::RETRY_AFTER, "2")),
        _ => None,
    };
    response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response.extensions_mut().insert(error);
    response
}

pub fn typed(content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub type Spool = BufWriter<SpooledTempFile>;

/// Writes a whole reply off the async threads before any of it is sent. So a failure is always a proper error,
/// a transfer that breaks off falls short of its Content-Length, and a slow reader holds no thread.
pub async fn spooled<T: Send + 'static>(
    service: &Arc<Service>,
    content_type: &'static str,
    write: impl FnOnce(&Service, &mut Spool) -> Result<T> + Send + 'static,
) -> Result<(Response, T)> {
    let write = move |service: &Service| {
        let mut spool =
            BufWriter::with_capacity(1 << 15, tempfile::spooled_tempfile_in(IN_MEMORY, &service.store.folder.scratch));
        let result = write(service, &mut spool)?;
        spool.flush()?;
        let mut spooled = spool.into_parts().0;
        let length = spooled.stream_position()?;
        spooled.rewind()?;
        Ok((spooled.into_inner(), length, result))
    };
    let (data, length, result) = service.blocking(write).await?;
    let mut response = match data {
        SpooledData::InMemory(bytes) => typed(content_type, bytes.into_inner()),
        SpooledData::OnDisk(file) => {
            typed(content_type, Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from(file), 1 << 20)))
        }
    };
    response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    Ok((response, result))
}
