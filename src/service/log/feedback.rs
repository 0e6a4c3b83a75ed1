//! Stores true labels, and joins them to the logged rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::files::{FILE_BYTES, NewFile, store_file};
use super::{Log, Logs};
use crate::error::{Result, Warning, quoted};
use crate::memory;
use crate::model::log::{Actual, Block, Feedback, Labels, file};
use crate::service::input::InputRows;
use crate::service::lifecycle::blocking;
use crate::store::{LogContent, LogFile, now_millis};

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FeedbackOptions {
    /// The column of keys. By default the log's key.
    key: Option<String>,
    /// The column of labels. By default the model's target.
    target: Option<String>,
    /// With `false`, the labels are only stored, and the log is not searched for their keys.
    count: Option<bool>,
}

/// Both are null if they were not counted.
#[derive(Default, Serialize, ToSchema)]
pub struct Matches {
    /// The labels whose key a logged row has.
    matched: Option<usize>,
    /// The others. They are kept, and match any row that is logged later.
    unmatched: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct FeedbackReceipt {
    /// The labels that were stored.
    rows: usize,
    #[serde(flatten)]
    matches: Matches,
    warnings: Vec<Warning>,
}

impl Logs {
    /// Returns once the labels are durable.
    pub async fn add_feedback(&self, name: &str, rows: InputRows, options: FeedbackOptions) -> Result<FeedbackReceipt> {
        let log = Log::new(&self.row(name).await?)?;
        let model = self.models.get(name).await?;
        let rows = self.datasets.load_rows(rows).await?;
        let key = options.key.unwrap_or_else(|| log.settings.key.clone());
        let target = options.target.unwrap_or_else(|| model.model().card.spec.target.clone());
        let (blocks, key_hashes, first_key, mut warnings) = blocking(move || {
            let mut feedback = Feedback::new(&key, &target, &model.model().classes);
            rows.read_batches(&[key.clone(), target.clone()], |names, batch| feedback.add(names, batch))?;
            let warnings = feedback.check()?;
            Ok((feedback.blocks, feedback.key_hashes, feedback.first_key, warnings))
        })
        .await?;
        let (store, own_log) = (self.store.clone(), log.clone());
        let store_all = async move {
            for blocks in into_files(blocks) {
                let time = now_millis();
                let write = move |new: &mut NewFile| {
                    blocks.iter().try_for_each(|block| new.add_rows(time, block.rows, &block.bytes))
                };
                store_file(&store, &own_log, LogContent::Labels, &[], write).await?;
            }
            Ok(())
        };
        self.lifecycle.run_uncancellable(store_all).await?;

        let rows = key_hashes.len();
        let mut matches = Matches::default();
        if options.count != Some(false) {
            self.queue.flush_briefly().await;
            match self.match_keys(&log, key_hashes).await {
                Ok(found) => matches = found,
                Err(error) => warnings.push(Warning::new(
                    "not_counted",
                    format!("the labels are stored, but could not be matched: {error}"),
                )),
            }
        }
        if let Some(sent) = first_key.filter(|_| matches.unmatched > matches.matched) {
            warnings.extend(self.mismatch_warning(&log, &sent).await);
        }
        Ok(FeedbackReceipt { rows, matches, warnings })
    }

    /// Shows a key that was sent beside one that was logged, since they may be spelt in different ways.
    async fn mismatch_warning(&self, log: &Log, sent: &str) -> Option<Warning> {
        let newest = self.store.log_files(&log.id, LogContent::Predictions, log.retained()).await.ok()?.pop()?;
        let bytes = self.fetch_one(newest).await.ok()?;
        let logged = blocking(move || file::last_key(&bytes)).await.ok()?;
        let logged = if logged.is_empty() {
            "the latest logged rows have none".into()
        } else {
            format!("a logged one is {}", quoted(&logged))
        };
        let detail =
            format!("most of these labels match no logged row yet. Their first key is {}, and {logged}", quoted(sent));
        Some(Warning::new("few_matched", detail))
    }

    /// Looks through the latest rows first, and stops once every key has been found.
    async fn match_keys(&self, log: &Log, hashes: Vec<u64>) -> Result<Matches> {
        let hashes = Arc::new(hashes);
        let count_unmatched = |files: Vec<LogFile>| {
            let hashes = hashes.clone();
            async move {
                let mut unmatched = blocking(move || Ok(memory::cloned(&hashes))).await?;
                for file in files.into_iter().rev() {
                    if unmatched.is_empty() {
                        break;
                    }
                    let index = self.key_index(file).await?;
                    unmatched = blocking(move || {
                        unmatched.retain(|hash| index.binary_search(hash).is_err());
                        Ok(unmatched)
                    })
                    .await?;
                }
                Ok(unmatched.len())
            }
        };
        let unmatched = self.with_files(log, LogContent::Predictions, &log.retained(), count_unmatched).await?;
        Ok(Matches { matched: Some(hashes.len() - unmatched), unmatched: Some(unmatched) })
    }

    pub(super) async fn match_all_labels(&self, log: &Log) -> Result<Matches> {
        let labels = self.labels(log).await?;
        self.match_keys(log, blocking(move || Ok(labels.key_hashes())).await?).await
    }

    pub(super) async fn labels(&self, log: &Log) -> Result<Labels> {
        let files = self.read(log, LogContent::Labels, log.retained()).await?;
        blocking(move || Labels::read(&files)).await
    }

    /// Each version's answers from within `times` whose true class is known.
    pub(in crate::service) async fn actual(&self, name: &str, times: Range<i64>) -> Result<BTreeMap<i64, Actual>> {
        let Some(log) = self.find(name).await? else { return Ok(BTreeMap::new()) };
        let labels = self.labels(&log).await?;
        if labels.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.queue.flush_briefly().await;
        let predictions = self.read(&log, LogContent::Predictions, times).await?;
        blocking(move || Actual::of_versions(&predictions, &labels)).await
    }
}

/// Groups blocks, in their order, into those of each file.
fn into_files(blocks: Vec<Block>) -> Vec<Vec<Block>> {
    let mut files: Vec<Vec<Block>> = Vec::new();
    for block in blocks {
        match files.last_mut() {
            Some(last) if last.iter().map(|own| own.bytes.len()).sum::<usize>() < FILE_BYTES => last.push(block),
            _ => files.push(vec![block]),
        }
    }
    files
}
