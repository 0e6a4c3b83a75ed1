//! Scores a batch of named columns.

use std::ops::Range;

use super::row::{RowScorer, Scored, cell_value};
use super::warnings::Warnings;
use crate::error::{Error, quoted};
use crate::features::OwnedValue;
use crate::memory;
use crate::table::{Batch, Cell, ColumnIndex};

/// An error, with the row of the slice that caused it if one did.
pub(super) struct BatchError {
    pub row: Option<usize>,
    pub error: Error,
}

impl From<Error> for BatchError {
    fn from(error: Error) -> Self {
        Self { row: None, error }
    }
}

/// A slice of results holds at most the memory divided by this, and no more than is worth a thread.
const SLICE_DIVISOR: u64 = 512;
const MAX_SLICE_BYTES: u64 = 8 << 20;

pub(super) fn slice_bytes() -> usize {
    memory::share(SLICE_DIVISOR).min(MAX_SLICE_BYTES) as usize
}

/// Scores the first of the `rows`, and stops early once their results hold [`slice_bytes`].
pub(super) fn score_batch(
    scorer: &RowScorer,
    names: &[String],
    batch: &Batch,
    rows: Range<usize>,
) -> Result<(Scored, Warnings), BatchError> {
    let index = ColumnIndex::new(names.iter().map(String::as_str));
    let positions = index.match_all(&(0..scorer.slots()).map(|slot| scorer.name(slot)).collect::<Vec<_>>());
    let unused = names.iter().map(String::as_str).filter(|name| scorer.model.keys.get(name).is_none());
    scorer.check_present(|slot| positions[slot].is_none(), unused)?;
    let mut warnings = Warnings::default();
    index.into_warnings().into_iter().for_each(|warning| warnings.note(warning));

    let columns: Vec<_> = positions.iter().map(|position| position.map(|position| &batch.columns[position])).collect();
    let mut scored = Scored::default();
    let mut values = vec![OwnedValue::Missing; scorer.parsed_slots()];
    let mut kept = vec![serde_json::Value::Null; columns.len() - values.len()];
    let most_bytes = slice_bytes();
    for row in rows {
        let cell = |slot: usize| columns[slot].map_or(Cell::Missing, |column| column.cell(row));
        for (slot, value) in values.iter_mut().enumerate() {
            *value = scorer.read(slot, cell(slot)).map_err(|error| BatchError {
                row: Some(scored.rows),
                error: error.at(format_args!("column {}", quoted(scorer.name(slot)))),
            })?;
        }
        (values.len()..).zip(&mut kept).for_each(|(slot, kept)| *kept = cell_value(cell(slot)));
        scorer.add_row(&values, &mut kept, &mut scored, &mut warnings);
        if scored.bytes >= most_bytes {
            break;
        }
    }
    Ok((scored, warnings))
}
