//! Judging one model, or several side by side, on labelled rows.

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Shared;
use super::body::{self, File, FileForm};
use super::models::Reference;
use super::predictions::{Absent, JsonRows, Posted};
use super::query::{Path, Query};
use crate::error::{Code, Result, Warning, ensure};
use crate::formats::ReadOptions;
use crate::metrics::Metrics;
use crate::model::Rows;
use crate::model::evaluate::{Difference, EvaluateOptions, Evaluation};
use crate::service::Service;
use crate::spec::from_json;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Evaluating {
    /// The column of labels. By default the model's target.
    target: Option<String>,
    /// A column of row weights. By default the model's, if the rows have it.
    weight: Option<String>,
    #[param(inline)]
    absent: Option<Absent>,
}

#[derive(Serialize, ToSchema)]
pub struct Evaluated {
    model: String,
    metrics: Metrics,
    /// In a comparison, from the first model.
    #[serde(skip_serializing_if = "Option::is_none")]
    difference: Option<Difference>,
    warnings: Vec<Warning>,
}

/// Measure a model on labelled rows
#[utoipa::path(post, path = "/api/v1/models/{ref}/evaluate", tag = "predictions", params(Reference, Evaluating, ReadOptions),
    request_body(content((JsonRows = "application/json"), (File = "application/octet-stream"), (FileForm = "multipart/form-data"))),
    responses((status = 200, description = "The figures", body = Evaluated)))]
pub async fn evaluate(
    service: Shared,
    Path(reference): Path<String>,
    Query(query, options): Query<Evaluating, ReadOptions>,
    request: Request,
) -> Result<Json<Evaluated>> {
    let (posted, budget) = Posted::receive(&service, options, request).await?;
    let (version, served) = service.model(&reference).await?;
    let truth = EvaluateOptions {
        target: query.target,
        weight: query.weight,
        absent_is_missing: query.absent == Some(Absent::Missing),
        budget,
    };
    let judge = move |service: &Service| {
        let evaluation = posted.read(
            &service.limits,
            || truth.names(&served.model),
            |rows| Evaluation::new(&served.model, rows, &truth),
        )?;
        Ok(Json(Evaluated {
            model: version.reference.clone(),
            metrics: evaluation.metrics(&served.model),
            difference: None,
            warnings: evaluation.warnings,
        }))
    };
    service.blocking(judge).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Comparing {
    /// From 2 to 20 references. The others are measured against the first.
    models: Vec<String>,
    dataset: String,
    /// By default the first model's target and weight.
    target: Option<String>,
    weight: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Comparison {
    models: Vec<Evaluated>,
}

/// Measure several models on the same dataset, with intervals for their differences
#[utoipa::path(post, path = "/api/v1/models/compare", tag = "predictions", request_body = Comparing, responses((status = 200, description = "The figures", body = Comparison)))]
pub async fn compare(service: Shared, body: Body) -> Result<Json<Comparison>> {
    let Comparing { models: references, dataset, target, weight } =
        from_json(&body::json(&service, body).await?, Code::InvalidSpec)?;
    ensure!((2..=20).contains(&references.len()), InvalidSpec, "`models` must name from 2 to 20 models");
    let (table, mut models) = (service.table(&dataset).await?, Vec::new());
    for reference in &references {
        models.push(service.model(reference).await?);
    }
    let judge = move |service: &Service| {
        let first = &models[0].1.model;
        let weight = weight.or_else(|| {
            first.card.spec.weight.clone().filter(|name| table.columns.iter().any(|column| &column.name == name))
        });
        let truth = EvaluateOptions {
            target: target.or_else(|| Some(first.card.spec.target.clone())),
            weight,
            absent_is_missing: false,
            budget: service.admission.pass().budget(),
        };
        let (mut reference, mut compared) = (None, Vec::new());
        for (version, served) in &models {
            let mut evaluation = Evaluation::new(&served.model, Rows::Table(&table), &truth)
                .map_err(|error| error.at(&version.reference))?;
            let (metrics, mut warnings) = (evaluation.metrics(&served.model), std::mem::take(&mut evaluation.warnings));
            if served.model.card.spec.dataset.as_ref() == Some(&dataset) {
                warnings.push(Warning::new(
                    "trained_on_this",
                    "the model was fitted on this dataset, so its figures flatter it",
                ));
            }
            let difference = reference.as_ref().map(|reference| evaluation.against(reference)).transpose()?;
            compared.push(Evaluated { model: version.reference.clone(), metrics, difference, warnings });
            reference.get_or_insert(evaluation);
        }
        Ok(Json(Comparison { models: compared }))
    };
    service.blocking(judge).await
}
