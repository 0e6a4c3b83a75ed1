//! The memory that reading a file takes, which is claimed as soon as it is known and before it is used.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::batch_bytes;
use crate::error::Result;
use crate::memory::{MemoryBudget, Reservation, chunks_in_flight};

/// How many times its bytes in the file a piece takes, on its way from text to stored arrays.
const PIECE: u64 = 6;
const COLUMN: u64 = 4000;

pub(super) struct Footprint {
    unpacked: AtomicU64,
    held: Reservation,
    flowing: Reservation,
}

impl Footprint {
    pub fn new(budget: &MemoryBudget, file_bytes: u64) -> Self {
        Self { unpacked: file_bytes.into(), held: budget.reservation(), flowing: budget.reservation() }
    }

    /// For a format that unpacks to so many bytes, and whose decoder keeps `held` bytes in memory.
    pub fn decodes(&self, unpacked: u64, held: u64) -> Result<()> {
        self.unpacked.fetch_max(unpacked, Relaxed);
        self.held.grow_to(held)
    }

    /// For the pieces of a table that is this wide.
    pub fn has_columns(&self, columns: usize) -> Result<()> {
        let in_flight = self.unpacked.load(Relaxed).min(chunks_in_flight() * batch_bytes(columns) as u64);
        self.flowing.grow_to(PIECE * in_flight + COLUMN * columns as u64)
    }
}
