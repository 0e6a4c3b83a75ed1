//! How a caller watches and stops long work.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Result, ensure};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Waiting,
    Encoding,
    Validating,
    Fitting,
    Done,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub stage: Stage,
    /// How many settings have been validated.
    #[serde(default)]
    pub trials: usize,
    /// The iteration of the fit that is under way.
    pub iteration: usize,
    pub cost: Option<f64>,
    /// How far the cost may still be from its minimum, as a share of the cost.
    pub gap: Option<f64>,
}

type Observer = Box<dyn Fn(&dyn Fn(&mut Progress)) + Send + Sync>;

/// Passed into training, which reports to it and polls it for cancellation.
#[derive(Default)]
pub struct Control {
    cancelled: AtomicBool,
    observer: Option<Observer>,
}

impl Control {
    /// `observer` is handed each change, to apply to a `Progress` of its own.
    pub fn observed(observer: impl Fn(&dyn Fn(&mut Progress)) + Send + Sync + 'static) -> Self {
        Self { cancelled: AtomicBool::new(false), observer: Some(Box::new(observer)) }
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// Fails if the work has been cancelled.
    pub fn proceed(&self) -> Result<()> {
        ensure!(!self.is_cancelled(), Cancelled, "the job was cancelled");
        Ok(())
    }

    /// Reports a new stage, and fails if the work has been cancelled.
    pub fn enter(&self, stage: Stage) -> Result<()> {
        self.report(|progress| *progress = Progress { stage, trials: progress.trials, ..Progress::default() });
        self.proceed()
    }

    pub fn report(&self, change: impl Fn(&mut Progress)) {
        if let Some(observer) = &self.observer {
            observer(&change);
        }
    }
}
