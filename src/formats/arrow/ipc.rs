//! Arrow IPC, as a stream or a file.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::Block;
use arrow_ipc::reader::{FileDecoder, StreamDecoder, read_footer_length};
use arrow_schema::SchemaRef;

use super::batch::emit_batch;
use crate::error::{Code, Error, Result, ensure, listed};
use crate::formats::context::Context;
use crate::formats::options::{Format, damaged};
use crate::formats::pipeline::{Emit, FormatReader};
use crate::formats::source::ExpansionLimit;
use crate::memory;

/// A file starts and ends with these bytes, and a stream does not.
const FILE_MAGIC: &[u8] = b"ARROW1";
/// These bytes lie where one file ends and another starts.
const FILE_JOINT: &[u8] = b"ARROW1ARROW1";
/// A file ends with its footer's length and the magic bytes.
const TRAILER_BYTES: usize = size_of::<u32>() + FILE_MAGIC.len();
/// A message starts with this marker, except in the oldest streams.
const CONTINUATION: [u8; 4] = [0xff; 4];

pub struct IpcReader {
    bytes: Buffer,
}

impl FormatReader for IpcReader {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        let mut expansion = context.source.expansion_limit(context.limits)?;
        if self.bytes.starts_with(FILE_MAGIC) {
            self.read_file(context, &mut expansion, emit)
        } else {
            self.read_streams(context, &mut expansion, emit)
        }
    }
}

fn cut_short() -> Error {
    damaged(Format::Arrow)("it is damaged or cut short")
}

impl IpcReader {
    pub fn new(context: &Context) -> Result<Self> {
        Ok(Self { bytes: context.source.bytes()?.into() })
    }

