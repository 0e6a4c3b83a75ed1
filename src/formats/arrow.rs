//! Arrow IPC, as a stream or a file, and the conversion of Arrow's columns that Parquet shares.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, make_array};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_ipc::reader::{FileDecoder, StreamDecoder, read_footer_length};
use arrow_schema::{ArrowError, DataType};

use super::header::distinct_names;
use super::pipeline::Emit;
use super::{Chunk, Context, Format, FormatReader, batch_bytes, damaged};
use crate::error::{Result, ensure, quoted};
use crate::limits::{Limits, within};
use crate::table::{Cell, Column, ColumnBuilder, Strings};

pub struct Ipc;

impl FormatReader for Ipc {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        let file = Buffer::from(context.source.bytes()?);
        let mut room = context.limits.unpacked_bytes(file.len() as u64);
        let invalid = damaged::<ArrowError>(Format::Arrow);
        if !file.starts_with(b"ARROW1") {
            let (mut decoder, mut at) = (StreamDecoder::new(), 0);
            while at < file.len() {
                let mut message = file.slice_with_length(at, checked_message(&file[at..], &mut room, context)?);
                at += message.len();
                while !message.is_empty() {
                    if let Some(batch) = decoder.decode(&mut message).map_err(&invalid)?
                        && !emit_batch(batch, context.limits, emit)?
                    {
                        return Ok(());
                    }
                }
            }
            return Ok(());
        }
        let cut_short = || damaged(Format::Arrow)("it is cut short");
        let (body, trailer) = file.split_last_chunk::<10>().ok_or_else(cut_short)?;
        let footer = body.len().checked_sub(read_footer_length(*trailer).map_err(&invalid)?).ok_or_else(cut_short)?;
        let footer = arrow_ipc::root_as_footer(&body[footer..]).map_err(damaged(Format::Arrow))?;
        let schema = arrow_ipc::convert::try_fb_to_schema(footer.schema().ok_or_else(cut_short)?).map_err(&invalid)?;
        let mut decoder = FileDecoder::new(Arc::new(schema), footer.version());
        let mut message = |block: &arrow_ipc::Block| {
            let length =
                checked_message(file.get(block.offset() as usize..).ok_or_else(cut_short)?, &mut room, context)?;
            Ok::<_, crate::Error>(file.slice_with_length(block.offset() as usize, length))
        };
        for block in footer.dictionaries().iter().flatten() {
            decoder.read_dictionary(block, &message(block)?).map_err(&invalid)?;
        }
        for block in footer.recordBatches().iter().flatten() {
            if let Some(batch) = decoder.read_record_batch(block, &message(block)?).map_err(&invalid)?
                && !emit_batch(batch, context.limits, emit)?
            {
                break;
            }
        }
        Ok(())
    }
}

/// The length of the message that `bytes` start with. What it claims to unpack to is taken from `room`,
/// since the decoder allocates whatever is claimed.
fn checked_message(bytes: &[u8], room: &mut u64, context: &Context) -> Result<usize> {
    let measure = || {
        let start = if bytes.starts_with(&[0xff; 4]) { 8 } else { 4 };
        let length = u32::from_le_bytes(*bytes.get(start - 4..)?.first_chunk()?) as usize;
        if length == 0 {
            return Some((start, 0));
        }
        let message = arrow_ipc::root_as_message(bytes.get(start..start + length)?).ok()?;
        let body = bytes[start + length..].get(..usize::try_from(message.bodyLength()).ok()?)?;
        let mut claimed = 0u64;
        if let Some(batch) = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data()) {
            let cells =
                batch.nodes()?.iter().fold(batch.length() as u64, |sum, node| sum.saturating_add(node.length() as u64));
            for buffer in batch.buffers()?.iter().filter(|buffer| batch.compression().is_some() && buffer.length() > 0)
            {
                claimed = claimed.saturating_add(
                    i64::from_le_bytes(*body.get(buffer.offset() as usize..)?.first_chunk()?).max(0) as u64,
                );
            }
            claimed = claimed.max(cells);
        }
        Some((start + length + body.len(), claimed))
    };
    let (length, claimed) = measure().ok_or_else(|| damaged(Format::Arrow)("it is damaged or cut short"))?;
    ensure!(
        claimed <= *room,
        LimitExceeded,
        "the file decompresses to more than is allowed (--max-file-bytes, --max-expansion)"
    );
    *room -= claimed;
    // Slices of one batch may be in flight while the next is unpacked.
    context.footprint.decodes(claimed, 2 * claimed).map(|()| length)
}

