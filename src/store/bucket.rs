//! Files under one prefix of an S3 bucket. A transfer may be slow or be cut off, but the server may not be silent.
//!
//! The timeouts are here rather than in the HTTP client, whose read timeout also runs while a request is being sent.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_buffer::{Buffer, MutableBuffer};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientConfigKey, GetOptions, GetRange, GetResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    RetryConfig,
};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::time::{sleep, timeout};

use super::StoreOptions;
use super::layout::OWNER_FILE;
use crate::error::{Code, Error, Result, bail, ensure};
use crate::spill::map_file;

/// A larger file is uploaded in parts of this size, or in as many parts as S3 allows.
const PART_BYTES: usize = 8 << 20;
const MAX_PARTS: usize = 10_000;
const CONCURRENT_PARTS: usize = 4;
/// S3 does not copy a larger object in one request.
const MAX_COPY_BYTES: u64 = 5_000_000_000;
/// A larger file is downloaded to the disk, and mapped.
const MAX_IN_MEMORY_BYTES: u64 = 1 << 20;
const DOWNLOAD_BUFFER_BYTES: usize = 1 << 20;
/// A request that sends less than this is taken to be stuck. Four parts at this rate need half a megabit a second.
const MIN_BYTES_PER_SECOND: u64 = 16 << 10;
/// During an upload, the server is probed this many times in each timeout.
const PROBES_PER_TIMEOUT: u32 = 6;
/// There are few retries, so that an outage is reported soon and the caller can retry.
const MAX_RETRIES: usize = 3;
/// This counts from a request's first try, so it must outlast a slow one. A signature is good for five minutes.
const RETRY_TIMEOUT: Duration = Duration::from_mins(4);

pub(super) struct Bucket {
    pub url: String,
    objects: PrefixStore<AmazonS3>,
    /// How long the server may be silent.
    timeout: Duration,
    scratch: Arc<Path>,
}

impl Bucket {
    /// `flag` is the one that gave the `url`.
    pub fn new(flag: &str, url: &str, options: &StoreOptions, scratch: Arc<Path>) -> Result<Self> {
        let Some(path) = url.strip_prefix("s3://") else { bail!(InvalidQuery, "{flag} must start with s3://") };
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        let settings = AmazonS3Builder::from_env();
        let has = |keys: &[Setting]| keys.iter().all(|key| settings.get_config_value(key).is_some());
        ensure!(
            options.aws_metadata
                || has(&[Setting::AccessKeyId])
                || has(&[Setting::WebIdentityTokenFile, Setting::RoleArn]),
            Unauthorized,
            "{flag} needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_WEB_IDENTITY_TOKEN_FILE and \
             AWS_ROLE_ARN, or --aws-metadata to ask the cloud's metadata service"
        );
        let endpoint =
            settings.get_config_value(&Setting::S3Endpoint).or(settings.get_config_value(&Setting::Endpoint));
        // This fails only if the program that uses the library has chosen a provider already.
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and builds far sooner than aws-lc")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let objects = settings
            .with_bucket_name(name)
            .with_allow_http(endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")))
            .with_config(Setting::Client(ClientConfigKey::Timeout), "6h")
            .with_retry(RetryConfig { max_retries: MAX_RETRIES, retry_timeout: RETRY_TIMEOUT, ..Default::default() })
            .build()?;
        let timeout = Duration::from_secs(options.storage_timeout_seconds.into());
        Ok(Self { url: url.to_owned(), objects: PrefixStore::new(objects, prefix), timeout, scratch })
    }

    pub async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        let key = key.into();
        if bytes.len() <= PART_BYTES {
            return self.long_request(bytes.len() as u64, self.objects.put(&key, bytes.into())).await.map(drop);
        }
        let mut upload = self.request(self.objects.put_multipart(&key)).await?;
        let outcome = self.put_parts(&mut *upload, bytes).await;
        if outcome.is_err() {
            // The server may be silent, and the caller should not wait for it a second time.
            let limit = self.timeout;
            tokio::spawn(async move { timeout(limit, upload.abort()).await });
        }
        outcome
    }

    async fn put_parts(&self, upload: &mut dyn MultipartUpload, bytes: Bytes) -> Result<()> {
        let part_bytes = PART_BYTES.max(bytes.len().div_ceil(MAX_PARTS));
        let parts = stream::iter((0..bytes.len()).step_by(part_bytes)).map(|start| {
            let part = bytes.slice(start..bytes.len().min(start + part_bytes));
            self.long_request(part.len() as u64, upload.put_part(part.into()))
        });
        parts.buffer_unordered(CONCURRENT_PARTS).try_collect::<()>().await?;
        // S3 may take minutes to join the parts, so it gets as long as one part does.
        self.long_request(part_bytes as u64, upload.complete()).await.map(drop)
    }

