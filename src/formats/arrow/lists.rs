//! Turns an Arrow array of lists into a column. Lists of numbers are vectors, however they are nested,
//! and lists of strings are text.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::scalars::{cast, holds_text, strings};
use crate::error::Result;
use crate::limits::{Limits, within};
use crate::memory;
use crate::table::{Cell, Column, ColumnBuilder};

const SEPARATOR: &str = ", ";

/// The type of the innermost items, if this is a type of list that [`list_column`] takes.
pub fn item_type(data_type: &DataType) -> Option<&DataType> {
    let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) = data_type else {
        return None;
    };
    match item.data_type() {
        DataType::Dictionary(_, values) if holds_text(values) => Some(values),
        item if item.is_numeric() || holds_text(item) || matches!(item, DataType::Boolean | DataType::Null) => {
            Some(item)
        }
        item => item_type(item),
    }
}

pub fn list_column(array: &ArrayRef, limits: &Limits) -> Result<Column> {
    let (mut items, offsets) = innermost_items(array);
    let range =
        |row: usize| if array.is_valid(row) { offsets[row] - offsets[0]..offsets[row + 1] - offsets[0] } else { 0..0 };
    let ranges = memory::collect((0..array.len()).map(range));
    if let DataType::Dictionary(_, values) = items.data_type() {
        items = cast(&items, (**values).clone())?;
    }
    if holds_text(items.data_type()) { joined_strings(&items, &ranges) } else { vectors(&items, &ranges, limits) }
}

/// The innermost items of all the rows, and the offset at which each row's start and the last row's end.
pub fn innermost_items(array: &dyn Array) -> (ArrayRef, Vec<usize>) {
    let mut offsets = memory::collect(0..=array.len());
    let mut items = array.slice(0, array.len());
    loop {
        items = if let Some(lists) = items.as_fixed_size_list_opt() {
            offsets.iter_mut().for_each(|offset| *offset *= lists.value_length() as usize);
            lists.values().clone()
        } else if let Some(lists) = items.as_list_opt::<i32>() {
            offsets.iter_mut().for_each(|offset| *offset = lists.offsets()[*offset] as usize);
            lists.values().clone()
        } else if let Some(lists) = items.as_list_opt::<i64>() {
            offsets.iter_mut().for_each(|offset| *offset = lists.offsets()[*offset] as usize);
            lists.values().clone()
        } else {
            break;
        };
    }
    (items.slice(offsets[0], offsets[array.len()] - offsets[0]), offsets)
}

fn joined_strings(items: &ArrayRef, ranges: &[Range<usize>]) -> Result<Column> {
    let items = strings(items)?;
    let mut column = ColumnBuilder::default();
    for range in ranges {
        let words = memory::collect(range.clone().map(|index| items.value(index)));
        memory::reserve(words.iter().map(|word| word.len() + SEPARATOR.len()).sum());
        column.push(Cell::Text(&words.join(SEPARATOR)))?;
    }
    column.finish(ranges.len())
}

fn vectors(items: &ArrayRef, ranges: &[Range<usize>], limits: &Limits) -> Result<Column> {
    let width = ranges.iter().map(Range::len).max().unwrap_or(0);
    within!(limits, max_width, width, "positions");
    let numbers = cast(items, DataType::Float32)?;
    let numbers = numbers.as_primitive::<Float32Type>();
    // Full rows of one width are used where they lie.
    if width > 0 && numbers.null_count() == 0 && ranges.iter().all(|range| range.len() == width) {
        return Column::vectors(width, numbers.values().clone(), None);
    }
    let mut column = ColumnBuilder::default();
    for range in ranges {
        let vector = numbers.slice(range.start, range.len());
        column.push(Cell::Vector(&memory::collect(vector.iter().map(|number| number.unwrap_or(f32::NAN)))))?;
    }
    column.finish(ranges.len())
}
