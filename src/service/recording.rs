//! Passes what scoring leaves behind to the counts of traffic and to the log.

use std::sync::{Arc, Mutex, PoisonError};

use super::log::{LoggedRows, Logs};
use super::model_cache::VersionedModel;
use super::traffic::Traffic;
use crate::error::Result;
use crate::model::drift::Tally;
use crate::model::log::LogLayout;
use crate::model::{Recorded, Recorder, Sampling};

pub(super) struct Recording {
    pub traffic: Arc<Traffic>,
    pub logs: Arc<Logs>,
}

impl Recording {
    /// The layout of the model's log, if it has one.
    pub fn layout(&self, model: &VersionedModel) -> Option<Arc<LogLayout>> {
        self.logs.active(model.name()).map(|log| log.layout(model))
    }

    /// Lends `score` a recorder. The rows count only if it succeeds, since otherwise the caller gets no answers.
    pub fn record<T>(&self, model: &VersionedModel, score: impl FnOnce(Recorder) -> Result<T>) -> Result<T> {
        let counter = self.traffic.counter(model);
        let log = self.logs.active(model.name()).map(|log| (log.layout(model), log));
        let gathered = Mutex::new((Tally::default(), LoggedRows::default()));
        let sink = |chunk: Recorded| {
            let (tally, logged) = &mut *gathered.lock().unwrap_or_else(PoisonError::into_inner);
            if tally.rows == 0 {
                *tally = chunk.tally
            } else {
                tally.merge(&chunk.tally)
            }
            logged.push(chunk.logged, &self.logs.queue);
        };
        let sampling = counter.as_ref().map_or(Sampling::None, |counter| Sampling::Recent(&counter.recent_rows));
        let outcome = score(Recorder { sampling, log: log.as_ref().map(|(layout, _)| &**layout), sink: &sink })?;

        let (tally, logged) = gathered.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Some(counter) = counter {
            counter.add(&tally);
        }
        if let Some((layout, log)) = log {
            self.logs.queue.push(&log, &layout, logged);
        }
        Ok(outcome)
    }
}
