//! What a model remembers of its training rows, effect by effect. It holds counts and means, and no row.

use serde::{Deserialize, Serialize};

use crate::features::{Domain, Effect};

#[derive(Clone, Serialize, Deserialize)]
pub struct EffectProfile {
    /// Its mean part of each output's score.
    pub means: Vec<f64>,
    /// The standard deviation of that part, over all outputs together.
    pub deviation: f64,
    /// For a number, values in ascending order between which the effect is straight.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub points: Vec<f64>,
    /// For a number, the rows from each point up to the next, and last the missing ones. For states, the rows that have
    /// each feature, and last those that have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<u64>,
}

impl EffectProfile {
    /// Whether it can be used with this effect, since it may come from a file.
    pub(super) fn suits(&self, effect: &Effect, outputs: usize) -> bool {
        let has_own_rows = match effect.domain {
            Domain::Number { .. } => !self.points.is_empty() && self.rows.len() == self.points.len() + 1,
            Domain::States(one_hot) => self.rows.len() == one_hot.width() + 1,
            Domain::Many(_) => true,
        };
        has_own_rows && self.means.len() == outputs
    }
}
