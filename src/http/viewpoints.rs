//! The three ways to read a model: its weights, its templates and its boundary.

use axum::Json;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::body::File;
use super::models::Reference;
use super::query::{Path, Query};
use super::{Shared, reply};
use crate::error::{Code, Result, ensure};
use crate::export;
use crate::export::templates::Templates;
use crate::export::weights::Weights;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WeightsQuery {
    /// Appends the bias to each row, as the weight of a constant 1.
    bias_trick: Option<bool>,
}

/// Read the weights, in the units of the raw columns
#[utoipa::path(get, path = "/api/v1/models/{ref}/weights", tag = "viewpoints", params(Reference, WeightsQuery), responses((status = 200, description = "The weights", body = Weights)))]
pub async fn weights(
    service: Shared,
    Path(reference): Path<String>,
    Query(query, _): Query<WeightsQuery>,
) -> Result<Response> {
    let (_, served, _memory) = service.model_to_show(&reference).await?;
    Ok(reply::spooled(&service, reply::JSON, move |_, out| {
        export::weights::write(&served.model, query.bias_trick == Some(true), out)
    })
    .await?
    .0)
}

#[derive(PartialEq, Deserialize, ToSchema)]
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
    service: Shared,
    Path(reference): Path<String>,
    Query(query, _): Query<TemplatesQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let ((_, served, _memory), top) = (service.model_to_show(&reference).await?, query.top.unwrap_or(10));
    ensure!((1..=1000).contains(&top), InvalidQuery, "`top` must be from 1 to 1000");
    let classes: Vec<usize> = match query.class {
        Some(class) => vec![
            served
                .model
                .classes
                .named(&class.into(), "class")
                .map_err(|error| Code::InvalidQuery.because(error.detail))?,
        ],
        None => (0..served.model.classes.len()).collect(),
    };
    let accepts_png = headers.get(header::ACCEPT).is_some_and(|accepted| accepted.as_bytes().starts_with(b"image/png"));
    let is_picture = query.format.map_or(accepts_png, |format| format == TemplateFormat::Png);
    let draw = move |_: &_| match is_picture {
        true => export::templates::picture(&served.model, &classes).map(|png| reply::typed("image/png", png)),
        false => Ok(Json(export::templates::strongest(&served.model, &classes, top)).into_response()),
    };
    service.blocking(draw).await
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
    service: Shared,
    Path(reference): Path<String>,
    Query(query, _): Query<BoundaryQuery>,
) -> Result<Response> {
    let (_, served, _memory) = service.model_to_show(&reference).await?;
    let table = service.table(served.model.card.spec.dataset.as_deref().unwrap_or_default()).await.ok();
    let svg = service
        .blocking(move |_| {
            export::boundary::draw(&served.model, table.as_deref(), query.x.as_deref(), query.y.as_deref())
        })
        .await?;
    let mut response = reply::typed("image/svg+xml", svg);
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("default-src 'none'"));
    Ok(response)
}
