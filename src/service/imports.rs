//! Importing a dataset from S3. An import runs in the process that was asked, whether or not its client waits, and
//! any replica can say how far it has come.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::admission::{Admission, Permit};
use super::datasets::{Datasets, StagedDataset, check_name};
use super::idempotency::{self, Created, IdempotentRequest};
use super::input::Upload;
use super::lifecycle::Lifecycle;
use super::page::Page;
use super::stored_json::{from_stored, to_json};
use crate::error::{Code, Error, Result, bail, ensure, quoted};
use crate::formats::partition::{is_marker, natural_order, objection};
use crate::formats::{Absent, Part, ReadOptions, Source, is_documentation};
use crate::limits::within;
use crate::memory::Account;
use crate::spec::from_json;
use crate::store::{ImportRow, PageRequest, SourceFile, SourceFolder, Status, Store};

/// Progress is recorded this often, which is also how a cancellation is found.
const HEARTBEAT: Duration = Duration::from_millis(250);
/// An import that is waited for is read again this often.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const CONCURRENT_FILES: usize = 4;
/// A listing may have this many times as many files as there may be parts, since writers leave a checksum beside each.
const LISTED_FILES_PER_PART: usize = 3;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportRequest {
    /// A folder such as `s3://bucket/exports/orders/`, or one file.
    url: String,
    /// By default the URL.
    name: Option<String>,
    /// Whether a column that only some files have is an error (the default), or is missing in the others.
    #[schema(inline)]
    absent: Option<Absent>,
}

#[derive(Serialize, ToSchema)]
pub struct Import {
    pub id: String,
    pub url: String,
    pub status: Status,
    pub progress: ImportProgress,
    /// The dataset that it made.
    pub dataset: Option<String>,
    #[schema(value_type = Option<crate::problem::ProblemDetails>)]
    #[serde(serialize_with = "crate::problem::serialize_optional")]
    pub error: Option<Error>,
    pub created_at: String,
    pub finished_at: Option<String>,
}

/// The files are all downloaded, and then their rows are read.
#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct ImportProgress {
    pub files: usize,
    pub files_downloaded: usize,
    pub bytes: u64,
    pub bytes_downloaded: u64,
    pub rows_read: usize,
}

impl TryFrom<ImportRow> for Import {
    type Error = Error;

    fn try_from(
        ImportRow { id, url, status, created_at, finished_at, progress, dataset, error }: ImportRow,
    ) -> Result<Self> {
        let error = error.as_deref().map(from_stored).transpose()?;
        Ok(Self { id, url, status, progress: from_stored(&progress)?, dataset, error, created_at, finished_at })
    }
}

/// What the steps of one import share.
#[derive(Default)]
struct Running {
    progress: Mutex<ImportProgress>,
    cancelled: CancellationToken,
}

impl Running {
    fn update<T>(&self, change: impl FnOnce(&mut ImportProgress) -> T) -> T {
        change(&mut self.progress.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn progress_json(&self) -> String {
        self.update(|progress| to_json(progress))
    }
}

pub struct Importer {
    store: Arc<Store>,
    datasets: Arc<Datasets>,
    admission: Arc<Admission>,
    lifecycle: Lifecycle,
}

impl Importer {
    pub(super) fn new(
        store: &Arc<Store>,
        datasets: &Arc<Datasets>,
        admission: &Arc<Admission>,
        lifecycle: &Lifecycle,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            datasets: datasets.clone(),
            admission: admission.clone(),
            lifecycle: lifecycle.clone(),
        })
    }

    /// Starts an import, and returns its id. `json` is an [`ImportRequest`].
    pub async fn start(
        self: &Arc<Self>,
        json: Bytes,
        options: ReadOptions,
        request: Option<IdempotentRequest>,
    ) -> Result<String> {
        let wanted: ImportRequest = from_json(&json, Code::InvalidQuery)?;
        let folder = self.store.sources.find(&wanted.url)?;
        check_name(Some(wanted.name.as_ref().unwrap_or(&wanted.url)))?;
        let key = idempotency::fingerprint(request, Some(json), &[]).await?;
        let (this, own_key) = (self.clone(), key.clone());
        let begin = async move {
            let permit = this.admission.upload_permit()?;
            let id =
                this.store.insert_import(&wanted.url, &to_json(&ImportProgress::default()), own_key.as_ref()).await?;
            this.lifecycle.tasks.spawn(this.clone().run(id.clone(), folder, wanted, options, permit));
            Ok(id)
        };
        let (Created::Now(id) | Created::Earlier(id)) =
            idempotency::create_once(&self.store, key, self.lifecycle.run_uncancellable(begin)).await?;
        Ok(id)
    }

