//! Parquet, read a few pages at a time.

mod pages;

use std::fs::File;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::ChunkReader;

use self::pages::ReservingFile;
use super::arrow::emit_batch;
use super::chunk::{CELL_BYTES, chunk_bytes};
use super::context::Context;
use super::options::{Format, damaged};
use super::pipeline::{Emit, FormatReader};
use crate::error::{Result, ensure};
use crate::limits::within;
use crate::memory;

/// Writers keep a page to about a mebibyte, and seldom let it pass this.
const PAGE_BYTES: u64 = 3 << 20;
/// A batch that shares prefixes between its strings may grow to the memory divided by this.
const PREFIXED_DIVISOR: u64 = 4;
/// A batch is decoded on one thread, so it is only this many times the size of a chunk of text.
const BATCH_FACTOR: usize = 2;
/// A narrow table gains nothing from batches of more rows than this.
const MAX_BATCH_ROWS: usize = 32_768;
/// A file ends with its footer's length and the magic bytes `PAR1`.
const TRAILER_BYTES: usize = 8;
/// These bytes lie where one file ends and another starts.
const FILE_JOINT: &[u8] = b"PAR1PAR1";

pub struct ParquetReader;

impl FormatReader for ParquetReader {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        match context.source.location() {
            Ok(bytes) => read(bytes.clone(), context, emit),
            Err(path) => read(File::open(path)?, context, emit),
        }
    }
}

fn read(file: impl ChunkReader + 'static, context: &Context, emit: &mut Emit) -> Result<()> {
    let file = ReservingFile::new(file);
    let metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).map_err(damaged(Format::Parquet))?;
    memory::check();
    refuse_joined_files(&file, metadata.metadata(), context)?;
    let batch_rows = batch_rows(metadata.metadata(), context)?;
    file.find_lists(column_chunks(metadata.metadata()));
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), retyped(metadata)?);
    for batch in builder.with_batch_size(batch_rows).build().map_err(damaged(Format::Parquet))? {
        file.end_batch();
        if !emit_batch(batch.map_err(damaged(Format::Parquet))?, context.limits, emit)? {
            break;
        }
    }
    Ok(())
}

fn column_chunks(metadata: &ParquetMetaData) -> impl Iterator<Item = &ColumnChunkMetaData> {
    metadata.row_groups().iter().flat_map(RowGroupMetaData::columns)
}

/// Checks the file against the limits, and returns the number of rows in a batch.
fn batch_rows(metadata: &ParquetMetaData, context: &Context) -> Result<usize> {
    let columns = metadata.file_metadata().schema_descr().num_columns();
    within!(context.limits, max_columns, columns, "columns");
    let mut expansion = context.source.expansion_limit(context.limits)?;
    for chunk in column_chunks(metadata) {
        // Runs and dictionaries take far less room in the file than their values do.
        expansion.add((chunk.uncompressed_size() as u64).max(chunk.num_values() as u64))?;
    }
    let rows = metadata.file_metadata().num_rows().max(1) as u64;
    let row_bytes = (expansion.used() / rows) as usize + CELL_BYTES * columns;
    let usual = BATCH_FACTOR * chunk_bytes(columns / BATCH_FACTOR) / row_bytes.max(1);
    // In this one encoding each string is copied out, and may repeat all of its page.
    let is_prefixed = |chunk: &&ColumnChunkMetaData| chunk.encodings().any(|own| own == Encoding::DELTA_BYTE_ARRAY);
    let longest = column_chunks(metadata).filter(is_prefixed).map(|chunk| chunk.uncompressed_size() as u64).max();
    let most = memory::share(PREFIXED_DIVISOR) / longest.unwrap_or(0).clamp(1, PAGE_BYTES);
    Ok(usual.min(most as usize).clamp(1, MAX_BATCH_ROWS))
}

/// The last file's footer counts from that file's start, so earlier files show as bytes that it does not cover.
/// The joint then lies within that many bytes of the start.
fn refuse_joined_files(file: &impl ChunkReader, metadata: &ParquetMetaData, context: &Context) -> Result<()> {
    let trailer_start = file.len().saturating_sub(TRAILER_BYTES as u64);
    let trailer = file.get_bytes(trailer_start, TRAILER_BYTES).map_err(damaged(Format::Parquet))?;
    let footer_bytes = trailer.first_chunk().copied().map_or(0, u32::from_le_bytes);
    let covered = column_chunks(metadata).map(end_of).max().unwrap_or(0);
    let uncovered = trailer_start.saturating_sub(footer_bytes.into()).saturating_sub(covered as u64);
    ensure!(
        !context.source.prefix_contains(uncovered + FILE_JOINT.len() as u64, FILE_JOINT)?,
        InvalidFile,
        "the file is several Parquet files joined end to end, which Parquet does not allow; write their rows as one file"
    );
    Ok(())
}

/// The offset at which a column chunk's pages end, or its page index if it has one.
fn end_of(chunk: &ColumnChunkMetaData) -> i64 {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    let index_end =
        chunk.offset_index_offset().unwrap_or(0).saturating_add(chunk.offset_index_length().unwrap_or(0).into());
    start.saturating_add(chunk.compressed_size()).max(index_end)
}

/// Has the columns decoded as other types where their own would be wrong or too large.
fn retyped(metadata: ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    let mut leaves = metadata.parquet_schema().columns().iter().map(|column| column.physical_type());
    let fields: Vec<FieldRef> = metadata.schema().fields().iter().map(|field| retype(field, &mut leaves)).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options).map_err(damaged(Format::Parquet))
}

/// `leaves` gives the physical type of each of the file's columns, in the order in which the fields nest them.
fn retype(field: &FieldRef, leaves: &mut impl Iterator<Item = PhysicalType>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| retype(field, leaves)).collect()),
        DataType::List(item) => DataType::List(retype(item, leaves)),
        DataType::LargeList(item) => DataType::LargeList(retype(item, leaves)),
        // A null list of a fixed size would be filled in.
        DataType::FixedSizeList(item, _) => DataType::List(retype(item, leaves)),
        DataType::Map(entries, is_sorted) => DataType::Map(retype(entries, leaves), *is_sorted),
        leaf => match leaves.next() {
            // Views let many rows share one string of a dictionary.
            Some(PhysicalType::BYTE_ARRAY) if matches!(leaf, DataType::Utf8 | DataType::LargeUtf8) => {
                DataType::Utf8View
            }
            Some(PhysicalType::BYTE_ARRAY) if matches!(leaf, DataType::Binary | DataType::LargeBinary) => {
                DataType::BinaryView
            }
            // Spark's and Hive's timestamps would be read as nanoseconds, which wrap around after the year 2262.
            Some(PhysicalType::INT96) => DataType::Timestamp(TimeUnit::Microsecond, None),
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
