//! Reads format 1 of a stored table: an Arrow IPC stream, in which each batch has its own dictionaries.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, UInt32Type};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::{Buffer, ScalarBuffer};
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_schema::{DataType, Schema, SchemaRef};

use super::{damaged, unknown_version};
use crate::error::Result;
use crate::table::column::{Column, Numbers, Spellings};
use crate::table::{Batch, Floats, Packed};

const VERSION_KEY: &str = "linclass.format";

fn from_arrow(array: &ArrayRef) -> Option<Column> {
    let floats = |array: &ArrayRef| Some(array.as_primitive_opt::<Float32Type>()?.values().clone());
    Some(match array.data_type() {
        DataType::Dictionary(..) => {
            let words = array.as_dictionary_opt::<UInt32Type>()?;
            let names = Arc::new(words.values().as_string_opt()?.clone());
            Column::Words { codes: Packed::U32(words.keys().values().clone()), names }
        }
        DataType::Struct(_) => {
            let [values, spellings] = array.as_struct().columns() else { return None };
            let spellings = spellings.as_run_opt::<Int32Type>()?;
            let run_ends = spellings.run_ends().inner().clone();
            let texts = spellings.values().as_string_opt()?.clone();
            Column::Numbers(Numbers {
                values: Floats::Double(values.as_primitive_opt::<Float64Type>()?.values().clone()),
                spellings: (!texts.values().is_empty()).then(|| Arc::new(Spellings { run_ends, texts })),
                is_parsed: true,
            })
        }
        &DataType::FixedSizeList(_, width) => Column::Vectors {
            width: width as usize,
            values: floats(array.as_fixed_size_list().values())?,
            present: array.nulls().cloned(),
        },
        _ => {
            let rows = array.as_list_opt::<i32>()?;
            let [indices, values] = rows.values().as_struct_opt()?.columns() else { return None };
            Column::Sparse {
                offsets: ScalarBuffer::from(rows.offsets().inner().inner().clone()),
                indices: indices.as_primitive_opt::<UInt32Type>()?.values().clone(),
                values: floats(values)?,
            }
        }
    })
}

/// Arrow's own stream readers refuse a schema of over a million parts, and a column of numbers takes ten.
fn decode(stream: &Buffer) -> Result<(SchemaRef, Vec<RecordBatch>), Box<dyn std::error::Error>> {
    let any_width = flatbuffers::VerifierOptions { max_tables: usize::MAX, ..Default::default() };
    let (mut schema, mut dictionaries, mut batches) = (SchemaRef::new(Schema::empty()), HashMap::new(), Vec::new());
    let mut rest = stream.as_slice();
    loop {
        // A marker, the header's length, the header and the body.
        let length = u32::from_le_bytes(rest.split_off(..8).ok_or("it is cut short")?[4..].try_into()?) as usize;
        if length == 0 {
            return Ok((schema, batches));
        }
        let header = rest.split_off(..length).ok_or("it is cut short")?;
        let message = arrow_ipc::root_as_message_with_opts(&any_width, header).map_err(|error| error.to_string())?;
        let start = stream.len() - rest.len();
        let length = rest.split_off(..message.bodyLength() as usize).ok_or("it is cut short")?.len();
        let (body, version) = (stream.slice_with_length(start, length), message.version());
        if let Some(batch) = message.header_as_record_batch() {
            batches.push(read_record_batch(&body, batch, schema.clone(), &dictionaries, None, &version)?);
        } else if let Some(dictionary) = message.header_as_dictionary_batch() {
            read_dictionary(&body, dictionary, &schema, &mut dictionaries, &version)?;
        } else if let Some(fields) = message.header_as_schema() {
            schema = arrow_ipc::convert::try_fb_to_schema(fields)?.into();
        }
    }
}

/// The names of the columns, and the batches.
pub fn read(stream: &Buffer) -> Result<(Vec<String>, Vec<Batch>)> {
    let (schema, stored) = decode(stream).map_err(damaged)?;
    match schema.metadata().get(VERSION_KEY).map_or("none", |version| version.as_ref()) {
        "1" => {}
        version => return Err(unknown_version(version)),
    }
    let convert = |batch: &RecordBatch| {
        Some(Batch { rows: batch.num_rows(), columns: batch.columns().iter().map(from_arrow).collect::<Option<_>>()? })
    };
    let batches = stored.iter().map(convert).collect::<Option<_>>();
    let names = schema.fields().iter().map(|field| field.name().clone()).collect();
    Ok((names, batches.ok_or_else(|| damaged("a column has an unknown type"))?))
}
