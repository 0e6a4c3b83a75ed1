//! [`Model::predict`], which scores rows from wherever they come, a chunk at a time and in their order.

use std::ops::Range;

use ndarray::{Array2, ArrayRef2};
use rayon::prelude::*;
use serde_json::Value as Json;

use super::batch::{BatchError, score_batch, slice_bytes};
use super::recorder::{Recorded, Recorder};
use super::records::RecordScorer;
use super::row::{PredictOptions, RowScorer, Scored};
use super::warnings::Warnings;
use super::{Model, conventions};
use crate::error::{Result, Warning};
use crate::formats::{Reader, json};
use crate::limits::Limits;
use crate::memory;
use crate::table::{Batch, Table};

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
}

impl Model {
    /// The one way to score rows.
    pub fn predict<'a>(&'a self, rows: Rows<'a>, options: &'a PredictOptions) -> Scorer<'a> {
        let row_scorer = RowScorer {
            model: self,
            options,
            weight: None,
            wants_fingerprints: false,
            recorder: None,
            parse_options: Vec::new(),
            row_bytes: size_of::<f64>() * self.outputs(),
        };
        Scorer { row_scorer, rows }
    }
}

/// The converted results of one chunk of rows.
struct ChunkResult<T> {
    rows: usize,
    converted: T,
    recorded: Recorded,
    warnings: Warnings,
}

impl<T> ChunkResult<T> {
    fn new(mut scored: Scored, warnings: Warnings, convert: &impl Fn(Scored) -> Result<T>) -> Result<Self> {
        let (rows, recorded) = (scored.rows, std::mem::take(&mut scored.recorded));
        Ok(Self { rows, converted: convert(scored)?, recorded, warnings })
    }
}

type SliceResult<T> = Result<ChunkResult<T>, BatchError>;

impl<'a> Scorer<'a> {
    pub fn with_recorder(mut self, recorder: Recorder<'a>) -> Self {
        self.row_scorer.recorder = Some(recorder);
        self
    }

    /// Says how many bytes the caller makes of a row's scores, so that a chunk has fewer rows if those are many.
    pub fn with_output_bytes(mut self, bytes: usize) -> Self {
        self.row_scorer.row_bytes += bytes;
        self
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
        let (mut rows_done, mut keyless) = (0, 0);
        self.for_each_chunk(&convert, &mut |result| {
            let chunk = result.map_err(|BatchError { row, error }| match row {
                Some(row) => error.at(format_args!("row {}", rows_done + row + 1)),
                None => error,
            })?;
            warnings.merge(chunk.warnings);
            rows_done += chunk.rows;
            if let Some(recorder) = &self.row_scorer.recorder {
                keyless += chunk.recorded.logged.keyless;
                recorder.finish_chunk(chunk.recorded);
            }
            consume(chunk.converted)
        })?;
        if let Some(log) = self.row_scorer.recorder.and_then(|recorder| recorder.log).filter(|_| keyless > 0) {
            warnings.note(log.keyless_warning(keyless));
        }
        Ok(warnings.into_list(&self.row_scorer.model.features.inputs))
    }

