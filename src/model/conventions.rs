//! Decides how a file or a dataset that is being scored spells its numbers and dates.
//! What the request says comes first, then what the rows show, and then what the training file had.

use super::row::RowScorer;
use super::warnings::Warnings;
use crate::error::{Result, Warning, quoted};
use crate::formats::{ExpectedColumn, Reader, find_conventions};
use crate::table::time::{self, DateOrder};
use crate::table::{Kind, ParseOptions, Table};

fn own_options(scorer: &RowScorer) -> Vec<ParseOptions> {
    (0..scorer.parsed_slots()).map(|slot| scorer.input(slot).parse_options.clone()).collect()
}

/// Returns the options of each parsed slot.
pub(super) fn for_file(scorer: &RowScorer, reader: &Reader, warnings: &mut Warnings) -> Result<Vec<ParseOptions>> {
    let mut options = own_options(scorer);
    let also_missing = reader.context.options.parse_options().missing;
    options.iter_mut().for_each(|options| options.missing.extend_from_slice(&also_missing));

    let is_spelt = |&slot: &usize| matches!(scorer.input(slot).kind, Kind::Number | Kind::Datetime);
    let slots: Vec<usize> = (0..options.len()).filter(is_spelt).collect();
    let expected = slots.iter().map(|&slot| scorer.input(slot));
    let expected: Vec<_> = expected
        .map(|input| ExpectedColumn { name: &input.name, kind: input.kind, trained: &input.parse_options })
        .collect();
    for ((&slot, column), found) in slots.iter().zip(&expected).zip(find_conventions(reader, &expected)?) {
        let adopted = &mut options[slot];
        adopted.decimal = found.conventions.decimal.unwrap_or(adopted.decimal);
        adopted.date_order = found.conventions.date_order.or(adopted.date_order);
        let (option, differs) = match column.kind {
            Kind::Number => ("decimal", adopted.decimal != column.trained.decimal),
            _ => ("date_order", column.trained.date_order.is_some_and(|order| Some(order) != adopted.date_order)),
        };
        if let Some(cell) = found.ambiguous_cell.filter(|_| differs) {
            let detail = format!(
                "{} is read as this file's other cells suggest, and not as in the training file; `{option}` overrides this",
                quoted(&cell)
            );
            warnings.note(Warning::new("conventions_differ", detail));
        }
    }
    Ok(options)
}

/// Returns the options of each parsed slot. A dataset was parsed as it was uploaded, so little is left to decide.
pub(super) fn for_table(scorer: &RowScorer, table: &Table) -> Vec<ParseOptions> {
    let index = table.column_index();
    let of_slot = |(slot, options): (usize, ParseOptions)| match index.find(scorer.name(slot), "") {
        Ok(column) => options_for_stored(options, table, column),
        Err(_) => options,
    };
    own_options(scorer).into_iter().enumerate().map(of_slot).collect()
}

/// A model that takes the year to come first reads a stored column that way too, unless a cell rules it out.
pub fn options_for_stored(options: ParseOptions, table: &Table, column: usize) -> ParseOptions {
    let rules_out_year_first = |values: time::Interpretations| values.ymd.is_none() && values.dmy != values.mdy;
    let is_ruled_out = || table.cells(column).any(|cell| rules_out_year_first(time::interpret(&cell.spelling())));
    match options.date_order == Some(DateOrder::Ymd) && is_ruled_out() {
        true => ParseOptions { date_order: table.columns[column].parse_options.date_order, ..options },
        false => options,
    }
}
