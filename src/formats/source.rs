//! Where a file's bytes are, and how they are unpacked.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tempfile::{NamedTempFile, TempPath};
use zip::ZipArchive;

use crate::error::{Code, Result, ensure};
use crate::limits::{Limits, within};
use crate::memory::MemoryBudget;

pub trait Stream: Read + Seek + Send {}
impl<T: Read + Seek + Send> Stream for T {}

#[derive(Clone)]
enum Place {
    Memory(Bytes),
    File(PathBuf),
    /// Removed with its last user.
    Temporary(Arc<TempPath>),
}

#[derive(Clone)]
pub struct Source {
    place: Place,
    /// The folder that it is decompressed into.
    scratch: Arc<Path>,
    /// Known once something other than ASCII has been read.
    pub(super) encoding: OnceLock<&'static encoding_rs::Encoding>,
    /// For reading it.
    pub budget: MemoryBudget,
}

impl Source {
    pub fn memory(bytes: impl Into<Bytes>, scratch: Arc<Path>) -> Self {
        Self::new(Place::Memory(bytes.into()), scratch)
    }

    /// The file must not change while it is being read.
    pub fn file(path: impl Into<PathBuf>, scratch: Arc<Path>) -> Self {
        Self::new(Place::File(path.into()), scratch)
    }

    pub fn temporary(path: TempPath, scratch: Arc<Path>) -> Self {
        Self::new(Place::Temporary(Arc::new(path)), scratch)
    }

    fn new(place: Place, scratch: Arc<Path>) -> Self {
        Self { place, scratch, encoding: OnceLock::new(), budget: MemoryBudget::default() }
    }

    /// The bytes if they are in memory, and otherwise the path.
    pub fn location(&self) -> Result<&Bytes, &Path> {
        match &self.place {
            Place::Memory(bytes) => Ok(bytes),
            Place::File(path) => Err(path),
            Place::Temporary(path) => Err(path),
        }
    }

    pub(super) fn len(&self) -> Result<u64> {
        Ok(self.location().map(|bytes| bytes.len() as u64).or_else(|path| path.metadata().map(|file| file.len()))?)
    }

    pub(super) fn open(&self) -> Result<Box<dyn Stream>> {
        Ok(match self.location() {
            Ok(bytes) => Box::new(Cursor::new(bytes.clone())),
            Err(path) => Box::new(BufReader::new(File::open(path)?)),
        })
    }

    pub fn bytes(&self) -> Result<Bytes> {
        self.location().cloned().or_else(map_file)
    }

    /// The source without its gzip or zstd layer, and which it had.
    pub(super) fn decompressed(self, limits: &Limits) -> Result<(Self, Option<&'static str>)> {
        let mut magic = Vec::new();
        self.open()?.take(4).read_to_end(&mut magic)?;
        let (name, mut decoder): (_, Box<dyn Read>) = match magic[..] {
            [0x1f, 0x8b, ..] => ("gzip", Box::new(flate2::read::MultiGzDecoder::new(self.open()?))),
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                ("zstd", Box::new(zstd::Decoder::new(self.open()?)?))
            }
            _ => return Ok((self, None)),
        };
        let (limit, mut file, mut size) =
            (limits.unpacked_bytes(self.len()?), NamedTempFile::new_in(&self.scratch)?, 0);
        let mut buffer = vec![0; 1 << 18];
        loop {
            let count = decoder.read(&mut buffer).map_err(|error| {
                Code::InvalidFile.because(format!("the {name} data is damaged or cut short: {error}"))
            })?;
            if count == 0 {
                return Ok((Self { place: Place::Temporary(Arc::new(file.into_temp_path())), ..self }, Some(name)));
            }
            size += count as u64;
            ensure!(
                size <= limit,
                LimitExceeded,
                "the file decompresses to over {limit} bytes (--max-file-bytes, --max-expansion)"
            );
            file.write_all(&buffer[..count])?;
        }
    }

    /// As a zip archive whose members are within the limits, and what they unpack to.
    pub(super) fn archive(&self, limits: &Limits) -> Result<(ZipArchive<Box<dyn Stream>>, u64)> {
        let damaged = |error| Code::InvalidFile.because(format!("the zip archive is damaged or cut short: {error}"));
        let mut archive = ZipArchive::new(self.open()?).map_err(damaged)?;
        let sizes = (0..archive.len()).map(|member| archive.by_index_raw(member).map(|member| member.size()));
        let size = sizes.collect::<Result<Vec<_>, _>>().map_err(damaged)?.into_iter().fold(0, u64::saturating_add);
        within!(limits, max_archive_bytes, size, "decompressed bytes");
        let limit = limits.unpacked_bytes(self.len()?);
        ensure!(
            size <= limit,
            LimitExceeded,
            "the file decompresses to over {limit} bytes (--max-file-bytes, --max-expansion)"
        );
        Ok((archive, size))
    }
}

pub(super) fn member_names(archive: &ZipArchive<Box<dyn Stream>>) -> impl Iterator<Item = String> {
    archive.file_names().flatten().map(Into::into)
}

/// Maps a file that will not change while the bytes are in use.
pub fn map_file(path: &Path) -> Result<Bytes> {
    let file = File::open(path)?;
    #[allow(unsafe_code)]
    // SAFETY: spooled and stored files are written once, before they are mapped, and only ever unlinked afterwards.
    let map: io::Result<_> = unsafe { memmap2::Mmap::map(&file) };
    Ok(Bytes::from_owner(map?))
}