    async fn run(
        self: Arc<Self>,
        id: String,
        folder: SourceFolder,
        wanted: ImportRequest,
        options: ReadOptions,
        permit: Arc<Permit>,
    ) {
        let running = Arc::new(Running::default());
        let work = async {
            let staged = tokio::select! {
                staged = self.stage(&folder, wanted, options, &permit, &running) => staged?,
                () = running.cancelled.cancelled() => return Err(cancelled()),
                () = self.lifecycle.stopping.cancelled() => return Err(interrupted()),
            };
            let (store, id, progress) = (&self.store, &id, &running.progress_json());
            self.datasets.persist(staged, |row, _| async move { store.complete_import(id, progress, &row).await }).await
        };
        let outcome = tokio::select! {
            outcome = Account::default().run_async(work) => outcome,
            never = self.keep_lease(&id, &running) => match never {},
        };
        // A thread that is still reading rows stops at its next chunk.
        running.cancelled.cancel();
        if let Err(error) = outcome
            && let Err(error) = self.store.end_import(&id, Status::Failed, Some(&to_json(&error))).await
        {
            tracing::error!(import = id, %error, "could not record the end of an import");
        }
    }

    async fn keep_lease(&self, id: &str, running: &Running) -> Infallible {
        loop {
            sleep(HEARTBEAT).await;
            if self.store.renew_import(id, &running.progress_json()).await == Ok(false) {
                running.cancelled.cancel();
            }
        }
    }

    async fn stage(
        &self,
        folder: &SourceFolder,
        ImportRequest { url, name, absent }: ImportRequest,
        options: ReadOptions,
        permit: &Arc<Permit>,
        running: &Arc<Running>,
    ) -> Result<StagedDataset> {
        let files = self.list_parts(folder, &url).await?;
        let bytes = files.iter().map(SourceFile::bytes).sum();
        permit.admit_file(bytes)?;
        running.update(|progress| (progress.files, progress.bytes) = (files.len(), bytes));
        let download = |file: SourceFile| async move {
            let observe = |bytes: u64| running.update(|progress| progress.bytes_downloaded += bytes);
            let copy = folder
                .download(&file, observe)
                .await
                .map_err(|error| error.at(format_args!("part {}", quoted(&file.path))))?;
            running.update(|progress| progress.files_downloaded += 1);
            let source = Source::temporary(copy, self.store.folder.scratch.clone());
            Ok::<_, Error>(Part { source, path: file.path })
        };
        let files = stream::iter(files).map(download).buffered(CONCURRENT_FILES).try_collect().await?;
        let limits = self.admission.limits.clone();
        let absent = absent.unwrap_or_default();
        let upload = Upload { files, name: name.or(Some(url)), options, absent, limits, permit: permit.clone() };
        let running = running.clone();
        let observe = move |rows: usize| {
            running.update(|progress| progress.rows_read = rows);
            if running.cancelled.is_cancelled() { Err(cancelled()) } else { Ok(()) }
        };
        self.datasets.stage(upload, observe).await
    }

    /// The files that hold rows, in order.
    async fn list_parts(&self, folder: &SourceFolder, url: &str) -> Result<Vec<SourceFile>> {
        let limits = &self.admission.limits;
        let most = LISTED_FILES_PER_PART.saturating_mul(limits.max_parts);
        let mut files = folder.list(most.saturating_add(1)).await?;
        ensure!(files.len() <= most, LimitExceeded, "{} holds over {most} files (--max-parts)", quoted(url));
        if let Some(objection) = objection(files.iter().map(|file| file.path.as_str())) {
            bail!(InvalidFile, "{objection}");
        }
        files.retain(|file| file.bytes() > 0 && !is_marker(&file.path) && !is_documentation(&file.path));
        ensure!(!files.is_empty(), InvalidFile, "there is no file with rows at or under {}", quoted(url));
        within!(limits, max_parts, files.len(), "parts");
        files.sort_by(|a, b| natural_order(&a.path, &b.path));
        Ok(files)
    }

    /// Returns the import as soon as it has ended, or as it is when `wait` is over.
    pub async fn get(&self, id: &str, wait: Duration) -> Result<Import> {
        let deadline = Instant::now() + wait;
        loop {
            self.fail_abandoned(false).await?;
            let row = self.store.import(id).await?;
            if row.status.has_ended() || Instant::now() >= deadline || self.lifecycle.stopping.is_cancelled() {
                return row.try_into();
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    pub async fn list(&self, page: &PageRequest) -> Result<Page<Import>> {
        self.fail_abandoned(false).await?;
        let imports = self.store.imports(page).await?.into_iter().map(Import::try_from).collect::<Result<_>>()?;
        Ok(Page::new(imports, page, |import| import.id.clone()))
    }

    pub async fn cancel(&self, id: &str) -> Result<Import> {
        self.store.end_import(id, Status::Cancelled, None).await?;
        let row = self.store.import(id).await?;
        ensure!(row.status == Status::Cancelled, Conflict, "the import has already {}", row.status.name());
        row.try_into()
    }

    /// Fails the imports whose process is gone. That is all of them if this one has just `started` and is alone.
    pub(super) async fn fail_abandoned(&self, started: bool) -> Result<()> {
        for id in self.store.abandoned_imports(started).await? {
            self.store.end_import(&id, Status::Failed, Some(&to_json(&interrupted()))).await?;
        }
        Ok(())
    }
}

fn cancelled() -> Error {
    Code::Cancelled.because("the import was cancelled")
}

fn interrupted() -> Error {
    Code::Unavailable.because("the process stopped before the import had finished; nothing was kept, so post it again")
}
