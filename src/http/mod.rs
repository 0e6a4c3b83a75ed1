//! The routes, one file a resource. Each is declared once, for both the router and the OpenAPI document.
//! A handler only translates between HTTP and a call to a part of the [`Service`].

mod accept;
mod access;
mod body;
mod connections;
mod console;
mod content_encoding;
mod datasets;
mod errors;
mod evaluations;
mod health;
mod idempotency;
mod imports;
mod inference;
mod jobs;
mod logs;
mod middleware;
mod models;
mod monitoring;
mod predictions;
mod query;
mod reply;
mod rows;
mod schemas;
mod viewpoints;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, Uri, header};
use axum::routing::{Route, get};
use tower::layer::layer_fn;
use utoipa::OpenApi;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use utoipa_swagger_ui::{Config, SwaggerUi};

pub use self::access::Access;
pub use self::connections::serve;
use self::middleware::Middleware;
pub use self::query::{Nothing, parse_query};
use crate::error::{Code, quoted};
use crate::service::Service;

type ServiceState = axum::extract::State<Arc<Service>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "linclass", description = "Trains and serves linear classifiers.", license(name = "MIT OR Apache-2.0")),
    security((), ("key" = [])),
    components(schemas(crate::problem::ProblemDetails, errors::InferenceError))
)]
struct Api;

fn routes() -> OpenApiRouter<Arc<Service>> {
    OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(datasets::upload_dataset, datasets::list_datasets))
        .routes(routes!(datasets::combine_datasets))
        .routes(routes!(imports::import_dataset))
        .routes(routes!(imports::list_imports))
        .routes(routes!(imports::get_import))
        .routes(routes!(imports::cancel_import))
        .routes(routes!(datasets::get_dataset, datasets::delete_dataset))
        .routes(routes!(datasets::preview_dataset))
        .routes(routes!(datasets::dataset_histograms))
        .routes(routes!(jobs::create_job, jobs::list_jobs))
        .routes(routes!(jobs::get_job))
        .routes(routes!(jobs::job_events))
        .routes(routes!(jobs::cancel_job))
        .routes(routes!(models::list_models))
        .routes(routes!(models::get_model, models::delete_model))
        .routes(routes!(models::list_versions))
        .routes(routes!(models::set_alias, models::delete_alias))
        .routes(routes!(predictions::predict))
        .routes(routes!(evaluations::evaluate))
        .routes(routes!(evaluations::compare))
        .routes(routes!(evaluations::mistakes))
        .routes(routes!(monitoring::drift))
        .routes(routes!(monitoring::monitor))
        .routes(routes!(logs::set_log, logs::get_log, logs::delete_log))
        .routes(routes!(logs::feedback))
        .routes(routes!(logs::log_dataset))
        .routes(routes!(viewpoints::effects))
        .routes(routes!(viewpoints::weights))
        .routes(routes!(viewpoints::templates))
        .routes(routes!(viewpoints::boundary))
        .routes(routes!(models::export_model))
        .routes(routes!(models::import_model))
        .merge(probes())
        .merge(inference::routes())
}

fn probes() -> OpenApiRouter<Arc<Service>> {
    OpenApiRouter::new().routes(routes!(health::live)).routes(routes!(health::ready)).routes(routes!(health::metrics))
}

/// The text of `openapi.yaml`.
pub fn openapi_yaml() -> String {
    let mut api = routes().into_openapi();
    let bearer = SecurityScheme::Http(HttpBuilder::new().scheme(HttpAuthScheme::Bearer).build());
    api.components.get_or_insert_default().add_security_scheme("key", bearer);
    for (path, item) in &mut api.paths.paths {
        let failure = error_response(path);
        for operation in [&mut item.get, &mut item.post, &mut item.put, &mut item.delete].into_iter().flatten() {
            operation.responses.responses.entry("default".to_owned()).or_insert_with(|| failure.clone().into());
        }
    }
    api.to_yaml().expect("the document serialises")
}

fn error_response(path: &str) -> openapi::Response {
    let (content_type, schema) =
        if errors::is_inference_path(path) { (reply::JSON, "InferenceError") } else { (errors::PROBLEM, "Problem") };
    let content = Content::new(Some(Ref::from_schema_name(schema)));
    ResponseBuilder::new().description("What went wrong, and what to change").content(content_type, content).build()
}

/// Every route.
pub fn api(service: Arc<Service>, access: Access) -> Router {
    let docs = SwaggerUi::new("/docs").config(Config::new(["/openapi.yaml"]).validator_url("none"));
    let router = Router::from(routes())
        .route("/openapi.yaml", get(async || ([(header::CONTENT_TYPE, "application/yaml")], openapi_yaml())))
        .merge(docs)
        .merge(console::routes());
    with_middleware(router, "/docs lists them", service, access)
}

/// The routes of a process that only works on jobs.
pub fn probes_only(service: Arc<Service>, access: Access) -> Router {
    with_middleware(probes().into(), "this replica has --role worker", service, access)
}

/// Also adds the replies to unknown routes, which end with the `hint`, and to unknown methods.
fn with_middleware(router: Router<Arc<Service>>, hint: &'static str, service: Arc<Service>, access: Access) -> Router {
    let no_route =
        async move |uri: Uri| Code::NotFound.because(format!("there is no route {}; {hint}", quoted(uri.path())));
    let no_method = async |method: Method, uri: Uri| {
        Code::MethodNotAllowed.because(format!("{} does not take {method}", quoted(uri.path())))
    };
    let middleware = Arc::new(Middleware::new(service.health.telemetry.clone(), access));
    let wrap = move |mut route: Route| {
        let middleware = middleware.clone();
        tower::service_fn(move |request| middleware.clone().handle(request, &mut route))
    };
    router.fallback(no_route).method_not_allowed_fallback(no_method).layer(layer_fn(wrap)).with_state(service)
}
