//! Accepts connections, up to a limit, and drops those whose clients keep it waiting.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutStream;

use super::errors::{InferenceError, PROBLEM, RETRY_AFTER_SECONDS, is_inference_path};
use super::reply::JSON;
use crate::error::Code;
use crate::problem::ProblemDetails;
use crate::service::Service;

/// A client that is still sending gets this long to notice its refusal.
const LINGER: Duration = Duration::from_secs(2);
/// This much of a request shows its method and how its path starts.
const REQUEST_START_BYTES: usize = 32;

/// Returns when the service begins to stop. Requests in flight are among its tasks.
pub async fn serve(service: Arc<Service>, mut listener: TcpListener, router: Router) {
    let max_connections = service.admission.max_connections.min(max_connections_by_system());
    let served = Arc::new(Semaphore::new(max_connections));
    // As many again may be on their way out, refused.
    let open = Arc::new(Semaphore::new(2 * max_connections));
    let stopping = &service.lifecycle.stopping;
    while let Some((mut stream, _)) = stopping.run_until_cancelled(Listener::accept(&mut listener)).await {
        let Ok(open_permit) = open.clone().try_acquire_owned() else { continue };
        let served_permit = served.clone().try_acquire_owned();
        let in_flight = service.lifecycle.tasks.token();
        let service = service.clone();
        let router = router.clone();
        tokio::spawn(async move {
            match served_permit {
                Ok(_permit) => serve_connection(&service, &mut stream, router).await,
                Err(_) => refuse(&service, &mut stream).await,
            }
            drop(in_flight);
            close(stream).await;
            drop(open_permit);
        });
    }
}

async fn serve_connection(service: &Service, stream: &mut TcpStream, router: Router) {
    let client_timeout = service.admission.client_timeout;
    // With a token of its own, a connection does not contend with the others each time that it is polled.
    let stopping = service.lifecycle.stopping.child_token();
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(client_timeout));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(client_timeout)
        .serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router));
    let mut connection = pin!(connection);
    if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

/// Answers 503 without spending a connection's buffers on it.
async fn refuse(service: &Service, stream: &mut TcpStream) {
    service.health.telemetry.record_request("other", "none", 503, Duration::ZERO);
    // Some clients discard a reply that comes before their request, and its path decides the form of the error.
    let mut start = [0; REQUEST_START_BYTES];
    let _ = timeout(LINGER, stream.read(&mut start)).await;
    let error = Code::Unavailable.because("too many connections are open (--max-connections); try again later");
    let (content_type, body) = match String::from_utf8_lossy(&start).split(' ').nth(1).is_some_and(is_inference_path) {
        true => (JSON, serde_json::to_string(&InferenceError { error: &error.detail })),
        false => (PROBLEM, serde_json::to_string(&ProblemDetails::from(&error))),
    };
    let body = body.unwrap_or_default();
    let reply = format!(
        "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: {RETRY_AFTER_SECONDS}\r\n\
         content-type: {content_type}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let _ = stream.write_all(reply.as_bytes()).await;
}

/// Closing with bytes unread would reset the connection, and the client might lose its reply.
async fn close(mut stream: TcpStream) {
    if stream.shutdown().await.is_ok() {
        let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }
}

/// Raises the limit on file descriptors as far as it goes, and returns how many connections they are enough for.
#[cfg(unix)]
fn max_connections_by_system() -> usize {
    use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
    const DESCRIPTORS_FOR_STORE: u64 = 256;
    const MIN_CONNECTIONS: u64 = 16;
    let maximum = getrlimit(Nofile).maximum;
    let _ = setrlimit(Nofile, Rlimit { current: maximum, maximum });
    let Some(descriptors) = getrlimit(Nofile).current else { return usize::MAX };
    (descriptors.saturating_sub(DESCRIPTORS_FOR_STORE) / 2).max(MIN_CONNECTIONS) as usize
}

#[cfg(not(unix))]
fn max_connections_by_system() -> usize {
    usize::MAX
}
