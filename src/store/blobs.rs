//! Files that are written once and then only read or removed. Their names are ids, never users' text.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, fs};

use bytes::Bytes;
use rayon::prelude::*;
use tokio::task::spawn_blocking;

use super::{Bucket, Draft, new_id};
use crate::error::{Code, Error, Result, ensure};
use crate::formats::map_file;

/// The file that says which database the others belong to.
const OWNER: &str = "owner";

#[derive(Clone, Copy)]
pub enum Shelf {
    Datasets,
    Models,
}

impl Shelf {
    pub(super) const ALL: [Self; 2] = [Self::Datasets, Self::Models];

    pub(super) fn folder(self) -> &'static str {
        ["datasets", "models"][self as usize]
    }

    fn ending(self) -> &'static str {
        [".arrows", ".model"][self as usize]
    }

    fn key(self, id: &str) -> String {
        format!("{}/{id}{}", self.folder(), self.ending())
    }

    /// Nothing for a file that linclass did not put there.
    fn id(self, file_name: &str) -> Option<String> {
        let is_id = |id: &&str| id.len() == 32 && uuid::Uuid::try_parse(id).is_ok();
        file_name.strip_suffix(self.ending()).filter(is_id).map(str::to_owned)
    }
}

enum Place {
    Folder(PathBuf),
    Bucket(Bucket),
}

pub struct Blobs {
    place: Place,
    scratch: Arc<Path>,
}

pub struct Blob {
    pub id: String,
    pub checksum: i64,
    pub bytes: i64,
}

impl fmt::Display for Blobs {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.place {
            Place::Folder(path) => path.display().fmt(out),
            Place::Bucket(bucket) => bucket.url.fmt(out),
        }
    }
}

impl Blobs {
    pub(super) fn new(folder: &Path, bucket: Option<Bucket>, scratch: Arc<Path>) -> Self {
        Self { place: bucket.map_or_else(|| Place::Folder(folder.to_owned()), Place::Bucket), scratch }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.place, Place::Bucket(_))
    }

    async fn put(&self, key: &str, mut draft: Draft) -> Result<()> {
        match &self.place {
            Place::Folder(folder) => {
                let path = folder.join(key);
                spawn_blocking(move || draft.persist(&path)).await?
            }
            Place::Bucket(bucket) => bucket.put(key, spawn_blocking(move || draft.map()).await??).await,
        }
    }

    /// Nothing if there is no such file.
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        match &self.place {
            Place::Folder(folder) => fs::exists(folder.join(key))?.then(|| map_file(&folder.join(key))).transpose(),
            Place::Bucket(bucket) => bucket.get(key, &self.scratch).await,
        }
    }

    /// Returns once the file is durable.
    pub async fn keep(&self, shelf: Shelf, draft: Draft) -> Result<Blob> {
        let blob = Blob { id: new_id(), checksum: draft.checksum(), bytes: draft.bytes as i64 };
        self.put(&shelf.key(&blob.id), draft).await.map(|()| blob)
    }

    async fn write(&self, key: &str, bytes: Bytes) -> Result<()> {
        let mut draft = Draft::new(&self.scratch)?;
        self.put(key, spawn_blocking(move || draft.write_all(&bytes).map(|()| draft)).await??).await
    }

    pub(super) async fn copy_from(&self, other: &Self, shelf: Shelf, id: &str, checksum: i64) -> Result<u64> {
        let bytes = other.read(shelf, id, checksum).await?;
        self.write(&shelf.key(id), bytes.clone()).await.map(|()| bytes.len() as u64)
    }

    pub async fn read(&self, shelf: Shelf, id: &str, checksum: i64) -> Result<Bytes> {
        let key = shelf.key(id);
        let damaged = |why: &str| {
            Code::DamagedData
                .because(format!("the stored file {key} {why}; restore it from a backup, or delete what it belongs to"))
        };
        let unreadable = |error: Error| {
            if error.code == Code::Internal { damaged(&format!("cannot be read ({error})")) } else { error }
        };
        let bytes = self.get(&key).await.map_err(unreadable)?.ok_or_else(|| damaged("is missing"))?;
        let (found, bytes) = spawn_blocking(move || (crc32(&bytes), bytes)).await?;
        ensure!(i64::from(found) == checksum, DamagedData, "{}", damaged("does not match its checksum"));
        Ok(bytes)
    }

    /// When a local file was last written, which shows whether a mapping of it can still be trusted.
    pub fn modified(&self, shelf: Shelf, id: &str) -> Option<SystemTime> {
        let Place::Folder(folder) = &self.place else { return None };
        folder.join(shelf.key(id)).metadata().and_then(|file| file.modified()).ok()
    }

    /// A file that cannot be removed now is swept up later.
    pub async fn remove(&self, shelf: Shelf, id: &str) {
        let removed = match &self.place {
            Place::Folder(folder) => tokio::fs::remove_file(folder.join(shelf.key(id))).await.map_err(Error::from),
            Place::Bucket(bucket) => bucket.delete(&shelf.key(id)).await,
        };
        if let Err(error) = removed {
            tracing::warn!(id, %error, "could not remove a file");
        }
    }

    /// Removes a new file if its row was refused. If the database only fell silent, the row may be there after all.
    pub async fn discard_unless<T>(&self, shelf: Shelf, id: &str, committed: Result<T>) -> Result<T> {
        if committed.as_ref().is_err_and(|error| ![Code::Unavailable, Code::Internal].contains(&error.code)) {
            self.remove(shelf, id).await;
        }
        committed
    }

    /// The id of each file on a shelf, and when it was written.
    pub(super) async fn list(&self, shelf: Shelf) -> Result<Vec<(String, SystemTime)>> {
        let files = match &self.place {
            Place::Folder(folder) => {
                let (path, describe) = (folder.join(shelf.folder()), |entry: fs::DirEntry| {
                    Some((entry.file_name().into_string().ok()?, entry.metadata().ok()?.modified().ok()?))
                });
                spawn_blocking(move || io::Result::Ok(fs::read_dir(path)?.flatten().filter_map(describe).collect()))
                    .await??
            }
            Place::Bucket(bucket) => bucket.list(shelf.folder()).await?,
        };
        Ok(files.into_iter().filter_map(|(name, written)| Some((shelf.id(&name)?, written))).collect())
    }

    pub(super) async fn is_empty(&self) -> Result<bool> {
        Ok(self.list(Shelf::Datasets).await?.is_empty() && self.list(Shelf::Models).await?.is_empty())
    }

    pub(super) async fn owner(&self) -> Result<Option<String>> {
        Ok(self.get(OWNER).await?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub(super) async fn set_owner(&self, identity: &str) -> Result<()> {
        self.write(OWNER, identity.to_owned().into()).await
    }

    pub async fn ping(&self) -> Result<()> {
        ensure!(self.owner().await?.is_some(), Unavailable, "{self} has lost its file `{OWNER}`");
        Ok(())
    }
}

fn crc32(bytes: &[u8]) -> u32 {
    let hash = |piece| {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(piece);
        hasher
    };
    let join = |mut first: crc32fast::Hasher, second| {
        first.combine(&second);
        first
    };
    bytes.par_chunks(8 << 20).map(hash).reduce(crc32fast::Hasher::new, join).finalize()
}
