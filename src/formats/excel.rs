//! One sheet of an Excel workbook, read a cell at a time so that a far-off cell costs nothing.

use std::sync::Arc;

use calamine::{DataRef, Reader, Xlsx};

use super::header::{Layout, Row};
use super::pipeline::Emit;
use super::source::Stream;
use super::{BATCH_BYTES, Chunk, Context, Dialect, Format, FormatReader, damaged};
use crate::error::{Code, Result, Warning, ensure, listed, quoted};
use crate::table::{Batch, Cell, ColumnBuilder, time};

const SAMPLED_ROWS: usize = 120;

enum Value {
    Number(f64),
    Text(String),
}

impl Value {
    fn of(data: &DataRef) -> Option<Self> {
        Some(match data {
            DataRef::Int(number) => Self::Number(*number as f64),
            DataRef::Float(number) => Self::Number(Some(*number).filter(|number| number.is_finite())?),
            DataRef::SharedString(text) => Self::Text((*text).to_owned()),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => Self::Text(text.clone()),
            DataRef::Bool(truth) => Self::Text(truth.to_string()),
            // Less than a day is a time of day, which is most use as a number.
            DataRef::DateTime(when) if when.is_duration() || when.as_f64() < 1.0 => Self::Number(when.as_f64()),
            DataRef::DateTime(when) => {
                Self::Text(time::spell(when.as_datetime()?.and_utc().timestamp_millis() as f64 / 1e3))
            }
            DataRef::Error(_) | DataRef::Empty => return None,
        })
        .filter(|value| !matches!(value, Self::Text(text) if text.trim().is_empty()))
    }

    fn cell(&self) -> Cell<'_> {
        match self {
            Self::Number(number) => Cell::Number(*number, ""),
            Self::Text(text) => Cell::Text(text),
        }
    }
}

/// A row's number counted from 0, and its cells with their columns.
type Cells = (u32, Vec<(usize, Value)>);

/// Hands over each row that is not blank, until `take` returns false.
fn read_rows(
    workbook: &mut Xlsx<Box<dyn Stream>>,
    sheet: &str,
    mut take: impl FnMut(Cells) -> Result<bool>,
) -> Result<()> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged(Format::Xlsx))?;
    let mut row: Cells = (0, Vec::new());
    loop {
        let next = cells.next_cell().map_err(damaged(Format::Xlsx))?;
        let ends_row = next.as_ref().is_none_or(|cell| cell.get_position().0 != row.0);
        if ends_row && !row.1.is_empty() && !take(std::mem::take(&mut row))? {
            return Ok(());
        }
        let Some(cell) = next else { return Ok(()) };
        let (number, column) = cell.get_position();
        ensure!(column < 16_384, InvalidFile, "a cell lies beyond Excel's last column");
        row.0 = number;
        row.1.extend(Value::of(cell.get_value()).map(|value| (column as usize, value)));
    }
}

pub struct Sheet {
    name: String,
    first_column: usize,
    lead: usize,
    names: Arc<[String]>,
}

fn open(context: &Context) -> Result<Xlsx<Box<dyn Stream>>> {
    let (_, unpacked) = context.source.archive(context.limits)?;
    // Its shared strings are held whole, and may be nearly all of it.
    context.footprint.decodes(unpacked, unpacked)?;
    Xlsx::new(context.source.open()?).map_err(damaged(Format::Xlsx))
}

impl Sheet {
    pub fn new(context: &Context, dialect: &mut Dialect, warnings: &mut Vec<Warning>) -> Result<Self> {
        let mut workbook = open(context)?;
        let mut sheets = workbook.sheet_names();
        if let Some(wanted) = &context.options.sheet {
            let numbered = || sheets.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
            let unknown = || {
                Code::InvalidQuery.because(format!(
                    "`sheet`: there is no sheet {}, only {}",
                    quoted(wanted),
                    listed(&sheets)
                ))
            };
            sheets = vec![sheets.iter().find(|&name| name == wanted).or_else(numbered).ok_or_else(unknown)?.clone()];
        }
        let mut samples = Vec::new();
        for name in sheets {
            let mut sample = Vec::new();
            let read = read_rows(&mut workbook, &name, |(_, cells)| {
                sample.push(cells);
                Ok(sample.len() < SAMPLED_ROWS.saturating_add(context.options.skip_rows.unwrap_or(0)))
            });
            // A chart sheet has no cells to read.
            if !sample.is_empty() {
                samples.push(read.map(|()| (name, sample))?);
            }
        }
        // A cover sheet of a few notes is not the table.
        let is_table = |sample: &[Vec<(usize, Value)>]| sample.iter().filter(|cells| cells.len() > 1).count() > 3;
        ensure!(!samples.is_empty(), InvalidFile, "the workbook has no cells");
        let (name, sample) = samples.remove(samples.iter().position(|(_, sample)| is_table(sample)).unwrap_or(0));
        if !samples.is_empty() {
            let others = listed(samples.iter().map(|(name, _)| name));
            warnings.push(Warning::new(
                "sheets_skipped",
                format!("read the sheet {} and not {others}; `sheet` chooses another", quoted(&name)),
            ));
        }
        let columns = || sample.iter().flatten().map(|&(column, _)| column);
        let (first_column, last_column) = (columns().min().unwrap_or(0), columns().max().unwrap_or(0));
        let spell = |cells: &Vec<(usize, Value)>| {
            let mut row: Row = vec![String::new(); last_column - first_column + 1];
            cells.iter().for_each(|(column, value)| row[column - first_column] = value.cell().spelling().into_owned());
            row
        };
        let layout = Layout::find(&sample.iter().map(spell).collect::<Vec<_>>(), context, dialect, warnings)?;
        dialect.sheet = Some(name.clone());
        Ok(Self { name, first_column, lead: layout.lead, names: layout.names.into() })
    }
}

impl FormatReader for Sheet {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        let width = self.names.len();
        let mut columns: Vec<ColumnBuilder> = (0..width).map(|_| ColumnBuilder::default()).collect();
        let mut flush = |columns: &mut [ColumnBuilder], rows: usize| {
            let columns = columns.iter_mut().map(|cells| std::mem::take(cells).finish(rows)).collect::<Result<_>>()?;
            let piece = Chunk { names: self.names.clone(), batch: Batch { rows, columns }, ..Chunk::default() };
            emit(Box::new(|| Ok(piece)))
        };
        let (mut lead, mut rows, mut bytes, mut is_wanted) = (self.lead, 0, 0, true);
        read_rows(&mut open(context)?, &self.name, |(number, cells)| {
            if lead > 0 {
                lead -= 1;
                return Ok(true);
            }
            for (column, value) in &cells {
                let builder =
                    columns.get_mut(column.wrapping_sub(self.first_column)).filter(|builder| builder.rows() <= rows);
                let outside = || {
                    Code::InvalidFile.because(format!(
                        "row {}: the cell in column {} lies outside the table's {width} columns",
                        number + 1,
                        column + 1
                    ))
                };
                let builder = builder.ok_or_else(outside)?;
                builder.pad(rows);
                builder.push(value.cell())?;
                bytes += if let Value::Text(text) = value { text.len() } else { 0 };
            }
            rows += 1;
            if bytes + 8 * rows * width >= 4 * BATCH_BYTES {
                is_wanted = flush(&mut columns, std::mem::take(&mut rows))?;
                bytes = 0;
            }
            Ok(is_wanted)
        })?;
        if is_wanted {
            flush(&mut columns, rows)?;
        }
        Ok(())
    }
}
