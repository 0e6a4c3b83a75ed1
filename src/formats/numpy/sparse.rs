//! Puts together the sparse matrix that `scipy.sparse.save_npz` saves as several arrays.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, UInt32Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use indexmap::IndexMap;

use super::array::NpyArray;
use crate::error::{Code, Error, Result, bail, ensure, quoted};
use crate::formats::context::Context;
use crate::limits::within;
use crate::linalg::Csr;
use crate::memory;

/// Each row has an offset among the groups and another in the result.
const ROW_BYTES: u64 = 12;

pub type NamedArrays = IndexMap<String, NpyArray, foldhash::fast::RandomState>;

fn inconsistent(name: &str) -> Error {
    Code::InvalidFile
        .because(format!("the sparse matrix is damaged: its array `{name}` is absent or does not fit the rest"))
}

/// Takes the parts of a sparse matrix out of `arrays`, if they hold one.
pub fn take_matrix(arrays: &mut NamedArrays, context: &Context) -> Result<Option<Csr<'static>>> {
    let Some(layout) = layout(arrays) else { return Ok(None) };
    let [height, width] = take_indices(arrays, "shape")?[..] else {
        bail!(InvalidFile, "a sparse matrix must have two dimensions")
    };
    if !context.is_scoring() {
        within!(context.limits, max_width, width as usize, "positions");
    }
    let values = take(arrays, "data", DataType::Float32)?.as_primitive::<Float32Type>().values().clone();
    // Empty rows take no room in the file, so the size of the archive has not bounded them.
    let row_bytes = ROW_BYTES * u64::from(height);
    within!(context.limits, max_archive_bytes, row_bytes, "bytes for the rows of a sparse matrix");
    context.source.expansion_limit(context.limits)?.add(row_bytes)?;
    let (rows, columns) = match layout.as_str() {
        "csr" => (take_pointers(arrays, height, values.len())?, take_indices(arrays, "indices")?),
        "csc" => (take_indices(arrays, "indices")?, take_pointers(arrays, width, values.len())?),
        "coo" if arrays.contains_key("coords") => {
            let both = take_indices(arrays, "coords")?;
            let half = both.len() / 2;
            (both.slice(0, half), both.slice(half, half))
        }
        "coo" => (take_indices(arrays, "row")?, take_indices(arrays, "col")?),
        other => {
            bail!(InvalidFile, "a sparse matrix in the format {} is not read; save `matrix.tocsr()`", quoted(other))
        }
    };
    let fits = |indices: &[u32], size: u32| indices.len() == values.len() && indices.iter().all(|&index| index < size);
    if !fits(&rows, height) || !fits(&columns, width) {
        return Err(inconsistent("shape"));
    }
    let matrix = from_coordinates(height as usize, &rows, &columns, &values);
    let is_finite = matrix.values.iter().all(|value| value.is_finite());
    ensure!(is_finite, InvalidFile, "the sparse matrix holds a missing or infinite number; fill it in");
    Ok(Some(matrix))
}

/// SciPy's name for the matrix's layout. Programs that save a matrix's parts themselves name none, and mean CSR.
fn layout(arrays: &NamedArrays) -> Option<String> {
    let has_all = |names: &[&str]| names.iter().all(|&name| arrays.contains_key(name));
    match arrays.get("format").filter(|format| format.shape.is_empty()) {
        Some(format) if has_all(&["data", "shape"]) => Some(format.items.as_string_opt::<i32>()?.value(0).to_owned()),
        _ => has_all(&["data", "shape", "indices", "indptr"]).then(|| "csr".to_owned()),
    }
}

fn take(arrays: &mut NamedArrays, name: &str, data_type: DataType) -> Result<ArrayRef> {
    let array = arrays.shift_remove(name).and_then(|array| {
        memory::reserve_for::<u32>(array.items.len());
        arrow_cast::cast(&array.items, &data_type).ok()
    });
    // A number that does not fit the type is cast to null.
    array.filter(|array| array.null_count() == 0).ok_or_else(|| inconsistent(name))
}

fn take_indices(arrays: &mut NamedArrays, name: &str) -> Result<ScalarBuffer<u32>> {
    Ok(take(arrays, name, DataType::UInt32)?.as_primitive::<UInt32Type>().values().clone())
}

/// Expands `indptr`, which says where each of `size` rows or columns starts, to one index for each entry.
fn take_pointers(arrays: &mut NamedArrays, size: u32, entries: usize) -> Result<ScalarBuffer<u32>> {
    let pointers = take_indices(arrays, "indptr")?;
    let is_valid = pointers.len() == size as usize + 1
        && pointers[0] == 0
        && pointers.is_sorted()
        && pointers[size as usize] as usize == entries;
    if !is_valid {
        return Err(inconsistent("indptr"));
    }
    let mut indices = memory::with_capacity(entries);
    for (index, &end) in (0..size).zip(&pointers[1..]) {
        indices.resize(end as usize, index);
    }
    Ok(indices.into())
}

/// Sorts the entries by row and column. As in SciPy, entries with the same coordinates are added up.
fn from_coordinates(height: usize, rows: &[u32], columns: &[u32], values: &[f32]) -> Csr<'static> {
    // A counting sort groups the entries by row. Each row's cursor moves from the start of its group to the end.
    let mut cursors = memory::filled(0, height + 1);
    rows.iter().for_each(|&row| cursors[row as usize + 1] += 1);
    for row in 0..height {
        cursors[row + 1] += cursors[row];
    }
    let mut entries = memory::filled((0, 0.0), values.len());
    for ((&row, &column), &value) in rows.iter().zip(columns).zip(values) {
        entries[cursors[row as usize]] = (column, value);
        cursors[row as usize] += 1;
    }
    let mut matrix = Csr::default();
    let mut start = 0;
    for &end in &cursors[..height] {
        let row = &mut entries[start..end];
        row.sort_by_key(|&(column, _)| column);
        for repeats in row.chunk_by(|a, b| a.0 == b.0) {
            matrix.push(repeats[0].0, repeats.iter().map(|&(_, value)| value).sum());
        }
        matrix.end_row();
        start = end;
    }
    matrix
}
