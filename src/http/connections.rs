//! Accepts connections, up to a limit, and drops those whose clients keep it waiting.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutStream;

use crate::error::Code;
use crate::problem::ProblemDetails;
use crate::service::Service;

/// How long a client that is still sending gets to notice its refusal.
const LINGER: Duration = Duration::from_secs(2);
/// Descriptors that are left for the store.
#[cfg(unix)]
const OWN_FILES: u64 = 256;

/// Returns when the service begins to stop. Requests in flight are among its tasks.
pub async fn serve(service: Arc<Service>, mut listener: TcpListener, router: Router) {
    let most = service.admission.most_connections.min(allowed_by_system());
    // As many again may be on their way out, refused.
    let (served, open) = (Arc::new(Semaphore::new(most)), Arc::new(Semaphore::new(2 * most)));
    while let Some((mut stream, _)) = service.stopping.run_until_cancelled(Listener::accept(&mut listener)).await {
        let Ok(open) = open.clone().try_acquire_owned() else { continue };
        let (service, router, admitted) = (service.clone(), router.clone(), served.clone().try_acquire_owned());
        let in_flight = service.tasks.token();
        tokio::spawn(async move {
            match admitted {
                Ok(_admitted) => converse(&service, &mut stream, router).await,
                Err(_) => refuse(&service, &mut stream).await,
            }
            drop(in_flight);
            // Closing with bytes unread would reset the connection, and the client might lose its reply.
            if stream.shutdown().await.is_ok() {
                let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
            }
            drop(open);
        });
    }
}

async fn converse(service: &Service, stream: &mut TcpStream, router: Router) {
    let (patience, stopping) = (service.admission.patience, service.stopping.child_token());
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(patience));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(patience)
        .serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router));
    let mut connection = pin!(connection);
    if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

async fn refuse(service: &Service, stream: &mut TcpStream) {
    service.telemetry.answered("other", "none", 503, Duration::ZERO);
    let error = Code::Unavailable.because("too many connections are open (--max-connections); try again later");
    let problem = serde_json::to_string(&ProblemDetails::from(&error)).unwrap_or_default();
    let reply = format!(
        "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 2\r\ncontent-type: {}\r\ncontent-length: {}\r\n\r\n{problem}",
        super::reply::PROBLEM,
        problem.len()
    );
    // Some clients discard a reply that comes before their request.
    let _ = timeout(LINGER, stream.readable()).await;
    let _ = stream.write_all(reply.as_bytes()).await;
}

/// The most connections that there are descriptors for, once their limit has been raised as far as it goes.
fn allowed_by_system() -> usize {
    #[cfg(unix)]
    {
        use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Nofile).maximum;
        let _ = setrlimit(Nofile, Rlimit { current: maximum, maximum });
        getrlimit(Nofile).current.map_or(usize::MAX, |files| (files.saturating_sub(OWN_FILES) / 2).max(16) as usize)
    }
    #[cfg(not(unix))]
    usize::MAX
}
