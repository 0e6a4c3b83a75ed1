//! Decodes a request's body as its `Content-Encoding` says (RFC 9110, section 8.4), within the limits on expansion.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder, ZstdDecoder};
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::error::{Code, Error, Result, bail, ensure, quoted};
use crate::limits::{Limits, within};
use crate::memory;

/// The codings that a refusal lists in its `Accept-Encoding`.
pub const SUPPORTED: &str = "gzip, deflate, zstd";
/// Each coding takes a decoder, and no client has a reason to apply more.
const MAX_CODINGS: usize = 2;
/// Decoding this much takes a fraction of a millisecond, after which other requests get their turn.
const CHUNK_BYTES: usize = 64 << 10;
/// RFC 9659 limits the window of the `zstd` coding to this.
const ZSTD_WINDOW_BYTES: usize = 8 << 20;

type Chunks = BoxStream<'static, Result<Bytes>>;

#[derive(Clone, Copy, PartialEq)]
enum Coding {
    Gzip,
    Deflate,
    Zstd,
}

pub struct ContentEncoding {
    /// The codings are in the order in which the client applied them.
    codings: Vec<Coding>,
    counts: Arc<ByteCounts>,
}

#[derive(Default)]
struct ByteCounts {
    sent: AtomicU64,
    decoded: AtomicU64,
}

impl ContentEncoding {
    /// Returns `None` if the body is not encoded.
    pub fn of(headers: &HeaderMap) -> Result<Option<Self>> {
        let mut codings = Vec::new();
        for value in headers.get_all(header::CONTENT_ENCODING) {
            for name in String::from_utf8_lossy(value.as_bytes()).to_lowercase().split(',').map(str::trim) {
                match name {
                    "" | "identity" => {}
                    "gzip" | "x-gzip" => codings.push(Coding::Gzip),
                    "deflate" => codings.push(Coding::Deflate),
                    "zstd" => codings.push(Coding::Zstd),
                    _ => bail!(UnsupportedEncoding, "Content-Encoding {} is not one of {SUPPORTED}", quoted(name)),
                }
            }
        }
        ensure!(codings.len() <= MAX_CODINGS, UnsupportedEncoding, "Content-Encoding may list {MAX_CODINGS} codings");
        Ok((!codings.is_empty()).then(|| Self { codings, counts: Arc::default() }))
    }

    pub fn decode(&self, sent: impl Stream<Item = Result<Bytes>> + Send + 'static, limits: &Limits) -> Chunks {
        let mut chunks = self.count_sent(sent, limits.clone());
        for &coding in self.codings.iter().rev() {
            if coding == Coding::Zstd {
                memory::reserve(ZSTD_WINDOW_BYTES);
            }
            chunks = self.limit_expansion(decompress(chunks, coding), limits.clone());
        }
        let counts = self.counts.clone();
        chunks.inspect_ok(move |chunk| _ = counts.decoded.fetch_add(chunk.len() as u64, Relaxed)).boxed()
    }

    /// The limits for a file that has been decoded. It may itself be compressed, and the two must not multiply.
    pub fn remaining_limits(&self, limits: &Limits) -> Limits {
        let allowed = self.counts.sent.load(Relaxed).saturating_mul(limits.max_expansion);
        let remaining = allowed / self.counts.decoded.load(Relaxed).max(1);
        Limits { max_expansion: remaining.max(1).min(limits.max_expansion), ..limits.clone() }
    }

    fn count_sent(&self, chunks: impl Stream<Item = Result<Bytes>> + Send + 'static, limits: Limits) -> Chunks {
        let counts = self.counts.clone();
        let count = move |chunk: Result<Bytes>| {
            let length = chunk.as_ref().map_or(0, Bytes::len) as u64;
            within!(limits, max_file_bytes, counts.sent.fetch_add(length, Relaxed) + length, "bytes");
            chunk
        };
        chunks.map(count).boxed()
    }

    fn limit_expansion(&self, chunks: Chunks, limits: Limits) -> Chunks {
        let counts = self.counts.clone();
        let mut total = 0;
        let check = move |chunk: Result<Bytes>| {
            total += chunk.as_ref().map_or(0, Bytes::len) as u64;
            let limit = limits.unpacked_bytes(counts.sent.load(Relaxed));
            ensure!(
                total <= limit,
                LimitExceeded,
                "the body decompresses to over {limit} bytes (--max-file-bytes, --max-expansion)"
            );
            chunk
        };
        chunks.map(check).boxed()
    }
}

fn decompress(chunks: Chunks, coding: Coding) -> Chunks {
    let input = StreamReader::new(chunks.map_err(io::Error::other));
    let decoder: Pin<Box<dyn AsyncRead + Send>> = match coding {
        Coding::Gzip => {
            let mut decoder = GzipDecoder::new(input);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
        Coding::Deflate => Box::pin(ZlibDecoder::new(input)),
        Coding::Zstd => {
            let mut decoder = ZstdDecoder::new_for_http(input);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
    };
    let decoded = ReaderStream::with_capacity(decoder, CHUNK_BYTES).map_err(decoding_error);
    decoded
        .then(async |chunk| {
            tokio::task::yield_now().await;
            chunk
        })
        .boxed()
}

/// An error from below the decoder, such as a timeout, comes back out as it went in.
fn decoding_error(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| {
        Code::MalformedRequest.because(format!("the body cannot be decompressed as Content-Encoding says: {error}"))
    })
}
