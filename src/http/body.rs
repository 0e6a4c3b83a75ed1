//! Request bodies. A file is spooled whole before it is read, in memory if it is small and otherwise on disk.
//! Content-Type only matters for telling multipart from the rest.

use std::io::Write;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use tempfile::NamedTempFile;
use utoipa::ToSchema;

use crate::error::{Code, Error, Result, bail, ensure, quoted};
use crate::formats::Source;
use crate::limits::within;
use crate::memory::MemoryBudget;
use crate::service::{Permit, Service};

/// A larger body goes to disk, and counts as an upload whatever its route.
const IN_MEMORY: usize = 4 << 20;
/// A body in memory may take this many times its size, as it grows and as it is answered.
const BUFFERS: u64 = 3;
/// The most that a spec or another small JSON body may hold. It is enough to name 100,000 columns.
const JSON_BYTES: usize = 16 << 20;
/// A client that averages fewer bytes a second than this runs out of time.
const SLOWEST: u32 = 1000;

/// A file in any supported format.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[allow(dead_code)]
pub struct File(Vec<u8>);

#[derive(ToSchema)]
#[allow(dead_code)]
pub struct FileForm {
    data: File,
}

#[derive(Default)]
pub struct Form {
    pub data: Option<Source>,
    pub file_name: Option<String>,
    pub spec: Option<Bytes>,
}

fn broken(error: impl std::fmt::Display) -> Error {
    Code::MalformedRequest.because(format!("the request's body cannot be read: {error}"))
}

fn broken_form(error: multer::Error) -> Error {
    match error {
        multer::Error::StreamReadFailed(cause) => cause.downcast().map_or_else(broken, |error| *error),
        error => broken(error),
    }
}

/// The body's chunks. Waiting for one uses up the client's time, and each byte earns a little of it back.
fn paced(service: &Service, body: Body) -> impl Stream<Item = Result<Bytes>> + use<> {
    let patience = service.admission.patience;
    let too_slow = |_| Code::RequestTimeout.because("the request's body came too slowly (--client-timeout-seconds)");
    futures_util::stream::try_unfold((body.into_data_stream(), patience), move |(mut chunks, left)| async move {
        let asked = Instant::now();
        let chunk = tokio::time::timeout(left, chunks.try_next()).await.map_err(too_slow)?.map_err(broken)?;
        Ok(chunk.map(|chunk| {
            let left = left.saturating_sub(asked.elapsed()) + Duration::from_secs(chunk.len() as u64) / SLOWEST;
            (chunk, (chunks, left.min(patience)))
        }))
    })
}

/// The part of a body that is in memory. Most come as one chunk, which is never copied.
#[derive(Default)]
struct Gathered {
    only: Bytes,
    joined: Vec<u8>,
}

impl Gathered {
    fn len(&self) -> usize {
        self.only.len() + self.joined.len()
    }

    fn push(&mut self, chunk: Bytes) {
        if self.len() == 0 {
            self.only = chunk;
        } else {
            self.joined.extend_from_slice(&std::mem::take(&mut self.only));
            self.joined.extend_from_slice(&chunk);
        }
    }

    fn take(&mut self) -> Bytes {
        let Self { only, joined } = std::mem::take(self);
        if joined.is_empty() { only } else { joined.into() }
    }
}

async fn spool(
    service: &Arc<Service>,
    chunks: impl Stream<Item = Result<Bytes>>,
    pass: &Arc<Permit>,
) -> Result<Source> {
    let (mut chunks, mut waiting, mut total, mut file) = (pin!(chunks), Gathered::default(), 0, None);
    let budget = pass.budget();
    loop {
        let chunk = chunks.try_next().await?;
        let is_last = chunk.is_none();
        if let Some(chunk) = chunk {
            budget.reserve(BUFFERS * (chunk.len() as u64).min((IN_MEMORY as u64).saturating_sub(total)))?;
            total += chunk.len() as u64;
            admit_file(service, pass, total)?;
            waiting.push(chunk);
        }
        if waiting.len() > IN_MEMORY || (is_last && file.is_some()) {
            let (bytes, started) = (waiting.take(), file.take());
            let append = move |service: &Service| {
                let mut file = started.map_or_else(|| NamedTempFile::new_in(&service.store.folder.scratch), Ok)?;
                Ok(file.write_all(&bytes).map(|()| file)?)
            };
            file = Some(service.blocking(append).await?);
        }
        if is_last {
            let scratch = service.store.folder.scratch.clone();
            let mut source = match file {
                Some(file) => Source::temporary(file.into_temp_path(), scratch),
                None => Source::memory(waiting.take(), scratch),
            };
            source.budget = budget;
            return Ok(source);
        }
    }
}

