//! `linclass serve`: the store, the workers and the routes, until a signal says to stop.

use std::io;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use linclass::http::{self, Access};
use linclass::limits::Limits;
use linclass::service::{Capacity, Service};
use linclass::store::{Store, StoreOptions};
use linclass::worker::{self, WorkerOptions};
use linclass::{Code, Error, Result, memory};
use tokio::net::TcpListener;
use tokio::runtime::Builder;

use super::logging::LogFormat;

/// How long requests in flight get to finish.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(8);
/// The stacks of the threads that requests block on may take the memory divided by this. Each job needs one more.
const STACKS_DIVISOR: u64 = 16;
const STACK_BYTES: u64 = 2 << 20;
const BLOCKING_THREADS: RangeInclusive<u64> = 8..=512;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Role {
    /// Answers requests and runs jobs
    All,
    /// Only answers requests
    Api,
    /// Only runs jobs, and answers /health and /metrics
    Worker,
}

#[derive(clap::Args)]
pub struct Address {
    /// The address to listen on. Beyond loopback it needs --api-key or --allow-anonymous
    #[arg(long, env = "LINCLASS_LISTEN", default_value = "127.0.0.1:8080")]
    pub listen: SocketAddr,
}

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    address: Address,
    /// What this replica does. Other than `all`, it needs --database-url and --storage-url
    #[arg(long, env = "LINCLASS_ROLE", value_enum, default_value = "all")]
    role: Role,
    /// The form of the log on standard error
    #[arg(long, env = "LINCLASS_LOG_FORMAT", value_enum, default_value = "text")]
    log_format: LogFormat,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    store: StoreOptions,
    #[command(flatten)]
    workers: WorkerOptions,
    #[command(flatten)]
    capacity: Capacity,
    #[command(flatten)]
    limits: Limits,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        if self.role != Role::All && !self.store.is_for_replicas() {
            return Err(
                Code::InvalidQuery.because("--role needs --database-url and --storage-url, which replicas share")
            );
        }
        let _log = self.log_format.start();
        let stacks =
            (memory::share(STACKS_DIVISOR) / STACK_BYTES).clamp(*BLOCKING_THREADS.start(), *BLOCKING_THREADS.end());
        let blocking_threads = stacks as usize + self.workers.count();
        let threads = |variable| memory::threads(std::env::var(variable).ok().and_then(|count| count.parse().ok()));
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads("RAYON_NUM_THREADS"))
            .build_global()
            .map_err(io::Error::other)?;
        let mut runtime = Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads(threads("TOKIO_WORKER_THREADS"))
            .max_blocking_threads(blocking_threads)
            .enable_all()
            .build()?;
        let outcome = runtime.block_on(self.serve());
        runtime.shutdown_background();
        outcome
    }

    async fn serve(self) -> Result<()> {
        let Address { listen } = self.address;
        let access = self.access.for_address(listen)?;
        let store = Arc::new(Store::open(&self.store).await?);
        let service = Service::start(store.clone(), self.limits, self.capacity).await?;
        let listener = TcpListener::bind(listen).await.map_err(|error| Error::from(error).at(listen))?;
        let asked_to_stop = stop_signal()?;
        tracing::info!("listening on http://{}", listener.local_addr()?);
        if self.role != Role::Api {
            worker::start(&service, self.workers)?;
        }
        let router = match self.role {
            Role::Worker => http::probes_only(service.clone(), access),
            Role::All | Role::Api => http::api(service.clone(), access),
        };
        service.lifecycle.tasks.spawn(http::serve(service.clone(), listener, router));
        asked_to_stop.await;
        tracing::info!("stopping");
        let finish = async {
            service.stop().await;
            store.close().await;
        };
        tokio::time::timeout(SHUTDOWN_TIMEOUT, finish)
            .await
            .unwrap_or_else(|_| tracing::warn!("stopped before every request and job had finished"));
        Ok(())
    }
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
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
