//! Files that are written once and then only read, moved or removed, in a folder or in a bucket.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, fs};

use bytes::Bytes;
use rayon::prelude::*;
use tokio::task::spawn_blocking;

use super::layout::{Area, OWNER_FILE};
use super::{BlobKind, Bucket, PendingFile, new_id};
use crate::error::{Code, Error, Result, ensure};
use crate::spill::map_file;

/// Each thread checksums this many bytes at a time, which makes combining their results negligible.
const CHECKSUM_CHUNK_BYTES: usize = 8 << 20;

enum Backend {
    Folder(PathBuf),
    Bucket(Bucket),
}

pub struct Blobs {
    backend: Backend,
    scratch: Arc<Path>,
}

#[derive(Clone)]
pub struct Blob {
    pub id: String,
    pub checksum: i64,
    pub bytes: i64,
}

impl fmt::Display for Blobs {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.backend {
            Backend::Folder(path) => path.display().fmt(out),
            Backend::Bucket(bucket) => bucket.url.fmt(out),
        }
    }
}

impl Blobs {
    pub(super) fn new(folder: &Path, bucket: Option<Bucket>, scratch: Arc<Path>) -> Self {
        Self { backend: bucket.map_or_else(|| Backend::Folder(folder.to_owned()), Backend::Bucket), scratch }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.backend, Backend::Bucket(_))
    }

    /// Stores a file under a new id, and returns once it is durable.
    pub async fn insert(&self, kind: BlobKind, file: PendingFile) -> Result<Blob> {
        let blob = Blob { id: new_id(), checksum: file.checksum(), bytes: file.bytes as i64 };
        self.put(&kind.key(Area::Live, &blob.id), file).await?;
        Ok(blob)
    }

    /// Reads a file and verifies its checksum.
    pub async fn read(&self, kind: BlobKind, id: &str, checksum: i64) -> Result<Bytes> {
        let key = kind.key(Area::Live, id);
        let damaged = |why: &str| {
            Code::DamagedData
                .because(format!("the stored file {key} {why}; restore it from a backup, or delete what it belongs to"))
        };
        let bytes = match self.get(&key).await {
            Ok(Some(bytes)) => bytes,
            Ok(None) => return Err(damaged("is missing")),
            Err(error) if error.code == Code::Internal => return Err(damaged(&format!("cannot be read ({error})"))),
            Err(error) => return Err(error),
        };
        let checked = bytes.clone();
        let found = spawn_blocking(move || crc32(&checked)).await?;
        if i64::from(found) == checksum { Ok(bytes) } else { Err(damaged("does not match its checksum")) }
    }

    /// When a local file was last written, which shows whether a mapping of it can still be trusted.
    pub fn modified(&self, kind: BlobKind, id: &str) -> Option<SystemTime> {
        let Backend::Folder(folder) = &self.backend else { return None };
        folder.join(kind.key(Area::Live, id)).metadata().and_then(|file| file.modified()).ok()
    }

    /// Removes a file whose row is gone. If that fails, a later sweep finds it.
    pub async fn remove(&self, kind: BlobKind, id: &str) {
        if let Err(error) = self.delete(&kind.key(Area::Live, id)).await {
            tracing::warn!(id, %error, "could not remove a file");
        }
    }

    /// Removes a new file if its row was refused. If the database only fell silent, the row may be there after all.
    pub async fn remove_if_refused<T>(&self, kind: BlobKind, id: &str, committed: Result<T>) -> Result<T> {
        if committed.as_ref().is_err_and(|error| ![Code::Unavailable, Code::Internal].contains(&error.code)) {
            self.remove(kind, id).await;
        }
        committed
    }

    pub async fn ping(&self) -> Result<()> {
        ensure!(self.owner().await?.is_some(), Unavailable, "{self} has lost its file `{OWNER_FILE}`");
        Ok(())
    }

    /// Returns how many bytes were copied.
    pub(super) async fn copy_from(&self, source: &Self, kind: BlobKind, id: &str, checksum: i64) -> Result<u64> {
        let bytes = source.read(kind, id, checksum).await?;
        self.put_bytes(&kind.key(Area::Live, id), bytes.clone()).await?;
        Ok(bytes.len() as u64)
    }

    /// Lists the id of each file, with the time when it was written or moved there.
    pub(super) async fn list(&self, kind: BlobKind, area: Area) -> Result<Vec<(String, SystemTime)>> {
        let files = match &self.backend {
            Backend::Folder(folder) => {
                let path = folder.join(kind.folder(area));
                spawn_blocking(move || list_folder(&path)).await??
            }
            Backend::Bucket(bucket) => bucket.list(kind.folder(area)).await?,
        };
        Ok(files.into_iter().filter_map(|(name, modified)| Some((kind.id_of(&name)?, modified))).collect())
    }

    pub(super) async fn is_empty(&self) -> Result<bool> {
        Ok(self.list(BlobKind::Dataset, Area::Live).await?.is_empty()
            && self.list(BlobKind::Model, Area::Live).await?.is_empty())
    }

    pub(super) async fn owner(&self) -> Result<Option<String>> {
        Ok(self.get(OWNER_FILE).await?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub(super) async fn set_owner(&self, identity: &str) -> Result<()> {
        self.put_bytes(OWNER_FILE, identity.to_owned().into()).await
    }

    /// Moves a file, and sets its time to now.
    pub(super) async fn rename(&self, from: &str, to: &str) -> Result<()> {
        match &self.backend {
            Backend::Folder(folder) => {
                let from = folder.join(from);
                let to = folder.join(to);
                Ok(spawn_blocking(move || touch_and_rename(&from, &to)).await??)
            }
            Backend::Bucket(bucket) => bucket.rename(from, to).await,
        }
    }

    pub(super) async fn delete(&self, key: &str) -> Result<()> {
        match &self.backend {
            Backend::Folder(folder) => tokio::fs::remove_file(folder.join(key)).await.map_err(Error::from),
            Backend::Bucket(bucket) => bucket.delete(key).await,
        }
    }

    async fn put(&self, key: &str, mut file: PendingFile) -> Result<()> {
        match &self.backend {
            Backend::Folder(folder) => {
                let path = folder.join(key);
                spawn_blocking(move || file.persist(&path)).await?
            }
            Backend::Bucket(bucket) => bucket.put(key, spawn_blocking(move || file.map()).await??).await,
        }
    }

    async fn put_bytes(&self, key: &str, bytes: Bytes) -> Result<()> {
        let mut file = PendingFile::new(&self.scratch)?;
        self.put(key, spawn_blocking(move || file.write_all(&bytes).map(|()| file)).await??).await
    }

    /// Returns `None` if there is no such file.
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        match &self.backend {
            Backend::Folder(folder) => fs::exists(folder.join(key))?.then(|| map_file(&folder.join(key))).transpose(),
            Backend::Bucket(bucket) => bucket.get(key).await,
        }
    }
}

/// A folder that does not exist has no files, as in a bucket.
fn list_folder(path: &Path) -> io::Result<Vec<(String, SystemTime)>> {
    if !fs::exists(path)? {
        return Ok(Vec::new());
    }
    let name_and_time =
        |entry: fs::DirEntry| Some((entry.file_name().into_string().ok()?, entry.metadata().ok()?.modified().ok()?));
    Ok(fs::read_dir(path)?.flatten().filter_map(name_and_time).collect())
}

fn touch_and_rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    // The time is made durable first, so that after a crash the file cannot look as if it was moved long ago.
    let file = fs::File::options().write(true).open(from)?;
    file.set_modified(SystemTime::now())?;
    file.sync_all()?;
    fs::rename(from, to)
}

fn crc32(bytes: &[u8]) -> u32 {
    let hash = |chunk| {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(chunk);
        hasher
    };
    let combine = |mut first: crc32fast::Hasher, second| {
        first.combine(&second);
        first
    };
    bytes.par_chunks(CHECKSUM_CHUNK_BYTES).map(hash).reduce(crc32fast::Hasher::new, combine).finalize()
}
