//! Measures one model, or several side by side, on labelled rows, and compares any rows with those of training.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::datasets::Datasets;
use super::input::{InputRows, LoadedRows};
use super::model_cache::{ModelCache, VersionedModel};
use super::spool::{Output, Spool};
use crate::error::{Result, Warning, ensure};
use crate::metrics::Metrics;
use crate::model::Segment;
use crate::model::drift::Drift;
use crate::model::evaluate::{Difference, EvaluateOptions, Evaluation};

const COMPARED_MODELS: RangeInclusive<usize> = 2..=20;
const TRAINED_ON_THIS: &str = "trained_on_this";

#[derive(Serialize, ToSchema)]
#[schema(as = Evaluated)]
pub struct EvaluationReport {
    model: String,
    metrics: Metrics,
    /// With `by`, the figures for each value of that column.
    #[serde(skip_serializing_if = "Option::is_none")]
    segments: Option<Vec<Segment>>,
    /// In a comparison, from the first model.
    #[serde(skip_serializing_if = "Option::is_none")]
    difference: Option<Difference>,
    warnings: Vec<Warning>,
}

#[derive(Serialize, ToSchema)]
pub struct DriftReport {
    model: String,
    #[serde(flatten)]
    drift: Drift,
    warnings: Vec<Warning>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Comparing)]
pub struct ComparisonRequest {
    /// From 2 to 20 references. The others are measured against the first.
    models: Vec<String>,
    dataset: String,
    /// By default the first model's target and weight.
    target: Option<String>,
    weight: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Comparison {
    models: Vec<EvaluationReport>,
}

pub struct Evaluator {
    pub(super) datasets: Arc<Datasets>,
    pub(super) models: Arc<ModelCache>,
    pub(super) spool: Spool,
}

impl Evaluator {
    pub(super) fn new(datasets: &Arc<Datasets>, models: &Arc<ModelCache>, spool: &Spool) -> Self {
        Self { datasets: datasets.clone(), models: models.clone(), spool: spool.clone() }
    }

    /// Writes an [`EvaluationReport`] as JSON.
    pub async fn evaluate(&self, reference: &str, rows: InputRows, options: EvaluateOptions) -> Result<Output> {
        let rows = self.datasets.load_rows(rows).await?;
        let model = self.models.get(reference).await?;
        self.spool.write_json(move || evaluate(&model, &rows, &options).map(|(report, _)| report)).await
    }

    /// Writes a [`DriftReport`] as JSON.
    pub async fn drift(&self, reference: &str, rows: InputRows, absent_is_missing: bool) -> Result<Output> {
        let rows = self.datasets.load_rows(rows).await?;
        let versioned = self.models.get(reference).await?;
        let report = move || {
            let model = versioned.model();
            let (drift, warnings) =
                rows.with_rows(|| model.input_names(), |rows| model.drift(rows, absent_is_missing))?;
            Ok(DriftReport { model: versioned.reference().to_owned(), drift, warnings })
        };
        self.spool.write_json(report).await
    }

    /// Writes a [`Comparison`] as JSON.
    pub async fn compare(&self, request: ComparisonRequest) -> Result<Output> {
        ensure!(
            COMPARED_MODELS.contains(&request.models.len()),
            InvalidSpec,
            "`models` must name from {} to {} models",
            COMPARED_MODELS.start(),
            COMPARED_MODELS.end()
        );
        let table = self.datasets.table(&request.dataset).await?;
        let mut models = Vec::new();
        for reference in &request.models {
            models.push(self.models.get(reference).await?);
        }
        let first = &models[0].model().card.spec;
        let is_in_table = |name: &String| table.columns.iter().any(|column| &column.name == name);
        let options = EvaluateOptions {
            target: request.target.or_else(|| Some(first.target.clone())),
            weight: request.weight.or_else(|| first.weight.clone().filter(is_in_table)),
            ..EvaluateOptions::default()
        };
        let rows = LoadedRows::Dataset { id: request.dataset, table };
        self.spool.write_json(move || compare(&models, &rows, &options)).await
    }
}

/// Also returns the outcome of each row, which a comparison needs.
fn evaluate(
    versioned: &VersionedModel,
    rows: &LoadedRows,
    options: &EvaluateOptions,
) -> Result<(EvaluationReport, Evaluation)> {
    let model = versioned.model();
    let mut evaluation = rows.with_rows(|| options.names(model), |rows| Evaluation::new(model, rows, options))?;
    let mut warnings = std::mem::take(&mut evaluation.warnings);
    let is_training_data = rows.dataset_id().is_some_and(|id| model.card.spec.dataset.as_deref() == Some(id));
    if is_training_data && !warnings.iter().any(|warning| warning.code == TRAINED_ON_THIS) {
        warnings.push(Warning::new(TRAINED_ON_THIS, "the model was fitted on this dataset, so its figures flatter it"));
    }
    let (metrics, segments) = (evaluation.metrics(model), evaluation.segments.take());
    Ok((
        EvaluationReport { model: versioned.reference().to_owned(), metrics, segments, difference: None, warnings },
        evaluation,
    ))
}

fn compare(models: &[VersionedModel], rows: &LoadedRows, options: &EvaluateOptions) -> Result<Comparison> {
    let mut baseline = None;
    let mut reports = Vec::new();
    for model in models {
        let (mut report, evaluation) = evaluate(model, rows, options).map_err(|error| error.at(model.reference()))?;
        match &baseline {
            Some(baseline) => report.difference = Some(evaluation.against(baseline)?),
            None => baseline = Some(evaluation),
        }
        reports.push(report);
    }
    Ok(Comparison { models: reports })
}
