//! Makes a dataset of a log's rows and their labels.

use serde::Deserialize;
use utoipa::IntoParams;

use super::{Log, Logs};
use crate::error::Result;
use crate::formats::{Parts, ReadOptions, Reader, Source, ingest};
use crate::limits::Limits;
use crate::model::log::{DatasetOptions, LoggedRecords};
use crate::service::datasets::{Dataset, StagedDataset};
use crate::service::idempotency::{self, IdempotentRequest};
use crate::service::periods::parse_time;
use crate::store::{DataFolder, LogContent};

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LogDatasetRequest {
    /// The new dataset's name.
    name: Option<String>,
    /// Only the rows that were scored from this time on, or before that one. Each is a time, or an age such as `7d`.
    since: Option<String>,
    until: Option<String>,
    /// Takes every row, with or without a label, and not only the latest of each key that has one.
    all: Option<bool>,
    /// Adds the columns `logged_at`, `logged_version`, `logged_label` and `logged_probability`.
    answers: Option<bool>,
}

impl Logs {
    pub async fn make_dataset(
        &self,
        name: &str,
        wanted: LogDatasetRequest,
        request: Option<IdempotentRequest>,
    ) -> Result<Dataset> {
        let key = idempotency::fingerprint(request, None, &[]).await?;
        self.datasets.create_once(key, self.stage(name, wanted)).await
    }

    async fn stage(&self, name: &str, wanted: LogDatasetRequest) -> Result<StagedDataset> {
        let since = parse_time("since", wanted.since.as_deref())?.unwrap_or(i64::MIN);
        let until = parse_time("until", wanted.until.as_deref())?.unwrap_or(i64::MAX);
        let log = Log::new(&self.row(name).await?)?;
        let options = DatasetOptions {
            target: self.models.get(name).await?.model().card.spec.target.clone(),
            all_rows: wanted.all == Some(true),
            answers: wanted.answers == Some(true),
        };
        let permit = self.datasets.admission.upload_permit()?;
        self.queue.flush_briefly().await;
        let labels = self.labels(&log).await?;
        let predictions = self.read(&log, LogContent::Predictions, since..until).await?;

        // These rows passed the limit on expansion as they were scored.
        let limits = Limits { max_expansion: u64::MAX, ..self.datasets.admission.limits };
        let write = move |folder: &DataFolder| {
            let target = options.target.clone();
            let records = LoggedRecords::new(predictions, labels, options)?;
            let columns = records.columns.clone();
            let (stand_in, read_options) = (Source::memory(&b" "[..], folder.scratch.clone()), ReadOptions::default());
            let reader = Reader::of_records(move |fields| records.read(fields), stand_in, &read_options, &limits)?;
            let (mut description, file) = ingest(&Parts::of_one(reader), || folder.new_file(), |_| Ok(()))?;
            // This is advice for those who upload JSON.
            description.warnings.retain(|warning| warning.code != "one_row");
            description.warnings.extend(columns.annotate(&mut description.columns, &target));
            Ok((description, file))
        };
        self.datasets.stage_with(wanted.name, permit, write).await
    }
}
