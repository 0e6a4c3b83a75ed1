//! Holds whole requests and replies: in memory while they are small, and otherwise in temporary files.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use tempfile::{NamedTempFile, SpooledData, SpooledTempFile};

use super::admission::{MAX_IN_MEMORY_BYTES, Permit};
use super::lifecycle::blocking;
use crate::error::{Code, Result};
use crate::formats::Source;
use crate::memory::MemoryBudget;

/// A body in memory may take this many times its size, as its buffer grows and as it is answered.
const MEMORY_PER_BODY_BYTE: u64 = 3;
const WRITE_BUFFER_BYTES: usize = 1 << 15;

/// A reply that has been written in full.
pub enum Output {
    Memory(Vec<u8>),
    File { file: File, length: u64 },
}

pub(super) type OutputWriter = BufWriter<SpooledTempFile>;

#[derive(Clone)]
pub struct Spool {
    folder: Arc<Path>,
}

impl Spool {
    pub(super) fn new(folder: Arc<Path>) -> Self {
        Self { folder }
    }

    /// Takes in a whole file, within the limits and the permit's memory. The request's other files count
    /// towards both, and have had `earlier_bytes`.
    pub async fn receive(
        &self,
        chunks: impl Stream<Item = Result<Bytes>>,
        earlier_bytes: u64,
        permit: &Arc<Permit>,
    ) -> Result<Source> {
        let mut chunks = pin!(chunks);
        let budget = permit.budget();
        let mut buffer = ChunkBuffer::default();
        let mut file = None;
        let mut total = earlier_bytes;
        while let Some(chunk) = chunks.try_next().await? {
            let room_in_memory = MAX_IN_MEMORY_BYTES.saturating_sub(total);
            budget.reserve(MEMORY_PER_BODY_BYTE * room_in_memory.min(chunk.len() as u64))?;
            total += chunk.len() as u64;
            permit.admit_file(total)?;
            let chunk_bytes = chunk.len();
            buffer.push(chunk);
            if buffer.len() as u64 > MAX_IN_MEMORY_BYTES {
                file = Some(self.append(file, buffer.take()).await?);
                buffer.joined.reserve(MAX_IN_MEMORY_BYTES as usize + chunk_bytes);
            }
        }
        let mut source = match total > MAX_IN_MEMORY_BYTES {
            true => Source::temporary(self.append(file, buffer.take()).await?.into_temp_path(), self.folder.clone()),
            false => Source::memory(buffer.take(), self.folder.clone()),
        };
        source.budget = budget;
        Ok(source)
    }

    /// Makes the file if there is none yet.
    async fn append(&self, file: Option<NamedTempFile>, bytes: Bytes) -> Result<NamedTempFile> {
        let folder = self.folder.clone();
        blocking(move || {
            let mut file = file.map_or_else(|| NamedTempFile::new_in(folder), Ok)?;
            file.write_all(&bytes)?;
            Ok(file)
        })
        .await
    }

    /// Writes a whole reply off the async threads before any of it is sent. So a failure is always a proper error,
    /// a transfer that breaks off falls short of its known length, and a slow reader holds no thread.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut OutputWriter) -> Result<T> + Send + 'static,
    ) -> Result<(Output, T)> {
        let spooled = tempfile::spooled_tempfile_in(MAX_IN_MEMORY_BYTES as usize, &self.folder);
        blocking(move || {
            let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, spooled);
            let result = write(&mut writer)?;
            writer.flush()?;
            let mut spooled = writer.into_parts().0;
            let length = spooled.stream_position()?;
            spooled.rewind()?;
            let output = match spooled.into_inner() {
                SpooledData::InMemory(bytes) => Output::Memory(bytes.into_inner()),
                SpooledData::OnDisk(file) => Output::File { file, length },
            };
            Ok((output, result))
        })
        .await
    }
}

/// Takes in a body that never goes to disk. `check_length` may refuse it as it grows.
/// `declared_length` is 0 if the client did not give one.
pub async fn collect_in_memory(
    chunks: impl Stream<Item = Result<Bytes>>,
    declared_length: usize,
    budget: &MemoryBudget,
    check_length: impl Fn(u64) -> Result<()>,
) -> Result<Bytes> {
    let mut chunks = pin!(chunks);
    let mut buffer = ChunkBuffer::default();
    while let Some(chunk) = chunks.try_next().await? {
        check_length((buffer.len() + chunk.len()) as u64)?;
        budget.reserve(MEMORY_PER_BODY_BYTE * chunk.len() as u64)?;
        buffer.make_room(chunk.len(), declared_length)?;
        buffer.push(chunk);
    }
    Ok(buffer.take())
}

/// Joins chunks. Most bodies come as one chunk, which is never copied.
#[derive(Default)]
struct ChunkBuffer {
    only: Bytes,
    joined: Vec<u8>,
}

impl ChunkBuffer {
    fn len(&self) -> usize {
        self.only.len() + self.joined.len()
    }

    /// Doubling all the way would leave freed buffers as large as the body itself, which the allocator may keep.
    /// So a client is believed about its length once it has sent a fair share of it.
    fn make_room(&mut self, more: usize, declared_length: usize) -> Result<()> {
        const BELIEVED_FACTOR: usize = 16;
        if self.len() == 0 {
            return Ok(());
        }
        let needed = self.len() + more;
        let capacity = if BELIEVED_FACTOR * needed >= declared_length { needed.max(declared_length) } else { needed };
        let no_room = |_| Code::LimitExceeded.because("there is not enough memory for this body; send less at a time");
        self.joined.try_reserve(capacity - self.joined.len()).map_err(no_room)
    }

    fn push(&mut self, chunk: Bytes) {
        if self.len() == 0 {
            self.only = chunk;
        } else {
            self.joined.extend_from_slice(&std::mem::take(&mut self.only));
            self.joined.extend_from_slice(&chunk);
        }
    }

    fn take(&mut self) -> Bytes {
        let Self { only, joined } = std::mem::take(self);
        if joined.is_empty() { only } else { joined.into() }
    }
}
