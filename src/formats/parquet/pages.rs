//! Reserves memory for each page of a Parquet file before the decoder gets it, since the decoder allocates whatever the
//! page's header says.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use prost::encoding::decode_varint;

use crate::memory;

/// The numbers at the start of a page's header take no more than this.
const HEADER_BYTES: u64 = 32;
/// Thrift's compact encoding gives a field's type in the low bits of its first byte.
const TYPE_MASK: u8 = 0x0f;
const I32_TYPE: u8 = 5;
const STRUCT_TYPE: u8 = 12;
const DICTIONARY_PAGE: usize = 2;
/// No decoded value takes more than the view of a string does.
type DecodedValue = u128;

pub struct ReservingFile<R>(Arc<Shared<R>>);

struct Shared<R> {
    file: R,
    /// Where the columns of lists lie, in order. Only those can have more values in a batch than it has rows.
    lists: OnceLock<Vec<Range<u64>>>,
    list_values: AtomicUsize,
    /// What the page whose header was read last will be decoded to.
    page_bytes: AtomicUsize,
}

impl<R> Clone for ReservingFile<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R> ReservingFile<R> {
    pub fn new(file: R) -> Self {
        Self(Arc::new(Shared { file, lists: OnceLock::new(), list_values: 0.into(), page_bytes: 0.into() }))
    }

    pub fn find_lists<'a>(&self, chunks: impl Iterator<Item = &'a ColumnChunkMetaData>) {
        let lists =
            chunks.filter(|chunk| chunk.column_descr().max_rep_level() > 0).map(ColumnChunkMetaData::byte_range);
        let mut lists: Vec<Range<u64>> = lists.map(|(start, length)| start..start + length).collect();
        lists.sort_by_key(|range| range.start);
        self.0.lists.get_or_init(|| lists);
    }

    pub fn end_batch(&self) {
        self.0.list_values.store(0, Relaxed);
    }
}

impl<R: Length> Length for ReservingFile<R> {
    fn len(&self) -> u64 {
        self.0.file.len()
    }
}

impl<R: ChunkReader> ChunkReader for ReservingFile<R> {
    type T = R::T;

    /// Once the footer has been read, this is only ever asked for a page's header.
    fn get_read(&self, start: u64) -> Result<R::T> {
        let Shared { file, lists, list_values, page_bytes } = &*self.0;
        if let Some(lists) = lists.get()
            && let Some(header) =
                PageHeader::read(&file.get_bytes(start, HEADER_BYTES.min(file.len().saturating_sub(start)) as usize)?)
        {
            let is_list =
                lists.get(lists.partition_point(|list| list.end <= start)).is_some_and(|list| list.contains(&start));
            let values = match header.kind {
                DICTIONARY_PAGE => header.values,
                _ if is_list => list_values.fetch_add(header.values, Relaxed) + header.values,
                _ => 0,
            };
            page_bytes.store(header.bytes + size_of::<DecodedValue>() * values, Relaxed);
        }
        file.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        memory::reserve(length.saturating_add(self.0.page_bytes.swap(0, Relaxed)));
        self.0.file.get_bytes(start, length)
    }
}

struct PageHeader {
    kind: usize,
    /// Its size once it has been decompressed.
    bytes: usize,
    values: usize,
}

impl PageHeader {
    /// A header is some numbers, the first being its kind and its size, and then a struct that starts with its values.
    fn read(mut header: &[u8]) -> Option<Self> {
        let mut next_field = || match header.split_off_first()? & TYPE_MASK {
            I32_TYPE => Some(Some((decode_varint(&mut header).ok()? as u32 >> 1) as usize)),
            STRUCT_TYPE => Some(None),
            _ => None,
        };
        let (kind, bytes) = (next_field()??, next_field()??);
        while next_field()?.is_some() {}
        Some(Self { kind, bytes, values: next_field()?? })
    }
}
