//! The S3 prefixes that datasets may be imported from. Each is read through a client that can name nothing outside it.

use std::path::Path;
use std::sync::Arc;

use object_store::ObjectMeta;
use object_store::path::Path as Key;
use tempfile::TempPath;

use super::StoreOptions;
use super::bucket::Bucket;
use crate::error::{Result, bail, ensure, quoted};

#[derive(Default)]
pub struct Sources {
    buckets: Vec<Arc<Bucket>>,
}

/// A folder or a file under an allowed prefix.
pub struct SourceFolder {
    bucket: Arc<Bucket>,
    key: Key,
}

pub struct SourceFile {
    /// Its path within the folder.
    pub path: String,
    listed: ObjectMeta,
}

impl SourceFile {
    pub fn bytes(&self) -> u64 {
        self.listed.size
    }
}

impl Sources {
    pub(super) fn new(options: &StoreOptions, scratch: &Arc<Path>) -> Result<Self> {
        let open = |url: &String| {
            ensure!(!url.trim_end_matches('/').ends_with(':'), InvalidQuery, "--source-url must name a bucket");
            Bucket::new("--source-url", url.trim_end_matches('/'), options, scratch.clone()).map(Arc::new)
        };
        Ok(Self { buckets: options.source_url.iter().map(open).collect::<Result<_>>()? })
    }

    pub fn find(&self, url: &str) -> Result<SourceFolder> {
        ensure!(
            !self.buckets.is_empty(),
            Forbidden,
            "importing is off; the operator can allow a prefix with --source-url"
        );
        ensure!(url.starts_with("s3://"), InvalidQuery, "`url` must look like s3://BUCKET/PREFIX/");
        let within = |bucket: &Arc<Bucket>| {
            let rest = url.strip_prefix(&bucket.url).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            Some((bucket.clone(), rest))
        };
        let Some((bucket, rest)) = self.buckets.iter().find_map(within) else {
            bail!(Forbidden, "{} is not under a prefix that --source-url allows", quoted(url))
        };
        let Ok(key) = Key::parse(rest) else {
            bail!(Forbidden, "{} has a `..`, a `.`, an empty folder name or a control character", quoted(url))
        };
        Ok(SourceFolder { bucket, key })
    }
}

impl SourceFolder {
    /// Its files at any depth, up to so many.
    pub async fn list(&self, most: usize) -> Result<Vec<SourceFile>> {
        let file = |listed: ObjectMeta| {
            let key = listed.location.as_ref();
            let within = key.strip_prefix(self.key.as_ref()).unwrap_or(key).trim_start_matches('/');
            let path = if within.is_empty() { listed.location.filename().unwrap_or_default() } else { within };
            SourceFile { path: path.to_owned(), listed }
        };
        Ok(self.bucket.list_deep(&self.key, most).await?.into_iter().map(file).collect())
    }

    /// `observe` is told of each chunk's bytes.
    pub async fn download(&self, file: &SourceFile, observe: impl Fn(u64)) -> Result<TempPath> {
        self.bucket.get_listed(&file.listed, observe).await
    }
}
