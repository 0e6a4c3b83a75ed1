//! Scores a batch of named columns.

use super::row::{RowScorer, Scored, cell_value};
use super::warnings::Warnings;
use crate::error::{Error, quoted};
use crate::features::OwnedValue;
use crate::table::{Batch, Cell, ColumnIndex};

/// An error, with the row of the batch that caused it if one did.
pub(super) struct BatchError {
    pub row: Option<usize>,
    pub error: Error,
}

impl From<Error> for BatchError {
    fn from(error: Error) -> Self {
        Self { row: None, error }
    }
}

pub(super) fn score_batch(
    scorer: &RowScorer,
    names: &[String],
    batch: &Batch,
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
    for row in 0..batch.rows {
        let cell = |slot: usize| columns[slot].map_or(Cell::Missing, |column| column.cell(row));
        for (slot, value) in values.iter_mut().enumerate() {
            *value = scorer.read(slot, cell(slot)).map_err(|error| BatchError {
                row: Some(row),
                error: error.at(format_args!("column {}", quoted(scorer.name(slot)))),
            })?;
        }
        scorer.add_row(&values, &mut scored, &mut warnings);
        scored.kept.extend((values.len()..columns.len()).map(|slot| cell_value(cell(slot))));
    }
    Ok((scored, warnings))
}
