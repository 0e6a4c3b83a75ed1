//! How much memory a task will take, besides its mapped table. The prices are fitted to what `benches/memory.py` measures.

use super::columns::Chosen;
use super::encode::{BINNED_COLUMNS, CHARACTER_WORK, SHORT_TEXT};
use super::task::Task;
use crate::spec::{Auto, ValidationMethod};
use crate::table::{Cell, Column, Kind};

/// In bytes: for any job, a row, a row's score for one output, a weight in one fit, and a weight that a fold keeps.
const BASE: f64 = 4e6;
const ROW: f64 = 150.0;
const SCORE: f64 = 40.0;
const WEIGHT: f64 = 100.0;
const KEPT_WEIGHT: f64 = 30.0;
/// For a value of the solver's factored Hessians, of which there are at most so many.
const FACTOR: f64 = 10.0;
const MOST_FACTORS: f64 = 6e7;

/// What some columns become.
#[derive(Default)]
struct Encoded {
    bytes: f64,
    features: f64,
    dense_features: f64,
}

impl Task<'_> {
    /// In bytes. It errs on the large side.
    pub fn memory(&self) -> u64 {
        let rows = (self.job.table.rows() + self.job.validation_table.map_or(0, |table| table.rows())) as f64;
        let outputs = if self.classes.len() == 2 { 1.0 } else { self.classes.len() as f64 };
        let mut all = Encoded::default();
        let numbers = self.selection.chosen.iter().filter(|chosen| chosen.kind == Kind::Number).count();
        for column in self.selection.chosen.iter().map(|chosen| self.encoded(chosen, rows, numbers)) {
            all.bytes += column.bytes;
            all.features += column.features;
            all.dense_features += column.dense_features;
        }
        let crosses = self.selection.crosses.len() as f64;
        let weights = outputs * (all.features + crosses * rows.min(1e5));
        let folds = match self.validation.method {
            Some(ValidationMethod::None) => 0.0,
            _ => self.validation.folds.unwrap_or(1) as f64,
        };
        let at_once = folds.clamp(1.0, rayon::current_num_threads() as f64);
        let fit = WEIGHT * weights
            + FACTOR * (outputs * all.dense_features.powi(2)).min(MOST_FACTORS)
            + SCORE * rows * outputs;
        (BASE + all.bytes + rows * (ROW + 8.0 * crosses + 12.0 * folds) + at_once * fit + folds * KEPT_WEIGHT * weights)
            as u64
    }

    fn encoded(&self, &Chosen { column, kind, .. }: &Chosen, rows: f64, numbers: usize) -> Encoded {
        let (spec, table) = (self.job.spec, self.job.table);
        let (info, searches) = (&table.columns[column], spec.strengths().is_none());
        let sizes = |size: fn(&Column) -> usize| {
            let own: usize = table.batches.iter().map(|batch| size(&batch.columns[column])).sum();
            own as f64 * rows / table.rows() as f64
        };
        let (bytes, features, dense_features) = match kind {
            Kind::Number
                if spec.bins.map_or(searches && numbers <= BINNED_COLUMNS, |bins| bins.given() != Some(&0)) =>
            {
                (rows * 36.0, 34.0, 2.0)
            }
            Kind::Number => (rows * 6.0, 2.0, 1.0),
            Kind::Datetime => (rows * 48.0, 50.0, 2.0),
            Kind::Boolean | Kind::Category => {
                let levels = info.distinct.map_or(rows, |distinct| distinct as f64);
                (rows * 12.0 + levels * 200.0, levels, 0.0)
            }
            Kind::Vector | Kind::Sparse if kind == info.kind => {
                let width = info.width.unwrap_or(0) as f64;
                let values = sizes(|column| if let Column::Sparse { values, .. } = column { values.len() } else { 0 });
                match kind {
                    Kind::Vector => (0.0, width, width),
                    _ => (values * 8.0, width.min(2.0 * values + 4096.0), 0.0),
                }
            }
            _ => {
                let length = |cell: Cell| cell.spelling().len();
                let step = table.rows() / 1000 + 1;
                let text = table.cells(column).step_by(step).map(length).sum::<usize>() as f64 * step as f64;
                let is_affordable = text <= SHORT_TEXT as f64 * rows
                    && text * self.classes.len().max(8) as f64 <= CHARACTER_WORK as f64;
                let has_characters = spec
                    .char_ngrams
                    .as_ref()
                    .map_or(searches && is_affordable, |wanted| Auto::given(wanted) != Some(&false));
                let terms = (1.5 * text.powf(0.75)).min(f64::from(1 << 21));
                (
                    text * if has_characters { 50.0 } else { 12.0 } + 100.0 * terms,
                    terms * if has_characters { 2.0 } else { 1.0 },
                    0.0,
                )
            }
        };
        Encoded { bytes: bytes + 2000.0, features, dense_features }
    }
}
