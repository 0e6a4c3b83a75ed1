//! `/models`: the registry, and models that leave and come back.

use std::io::Write;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::body::{self, File, FileForm};
use super::idempotency::Idempotency;
use super::query::{Paging, Path, Query};
use super::{Shared, reply};
use crate::error::{Code, Result, ensure};
use crate::export::{onnx, portable, sql};
use crate::model::Card;
use crate::service::{ModelSummary, Origin, Page, Served, Service};
use crate::spec::{check_name, from_json};

/// How many times its size an exported model takes as it is read.
const IMPORTING: u64 = 4;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[allow(dead_code)]
pub struct Reference {
    /// `churn@3`, `churn@latest` or `churn@ALIAS`. A bare `churn` is its `production` alias if there is one, else its newest version.
    #[param(rename = "ref")]
    reference: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Model)]
pub struct Described<'a> {
    name: &'a str,
    version: i64,
    /// Those that name this version.
    aliases: Vec<String>,
    created_at: &'a str,
    /// Null if it was imported.
    job: Option<&'a str>,
    #[serde(flatten)]
    card: &'a Card,
}

async fn describe(service: &Arc<Service>, reference: &str) -> Result<Response> {
    let (version, served) = service.model(reference).await?;
    let row = &version.row;
    let aliases = service
        .store
        .aliases(&row.name, &row.name)
        .await?
        .into_iter()
        .filter(|alias| alias.2 == row.version)
        .map(|alias| alias.1)
        .collect();
    let described = Described {
        name: &row.name,
        version: row.version,
        aliases,
        created_at: &row.created_at,
        job: row.job.as_deref(),
        card: &served.model.card,
    };
    Ok(Json(described).into_response())
}

/// List models by name, each as its newest version
#[utoipa::path(get, path = "/api/v1/models", tag = "models", params(Paging), responses((status = 200, description = "A page", body = Page<ModelSummary>)))]
pub async fn list_models(service: Shared, Query(paging, _): Query<Paging>) -> Result<Json<Page<ModelSummary>>> {
    service.models(None, &paging.window()?).await.map(Json)
}

/// List a model's versions, the newest first
#[utoipa::path(get, path = "/api/v1/models/{name}/versions", tag = "models", params(("name" = String, Path), Paging),
    responses((status = 200, description = "A page", body = Page<ModelSummary>)))]
pub async fn list_versions(
    service: Shared,
    Path(name): Path<String>,
    Query(paging, _): Query<Paging>,
) -> Result<Json<Page<ModelSummary>>> {
    service.models(Some(&name), &paging.window()?).await.map(Json)
}

/// Read a model
#[utoipa::path(get, path = "/api/v1/models/{ref}", tag = "models", params(Reference), responses((status = 200, description = "The model", body = Described)))]
pub async fn get_model(service: Shared, Path(reference): Path<String>) -> Result<Response> {
    describe(&service, &reference).await
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Deleting {
    /// With a bare name, deletes every version and alias.
    all: Option<bool>,
}

/// Delete a version that no alias names, or a whole model
#[utoipa::path(delete, path = "/api/v1/models/{ref}", tag = "models", params(Reference, Deleting), responses((status = 204, description = "It is gone")))]
pub async fn delete_model(
    service: Shared,
    Path(reference): Path<String>,
    Query(deleting, _): Query<Deleting>,
) -> Result<StatusCode> {
    service.delete_model(&reference, deleting.all == Some(true)).await.map(|()| StatusCode::NO_CONTENT)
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
    service: Shared,
    Path((name, alias)): Path<(String, String)>,
    body: Body,
) -> Result<Json<Alias>> {
    let AliasTarget { version } = from_json(&body::json(&service, body).await?, Code::InvalidSpec)?;
    service.set_alias(name.clone(), alias.clone(), Some(version.into())).await?;
    Ok(Json(Alias { name, alias, version }))
}

/// Delete an alias
#[utoipa::path(delete, path = "/api/v1/models/{name}/aliases/{alias}", tag = "models", params(("name" = String, Path), ("alias" = String, Path)),
    responses((status = 204, description = "It is gone")))]
pub async fn delete_alias(service: Shared, Path((name, alias)): Path<(String, String)>) -> Result<StatusCode> {
    service.set_alias(name, alias, None).await.map(|()| StatusCode::NO_CONTENT)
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
pub struct Exporting {
    #[param(inline)]
    format: Option<ExportFormat>,
}

/// Export a model with its preprocessing, calibration and decision rule
#[utoipa::path(get, path = "/api/v1/models/{ref}/export", tag = "models", params(Reference, Exporting, sql::Options),
    responses((status = 200, description = "The model", content((Object = "application/json"), (File = "application/octet-stream"), (String = "application/sql")))))]
pub async fn export_model(
    service: Shared,
    Path(reference): Path<String>,
    Query(exporting, options): Query<Exporting, sql::Options>,
) -> Result<Response> {
    let (version, served, _memory) = service.model_to_show(&reference).await?;
    let format = exporting.format.unwrap_or_default();
    ensure!(
        format == ExportFormat::Sql || options == sql::Options::default(),
        InvalidQuery,
        "`dialect`, `table` and `keep` go with `format=sql`"
    );
    let (content_type, ending) =
        [(reply::JSON, "json"), ("application/octet-stream", "onnx"), ("application/sql", "sql")][format as usize];
    let attachment = HeaderValue::try_from(format!(
        "attachment; filename=\"{}-{}.{ending}\"",
        version.row.name, version.row.version
    ));
    let (mut response, ()) = reply::spooled(&service, content_type, move |_, out| match format {
        ExportFormat::Json => portable::write(&served.model, &version.row.name, out),
        ExportFormat::Onnx => Ok(out.write_all(&onnx::encode(&served.model, &version.reference)?)?),
        ExportFormat::Sql => Ok(out.write_all(sql::query(&served.model, &options)?.as_bytes())?),
    })
    .await?;
    response.headers_mut().extend(attachment.map(|attachment| (header::CONTENT_DISPOSITION, attachment)));
    Ok(response)
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Importing {
    /// By default the name that it was exported under.
    name: Option<String>,
}

/// Import a model that was exported as JSON, as a new version
#[utoipa::path(post, path = "/api/v1/models/import", tag = "models", params(Importing, Idempotency),
    request_body(content((Object = "application/json"), (FileForm = "multipart/form-data"))), responses((status = 201, description = "The model", body = Described)))]
pub async fn import_model(
    service: Shared,
    Query(importing, _): Query<Importing>,
    idempotency: Idempotency,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse> {
    let (source, _) = body::file(&service, &headers, body, &body::upload_pass(&service)?).await?;
    let receipt = idempotency.receipt(&service, None, Some(&source)).await?;
    let origin = Origin::Import(receipt.clone());
    let import = async {
        // It stays an upload until it has been stored.
        let _budget = source.budget.clone();
        let read = move |service: &Service| {
            let json = source.bytes()?;
            source.budget.reserve(IMPORTING * json.len() as u64)?;
            portable::read(&json, &service.limits)
        };
        let (model, exported_as) = service.blocking(read).await?;
        let name = importing.name.or(exported_as).unwrap_or_default();
        check_name("name", &name)?;
        service.publish(name, Served::new(model), origin).await
    };
    let reference = service.once(receipt, import, |reference| async { Ok(reference) }).await?;
    Ok((
        StatusCode::CREATED,
        [(header::LOCATION, format!("/api/v1/models/{reference}"))],
        describe(&service, &reference).await?,
    ))
}