    fn for_each_chunk<T: Send>(
        &self,
        convert: &(impl Fn(Scored) -> Result<T> + Sync),
        gather: &mut impl FnMut(SliceResult<T>) -> Result<()>,
    ) -> Result<()> {
        let mut score_records = |read: &dyn Fn(&mut RecordScorer) -> Result<()>| {
            let mut pass_on = |scored: Scored, warnings| gather(Ok(ChunkResult::new(scored, warnings, convert)?));
            let mut records = RecordScorer::new(&self.row_scorer, &mut pass_on);
            read(&mut records).and_then(|()| records.flush())
        };
        match self.rows {
            Rows::Json(text, limits) => score_records(&|records| json::read_document(text, limits, records)),
            Rows::File(reader) if reader.dialect.format.is_json() => {
                score_records(&|records| json::read_file(&reader.context, reader.dialect.format, records))
            }
            Rows::File(reader) => reader.read(
                |mut chunk| {
                    let mut first = self.score_slice(&chunk.names, &chunk.batch, 0..chunk.batch.rows, convert);
                    let short_lines = std::mem::take(&mut chunk.short_lines);
                    let Ok(result) = &mut first else { return Ok((first, None)) };
                    result.warnings.short_lines = short_lines;
                    // Nearly every chunk is one slice, and its cells are then freed on this thread.
                    let unfinished = (result.rows < chunk.batch.rows).then_some(chunk);
                    Ok((first, unfinished))
                },
                |(first, unfinished)| match unfinished {
                    Some(chunk) => self.finish_batch(&chunk.names, &chunk.batch, first, convert, gather).map(|()| true),
                    None => gather(first).map(|()| true),
                },
            ),
            Rows::Batch(names, batch) => self.score_batches(names, std::slice::from_ref(batch), convert, gather),
            Rows::Matrix(matrix) => {
                self.score_batches(&[Table::MATRIX_COLUMN.to_owned()], &[Batch::from_matrix(matrix)?], convert, gather)
            }
            Rows::Table(table) => {
                let names: Vec<String> = table.columns.iter().map(|column| column.name.clone()).collect();
                self.score_batches(&names, &table.batches, convert, gather)
            }
        }
    }

    fn score_slice<T>(
        &self,
        names: &[String],
        batch: &Batch,
        rows: Range<usize>,
        convert: &impl Fn(Scored) -> Result<T>,
    ) -> SliceResult<T> {
        let (scored, warnings) = score_batch(&self.row_scorer, names, batch, rows)?;
        Ok(ChunkResult::new(scored, warnings, convert)?)
    }

    fn score_batches<T: Send>(
        &self,
        names: &[String],
        batches: &[Batch],
        convert: &(impl Fn(Scored) -> Result<T> + Sync),
        gather: &mut impl FnMut(SliceResult<T>) -> Result<()>,
    ) -> Result<()> {
        let score = memory::inherit(|batch: &Batch| self.score_slice(names, batch, 0..batch.rows, convert));
        batches.chunks(slices_in_flight()).try_for_each(|batches| {
            let firsts: Vec<_> =
                if let [only] = batches { vec![score(only)] } else { batches.par_iter().map(&score).collect() };
            let finish = |(batch, first)| self.finish_batch(names, batch, first, convert, gather);
            batches.iter().zip(firsts).try_for_each(finish)
        })
    }

    /// Gathers a batch's `first` slice, and scores the rest in parallel, in slices of as many rows.
    fn finish_batch<T: Send>(
        &self,
        names: &[String],
        batch: &Batch,
        first: SliceResult<T>,
        convert: &(impl Fn(Scored) -> Result<T> + Sync),
        gather: &mut impl FnMut(SliceResult<T>) -> Result<()>,
    ) -> Result<()> {
        let mut gather = |result: SliceResult<T>| {
            let rows = result.as_ref().map_or(0, |slice| slice.rows);
            gather(result).map(|()| rows)
        };
        let step = gather(first)?.max(1);
        let slices: Vec<_> =
            (step..batch.rows).step_by(step).map(|start| start..batch.rows.min(start + step)).collect();
        let score = memory::inherit(|rows: Range<usize>| self.score_slice(names, batch, rows, convert));
        for slices in slices.chunks(slices_in_flight()) {
            let results: Vec<_> = slices.par_iter().cloned().map(&score).collect();
            for (rows, result) in slices.iter().zip(results) {
                // Rows with longer results than the first had may end their slice early.
                let mut next = rows.start + gather(result)?;
                while next < rows.end {
                    next += gather(score(next..rows.end))?;
                }
            }
        }
        Ok(())
    }
}

/// Each thread gets two slices at a time, if there is memory for that.
fn slices_in_flight() -> usize {
    (2 * rayon::current_num_threads()).min(memory::for_work_in_flight() / slice_bytes()).max(1)
}
