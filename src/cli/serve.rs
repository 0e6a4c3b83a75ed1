//! `linclass serve`: the store, the workers and the routes, until a signal says to stop.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use axum::serve::ListenerExt;
use linclass::http::{Access, ApiKey};
use linclass::limits::Limits;
use linclass::service::Service;
use linclass::{Code, Error, Result};
use tokio::net::TcpListener;
use tracing_subscriber::EnvFilter;

/// How long requests in flight get to finish.
const GRACE: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on. Beyond loopback it needs --api-key or --allow-anonymous
    #[arg(long, env = "LINCLASS_LISTEN", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// The folder for the database, datasets and models
    #[arg(long, env = "LINCLASS_DATA_DIR", default_value = "./linclass-data")]
    data_dir: PathBuf,
    /// Jobs that run at once. With 0, jobs only queue
    #[arg(long, env = "LINCLASS_WORKERS", default_value_t = 2)]
    workers: usize,
    /// Threads for each job [default: one a core]
    #[arg(long, env = "LINCLASS_THREADS")]
    threads: Option<NonZero<usize>>,
    /// Keys that callers must send, separated by commas: SECRET, or predict:SECRET, read:SECRET or write:SECRET
    #[arg(long, env = "LINCLASS_API_KEY", value_delimiter = ',', hide_env_values = true)]
    api_key: Vec<ApiKey>,
    /// With no key, answer anyone who can reach the address
    #[arg(long, env = "LINCLASS_ALLOW_ANONYMOUS", value_parser = clap::builder::BoolishValueParser::new())]
    allow_anonymous: bool,
    /// Memory for models that are kept ready
    #[arg(long, env = "LINCLASS_MODEL_CACHE_BYTES", default_value_t = 2 << 30)]
    model_cache_bytes: u64,
    #[command(flatten)]
    limits: Limits,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        if !self.listen.ip().is_loopback() && self.api_key.is_empty() && !self.allow_anonymous {
            return Err(Code::Forbidden
                .because(format!("{} is open to other machines; set --api-key, or --allow-anonymous", self.listen)));
        }
        let filter = EnvFilter::try_from_env("LINCLASS_LOG").unwrap_or_else(|_| EnvFilter::new("linclass=info"));
        tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_target(false)
            .with_ansi(std::io::stderr().is_terminal())
            .with_writer(std::io::stderr)
            .init();
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(self.serve());
        runtime.shutdown_background();
        outcome
    }

    async fn serve(self) -> Result<()> {
        let service = Service::open(&self.data_dir, self.limits, self.model_cache_bytes)
            .await
            .map_err(|error| error.at(self.data_dir.display()))?;
        let listener = TcpListener::bind(self.listen).await.map_err(|error| Error::from(error).at(self.listen))?;
        let threads = self.threads.map_or_else(std::thread::available_parallelism, Ok)?;
        let workers = linclass::worker::start(&service, self.workers, threads.get())?;
        let router = linclass::http::router(
            service.clone(),
            Access { keys: self.api_key, allow_anonymous: self.allow_anonymous },
        );
        let asked_to_stop = stop_signal()?;
        tracing::info!("listening on http://{}", listener.local_addr()?);
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let requests = tokio::spawn(
            axum::serve(listener, router)
                .with_graceful_shutdown(service.stopping.clone().cancelled_owned())
                .into_future(),
        );
        asked_to_stop.await;
        tracing::info!("stopping");
        service.stopping.cancel();
        let finish = async {
            let _ = tokio::join!(requests, workers.join_all());
            service.store.close().await;
        };
        tokio::time::timeout(GRACE, finish)
            .await
            .unwrap_or_else(|_| tracing::warn!("stopped before every request and job had finished"));
        Ok(())
    }
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
