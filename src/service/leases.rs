//! A job's life in the process that works on it: claimed, kept by renewing its lease, and released.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Service, to_json};
use crate::control::{Control, Progress};
use crate::error::{Code, Result};
use crate::store::{JobRow, Room, Status};

/// A job that has taken its process down this many times is not started again.
const ATTEMPTS: i64 = 3;
/// How often progress is passed on to other replicas.
const HEARTBEAT: Duration = Duration::from_millis(100);
/// Renewing is also how a cancellation is found if word of it was lost.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);

pub struct Running {
    pub job: JobRow,
    pub control: Control,
    /// Cancelled with `control`, for the steps that wait rather than compute.
    pub abandoned: CancellationToken,
    progress: Arc<Mutex<Progress>>,
    lease: Duration,
}

impl Running {
    pub fn abandon(&self) {
        self.control.cancel();
        self.abandoned.cancel();
    }

    pub(super) fn progress(&self) -> Progress {
        *lock(&self.progress)
    }
}

#[derive(Default)]
pub(super) struct RunningJobs(Mutex<HashMap<String, Arc<Running>>>);

impl RunningJobs {
    pub fn get(&self, id: &str) -> Option<Arc<Running>> {
        lock(&self.0).get(id).cloned()
    }

    pub fn count(&self) -> usize {
        lock(&self.0).len()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Service {
    /// Takes a job to work on. It must be given to [`Self::release`] afterwards.
    pub async fn claim(&self, room: Room, lease: Duration) -> Result<Option<Arc<Running>>> {
        let Some(job) = self.store.claim_job(room, lease).await? else { return Ok(None) };
        let progress = Arc::<Mutex<Progress>>::default();
        let shared = progress.clone();
        let control = Control::observed(move |change| change(&mut lock(&shared)));
        let running = Arc::new(Running { job, control, abandoned: CancellationToken::new(), progress, lease });
        lock(&self.running.0).insert(running.job.id.clone(), running.clone());
        self.job_changed(running.job.id.clone(), Status::Running);
        Ok(Some(running))
    }

    /// Abandons the job if it has ended or has been given to another worker.
    pub async fn keep_lease(&self, running: &Running) -> Infallible {
        let mut renewed = None::<(Instant, Progress)>;
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let progress = running.progress();
            if renewed.is_none_or(|(when, shown)| {
                shown != progress || when.elapsed() >= LONGEST_SILENCE.min(running.lease / 4)
            }) {
                match self.store.renew_lease(&running.job, running.lease, &to_json(&progress)).await {
                    Ok(true) => renewed = Some((Instant::now(), progress)),
                    Ok(false) => running.abandon(),
                    // The work goes on through an outage. If the lease is lost meanwhile, its result is refused.
                    Err(_) => {}
                }
            }
        }
    }

    /// Records how an attempt ended, and returns the status that it gave the job, if any.
    /// A success has been recorded already, with its model.
    pub async fn release(&self, running: &Arc<Running>, outcome: &Result<()>) -> Result<Option<Status>> {
        let status = match outcome {
            Ok(()) => Some(Status::Succeeded),
            // If its user cancelled it or its lease was lost, this has no effect.
            Err(error)
                if error.code == Code::Cancelled || (error.code == Code::Unavailable && !self.store.is_up().await) =>
            {
                self.store.hand_back(&running.job, false).await?.then_some(Status::Queued)
            }
            // With no outage to blame, it may be that this job's own file cannot be had. Others must not wait behind it.
            Err(error) if error.code == Code::Unavailable && running.job.attempts < ATTEMPTS => {
                self.store.hand_back(&running.job, true).await?.then_some(Status::Queued)
            }
            Err(error) => self.store.fail_job(&running.job, &to_json(error)).await?.then_some(Status::Failed),
        };
        lock(&self.running.0).retain(|_, other| !Arc::ptr_eq(other, running));
        status.filter(|status| status.has_ended()).inspect(|&status| self.telemetry.jobs_ended(status, 1));
        let _ = self.changed.send(running.job.id.clone());
        Ok(status)
    }

    pub(super) async fn recover_jobs(&self) -> Result<()> {
        let detail =
            format!("the process died while running this job, {ATTEMPTS} times; it may need more memory than there is");
        let failed = self.store.recover_jobs(ATTEMPTS, &to_json(&Code::TooManyAttempts.because(detail))).await?;
        self.telemetry.jobs_ended(Status::Failed, failed);
        Ok(())
    }
}
