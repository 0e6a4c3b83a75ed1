//! A record is its tag, its length in bytes, and then its fields, padded to a multiple of 64 bytes.
//!
//! A field is a little-endian `u64`, or a buffer: its length as such a number, and its bytes padded to a multiple of
//! eight. A buffer of 1 KiB or more starts on a multiple of 64. Strings are a buffer of `i32` offsets and one of UTF-8.

use arrow_array::StringArray;
use arrow_buffer::{ArrowNativeType, Buffer, OffsetBuffer, ScalarBuffer};

use super::damaged;
use crate::error::Result;
use crate::memory;

const WORD_BYTES: usize = size_of::<u64>();
const CACHE_LINE_BYTES: usize = 64;
const LARGE_BUFFER_BYTES: usize = 1024;

fn alignment(buffer_bytes: usize) -> usize {
    if buffer_bytes >= LARGE_BUFFER_BYTES { CACHE_LINE_BYTES } else { WORD_BYTES }
}

pub struct Record {
    bytes: Vec<u8>,
}

impl Record {
    pub(super) fn new(tag: u64) -> Self {
        Self { bytes: [tag.to_le_bytes(), [0; WORD_BYTES]].concat() }
    }

    pub(super) fn number(&mut self, number: u64) {
        self.bytes.extend_from_slice(&number.to_le_bytes());
    }

    pub(super) fn buffer(&mut self, bytes: &[u8]) {
        memory::grow(&mut self.bytes, bytes.len() + 3 * CACHE_LINE_BYTES);
        self.number(bytes.len() as u64);
        self.pad(alignment(bytes.len()));
        self.bytes.extend_from_slice(bytes);
        self.pad(WORD_BYTES);
    }

    pub(super) fn strings(&mut self, strings: &StringArray) {
        self.buffer(strings.offsets().inner().inner());
        self.buffer(strings.values());
    }

    fn pad(&mut self, multiple: usize) {
        self.bytes.resize(self.bytes.len().next_multiple_of(multiple), 0);
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.pad(CACHE_LINE_BYTES);
        let length = self.bytes.len() as u64;
        self.bytes[WORD_BYTES..2 * WORD_BYTES].copy_from_slice(&length.to_le_bytes());
        self.bytes
    }
}

/// Reads the records of a file, or the fields of a record.
pub struct RecordReader {
    bytes: Buffer,
    offset: usize,
}

impl RecordReader {
    pub fn new(bytes: Buffer) -> Self {
        Self { bytes, offset: 0 }
    }

    fn take(&mut self, length: usize) -> Result<Buffer> {
        if length > self.bytes.len().saturating_sub(self.offset) {
            return Err(damaged("it is cut short"));
        }
        let taken = self.bytes.slice_with_length(self.offset, length);
        self.offset = (self.offset + length).next_multiple_of(WORD_BYTES).min(self.bytes.len());
        Ok(taken)
    }

    /// The next record's tag, and its fields.
    pub fn record(&mut self) -> Result<(u64, Self)> {
        let start = self.offset;
        let (tag, length) = (self.number()?, self.number()?);
        let offset = std::mem::replace(&mut self.offset, start) - start;
        Ok((tag, Self { bytes: self.take((length as usize).max(offset))?, offset }))
    }

    pub fn number(&mut self) -> Result<u64> {
        let bytes = self.bytes[self.offset..].first_chunk().ok_or_else(|| damaged("it is cut short"))?;
        self.offset += WORD_BYTES;
        Ok(u64::from_le_bytes(*bytes))
    }

    pub fn buffer(&mut self) -> Result<Buffer> {
        let length = self.number()? as usize;
        self.offset = self.offset.next_multiple_of(alignment(length)).min(self.bytes.len());
        self.take(length)
    }

    pub fn values<T: ArrowNativeType>(&mut self) -> Result<ScalarBuffer<T>> {
        self.buffer().map(ScalarBuffer::from)
    }

    pub fn strings(&mut self) -> Result<StringArray> {
        StringArray::try_new(OffsetBuffer::new(self.values()?), self.buffer()?, None).map_err(damaged)
    }
}
