//! A table on disk: an Arrow IPC stream, in which each batch has its own dictionaries.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, UInt32Type};
use arrow_array::{
    Array, ArrayRef, DictionaryArray, FixedSizeListArray, Float32Array, Float64Array, Int32Array, ListArray,
    RecordBatch, RunArray, StructArray, UInt32Array,
};
use arrow_buffer::{Buffer, OffsetBuffer, ScalarBuffer};
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use bytes::Bytes;

use super::column::{Column, Numbers};
use super::{Batch, ColumnInfo, Table};
use crate::error::{Code, Error, Result, ensure};

const VERSION_KEY: &str = "linclass.format";
const VERSION: &str = "1";

pub struct TableWriter<W: Write> {
    stream: StreamWriter<W>,
    schema: SchemaRef,
}

impl<W: Write> TableWriter<W> {
    /// Every batch must have the types of `first`, which is not written yet.
    pub fn new(out: W, names: &[String], first: &[ArrayRef]) -> Result<Self> {
        let fields: Vec<_> =
            names.iter().zip(first).map(|(name, array)| Field::new(name, array.data_type().clone(), true)).collect();
        let schema = Schema::new(fields).with_metadata([(VERSION_KEY, VERSION)]);
        Ok(Self { stream: StreamWriter::try_new(out, &schema).map_err(write_error)?, schema: Arc::new(schema) })
    }

    pub fn write(&mut self, arrays: Vec<ArrayRef>) -> Result<()> {
        RecordBatch::try_new(self.schema.clone(), arrays)
            .and_then(|batch| self.stream.write(&batch))
            .map_err(write_error)
    }

    pub fn finish(self) -> Result<W> {
        self.stream.into_inner().map_err(write_error)
    }
}

pub fn write_error(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, error) => error.into(),
        other => Code::Internal.because(other.to_string()),
    }
}

pub fn to_arrow(column: Column) -> Result<ArrayRef> {
    let item = |array: &dyn Array| Arc::new(Field::new_list_field(array.data_type().clone(), false));
    let floats = |values| Arc::new(Float32Array::new(values, None));
    let convert = || -> Result<ArrayRef, ArrowError> {
        Ok(match column {
            Column::Text(cells) => Arc::new(cells),
            Column::Words { codes, names } => {
                Arc::new(DictionaryArray::try_new(UInt32Array::new(codes, None), Arc::new(names))?)
            }
            Column::Numbers(Numbers { values, run_ends, spellings, .. }) => {
                let spellings: ArrayRef = Arc::new(RunArray::try_new(&Int32Array::new(run_ends, None), &spellings)?);
                Arc::new(StructArray::try_from(vec![
                    ("value", Arc::new(Float64Array::new(values, None)) as _),
                    ("spelling", spellings),
                ])?)
            }
            Column::Vectors { width, values, present } => {
                let values = floats(values);
                Arc::new(FixedSizeListArray::try_new(item(&*values), width as i32, values, present)?)
            }
            Column::Sparse { offsets, indices, values } => {
                let entries = StructArray::try_from(vec![
                    ("index", Arc::new(UInt32Array::new(indices, None)) as ArrayRef),
                    ("value", floats(values)),
                ])?;
                let offsets = OffsetBuffer::new(offsets.into_inner().into());
                Arc::new(ListArray::try_new(item(&entries), offsets, Arc::new(entries), None)?)
            }
        })
    };
    convert().map_err(write_error)
}

fn from_arrow(array: &ArrayRef) -> Option<Column> {
    let floats = |array: &ArrayRef| Some(array.as_primitive_opt::<Float32Type>()?.values().clone());
    Some(match array.data_type() {
        DataType::Dictionary(..) => {
            let words = array.as_dictionary_opt::<UInt32Type>()?;
            Column::Words { codes: words.keys().values().clone(), names: words.values().as_string_opt()?.clone() }
        }
        DataType::Struct(_) => {
            let [values, spellings] = array.as_struct().columns() else { return None };
            let spellings = spellings.as_run_opt::<Int32Type>()?;
            Column::Numbers(Numbers {
                values: values.as_primitive_opt::<Float64Type>()?.values().clone(),
                run_ends: spellings.run_ends().inner().clone(),
                spellings: spellings.values().as_string_opt()?.clone(),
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

/// The named `columns` of a stored table, without copying them.
pub fn read(bytes: Bytes, columns: Vec<ColumnInfo>) -> Result<Table> {
    let damaged =
        |why: &dyn std::fmt::Display| Code::DamagedData.because(format!("the stored dataset is damaged: {why}"));
    let (schema, stored) = decode(&Buffer::from(bytes)).map_err(|error| damaged(&error))?;
    let version = schema.metadata().get(VERSION_KEY).map_or("none", |version| version.as_ref());
    ensure!(
        version == VERSION,
        UnknownFormatVersion,
        "the stored dataset has format version {version}, and this linclass reads {VERSION}; upgrade linclass"
    );
    let positions: hashbrown::HashMap<&str, usize> =
        schema.fields().iter().enumerate().map(|(at, field)| (field.name().as_str(), at)).collect();
    let convert = |batch: &RecordBatch| {
        let columns = columns
            .iter()
            .map(|column| from_arrow(batch.column(*positions.get(column.name.as_str())?)))
            .collect::<Option<_>>()?;
        Some(Batch { rows: batch.num_rows(), columns })
    };
    let batches =
        stored.iter().map(convert).collect::<Option<_>>().ok_or_else(|| damaged(&"a column is not as described"))?;
    Ok(Table { columns, batches })
}
