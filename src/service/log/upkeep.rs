//! Deletes a log's files when they expire, and merges small ones.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use tokio::time::sleep;

use super::files::{FILE_BYTES, NewFile, store_file};
use super::{Log, Logs};
use crate::error::{Code, Result};
use crate::service::lifecycle::in_background;
use crate::service::periods::Period;
use crate::store::{LogContent, LogFile, now_millis};

const INTERVAL: Duration = Duration::from_mins(1);
/// Until their hour is over, fewer files than this are not worth merging.
const MIN_MERGED_FILES: usize = 20;
/// Each file is mapped while it is merged.
const MAX_MERGED_FILES: usize = 1000;

impl Logs {
    pub(super) async fn run_upkeep(self: Arc<Self>) {
        loop {
            let logs: Vec<_> = self.active.read().unwrap_or_else(PoisonError::into_inner).values().cloned().collect();
            for log in logs {
                let this = self.clone();
                let tidy = async move {
                    this.expire(&log).await?;
                    this.merge_small_files(&log, LogContent::Predictions).await?;
                    this.merge_small_files(&log, LogContent::Labels).await
                };
                in_background("tidy a log of predictions", tidy).await;
            }
            sleep(INTERVAL).await;
        }
    }

    pub(super) async fn expire(&self, log: &Log) -> Result<()> {
        self.remove_files(self.store.delete_log_files(&log.id, log.retained().start).await?).await;
        Ok(())
    }

    async fn merge_small_files(&self, log: &Log, content: LogContent) -> Result<()> {
        let merge_all = |files: Vec<LogFile>| async move {
            for run in mergeable_runs(&files, Period::Hour.start_of(now_millis())) {
                self.merge(log, content, run.to_vec()).await?;
            }
            Ok(())
        };
        match self.with_files(log, content, &log.retained(), merge_all).await {
            // Another replica has merged them first, or the log has been deleted.
            Err(error) if [Code::Conflict, Code::NotFound].contains(&error.code) => Ok(()),
            outcome => outcome,
        }
    }

    async fn merge(&self, log: &Log, content: LogContent, files: Vec<LogFile>) -> Result<()> {
        let ids: Vec<String> = files.iter().map(|file| file.blob.id.clone()).collect();
        let contents = self.fetch(files.clone()).await?;
        let write = move |new: &mut NewFile| {
            files.iter().zip(contents).try_for_each(|(file, bytes)| new.add_file(file, &bytes))
        };
        store_file(&self.store, log, content, &ids, write).await?;
        self.remove_files(ids).await;
        Ok(())
    }
}

/// Only neighbours are merged, which keeps labels in their order. They must end in the same hour, so that no row outlives
/// its retention by more than that.
fn mergeable_runs(files: &[LogFile], this_hour: i64) -> Vec<&[LogFile]> {
    let hour = |file: &LogFile| Period::Hour.start_of(file.last_time);
    let mut runs = Vec::new();
    let mut rest = files;
    while let Some(first) = rest.first() {
        let mut bytes = 0;
        let fits = |file: &&LogFile| {
            bytes += file.plain_bytes;
            hour(file) == hour(first) && bytes <= FILE_BYTES as i64
        };
        let run;
        (run, rest) = rest.split_at(rest.iter().take(MAX_MERGED_FILES).take_while(fits).count().max(1));
        if run.len() >= if hour(first) < this_hour { 2 } else { MIN_MERGED_FILES } {
            runs.push(run);
        }
    }
    runs
}
