//! NumPy's .npz, one column an array, or a single .npy.

use std::io::Read;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, FixedSizeListArray, PrimitiveArray, RecordBatch, StringArray, types};
use arrow_schema::Field;
use npyz::{DType, NpyFile, Order, TypeChar};

use super::arrow::emit_batch;
use super::pipeline::Emit;
use super::{Context, Format, FormatReader, damaged};
use crate::error::{Result, bail, ensure, quoted};
use crate::limits::within;

/// An array is in memory as its bytes, as its values, and perhaps transposed.
const COPIES: u64 = 3;

pub struct Arrays(RecordBatch);

impl Arrays {
    pub fn new(context: &Context) -> Result<Self> {
        let mut arrays = Vec::new();
        let mut add = |name: &str, bytes: &[u8]| {
            let array = read_array(bytes).map_err(|error| error.at(format_args!("array {}", quoted(name))))?;
            arrays.extend(array.map(|array| (name.to_owned(), array)));
            Ok::<_, crate::Error>(())
        };
        let file = context.source.bytes()?;
        if file.starts_with(b"PK") {
            let (mut archive, unpacked) = context.source.archive(context.limits)?;
            context.footprint.decodes(unpacked, COPIES * unpacked)?;
            for index in 0..archive.len() {
                let member = archive.by_index(index).map_err(damaged(Format::Npz))?;
                let (name, size, mut bytes) = (
                    member.name().map_err(damaged(Format::Npz))?.to_string(),
                    member.size(),
                    Vec::with_capacity(member.size() as usize),
                );
                member.take(size).read_to_end(&mut bytes).map_err(damaged(Format::Npz))?;
                name.strip_suffix(".npy").map_or(Ok(()), |name| add(name, &bytes))?;
            }
        } else {
            within!(context.limits, max_archive_bytes, file.len() as u64, "bytes");
            context.footprint.decodes(0, (COPIES - 1) * file.len() as u64)?;
            add("features", &file)?;
        }
        if let Some(pair) = arrays.windows(2).find(|pair| pair[0].1.len() != pair[1].1.len()) {
            let [(a, first), (b, second)] = pair else { unreachable!() };
            bail!(
                InvalidFile,
                "every array must have the same rows, but {} has {} and {} has {}",
                quoted(a),
                first.len(),
                quoted(b),
                second.len()
            );
        }
        RecordBatch::try_from_iter(arrays).map(Self).map_err(damaged(Format::Npz))
    }
}

impl FormatReader for Arrays {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        emit_batch(self.0.clone(), context.limits, emit).map(drop)
    }
}

/// Nothing for a single value, which is no column.
fn read_array(bytes: &[u8]) -> Result<Option<ArrayRef>> {
    let invalid = damaged::<std::io::Error>(Format::Npz);
    let header_length = bytes
        .get(8..12)
        .filter(|_| bytes[6] > 1)
        .map_or(0, |length| u32::from_le_bytes(length.try_into().expect("four bytes")));
    ensure!(header_length < 1 << 16, InvalidFile, "its header is damaged");
    let file = NpyFile::new(bytes).map_err(&invalid)?;
    let DType::Plain(kind) = file.dtype() else {
        bail!(InvalidFile, "structured arrays are not supported; save one array a column")
    };
    ensure!(
        kind.type_char() != TypeChar::Object,
        InvalidFile,
        "it holds pickled objects, which are never loaded; save `numpy.array(values, dtype=str)` instead"
    );
    let shape: Vec<usize> = file.shape().iter().map(|&length| length as usize).collect();
    let size = shape
        .iter()
        .try_fold(kind.num_bytes().unwrap_or(usize::MAX).max(1), |size, &length| size.checked_mul(length.max(1)));
    ensure!(size.is_some_and(|size| size <= bytes.len()), InvalidFile, "its shape {shape:?} is larger than its data");
    if shape.is_empty() {
        return Ok(None);
    }
    macro_rules! numbers {
        ($arrow:ident) => {
            Arc::new(PrimitiveArray::<types::$arrow>::new(by_rows(file, &shape).map_err(&invalid)?.into(), None))
        };
    }
    let items: ArrayRef = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 2) => numbers!(Float16Type),
        (TypeChar::Float, 4) => numbers!(Float32Type),
        (TypeChar::Float, 8) => numbers!(Float64Type),
        (TypeChar::Int, 1) => numbers!(Int8Type),
        (TypeChar::Int, 2) => numbers!(Int16Type),
        (TypeChar::Int, 4) => numbers!(Int32Type),
        (TypeChar::Int, 8) => numbers!(Int64Type),
        (TypeChar::Uint, 1) => numbers!(UInt8Type),
        (TypeChar::Uint, 2) => numbers!(UInt16Type),
        (TypeChar::Uint, 4) => numbers!(UInt32Type),
        (TypeChar::Uint, 8) => numbers!(UInt64Type),
        (TypeChar::Bool, _) => Arc::new(BooleanArray::from(by_rows::<bool>(file, &shape).map_err(&invalid)?)),
        (TypeChar::UnicodeStr | TypeChar::ByteStr, _) => {
            Arc::new(StringArray::from(by_rows::<String>(file, &shape).map_err(&invalid)?))
        }
        (TypeChar::DateTime, _) => {
            let units = [("D", 8.64e7), ("h", 3.6e6), ("m", 6e4), ("s", 1e3), ("ms", 1.0), ("us", 1e-3), ("ns", 1e-6)];
            let unit = units.into_iter().find(|(name, _)| kind.time_units().is_some_and(|unit| unit.to_str() == *name));
            let Some((_, milliseconds)) = unit else {
                bail!(InvalidFile, "the type {kind} is not supported; use days or a finer unit")
            };
            let times = by_rows::<i64>(file, &shape).map_err(&invalid)?.into_iter();
            Arc::new(
                times
                    .map(|time| (time != i64::MIN).then(|| (time as f64 * milliseconds).round() as i64))
                    .collect::<PrimitiveArray<types::TimestampMillisecondType>>(),
            )
        }
        _ => bail!(InvalidFile, "the type {kind} is not supported"),
    };
    Ok(Some(match shape[1..].iter().product::<usize>() {
        1 => items,
        width => {
            let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Arc::new(FixedSizeListArray::try_new(item, width as i32, items, None).map_err(damaged(Format::Npz))?)
        }
    }))
}

fn by_rows<T: npyz::Deserialize + Clone>(file: NpyFile<&[u8]>, shape: &[usize]) -> std::io::Result<Vec<T>> {
    use ndarray::ShapeBuilder;
    let order = file.order();
    let values = file.into_vec()?;
    if order == Order::C {
        return Ok(values);
    }
    let array = ndarray::ArrayView::from_shape(shape.f(), &values).map_err(std::io::Error::other)?;
    Ok(array.iter().cloned().collect())
}
