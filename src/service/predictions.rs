//! Scores rows with a stored model. Every prediction that the service makes goes through here.

use std::io::Write;
use std::sync::Arc;

use super::datasets::Datasets;
use super::input::InputRows;
use super::model_cache::{ModelCache, VersionedModel};
use super::recording::Recording;
use super::spool::{Output, Spool};
use crate::error::{Result, Warning};
use crate::export::predictions::{OutputFormat, PredictRequest, PredictionWriter};
use crate::memory::{self, ReservingWriter};
use crate::model::{PredictOptions, Rows, Verdict};
use crate::table::Batch;

/// JSON of up to this many bytes times classes takes about a millisecond, and is scored without changing threads.
const MAX_INLINE_WORK: usize = 1 << 20;
/// A row with more contributions than this may have a reply that is far longer than itself.
const MAX_INLINE_CONTRIBUTIONS: usize = 20;
/// Explaining a row costs at most this many times as much as scoring it.
const MAX_EXPLAIN_COST: usize = 7;

pub struct PredictionOutput {
    /// The version that answered.
    pub model: VersionedModel,
    pub output: Output,
    pub warnings: Vec<Warning>,
}

pub struct BatchPredictions {
    pub verdicts: Vec<Verdict>,
    /// Each row has one for each class.
    pub probabilities: Vec<f64>,
    pub warnings: Vec<Warning>,
}

pub struct Predictor {
    datasets: Arc<Datasets>,
    models: Arc<ModelCache>,
    recording: Arc<Recording>,
    spool: Spool,
}

impl Predictor {
    pub(super) fn new(datasets: &Arc<Datasets>, models: &Arc<ModelCache>, recording: Recording, spool: &Spool) -> Self {
        Self {
            datasets: datasets.clone(),
            models: models.clone(),
            recording: Arc::new(recording),
            spool: spool.clone(),
        }
    }

    /// Scores the rows, and writes the predictions in the format that `request` asks for.
    /// Unless they are `is_traffic`, they are neither counted nor logged.
    pub async fn predict(
        &self,
        reference: &str,
        rows: InputRows,
        request: PredictRequest,
        is_traffic: bool,
    ) -> Result<PredictionOutput> {
        let rows = self.datasets.load_rows(rows).await?;
        let model = self.models.get(reference).await?;
        let recording = is_traffic.then_some(&self.recording);
        if let Some((json, limits)) = rows.json_in_memory()
            && is_quick(&model, json, &request)
        {
            let mut out = ReservingWriter(Vec::with_capacity(256 + json.len() / 4));
            let warnings = write_predictions(&model, &request, recording, Rows::Json(json, limits), &mut out)?;
            return Ok(PredictionOutput { model, output: Output::Memory(out.0), warnings });
        }
        let (scoring, recording) = (model.clone(), recording.cloned());
        let write = self.spool.write(move |out| {
            let expected_columns = || [scoring.model().input_names(), request.options.keep.clone()].concat();
            rows.with_rows(expected_columns, |rows| {
                write_predictions(&scoring, &request, recording.as_ref(), rows, out)
            })
        });
        // The box keeps this large future out of every request's own.
        let (output, warnings) = Box::pin(write).await?;
        Ok(PredictionOutput { model, output, warnings })
    }

    /// The columns that the model's log wants besides its inputs.
    pub fn logged_columns(&self, model: &VersionedModel) -> Vec<String> {
        self.recording.layout(model).map(|layout| layout.extra_columns.clone()).unwrap_or_default()
    }

    /// Scores named columns on the calling thread, which must be one that may block if they are large.
    /// They count as traffic if `reply` succeeds too.
    pub fn predict_batch<T>(
        &self,
        versioned: &VersionedModel,
        (names, batch): (&[String], &Batch),
        reply: impl FnOnce(&BatchPredictions) -> Result<T>,
    ) -> Result<T> {
        let (model, options) = (versioned.model(), PredictOptions::default());
        let classes = model.classes.len();
        let mut verdicts = memory::with_capacity(batch.rows);
        let mut probabilities = memory::filled(0.0, batch.rows * classes);
        self.recording.record(versioned, |recorder| {
            let scorer = model.predict(Rows::Batch(names, batch), &options).with_recorder(recorder);
            let warnings = scorer.run(Ok, |scored| {
                for scores in scored.scores.chunks_exact(model.outputs()) {
                    let row = &mut probabilities[verdicts.len() * classes..][..classes];
                    verdicts.push(model.head.decide(scores.iter().copied(), row));
                }
                Ok(())
            })?;
            reply(&BatchPredictions { verdicts, probabilities, warnings })
        })
    }
}

fn is_quick(model: &VersionedModel, json: &str, request: &PredictRequest) -> bool {
    let work = json.len() * model.model().classes.len() * (1 + request.options.explain.min(MAX_EXPLAIN_COST));
    request.format == OutputFormat::Json
        && work <= MAX_INLINE_WORK
        && request.options.explain <= MAX_INLINE_CONTRIBUTIONS
}

fn write_predictions(
    model: &VersionedModel,
    request: &PredictRequest,
    recording: Option<&Arc<Recording>>,
    rows: Rows,
    out: &mut impl Write,
) -> Result<Vec<Warning>> {
    let writer = PredictionWriter { model: model.model(), json_labels: &model.loaded.json_labels, request };
    let scorer = || model.model().predict(rows, &request.options);
    match recording {
        Some(recording) => {
            recording.record(model, |recorder| writer.write(model.reference(), scorer().with_recorder(recorder), out))
        }
        None => writer.write(model.reference(), scorer(), out),
    }
}
