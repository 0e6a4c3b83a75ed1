//! Pages of a table's rows and of its histograms.

use std::sync::Arc;

use rayon::prelude::*;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::page::Page;
use crate::error::{Result, bail};
use crate::memory;
use crate::model::{cell_value, number_value};
use crate::store::PageRequest;
use crate::table::{Cell, ColumnInfo, Histogram, Kind, Table, parse_boolean, time};

/// A page of very wide rows is shorter than was asked for, so that it has at most this many cells.
const MAX_CELLS: usize = 1_000_000;

/// Reads a cursor that counts the rows or columns that have been seen.
pub(super) fn offset(page: &PageRequest, unit: &str) -> Result<usize> {
    let Ok(count) = page.after.as_deref().map_or(Ok(0), str::parse::<u32>) else {
        bail!(InvalidQuery, "`after` must be a number of {unit}")
    };
    Ok(count as usize)
}

pub(super) fn rows_that_fit(table: &Table, limit: usize) -> usize {
    let width = |column: &ColumnInfo| if column.kind == Kind::Vector { column.width.unwrap_or(1) } else { 1 };
    limit.min(MAX_CELLS / table.columns.iter().map(width).sum::<usize>()).max(1)
}

/// Each row is made as it is written.
pub(super) fn rows(table: Arc<Table>, start: usize, limit: usize) -> Page<Record> {
    let end = table.rows().min(start + rows_that_fit(&table, limit));
    Page {
        items: (start..end).map(|row| Record { table: table.clone(), row }).collect(),
        next: (end < table.rows()).then(|| end.to_string()),
    }
}

/// Only numbers, times and texts have a histogram, so a page may have fewer items than columns.
pub(super) fn histograms(table: &Table, start: usize, limit: usize) -> Page<Histogram> {
    let end = table.columns.len().min(start + limit);
    Page {
        items: (start..end)
            .into_par_iter()
            .filter_map(memory::inherit(|column| Histogram::of(table, column)))
            .collect(),
        next: (end < table.columns.len()).then(|| end.to_string()),
    }
}

pub(super) struct Record {
    pub table: Arc<Table>,
    pub row: usize,
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let (batch, index) = self.table.locate(self.row).expect("the page lies within the table");
        let columns = self.table.columns.iter().zip(&batch.columns);
        json.collect_map(columns.map(|(info, column)| (&info.name, typed_value(info, column.cell(index)))))
    }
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
