//! Request bodies. Every route reads its body through here, so that it is decoded, timed and limited in one way.
//! Content-Type only matters for telling multipart from the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, HeaderValue, header};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};

use super::content_encoding::ContentEncoding;
use crate::error::{Code, Error, Result, bail, ensure, quoted};
use crate::formats::{Absent, Part, ReadOptions};
use crate::limits::{Limits, within};
use crate::service::{InputFile, Permit, Service, Upload, collect_in_memory};

/// The most that a spec or another small JSON body may hold. It is enough to name 100,000 columns.
const MAX_JSON_BYTES: usize = 16 << 20;
/// A multipart body with more than this between two parts' contents cannot have the right boundary.
const MAX_PART_HEADER_BYTES: usize = 4 << 20;
/// A client that averages fewer bytes a second than this runs out of time.
const MIN_BYTES_PER_SECOND: u32 = 1000;
const MULTIPART: &[u8] = b"multipart/form-data";

/// A body that has not been read yet.
pub struct RequestBody {
    body: Body,
    encoding: Option<ContentEncoding>,
    /// The Content-Type is kept only if it is multipart.
    multipart_type: Option<HeaderValue>,
}

/// The parts of a multipart body.
#[derive(Default)]
pub struct Form {
    pub data: Option<Upload>,
    pub spec: Option<Bytes>,
}

impl<S: Sync> FromRequest<S> for RequestBody {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let (parts, body) = request.into_parts();
        Self::new(&parts.headers, body)
    }
}

impl RequestBody {
    pub fn new(headers: &HeaderMap, body: Body) -> Result<Self> {
        let is_multipart = |value: &&HeaderValue| {
            value.as_bytes().get(..MULTIPART.len()).is_some_and(|start| start.eq_ignore_ascii_case(MULTIPART))
        };
        let multipart_type = headers.get(header::CONTENT_TYPE).filter(is_multipart).cloned();
        Ok(Self { body, encoding: ContentEncoding::of(headers)?, multipart_type })
    }

    pub fn is_multipart(&self) -> bool {
        self.multipart_type.is_some()
    }

    /// Reads the body into memory, up to `limit` bytes.
    pub async fn bytes(mut self, service: &Service, limit: usize) -> Result<Bytes> {
        let declared_length = self.declared_length();
        ensure_within(declared_length, limit)?;
        let chunks = self.take_chunks(service);
        collect_in_memory(chunks, declared_length as usize, |length| ensure_within(length, limit)).await
    }

    /// Reads a small JSON document.
    pub async fn json(self, service: &Service) -> Result<Bytes> {
        self.bytes(service, MAX_JSON_BYTES).await
    }

    /// Reads a file that is sent raw or as multipart `data`. It is boxed, since it is large and is passed on often.
    pub async fn file(self, service: &Service, permit: &Arc<Permit>, options: ReadOptions) -> Result<Box<InputFile>> {
        let Upload { mut files, options, limits, permit, .. } = self.files(service, permit, options).await?;
        ensure!(files.len() == 1, MalformedRequest, "this route takes one file; upload several as a dataset first");
        Ok(Box::new(InputFile { source: files.remove(0).source, options, limits, permit }))
    }

    /// Reads a file that is sent raw, or any number that are sent as multipart `data`.
    pub async fn files(mut self, service: &Service, permit: &Arc<Permit>, options: ReadOptions) -> Result<Upload> {
        if self.is_multipart() {
            // The box keeps this large future out of every request's own.
            return match Box::pin(self.form(service, permit, options)).await? {
                Form { data: Some(upload), spec: None } => Ok(upload),
                _ => bail!(MalformedRequest, "this route takes only the part `data`, which holds the file"),
            };
        }
        permit.admit_file(self.declared_length())?;
        let source = service.spool.receive(self.take_chunks(service), 0, permit).await?;
        let files = vec![Part::unnamed(source)];
        Ok(Upload {
            files,
            name: None,
            options,
            absent: Absent::Error,
            limits: self.file_limits(service),
            permit: permit.clone(),
        })
    }

