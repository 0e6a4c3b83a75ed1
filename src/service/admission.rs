//! How many request bodies are taken in at once. One that there is no room for is refused, and does not wait.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::{Code, Result, ensure};
use crate::memory;

/// A request that takes no more memory than this is bounded by the number of connections alone.
const SLIGHT: usize = 256 << 10;

#[derive(clap::Args)]
#[group(id = "admission")]
pub(super) struct Settings {
    /// Files that may be coming in, or being read, at once
    #[arg(long, env = "LINCLASS_MAX_UPLOADS", default_value_t = memory::share(256 << 20).clamp(4, 64) as u16)]
    max_uploads: u16,
    /// Connections that may be open at once
    #[arg(long, env = "LINCLASS_MAX_CONNECTIONS", default_value_t = memory::share(1 << 20).clamp(256, 10_000) as u32)]
    max_connections: u32,
    /// How long a client may keep the service waiting: for a request, for more of its body, or to take more of a reply
    #[arg(long, env = "LINCLASS_CLIENT_TIMEOUT_SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    client_timeout_seconds: u32,
}

pub struct Admission {
    pub most_connections: usize,
    pub patience: Duration,
    most_uploads: usize,
    uploads: Arc<Semaphore>,
    /// For the requests that are answered in memory, which uploads are not.
    most_kibibytes: usize,
    kibibytes: Arc<Semaphore>,
}

/// What one body has been granted, for as long as this is kept.
#[derive(Default)]
pub struct Pass {
    upload: Option<OwnedSemaphorePermit>,
    memory: Option<OwnedSemaphorePermit>,
}

impl Pass {
    pub fn is_empty(&self) -> bool {
        self.upload.is_none() && self.memory.is_none()
    }
}

impl Admission {
    pub(super) fn new(settings: &Settings) -> Self {
        let (most_uploads, most_kibibytes) =
            (settings.max_uploads.into(), (memory::share(4) >> 10).min(u32::MAX.into()) as usize);
        Self {
            most_connections: settings.max_connections as usize,
            patience: Duration::from_secs(settings.client_timeout_seconds.into()),
            most_uploads,
            uploads: Arc::new(Semaphore::new(most_uploads)),
            most_kibibytes,
            kibibytes: Arc::new(Semaphore::new(most_kibibytes)),
        }
    }

    /// Counts a body as an upload, in place of counting its memory.
    pub fn grant_upload(&self, pass: &mut Pass) -> Result<()> {
        let busy = |_| {
            let most = self.most_uploads;
            Code::Overloaded
                .because(format!("{most} files are being taken in already (--max-uploads); try again later"))
        };
        if pass.upload.is_none() {
            *pass = Pass { upload: Some(self.uploads.clone().try_acquire_owned().map_err(busy)?), memory: None };
        }
        Ok(())
    }

    /// Lets a request take this many bytes of memory, in all.
    pub fn grant_memory(&self, pass: &mut Pass, bytes: usize) -> Result<()> {
        if bytes <= SLIGHT || pass.upload.is_some() {
            return Ok(());
        }
        let (wanted, most) = (bytes >> 10, self.most_kibibytes);
        ensure!(
            wanted <= most,
            LimitExceeded,
            "the request would take about {} MiB of memory, and requests may have {} MiB; send less at a time",
            wanted >> 10,
            most >> 10
        );
        let more = wanted.saturating_sub(pass.memory.as_ref().map_or(0, OwnedSemaphorePermit::num_permits));
        let busy = |_| Code::Overloaded.because("too many large requests are being answered; try again later");
        let mut permit = self.kibibytes.clone().try_acquire_many_owned(more as u32).map_err(busy)?;
        pass.memory.take().into_iter().for_each(|earlier| permit.merge(earlier));
        pass.memory = Some(permit);
        Ok(())
    }

    pub(super) fn uploads(&self) -> usize {
        self.most_uploads - self.uploads.available_permits()
    }
}
