//! [`Model::predict`], which scores rows from wherever they come, a chunk at a time and in their order.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ndarray::{Array2, ArrayRef2};
use rayon::prelude::*;
use serde_json::Value as Json;

use super::batch::{BatchError, score_batch};
use super::records::RecordScorer;
use super::row::{PredictOptions, RowScorer, Scored};
use super::warnings::Warnings;
use super::{Model, conventions};
use crate::error::{Result, Warning};
use crate::formats::{Reader, json};
use crate::limits::Limits;
use crate::memory::{Reservation, chunks_in_flight};
use crate::table::{Batch, Table};

/// About how many bytes a scored row takes, and a kept cell too, besides the scores themselves.
const ROW_BYTES: usize = 100;

/// Where the rows to score are.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    /// A JSON array of records, or `{"rows": […]}`.
    Json(&'a str, &'a Limits),
    File(&'a Reader<'a>),
    Table(&'a Table),
    /// Columns with their names.
    Batch(&'a [String], &'a Batch),
    /// One row an example, as [`Table::from_matrix`] takes them.
    Matrix(&'a ArrayRef2<f32>),
}

/// The predictions of all rows, in memory.
pub struct Predictions {
    /// A label is null where the model abstains.
    pub labels: Vec<Json>,
    /// One row an example and one column a class, if the model has probabilities.
    pub probabilities: Option<Array2<f64>>,
    pub warnings: Vec<Warning>,
}

/// Rows that are about to be scored. Nothing is read until [`Self::collect`] or [`Self::run`].
#[must_use]
pub struct Scorer<'a> {
    pub(super) row_scorer: RowScorer<'a>,
    rows: Rows<'a>,
    /// The memory that one row's result takes.
    row_bytes: u64,
}

impl Model {
    /// The one way to score rows.
    pub fn predict<'a>(&'a self, rows: Rows<'a>, options: &'a PredictOptions) -> Scorer<'a> {
        let row_scorer =
            RowScorer { model: self, options, weight: None, wants_fingerprints: false, parse_options: Vec::new() };
        let row_bytes = size_of::<f64>() * self.outputs() + ROW_BYTES * (1 + options.keep.len());
        Scorer { row_scorer, rows, row_bytes: row_bytes as u64 }
    }
}

/// The converted results of one chunk of rows.
struct ChunkResult<T> {
    rows: usize,
    converted: T,
    warnings: Warnings,
}