    pub async fn form(mut self, service: &Service, permit: &Arc<Permit>, options: ReadOptions) -> Result<Form> {
        permit.admit_file(self.declared_length())?;
        let content_type = self.multipart_type.as_ref().map(HeaderValue::as_bytes).unwrap_or_default();
        let boundary = multer::parse_boundary(String::from_utf8_lossy(content_type)).map_err(unreadable)?;
        // The parser keeps whatever comes before a part's content, however long that is.
        let unparsed = AtomicUsize::new(0);
        let chunks = self.take_chunks(service).map(|chunk| {
            ensure!(
                unparsed.fetch_add(chunk.as_ref().map_or(0, Bytes::len), Relaxed) <= MAX_PART_HEADER_BYTES,
                MalformedRequest,
                "the multipart body does not have the boundary that its header names"
            );
            chunk
        });
        let mut parts = multer::Multipart::new(chunks, boundary);
        let (mut files, mut first_name, mut bytes) = (Vec::new(), None, 0);
        let mut spec = None;
        while let Some(part) = parts.next_field().await.map_err(multipart_error)? {
            let name = part.name().unwrap_or_default().to_owned();
            let file_name = part.file_name().map(str::to_owned);
            let content = part.map_err(multipart_error).inspect(|_| unparsed.store(0, Relaxed));
            match name.as_str() {
                "data" => {
                    within!(service.admission.limits, max_parts, files.len() + 1, "parts");
                    let source = service.spool.receive(content, bytes, permit).await?;
                    bytes += source.size()?;
                    first_name = first_name.or(file_name.clone());
                    files.push(Part { source, path: file_name.unwrap_or_else(|| (files.len() + 1).to_string()) });
                }
                "spec" if spec.is_none() => {
                    spec = Some(collect_in_memory(content, 0, |length| ensure_within(length, MAX_JSON_BYTES)).await?);
                }
                name => bail!(
                    MalformedRequest,
                    "unexpected part {}: files go in `data`, and a job's one spec in `spec`",
                    quoted(name)
                ),
            }
        }
        let limits = self.file_limits(service);
        let upload = Upload { files, name: first_name, options, absent: Absent::Error, limits, permit: permit.clone() };
        Ok(Form { data: Some(upload).filter(|upload| !upload.files.is_empty()), spec })
    }

    fn declared_length(&self) -> u64 {
        self.body.size_hint().lower()
    }

    /// Takes the body, as a stream of decoded chunks.
    fn take_chunks(&mut self, service: &Service) -> impl Stream<Item = Result<Bytes>> + use<> {
        let sent = with_timeout(std::mem::take(&mut self.body), service.admission.client_timeout);
        match &self.encoding {
            None => sent.left_stream(),
            Some(encoding) => encoding.decode(sent, &service.admission.limits).right_stream(),
        }
    }

    fn file_limits(&self, service: &Service) -> Limits {
        let limits = &service.admission.limits;
        self.encoding.as_ref().map_or_else(|| limits.clone(), |encoding| encoding.remaining_limits(limits))
    }
}

/// Waiting for a chunk uses up the client's time, and each byte earns a little of it back.
fn with_timeout(body: Body, timeout: Duration) -> impl Stream<Item = Result<Bytes>> {
    let too_slow = |_| Code::RequestTimeout.because("the request's body came too slowly (--client-timeout-seconds)");
    futures_util::stream::try_unfold((body.into_data_stream(), timeout), move |(mut chunks, time_left)| async move {
        let started = Instant::now();
        let next = tokio::time::timeout(time_left, chunks.try_next()).await.map_err(too_slow)?;
        let Some(chunk) = next.map_err(unreadable)? else { return Ok(None) };
        let earned = Duration::from_secs(chunk.len() as u64) / MIN_BYTES_PER_SECOND;
        let time_left = time_left.saturating_sub(started.elapsed()) + earned;
        Ok(Some((chunk, (chunks, time_left.min(timeout)))))
    })
}

fn ensure_within(bytes: u64, limit: usize) -> Result<()> {
    ensure!(bytes <= limit as u64, LimitExceeded, "the body is over the limit of {limit} bytes for this route");
    Ok(())
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Code::MalformedRequest.because(format!("the request's body cannot be read: {error}"))
}

fn multipart_error(error: multer::Error) -> Error {
    match error {
        multer::Error::StreamReadFailed(cause) => cause.downcast().map_or_else(unreadable, |error| *error),
        error => unreadable(error),
    }
}
