//! Files under one prefix of an S3 bucket.

use std::path::Path;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

use crate::error::{Code, Error, Result, bail, ensure};
use crate::formats::map_file;

/// A larger file goes up in parts of this size, or in as many as S3 allows.
const PART: usize = 8 << 20;
const MOST_PARTS: usize = 10_000;
const PARTS_AT_ONCE: usize = 4;
/// A larger file comes down to the disk, and is mapped.
const IN_MEMORY: u64 = 1 << 20;

pub(super) struct Bucket {
    pub url: String,
    objects: PrefixStore<AmazonS3>,
}

impl Bucket {
    pub fn new(url: &str, may_ask_metadata: bool) -> Result<Self> {
        let Some(path) = url.strip_prefix("s3://") else { bail!(InvalidQuery, "--storage-url must start with s3://") };
        let ((name, prefix), settings) = (path.split_once('/').unwrap_or((path, "")), AmazonS3Builder::from_env());
        let has = |keys: &[Key]| keys.iter().all(|key| settings.get_config_value(key).is_some());
        ensure!(
            may_ask_metadata || has(&[Key::AccessKeyId]) || has(&[Key::WebIdentityTokenFile, Key::RoleArn]),
            Unauthorized,
            "--storage-url needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_WEB_IDENTITY_TOKEN_FILE and \
             AWS_ROLE_ARN, or --aws-metadata to ask the cloud's metadata service"
        );
        let endpoint = settings.get_config_value(&Key::S3Endpoint).or(settings.get_config_value(&Key::Endpoint));
        // This fails only if the program that uses the library has chosen already.
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and builds far sooner than aws-lc")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let objects = settings
            .with_bucket_name(name)
            .with_allow_http(endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")))
            // A download may be long, but not silent. An outage is reported soon, and the caller retries.
            .with_config(Key::Client(ClientConfigKey::Timeout), "6h")
            .with_config(Key::Client(ClientConfigKey::ReadTimeout), "30s")
            .with_retry(RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..Default::default() })
            .build()?;
        Ok(Self { url: url.to_owned(), objects: PrefixStore::new(objects, prefix) })
    }

    pub async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        if bytes.len() <= PART {
            return Ok(self.objects.put(&key.into(), bytes.into()).await.map(drop)?);
        }
        let (mut upload, size) =
            (self.objects.put_multipart(&key.into()).await?, PART.max(bytes.len().div_ceil(MOST_PARTS)));
        let starts = stream::iter((0..bytes.len()).step_by(size));
        let parts = starts.map(|start| upload.put_part(bytes.slice(start..bytes.len().min(start + size)).into()));
        if let Err(error) = parts.buffer_unordered(PARTS_AT_ONCE).try_collect::<()>().await {
            let _ = upload.abort().await;
            return Err(error.into());
        }
        Ok(upload.complete().await.map(drop)?)
    }

    pub async fn get(&self, key: &str, scratch: &Path) -> Result<Option<Bytes>> {
        let object = match self.objects.get(&key.into()).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            object => object?,
        };
        if object.meta.size <= IN_MEMORY {
            // A table's arrays are used where they lie, so they must be aligned.
            let mut aligned = arrow_buffer::MutableBuffer::new(0);
            aligned.extend_from_slice(&object.bytes().await?);
            return Ok(Some(arrow_buffer::Buffer::from(aligned).into()));
        }
        let (file, path) = NamedTempFile::new_in(scratch)?.into_parts();
        let mut file = tokio::io::BufWriter::with_capacity(1 << 20, tokio::fs::File::from(file));
        let mut chunks = object.into_stream();
        while let Some(chunk) = chunks.try_next().await? {
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        map_file(&path).map(Some)
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        Ok(self.objects.delete(&key.into()).await?)
    }

    /// The name of each file that is directly in a folder, and when it was written.
    pub async fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        let objects = self.objects.list_with_delimiter(Some(&folder.into())).await?.objects;
        Ok(objects
            .iter()
            .filter_map(|file| Some((file.location.filename()?.to_owned(), file.last_modified.into())))
            .collect())
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Code::Unavailable.because(format!("the object store is unavailable: {error}"))
    }
}
