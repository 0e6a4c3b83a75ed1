//! The fields of a column in a batch's record: a number that says what form it has, and then its parts in the order
//! that they are written here.

use std::sync::Arc;

use arrow_array::{Array, StringArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use hashbrown::HashMap;

use super::damaged;
use super::record::{Record, RecordReader};
use crate::error::Result;
use crate::table::column::{Column, Numbers, Spellings};
use crate::table::{Floats, Packed};

/// Words are codes in a dictionary that has a record of its own, or in one that follows them here.
const CODES: u64 = 1;
const WORDS: u64 = 2;
const DOUBLES: u64 = 3;
const SINGLES: u64 = 4;
const DECIMALS: u64 = 5;
const VECTORS: u64 = 6;
const SPARSE: u64 = 7;
/// These two are in the format from its third version on.
const MISSING: u64 = 8;
const RARE_VECTORS: u64 = 9;

pub fn write_codes(record: &mut Record, codes: &Packed, dictionary: u64) {
    record.number(CODES);
    record.buffer(codes.bytes());
    record.number(dictionary);
}

pub fn write(record: &mut Record, column: &Column) {
    match column {
        Column::Missing => record.number(MISSING),
        Column::Text(cells) => {
            let (codes, names) = column.words(cells.len());
            write(record, &Column::Words { codes, names });
        }
        Column::Words { codes, names } => {
            record.number(WORDS);
            record.buffer(codes.bytes());
            record.strings(names);
        }
        Column::Numbers(Numbers { values, spellings, .. }) => {
            write_floats(record, values);
            record.buffer(spellings.as_ref().map_or(&[], |spellings| spellings.run_ends.inner()));
            spellings.iter().for_each(|spellings| record.strings(&spellings.texts));
        }
        Column::Vectors { width, values, present } => {
            record.number(VECTORS);
            record.number(*width as u64);
            record.buffer(values.inner());
            record.buffer(&present.as_ref().map(|present| present.inner().sliced()).unwrap_or_default());
        }
        Column::RareVectors { width, values, rows } => {
            record.number(RARE_VECTORS);
            record.number(*width as u64);
            [values.inner(), rows.inner()].into_iter().for_each(|buffer| record.buffer(buffer));
        }
        Column::Sparse { offsets, indices, values } => {
            record.number(SPARSE);
            [offsets.inner(), indices.inner(), values.inner()].into_iter().for_each(|buffer| record.buffer(buffer));
        }
    }
}

fn write_floats(record: &mut Record, floats: &Floats) {
    match floats {
        Floats::Double(values) => {
            record.number(DOUBLES);
            record.buffer(values.inner());
        }
        Floats::Single(values) => {
            record.number(SINGLES);
            record.buffer(values.inner());
        }
        Floats::Decimal { codes, base, divisor } => {
            record.number(DECIMALS);
            record.buffer(codes.bytes());
            record.number(base.to_bits());
            record.number(divisor.to_bits());
        }
    }
}

pub fn read(record: &mut RecordReader, rows: usize, dictionaries: &HashMap<u64, Arc<StringArray>>) -> Result<Column> {
    let packed = |record: &mut RecordReader| {
        Packed::from_buffer(record.buffer()?, rows).ok_or_else(|| damaged("a column has too few or too many rows"))
    };
    Ok(match record.number()? {
        CODES => Column::Words {
            codes: packed(record)?,
            names: dictionaries.get(&record.number()?).ok_or_else(|| damaged("a dictionary is missing"))?.clone(),
        },
        WORDS => Column::Words { codes: packed(record)?, names: Arc::new(record.strings()?) },
        DOUBLES => with_spellings(Floats::Double(record.values()?), record)?,
        SINGLES => with_spellings(Floats::Single(record.values()?), record)?,
        DECIMALS => {
            let codes = packed(record)?;
            let (base, divisor) = (f64::from_bits(record.number()?), f64::from_bits(record.number()?));
            with_spellings(Floats::Decimal { codes, base, divisor }, record)?
        }
        VECTORS => Column::Vectors {
            width: record.number()? as usize,
            values: record.values()?,
            present: Some(record.buffer()?)
                .filter(|bits| !bits.is_empty())
                .map(|bits| NullBuffer::new(BooleanBuffer::new(bits, 0, rows))),
        },
        MISSING => Column::Missing,
        RARE_VECTORS => {
            Column::RareVectors { width: record.number()? as usize, values: record.values()?, rows: record.values()? }
        }
        SPARSE => Column::Sparse { offsets: record.values()?, indices: record.values()?, values: record.values()? },
        _ => return Err(damaged("a column has an unknown type")),
    })
}

fn with_spellings(values: Floats, record: &mut RecordReader) -> Result<Column> {
    let run_ends = record.values()?;
    let spellings =
        if run_ends.is_empty() { None } else { Some(Arc::new(Spellings { run_ends, texts: record.strings()? })) };
    Ok(Column::Numbers(Numbers { values, spellings, is_parsed: true }))
}
