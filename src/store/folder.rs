//! The folder that this process has to itself: its lock, its working files, and its reserve of disk space.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use super::layout::{Area, BlobKind};
use super::pending_file::{PendingFile, sync_folder};
use crate::error::{Code, Result, bail};

/// This much of the disk is set aside so that, on a full disk, jobs can still end and things can still be deleted.
const RESERVE_BYTES: u64 = 2 << 20;
/// The reserve is given back in steps that are enough for a small transaction.
const RESERVE_STEP_BYTES: u64 = 128 << 10;

pub struct DataFolder {
    /// The folder for files that need not survive the process.
    pub scratch: Arc<Path>,
    reserve: Mutex<File>,
    /// The lock is held for as long as the process uses the folder.
    _lock: File,
}

impl DataFolder {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let scratch = path.join("scratch");
        for path in BlobKind::ALL.map(|kind| path.join(kind.folder(Area::Live))).iter().chain([&scratch]) {
            let mut builder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(path)?;
        }
        let lock = File::create(path.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(Conflict, "another linclass is using this folder"),
            locked => locked.map_err(io::Error::from)?,
        }
        for leftover in
            fs::read_dir(&scratch)?.flatten().filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b".tmp"))
        {
            fs::remove_file(leftover.path()).or_else(|_| fs::remove_dir_all(leftover.path()))?;
        }
        // The folder's own name must survive a loss of power too, where its parent may be read.
        let _ = sync_folder(&path.join(".."));
        // Opening the database may need the room.
        let reserve = File::options().create(true).append(true).open(path.join("reserve"))?;
        reserve.set_len(0)?;
        Ok(Self { scratch: scratch.into(), reserve: Mutex::new(reserve), _lock: lock })
    }

    /// Opens a folder under `path` that no other process has, for a replica that keeps nothing in it.
    pub(super) fn open_for_replica(path: &Path) -> Result<Self> {
        (1..)
            .map(|number| Self::open(&path.join(format!("replica-{number}"))))
            .find(|opened| !matches!(opened, Err(error) if error.code == Code::Conflict))
            .expect("the numbers do not end")
    }

    /// Begins a file that is to be stored. This fails while the disk has no room for the reserve.
    pub fn new_file(&self) -> Result<PendingFile> {
        self.fill_reserve()?;
        PendingFile::new(&self.scratch)
    }

    pub(super) fn fill_reserve(&self) -> Result<()> {
        let mut reserve = self.reserve.lock().unwrap_or_else(PoisonError::into_inner);
        let missing = RESERVE_BYTES.saturating_sub(reserve.metadata()?.len());
        Ok(io::copy(&mut io::repeat(0).take(missing), &mut *reserve).map(drop)?)
    }

    /// Gives a little of the reserve back to the disk, unless none is left.
    pub(super) fn spend_reserve(&self) -> bool {
        let reserve = self.reserve.lock().unwrap_or_else(PoisonError::into_inner);
        let left = reserve.metadata().map_or(0, |file| file.len());
        left > 0 && reserve.set_len(left.saturating_sub(RESERVE_STEP_BYTES)).and_then(|()| reserve.sync_all()).is_ok()
    }
}