impl Scorer<'_> {
    /// Counts so many more bytes a row against the memory budget, for what the caller makes of the scores.
    pub fn with_output_bytes(self, bytes: usize) -> Self {
        Self { row_bytes: self.row_bytes.saturating_add(bytes as u64), ..self }
    }

    /// Scores every row, and keeps the results in memory.
    pub fn collect(self) -> Result<Predictions> {
        let model = self.row_scorer.model;
        let classes = model.classes.len();
        let mut labels = Vec::new();
        let mut probabilities = Vec::new();
        let warnings = self.run(Ok, |scored| {
            for scores in scored.scores.chunks_exact(model.outputs()) {
                probabilities.resize((labels.len() + 1) * classes, 0.0);
                let choice = model.head.decide(scores.iter().copied(), &mut probabilities[labels.len() * classes..]);
                labels.push(if choice.abstains { Json::Null } else { model.classes.labels[choice.class].clone() });
            }
            Ok(())
        })?;
        let probabilities = Array2::from_shape_vec((labels.len(), classes), probabilities).ok();
        Ok(Predictions { labels, probabilities: probabilities.filter(|_| model.head.has_probabilities()), warnings })
    }

    /// Scores the rows a chunk at a time, and returns the warnings.
    /// `convert` runs on each chunk, perhaps in parallel, and `consume` gets its results in the order of the rows.
    pub fn run<T: Send>(
        mut self,
        convert: impl Fn(Scored) -> Result<T> + Sync,
        mut consume: impl FnMut(T) -> Result<()>,
    ) -> Result<Vec<Warning>> {
        let mut warnings = Warnings::default();
        self.row_scorer.parse_options = match self.rows {
            Rows::File(reader) => {
                reader.warnings.iter().for_each(|warning| warnings.note(warning.clone()));
                conventions::for_file(&self.row_scorer, reader, &mut warnings)?
            }
            Rows::Table(table) => conventions::for_table(&self.row_scorer, table),
            Rows::Json(..) | Rows::Batch(..) | Rows::Matrix(_) => Vec::new(),
        };
        let mut rows_done = 0;
        self.for_each_chunk(&convert, &mut |result| {
            let chunk = result.map_err(|BatchError { row, error }| match row {
                Some(row) => error.at(format_args!("row {}", rows_done + row + 1)),
                None => error,
            })?;
            warnings.merge(chunk.warnings);
            rows_done += chunk.rows;
            consume(chunk.converted)
        })?;
        Ok(warnings.into_list(&self.row_scorer.model.features.inputs))
    }

    fn for_each_chunk<T: Send>(
        &self,
        convert: &(impl Fn(Scored) -> Result<T> + Sync),
        gather: &mut impl FnMut(Result<ChunkResult<T>, BatchError>) -> Result<()>,
    ) -> Result<()> {
        let memory = ChunkMemory::new(self);
        let score = |names: &[String], batch: &Batch| {
            memory.reserve_for(batch.rows)?;
            let (scored, warnings) = score_batch(&self.row_scorer, names, batch)?;
            Ok(ChunkResult { rows: batch.rows, converted: convert(scored)?, warnings })
        };
        let mut score_records = |read: &dyn Fn(&mut RecordScorer) -> Result<()>| {
            let mut pass_on = |scored: Scored, warnings| {
                gather(Ok(ChunkResult { rows: scored.rows, converted: convert(scored)?, warnings }))
            };
            let mut records = RecordScorer::new(&self.row_scorer, &mut pass_on);
            read(&mut records).and_then(|()| records.flush())
        };
        match self.rows {
            Rows::Json(text, limits) => score_records(&|records| json::read_document(text, limits, records)),
            Rows::File(reader) if reader.dialect.format.is_json() => {
                score_records(&|records| json::read_file(&reader.context, reader.dialect.format, records))
            }
            Rows::File(reader) => reader.read(
                |chunk| {
                    let mut result: Result<ChunkResult<T>, BatchError> = score(&chunk.names, &chunk.batch);
                    result.iter_mut().for_each(|result| result.warnings.short_lines = chunk.short_lines.clone());
                    Ok(result)
                },
                |result| gather(result).map(|()| true),
            ),
            Rows::Batch(names, batch) => gather(score(names, batch)),
            Rows::Matrix(matrix) => gather(score(&[Table::MATRIX_COLUMN.to_owned()], &Batch::from_matrix(matrix)?)),
            Rows::Table(table) => {
                let names: Vec<String> = table.columns.iter().map(|column| column.name.clone()).collect();
                table.batches.chunks(2 * rayon::current_num_threads()).try_for_each(|batches| {
                    let results: Vec<_> = batches.par_iter().map(|batch| score(&names, batch)).collect();
                    results.into_iter().try_for_each(&mut *gather)
                })
            }
        }
    }
}

/// Reserves memory for as many chunks as can be in flight at once.
struct ChunkMemory {
    reservation: Reservation,
    row_bytes: u64,
    chunks_begun: AtomicU64,
}

impl ChunkMemory {
    fn new(scorer: &Scorer) -> Self {
        let reservation = scorer.row_scorer.options.budget.reservation();
        Self { reservation, row_bytes: scorer.row_bytes, chunks_begun: 0.into() }
    }

    fn reserve_for(&self, rows: usize) -> Result<()> {
        let in_flight = chunks_in_flight().min(self.chunks_begun.fetch_add(1, Relaxed) + 1);
        self.reservation.grow_to(self.row_bytes.saturating_mul(in_flight * rows as u64))
    }
}