/// Lets in a file that has, or is declared to have, this many bytes.
fn admit_file(service: &Service, pass: &Permit, bytes: u64) -> Result<()> {
    within!(service.limits, max_file_bytes, bytes, "bytes");
    if bytes > IN_MEMORY as u64 { pass.count_as_upload() } else { Ok(()) }
}

fn ensure_within(bytes: u64, limit: usize) -> Result<()> {
    ensure!(bytes <= limit as u64, LimitExceeded, "the body is over the limit of {limit} bytes for this route");
    Ok(())
}

async fn collect(chunks: impl Stream<Item = Result<Bytes>>, limit: usize, budget: &MemoryBudget) -> Result<Bytes> {
    let (mut chunks, mut gathered) = (pin!(chunks), Gathered::default());
    while let Some(chunk) = chunks.try_next().await? {
        ensure_within((gathered.len() + chunk.len()) as u64, limit)?;
        budget.reserve(BUFFERS * chunk.len() as u64)?;
        gathered.push(chunk);
    }
    Ok(gathered.take())
}

/// Reads a body into memory, up to `limit` bytes.
pub async fn bytes(service: &Service, body: Body, limit: usize, budget: &MemoryBudget) -> Result<Bytes> {
    ensure_within(body.size_hint().lower(), limit)?;
    collect(paced(service, body), limit, budget).await
}

/// The most memory that a JSON document can take as a tree of values.
pub fn parsed_size(json: &[u8]) -> u64 {
    (json.len() + 256 * memchr::memchr3_iter(b',', b'[', b':', json).count()) as u64
}

/// Parsing happens on the async threads, which are few, so it is enough that there is memory for it now.
pub async fn json(service: &Service, body: Body) -> Result<Bytes> {
    let budget = service.admission.pass().budget();
    let json = bytes(service, body, JSON_BYTES, &budget).await?;
    budget.reserve(parsed_size(&json)).map(|()| json)
}

pub fn is_multipart(headers: &HeaderMap) -> bool {
    let start = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..19));
    start.is_some_and(|start| start.eq_ignore_ascii_case(b"multipart/form-data"))
}

/// A file that is to be stored counts as an upload, however small it is.
pub fn upload_pass(service: &Service) -> Result<Arc<Permit>> {
    let pass = service.admission.pass();
    pass.count_as_upload().map(|()| pass)
}

pub async fn form(service: &Arc<Service>, headers: &HeaderMap, body: Body, pass: &Arc<Permit>) -> Result<Form> {
    admit_file(service, pass, body.size_hint().lower())?;
    let boundary =
        multer::parse_boundary(String::from_utf8_lossy(headers[header::CONTENT_TYPE].as_bytes())).map_err(broken)?;
    // The parser keeps whatever comes before a part's content, however long that is.
    let unparsed = AtomicUsize::new(0);
    let chunks = paced(service, body).map(|chunk| {
        let held = unparsed.fetch_add(chunk.as_ref().map_or(0, Bytes::len), Relaxed);
        ensure!(
            held <= IN_MEMORY,
            MalformedRequest,
            "the multipart body does not have the boundary that its header names"
        );
        chunk
    });
    let (mut parts, mut form) = (multer::Multipart::new(chunks, boundary), Form::default());
    while let Some(part) = parts.next_field().await.map_err(broken_form)? {
        let (name, file_name) = (part.name().unwrap_or_default().to_owned(), part.file_name().map(str::to_owned));
        let content = part.map_err(broken_form).inspect(|_| unparsed.store(0, Relaxed));
        match name.as_str() {
            "data" if form.data.is_none() => {
                (form.data, form.file_name) = (Some(spool(service, content, pass).await?), file_name);
            }
            "spec" if form.spec.is_none() => {
                let spec = form.spec.insert(collect(content, JSON_BYTES, &pass.budget()).await?);
                pass.budget().reserve(parsed_size(spec))?;
            }
            name => bail!(
                MalformedRequest,
                "unexpected part {}: the file goes in `data` and a job's spec in `spec`, once each",
                quoted(name)
            ),
        }
    }
    Ok(form)
}

/// A file sent raw or as multipart `data`, with its name if it has one.
pub async fn file(
    service: &Arc<Service>,
    headers: &HeaderMap,
    body: Body,
    pass: &Arc<Permit>,
) -> Result<(Source, Option<String>)> {
    if !is_multipart(headers) {
        admit_file(service, pass, body.size_hint().lower())?;
        return Ok((spool(service, paced(service, body), pass).await?, None));
    }
    match Box::pin(form(service, headers, body, pass)).await? {
        Form { data: Some(source), file_name, spec: None } => Ok((source, file_name)),
        _ => bail!(MalformedRequest, "this route takes one part, `data`, which holds the file"),
    }
}
