//! Successful replies of a given type and of any size.

use axum::body::Body;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tokio_util::io::ReaderStream;

use crate::memory::ReservingWriter;
use crate::service::Output;

pub const JSON: &str = "application/json";
pub const BINARY: &str = "application/octet-stream";

/// Each read of a file changes threads, so the chunks are large, but each slow client holds a few.
const FILE_CHUNK_BYTES: usize = 256 << 10;

/// As [`axum::Json`], but it is refused if there is no room for it. So it is not for the reply to a change that has been made.
pub struct Json<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        let mut json = ReservingWriter::default();
        serde_json::to_writer(&mut json, &self.0).expect("plain data serialises");
        typed(JSON, json.0)
    }
}

pub fn typed(content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn from_output(content_type: &'static str, output: Output) -> Response {
    match output {
        Output::Memory(bytes) => typed(content_type, bytes),
        Output::File { file, length } => {
            let chunks = ReaderStream::with_capacity(tokio::fs::File::from(file), FILE_CHUNK_BYTES);
            let mut response = typed(content_type, Body::from_stream(chunks));
            response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
            response
        }
    }
}
