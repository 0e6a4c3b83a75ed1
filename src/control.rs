//! How a caller watches and stops long work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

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

impl Stage {
    /// The share of a typical job that has been done when this stage starts, and when it ends.
    fn span(self) -> (f64, f64) {
        match self {
            Self::Waiting => (0.0, 0.0),
            Self::Encoding => (0.0, 0.35),
            Self::Validating => (0.35, 0.85),
            Self::Fitting => (0.85, 0.99),
            Self::Done => (1.0, 1.0),
        }
    }
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub stage: Stage,
    /// About what share of the job has been done, from 0 to 1. It never falls.
    #[serde(default)]
    pub done: f64,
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
    cancelled: Arc<AtomicBool>,
    observer: Option<Observer>,
}

impl Control {
    /// `observer` is handed each change, to apply to a `Progress` of its own.
    pub fn observed(observer: impl Fn(&dyn Fn(&mut Progress)) + Send + Sync + 'static) -> Self {
        Self { cancelled: Arc::default(), observer: Some(Box::new(observer)) }
    }

    /// A control that is cancelled with this one, and reports nothing.
    pub fn muted(&self) -> Self {
        Self { cancelled: self.cancelled.clone(), observer: None }
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// Fails if the work has been cancelled. Long work calls this often, so it also asks for the memory taken meanwhile.
    pub fn proceed(&self) -> Result<()> {
        crate::memory::check();
        ensure!(!self.is_cancelled(), Cancelled, "the job was cancelled");
        Ok(())
    }

    /// Reports a new stage, and fails if the work has been cancelled.
    pub fn enter(&self, stage: Stage) -> Result<()> {
        let done = stage.span().0;
        self.report(|progress| *progress = Progress { stage, done, trials: progress.trials, ..Progress::default() });
        self.proceed()
    }

    /// Counts this share of what is left of the stage as done. How many steps a stage will take is not known ahead.
    pub fn advance(&self, share: f64) {
        self.report(|progress| progress.done += share * (progress.stage.span().1 - progress.done).max(0.0));
    }

    /// Starts a pass over so many rows, which counts as this share of what is left of the stage.
    pub fn task(&self, share: f64, rows: usize) -> Task<'_> {
        Task { control: self, rows_left: AtomicU64::new((rows as f64 / share) as u64 + 1) }
    }

    pub fn report(&self, change: impl Fn(&mut Progress)) {
        if let Some(observer) = &self.observer {
            observer(&change);
        }
    }
}

/// A pass over some rows, which several threads may share.
pub struct Task<'a> {
    control: &'a Control,
    /// The rows that the rest of the stage is worth.
    rows_left: AtomicU64,
}

impl Task<'_> {
    pub fn advance(&self, rows: usize) {
        let left = self.rows_left.fetch_sub(rows as u64, Ordering::Relaxed);
        self.control.advance(rows as f64 / left as f64);
    }
}
