//! One sheet of an Excel workbook.

mod builder;
mod merged;
mod rows;
mod sheets;

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use calamine::{Dimensions, Reader};

use self::builder::SheetChunkBuilder;
use self::merged::{MergedCells, read_merged_ranges};
use self::rows::{SheetRow, Workbook, cell_name, read_rows};
use self::sheets::choose_sheet;
use super::archive::Archive;
use super::context::Context;
use super::header::{RepeatedHeader, SampleRow, TableStart};
use super::options::{Dialect, Format, damaged};
use super::pipeline::{Emit, FormatReader};
use super::source::ExpansionLimit;
use crate::error::{Result, Warning, bail, ensure};
use crate::memory;
use crate::table::loose_name;

pub struct SheetReader {
    /// It stays open, since opening it parses all of its shared strings.
    workbook: Mutex<Workbook>,
    sheet: String,
    merged_ranges: Vec<Dimensions>,
    /// The sheet's columns that the table takes up.
    columns: Range<usize>,
    first_data_row: u32,
    names: Arc<[String]>,
    /// The header's cells, if there is a header.
    header: Option<SampleRow>,
    repeated_header: Option<RepeatedHeader>,
}

impl SheetReader {
    pub fn new(context: &Context, dialect: &mut Dialect, warnings: &mut Vec<Warning>) -> Result<Self> {
        let mut archive = Archive::open(&context.source)?;
        let size = archive.checked_size(&context.source, context.limits)?;
        // Its shared strings are held whole, and may be nearly all of it.
        memory::reserve(size as usize);
        let mut workbook = Workbook::new(context.source.open()?).map_err(damaged(Format::Xlsx))?;
        memory::check();
        let sample = choose_sheet(&mut workbook, context, warnings)?;
        warnings.extend(zero_formulas_warning(&sample.rows));
        let merged_ranges = read_merged_ranges(&mut archive, &mut workbook, &sample.name)?;

        let used_columns = || sample.rows.iter().flat_map(|row| &row.cells).map(|&(column, _)| column);
        let columns = used_columns().min().unwrap_or(0)..used_columns().max().unwrap_or(0) + 1;
        let expansion = context.source.expansion_limit(context.limits)?;
        let spelt = spell_rows(&sample.rows, &columns, &merged_ranges, expansion)?;
        let start = TableStart::find(&spelt, context, dialect, warnings)?;
        let header_row = (dialect.header == Some(true)).then(|| start.rows_above_data - 1);
        dialect.sheet = Some(sample.name.clone());
        Ok(Self {
            workbook: Mutex::new(workbook),
            merged_ranges,
            columns: columns.start..columns.start + start.names.len(),
            first_data_row: match header_row {
                Some(header_row) => sample.rows[header_row].index + 1,
                None => sample.rows[start.rows_above_data].index,
            },
            sheet: sample.name,
            names: start.names.into(),
            header: header_row.map(|header_row| spelt[header_row].clone()),
            repeated_header: start.repeated_header,
        })
    }

    /// Refuses formulas with no stored value, which would silently be missing. A model may not need their column.
    fn check_calculated(&self, row: &SheetRow, context: &Context) -> Result<()> {
        let is_needed = |column: usize| {
            let name = self.names.get(column.wrapping_sub(self.columns.start)).map(|name| loose_name(name));
            context.expected_names.is_none_or(|expected| expected.iter().any(|input| Some(loose_name(input)) == name))
        };
        match row.uncalculated.iter().find(|&&column| is_needed(column)) {
            None => Ok(()),
            Some(&column) => bail!(
                InvalidFile,
                "cell {} has a formula with no stored value; save the workbook from Excel or LibreOffice to calculate it",
                cell_name(row.index, column)
            ),
        }
    }

    fn repeats_header(&self, row: &SheetRow) -> Result<bool> {
        let Some(header) = &self.repeated_header else { return Ok(false) };
        if row.cells.iter().any(|(_, value)| value.text().is_none()) {
            return Ok(false);
        }
        let mut cells = vec![""; self.columns.len()];
        for (column, value) in row.cells.iter().filter(|(column, _)| self.columns.contains(column)) {
            cells[column - self.columns.start] = value.text().unwrap_or_default();
        }
        header.matches(&cells).map_err(|error| error.at(format_args!("row {}", row.index + 1)))
    }

