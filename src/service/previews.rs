//! Pages of a table's rows and of its histograms.

use rayon::prelude::*;
use serde_json::{Map, Value};

use super::page::Page;
use crate::error::{Result, bail};
use crate::memory::MemoryBudget;
use crate::model::{cell_value, number_value};
use crate::store::PageRequest;
use crate::table::{Cell, ColumnInfo, Histogram, Kind, Table, parse_boolean, time};

/// A cell takes about this much memory as a JSON value with its key.
const BYTES_PER_CELL: usize = 200;
/// A page of very wide rows is shorter than was asked for, so that it has at most this many cells.
const MAX_CELLS: usize = 1_000_000;

/// Reads a cursor that counts the rows or columns that have been seen.
pub(super) fn offset(page: &PageRequest, unit: &str) -> Result<usize> {
    let Ok(count) = page.after.as_deref().map_or(Ok(0), str::parse::<u32>) else {
        bail!(InvalidQuery, "`after` must be a number of {unit}")
    };
    Ok(count as usize)
}

pub(super) fn rows(
    table: &Table,
    start: usize,
    limit: usize,
    budget: &MemoryBudget,
) -> Result<Page<Map<String, Value>>> {
    let width = |column: &ColumnInfo| if column.kind == Kind::Vector { column.width.unwrap_or(1) } else { 1 };
    let cells_per_row: usize = table.columns.iter().map(width).sum();
    let end = table.rows().min(start + limit.min(MAX_CELLS / cells_per_row).max(1));
    budget.reserve((BYTES_PER_CELL * cells_per_row * end.saturating_sub(start)) as u64)?;
    Ok(Page {
        items: (start..end).filter_map(|row| record(table, row)).collect(),
        next: (end < table.rows()).then(|| end.to_string()),
    })
}

/// Only numbers, times and texts have a histogram, so a page may have fewer items than columns.
pub(super) fn histograms(table: &Table, start: usize, limit: usize) -> Page<Histogram> {
    let end = table.columns.len().min(start + limit);
    Page {
        items: (start..end).into_par_iter().filter_map(|column| Histogram::of(table, column)).collect(),
        next: (end < table.columns.len()).then(|| end.to_string()),
    }
}

fn record(table: &Table, row: usize) -> Option<Map<String, Value>> {
    let (batch, index) = table.locate(row)?;
    let columns = table.columns.iter().zip(&batch.columns);
    Some(columns.map(|(info, column)| (info.name.clone(), typed_value(info, column.cell(index)))).collect())
}

fn typed_value(info: &ColumnInfo, cell: Cell) -> Value {
    match (info.kind, cell) {
        (_, Cell::Number(value, _)) if value.is_nan() => Value::Null,
        // In a combination, another part may have said what counts as missing.
        (_, Cell::Number(..) | Cell::Text(_)) if info.parse_options.is_missing(&cell.spelling()) => Value::Null,
        (Kind::Datetime, Cell::Number(seconds, _)) => time::spell(seconds).into(),
        (_, Cell::Number(value, spelling)) => number_value(value, spelling),
        (Kind::Boolean, Cell::Text(word)) => parse_boolean(word.trim()).into(),
        (_, Cell::Text(text)) => text.trim().into(),
        _ => cell_value(cell),
    }
}
