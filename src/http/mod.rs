//! The routes, one file a resource. Each is declared once, for both the router and the OpenAPI document.

mod body;
mod connections;
mod console;
mod datasets;
mod evaluations;
mod gate;
mod guard;
mod health;
mod idempotency;
mod inference;
mod jobs;
mod models;
mod predictions;
mod query;
mod reply;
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

pub use self::connections::serve;
use self::gate::Gate;
pub use self::guard::Access;
pub use self::query::{Nothing, parse_query};
use crate::error::{Code, quoted};
use crate::service::Service;

type Shared = axum::extract::State<Arc<Service>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "linclass", description = "Trains and serves linear classifiers.", license(name = "MIT OR Apache-2.0")),
    security((), ("key" = [])),
    components(schemas(crate::problem::ProblemDetails))
)]
struct Api;

fn routes() -> OpenApiRouter<Arc<Service>> {
    OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(datasets::upload_dataset, datasets::list_datasets))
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
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let failure: openapi::Response = ResponseBuilder::new()
        .description("What went wrong, and what to change")
        .content(reply::PROBLEM, problem)
        .build();
    for item in api.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.post, &mut item.put, &mut item.delete].into_iter().flatten() {
            operation.responses.responses.entry("default".to_owned()).or_insert_with(|| failure.clone().into());
        }
    }
    api.to_yaml().expect("the document serialises")
}

/// Every route.
pub fn api(service: Arc<Service>, access: Access) -> Router {
    let docs = SwaggerUi::new("/docs").config(Config::new(["/openapi.yaml"]).validator_url("none"));
    let router = Router::from(routes())
        .route("/openapi.yaml", get(async || ([(header::CONTENT_TYPE, "application/yaml")], openapi_yaml())))
        .merge(docs)
        .merge(console::routes());
    finish(router, "/docs lists them", service, access)
}

/// The routes of a process that only works on jobs.
pub fn probes_only(service: Arc<Service>, access: Access) -> Router {
    finish(probes().into(), "this replica has --role worker", service, access)
}

fn finish(router: Router<Arc<Service>>, hint: &'static str, service: Arc<Service>, access: Access) -> Router {
    let no_route =
        async move |uri: Uri| Code::NotFound.because(format!("there is no route {}; {hint}", quoted(uri.path())));
    let no_method = async |method: Method, uri: Uri| {
        Code::MethodNotAllowed.because(format!("{} does not take {method}", quoted(uri.path())))
    };
    let gate = Arc::new(Gate::new(service.clone(), access));
    let gated = move |mut route: Route| {
        let gate = gate.clone();
        tower::service_fn(move |request| gate.clone().pass(request, &mut route))
    };
    router.fallback(no_route).method_not_allowed_fallback(no_method).layer(layer_fn(gated)).with_state(service)
}
