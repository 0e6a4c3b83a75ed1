//! What every request goes through: it gets an id and an account of memory, its caller is checked, and its reply is counted and logged.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderName, HeaderValue, Method, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::Route;
use futures_util::FutureExt;
use tower::Service as _;

use super::access::{Access, Scope};
use super::errors;
use crate::error::Error;
use crate::memory::Account;
use crate::service::Telemetry;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// These keep a line of the log short, whatever a client sends.
const MAX_ID_BYTES: usize = 128;
const MAX_LOGGED_PATH_BYTES: usize = 300;
/// A log line costs as much as a prediction, so past this many a second requests are only counted.
const MAX_LINES_PER_SECOND: u64 = 200;

pub struct Middleware {
    telemetry: Arc<Telemetry>,
    access: Access,
    next_id: AtomicU64,
    logged_successes: RateLimiter,
    logged_failures: RateLimiter,
}

/// What is kept of a request while its handler has it.
struct RequestInfo {
    id: HeaderValue,
    arrived: Instant,
    method: &'static str,
    uri: Uri,
    route: Option<MatchedPath>,
    required_scope: Option<Scope>,
}

impl Middleware {
    pub fn new(telemetry: Arc<Telemetry>, access: Access) -> Self {
        // Ids start at a random number, so that those of different processes do not collide.
        let next_id = uuid::Uuid::now_v7().as_u64_pair().1.into();
        Self { telemetry, access, next_id, logged_successes: RateLimiter::new(), logged_failures: RateLimiter::new() }
    }

    pub fn handle(
        self: Arc<Self>,
        mut request: Request,
        route: &mut Route,
    ) -> impl Future<Output = Result<Response, Infallible>> + use<> {
        let info = RequestInfo {
            id: self.request_id(&request),
            arrived: Instant::now(),
            method: method_label(request.method()),
            uri: request.uri().clone(),
            route: request.extensions().get().cloned(),
            required_scope: Scope::required(request.method(), request.uri().path()),
        };
        let authorised = info.required_scope.map_or(Ok(()), |scope| self.access.check(&mut request, scope));
        // A route is always ready, so it can be called without asking.
        let handler = authorised.map(|()| route.call(request));
        let charged = Account::default().run_async(async { Ok(handler?.await.into_response()) });
        async move {
            let outcome = AssertUnwindSafe(charged).catch_unwind().await;
            let mut response = outcome.unwrap_or_else(|_| Err(Error::panicked())).into_response();
            if errors::is_inference_path(info.uri.path()) {
                response = errors::to_inference_form(response);
            }
            self.record(&info, &response);
            response.headers_mut().insert(REQUEST_ID, info.id);
            Ok(response)
        }
    }

    /// The caller's own id is used if it is fit for a log.
    fn request_id(&self, request: &Request) -> HeaderValue {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:=/+".contains(byte);
        match request.headers().get(REQUEST_ID) {
            Some(id) if (1..=MAX_ID_BYTES).contains(&id.len()) && id.as_bytes().iter().all(is_plain) => id.clone(),
            _ => format!("{:016x}", self.next_id.fetch_add(1, Relaxed)).try_into().expect("hex digits"),
        }
    }

    fn record(&self, info: &RequestInfo, response: &Response) {
        let duration = info.arrived.elapsed();
        let status = response.status();
        let route = info.route.as_ref().map_or("none", MatchedPath::as_str);
        self.telemetry.record_request(info.method, route, status.as_u16(), duration);
        let now = info.arrived + duration;
        let is_logged = match info.required_scope {
            _ if status.is_client_error() || status.is_server_error() => self.logged_failures.allows(now),
            None => false,
            Some(Scope::Write) => true,
            Some(_) => self.logged_successes.allows(now),
        };
        if is_logged {
            log(info, response, duration);
        }
    }
}

/// Allows [`MAX_LINES_PER_SECOND`] in each second.
struct RateLimiter {
    started: Instant,
    /// This is the present second times the limit, plus the lines that this second has had.
    used: AtomicU64,
}

impl RateLimiter {
    fn new() -> Self {
        Self { started: Instant::now(), used: 0.into() }
    }

    fn allows(&self, now: Instant) -> bool {
        let first = (now - self.started).as_secs() * MAX_LINES_PER_SECOND;
        let next = |used: u64| (used < first + MAX_LINES_PER_SECOND).then(|| used.max(first) + 1);
        self.used.fetch_update(Relaxed, Relaxed, next).is_ok()
    }
}

/// A client may make up a method, but that must not make a new series of metrics.
fn method_label(method: &Method) -> &'static str {
    ["POST", "GET", "PUT", "DELETE", "HEAD"].into_iter().find(|known| method == known).unwrap_or("other")
}

/// The query, and the detail of a client's error, may quote the data, so they are left out.
fn log(info: &RequestInfo, response: &Response, duration: Duration) {
    let request_id = info.id.to_str().unwrap_or_default();
    let method = info.method;
    let path = info.uri.path();
    let path = &path[..path.floor_char_boundary(MAX_LOGGED_PATH_BYTES)];
    let status = response.status().as_u16();
    let milliseconds = duration.as_micros() as f64 / 1e3;
    let error = response.extensions().get::<Error>();
    let code = error.map(|error| tracing::field::display(error.code));
    if response.status().is_server_error() {
        let detail = error.map(|error| &error.detail);
        tracing::error!(request_id, method, path, status, milliseconds, code, detail, "request");
    } else {
        let made = response.headers().get(header::LOCATION).and_then(|location| location.to_str().ok());
        tracing::info!(request_id, method, path, status, milliseconds, code, made, "request");
    }
}
