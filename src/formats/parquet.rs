//! Parquet, read a few pages at a time.

use std::fs::File;

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::ChunkReader;

use super::arrow::emit_batch;
use super::pipeline::Emit;
use super::{Context, Format, FormatReader, batch_bytes, damaged};
use crate::error::{Result, ensure};
use crate::limits::within;

/// What each column's decoder holds: its own state, and at most this much of its pages and dictionary.
const DECODER: u64 = 64 << 10;
const PAGES: u64 = 3 << 20;

pub struct Parquet;

impl FormatReader for Parquet {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        match context.source.location() {
            Ok(bytes) => read(bytes.clone(), context, emit),
            Err(path) => read(File::open(path)?, context, emit),
        }
    }
}

fn read(file: impl ChunkReader + 'static, context: &Context, emit: &mut Emit) -> Result<()> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(damaged(Format::Parquet))?;
    let columns = builder.parquet_schema().num_columns();
    within!(context.limits, max_columns, columns, "columns");
    let chunks = builder.metadata().row_groups().iter().flat_map(|group| group.columns());
    // Runs and dictionaries take far less room in the file than their values do.
    let sizes = chunks.map(|chunk| (chunk.uncompressed_size() as u64).max(chunk.num_values() as u64));
    let (bytes, limit) = (sizes.fold(0, u64::saturating_add), context.limits.unpacked_bytes(context.source.len()?));
    ensure!(
        bytes <= limit,
        LimitExceeded,
        "the file decompresses to over {limit} bytes (--max-file-bytes, --max-expansion)"
    );
    let held = |group: &RowGroupMetaData| {
        group.columns().iter().map(|chunk| DECODER + PAGES.min(chunk.uncompressed_size() as u64)).sum::<u64>()
    };
    context.footprint.decodes(bytes, builder.metadata().row_groups().iter().map(held).max().unwrap_or(0))?;
    context.footprint.has_columns(columns)?;
    let row_bytes = (bytes / builder.metadata().file_metadata().num_rows().max(1) as u64) as usize + 8 * columns;
    let batch_rows = (2 * batch_bytes(columns / 2) / row_bytes.max(1)).clamp(1, 32_768);
    for batch in builder.with_batch_size(batch_rows).build().map_err(damaged(Format::Parquet))? {
        if !emit_batch(batch.map_err(damaged(Format::Parquet))?, context.limits, emit)? {
            break;
        }
    }
    Ok(())
}
