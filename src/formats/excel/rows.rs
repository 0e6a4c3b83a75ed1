//! Reads a sheet a cell at a time, so that a far-off cell costs nothing.

use calamine::{DataRef, Xlsx};

use crate::error::{Result, ensure};
use crate::formats::options::{Format, damaged};
use crate::formats::source::{ExpansionLimit, ReadSeek};
use crate::memory;
use crate::table::{Cell, ColumnBuilder, number, time};

/// A sheet has at most this many rows and columns.
const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: u32 = 1 << 14;

pub type Workbook = Xlsx<Box<dyn ReadSeek>>;

#[derive(Clone)]
pub enum CellValue {
    Number(f64),
    /// A duration or a time of day, which Excel counts in days.
    Days(f64),
    Text(String),
}

impl CellValue {
    fn new(data: DataRef) -> Option<Self> {
        let value = match data {
            DataRef::Int(number) => Self::Number(number as f64),
            DataRef::Float(number) if number.is_finite() => Self::Number(number),
            DataRef::SharedString(text) => Self::Text(text.to_owned()),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => Self::Text(text),
            DataRef::Bool(truth) => Self::Text(truth.to_string()),
            // A date of less than one day is a time of day.
            DataRef::DateTime(when) if when.is_duration() || when.as_f64() < 1.0 => Self::Days(when.as_f64()),
            DataRef::DateTime(when) => {
                Self::Text(time::spell(when.as_datetime()?.and_utc().timestamp_millis() as f64 / 1e3))
            }
            DataRef::Float(_) | DataRef::Error(_) | DataRef::Empty => return None,
        };
        Some(value).filter(|value| value.text().is_none_or(|text| !text.trim().is_empty()))
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn text_bytes(&self) -> usize {
        self.text().map_or(0, str::len)
    }

    /// The value as the search for the header sees it.
    pub fn spelling(&self) -> String {
        match self {
            Self::Number(number) | Self::Days(number) => number::spell(*number),
            Self::Text(text) => text.trim().to_owned(),
        }
    }

    pub fn push_to(&self, column: &mut ColumnBuilder) -> Result<()> {
        match self {
            Self::Number(number) => column.push(Cell::Number(*number, "")),
            Self::Days(days) => column.push(Cell::Text(&format!("{} days", number::spell(*days)))),
            Self::Text(text) => column.push(Cell::Text(text)),
        }
    }
}

/// A row that is not blank. Rows and columns are counted from 0.
#[derive(Default)]
pub struct SheetRow {
    pub index: u32,
    /// The cells that have a value, with their columns.
    pub cells: Vec<(usize, CellValue)>,
    /// The columns of the formulas that have no stored value.
    pub uncalculated: Vec<usize>,
    pub formulas: usize,
    /// This many of the formulas have the stored value 0.
    pub zero_formulas: usize,
    /// An error such as `#N/A` is a missing value, but its row is not blank.
    has_errors: bool,
}

impl SheetRow {
    fn is_blank(&self) -> bool {
        self.cells.is_empty() && self.uncalculated.is_empty() && !self.has_errors
    }
}

/// Hands over each row that is not blank, until `take` returns false.
pub fn read_rows(
    workbook: &mut Workbook,
    sheet: &str,
    mut expansion: ExpansionLimit,
    mut take: impl FnMut(SheetRow) -> Result<bool>,
) -> Result<()> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged(Format::Xlsx))?;
    let mut row = SheetRow::default();
    loop {
        let next = cells.next_cell_with_formula_metadata().map_err(damaged(Format::Xlsx))?;
        if next.as_ref().is_none_or(|cell| cell.pos.0 != row.index) {
            let finished = std::mem::take(&mut row);
            if !finished.is_blank() && !take(finished)? {
                return Ok(());
            }
        }
        let Some(cell) = next else { return Ok(()) };
        let (index, column) = cell.pos;
        ensure!(index < MAX_ROWS && column < MAX_COLUMNS, InvalidFile, "a cell lies beyond Excel's last row or column");
        row.index = index;
        row.has_errors |= matches!(cell.value, DataRef::Error(_));
        if cell.formula.is_some() {
            row.formulas += 1;
            row.zero_formulas += usize::from(cell.value == DataRef::Float(0.0));
            row.uncalculated.extend((cell.value == DataRef::Empty).then_some(column as usize));
        }
        if let Some(value) = CellValue::new(cell.value) {
            // Any number of cells may name one long shared string.
            expansion.add(value.text_bytes() as u64)?;
            memory::check();
            row.cells.push((column as usize, value));
        }
    }
}

/// A cell's name as Excel shows it, such as `AB12`.
pub fn cell_name(row: u32, column: usize) -> String {
    let mut name = (row + 1).to_string();
    let mut rest = column + 1;
    while rest > 0 {
        name.insert(0, char::from(b'A' + ((rest - 1) % 26) as u8));
        rest = (rest - 1) / 26;
    }
    name
}
