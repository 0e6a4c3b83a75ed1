//! The log as the records of a new dataset.

use super::block::Prediction;
use super::join::{Labels, LogFiles};
use crate::error::{Code, Result, ensure};
use crate::formats::json::{Fields, Wanted};
use crate::memory;
use crate::table::{Cell, time};

const ANSWER_COLUMNS: [&str; 4] = ["logged_at", "logged_version", "logged_label", "logged_probability"];

pub struct DatasetOptions {
    /// The name of the labels' column.
    pub target: String,
    /// Whether to take every row, and not only the latest of each key that has a label.
    pub all_rows: bool,
    /// Whether to add when each row was scored, by which version, and what it answered.
    pub answers: bool,
}

pub struct LoggedRecords {
    predictions: LogFiles,
    labels: Labels,
    options: DatasetOptions,
    /// For each labelled key, the time and the position of its latest row.
    latest: Vec<Option<(i64, u64)>>,
}

impl LoggedRecords {
    pub fn new(predictions: LogFiles, labels: Labels, options: DatasetOptions) -> Result<Self> {
        let mut latest = memory::filled(None, labels.len());
        let mut rows = 0;
        predictions.for_each_prediction(|row| {
            if let Some((key, _)) = labels.find(row.key) {
                latest[key] = latest[key].max(Some((row.time, rows)));
            }
            rows += 1;
            Ok(())
        })?;
        ensure!(rows > 0, Conflict, "the log has no rows from that time");
        ensure!(
            options.all_rows || latest.iter().any(Option::is_some),
            Conflict,
            "none of the {rows} logged rows has a label yet; send feedback, or add `all=true`"
        );
        Ok(Self { predictions, labels, options, latest })
    }

    /// Hands each record to `fields`, until that wants no more.
    pub fn read(&self, fields: &mut dyn Fields) -> Result<()> {
        let mut position = 0;
        let read = self.predictions.for_each_prediction(|row| {
            let label = self.labels.find(row.key);
            let is_latest = label.is_some_and(|(key, _)| self.latest[key] == Some((row.time, position)));
            position += 1;
            if is_latest || self.options.all_rows {
                self.write(&row, label.map(|(_, label)| label), fields)?;
                ensure!(fields.end_record()?, Cancelled, "no more records are wanted");
            }
            Ok(())
        });
        read.or_else(|error| if error.code == Code::Cancelled { Ok(()) } else { Err(error) })
    }

    fn write(&self, row: &Prediction, label: Option<&str>, fields: &mut dyn Fields) -> Result<()> {
        // Cells are typed as those of a CSV file are, so that they come out as the training file's did.
        let mut set = |name: &str, cell: Cell| match fields.wants(name)? {
            Wanted::Cell(slot) => fields.set(slot, cell, false),
            _ => Ok(()),
        };
        let (layout, target) = (row.layout, &*self.options.target);
        let key = &layout.extra_columns[0];
        let is_replaced = |name: &str| name == target || (self.options.answers && ANSWER_COLUMNS.contains(&name));
        if layout.inputs.iter().all(|input| &input.name != key) && !is_replaced(key) {
            set(key, if row.key.is_empty() { Cell::Missing } else { Cell::Text(row.key) })?;
        }
        row.for_each_cell(|name, cell| if is_replaced(name) { Ok(()) } else { set(name, cell) })?;
        let respell = |label| layout.classes.keys.find(label).map_or(label, |class| layout.classes.key(class as usize));
        set(target, label.map(respell).map_or(Cell::Missing, Cell::Text))?;
        if !self.options.answers {
            return Ok(());
        }
        let mut probabilities = vec![0.0; layout.classes.len()];
        let verdict = layout.head.decide(row.scores(), &mut probabilities);
        let probability = probabilities[layout.head.positive.unwrap_or(verdict.class)];
        let time = time::spell(row.time as f64 / 1e3);
        let cells = [
            Cell::Text(&time),
            Cell::Number(layout.version as f64, ""),
            if verdict.abstains { Cell::Missing } else { Cell::Text(layout.classes.key(verdict.class)) },
            if layout.head.has_probabilities() { Cell::Number(probability, "") } else { Cell::Missing },
        ];
        ANSWER_COLUMNS.into_iter().zip(cells).try_for_each(|(name, cell)| set(name, cell))
    }
}
