//! Keeps large buffers in temporary files, where they are mapped, so that the system can page them in and out.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_buffer::Buffer;
use bytes::Bytes;
use rayon::prelude::*;

use crate::error::Result;

/// Each buffer starts on a cache line.
const ALIGNMENT: usize = 64;

/// Where large buffers go. By default they stay in memory.
#[derive(Clone, Default)]
pub struct Spill {
    folder: Option<Arc<Path>>,
}

impl Spill {
    pub fn to_folder(folder: Arc<Path>) -> Self {
        Self { folder: Some(folder) }
    }

    pub fn is_on_disk(&self) -> bool {
        self.folder.is_some()
    }

    /// A new file with no name, if buffers go to disk.
    pub fn file(&self) -> Result<Option<File>> {
        Ok(self.folder.as_ref().map(tempfile::tempfile_in).transpose()?)
    }

    /// Gathers the buffers of some chunks, in order. On disk they share one file, which goes when the last of them does.
    pub fn collect<const BUFFERS: usize>(
        &self,
        chunks: impl ParallelIterator<Item = Result<[Buffer; BUFFERS]>>,
    ) -> Result<Vec<[Buffer; BUFFERS]>> {
        let Some(file) = self.file()? else { return chunks.collect() };
        let file_and_length = Mutex::new((file, 0));
        let write = |chunk: Result<[Buffer; BUFFERS]>| {
            let buffers = chunk?;
            let (file, length) = &mut *file_and_length.lock().unwrap_or_else(PoisonError::into_inner);
            let mut spans = [(0, 0); BUFFERS];
            for (span, buffer) in spans.iter_mut().zip(&buffers) {
                let padded = buffer.len().next_multiple_of(ALIGNMENT);
                file.write_all(buffer)?;
                file.write_all(&[0; ALIGNMENT][..padded - buffer.len()])?;
                *span = (*length, buffer.len());
                *length += padded;
            }
            Ok(spans)
        };
        let spans: Vec<[(usize, usize); BUFFERS]> = chunks.map(write).collect::<Result<_>>()?;
        let mapped = Buffer::from(map(&file_and_length.into_inner().unwrap_or_else(PoisonError::into_inner).0)?);
        Ok(spans
            .into_iter()
            .map(|spans| spans.map(|(start, length)| mapped.slice_with_length(start, length)))
            .collect())
    }

    /// Keeps one buffer.
    pub fn keep(&self, buffer: Buffer) -> Result<Buffer> {
        self.keep_all([buffer]).map(|[kept]| kept)
    }

    pub fn keep_all<const BUFFERS: usize>(&self, buffers: [Buffer; BUFFERS]) -> Result<[Buffer; BUFFERS]> {
        Ok(self.collect(rayon::iter::once(Ok(buffers)))?.remove(0))
    }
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
