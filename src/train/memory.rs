//! Estimates how much memory a plan will take, besides its mapped table.
//! The sizes here are in bytes, and are fitted to what `benches/memory.py` measures.

use rayon::prelude::*;

use super::plan::{Extra, HOLDOUT_FRACTION, MAX_FOUND_MONOTONE_WEIGHTS, MAX_MONOTONE_WEIGHTS, Plan, Scheme, Term};
use super::report::MAX_MEASURED_ROWS;
use crate::error::Result;
use crate::memory;
use crate::spill::Spill;
use crate::table::{Column, Kind};

const JOB_BYTES: f64 = 4e6;
const COLUMN_BYTES: f64 = 2000.0;
/// A row's entry among the examples, and among those of each fold. With row or class weights there are copies, which
/// cannot be spilled.
const EXAMPLE_BYTES: f64 = 12.0;
const WEIGHTED_ROW_BYTES: f64 = 24.0;
/// What a row takes while its copies are looked for, and more if it has a text or a vector.
const COPIES_ROW_BYTES: f64 = 22.0;
const DOCUMENT_ROW_BYTES: f64 = 40.0;
/// A row that is held out, and one that the training metrics are taken from.
const HELD_OUT_ROW_BYTES: f64 = 100.0;
const MEASURED_ROW_BYTES: f64 = 60.0;
/// An encoded cell of a category, of a plain number, and of a number with bins or a time.
const LEVEL_CELL_BYTES: f64 = 4.0;
const NUMBER_CELL_BYTES: f64 = 6.0;
const BINNED_CELL_BYTES: f64 = 14.0;
/// An encoded byte of text, as words and with its character n-grams too.
const WORDS_BYTES: f64 = 9.0;
const CHARACTERS_BYTES: f64 = 40.0;
/// The name of a level or a term, and a spelling in a column's dictionaries.
const NAME_BYTES: f64 = 100.0;
const SPELLING_BYTES: f64 = 12.0;
/// In each fit that is under way: a row's score for one output, a weight, and a value of the factored Hessians.
/// A score takes less under a smooth loss with L2, where no terms are looked for.
const SCORE_BYTES: f64 = 40.0;
const SMOOTH_SCORE_BYTES: f64 = 14.0;
const WEIGHT_BYTES: f64 = 100.0;
const FACTOR_BYTES: f64 = 10.0;
const MAX_FACTOR_VALUES: f64 = 6e7;
/// An entry of the matrix over the weights that have a sign, with its copies.
const CONSTRAINT_PAIR_BYTES: f64 = 32.0;
/// A weight of one fold, which is kept for as long as the search lasts.
const KEPT_WEIGHT_BYTES: f64 = 30.0;
/// A cross is assumed to have at most this many combinations.
const CROSS_FEATURES: f64 = 1e4;

/// A row's cell in one interaction, its cells on the axes of one variable, and the weights of a usual table.
const INTERACTION_CELL_BYTES: f64 = 4.0;
const AXIS_CELL_BYTES: f64 = 2.0;
const INTERACTION_FEATURES: f64 = 150.0;

/// Encoded features that take less than this always stay in memory.
const MIN_SPILLED_BYTES: f64 = 32e6;

#[derive(Clone, Copy, Debug)]
pub struct MemoryEstimate {
    /// What the job cannot do without.
    pub needed: u64,
    /// What its encoded features take besides. They can go to disk instead: see [`Plan::with_spill`].
    pub spillable: u64,
}

/// What an input, a cross or the interactions become.
#[derive(Default)]
struct EncodedSize {
    /// The encoded features, and what the model keeps of names.
    block_bytes: f64,
    name_bytes: f64,
    features: f64,
    dense_features: f64,
}

