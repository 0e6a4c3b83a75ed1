//! A file that is being written. It is removed unless it is persisted.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use bytes::Bytes;
use tempfile::NamedTempFile;

use crate::error::Result;
use crate::spill::map_file;

const BUFFER_BYTES: usize = 1 << 18;
/// The disk is asked to start writing whenever this much more has been handed to the system.
const WRITEBACK_BYTES: u64 = 4 << 20;

pub struct PendingFile {
    file: BufWriter<NamedTempFile>,
    checksum: crc32fast::Hasher,
    pub(super) bytes: u64,
    /// How many bytes the disk has been asked to write so far.
    written_back: u64,
}

impl Write for PendingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.checksum.update(&bytes[..count]);
        self.bytes += count as u64;
        self.start_writeback();
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl PendingFile {
    pub(super) fn new(scratch: &Path) -> Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_BYTES, NamedTempFile::new_in(scratch)?);
        Ok(Self { file, checksum: crc32fast::Hasher::new(), bytes: 0, written_back: 0 })
    }

    /// Lets the disk work while the rest is written, so that little is left for the final sync.
    fn start_writeback(&mut self) {
        let written = self.bytes - self.file.buffer().len() as u64;
        if written >= self.written_back + WRITEBACK_BYTES {
            // For pages that are still dirty, this advice starts their writing and keeps them.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(
                self.file.get_ref(),
                self.written_back,
                (written - self.written_back).try_into().ok(),
                rustix::fs::Advice::DontNeed,
            );
            self.written_back = written;
        }
    }

    /// Maps the file into memory. Nothing more may be written afterwards.
    pub fn map(&mut self) -> Result<Bytes> {
        self.flush()?;
        map_file(self.file.get_ref().path())
    }

    pub(super) fn checksum(&self) -> i64 {
        self.checksum.clone().finalize().into()
    }

    /// Returns once the file would survive a loss of power.
    pub(super) fn persist(self, path: &Path) -> Result<()> {
        let file = self.file.into_inner().map_err(io::IntoInnerError::into_error)?;
        file.as_file().sync_data()?;
        file.persist(path).map_err(io::Error::from)?;
        Ok(sync_folder(path.parent().unwrap_or(path))?)
    }
}

/// Makes the names in a folder durable.
pub(super) fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { std::fs::File::open(path)?.sync_all() } else { Ok(()) }
}
