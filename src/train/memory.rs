//! Estimates how much memory a plan will take, besides its mapped table.
//! The sizes here are in bytes, and are fitted to what `benches/memory.py` measures.

use super::plan::{
    Extra, INTERACTION_CELL_BYTES, MAX_FOUND_MONOTONE_WEIGHTS, MAX_MONOTONE_WEIGHTS, Plan, Scheme, Term,
};
use crate::table::{Column, Kind};

const JOB_BYTES: f64 = 4e6;
const COLUMN_BYTES: f64 = 2000.0;
const ROW_BYTES: f64 = 150.0;
/// A row's entry among the examples of one fold.
const FOLD_ROW_BYTES: f64 = 12.0;
/// A cell of a category, of a plain number, and of a number with bins or a time.
const LEVEL_CELL_BYTES: f64 = 8.0;
const NUMBER_CELL_BYTES: f64 = 6.0;
const BINNED_CELL_BYTES: f64 = 30.0;
/// A byte of text, as words and with its character n-grams too.
const WORDS_BYTES: f64 = 9.0;
const CHARACTERS_BYTES: f64 = 40.0;
/// The name of a level or a term.
const NAME_BYTES: f64 = 100.0;
/// In each fit that is under way: a row's score for one output, a weight, and a value of the factored Hessians.
const SCORE_BYTES: f64 = 40.0;
const WEIGHT_BYTES: f64 = 100.0;
const FACTOR_BYTES: f64 = 10.0;
const MAX_FACTOR_VALUES: f64 = 6e7;
/// An entry of the matrix over the weights that have a sign, with its copies.
const CONSTRAINT_PAIR_BYTES: f64 = 32.0;
/// A weight of one fold, which is kept for as long as the search lasts.
const KEPT_WEIGHT_BYTES: f64 = 30.0;
/// A cross is assumed to have at most this many combinations.
const CROSS_FEATURES: f64 = 1e4;

/// A row's cells on the axes of one variable, and the weights of a usual table.
const AXIS_CELL_BYTES: f64 = 2.0;
const INTERACTION_FEATURES: f64 = 150.0;

/// What an input, a cross or the interactions become.
struct EncodedSize {
    bytes: f64,
    features: f64,
    dense_features: f64,
}

