//! How many files may be coming in at once. One that there is no room for is refused, and does not wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::error::{Result, ensure};
use crate::limits::{Limits, within};
use crate::memory;

/// A larger body or reply goes to disk, and a larger body counts as an upload whatever its route.
pub(super) const MAX_IN_MEMORY_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
#[group(id = "admission")]
pub(super) struct AdmissionOptions {
    /// Files that may be coming in, or being read, at once
    #[arg(long, env = "LINCLASS_MAX_UPLOADS", default_value_t = 64)]
    max_uploads: u64,
    /// Connections that may be open at once
    #[arg(long, env = "LINCLASS_MAX_CONNECTIONS", default_value_t = memory::share(1 << 20).clamp(256, 10_000) as u32)]
    max_connections: u32,
    /// How long a client may keep the service waiting: for a request, for more of its body, or to take more of a reply
    #[arg(long, env = "LINCLASS_CLIENT_TIMEOUT_SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    client_timeout_seconds: u32,
}

pub struct Admission {
    pub limits: Limits,
    pub max_connections: usize,
    pub client_timeout: Duration,
    max_uploads: u64,
    uploads: AtomicU64,
}

impl Admission {
    pub(super) fn new(options: &AdmissionOptions, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            limits,
            max_connections: options.max_connections as usize,
            client_timeout: Duration::from_secs(options.client_timeout_seconds.into()),
            max_uploads: options.max_uploads,
            uploads: 0.into(),
        })
    }

    /// Makes a permit for one request, which does not count as an upload yet.
    pub fn permit(self: &Arc<Self>) -> Arc<Permit> {
        Arc::new(Permit { admission: self.clone(), is_upload: false.into() })
    }

    /// Makes a permit for a file that is to be stored, which counts as an upload however small it is.
    pub fn upload_permit(self: &Arc<Self>) -> Result<Arc<Permit>> {
        let permit = self.permit();
        permit.count_as_upload()?;
        Ok(permit)
    }

    pub(super) fn uploads(&self) -> u64 {
        self.uploads.load(Relaxed)
    }
}

/// One request's place among the uploads, until the last of its work drops this.
pub struct Permit {
    admission: Arc<Admission>,
    is_upload: AtomicBool,
}

impl Permit {
    /// Lets in a file that has, or is declared to have, this many bytes.
    pub fn admit_file(&self, bytes: u64) -> Result<()> {
        within!(self.admission.limits, max_file_bytes, bytes, "bytes");
        if bytes > MAX_IN_MEMORY_BYTES { self.count_as_upload() } else { Ok(()) }
    }

    fn count_as_upload(&self) -> Result<()> {
        let Admission { uploads, max_uploads, .. } = &*self.admission;
        let one_more = |count: u64| (count < *max_uploads).then_some(count + 1);
        ensure!(
            self.is_upload.load(Relaxed) || uploads.fetch_update(Relaxed, Relaxed, one_more).is_ok(),
            Overloaded,
            "{max_uploads} files are being taken in already (--max-uploads); try again later"
        );
        self.is_upload.store(true, Relaxed);
        Ok(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if *self.is_upload.get_mut() {
            self.admission.uploads.fetch_sub(1, Relaxed);
        }
    }
}
