//! Calls the routes with no socket in between, and keeps no reply whole unless it is asked to.

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::Request;
use clap::Parser;
use futures_util::TryStreamExt;
use linclass::http::{self, Access};
use linclass::limits::Limits;
use linclass::service::{Capacity, Service};
use linclass::store::{Store, StoreOptions};
use linclass::worker::{self, WorkerOptions};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tower::ServiceExt;

use crate::watch;

/// A body arrives in pieces, as it would from a socket.
const PIECE_BYTES: usize = 64 << 10;
/// The start of a reply is enough to find an id or an error in.
const KEPT_BYTES: usize = 2000;

#[derive(Parser)]
struct Flags {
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

pub struct Client {
    runtime: Runtime,
    router: Router,
    _folder: TempDir,
}

impl Client {
    /// With no cache, every request loads its model.
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let data = format!("--data-dir={}", folder.path().display());
        let flags = Flags::parse_from(["linclass", &data, "--threads=2", "--model-cache-bytes=1"]);
        let runtime = Runtime::new().unwrap();
        let router = runtime.block_on(async {
            let store = Store::open(&flags.store).await.unwrap();
            let service = Service::start(store.into(), flags.limits, flags.capacity).await.unwrap();
            worker::start(&service, flags.workers).unwrap();
            http::api(service, flags.access.for_address(([127, 0, 0, 1], 0).into()).unwrap())
        });
        Self { runtime, router, _folder: folder }
    }

    /// Watches a request, which must succeed, and returns up to `kept` bytes of its reply.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
        kept: usize,
    ) -> Vec<u8> {
        let body: Bytes = body.into();
        let pieces: Vec<Bytes> = body.chunks(PIECE_BYTES).map(|piece| body.slice_ref(piece)).collect();
        let pieces = futures_util::stream::iter(pieces.into_iter().map(Ok::<_, std::io::Error>));
        let uri = if path.starts_with('/') { path.to_owned() } else { format!("/api/v1/{path}") };
        let request = Request::builder().method(method).uri(uri).header("host", "localhost");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let request = request.body(Body::from_stream(pieces)).unwrap();
        let mut start = Vec::with_capacity(kept);
        let call = async {
            let reply = self.router.clone().oneshot(request).await.unwrap();
            let status = reply.status();
            let mut chunks = reply.into_body().into_data_stream();
            while let Some(chunk) = chunks.try_next().await.unwrap() {
                start.extend(chunk.iter().take(kept - start.len()));
            }
            status
        };
        let status = watch::during(|| self.runtime.block_on(call));
        assert!(status.is_success(), "{method} {path}: {}", String::from_utf8_lossy(&start));
        crate::assert_metered();
        start
    }

    pub fn get(&self, path: &str) {
        self.send("GET", path, &[], "", KEPT_BYTES);
    }

    pub fn post(&self, path: &str, body: impl Into<Bytes>) -> String {
        String::from_utf8_lossy(&self.send("POST", path, &[], body, KEPT_BYTES)).into_owned()
    }

    /// Returns the id of the dataset that a route makes.
    pub fn create(&self, path: &str, body: impl Into<Bytes>) -> String {
        self.post(path, body).split('"').skip_while(|&word| word != "id").nth(2).unwrap().to_owned()
    }

    pub fn upload(&self, file: impl Into<Bytes>) -> String {
        self.create("datasets", file)
    }

    /// The model is called `m`, and its target is `y` unless the spec says otherwise.
    pub fn train(&self, dataset: &str, mut spec: Value) {
        for (field, value) in [("dataset", dataset), ("model", "m"), ("target", "y")] {
            spec.as_object_mut().unwrap().entry(field).or_insert(json!(value));
        }
        let job = self.post("jobs?wait=300", spec.to_string());
        assert!(job.contains(r#""status":"succeeded""#), "{job}");
    }
}
