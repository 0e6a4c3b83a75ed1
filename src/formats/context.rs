//! What every format's reader is given: the file, the options and limits, and the memory that it may take.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs::Encoding;

use super::chunk::chunk_bytes;
use super::options::ReadOptions;
use super::source::Source;
use crate::error::Result;
use crate::limits::Limits;
use crate::memory::{Reservation, chunks_in_flight};

/// A chunk takes this many times its bytes in the file, on its way from text to stored arrays.
const CHUNK_COPIES: u64 = 6;
/// Each column takes about this much for its name, its survey and its builders.
const COLUMN_BYTES: u64 = 4000;

pub struct Context<'a> {
    pub(super) source: Source,
    pub options: &'a ReadOptions,
    pub limits: &'a Limits,
    /// When reading for a model, these are the names that it looks for. They settle which row is the header.
    pub(super) expected_names: Option<&'a [String]>,
    /// It is known once the options or a byte that is not ASCII have settled it.
    pub(super) encoding: OnceLock<&'static Encoding>,
    decoded_bytes: AtomicU64,
    decoder_memory: Reservation,
    chunk_memory: Reservation,
}

impl<'a> Context<'a> {
    pub(super) fn new(
        source: Source,
        options: &'a ReadOptions,
        limits: &'a Limits,
        expected_names: Option<&'a [String]>,
    ) -> Result<Self> {
        let context = Self {
            options,
            limits,
            expected_names,
            encoding: options.encoding()?.map_or_else(OnceLock::new, OnceLock::from),
            decoded_bytes: source.size()?.into(),
            decoder_memory: source.budget.reservation(),
            chunk_memory: source.budget.reservation(),
            source,
        };
        context.reserve_chunks(0)?;
        Ok(context)
    }

    /// A file that is being scored is owed an answer for every row, even an empty one.
    pub(super) fn is_scoring(&self) -> bool {
        self.expected_names.is_some()
    }

    /// Notes that the file decodes to `decoded_bytes`, and reserves the `held_bytes` that its decoder keeps in memory.
    pub(super) fn reserve_decoder(&self, decoded_bytes: u64, held_bytes: u64) -> Result<()> {
        self.decoded_bytes.fetch_max(decoded_bytes, Relaxed);
        self.decoder_memory.grow_to(held_bytes)
    }

    /// Reserves memory for the chunks of a table that is this wide.
    pub(super) fn reserve_chunks(&self, columns: usize) -> Result<()> {
        let in_flight = self.decoded_bytes.load(Relaxed).min(chunks_in_flight() * chunk_bytes(columns) as u64);
        self.chunk_memory.grow_to(CHUNK_COPIES * in_flight + COLUMN_BYTES * columns as u64)
    }
}
