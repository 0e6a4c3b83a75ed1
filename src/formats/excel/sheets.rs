//! Chooses the sheet of a workbook that holds the table.

use calamine::{Reader, SheetType, SheetVisible};

use super::rows::{SheetRow, Workbook, read_rows};
use crate::error::{Result, Warning, bail, ensure, listed, quoted};
use crate::formats::context::Context;
use crate::formats::header::sample_size;

/// A sheet with fewer rows of several cells than this is a cover sheet of notes, if another sheet has more.
const FEWEST_TABLE_ROWS: usize = 4;

/// A sheet, and its first rows that have values.
pub struct SheetSample {
    pub name: String,
    pub rows: Vec<SheetRow>,
}

impl SheetSample {
    fn read(workbook: &mut Workbook, name: String, context: &Context) -> Result<Self> {
        let mut rows = Vec::new();
        read_rows(workbook, &name, context.source.expansion_limit(context.limits)?, |row| {
            if !row.cells.is_empty() {
                rows.push(row);
            }
            Ok(rows.len() < sample_size(context.options))
        })?;
        Ok(Self { name, rows })
    }

    fn is_table(&self) -> bool {
        self.rows.iter().filter(|row| row.cells.len() + row.uncalculated.len() > 1).count() >= FEWEST_TABLE_ROWS
    }
}

/// Samples the sheet that the options name, or else the first visible one that holds a table.
pub fn choose_sheet(workbook: &mut Workbook, context: &Context, warnings: &mut Vec<Warning>) -> Result<SheetSample> {
    if let Some(wanted) = &context.options.sheet {
        let name = find_sheet(workbook, wanted)?;
        let sample = SheetSample::read(workbook, name, context)?;
        ensure!(!sample.rows.is_empty(), InvalidFile, "the sheet {} has no cells", quoted(&sample.name));
        return Ok(sample);
    }
    let mut chosen: Option<SheetSample> = None;
    let mut names = Vec::new();
    // A chart sheet has no cells to read.
    for sheet in workbook.sheets_metadata().to_vec().into_iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
        if sheet.visible == SheetVisible::Visible {
            let sample = SheetSample::read(workbook, sheet.name.clone(), context)?;
            if sample.rows.is_empty() {
                continue;
            }
            if chosen.as_ref().is_none_or(|chosen| !chosen.is_table() && sample.is_table()) {
                chosen = Some(sample);
            }
        }
        names.push(sheet.name);
    }
    let Some(chosen) = chosen else {
        ensure!(!names.is_empty(), InvalidFile, "the workbook has no cells");
        bail!(InvalidFile, "no visible sheet has cells; `sheet` chooses one of the hidden ones, {}", listed(&names))
    };
    names.retain(|name| *name != chosen.name);
    if !names.is_empty() {
        warnings.push(Warning::new(
            "sheets_skipped",
            format!("read the sheet {} and not {}; `sheet` chooses another", quoted(&chosen.name), listed(&names)),
        ));
    }
    Ok(chosen)
}

/// The name of the sheet that has this name or number.
fn find_sheet(workbook: &Workbook, wanted: &str) -> Result<String> {
    let names = workbook.sheet_names();
    let numbered = || names.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
    match names.iter().find(|&name| name == wanted).or_else(numbered) {
        Some(name) => Ok(name.clone()),
        None => bail!(InvalidQuery, "`sheet`: there is no sheet {}, only {}", quoted(wanted), listed(&names)),
    }
}