    fn push_row(&self, row: &SheetRow, merged: &MergedCells, builder: &mut SheetChunkBuilder) -> Result<()> {
        for (column, value) in &row.cells {
            ensure!(
                self.columns.contains(column),
                InvalidFile,
                "row {}: the cell in column {} lies outside the table's {} columns",
                row.index + 1,
                column + 1,
                self.columns.len()
            );
            builder.set(column - self.columns.start, value)?;
        }
        // A value that is alone in its row is a note across the table, and a column with no name only widens another.
        let is_note = row.cells.len() == 1 && merged.first_cells().count() == 1;
        let is_named = |column: usize| {
            let name = self.header.as_ref().and_then(|header| header.get(column.wrapping_sub(self.columns.start)));
            name.is_none_or(|name| !name.is_empty())
        };
        let across = merged.other_cells(self.columns.end).filter(|&(column, _)| !is_note && is_named(column));
        for (column, value) in merged.first_cells().chain(across).filter(|(column, _)| self.columns.contains(column)) {
            builder.set(column - self.columns.start, value)?;
        }
        Ok(())
    }
}

/// Spells the sampled rows. Merged cells are filled in downwards only, so that a title across the table stays one cell.
fn spell_rows(
    rows: &[SheetRow],
    columns: &Range<usize>,
    merged_ranges: &[Dimensions],
    mut expansion: ExpansionLimit,
) -> Result<Vec<SampleRow>> {
    let mut merged = MergedCells::new(merged_ranges);
    let mut spelt = Vec::new();
    for row in rows {
        merged.advance(row);
        let mut cells = vec![String::new(); columns.len()];
        for (column, value) in merged.first_cells().chain(row.cells.iter().map(|(column, value)| (*column, value))) {
            expansion.add(value.text_bytes() as u64)?;
            memory::check();
            cells[column - columns.start] = value.spelling();
        }
        // This leaves the upper row of a header as sparse as a title, so the lower row gives the names.
        merged.beside_group_headings(row.index).for_each(|column| cells[column - columns.start].clear());
        spelt.push(cells);
    }
    Ok(spelt)
}

/// XlsxWriter calculates nothing, and stores 0 as the value of every formula.
fn zero_formulas_warning(rows: &[SheetRow]) -> Option<Warning> {
    let formulas: usize = rows.iter().map(|row| row.formulas).sum();
    let are_all_zero = formulas > 1 && rows.iter().all(|row| row.zero_formulas == row.formulas);
    let detail = "every formula in the first rows has the value 0, as if none had been calculated; \
                  recalculate the workbook in Excel or LibreOffice and save it";
    are_all_zero.then(|| Warning::new("formulas_zero", detail))
}

impl FormatReader for SheetReader {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        let expansion = context.source.expansion_limit(context.limits)?;
        let mut builder = SheetChunkBuilder::new(self.names.clone(), expansion, emit);
        let mut merged = MergedCells::new(&self.merged_ranges);
        let mut next_row = self.first_data_row;
        let mut workbook = self.workbook.lock().unwrap_or_else(PoisonError::into_inner);
        read_rows(&mut workbook, &self.sheet, expansion, |row| {
            if row.index < self.first_data_row {
                return Ok(true);
            }
            // As in CSV, a blank row between others gets an answer, so that the answers line up with the sheet.
            if context.is_scoring() {
                (next_row..row.index).try_for_each(|_| builder.end_row())?;
            }
            next_row = row.index + 1;
            self.check_calculated(&row, context)?;
            merged.advance(&row);
            if !self.repeats_header(&row)? {
                self.push_row(&row, &merged, &mut builder)?;
                builder.end_row()?;
            }
            Ok(builder.is_wanted)
        })?;
        builder.flush()
    }
}
