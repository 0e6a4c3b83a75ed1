//! Where work runs, and how it ends when the process is asked to stop.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::Result;
use crate::memory::Account;

#[derive(Clone, Default)]
pub struct Lifecycle {
    /// This is cancelled when the process is asked to stop.
    pub stopping: CancellationToken,
    /// These must finish before the process does.
    pub tasks: TaskTracker,
}

impl Lifecycle {
    /// Tells all work to stop, and waits for the tasks that must finish.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Runs a change to its end even if whoever asked for it hangs up, so that files, rows and caches stay in step.
    pub(super) async fn run_uncancellable<T: Send + 'static>(
        &self,
        change: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.tasks.spawn(Account::current().unwrap_or_default().run_async(change)).await?
    }

    /// Starts work that is simply dropped when the process stops.
    pub(super) fn spawn_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }
}

/// Runs work that computes or touches files off the async threads. Its memory is charged as the caller's is.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let account = Account::current().unwrap_or_default();
    tokio::task::spawn_blocking(move || account.run(work)).await?
}

/// Runs work of the service's own to its end, whoever waits for it. A failure to do `what` goes only to the log.
pub(super) async fn in_background(what: &'static str, work: impl Future<Output = Result<()>> + Send + 'static) {
    let reported = async move {
        if let Err(error) = Account::default().run_async(work).await {
            tracing::warn!(%error, "could not {what}");
        }
    };
    let _ = tokio::spawn(reported).await;
}