    /// Reads one stream, or several that were joined end to end.
    fn read_streams(&self, context: &Context, expansion: &mut ExpansionLimit, emit: &mut Emit) -> Result<()> {
        let mut decoder = StreamDecoder::new();
        let mut first_schema = None;
        let mut offset = 0;
        while offset < self.bytes.len() {
            if decoder.is_finished() {
                decoder = StreamDecoder::new();
            }
            let mut message = self.message_at(offset, expansion)?;
            offset += message.len();
            while !message.is_empty() {
                let Some(batch) = decoder.decode(&mut message).map_err(damaged(Format::Arrow))? else { continue };
                let schema = first_schema.get_or_insert_with(|| batch.schema());
                if !emit_batch(in_order_of(schema, batch)?, context.limits, emit)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn read_file(&self, context: &Context, expansion: &mut ExpansionLimit, emit: &mut Emit) -> Result<()> {
        let (body, trailer) = self.bytes.split_last_chunk::<TRAILER_BYTES>().ok_or_else(cut_short)?;
        let footer_bytes = read_footer_length(*trailer).map_err(damaged(Format::Arrow))?;
        let footer_start = body.len().checked_sub(footer_bytes).ok_or_else(cut_short)?;
        let footer = arrow_ipc::root_as_footer(&body[footer_start..]).map_err(damaged(Format::Arrow))?;

        // The last file's footer counts from that file's start, so earlier files show as bytes that it does not cover.
        let block_end = |block: &Block| {
            block.offset().saturating_add(block.metaDataLength().into()).saturating_add(block.bodyLength())
        };
        let covered = footer.recordBatches().iter().flatten().map(block_end).max().unwrap_or(0);
        let uncovered = (footer_start as u64).saturating_sub(covered as u64);
        ensure!(
            !context.source.prefix_contains(uncovered + FILE_JOINT.len() as u64, FILE_JOINT)?,
            InvalidFile,
            "the file is several Arrow files joined end to end; write their rows as one file, or join Arrow streams"
        );

        let schema = footer.schema().ok_or_else(cut_short)?;
        let schema = arrow_ipc::convert::try_fb_to_schema(schema).map_err(damaged(Format::Arrow))?;
        let mut decoder = FileDecoder::new(Arc::new(schema), footer.version());
        for block in footer.dictionaries().iter().flatten() {
            let message = self.message_at(block.offset() as usize, expansion)?;
            decoder.read_dictionary(block, &message).map_err(damaged(Format::Arrow))?;
        }
        for block in footer.recordBatches().iter().flatten() {
            let message = self.message_at(block.offset() as usize, expansion)?;
            if let Some(batch) = decoder.read_record_batch(block, &message).map_err(damaged(Format::Arrow))?
                && !emit_batch(batch, context.limits, emit)?
            {
                break;
            }
        }
        Ok(())
    }

    /// The message at `offset`. Its size is checked first, since the decoder allocates whatever it claims.
    fn message_at(&self, offset: usize, expansion: &mut ExpansionLimit) -> Result<Buffer> {
        let size = self.bytes.get(offset..).and_then(measure_message).ok_or_else(cut_short)?;
        expansion.add(size.decompressed.max(size.cells))?;
        memory::reserve(size.decompressed as usize);
        Ok(self.bytes.slice_with_length(offset, size.stored))
    }
}

/// Puts the columns of a later stream's batch in the order of the first stream.
fn in_order_of(schema: &SchemaRef, batch: RecordBatch) -> Result<RecordBatch> {
    let names = |schema: &SchemaRef| schema.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>();
    if schema == batch.schema_ref() {
        return Ok(batch);
    }
    let first_names = names(schema);
    let later_names = names(batch.schema_ref());
    let mismatch = || {
        Code::InvalidFile.because(format!(
            "the file is Arrow streams joined end to end, whose columns differ in name or type: {} and then {}",
            listed(&first_names),
            listed(&later_names)
        ))
    };
    let mut indices: hashbrown::HashMap<&String, usize> = later_names.iter().zip(0..).collect();
    let order: Vec<usize> =
        first_names.iter().map(|name| indices.remove(name)).collect::<Option<_>>().ok_or_else(mismatch)?;
    // Scalars of any type become cells alike, but a struct's fields become columns of their own.
    let has_same_shape = schema.fields().iter().zip(&order).all(|(field, &index)| {
        let later = batch.column(index).data_type();
        later == field.data_type() || !(later.is_nested() || field.data_type().is_nested())
    });
    if order.len() < later_names.len() || !has_same_shape {
        return Err(mismatch());
    }
    batch.project(&order).map_err(damaged(Format::Arrow))
}

struct MessageSize {
    /// The bytes that the message takes in the file.
    stored: usize,
    /// The bytes that it claims to decompress to.
    decompressed: u64,
    cells: u64,
}

/// Measures the message that `bytes` start with, unless it is damaged.
fn measure_message(bytes: &[u8]) -> Option<MessageSize> {
    let (length, rest) = bytes.strip_prefix(&CONTINUATION).unwrap_or(bytes).split_first_chunk()?;
    let (header, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let mut size = MessageSize { stored: bytes.len() - rest.len(), decompressed: 0, cells: 0 };
    // An empty header ends a stream.
    if header.is_empty() {
        return Some(size);
    }
    let message = arrow_ipc::root_as_message(header).ok()?;
    let body = rest.get(..usize::try_from(message.bodyLength()).ok()?)?;
    size.stored += body.len();
    if let Some(batch) = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data()) {
        // A compressed buffer starts with the length that it decompresses to.
        for buffer in batch.buffers()?.iter().filter(|buffer| batch.compression().is_some() && buffer.length() > 0) {
            let claimed = i64::from_le_bytes(*body.get(buffer.offset() as usize..)?.first_chunk()?);
            size.decompressed = size.decompressed.saturating_add(claimed.max(0) as u64);
        }
        size.cells =
            batch.nodes()?.iter().map(|node| node.length() as u64).fold(batch.length() as u64, u64::saturating_add);
    }
    Some(size)
}
