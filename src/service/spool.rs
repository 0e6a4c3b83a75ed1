//! Holds whole requests and replies: in memory while they are small, and otherwise in temporary files.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use serde::Serialize;
use tempfile::NamedTempFile;

use super::admission::{MAX_IN_MEMORY_BYTES, Permit};
use super::lifecycle::blocking;
use crate::error::Result;
use crate::formats::Source;
use crate::memory::{self, ReservingWriter};

const WRITE_BUFFER_BYTES: usize = 1 << 15;

/// A reply that has been written in full.
pub enum Output {
    Memory(Vec<u8>),
    File { file: File, length: u64 },
}

pub type OutputWriter = BufWriter<Spooled>;

#[derive(Clone)]
pub struct Spool {
    folder: Arc<Path>,
}

impl Spool {
    pub(super) fn new(folder: Arc<Path>) -> Self {
        Self { folder }
    }

    /// Takes in a whole file, within the limits. The request's other files count towards them, and have had `earlier_bytes`.
    pub async fn receive(
        &self,
        chunks: impl Stream<Item = Result<Bytes>>,
        earlier_bytes: u64,
        permit: &Permit,
    ) -> Result<Source> {
        let mut chunks = pin!(chunks);
        let mut buffer = ChunkBuffer::default();
        let mut file = None;
        let mut total = earlier_bytes;
        while let Some(chunk) = chunks.try_next().await? {
            total += chunk.len() as u64;
            permit.admit_file(total)?;
            let chunk_bytes = chunk.len();
            buffer.push(chunk);
            if buffer.len() as u64 > MAX_IN_MEMORY_BYTES {
                file = Some(self.append(file, buffer.take()).await?);
                memory::grow(&mut buffer.joined, MAX_IN_MEMORY_BYTES as usize + chunk_bytes);
            }
        }
        Ok(match total > MAX_IN_MEMORY_BYTES {
            true => Source::temporary(self.append(file, buffer.take()).await?.into_temp_path(), self.folder.clone()),
            false => Source::memory(buffer.take(), self.folder.clone()),
        })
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
    pub async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut OutputWriter) -> Result<T> + Send + 'static,
    ) -> Result<(Output, T)> {
        let spooled =
            Spooled { folder: self.folder.clone(), memory: ReservingWriter::default(), file: None, length: 0 };
        blocking(move || {
            let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, spooled);
            let result = write(&mut writer)?;
            writer.flush()?;
            let Spooled { memory, file, length, .. } = writer.into_parts().0;
            let Some(mut file) = file else { return Ok((Output::Memory(memory.0), result)) };
            file.rewind()?;
            Ok((Output::File { file, length }, result))
        })
        .await
    }

    /// Writes what `make` returns as JSON.
    pub async fn write_json<T: Serialize>(&self, make: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Output> {
        let write = |out: &mut OutputWriter| Ok(serde_json::to_writer(out, &make()?).map_err(io::Error::from)?);
        Ok(self.write(write).await?.0)
    }
}

/// A reply that moves from memory to a file once it is large.
pub struct Spooled {
    folder: Arc<Path>,
    memory: ReservingWriter,
    file: Option<File>,
    length: u64,
}

impl Write for Spooled {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.length += bytes.len() as u64;
        if self.file.is_none() && self.length > MAX_IN_MEMORY_BYTES {
            self.file.insert(tempfile::tempfile_in(&self.folder)?).write_all(&std::mem::take(&mut self.memory).0)?;
        }
        match &mut self.file {
            Some(file) => file.write_all(bytes).map(|()| bytes.len()),
            None => self.memory.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Takes in a body that never goes to disk. `check_length` may refuse it as it grows.
/// `declared_length` is 0 if the client did not give one.
pub async fn collect_in_memory(
    chunks: impl Stream<Item = Result<Bytes>>,
    declared_length: usize,
    check_length: impl Fn(u64) -> Result<()>,
) -> Result<Bytes> {
    let mut chunks = pin!(chunks);
    let mut buffer = ChunkBuffer::default();
    while let Some(chunk) = chunks.try_next().await? {
        check_length((buffer.len() + chunk.len()) as u64)?;
        buffer.make_room(chunk.len(), declared_length);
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
    fn make_room(&mut self, more: usize, declared_length: usize) {
        const BELIEVED_FACTOR: usize = 16;
        if self.len() == 0 {
            return;
        }
        let needed = self.len() + more;
        let capacity = if BELIEVED_FACTOR * needed >= declared_length { needed.max(declared_length) } else { needed };
        let more = capacity - self.joined.len();
        memory::grow(&mut self.joined, more);
    }

    fn push(&mut self, chunk: Bytes) {
        if self.len() == 0 {
            self.only = chunk;
        } else {
            memory::grow(&mut self.joined, self.only.len() + chunk.len());
            self.joined.extend_from_slice(&std::mem::take(&mut self.only));
            self.joined.extend_from_slice(&chunk);
        }
    }

    fn take(&mut self) -> Bytes {
        let Self { only, joined } = std::mem::take(self);
        if joined.is_empty() { only } else { joined.into() }
    }
}
