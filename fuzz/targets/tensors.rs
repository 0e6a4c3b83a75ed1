//! A request of the Open Inference Protocol, sent straight to the router. Binary data follows the first zero byte.
#![no_main]

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::body::Body;
use axum::http::Request;
use clap::{Args, Command, FromArgMatches};
use linclass::service::Service;
use linclass::store::{Store, StoreOptions};
use linclass_fuzz::{LIMITS, MODEL_JSON};
use tokio::runtime::{Builder, Runtime};
use tower::ServiceExt;

/// Between them, the models take a tensor for each column, one matrix of numbers, and one vector.
const MODELS: [(&str, &[u8]); 3] = [
    ("mixed", MODEL_JSON),
    ("numbers", include_bytes!("../seeds/model/numbers.json")),
    ("image", include_bytes!("../seeds/model/image.json")),
];

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
static ROUTER: LazyLock<Router> = LazyLock::new(|| RUNTIME.block_on(start()));

fn defaults<T: Args + FromArgMatches>() -> T {
    T::from_arg_matches(&T::augment_args(Command::new("fuzz")).get_matches_from(["fuzz"])).unwrap()
}

async fn start() -> Router {
    let options = StoreOptions { data_dir: tempfile::tempdir().unwrap().keep(), ..StoreOptions::default() };
    let store = Arc::new(Store::open(&options).await.unwrap());
    let service = Service::start(store, LIMITS.clone(), defaults()).await.unwrap();
    let router = linclass::http::api(service, defaults());
    for (name, json) in MODELS {
        let import = Request::post(format!("/api/v1/models/import?name={name}")).body(Body::from(json)).unwrap();
        assert_eq!(router.clone().oneshot(import).await.unwrap().status(), 201);
    }
    router
}

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&ROUTER); }, |input: &[u8]| {
    for (name, _) in MODELS {
        let mut request = Request::post(format!("/v2/models/{name}/infer"));
        let mut body = input.to_vec();
        if let Some(json_length) = input.iter().position(|&byte| byte == 0) {
            body.remove(json_length);
            request = request.header("inference-header-content-length", json_length);
        }
        let status = RUNTIME.block_on(ROUTER.clone().oneshot(request.body(Body::from(body)).unwrap())).unwrap().status();
        assert!(matches!(status.as_u16(), 200 | 400 | 413 | 422), "{status}");
    }
});
