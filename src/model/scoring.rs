//! Scores rows from wherever they come, a stretch at a time and in their order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;
use serde_json::Value;

use super::records::Records;
use super::{Explanation, Model, number_value};
use crate::error::{Code, Error, Result, Warning, listed, quoted, suggestion};
use crate::features::OwnedValue;
use crate::formats::{Reader, ShortLines, conventions_of, json};
use crate::limits::Limits;
use crate::memory::{MemoryBudget, chunks_in_flight};
use crate::table::{Batch, Cell, Conventions, Kind, ParseOptions, Table};

/// Unseen levels that are remembered for each column.
const NAMED_LEVELS: usize = 8;

/// What is wanted besides scores.
#[derive(Clone, Default)]
pub struct PredictOptions {
    /// Whether a column that is not there counts as missing.
    pub absent_is_missing: bool,
    /// Columns to echo.
    pub keep: Vec<String>,
    /// How many of the last of them may be absent.
    pub optional: usize,
    /// How many contributions to list.
    pub explain: usize,
    pub budget: MemoryBudget,
}

#[derive(Clone, Copy)]
pub enum Rows<'a> {
    /// An array of records or `{"rows": […]}`.
    Json(&'a str, &'a Limits),
    File(&'a Reader<'a>),
    Table(&'a Table),
    /// Named columns.
    Batch(&'a [String], &'a Batch),
}

/// Some rows' results, each field one row after another.
#[derive(Default)]
pub struct Scored {
    pub rows: usize,
    pub scores: Vec<f64>,
    pub kept: Vec<Value>,
    pub explanations: Vec<Explanation>,
}

/// What was scored, but perhaps not as the user meant.
#[derive(Default)]
pub struct Warnings {
    /// For each input, how many rows had a level that training never saw, and the first few.
    unseen: BTreeMap<usize, (usize, BTreeSet<String>)>,
    short_lines: ShortLines,
    of_the_file: Vec<Warning>,
}

impl Warnings {
    fn add_unseen(&mut self, input: usize, rows: usize, levels: impl IntoIterator<Item = String>) {
        let (count, named) = self.unseen.entry(input).or_default();
        *count += rows;
        named.extend(levels.into_iter().take(NAMED_LEVELS.saturating_sub(named.len())));
    }

    pub fn list(&self, model: &Model) -> Vec<Warning> {
        let warn = |(&input, (rows, levels)): (&usize, &(usize, BTreeSet<String>))| {
            let column = quoted(&model.features.inputs[input].name);
            Warning::new(
                "unseen_level",
                format!("column {column}: {} did not occur in training (rows affected: {rows})", listed(levels)),
            )
        };
        self.unseen.iter().map(warn).chain(self.short_lines.warning()).chain(self.of_the_file.clone()).collect()
    }
}

pub struct Scorer<'a> {
    pub(super) model: &'a Model,
    rows: Rows<'a>,
    pub(super) options: &'a PredictOptions,
    /// Replace the inputs' own when a file has other conventions.
    parse_options: Vec<ParseOptions>,
    /// The memory that one row's result takes.
    row_bytes: u64,
}

/// A failed stretch says which of its rows was at fault.
type Stretch<T> = std::result::Result<(usize, T, Warnings), (Option<usize>, Error)>;

impl Model {
    /// The one way to score rows. Nothing is read until the result is run.
    pub fn predict<'a>(&'a self, rows: Rows<'a>, options: &'a PredictOptions) -> Scorer<'a> {
        Scorer { model: self, rows, options, parse_options: Vec::new(), row_bytes: 0 }
            .with_output_bytes(8 * self.outputs() + 100 * (1 + options.keep.len()))
    }
}

impl<'a> Scorer<'a> {
    /// For work that makes so many more bytes of each row.
    pub fn with_output_bytes(self, bytes: usize) -> Self {
        Self { row_bytes: self.row_bytes.saturating_add(bytes as u64), ..self }
    }

