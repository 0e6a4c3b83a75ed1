//! `/models`: the registry, and models that leave and come back.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::body::RequestBody;
use super::idempotency::Idempotency;
use super::query::{PageQuery, Path, Query};
use super::reply::Json;
use super::schemas::{File, FileForm, Reference};
use super::{ServiceState, reply};
use crate::error::{Code, Result, ensure};
use crate::export::sql;
use crate::formats::ReadOptions;
use crate::model::Card;
use crate::service::{Export, ModelDetails, ModelSummary, Page};
use crate::spec::from_json;

#[derive(Serialize, ToSchema)]
#[schema(as = Model)]
pub struct ModelReply<'a> {
    name: &'a str,
    version: i64,
    /// Those that name this version.
    aliases: &'a [String],
    created_at: &'a str,
    /// Null if it was imported.
    job: Option<&'a str>,
    #[serde(flatten)]
    card: &'a Card,
}

impl<'a> From<&'a ModelDetails> for ModelReply<'a> {
    fn from(ModelDetails { model, aliases }: &'a ModelDetails) -> Self {
        Self {
            name: model.name(),
            version: model.version(),
            aliases,
            created_at: model.created_at(),
            job: model.job(),
            card: &model.model().card,
        }
    }
}

/// List models by name, each as its newest version
#[utoipa::path(get, path = "/api/v1/models", tag = "models", params(PageQuery), responses((status = 200, description = "A page", body = Page<ModelSummary>)))]
pub async fn list_models(service: ServiceState, Query(page, _): Query<PageQuery>) -> Result<Json<Page<ModelSummary>>> {
    service.registry.list(&page.into_request()?).await.map(Json)
}

/// List a model's versions, the newest first
#[utoipa::path(get, path = "/api/v1/models/{name}/versions", tag = "models", params(("name" = String, Path), PageQuery),
    responses((status = 200, description = "A page", body = Page<ModelSummary>)))]
pub async fn list_versions(
    service: ServiceState,
    Path(name): Path<String>,
    Query(page, _): Query<PageQuery>,
) -> Result<Json<Page<ModelSummary>>> {
    service.registry.versions(&name, &page.into_request()?).await.map(Json)
}

/// Read a model
#[utoipa::path(get, path = "/api/v1/models/{ref}", tag = "models", params(Reference), responses((status = 200, description = "The model", body = ModelReply)))]
pub async fn get_model(service: ServiceState, Path(reference): Path<String>) -> Result<Response> {
    let details = service.registry.describe(&reference).await?;
    Ok(Json(ModelReply::from(&details)).into_response())
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DeleteQuery {
    /// With a bare name, deletes every version and alias.
    all: Option<bool>,
}

/// Delete a version that no alias names, or a whole model
#[utoipa::path(delete, path = "/api/v1/models/{ref}", tag = "models", params(Reference, DeleteQuery), responses((status = 204, description = "It is gone")))]
pub async fn delete_model(
    service: ServiceState,
    Path(reference): Path<String>,
    Query(query, _): Query<DeleteQuery>,
) -> Result<StatusCode> {
    service.registry.delete(&reference, query.all == Some(true)).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AliasTarget {
    version: u32,
}

#[derive(Serialize, ToSchema)]
pub struct Alias {
    name: String,
    alias: String,
    version: u32,
}

/// Point an alias at a version, atomically
#[utoipa::path(put, path = "/api/v1/models/{name}/aliases/{alias}", tag = "models", params(("name" = String, Path), ("alias" = String, Path)),
    request_body = AliasTarget, responses((status = 200, description = "The alias", body = Alias)))]
pub async fn set_alias(
    service: ServiceState,
    Path((name, alias)): Path<(String, String)>,
    body: RequestBody,
) -> Result<Json<Alias>> {
    let AliasTarget { version } = from_json(&body.json(&service).await?, Code::InvalidSpec)?;
    service.registry.set_alias(name.clone(), alias.clone(), version.into()).await?;
    Ok(Json(Alias { name, alias, version }))
}

/// Delete an alias
#[utoipa::path(delete, path = "/api/v1/models/{name}/aliases/{alias}", tag = "models", params(("name" = String, Path), ("alias" = String, Path)),
    responses((status = 204, description = "It is gone")))]
pub async fn delete_alias(service: ServiceState, Path((name, alias)): Path<(String, String)>) -> Result<StatusCode> {
    service.registry.delete_alias(name, alias).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExportFormat {
    #[default]
    Json,
    Onnx,
    Sql,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    #[param(inline)]
    format: Option<ExportFormat>,
}

/// Export a model with its preprocessing, calibration and decision rule
#[utoipa::path(get, path = "/api/v1/models/{ref}/export", tag = "models", params(Reference, ExportQuery, sql::Options),
    responses((status = 200, description = "The model", content((Object = "application/json"), (File = "application/octet-stream"), (String = "application/sql")))))]
pub async fn export_model(
    service: ServiceState,
    Path(reference): Path<String>,
    Query(query, options): Query<ExportQuery, sql::Options>,
) -> Result<Response> {
    let format = query.format.unwrap_or_default();
    ensure!(
        format == ExportFormat::Sql || options == sql::Options::default(),
        InvalidQuery,
        "`dialect`, `table` and `keep` go with `format=sql`"
    );
    let (export, content_type, extension) = match format {
        ExportFormat::Json => (Export::Json, reply::JSON, "json"),
        ExportFormat::Onnx => (Export::Onnx, reply::BINARY, "onnx"),
        ExportFormat::Sql => (Export::Sql(options), "application/sql", "sql"),
    };
    let (output, model) = service.exporter.export(&reference, export).await?;
    let attachment =
        HeaderValue::try_from(format!("attachment; filename=\"{}-{}.{extension}\"", model.name(), model.version()));
    let mut response = reply::from_output(content_type, output);
    response.headers_mut().extend(attachment.map(|attachment| (header::CONTENT_DISPOSITION, attachment)));
    Ok(response)
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportQuery {
    /// By default the name that it was exported under.
    name: Option<String>,
}

/// Import a model that was exported as JSON, as a new version
#[utoipa::path(post, path = "/api/v1/models/import", tag = "models", params(ImportQuery, Idempotency),
    request_body(content((Object = "application/json"), (FileForm = "multipart/form-data"))), responses((status = 201, description = "The model", body = ModelReply)))]
pub async fn import_model(
    service: ServiceState,
    Query(query, _): Query<ImportQuery>,
    idempotency: Idempotency,
    body: RequestBody,
) -> Result<Response> {
    let file = body.file(&service, &service.admission.upload_permit()?, ReadOptions::default()).await?;
    let details = service.registry.import(*file, query.name, idempotency.request).await?;
    let location = format!("/api/v1/models/{}", details.model.reference());
    Ok((StatusCode::CREATED, [(header::LOCATION, location)], axum::Json(ModelReply::from(&details))).into_response())
}
