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
use crate::table::{Cell, Column, ColumnBuilder};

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
    let (mut items, ranges) = innermost_items(array);
    if let DataType::Dictionary(_, values) = items.data_type() {
        items = cast(&items, (**values).clone())?;
    }
    if holds_text(items.data_type()) { joined_strings(&items, &ranges) } else { vectors(&items, &ranges, limits) }
}

/// The innermost items of all the rows, and the range of them that each row has.
fn innermost_items(array: &ArrayRef) -> (ArrayRef, Vec<Range<usize>>) {
    let mut offsets: Vec<usize> = (0..=array.len()).collect();
    let mut items = array.clone();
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
    let first = offsets[0];
    let range = |row: usize| if array.is_valid(row) { offsets[row] - first..offsets[row + 1] - first } else { 0..0 };
    (items.slice(first, offsets[array.len()] - first), (0..array.len()).map(range).collect())
}

fn joined_strings(items: &ArrayRef, ranges: &[Range<usize>]) -> Result<Column> {
    let items = strings(items)?;
    let mut column = ColumnBuilder::default();
    for range in ranges {
        let words: Vec<&str> = range.clone().map(|index| items.value(index)).collect();
        column.push(Cell::Text(&words.join(", ")))?;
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
    let bytes = size_of::<f32>() * width * ranges.len();
    within!(limits, max_archive_bytes, bytes as u64, "bytes of vectors in one batch");
    let numbers: Vec<f32> = numbers.iter().map(|number| number.unwrap_or(f32::NAN)).collect();
    let mut column = ColumnBuilder::default();
    for range in ranges {
        column.push(Cell::Vector(&numbers[range.clone()]))?;
    }
    column.finish(ranges.len())
}