    /// `work` runs on each stretch, perhaps in parallel, and `take` gets its results in order.
    pub fn run<T: Send>(
        mut self,
        work: impl Fn(Scored) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<Warnings> {
        let rows = self.rows;
        let (mut warnings, mut done) = (Warnings::default(), 0);
        if let Rows::File(reader) = rows {
            warnings.of_the_file = [reader.warnings.clone(), self.adopt_conventions(reader)?].concat();
        }
        let mut gather = |stretch: Stretch<T>| {
            let (rows, result, more) = stretch.map_err(|(row, error)| {
                row.map_or(error.clone(), |row| error.at(format_args!("row {}", done + row + 1)))
            })?;
            warnings.short_lines.add(more.short_lines);
            more.unseen.into_iter().for_each(|(input, (rows, levels))| warnings.add_unseen(input, rows, levels));
            done += rows;
            take(result)
        };
        let (claim, begun) = (self.options.budget.reservation(), AtomicU64::new(0));
        let stretch = |names: &[String], batch: &Batch| {
            let in_flight = chunks_in_flight().min(begun.fetch_add(1, Relaxed) + 1);
            claim
                .grow_to(self.row_bytes.saturating_mul(in_flight * batch.rows as u64))
                .map_err(|error| (None, error))?;
            let (scored, warnings) = self.score_batch(names, batch)?;
            Ok((batch.rows, work(scored).map_err(|error| (None, error))?, warnings))
        };
        let mut records = |read: &dyn Fn(&mut Records) -> Result<()>| {
            let mut flush = |scored: Scored, warnings| gather(Ok((0, work(scored)?, warnings)));
            let mut records = Records::new(&self, &mut flush);
            read(&mut records).and_then(|()| records.flush())
        };
        match rows {
            Rows::Json(text, limits) => records(&|records| json::read_document(text, limits, records))?,
            Rows::File(reader) if reader.dialect.format.is_json() => {
                records(&|records| json::read_file(&reader.context, reader.dialect.format, records))?
            }
            Rows::File(reader) => reader.read(
                |piece| {
                    Ok(stretch(&piece.names, &piece.batch).map(|(rows, result, warnings)| {
                        (rows, result, Warnings { short_lines: piece.short_lines, ..warnings })
                    }))
                },
                |result| gather(result).map(|()| true),
            )?,
            Rows::Batch(names, batch) => gather(stretch(names, batch))?,
            Rows::Table(table) => {
                let names: Vec<String> = table.columns.iter().map(|column| column.name.clone()).collect();
                for batches in table.batches.chunks(2 * rayon::current_num_threads()) {
                    let results: Vec<_> = batches.par_iter().map(|batch| stretch(&names, batch)).collect();
                    results.into_iter().try_for_each(&mut gather)?;
                }
            }
        }
        Ok(warnings)
    }

    /// What the request says comes first, then what the file shows, and then the training file's conventions.
    fn adopt_conventions(&mut self, reader: &Reader) -> Result<Vec<Warning>> {
        let (inputs, options) = (&self.model.features.inputs, reader.context.options);
        let named = |kind| {
            inputs.iter().filter(|input| input.kind == kind).map(|input| input.name.as_str()).collect::<Vec<_>>()
        };
        let (Conventions { decimal, date_order }, doubtful) = match reader.dialect.format.has_spelt_cells() {
            true => conventions_of(reader, &named(Kind::Number), &named(Kind::Datetime))?,
            false => (options.conventions(), [None, None]),
        };
        let more_missing = options.parse_options().missing;
        let adopt = |own: &ParseOptions| ParseOptions {
            decimal: decimal.unwrap_or(own.decimal),
            date_order: date_order.or(own.date_order),
            missing: [&own.missing[..], &more_missing].concat(),
            ..own.clone()
        };
        self.parse_options = inputs.iter().map(|input| adopt(&input.parse_options)).collect();
        let changes = |is_changed: fn(&ParseOptions, &ParseOptions) -> bool| {
            inputs.iter().zip(&self.parse_options).any(|(input, adopted)| is_changed(&input.parse_options, adopted))
        };
        let changed = [
            ("decimal", changes(|own, new| own.decimal != new.decimal)),
            ("date_order", changes(|own, new| own.date_order.is_some() && own.date_order != new.date_order)),
        ];
        let warn = |((option, is_changed), cell): ((&str, bool), Option<String>)| {
            let detail = format!(
                "{} is read as this file's other cells suggest, and not as in the training file; `{option}` overrides this",
                quoted(&cell?)
            );
            is_changed.then(|| Warning::new("conventions_differ", detail))
        };
        Ok(changed.into_iter().zip(doubtful).filter_map(warn).collect())
    }

    #[inline(always)]
    pub(super) fn read<'c, 'h>(
        &self,
        input: usize,
        cell: Cell<'c>,
        held: &mut OwnedValue<'h>,
        keep: impl Fn(OwnedValue<'c>) -> OwnedValue<'h>,
    ) -> Result<()> {
        let own = &self.model.features.inputs[input];
        let parse_options = self.parse_options.get(input).unwrap_or(&own.parse_options);
        match own.read_plain(cell, parse_options) {
            Some(plain) => *held = plain,
            None => *held = keep(own.read(cell, parse_options)?),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn add_row(&self, row: &[OwnedValue], scored: &mut Scored, warnings: &mut Warnings) {
        let start = scored.scores.len();
        scored.scores.resize(start + self.model.outputs(), 0.0);
        self.model.score(|input| row[input].value(), &mut scored.scores[start..]);
        if self.options.explain > 0 {
            scored.explanations.push(self.model.explain(
                |input| row[input].value(),
                &scored.scores[start..],
                self.options.explain,
            ));
        }
        for (input, held) in row.iter().enumerate() {
            if let OwnedValue::Unseen(level) = held {
                warnings.add_unseen(input, 1, [level.to_string()]);
            }
        }
        scored.rows += 1;
    }

    /// Refuses the inputs and kept columns that are absent, unless they may be. `present` is what there is instead.
    pub(super) fn check_present<'n>(
        &self,
        is_absent: impl Fn(usize) -> bool,
        present: impl IntoIterator<Item = &'n str>,
    ) -> Result<()> {
        let (inputs, keep) = (&self.model.features.inputs, &self.options.keep);
        let absent: Vec<_> = (0..inputs.len())
            .filter(|&input| !self.options.absent_is_missing && is_absent(input))
            .map(|input| &inputs[input].name)
            .collect();
        let absent_kept = (0..keep.len() - self.options.optional).find(|&kept| is_absent(inputs.len() + kept));
        Err(Code::InvalidRow.because(match (absent.first(), absent_kept) {
            (Some(first), _) => format!(
                "the model needs {}{}. Send null for a missing value, or add `absent=missing`",
                listed(&absent),
                suggestion(first, present)
            ),
            (None, Some(kept)) => {
                format!("there is no column {}{}", quoted(&keep[kept]), suggestion(&keep[kept], present))
            }
            (None, None) => return Ok(()),
        }))
    }

    fn score_batch(
        &self,
        names: &[String],
        batch: &Batch,
    ) -> std::result::Result<(Scored, Warnings), (Option<usize>, Error)> {
        let inputs = &self.model.features.inputs;
        let places: hashbrown::HashMap<&str, usize> =
            names.iter().enumerate().map(|(place, name)| (name.as_str(), place)).collect();
        let wanted = inputs.iter().map(|input| &input.name).chain(&self.options.keep);
        let columns: Vec<_> =
            wanted.map(|name| places.get(name.as_str()).map(|&place| &batch.columns[place])).collect();
        let others = names.iter().map(String::as_str).filter(|name| self.model.keys.get(name).is_none());
        self.check_present(|slot| columns[slot].is_none(), others).map_err(|error| (None, error))?;
        let (mut scored, mut warnings, mut held) =
            (Scored::default(), Warnings::default(), vec![OwnedValue::Missing; inputs.len()]);
        for row in 0..batch.rows {
            let cell = |slot: usize| columns[slot].map_or(Cell::Missing, |column| column.cell(row));
            for (input, held) in held.iter_mut().enumerate() {
                self.read(input, cell(input), held, |held| held)
                    .map_err(|error| (Some(row), error.at(format_args!("column {}", quoted(&inputs[input].name)))))?;
            }
            self.add_row(&held, &mut scored, &mut warnings);
            scored.kept.extend((inputs.len()..columns.len()).map(|slot| cell_value(cell(slot))));
        }
        Ok((scored, warnings))
    }
}

/// A cell as JSON. A number that was spelt in some special way stays as it was spelt.
pub fn cell_value(cell: Cell) -> Value {
    let floats = |values: &[f32]| {
        values.iter().map(|value| value.to_string().parse::<f64>().unwrap_or_default()).collect::<Value>()
    };
    match cell {
        Cell::Missing => Value::Null,
        Cell::Number(value, spelling) if spelling.is_empty() || value.abs() >= 9e15 => {
            Some(number_value(value, spelling))
                .filter(|number| spelling.is_empty() || !number.is_f64())
                .unwrap_or_else(|| spelling.into())
        }
        Cell::Number(_, text) | Cell::Text(text) => text.into(),
        Cell::Vector(values) => floats(values),
        Cell::Sparse(indices, values) => serde_json::json!({"indices": indices, "values": floats(values)}),
    }
}
