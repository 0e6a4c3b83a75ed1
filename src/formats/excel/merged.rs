//! Merged cells. A workbook stores the value of a merged range only in its first cell, and shows it in all of them.

use std::collections::BTreeMap;
use std::io::Read;

use calamine::Dimensions;
use hashbrown::HashMap;

use super::rows::{CellValue, SheetRow, Workbook};
use crate::error::Result;
use crate::formats::archive::Archive;
use crate::formats::options::{Format, damaged};
use crate::formats::source::stream_contains;

/// The merged ranges of a sheet. They follow its cells, and parsing up to them is slow, so the XML is first searched
/// for their tag. Most workbooks have none.
pub fn read_merged_ranges(archive: &mut Archive, workbook: &mut Workbook, sheet: &str) -> Result<Vec<Dimensions>> {
    for file in archive.files.iter().filter(|file| file.path.to_lowercase().ends_with(".xml")) {
        let member = archive.zip.by_index(file.index).map_err(damaged(Format::Xlsx))?;
        let size = member.size();
        if stream_contains(member.take(size), b"mergeCell").map_err(damaged(Format::Xlsx))? {
            return workbook.merge_cells_by_sheet_name(sheet).map_err(damaged(Format::Xlsx));
        }
    }
    Ok(Vec::new())
}

/// Follows the merged ranges down a sheet.
pub struct MergedCells {
    /// The last row and column of each range, by its first.
    ends: HashMap<(u32, u32), (u32, u32)>,
    /// The ranges that cover the current row, by their first column.
    current: BTreeMap<usize, MergedRange>,
}

struct MergedRange {
    last_row: u32,
    last_column: usize,
    value: CellValue,
}

impl MergedCells {
    pub fn new(ranges: &[Dimensions]) -> Self {
        Self { ends: ranges.iter().map(|range| (range.start, range.end)).collect(), current: BTreeMap::new() }
    }

    /// Moves down to `row`. It must be called for every row that is not blank.
    pub fn advance(&mut self, row: &SheetRow) {
        self.current.retain(|_, range| range.last_row >= row.index);
        for (column, value) in &row.cells {
            if let Some(&(last_row, last_column)) = self.ends.get(&(row.index, *column as u32)) {
                let range = MergedRange { last_row, last_column: last_column as usize, value: value.clone() };
                self.current.insert(*column, range);
            }
        }
    }

    /// The first column of each range that covers the current row, with the range's value.
    pub fn first_cells(&self) -> impl Iterator<Item = (usize, &CellValue)> {
        self.current.iter().map(|(&column, range)| (column, &range.value))
    }

    /// In the upper row of a header of two, some cells head a group of columns and the others reach down to the lower
    /// row. This gives the columns of those others, if the current row, `row`, is like that.
    pub fn beside_group_headings(&self, row: u32) -> impl Iterator<Item = usize> {
        let has_heading = self.current.iter().any(|(&first, range)| range.last_row == row && range.last_column > first);
        self.current.iter().filter(move |(_, range)| has_heading && range.last_row > row).map(|(&column, _)| column)
    }

    /// The further columns that the current ranges cover, up to `end`. None comes twice, even if ranges overlap.
    pub fn other_cells(&self, end: usize) -> impl Iterator<Item = (usize, &CellValue)> {
        let next_starts = self.current.keys().copied().skip(1).chain([end]);
        self.current.iter().zip(next_starts).flat_map(move |((&first, range), next_start)| {
            (first + 1..(range.last_column + 1).min(next_start).min(end)).map(|column| (column, &range.value))
        })
    }
}
