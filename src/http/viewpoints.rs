//! The ways to read a model: its effects, its weights, its templates and its boundary.

use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::query::{Path, Query};
use super::schemas::{File, Reference};
use super::{ServiceState, accept, reply};
use crate::error::{Result, ensure};
use crate::export::effects::Effects;
use crate::export::templates::Templates;
use crate::export::weights::{self, Weights};
use crate::service::TemplateView;

const PNG: &str = "image/png";
const TEMPLATE_FORMATS: [(TemplateFormat, &str); 2] = [(TemplateFormat::Json, reply::JSON), (TemplateFormat::Png, PNG)];
const DEFAULT_TOP: usize = 10;
const MAX_TOP: usize = 1000;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EffectsQuery {
    /// The class whose score is shown. By default the positive one, or else the first.
    class: Option<String>,
    /// Only the effects that depend on this input.
    column: Option<String>,
    /// Only this many, the most important. By default all.
    #[param(minimum = 1)]
    top: Option<usize>,
}

/// Read each column's curve or levels, and each interaction's table
#[utoipa::path(get, path = "/api/v1/models/{ref}/effects", tag = "viewpoints", params(Reference, EffectsQuery), responses((status = 200, description = "The effects", body = Effects)))]
pub async fn effects(
    service: ServiceState,
    Path(reference): Path<String>,
    Query(query, _): Query<EffectsQuery>,
) -> Result<Response> {
    let top = query.top.unwrap_or(usize::MAX);
    ensure!(top >= 1, InvalidQuery, "`top` must be at least 1");
    let output = service.exporter.effects(&reference, query.class, query.column, top).await?;
    Ok(reply::from_output(reply::JSON, output))
}

/// Read the weights, in the units of the raw columns
#[utoipa::path(get, path = "/api/v1/models/{ref}/weights", tag = "viewpoints", params(Reference, weights::Options), responses((status = 200, description = "The weights", body = Weights)))]
pub async fn weights(
    service: ServiceState,
    Path(reference): Path<String>,
    Query(query, _): Query<weights::Options>,
) -> Result<Response> {
    let output = service.exporter.weights(&reference, query).await?;
    Ok(reply::from_output(reply::JSON, output))
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TemplateFormat {
    Json,
    Png,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TemplatesQuery {
    /// `Accept: image/png` does the same as `png`.
    #[param(inline)]
    format: Option<TemplateFormat>,
    /// Only this class.
    class: Option<String>,
    /// Features on each side. By default 10.
    #[param(minimum = 1, maximum = 1000)]
    top: Option<usize>,
}

/// Read each class's strongest features, or see them as pictures
#[utoipa::path(get, path = "/api/v1/models/{ref}/templates", tag = "viewpoints", params(Reference, TemplatesQuery),
    responses((status = 200, description = "The templates", content((Templates = "application/json"), (File = "image/png")))))]
pub async fn templates(
    service: ServiceState,
    Path(reference): Path<String>,
    Query(query, _): Query<TemplatesQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let top = query.top.unwrap_or(DEFAULT_TOP);
    ensure!((1..=MAX_TOP).contains(&top), InvalidQuery, "`top` must be from 1 to {MAX_TOP}");
    let (view, content_type) = match query.format.unwrap_or_else(|| accept::negotiate(&headers, &TEMPLATE_FORMATS).0) {
        TemplateFormat::Json => (TemplateView::Strongest(top), reply::JSON),
        TemplateFormat::Png => (TemplateView::Png, PNG),
    };
    let output = service.exporter.templates(&reference, query.class, view).await?;
    let mut response = reply::from_output(content_type, output);
    response.headers_mut().insert(header::VARY, HeaderValue::from_static("accept"));
    Ok(response)
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct BoundaryQuery {
    /// A number, a time, or a position such as `pixels[17]`. By default the strongest.
    x: Option<String>,
    y: Option<String>,
}

/// See the decision regions over two features, with some training rows if their dataset still exists
#[utoipa::path(get, path = "/api/v1/models/{ref}/boundary", tag = "viewpoints", params(Reference, BoundaryQuery),
    responses((status = 200, description = "The picture", body = String, content_type = "image/svg+xml")))]
pub async fn boundary(
    service: ServiceState,
    Path(reference): Path<String>,
    Query(query, _): Query<BoundaryQuery>,
) -> Result<Response> {
    let output = service.exporter.boundary(&reference, query.x, query.y).await?;
    let mut response = reply::from_output("image/svg+xml", output);
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("default-src 'none'"));
    Ok(response)
}
