//! Where a file's bytes are, and which files may be mapped into memory.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tempfile::{NamedTempFile, TempPath};

use crate::error::{Result, ensure};
use crate::limits::Limits;
use crate::spill::map_file;

/// A file is copied or searched this many bytes at a time.
pub const BUFFER_BYTES: usize = 256 << 10;

pub trait ReadSeek: Read + Seek + Send {}
impl<T: Read + Seek + Send> ReadSeek for T {}

#[derive(Clone)]
enum Location {
    Memory(Bytes),
    /// Its owner may change it at any time, so it is never mapped.
    UserFile(PathBuf),
    /// The source owns it, and removes it when its last clone is dropped.
    Temporary(Arc<TempPath>),
}

/// The bytes of a file that is to be read.
#[derive(Clone)]
pub struct Source {
    location: Location,
    /// The folder for temporary copies of it.
    scratch: Arc<Path>,
}

impl Source {
    pub fn memory(bytes: impl Into<Bytes>, scratch: Arc<Path>) -> Self {
        Self::new(Location::Memory(bytes.into()), scratch)
    }

    /// A file that belongs to someone else. If it changes while it is being read, the reading may fail.
    pub fn file(path: impl Into<PathBuf>, scratch: Arc<Path>) -> Self {
        Self::new(Location::UserFile(path.into()), scratch)
    }

    /// A file or a named pipe. Temporary copies go in the system's folder.
    pub fn from_path(path: &Path) -> Result<Self> {
        if path.metadata()?.is_file() {
            return Ok(Self::file(path, std::env::temp_dir().into()));
        }
        Self::from_stream(File::open(path)?)
    }

    /// Copies a stream to a temporary file, since a source is read more than once.
    pub fn from_stream(mut stream: impl Read) -> Result<Self> {
        let mut copy = NamedTempFile::new()?;
        io::copy(&mut stream, &mut copy)?;
        Ok(Self::temporary(copy.into_temp_path(), std::env::temp_dir().into()))
    }

    /// Takes over a temporary file that has been written in full.
    pub fn temporary(path: TempPath, scratch: Arc<Path>) -> Self {
        Self::new(Location::Temporary(Arc::new(path)), scratch)
    }

    fn new(location: Location, scratch: Arc<Path>) -> Self {
        Self { location, scratch }
    }

    /// The bytes if they are in memory, and otherwise the path.
    pub fn location(&self) -> Result<&Bytes, &Path> {
        match &self.location {
            Location::Memory(bytes) => Ok(bytes),
            Location::UserFile(path) => Err(path),
            Location::Temporary(path) => Err(path),
        }
    }

    /// All of the bytes. A user's file is copied and the copy is mapped, because the process would die of SIGBUS
    /// if a mapped file were cut short.
    pub fn bytes(&self) -> Result<Bytes> {
        match &self.location {
            Location::Memory(bytes) => Ok(bytes.clone()),
            Location::UserFile(path) => self.derive(|copy| Ok(io::copy(&mut File::open(path)?, copy)?))?.bytes(),
            Location::Temporary(path) => map_file(path),
        }
    }

    pub fn size(&self) -> Result<u64> {
        Ok(match self.location() {
            Ok(bytes) => bytes.len() as u64,
            Err(path) => path.metadata()?.len(),
        })
    }

    pub(super) fn open(&self) -> Result<Box<dyn ReadSeek>> {
        Ok(match self.location() {
            Ok(bytes) => Box::new(Cursor::new(bytes.clone())),
            Err(path) => Box::new(BufReader::new(File::open(path)?)),
        })
    }

    /// The first `count` bytes, or all of them if there are fewer.
    pub(super) fn prefix(&self, count: usize) -> Result<Vec<u8>> {
        let mut prefix = Vec::with_capacity(count);
        self.open()?.take(count as u64).read_to_end(&mut prefix)?;
        Ok(prefix)
    }

    /// Whether `needle` lies within the first `count` bytes.
    pub(super) fn prefix_contains(&self, count: u64, needle: &[u8]) -> Result<bool> {
        Ok(stream_contains(self.open()?.take(count), needle)?)
    }

    /// A temporary source that holds what `write` writes.
    pub(super) fn derive<T>(&self, write: impl FnOnce(&mut File) -> Result<T>) -> Result<Self> {
        let mut file = NamedTempFile::new_in(&self.scratch)?;
        write(file.as_file_mut())?;
        Ok(Self { location: Location::Temporary(Arc::new(file.into_temp_path())), ..self.clone() })
    }

    pub(super) fn expansion_limit(&self, limits: &Limits) -> Result<ExpansionLimit> {
        Ok(ExpansionLimit::new(self.size()?, limits))
    }
}

/// Whether `needle` lies anywhere in what `stream` gives.
pub fn stream_contains(mut stream: impl Read, needle: &[u8]) -> io::Result<bool> {
    let mut window = Vec::new();
    while stream.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut window)? > 0 {
        if memchr::memmem::find(&window, needle).is_some() {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(needle.len()));
    }
    Ok(false)
}

/// Counts what a file expands to, against the most that a file of its size may.
#[derive(Clone, Copy)]
pub struct ExpansionLimit {
    limit: u64,
    used: u64,
}

impl ExpansionLimit {
    pub fn new(packed_bytes: u64, limits: &Limits) -> Self {
        Self { limit: limits.unpacked_bytes(packed_bytes), used: 0 }
    }

    pub fn add(&mut self, bytes: u64) -> Result<()> {
        self.used = self.used.saturating_add(bytes);
        ensure!(
            self.used <= self.limit,
            LimitExceeded,
            "the file decompresses to over {} bytes (--max-file-bytes, --max-expansion)",
            self.limit
        );
        Ok(())
    }

    pub fn used(self) -> u64 {
        self.used
    }
}
