//! Writes and reads a log's files.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Log, Logs};
use crate::error::{Code, Result};
use crate::model::log::{LogFiles, file};
use crate::service::cache::Weigh;
use crate::service::lifecycle::blocking;
use crate::spill;
use crate::store::{BlobKind, LogContent, LogFile, PendingFile, Store};

/// A file holds about this much before it is compressed, since it is read whole.
pub(super) const FILE_BYTES: usize = 8 << 20;
const CONCURRENT_READS: usize = 8;

pub(super) struct NewFile {
    pub writer: file::Writer<PendingFile>,
    first_time: i64,
    last_time: i64,
    rows: i64,
}

impl NewFile {
    pub fn add_rows(&mut self, time: i64, rows: usize, bytes: &[u8]) -> Result<()> {
        self.count(time, time, rows as i64);
        self.writer.rows(time, bytes)
    }

    pub fn add_file(&mut self, file: &LogFile, bytes: &[u8]) -> Result<()> {
        self.count(file.first_time, file.last_time, file.rows);
        self.writer.append(bytes)
    }

    fn count(&mut self, first_time: i64, last_time: i64, rows: i64) {
        self.first_time = self.first_time.min(first_time);
        self.last_time = self.last_time.max(last_time);
        self.rows += rows;
    }
}

/// Adds a file to a log, in the place of any that it `replaces`, and returns once it is durable.
pub(super) async fn store_file(
    store: &Store,
    log: &Log,
    content: LogContent,
    replaces: &[String],
    write: impl FnOnce(&mut NewFile) -> Result<()> + Send + 'static,
) -> Result<()> {
    let folder = store.folder.clone();
    let (pending, plain_bytes, first_time, last_time, rows) = blocking(move || {
        let writer = file::Writer::new(folder.new_file()?)?;
        let mut new = NewFile { writer, first_time: i64::MAX, last_time: i64::MIN, rows: 0 };
        write(&mut new)?;
        let plain_bytes = new.writer.plain_bytes as i64;
        Ok((new.writer.finish()?, plain_bytes, new.first_time, new.last_time, new.rows))
    })
    .await?;
    let blob = store.blobs.insert(BlobKind::Log, pending).await?;
    let file = LogFile { blob, first_time, last_time, rows, plain_bytes };
    let inserted = store.insert_log_file(&log.id, content, &file, replaces).await;
    store.blobs.remove_if_refused(BlobKind::Log, &file.blob.id, inserted).await
}

/// The hashes of the keys in one file of predictions, in ascending order.
pub(super) type KeyIndex = Arc<Vec<u64>>;

impl Weigh for KeyIndex {
    fn bytes(&self) -> u64 {
        size_of_val(&self[..]) as u64
    }
}

impl Logs {
    /// Runs `read` on a list of files. If some of them are merged or expire meanwhile, it runs again on the new list.
    pub(super) async fn with_files<T, F: Future<Output = Result<T>>>(
        &self,
        log: &Log,
        content: LogContent,
        times: &Range<i64>,
        read: impl Fn(Vec<LogFile>) -> F,
    ) -> Result<T> {
        let mut files = self.store.log_files(&log.id, content, times.clone()).await?;
        loop {
            let error = match read(files.clone()).await {
                Err(error) if error.code == Code::DamagedData => error,
                outcome => return outcome,
            };
            let current = self.store.log_files(&log.id, content, times.clone()).await?;
            let ids: hashbrown::HashSet<&str> = current.iter().map(|file| &*file.blob.id).collect();
            if files.iter().all(|file| ids.contains(&*file.blob.id)) {
                return Err(error);
            }
            drop(ids);
            files = current;
        }
    }

    pub(super) async fn fetch_one(&self, file: LogFile) -> Result<Bytes> {
        self.store.blobs.read(BlobKind::Log, &file.blob.id, file.blob.checksum).await
    }

    /// Small files from a bucket would fill the memory together, so they are gathered in a temporary file.
    pub(super) async fn fetch(&self, files: Vec<LogFile>) -> Result<Vec<Bytes>> {
        let lengths: Vec<usize> = files.iter().map(|file| file.blob.bytes as usize).collect();
        let mut contents = stream::iter(files).map(|file| self.fetch_one(file)).buffered(CONCURRENT_READS);
        if !self.store.blobs.is_remote() || lengths.len() <= CONCURRENT_READS {
            return contents.try_collect().await;
        }
        let mut gathered = tempfile::tempfile_in(&self.store.folder.scratch)?;
        while let Some(bytes) = contents.try_next().await? {
            gathered = blocking(move || Ok(gathered.write_all(&bytes).map(|()| gathered)?)).await?;
        }
        let mut mapped = spill::map(&gathered)?;
        Ok(lengths.into_iter().map(|length| mapped.split_to(length)).collect())
    }

    /// The rows from within `times` that have not expired.
    pub(super) async fn read(&self, log: &Log, content: LogContent, times: Range<i64>) -> Result<LogFiles> {
        let times = times.start.max(log.retained().start)..times.end;
        let files = self.with_files(log, content, &times, |files| self.fetch(files)).await?;
        Ok(LogFiles { files, times })
    }

    pub(super) async fn key_index(&self, file: LogFile) -> Result<KeyIndex> {
        let id = file.blob.id.clone();
        let load = async {
            let bytes = self.fetch_one(file).await?;
            blocking(move || file::key_hashes(&bytes).map(Arc::new)).await
        };
        self.key_indices.get_or_load(&id, load).await
    }
}
