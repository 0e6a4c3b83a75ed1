//! NumPy's `.npz`, with one column an array, or a single `.npy`. An `.npz` may also hold one of SciPy's sparse matrices.

mod array;
mod sparse;

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, FixedSizeListArray};
use arrow_schema::Field;

use self::array::NpyArray;
use self::sparse::{NamedArrays, take_matrix};
use super::archive::{Archive, is_zip};
use super::arrow::{array_bytes, arrays_to_chunk, chunk_ranges, durations};
use super::chunk::{CELL_BYTES, Chunk};
use super::context::Context;
use super::header::distinct_names;
use super::options::{Format, damaged};
use super::pipeline::{Emit, FormatReader};
use crate::error::{Result, bail, ensure, quoted};
use crate::limits::{Limits, within};
use crate::linalg::Csr;
use crate::memory;
use crate::table::Column;

/// A lone array and a sparse matrix have no name of their own, so they get the one that LIBSVM's features have.
const UNNAMED: &str = "features";
const ZIP_MAGIC_BYTES: usize = 4;

#[derive(Clone)]
pub struct NumpyReader {
    rows: usize,
    dense: Arc<[DenseColumn]>,
    sparse: Option<Arc<Csr<'static>>>,
}

struct DenseColumn {
    name: String,
    array: ArrayRef,
    duration_unit: Option<&'static str>,
}

impl NumpyReader {
    pub fn new(context: &Context) -> Result<Self> {
        let mut arrays = read_arrays(context)?;
        let sparse = take_matrix(&mut arrays, context)?;
        // An array with no dimensions is a single value, which is no column.
        arrays.retain(|_, array| !array.shape.is_empty());
        let sparse_length = sparse.as_ref().map(|matrix| (UNNAMED, matrix.offsets.len() - 1));
        let mut lengths = arrays.iter().map(|(name, array)| (name.as_str(), array.shape[0])).chain(sparse_length);
        let Some((first, rows)) = lengths.next() else { bail!(InvalidFile, "the file has no array with rows") };
        if let Some((other, other_rows)) = lengths.find(|&(_, length)| length != rows) {
            bail!(
                InvalidFile,
                "every array must have the same rows, but {} has {rows} and {} has {other_rows}",
                quoted(first),
                quoted(other)
            );
        }
        let dense = arrays.into_iter().map(|(name, array)| DenseColumn::new(name, array)).collect::<Result<_>>()?;
        Ok(Self { rows, dense, sparse: sparse.map(Arc::new) })
    }

    fn chunk(&self, rows: Range<usize>, limits: &Limits) -> Result<Chunk> {
        let slice = |column: &DenseColumn| column.array.slice(rows.start, rows.len());
        let arrays = self.dense.iter().map(|column| (column.name.as_str(), slice(column)));
        let mut chunk = arrays_to_chunk(arrays, rows.len(), limits)?;
        for (column, cells) in self.dense.iter().zip(&mut chunk.batch.columns) {
            if let Some(unit) = column.duration_unit {
                *cells = durations(slice(column).as_primitive(), unit);
            }
        }
        if let Some(matrix) = &self.sparse {
            chunk.names = distinct_names([&chunk.names[..], &[UNNAMED.to_owned()]].concat()).into();
            chunk.batch.columns.push(Column::sparse(slice_rows(matrix, rows)));
        }
        Ok(chunk)
    }
}

impl DenseColumn {
    /// An array of more than one dimension becomes a vector in each row.
    fn new(name: String, NpyArray { shape, items, duration_unit }: NpyArray) -> Result<Self> {
        let width: usize = shape[1..].iter().product();
        if width == 1 {
            return Ok(Self { name, array: items, duration_unit });
        }
        ensure!(duration_unit.is_none(), InvalidFile, "array {}: durations must have one dimension", quoted(&name));
        let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        let lists = FixedSizeListArray::try_new(item, width as i32, items, None).map_err(damaged(Format::Npz))?;
        ensure!(lists.len() == shape[0], InvalidFile, "array {} has no values in its rows", quoted(&name));
        Ok(Self { name, array: Arc::new(lists), duration_unit })
    }
}

fn slice_rows<'a>(matrix: &'a Csr, rows: Range<usize>) -> Csr<'a> {
    let offsets = &matrix.offsets[rows.start..=rows.end];
    let entries = offsets[0] as usize..offsets[rows.len()] as usize;
    Csr {
        offsets: offsets.iter().map(|offset| offset - offsets[0]).collect(),
        indices: matrix.indices[entries.clone()].into(),
        values: matrix.values[entries].into(),
    }
}

fn read_arrays(context: &Context) -> Result<NamedArrays> {
    let read = |name: &str, bytes: &[u8]| {
        let array = NpyArray::read(bytes).map_err(|error| error.at(format_args!("array {}", quoted(name))));
        array.map(|array| (name.to_owned(), array))
    };
    let source = &context.source;
    if !is_zip(&source.prefix(ZIP_MAGIC_BYTES)?) {
        within!(context.limits, max_archive_bytes, source.size()?, "bytes");
        return Ok(NamedArrays::from_iter([read(UNNAMED, &source.bytes()?)?]));
    }
    let mut archive = Archive::open(source)?;
    archive.checked_size(source, context.limits)?;
    let mut arrays = NamedArrays::default();
    for file in &archive.files {
        let Some(name) = file.array_name() else { continue };
        let member = archive.zip.by_index(file.index).map_err(damaged(Format::Npz))?;
        let size = member.size();
        let mut bytes = memory::with_capacity(size as usize);
        member.take(size).read_to_end(&mut bytes).map_err(damaged(Format::Npz))?;
        arrays.extend([read(name, &bytes)?]);
    }
    Ok(arrays)
}

impl FormatReader for NumpyReader {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        let dense_bytes: usize = self.dense.iter().map(|column| array_bytes(&column.array)).sum();
        let sparse_bytes = self.sparse.as_ref().map_or(0, |matrix| CELL_BYTES * (self.rows + matrix.values.len()));
        for rows in chunk_ranges(self.rows, self.dense.len(), dense_bytes + sparse_bytes) {
            let reader = self.clone();
            let limits = context.limits.clone();
            if !emit(Box::new(move || reader.chunk(rows, &limits)))? {
                break;
            }
        }
        Ok(())
    }
}