/// Hands over a record batch, in slices if it is large.
pub fn emit_batch(batch: RecordBatch, limits: &Limits, emit: &mut Emit) -> Result<bool> {
    let bytes: usize = batch
        .columns()
        .iter()
        .map(|array| array.to_data().get_slice_memory_size().unwrap_or(0).max(8 * array.len()))
        .sum();
    let wanted = 4 * batch_bytes(batch.num_columns() / 4);
    let step = batch.num_rows().div_ceil(bytes / wanted + 1).max(1);
    for start in (0..batch.num_rows().max(1)).step_by(step) {
        let (slice, limits) = (batch.slice(start, step.min(batch.num_rows() - start)), limits.clone());
        if !emit(Box::new(move || to_piece(&slice, &limits)))? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn to_piece(batch: &RecordBatch, limits: &Limits) -> Result<Chunk> {
    let mut leaves = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        flatten(field.name().trim().to_owned(), array.clone(), &mut leaves).map_err(damaged(Format::Arrow))?;
    }
    within!(limits, max_columns, leaves.len(), "columns");
    let mut piece = Chunk::default();
    for (at, (name, array)) in leaves.iter().enumerate() {
        piece
            .batch
            .columns
            .push(to_column(array, limits).map_err(|error| error.at(format_args!("column {}", quoted(name))))?);
        piece.typed_strings.extend(array.data_type().is_string().then_some(at));
    }
    piece.batch.rows = batch.num_rows();
    piece.names = distinct_names(leaves.into_iter().map(|(name, _)| name).collect()).into();
    Ok(piece)
}

/// A struct's fields become columns with dotted names, and a dictionary becomes its values.
fn flatten(name: String, array: ArrayRef, leaves: &mut Vec<(String, ArrayRef)>) -> Result<(), ArrowError> {
    match array.data_type() {
        DataType::Struct(fields) => fields.iter().zip(array.as_struct().columns()).try_for_each(|(field, child)| {
            let child = match array.nulls().filter(|_| child.data_type() != &DataType::Null) {
                Some(nulls) => make_array(
                    child.to_data().into_builder().nulls(NullBuffer::union(Some(nulls), child.nulls())).build()?,
                ),
                None => child.clone(),
            };
            flatten(format!("{name}.{}", field.name()), child, leaves)
        }),
        DataType::Dictionary(_, values) => flatten(name, cast(&array, values)?, leaves),
        _ => {
            leaves.push((name, array));
            Ok(())
        }
    }
}

fn to_column(array: &ArrayRef, limits: &Limits) -> Result<Column> {
    let as_type = |wanted: DataType| cast(array, &wanted).map_err(damaged(Format::Arrow));
    Ok(match array.data_type() {
        DataType::UInt64 => {
            Column::integers(array.as_primitive::<UInt64Type>().iter().map(|value| value.map(i128::from)))
        }
        kind if kind.is_integer() => Column::integers(
            as_type(DataType::Int64)?.as_primitive::<Int64Type>().iter().map(|value| value.map(i128::from)),
        ),
        kind if kind.is_numeric() || kind.is_null() => Column::numbers(
            as_type(DataType::Float64)?.as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(f64::NAN)),
        ),
        DataType::Duration(_) => to_column(&as_type(DataType::Int64)?, limits)?,
        // The instant is the same in every zone.
        DataType::Timestamp(unit, Some(_)) => {
            let naive = array.to_data().into_builder().data_type(DataType::Timestamp(*unit, None)).build();
            to_column(&make_array(naive.map_err(damaged(Format::Arrow))?), limits)?
        }
        kind if kind.is_string() => Column::Text(as_type(DataType::Utf8)?.as_string().clone()),
        kind if item_type(kind).is_some() => to_lists(array, limits)?,
        _ => {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::new()).map_err(damaged(Format::Arrow))?;
            let mut cells = Strings::default();
            (0..array.len()).for_each(|row| cells.push(&formatter.value(row).to_string()));
            Column::Text(cells.finish())
        }
    })
}

fn item_type(kind: &DataType) -> Option<&DataType> {
    match kind {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item_type(item.data_type()).unwrap_or(item.data_type()))
        }
        _ => None,
    }
    .filter(|item| item.is_numeric() || item.is_string() || matches!(item, DataType::Boolean | DataType::Null))
}

/// Lists of numbers are vectors, however they are nested, and lists of strings are text.
fn to_lists(array: &ArrayRef, limits: &Limits) -> Result<Column> {
    // Each row's items are `bounds[row]..bounds[row + 1]` of `items`.
    let (mut bounds, mut items): (Vec<usize>, _) = ((0..=array.len()).collect(), array.clone());
    loop {
        let mut follow = |offset: &dyn Fn(usize) -> usize| bounds.iter_mut().for_each(|bound| *bound = offset(*bound));
        items = if let Some(lists) = items.as_fixed_size_list_opt() {
            follow(&|at| at * lists.value_length() as usize);
            lists.values().clone()
        } else if let Some(lists) = items.as_list_opt::<i32>() {
            follow(&|at| lists.offsets()[at] as usize);
            lists.values().clone()
        } else if let Some(lists) = items.as_list_opt::<i64>() {
            follow(&|at| lists.offsets()[at] as usize);
            lists.values().clone()
        } else {
            break;
        };
    }
    let items = items.slice(bounds[0], bounds[array.len()] - bounds[0]);
    let spans = || {
        (0..array.len())
            .map(|row| if array.is_valid(row) { bounds[row] - bounds[0]..bounds[row + 1] - bounds[0] } else { 0..0 })
    };
    let mut builder = ColumnBuilder::default();
    if items.data_type().is_string() {
        let words = cast(&items, &DataType::Utf8).map_err(damaged(Format::Arrow))?;
        let joined = |span: std::ops::Range<usize>| {
            span.map(|at| words.as_string::<i32>().value(at)).collect::<Vec<_>>().join(", ")
        };
        spans().try_for_each(|span| builder.push(Cell::Text(&joined(span))))?;
        return builder.finish(array.len());
    }
    let width = spans().map(|span| span.len()).max().unwrap_or(0);
    within!(limits, max_width, width, "positions");
    let numbers = cast(&items, &DataType::Float32).map_err(damaged(Format::Arrow))?;
    let numbers = numbers.as_primitive::<Float32Type>();
    if width > 0 && numbers.null_count() == 0 && spans().all(|span| span.len() == width) {
        return Column::vectors(width, numbers.values().clone(), None);
    }
    within!(limits, max_archive_bytes, (4 * width * array.len()) as u64, "bytes of vectors in one batch");
    let numbers: Vec<f32> = numbers.iter().map(|number| number.unwrap_or(f32::NAN)).collect();
    spans().try_for_each(|span| builder.push(Cell::Vector(&numbers[span])))?;
    builder.finish(array.len())
}
