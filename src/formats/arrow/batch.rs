//! Turns a record batch into chunks.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{AnyDictionaryArray, Array, ArrayRef, RecordBatch, make_array};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};

use super::lists::{innermost_items, item_type, list_column};
use super::scalars::{holds_text, scalar_column};
use crate::error::{Result, quoted};
use crate::formats::chunk::{CELL_BYTES, Chunk, chunk_bytes};
use crate::formats::header::distinct_names;
use crate::formats::options::{Format, damaged};
use crate::formats::pipeline::Emit;
use crate::limits::{Limits, within};
use crate::memory;
use crate::table::Column;

/// Typed cells need no parsing, so a chunk of them is worth a thread only at this many times the size of one of text.
const TYPED_CHUNK_FACTOR: usize = 4;
const KEYS_AT_ONCE: usize = 4096;

/// Emits a record batch, in slices if it is large. Returns false when no more chunks are wanted.
pub fn emit_batch(batch: RecordBatch, limits: &Limits, emit: &mut Emit) -> Result<bool> {
    let bytes = batch.columns().iter().map(|array| array_bytes(array)).sum();
    for rows in chunk_ranges(batch.num_rows(), batch.num_columns(), bytes) {
        let slice = batch.slice(rows.start, rows.len());
        let limits = limits.clone();
        let task = move || {
            let names = slice.schema_ref().fields().iter().map(|field| field.name().as_str());
            arrays_to_chunk(names.zip(slice.columns().iter().cloned()), slice.num_rows(), &limits)
        };
        if !emit(Box::new(task))? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// About how much memory an array takes as cells, in which a string that many rows share is written out for each.
pub fn array_bytes(array: &dyn Array) -> usize {
    let lengths = |views: &[u128]| views.iter().map(|&view| view as u32 as usize).sum::<usize>();
    let bytes = match array.data_type() {
        DataType::Utf8View => lengths(array.as_string_view().views()),
        DataType::BinaryView => lengths(array.as_binary_view().views()),
        DataType::Dictionary(..) => dictionary_bytes(array.as_any_dictionary()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|field| array_bytes(field)).sum(),
        data_type if item_type(data_type).is_some() => item_bytes(&innermost_items(array).0),
        _ => array.to_data().get_slice_memory_size().unwrap_or(0),
    };
    bytes.max(CELL_BYTES * array.len())
}

/// The items of lists become the numbers of vectors, which take less than cells, or else are joined into texts.
fn item_bytes(items: &ArrayRef) -> usize {
    if items.data_type().is_numeric() { size_of::<f32>() * items.len() } else { array_bytes(items) }
}

fn dictionary_bytes(array: &dyn AnyDictionaryArray) -> usize {
    let values = array.values();
    if values.is_empty() {
        return 0;
    }
    let bytes_of = |key: usize| match values.data_type() {
        DataType::Utf8 => values.as_string::<i32>().value(key).len(),
        DataType::LargeUtf8 => values.as_string::<i64>().value(key).len(),
        _ => array_bytes(&values.slice(key, 1)),
    };
    // The keys are widened as they are read, so only a few are read at a time.
    let starts = (0..array.len()).step_by(KEYS_AT_ONCE);
    let keys =
        |start: usize| array.slice(start, KEYS_AT_ONCE.min(array.len() - start)).as_any_dictionary().normalized_keys();
    starts.flat_map(keys).map(bytes_of).sum()
}

/// Splits the rows of a typed table of `bytes` bytes into chunks. A table without rows has one empty chunk.
pub fn chunk_ranges(rows: usize, columns: usize, bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let chunks = bytes / (TYPED_CHUNK_FACTOR * chunk_bytes(columns / TYPED_CHUNK_FACTOR)) + 1;
    let step = rows.div_ceil(chunks).max(1);
    (0..rows.max(1)).step_by(step).map(move |start| start..rows.min(start + step))
}

pub fn arrays_to_chunk<'a>(
    arrays: impl Iterator<Item = (&'a str, ArrayRef)>,
    rows: usize,
    limits: &Limits,
) -> Result<Chunk> {
    let mut leaves = Vec::new();
    for (name, array) in arrays {
        flatten(name.trim().to_owned(), array, &mut leaves).map_err(damaged(Format::Arrow))?;
    }
    within!(limits, max_columns, leaves.len(), "columns");
    let mut chunk = Chunk::default();
    chunk.batch.columns = memory::with_capacity(leaves.len());
    for (index, (name, array)) in leaves.iter().enumerate() {
        memory::reserve(array_bytes(array));
        let item_type = item_type(array.data_type());
        let column = match item_type {
            _ if array.logical_null_count() == rows => Ok(Column::Missing),
            Some(_) => list_column(array, limits),
            None => scalar_column(array),
        };
        chunk.batch.columns.push(column.map_err(|error| error.at(format_args!("column {}", quoted(name))))?);
        chunk.typed_strings.extend(holds_text(array.data_type()).then_some(index));
        chunk.string_lists.extend(item_type.is_some_and(holds_text).then_some(index));
    }
    chunk.batch.rows = rows;
    chunk.names = distinct_names(leaves.into_iter().map(|(name, _)| name).collect()).into();
    Ok(chunk)
}

/// A struct's fields become columns with dotted names, and a dictionary becomes its values.
fn flatten(name: String, array: ArrayRef, leaves: &mut Vec<(String, ArrayRef)>) -> Result<(), ArrowError> {
    match array.data_type() {
        DataType::Struct(fields) => {
            for (field, child) in fields.iter().zip(array.as_struct().columns()) {
                flatten(format!("{name}.{}", field.name()), with_parent_nulls(child, array.nulls())?, leaves)?;
            }
        }
        DataType::Dictionary(_, values) => {
            memory::reserve(array_bytes(&array));
            flatten(name, cast(&array, values)?, leaves)?
        }
        _ => leaves.push((name, array)),
    }
    Ok(())
}

/// Makes a struct's field null wherever the struct itself is.
fn with_parent_nulls(child: &ArrayRef, parent_nulls: Option<&NullBuffer>) -> Result<ArrayRef, ArrowError> {
    if parent_nulls.is_none() || child.data_type().is_null() {
        return Ok(child.clone());
    }
    let nulls = NullBuffer::union(parent_nulls, child.nulls());
    Ok(make_array(child.to_data().into_builder().nulls(nulls).build()?))
}
