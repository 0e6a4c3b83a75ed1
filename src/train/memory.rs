//! How much memory a task will take, besides its mapped table.
//! The prices are in bytes, and are fitted to what `benches/memory.py` measures.

use super::columns::Chosen;
use super::encode::{BINNED_COLUMNS, characters_are_affordable};
use super::task::Task;
use crate::spec::ValidationMethod;
use crate::table::{Column, Kind};

const ANY_JOB: f64 = 4e6;
const ANY_COLUMN: f64 = 2000.0;
const ROW: f64 = 150.0;
/// A row's code in one column, or its place in one fold.
const CODE: f64 = 12.0;
/// The name of a level or a term.
const NAME: f64 = 100.0;
/// In each fit that is under way: a row's score for one output, a weight, and a value of the factored Hessians.
const SCORE: f64 = 40.0;
const WEIGHT: f64 = 100.0;
const FACTOR: f64 = 10.0;
const MOST_FACTORS: f64 = 6e7;
/// A weight of one fold, for as long as the search lasts.
const KEPT_WEIGHT: f64 = 30.0;

/// What a column becomes.
struct Encoded {
    bytes: f64,
    features: f64,
    dense_features: f64,
}

impl Task<'_> {
    /// Each thread may be fitting a fold of its own.
    pub fn memory(&self, threads: usize) -> u64 {
        let (chosen, outputs) =
            (&self.selection.chosen, if self.classes.len() == 2 { 1.0 } else { self.classes.len() as f64 });
        let rows = (self.job.table.rows() + self.job.validation_table.map_or(0, |table| table.rows())) as f64;
        let numbers = chosen.iter().filter(|chosen| chosen.kind == Kind::Number).count();
        let crosses = self.selection.crosses.iter().map(|_| levels(rows, rows.min(1e4)));
        let columns: Vec<_> = chosen.iter().map(|chosen| self.encoded(chosen, rows, numbers)).chain(crosses).collect();
        let sum = |part: fn(&Encoded) -> f64| columns.iter().map(part).sum::<f64>();

        let weights = outputs * sum(|column| column.features);
        let factors = (outputs * sum(|column| column.dense_features).powi(2)).min(MOST_FACTORS);
        let fit = SCORE * rows * outputs + WEIGHT * weights + FACTOR * factors;
        let is_validated = self.validation.method != Some(ValidationMethod::None);
        let folds = if is_validated { self.validation.folds.unwrap_or(1) } else { 0 };
        let fits = folds.min(threads).max(1) as f64 * fit;
        let search = folds as f64 * (CODE * rows + KEPT_WEIGHT * weights);
        (ANY_JOB + ROW * rows + sum(|column| ANY_COLUMN + column.bytes) + fits + search) as u64
    }

    fn encoded(&self, &Chosen { column, kind, .. }: &Chosen, rows: f64, numbers: usize) -> Encoded {
        let (spec, table, info) = (self.job.spec, self.job.table, &self.job.table.columns[column]);
        let may_have_bins = || {
            spec.bins.map_or(spec.strengths().is_none() && numbers <= BINNED_COLUMNS, |bins| bins.given() != Some(&0))
        };
        let width = info.width.unwrap_or(0) as f64;
        match kind {
            Kind::Number if !may_have_bins() => Encoded { bytes: 6.0 * rows, features: 2.0, dense_features: 1.0 },
            Kind::Number | Kind::Datetime => Encoded { bytes: 48.0 * rows, features: 40.0, dense_features: 2.0 },
            Kind::Boolean | Kind::Category => levels(rows, info.distinct.map_or(rows, |distinct| distinct as f64)),
            // It is used where it lies.
            Kind::Vector if info.kind == kind => Encoded { bytes: 0.0, features: width, dense_features: width },
            Kind::Sparse => {
                let count = |column: &Column| if let Column::Sparse { values, .. } = column { values.len() } else { 0 };
                let values = table.batches.iter().map(|batch| count(&batch.columns[column])).sum::<usize>() as f64;
                Encoded { bytes: 8.0 * values, features: width.min(2.0 * values + 4096.0), dense_features: 0.0 }
            }
            Kind::Text | Kind::Vector => self.text(column, rows),
        }
    }

    fn text(&self, column: usize, rows: f64) -> Encoded {
        let (spec, table) = (self.job.spec, self.job.table);
        let sample = table.cells(column).step_by(table.rows().div_ceil(1000));
        let lengths: Vec<usize> = sample.map(|cell| cell.spelling().len()).collect();
        let length = lengths.iter().sum::<usize>().div_ceil(lengths.len());
        let is_tried =
            spec.strengths().is_none() && characters_are_affordable(length, table.rows(), self.classes.len());
        let has_characters = spec.char_ngrams.map_or(is_tried, |wanted| wanted.given() != Some(&false));
        // A vocabulary grows as a power of the text (Heaps' law).
        let (text, (byte, vocabularies)) =
            (rows * length as f64, if has_characters { (40.0, 2.0) } else { (8.0, 1.0) });
        let features = vocabularies * (1.5 * text.powf(0.75)).min(f64::from(1 << 21));
        Encoded { bytes: byte * text + NAME * features, features, dense_features: 0.0 }
    }
}

fn levels(rows: f64, count: f64) -> Encoded {
    Encoded { bytes: CODE * rows + 2.0 * NAME * count, features: count, dense_features: 0.0 }
}