impl Plan<'_> {
    /// The estimate, in bytes. Each thread may be fitting a fold of its own.
    pub fn memory(&self, threads: usize) -> u64 {
        let other_rows = if let Scheme::Table { table, .. } = self.validation.scheme { table.rows() } else { 0 };
        let rows = (self.table.rows() + other_rows) as f64;
        let crosses = self.features.crosses.iter().map(|_| of_levels(rows, rows.min(CROSS_FEATURES)));
        let inputs = (0..self.features.inputs.len()).map(|input| self.encoded_size(input, rows));
        let sizes: Vec<_> = inputs.chain(crosses).chain([self.interactions_size(rows)]).collect();
        let sum = |part: fn(&EncodedSize) -> f64| sizes.iter().map(part).sum::<f64>();

        let outputs = self.target.outputs() as f64;
        let weights = outputs * sum(|size| size.features);
        let factor_values = (outputs * sum(|size| size.dense_features).powi(2)).min(MAX_FACTOR_VALUES);
        let matrices =
            FACTOR_BYTES * factor_values + CONSTRAINT_PAIR_BYTES * (outputs * self.monotone_weights()).powi(2);
        let one_fit = SCORE_BYTES * rows * outputs + WEIGHT_BYTES * weights + matrices;
        let folds = self.validation.folds();
        let fits = folds.min(threads).max(1) as f64 * one_fit;
        let search = folds as f64 * (FOLD_ROW_BYTES * rows + KEPT_WEIGHT_BYTES * weights);
        (JOB_BYTES + ROW_BYTES * rows + sum(|size| COLUMN_BYTES + size.bytes) + fits + search) as u64
    }

    fn monotone_weights(&self) -> f64 {
        let of_input = |input: usize| match self.features.inputs[input].extra {
            Extra::No if self.terms.curves.contains(&input) => self.terms.bins,
            Extra::No => 1,
            _ => 1 + self.features.bins,
        };
        let monotone = (0..self.features.inputs.len()).filter(|&input| self.terms.monotone[input].is_some());
        let has_tables = self.terms.max_interactions > 0 || self.terms.given.iter().any(Term::is_table);
        let tables = if has_tables && self.terms.has_monotone() { MAX_FOUND_MONOTONE_WEIGHTS } else { 0 };
        (monotone.map(of_input).sum::<usize>() + tables).min(MAX_MONOTONE_WEIGHTS) as f64
    }

    fn interactions_size(&self, rows: f64) -> EncodedSize {
        let variables = self.features.inputs.iter().filter(|input| input.kind.is_single_value()).count();
        let given = self.terms.given.iter().filter(|term| term.is_table()).count();
        let tables = (given + self.terms.max_interactions.min(variables * variables.saturating_sub(1))) as f64;
        let axes = if tables > 0.0 { variables as f64 } else { 0.0 };
        let row_bytes =
            INTERACTION_CELL_BYTES as f64 * tables * self.validation.folds().max(1) as f64 + AXIS_CELL_BYTES * axes;
        EncodedSize { bytes: rows * row_bytes, features: INTERACTION_FEATURES * tables, dense_features: 0.0 }
    }

    fn encoded_size(&self, index: usize, rows: f64) -> EncodedSize {
        let input = &self.features.inputs[index];
        let info = &self.table.columns[input.column];
        let width = info.width.unwrap_or(0) as f64;
        match input.kind {
            Kind::Number if input.extra == Extra::No && !self.terms.curves.contains(&index) => {
                EncodedSize { bytes: NUMBER_CELL_BYTES * rows, features: 2.0, dense_features: 1.0 }
            }
            Kind::Number | Kind::Datetime => {
                EncodedSize { bytes: BINNED_CELL_BYTES * rows, features: 40.0, dense_features: 2.0 }
            }
            Kind::Boolean | Kind::Category => of_levels(rows, info.distinct.map_or(rows, |distinct| distinct as f64)),
            // A stored vector is used where it lies.
            Kind::Vector if info.kind == Kind::Vector => {
                EncodedSize { bytes: 0.0, features: width, dense_features: width }
            }
            Kind::Vector => {
                let first = self.table.cells(input.column).map(|cell| cell.spelling().len()).find(|&length| length > 0);
                of_text(rows * first.unwrap_or(0) as f64, false)
            }
            Kind::Sparse => {
                let count = |column: &Column| if let Column::Sparse { values, .. } = column { values.len() } else { 0 };
                let values =
                    self.table.batches.iter().map(|batch| count(&batch.columns[input.column])).sum::<usize>() as f64;
                EncodedSize { bytes: 8.0 * values, features: width.min(2.0 * values + 4096.0), dense_features: 0.0 }
            }
            Kind::Text => of_text(rows * (input.mean_length + 1) as f64, input.extra != Extra::No),
        }
    }
}

fn of_text(text_bytes: f64, has_characters: bool) -> EncodedSize {
    // A vocabulary grows as a power of the text (Heaps' law).
    let vocabulary = (1.5 * text_bytes.powf(0.75)).min(f64::from(1 << 21));
    let features = if has_characters { 2.0 * vocabulary } else { vocabulary };
    let entries = text_bytes * if has_characters { CHARACTERS_BYTES } else { WORDS_BYTES };
    EncodedSize { bytes: entries + NAME_BYTES * features, features, dense_features: 0.0 }
}

fn of_levels(rows: f64, levels: f64) -> EncodedSize {
    EncodedSize { bytes: LEVEL_CELL_BYTES * rows + 2.0 * NAME_BYTES * levels, features: levels, dense_features: 0.0 }
}