    /// Returns `None` if there is no such file.
    pub async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let Some(object) = self.request_file(self.objects.get(&key.into())).await? else { return Ok(None) };
        if object.meta.size <= MAX_IN_MEMORY_BYTES {
            let mut bytes = Vec::new();
            self.download(&key.into(), object, &mut bytes, |_| {}).await?;
            // A table's arrays are used where they lie, so they must be aligned.
            let mut aligned = MutableBuffer::new(0);
            aligned.extend_from_slice(&bytes);
            return Ok(Some(Buffer::from(aligned).into()));
        }
        map_file(&self.download_file(&key.into(), object, |_| {}).await?).map(Some)
    }

    /// Downloads a file that has been listed, unless it has changed since. `observe` is told of each chunk's bytes.
    pub async fn get_listed(&self, listed: &ObjectMeta, observe: impl Fn(u64)) -> Result<TempPath> {
        let unchanged = GetOptions { if_match: listed.e_tag.clone(), ..GetOptions::default() };
        let object =
            self.request_file(self.objects.get_opts(&listed.location, unchanged)).await?.ok_or_else(changed)?;
        self.download_file(&listed.location, object, observe).await
    }

    async fn download_file(&self, key: &Key, object: GetResult, observe: impl Fn(u64)) -> Result<TempPath> {
        let (file, path) = NamedTempFile::new_in(&self.scratch)?.into_parts();
        let mut file = BufWriter::with_capacity(DOWNLOAD_BUFFER_BYTES, tokio::fs::File::from(file));
        self.download(key, object, &mut file, observe).await.map(|()| path)
    }

    /// Resumes a download that is cut off or stalls, for as long as each try brings more bytes.
    async fn download(
        &self,
        key: &Key,
        object: GetResult,
        out: &mut (impl AsyncWrite + Unpin),
        observe: impl Fn(u64),
    ) -> Result<()> {
        let ObjectMeta { size, e_tag, .. } = object.meta.clone();
        let mut chunks = object.into_stream();
        let mut received = 0;
        let mut resumed_at = 0;
        while received < size {
            match self.request(chunks.try_next()).await {
                Ok(Some(chunk)) => {
                    out.write_all(&chunk).await?;
                    received += chunk.len() as u64;
                    observe(chunk.len() as u64);
                }
                Ok(None) => bail!(Unavailable, "the object store is unavailable: it sent only a part of {key}"),
                Err(error) if received == resumed_at => return Err(error),
                Err(_) => {
                    let rest = GetOptions {
                        range: Some(GetRange::Offset(received)),
                        if_match: e_tag.clone(),
                        ..GetOptions::default()
                    };
                    chunks = self.request(self.objects.get_opts(key, rest)).await?.into_stream();
                    resumed_at = received;
                }
            }
        }
        Ok(out.flush().await?)
    }

    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let size = self.request(self.objects.head(&from.into())).await?.size;
        if size <= MAX_COPY_BYTES {
            self.long_request(size, self.objects.copy(&from.into(), &to.into())).await?;
        } else if let Some(bytes) = self.get(from).await? {
            self.put(to, bytes).await?;
        }
        self.delete(from).await
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        self.request(self.objects.delete(&key.into())).await
    }

    /// Lists the name of each file that is directly in a folder, with the time when it was written.
    pub async fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        let folder = folder.into();
        let mut objects = self.objects.list(Some(&folder));
        let mut files = Vec::new();
        while let Some(object) = self.request(objects.try_next()).await? {
            let parts: Vec<_> = object.location.prefix_match(&folder).into_iter().flatten().collect();
            if let [name] = &parts[..] {
                files.push((name.as_ref().to_owned(), object.last_modified.into()));
            }
        }
        Ok(files)
    }

    /// Lists the files at any depth under a folder, or else the one file of that name. It stops after `most` of them.
    pub async fn list_deep(&self, key: &Key, most: usize) -> Result<Vec<ObjectMeta>> {
        let mut objects = self.objects.list(Some(key)).take(most);
        let mut files = Vec::new();
        while let Some(object) = self.request(objects.try_next()).await? {
            files.push(object);
        }
        if files.is_empty() && key.parts().next().is_some() {
            let file = self.request_file(self.objects.head(key)).await?;
            files.extend(file.map(|file| ObjectMeta { location: key.clone(), ..file }));
        }
        Ok(files)
    }

    /// Waits for something that the server should answer at once.
    async fn request<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        Ok(timeout(self.timeout, request).await.map_err(|_| timed_out())??)
    }

    /// As [`Self::request`], about a file that may not be there.
    async fn request_file<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<Option<T>> {
        let found = async {
            match request.await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                answer => answer.map(Some),
            }
        };
        self.request(found).await
    }

    /// Waits for a request that is answered only once `bytes` have been moved. Its progress cannot be seen, since
    /// buffers along the way hold megabytes, so other requests show whether the server is still there.
    async fn long_request<T>(&self, bytes: u64, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        let limit = self.timeout + Duration::from_secs(bytes / MIN_BYTES_PER_SECOND);
        tokio::select! {
            outcome = timeout(limit, request) => Ok(outcome.map_err(|_| timed_out())??),
            () = self.until_silent() => Err(timed_out()),
        }
    }

    async fn until_silent(&self) {
        loop {
            sleep(self.timeout / PROBES_PER_TIMEOUT).await;
            // Any answer will do, even a refusal.
            if timeout(self.timeout, self.objects.head(&OWNER_FILE.into())).await.is_err() {
                return;
            }
        }
    }
}

fn changed() -> Error {
    Code::Conflict.because("the file was changed or removed while it was being read")
}

fn timed_out() -> Error {
    Code::Unavailable.because("the object store is unavailable: it did not answer in time (--storage-timeout-seconds)")
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::Precondition { .. } => changed(),
            _ => Code::Unavailable.because(format!("the object store is unavailable: {error}")),
        }
    }
}
