//! Keeps large buffers in temporary files, where they are mapped, so that the system can page them in and out.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_buffer::Buffer;
use bytes::Bytes;
use rayon::prelude::*;

use crate::error::Result;
use crate::memory;

/// Each buffer starts on a cache line.
const ALIGNMENT: usize = 64;
/// Less than this is not worth a file, unless everything is to go to disk.
const MIN_SPILLED_BYTES: usize = 1 << 20;

/// Where large buffers go. By default they stay in memory.
#[derive(Clone, Default)]
pub struct Spill {
    folder: Option<Arc<Path>>,
    is_forced: bool,
    usage: Arc<SpillUsage>,
}

/// The bytes of the buffers that are still in use.
#[derive(Default)]
pub struct SpillUsage {
    in_memory: AtomicU64,
    on_disk: AtomicU64,
    written: AtomicU64,
}

impl SpillUsage {
    pub fn in_memory(&self) -> u64 {
        self.in_memory.load(Relaxed)
    }

    pub fn on_disk(&self) -> u64 {
        self.on_disk.load(Relaxed)
    }

    /// All that has gone to disk, whether or not it is still in use.
    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    fn count(&self, is_on_disk: bool) -> &AtomicU64 {
        if is_on_disk { &self.on_disk } else { &self.in_memory }
    }
}

/// A buffer that is counted until its last slice is dropped.
struct Counted {
    buffer: Buffer,
    usage: Arc<SpillUsage>,
    is_on_disk: bool,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.usage.count(self.is_on_disk).fetch_sub(self.buffer.len() as u64, Relaxed);
    }
}

/// A chunk's buffers, or where in the file they lie.
enum Placed<const BUFFERS: usize> {
    Memory([Buffer; BUFFERS]),
    Disk([(usize, usize); BUFFERS]),
}

impl Spill {
    /// Sends every buffer to disk.
    pub fn to_folder(folder: Arc<Path>) -> Self {
        Self { is_forced: true, ..Self::when_short(folder) }
    }

    /// Sends to disk the buffers that there is no memory to spare for.
    pub fn when_short(folder: Arc<Path>) -> Self {
        Self { folder: Some(folder), ..Self::default() }
    }

    pub fn usage(&self) -> Arc<SpillUsage> {
        self.usage.clone()
    }

    /// Whether so many more bytes would stay in memory.
    pub fn keeps(&self, bytes: usize) -> bool {
        self.folder.is_none() || (!self.is_forced && memory::can_spare(bytes))
    }

    /// A new file with no name.
    pub fn file(&self) -> Result<File> {
        Ok(self.folder.as_ref().map_or_else(tempfile::tempfile, tempfile::tempfile_in)?)
    }

    /// Gathers the buffers of some chunks, in order. Once the rest would not fit in memory at the size of one, they share
    /// a file, which goes when the last of them does.
    pub fn collect<const BUFFERS: usize>(
        &self,
        chunks: impl IndexedParallelIterator<Item = Result<[Buffer; BUFFERS]>>,
    ) -> Result<Vec<[Buffer; BUFFERS]>> {
        let chunks_left = AtomicUsize::new(chunks.len());
        // Asking how much memory there is takes a system call, so it is done only as often as there is much more.
        let unasked_bytes = AtomicUsize::new(MIN_SPILLED_BYTES);
        let is_spilling = AtomicBool::new(self.is_forced);
        let file = Mutex::new(None);
        let place = |chunk: Result<[Buffer; BUFFERS]>| {
            let buffers = chunk?;
            memory::check();
            let bytes: usize = buffers.iter().map(Buffer::len).sum();
            let rest = bytes * chunks_left.fetch_sub(1, Relaxed);
            if rest >= MIN_SPILLED_BYTES && unasked_bytes.fetch_add(bytes, Relaxed) + bytes >= MIN_SPILLED_BYTES {
                unasked_bytes.store(0, Relaxed);
                is_spilling.fetch_or(!self.keeps(rest), Relaxed);
            }
            if !is_spilling.load(Relaxed) {
                return Ok(Placed::Memory(buffers.map(|buffer| self.counted(buffer, false))));
            }
            let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
            let (file, length) = match &mut *file {
                Some(open) => open,
                none => none.insert((self.file()?, 0)),
            };
            append(file, length, &buffers).map(Placed::Disk)
        };
        let placed: Vec<Placed<BUFFERS>> = chunks.map(place).collect::<Result<_>>()?;
        let file = file.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mapped = file.map(|(file, _)| map(&file)).transpose()?.map(|bytes| self.counted(bytes.into(), true));
        let mapped = mapped.unwrap_or_default();
        self.usage.written.fetch_add(mapped.len() as u64, Relaxed);
        let buffers = |placed| match placed {
            Placed::Memory(buffers) => buffers,
            Placed::Disk(spans) => spans.map(|(start, length)| mapped.slice_with_length(start, length)),
        };
        Ok(placed.into_iter().map(buffers).collect())
    }

    /// Keeps one buffer.
    pub fn keep(&self, buffer: Buffer) -> Result<Buffer> {
        self.keep_all([buffer]).map(|[kept]| kept)
    }

    pub fn keep_all<const BUFFERS: usize>(&self, buffers: [Buffer; BUFFERS]) -> Result<[Buffer; BUFFERS]> {
        Ok(self.collect(rayon::iter::once(Ok(buffers)))?.remove(0))
    }

    /// Counts a buffer that there was room for, but that could have gone to disk.
    pub fn in_memory(&self, buffer: Buffer) -> Buffer {
        self.counted(buffer, false)
    }

    fn counted(&self, buffer: Buffer, is_on_disk: bool) -> Buffer {
        self.usage.count(is_on_disk).fetch_add(buffer.len() as u64, Relaxed);
        Bytes::from_owner(Counted { buffer, usage: self.usage.clone(), is_on_disk }).into()
    }
}

/// Returns the start and the length of each buffer in a file that has `length` bytes so far.
fn append<const BUFFERS: usize>(
    file: &mut File,
    length: &mut usize,
    buffers: &[Buffer; BUFFERS],
) -> Result<[(usize, usize); BUFFERS]> {
    let mut spans = [(0, 0); BUFFERS];
    for (span, buffer) in spans.iter_mut().zip(buffers) {
        let padded = buffer.len().next_multiple_of(ALIGNMENT);
        file.write_all(buffer)?;
        file.write_all(&[0; ALIGNMENT][..padded - buffer.len()])?;
        *span = (*length, buffer.len());
        *length += padded;
    }
    Ok(spans)
}

/// Maps a file that linclass itself wrote, and will not write again. It is private to the crate, so that a user's file,
/// which may change at any time, cannot get here.
pub(crate) fn map(file: &File) -> Result<Bytes> {
    #[allow(unsafe_code)]
    // SAFETY: spooled, spilled and stored files are written once, before they are mapped, and only ever unlinked afterwards.
    let map: io::Result<_> = unsafe { memmap2::Mmap::map(file) };
    Ok(Bytes::from_owner(map?))
}

pub(crate) fn map_file(path: &Path) -> Result<Bytes> {
    map(&File::open(path)?)
}
