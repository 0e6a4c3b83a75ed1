//! Reads one `.npy` array.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Int64Array, PrimitiveArray, TimestampMillisecondArray, types};
use ndarray::ShapeBuilder;
use npyz::{DType, NpyFile, Order, TimeUnits, TypeChar, TypeStr};

use crate::error::{Result, bail, ensure};
use crate::formats::options::{Format, damaged};
use crate::memory;
use crate::table::Strings;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses a far shorter header than this, and the parser allocates whatever length is claimed.
const MAX_HEADER_BYTES: usize = 1 << 16;
/// NumPy stores a missing time or duration, `NaT`, as this number.
const NOT_A_TIME: i64 = i64::MIN;

pub struct NpyArray {
    pub shape: Vec<usize>,
    /// All of its items, one row after another.
    pub items: ArrayRef,
    /// If the items are durations, they are counts of this unit.
    pub duration_unit: Option<&'static str>,
}

impl NpyArray {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let data_start = data_start(bytes);
        ensure!(data_start <= MAX_HEADER_BYTES, InvalidFile, "its header is damaged");
        let file = NpyFile::new(bytes).map_err(damaged(Format::Npz))?;
        let DType::Plain(item_type) = file.dtype() else {
            bail!(InvalidFile, "structured arrays are not supported; save one array a column")
        };
        ensure!(
            item_type.type_char() != TypeChar::Object,
            InvalidFile,
            "it holds pickled objects, which are never loaded; save `numpy.array(values, dtype=str)` instead, \
             or a sparse matrix with `scipy.sparse.save_npz`"
        );
        let shape: Vec<usize> = file.shape().iter().map(|&length| length as usize).collect();
        let item_bytes = item_type.num_bytes().unwrap_or(usize::MAX).max(1);
        let size = shape.iter().fold(item_bytes, |size, &length| size.saturating_mul(length.max(1)));
        ensure!(size <= bytes.len(), InvalidFile, "its shape {shape:?} is larger than its data");
        ensure!(
            !bytes.get(data_start + size..).is_some_and(|rest| rest.starts_with(MAGIC)),
            InvalidFile,
            "the file is several arrays joined end to end; save them with `numpy.savez`, or as one array"
        );
        let is_duration = item_type.type_char() == TypeChar::TimeDelta;
        let duration_unit = if is_duration { Some(time_unit(&item_type)?.0) } else { None };
        Ok(Self { items: read_items(file, &item_type, &shape)?, shape, duration_unit })
    }
}

/// The offset at which the header ends. Its length takes two bytes in version 1 of the format, and four in later ones.
fn data_start(bytes: &[u8]) -> usize {
    match *bytes.strip_prefix(MAGIC).unwrap_or_default() {
        [0 | 1, _, a, b, ref rest @ ..] => bytes.len() - rest.len() + usize::from(u16::from_le_bytes([a, b])),
        [_, _, a, b, c, d, ref rest @ ..] => bytes.len() - rest.len() + u32::from_le_bytes([a, b, c, d]) as usize,
        _ => 0,
    }
}

fn read_items(file: NpyFile<&[u8]>, item_type: &TypeStr, shape: &[usize]) -> Result<ArrayRef> {
    macro_rules! numbers {
        ($arrow:ident) => {
            Arc::new(PrimitiveArray::<types::$arrow>::new(in_row_order(file, shape)?.into(), None))
        };
    }
    Ok(match (item_type.type_char(), item_type.size_field()) {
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
        (TypeChar::Bool, _) => Arc::new(BooleanArray::from(in_row_order::<bool>(file, shape)?)),
        (TypeChar::UnicodeStr | TypeChar::ByteStr, _) => {
            let mut strings = Strings::default();
            in_row_order::<String>(file, shape)?.iter().for_each(|text| strings.push(text));
            Arc::new(strings.finish())
        }
        (TypeChar::TimeDelta, _) => Arc::new(ticks(file, shape)?.collect::<Int64Array>()),
        (TypeChar::DateTime, _) => {
            let (_, milliseconds) = time_unit(item_type)?;
            let times =
                ticks(file, shape)?.map(|count| count.map(|count| (count as f64 * milliseconds).round() as i64));
            Arc::new(times.collect::<TimestampMillisecondArray>())
        }
        _ => bail!(InvalidFile, "the type {item_type} is not supported"),
    })
}

/// The name of a time's or a duration's unit, and its length in milliseconds.
fn time_unit(item_type: &TypeStr) -> Result<(&'static str, f64)> {
    Ok(match item_type.time_units() {
        Some(TimeUnits::Week) => ("weeks", 6.048e8),
        Some(TimeUnits::Day) => ("days", 8.64e7),
        Some(TimeUnits::Hour) => ("hours", 3.6e6),
        Some(TimeUnits::Minute) => ("minutes", 6e4),
        Some(TimeUnits::Second) => ("seconds", 1e3),
        Some(TimeUnits::Millisecond) => ("milliseconds", 1.0),
        Some(TimeUnits::Microsecond) => ("microseconds", 1e-3),
        Some(TimeUnits::Nanosecond) => ("nanoseconds", 1e-6),
        _ => bail!(InvalidFile, "the type {item_type} is not supported; use a unit from weeks to nanoseconds"),
    })
}

fn ticks(file: NpyFile<&[u8]>, shape: &[usize]) -> Result<impl Iterator<Item = Option<i64>> + use<>> {
    let counts = in_row_order::<i64>(file, shape)?;
    memory::reserve_for::<i64>(counts.len());
    Ok(counts.into_iter().map(|count| (count != NOT_A_TIME).then_some(count)))
}

fn in_row_order<T: npyz::Deserialize + Clone>(file: NpyFile<&[u8]>, shape: &[usize]) -> Result<Vec<T>> {
    let order = file.order();
    let mut items = memory::with_capacity(file.len() as usize);
    for item in file.data().map_err(damaged(Format::Npz))? {
        items.push(item.map_err(damaged(Format::Npz))?);
        if std::mem::needs_drop::<T>() {
            memory::check();
        }
    }
    if order == Order::C {
        return Ok(items);
    }
    let array = ndarray::ArrayView::from_shape(shape.f(), &items).map_err(damaged(Format::Npz))?;
    Ok(memory::collect(array.iter().cloned()))
}
