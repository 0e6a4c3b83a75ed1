//! Files that are written once and then only read or removed. Their names are ids, never users' text.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use rayon::prelude::*;
use tempfile::NamedTempFile;

use crate::error::{Code, Result, bail, ensure};
use crate::formats::map_file;

#[derive(Clone, Copy)]
pub enum Shelf {
    Datasets,
    Models,
}

impl Shelf {
    /// Its folder, and the ending of its files.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Datasets => ("datasets", ".arrows"),
            Self::Models => ("models", ".model"),
        }
    }
}

pub struct Blobs {
    folder: PathBuf,
    /// For files that need not survive the process.
    pub scratch: Arc<Path>,
    /// Held for as long as the process uses the folder.
    _lock: File,
}

/// A file that is being written. It vanishes unless it is kept.
pub struct Draft {
    file: BufWriter<NamedTempFile>,
    checksum: crc32fast::Hasher,
    bytes: u64,
    /// How many of them the disk has been asked to take.
    under_way: u64,
}

pub struct Blob {
    pub id: String,
    pub checksum: i64,
    pub bytes: i64,
}

impl Write for Draft {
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

impl Draft {
    /// Lets the disk work while the rest is written, so that little is left for the final sync.
    fn start_writeback(&mut self) {
        let written = self.bytes - self.file.buffer().len() as u64;
        if written >= self.under_way + (4 << 20) {
            // For pages that are still dirty, this advice starts their writing and keeps them.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(
                self.file.get_ref(),
                self.under_way,
                (written - self.under_way).try_into().ok(),
                rustix::fs::Advice::DontNeed,
            );
            self.under_way = written;
        }
    }

    /// Nothing more may be written afterwards.
    pub fn map(&mut self) -> Result<Bytes> {
        self.flush()?;
        map_file(self.file.get_ref().path())
    }
}

impl Blobs {
    pub fn open(folder: &Path) -> Result<Self> {
        let (scratch, shelf) = (folder.join("scratch"), |shelf: Shelf| folder.join(shelf.names().0));
        for path in [shelf(Shelf::Datasets), shelf(Shelf::Models), scratch.clone()] {
            let mut builder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(path)?;
        }
        let lock = File::create(folder.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(Conflict, "another linclass is using this folder"),
            locked => locked.map_err(io::Error::from)?,
        }
        for leftover in
            fs::read_dir(&scratch)?.flatten().filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b".tmp"))
        {
            fs::remove_file(leftover.path())?;
        }
        Ok(Self { folder: folder.to_owned(), scratch: scratch.into(), _lock: lock })
    }

    fn path(&self, shelf: Shelf, id: &str) -> PathBuf {
        let (folder, ending) = shelf.names();
        self.folder.join(folder).join(format!("{id}{ending}"))
    }

    pub fn draft(&self) -> Result<Draft> {
        Ok(Draft {
            file: BufWriter::with_capacity(1 << 18, NamedTempFile::new_in(&self.scratch)?),
            checksum: crc32fast::Hasher::new(),
            bytes: 0,
            under_way: 0,
        })
    }

    /// Returns once the file would survive a loss of power.
    pub fn keep(&self, shelf: Shelf, draft: Draft) -> Result<Blob> {
        let (file, id) = (draft.file.into_inner().map_err(io::IntoInnerError::into_error)?, super::new_id());
        file.as_file().sync_data()?;
        file.persist(self.path(shelf, &id)).map_err(io::Error::from)?;
        #[cfg(unix)]
        File::open(self.folder.join(shelf.names().0))?.sync_all()?;
        Ok(Blob { id, checksum: draft.checksum.finalize().into(), bytes: draft.bytes as i64 })
    }

    pub fn read(&self, shelf: Shelf, id: &str, checksum: i64) -> Result<Bytes> {
        let (path, (folder, ending)) = (self.path(shelf, id), shelf.names());
        let damaged = |why: &str| {
            Code::DamagedData.because(format!(
                "the stored file {folder}/{id}{ending} {why}; restore it from a backup, or delete what it belongs to"
            ))
        };
        let bytes = map_file(&path).map_err(|error| damaged(&format!("cannot be read ({error})")))?;
        let hash = |piece| {
            let mut hasher = crc32fast::Hasher::new();
            hasher.update(piece);
            hasher
        };
        let join = |mut first: crc32fast::Hasher, second| {
            first.combine(&second);
            first
        };
        let found = bytes.par_chunks(8 << 20).map(hash).reduce(crc32fast::Hasher::new, join).finalize();
        ensure!(i64::from(found) == checksum, DamagedData, "{}", damaged("does not match its checksum"));
        Ok(bytes)
    }

    /// A file that cannot be removed now is swept up at the next start.
    pub fn remove(&self, shelf: Shelf, id: &str) {
        if let Err(error) = fs::remove_file(self.path(shelf, id)) {
            tracing::warn!(id, %error, "could not remove a file");
        }
    }

    /// The ids of the files that linclass put on a shelf.
    pub fn list(&self, shelf: Shelf) -> Result<Vec<String>> {
        let (folder, ending) = shelf.names();
        let names =
            fs::read_dir(self.folder.join(folder))?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names
            .filter_map(|name| {
                Some(
                    name.strip_suffix(ending)
                        .filter(|id| id.len() == 32 && uuid::Uuid::try_parse(id).is_ok())?
                        .to_owned(),
                )
            })
            .collect())
    }
}