impl Plan<'_> {
    /// Each of the `threads` may be fitting a fold of its own.
    pub fn memory(&self, threads: usize) -> MemoryEstimate {
        let own_rows = self.table.rows() as f64;
        let other_rows =
            if let Scheme::Table { table, .. } = self.validation.scheme { table.rows() as f64 } else { 0.0 };
        let inputs: Vec<_> = (0..self.features.inputs.len())
            .into_par_iter()
            .map(|input| self.encoded_size(input, own_rows + other_rows))
            .collect();
        let (mut needed, mut spillable) =
            self.phase_memory(&inputs, own_rows, other_rows, self.sampling.is_none(), threads);
        if let Some(sampling) = self.sampling {
            let share = sampling.most_rows as f64 / own_rows;
            let shrink = |size: &EncodedSize| EncodedSize {
                // A sample has its own copy of the vectors.
                block_bytes: share * size.block_bytes + 4.0 * size.dense_features * sampling.most_rows as f64,
                name_bytes: share.sqrt() * size.name_bytes,
                features: (share.sqrt() * size.features).max(size.dense_features),
                ..*size
            };
            let inputs: Vec<_> = inputs.iter().map(shrink).collect();
            let (search, blocks) = self.phase_memory(&inputs, sampling.most_rows as f64, other_rows, true, threads);
            (needed, spillable) = (needed.max(search), spillable.max(EXAMPLE_BYTES * own_rows + blocks));
        }
        let kept = if spillable < MIN_SPILLED_BYTES { spillable } else { 0.0 };
        MemoryEstimate { needed: (needed + kept) as u64, spillable: (spillable - kept) as u64 }
    }

    /// Sends the encoded features to the system's temporary folder, if this process has no room for them.
    pub fn within_memory(self) -> Result<Self> {
        let MemoryEstimate { needed, spillable } = self.memory(rayon::current_num_threads());
        let is_short = spillable > 0 && needed + spillable > memory::for_jobs();
        if is_short { self.with_spill(Spill::to_folder(std::env::temp_dir().into())) } else { Ok(self) }
    }

    /// What is needed and what can be spilled for some rows, in a search or in a fit of what a sample has settled.
    fn phase_memory(
        &self,
        inputs: &[EncodedSize],
        own_rows: f64,
        other_rows: f64,
        searches: bool,
        threads: usize,
    ) -> (f64, f64) {
        let rows = own_rows + other_rows;
        let folds = self.validation.folds() as f64;
        let crosses = self.features.crosses.iter().map(|_| of_levels(rows, rows.min(CROSS_FEATURES), 0.0));
        // Each fold of a search holds the tables of two rounds at once.
        let table_copies = if searches { 2.0 * folds.max(1.0) } else { 1.0 };
        let others: Vec<_> = crosses.chain([self.interactions_size(rows, table_copies)]).collect();
        let sum = |part: fn(&EncodedSize) -> f64| inputs.iter().chain(&others).map(part).sum::<f64>();

        let outputs = self.target.outputs() as f64;
        let weights = outputs * sum(|size| size.features);
        let factor_values = (outputs * sum(|size| size.dense_features).powi(2)).min(MAX_FACTOR_VALUES);
        let matrices =
            FACTOR_BYTES * factor_values + CONSTRAINT_PAIR_BYTES * (outputs * self.monotone_weights()).powi(2);
        let is_smooth = self.posted.obstacle_to_online().is_none() && !(searches && self.terms.searches);
        let score_bytes = if is_smooth { SMOOTH_SCORE_BYTES } else { SCORE_BYTES };
        let one_fit = score_bytes * rows * outputs + WEIGHT_BYTES * weights + matrices;
        let fits = folds.min(threads as f64).max(1.0) * one_fit;
        let judged = HELD_OUT_ROW_BYTES * (other_rows + self.held_out_share(searches) * own_rows)
            + MEASURED_ROW_BYTES * own_rows.min(MAX_MEASURED_ROWS as f64);
        let fitting = folds * KEPT_WEIGHT_BYTES * weights + fits + judged;

        let has_documents = self.features.inputs.iter().any(|input| !input.kind.is_single_value());
        let copies = COPIES_ROW_BYTES + if has_documents { DOCUMENT_ROW_BYTES } else { 0.0 };
        // The folds are all made before any is spilled.
        let preparing = rows * copies.max(folds * EXAMPLE_BYTES);
        let is_weighted = self.target.weight_column.is_some() || self.target.has_class_weights();
        let weighted = if is_weighted { WEIGHTED_ROW_BYTES * rows } else { 0.0 };
        let needed = JOB_BYTES + weighted + sum(|size| COLUMN_BYTES + size.name_bytes) + fitting.max(preparing);
        (needed, sum(|size| size.block_bytes) + (1.0 + folds) * EXAMPLE_BYTES * rows)
    }

    fn held_out_share(&self, searches: bool) -> f64 {
        let fraction = self.validation.description.fraction.unwrap_or(1.0);
        let has_times = self.features.inputs.iter().any(|input| input.time.is_some());
        match self.validation.scheme {
            Scheme::None | Scheme::Table { .. } => 0.0,
            _ if searches || has_times => fraction.max(HOLDOUT_FRACTION),
            _ => fraction,
        }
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

    fn interactions_size(&self, rows: f64, copies: f64) -> EncodedSize {
        let variables = self.features.inputs.iter().filter(|input| input.kind.is_single_value()).count();
        let given = self.terms.given.iter().filter(|term| term.is_table()).count();
        let tables = (given + self.terms.max_interactions.min(variables * variables.saturating_sub(1))) as f64;
        let axes = if tables > 0.0 { variables as f64 } else { 0.0 };
        let block_bytes = rows * (INTERACTION_CELL_BYTES * tables * copies + AXIS_CELL_BYTES * axes);
        EncodedSize { block_bytes, features: INTERACTION_FEATURES * tables, ..EncodedSize::default() }
    }

    fn encoded_size(&self, index: usize, rows: f64) -> EncodedSize {
        let input = &self.features.inputs[index];
        let info = &self.table.columns[input.column];
        let width = info.width.unwrap_or(0) as f64;
        let of_numbers = |block_bytes, features, dense_features| EncodedSize {
            block_bytes,
            name_bytes: 0.0,
            features,
            dense_features,
        };
        match input.kind {
            Kind::Number if input.extra == Extra::No && !self.terms.curves.contains(&index) => {
                of_numbers(NUMBER_CELL_BYTES * rows, 2.0, 1.0)
            }
            Kind::Number | Kind::Datetime => of_numbers(BINNED_CELL_BYTES * rows, 40.0, 2.0),
            Kind::Boolean | Kind::Category => match info.distinct {
                Some(distinct) => of_levels(rows, distinct as f64, 0.0),
                None => self.of_many_levels(input.column, rows),
            },
            // A stored vector is used where it lies.
            Kind::Vector if info.kind == Kind::Vector => of_numbers(0.0, width, width),
            Kind::Vector => {
                let first = self.table.cells(input.column).map(|cell| cell.spelling().len()).find(|&length| length > 0);
                let size = of_text(rows * first.unwrap_or(0) as f64, false);
                EncodedSize { name_bytes: size.name_bytes + size.block_bytes / 2.0, ..size }
            }
            Kind::Sparse => {
                let count = |column: &Column| if let Column::Sparse { values, .. } = column { values.len() } else { 0 };
                let values =
                    self.table.batches.iter().map(|batch| count(&batch.columns[input.column])).sum::<usize>() as f64;
                of_numbers(8.0 * values, width.min(2.0 * values + 4096.0), 0.0)
            }
            Kind::Text => of_text(rows * (input.mean_length + 1) as f64, input.extra != Extra::No),
        }
    }

    /// Only the levels that are not rare are kept, and they are counted in each dictionary by itself.
    fn of_many_levels(&self, column: usize, rows: f64) -> EncodedSize {
        let (mut levels, mut spellings) = (0, 0);
        for coded in self.table.words(column) {
            let totals = coded.totals(None);
            let least = self.features.pooling.least_count(totals.iter().copied());
            levels += totals.iter().filter(|&&total| total >= least).count();
            spellings += totals.len();
        }
        of_levels(rows, levels as f64, spellings as f64)
    }
}

fn of_text(text_bytes: f64, has_characters: bool) -> EncodedSize {
    // A vocabulary grows as a power of the text (Heaps' law).
    let vocabulary = (1.5 * text_bytes.powf(0.75)).min(f64::from(1 << 21));
    let features = if has_characters { 2.0 * vocabulary } else { vocabulary };
    let block_bytes = text_bytes * if has_characters { CHARACTERS_BYTES } else { WORDS_BYTES };
    EncodedSize { block_bytes, name_bytes: NAME_BYTES * features, features, dense_features: 0.0 }
}

fn of_levels(rows: f64, levels: f64, spellings: f64) -> EncodedSize {
    let name_bytes = NAME_BYTES * levels + SPELLING_BYTES * spellings;
    EncodedSize { block_bytes: LEVEL_CELL_BYTES * rows, name_bytes, features: levels, dense_features: 0.0 }
}
