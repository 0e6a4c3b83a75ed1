//! Request bodies. A file is spooled whole before it is read, in memory if it is small and otherwise on disk.
//! Content-Type only matters for telling multipart from the rest.

use std::io::Write;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use tempfile::NamedTempFile;
use utoipa::ToSchema;

use crate::error::{Code, Error, Result, bail, ensure, quoted};
use crate::formats::Source;
use crate::limits::within;
use crate::service::Service;

const IN_MEMORY: usize = 4 << 20;
/// The most that a spec or another small JSON body may hold. It is enough to name 100,000 columns.
const JSON_BYTES: usize = 16 << 20;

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

fn joined(mut chunks: Vec<Bytes>) -> Bytes {
    if chunks.len() == 1 { chunks.remove(0) } else { chunks.concat().into() }
}

async fn spool<E: std::fmt::Display>(
    service: &Arc<Service>,
    mut stream: impl Stream<Item = Result<Bytes, E>> + Unpin,
) -> Result<Source> {
    let (mut chunks, mut waiting, mut total, mut file) = (Vec::new(), 0, 0, None);
    loop {
        let chunk = stream.try_next().await.map_err(broken)?;
        let size = chunk.as_ref().map(Bytes::len);
        (waiting, total) = (waiting + size.unwrap_or(0), total + size.unwrap_or(0) as u64);
        within!(service.limits, max_file_bytes, total, "bytes");
        chunks.extend(chunk);
        if waiting > IN_MEMORY || (size.is_none() && file.is_some()) {
            let (chunks, started) = (std::mem::take(&mut chunks), file.take());
            let append = move |service: &Service| {
                let mut file = started.map_or_else(|| NamedTempFile::new_in(&service.store.blobs.scratch), Ok)?;
                chunks.iter().try_for_each(|chunk| file.write_all(chunk))?;
                Ok(file)
            };
            (file, waiting) = (Some(service.blocking(append).await?), 0);
        }
        if size.is_none() {
            let scratch = service.store.blobs.scratch.clone();
            return Ok(match file {
                Some(file) => Source::temporary(file.into_temp_path(), scratch),
                None => Source::memory(joined(chunks), scratch),
            });
        }
    }
}

/// Reads a body into memory, up to `limit` bytes.
pub async fn collect<E: std::fmt::Display>(
    mut stream: impl Stream<Item = Result<Bytes, E>> + Unpin,
    limit: usize,
) -> Result<Bytes> {
    let (mut chunks, mut total) = (Vec::new(), 0);
    while let Some(chunk) = stream.try_next().await.map_err(broken)? {
        total += chunk.len();
        ensure!(total <= limit, LimitExceeded, "the body is over the limit of {limit} bytes for this route");
        chunks.push(chunk);
    }
    Ok(joined(chunks))
}

pub async fn json(body: Body) -> Result<Bytes> {
    collect(body.into_data_stream(), JSON_BYTES).await
}

pub fn is_multipart(headers: &HeaderMap) -> bool {
    let start = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..19));
    start.is_some_and(|start| start.eq_ignore_ascii_case(b"multipart/form-data"))
}

fn check_length(service: &Service, headers: &HeaderMap) -> Result<()> {
    let declared = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    within!(service.limits, max_file_bytes, declared.unwrap_or(0), "bytes");
    Ok(())
}

pub async fn form(service: &Arc<Service>, headers: &HeaderMap, body: Body) -> Result<Form> {
    check_length(service, headers)?;
    let boundary =
        multer::parse_boundary(String::from_utf8_lossy(headers[header::CONTENT_TYPE].as_bytes())).map_err(broken)?;
    let (mut parts, mut form) = (multer::Multipart::new(body.into_data_stream(), boundary), Form::default());
    while let Some(part) = parts.next_field().await.map_err(broken)? {
        match part.name() {
            Some("data") if form.data.is_none() => {
                form.file_name = part.file_name().map(str::to_owned);
                form.data = Some(spool(service, part).await?);
            }
            Some("spec") if form.spec.is_none() => form.spec = Some(collect(part, JSON_BYTES).await?),
            name => bail!(
                MalformedRequest,
                "unexpected part {}: the file goes in `data` and a job's spec in `spec`, once each",
                quoted(name.unwrap_or_default())
            ),
        }
    }
    Ok(form)
}

/// A file sent raw or as multipart `data`, with its name if it has one.
pub async fn file(service: &Arc<Service>, headers: &HeaderMap, body: Body) -> Result<(Source, Option<String>)> {
    if !is_multipart(headers) {
        check_length(service, headers)?;
        return Ok((spool(service, body.into_data_stream()).await?, None));
    }
    match Box::pin(form(service, headers, body)).await? {
        Form { data: Some(source), file_name, spec: None } => Ok((source, file_name)),
        _ => bail!(MalformedRequest, "this route takes one part, `data`, which holds the file"),
    }
}
