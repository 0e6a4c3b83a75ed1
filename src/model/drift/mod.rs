//! Tells how new rows differ from those that a model was trained on.
//!
//! Training leaves a [`DriftProfile`], in which each column is one or a few binned distributions. Scoring counts new rows
//! in the same bins, in a [`Tally`]. A [`Drift`] report compares the two.

mod column;
mod distribution;
mod profile;
mod report;
mod statistics;
mod tally;

pub use self::column::{ColumnProfile, Rarity};
pub use self::profile::{DriftProfile, MAX_PROFILED_COLUMNS};
pub use self::report::{Drift, NO_PROFILE};
pub(super) use self::tally::EffectSlots;
pub use self::tally::Tally;
