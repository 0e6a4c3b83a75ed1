//! The log as the records of a new dataset.

use hashbrown::HashMap;

use super::block::Prediction;
use super::join::{Labels, LogFiles};
use super::layout::{LogLayout, LoggedInput};
use crate::error::{Code, Result, Warning, ensure, listed};
use crate::formats::json::{Fields, Wanted};
use crate::memory;
use crate::table::{Cell, ColumnInfo, Logged, time};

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
    /// For each labelled key, the time and the position of its latest row, and the index of that row's columns.
    latest: Vec<Option<(i64, u64, u32)>>,
    pub columns: LoggedColumns,
}

/// The columns of each layout that any record has, the latest last.
#[derive(Clone)]
pub struct LoggedColumns(Vec<(Vec<String>, Vec<LoggedInput>)>);

impl LoggedColumns {
    /// Says where each column of the new dataset came from, and gives it the conventions that the model read it by, which a
    /// retrained one must keep. It returns a warning if some rows lack a column.
    pub fn annotate(&self, columns: &mut [ColumnInfo], target: &str) -> Option<Warning> {
        let inputs: HashMap<&str, &LoggedInput> =
            self.0.iter().flat_map(|(_, inputs)| inputs).map(|input| (&*input.name, input)).collect();
        let mut layouts = HashMap::<&str, usize>::new();
        for (extras, inputs) in &self.0 {
            extras[1..]
                .iter()
                .chain(inputs.iter().map(|input| &input.name))
                .for_each(|name| *layouts.entry(name).or_default() += 1);
        }
        for column in &mut *columns {
            if let Some(input) = inputs.get(&*column.name).filter(|input| input.kind == column.kind) {
                column.parse_options = input.parse_options.clone();
            }
            column.logged = Some(match layouts.get(&*column.name) {
                _ if column.name == target => Logged::Always,
                Some(&count) if count == self.0.len() => Logged::Always,
                _ if column.name == self.0[0].0[0] => Logged::Key,
                Some(_) => Logged::Partly,
                None => Logged::Answer,
            });
        }
        partly_logged_warning(columns.iter())
    }
}

pub(crate) fn partly_logged_warning<'a>(columns: impl Iterator<Item = &'a ColumnInfo>) -> Option<Warning> {
    let names: Vec<&String> =
        columns.filter(|column| column.logged == Some(Logged::Partly)).map(|column| &column.name).collect();
    let detail = format!(
        "only some rows were logged with {}, so a model that uses them looks worse than it is; take the dataset `since` they were",
        listed(&names)
    );
    (!names.is_empty()).then(|| Warning::new("partly_logged", detail))
}

impl LoggedRecords {
    pub fn new(predictions: LogFiles, labels: Labels, options: DatasetOptions) -> Result<Self> {
        let mut latest = memory::filled(None, labels.len());
        let mut rows = 0;
        let mut layouts: Vec<(i64, Vec<String>, Vec<LoggedInput>)> = Vec::new();
        predictions.for_each_prediction(|row| {
            let LogLayout { version, extra_columns, inputs, .. } = row.layout;
            let known = layouts.iter().rposition(|(own, extras, _)| own == version && extras == extra_columns);
            let layout = known.unwrap_or(layouts.len());
            layouts.extend(known.is_none().then(|| (*version, extra_columns.clone(), memory::cloned(inputs))));
            if let Some((key, _)) = labels.find(row.key) {
                latest[key] = latest[key].max(Some((row.time, rows, layout as u32)));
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
        let mut is_used = vec![options.all_rows; layouts.len()];
        latest.iter().flatten().for_each(|&(.., layout)| is_used[layout as usize] = true);
        let used = layouts.into_iter().zip(is_used).filter(|(_, is_used)| *is_used);
        let columns = LoggedColumns(used.map(|((_, extras, inputs), _)| (extras, inputs)).collect());
        Ok(Self { predictions, labels, options, latest, columns })
    }

    /// Hands each record to `fields`, until that wants no more.
    pub fn read(&self, fields: &mut dyn Fields) -> Result<()> {
        let mut position = 0;
        let read = self.predictions.for_each_prediction(|row| {
            let label = self.labels.find(row.key);
            let is_latest = label.is_some_and(|(key, _)| self.latest[key].is_some_and(|(_, own, _)| own == position));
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
