//! Turns an Arrow array of single values into a column.

use std::fmt::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, Int64Array, StringArray, make_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, TimeUnit};

use crate::error::Result;
use crate::formats::options::{Format, damaged};
use crate::table::{Cell, Column, ColumnBuilder, Strings, number};

/// A float tells apart all decimals of this many digits.
const EXACT_DIGITS: usize = f64::DIGITS as usize;
/// From here on, a float stands for more than one whole number.
const INEXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub fn cast(array: &ArrayRef, data_type: DataType) -> Result<ArrayRef> {
    arrow_cast::cast(array, &data_type).map_err(damaged(Format::Arrow))
}

/// Bytes count as text, since that is how Parquet's enums and older writers' strings arrive.
pub fn holds_text(data_type: &DataType) -> bool {
    data_type.is_string() || data_type.is_binary()
}

pub fn scalar_column(array: &ArrayRef) -> Result<Column> {
    Ok(match array.data_type() {
        DataType::UInt64 => {
            Column::integers(array.as_primitive::<UInt64Type>().iter().map(|value| value.map(i128::from)))
        }
        data_type if data_type.is_integer() => Column::integers(
            cast(array, DataType::Int64)?.as_primitive::<Int64Type>().iter().map(|value| value.map(i128::from)),
        ),
        data_type if data_type.is_decimal() => decimals(array)?,
        data_type if data_type.is_numeric() || data_type.is_null() => floats(&cast(array, DataType::Float64)?),
        DataType::Duration(unit) => {
            let unit = match unit {
                TimeUnit::Second => "seconds",
                TimeUnit::Millisecond => "milliseconds",
                TimeUnit::Microsecond => "microseconds",
                TimeUnit::Nanosecond => "nanoseconds",
            };
            durations(cast(array, DataType::Int64)?.as_primitive(), unit)
        }
        // The zone is dropped, since the instant is the same in every zone.
        DataType::Timestamp(unit, Some(_)) => {
            let naive = array.to_data().into_builder().data_type(DataType::Timestamp(*unit, None)).build();
            scalar_column(&make_array(naive.map_err(damaged(Format::Arrow))?))?
        }
        data_type if holds_text(data_type) => Column::Text(strings(array)?),
        _ => {
            let formatter = formatter(array)?;
            let mut cells = Strings::default();
            (0..array.len()).for_each(|row| cells.push(&formatter.value(row).to_string()));
            Column::Text(cells.finish())
        }
    })
}

fn formatter(array: &ArrayRef) -> Result<ArrayFormatter<'_>> {
    ArrayFormatter::try_new(array, &FormatOptions::new()).map_err(damaged(Format::Arrow))
}

fn floats(array: &ArrayRef) -> Column {
    Column::numbers(array.as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(f64::NAN)))
}

/// Spells each duration as its count and its unit, so that files in different units mean the same.
pub fn durations(counts: &Int64Array, unit: &str) -> Column {
    let mut cells = Strings::default();
    let mut text = String::new();
    for count in counts {
        text.clear();
        if let Some(count) = count {
            text.extend([itoa::Buffer::new().format(count), " ", unit]);
        }
        cells.push(&text);
    }
    Column::Text(cells.finish())
}

/// A decimal that a float would round keeps its digits, since it may be an id.
fn decimals(array: &ArrayRef) -> Result<Column> {
    let scale = match *array.data_type() {
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => scale,
        _ => 0,
    };
    let values = cast(array, DataType::Float64)?;
    let exact_below = 10f64.powi(EXACT_DIGITS as i32 - i32::from(scale.max(0)));
    if values.as_primitive::<Float64Type>().iter().flatten().all(|value| value.abs() < exact_below) {
        return Ok(floats(&values));
    }
    let formatter = formatter(array)?;
    let mut column = ColumnBuilder::default();
    let mut text = String::new();
    for row in 0..array.len() {
        text.clear();
        formatter.value(row).write(&mut text).map_err(damaged(Format::Arrow))?;
        let digits = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
        let is_rounded = |value: f64| {
            digits.len() > EXACT_DIGITS && (value.abs() >= INEXACT_INTEGERS || number::spell(value) != digits)
        };
        column.push(match fast_float2::parse(digits) {
            Ok(value) => Cell::Number(value, if is_rounded(value) { digits } else { "" }),
            Err(_) => Cell::Missing,
        })?;
    }
    column.finish(array.len())
}

/// The cells of an array that [`holds_text`]. Bytes that are not UTF-8 text, such as a UUID's, are spelt in hexadecimal.
pub fn strings(array: &ArrayRef) -> Result<StringArray> {
    if array.data_type().is_string() {
        return Ok(cast(array, DataType::Utf8)?.as_string().clone());
    }
    let is_printable = |text: &&str| !text.bytes().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    let mut cells = Strings::default();
    let mut hexadecimal = String::new();
    for bytes in cast(array, DataType::Binary)?.as_binary::<i32>().iter().map(Option::unwrap_or_default) {
        if let Some(text) = str::from_utf8(bytes).ok().filter(is_printable) {
            cells.push(text);
        } else {
            hexadecimal.clear();
            bytes.iter().for_each(|byte| write!(hexadecimal, "{byte:02x}").expect("a string takes any text"));
            cells.push(&hexadecimal);
        }
    }
    Ok(cells.finish())
}
