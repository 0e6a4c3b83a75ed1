//! What scoring leaves behind besides its answers: counts for drift, and rows for the log.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::Value as Json;

use super::Model;
use super::drift::Tally;
use super::log::{Block, LogLayout};
use crate::features::OwnedValue;
use crate::linalg::math::mix;

/// A model with no profile is measured only by its answers, so it can afford this many rows.
const AFFORDABLE_ANSWERS: usize = 10_000;
/// Beyond what is affordable, the share of rows that are measured falls this many times as fast as the rows rise.
const THINNING: u64 = 4;

/// Which rows are measured for the tally.
#[derive(Clone, Copy)]
pub enum Sampling<'a> {
    None,
    All,
    /// All, until this count of recent rows passes what the model can afford. From there the share falls.
    Recent(&'a AtomicU64),
}

#[derive(Clone, Copy)]
pub struct Recorder<'a> {
    pub sampling: Sampling<'a>,
    pub log: Option<&'a LogLayout>,
    /// It gets each chunk, in the order of the rows.
    pub sink: &'a (dyn Fn(Recorded) + Sync),
}

/// What was recorded of one chunk of rows.
#[derive(Default)]
pub struct Recorded {
    pub tally: Tally,
    pub logged: Block,
}

impl Recorder<'_> {
    /// The columns that the log needs besides the model's inputs. Rows may lack them.
    pub(super) fn extra_columns(&self) -> &[String] {
        self.log.map_or(&[], |log| &log.extra_columns)
    }

    /// `extras` are the cells of the extra columns.
    #[inline]
    pub(super) fn add_row(
        &self,
        model: &Model,
        (values, extras): (&[OwnedValue], &[Json]),
        scores: &[f64],
        Recorded { tally, logged }: &mut Recorded,
    ) {
        if let Some(weight) = self.weight(model, tally.rows) {
            tally.measure(model, |input| values[input].value(), scores, weight);
        }
        tally.rows += 1;
        if self.log.is_some() {
            logged.push_prediction(&model.features.inputs, values, extras, scores);
        }
    }

    /// How many rows the chunk's next one stands for, if it is measured.
    #[inline(always)]
    fn weight(&self, model: &Model, earlier_rows: u64) -> Option<f64> {
        let position = match self.sampling {
            Sampling::None => return None,
            Sampling::All => return Some(1.0),
            Sampling::Recent(rows) => rows.load(Relaxed) + earlier_rows,
        };
        let affordable = model.drift_profile.as_ref().map_or(AFFORDABLE_ANSWERS, |profile| profile.affordable_rows);
        let affordable = affordable as u64;
        let range = affordable + THINNING * position.saturating_sub(affordable);
        let draw = (u128::from(mix(position)) * u128::from(range)) >> 64;
        (draw < affordable.into()).then(|| range as f64 / affordable as f64)
    }

    pub(super) fn finish_chunk(&self, recorded: Recorded) {
        if let Sampling::Recent(rows) = self.sampling {
            rows.fetch_add(recorded.tally.rows, Relaxed);
        }
        (self.sink)(recorded);
    }
}
