//! What every request goes through: it gets an id, its caller is checked, and its reply is counted and logged.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderName, HeaderValue, Method, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::Route;
use futures_util::FutureExt;
use tower::Service as _;

use super::guard::{Access, Scope};
use crate::error::Error;
use crate::service::Service;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// A log line costs as much as a prediction, so past this many a second requests are only counted.
const LINES_A_SECOND: u64 = 200;

pub struct Gate {
    service: Arc<Service>,
    access: Access,
    next_id: AtomicU64,
    started: Instant,
    /// For successes and for failures: the present second times `LINES_A_SECOND`, plus the lines that it has had.
    lines: [AtomicU64; 2],
}

impl Gate {
    pub fn new(service: Arc<Service>, access: Access) -> Self {
        let next_id = uuid::Uuid::now_v7().as_u64_pair().1.into();
        Self { service, access, next_id, started: Instant::now(), lines: Default::default() }
    }

    pub fn pass(
        self: Arc<Self>,
        mut request: Request,
        route: &mut Route,
    ) -> impl Future<Output = Result<Response, Infallible>> + use<> {
        let (arrived, id, method, uri) =
            (Instant::now(), self.id(&request), name(request.method()), request.uri().clone());
        let (matched, needed) =
            (request.extensions().get::<MatchedPath>().cloned(), Scope::needed(request.method(), uri.path()));
        // A route is always ready, so it can be called without asking.
        let admitted =
            needed.map_or(Ok(()), |needed| self.access.check(&mut request, needed)).map(|()| route.call(request));
        async move {
            let mut response = match admitted {
                Ok(answer) => AssertUnwindSafe(answer)
                    .catch_unwind()
                    .await
                    .unwrap_or_else(|_| Ok(Error::panicked().into_response()))?,
                Err(refusal) => refusal.into_response(),
            };
            let (status, took) = (response.status(), arrived.elapsed());
            self.service.telemetry.answered(
                method,
                matched.as_ref().map_or("none", MatchedPath::as_str),
                status.as_u16(),
                took,
            );
            let is_failure = status.as_u16() >= 400;
            let is_logged = match needed {
                None if !is_failure => false,
                Some(Scope::Write) if !is_failure => true,
                _ => self.may_log(is_failure, arrived + took),
            };
            if is_logged {
                log(&id, method, &uri, &response, took.as_micros() as f64 / 1e3);
            }
            response.headers_mut().insert(REQUEST_ID, id);
            Ok(response)
        }
    }

    /// The caller's own, if it is fit for a log.
    fn id(&self, request: &Request) -> HeaderValue {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:=/+".contains(byte);
        let given = request
            .headers()
            .get(REQUEST_ID)
            .filter(|id| (1..=128).contains(&id.len()) && id.as_bytes().iter().all(is_plain));
        given
            .cloned()
            .unwrap_or_else(|| format!("{:016x}", self.next_id.fetch_add(1, Relaxed)).try_into().expect("hex digits"))
    }

    fn may_log(&self, is_failure: bool, now: Instant) -> bool {
        let first = (now - self.started).as_secs() * LINES_A_SECOND;
        let next = |used: u64| (used < first + LINES_A_SECOND).then(|| used.max(first) + 1);
        self.lines[usize::from(is_failure)].fetch_update(Relaxed, Relaxed, next).is_ok()
    }
}

/// A client may make up a method, but not a label.
fn name(method: &Method) -> &'static str {
    ["POST", "GET", "PUT", "DELETE", "HEAD"].into_iter().find(|known| method == known).unwrap_or("other")
}

/// The query, and the detail of a client's error, may quote the data, so they are left out.
fn log(id: &HeaderValue, method: &str, uri: &Uri, response: &Response, milliseconds: f64) {
    let (request_id, path) = (id.to_str().unwrap_or_default(), &uri.path()[..uri.path().floor_char_boundary(300)]);
    let (status, error) = (response.status().as_u16(), response.extensions().get::<Error>());
    let code = error.map(|error| tracing::field::display(error.code));
    if response.status().is_server_error() {
        let detail = error.map(|error| &error.detail);
        tracing::error!(request_id, method, path, status, milliseconds, code, detail, "request");
    } else {
        let made = response.headers().get(header::LOCATION).and_then(|location| location.to_str().ok());
        tracing::info!(request_id, method, path, status, milliseconds, code, made, "request");
    }
}
