//! A closed range of numbers.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The numbers from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };

    #[inline(always)]
    pub fn contains(self, value: f64) -> bool {
        self.low <= value && value <= self.high
    }

    /// Unlike `f64::clamp`, it does not panic on the bounds of a damaged model. NaN stays NaN.
    #[inline(always)]
    pub fn clip(self, value: f64) -> f64 {
        let value = if value < self.low { self.low } else { value };
        if value > self.high { self.high } else { value }
    }

    /// The smallest interval that also holds `value`, unless that is NaN.
    #[inline(always)]
    pub fn including(self, value: f64) -> Self {
        Self {
            low: if value < self.low { value } else { self.low },
            high: if value > self.high { value } else { self.high },
        }
    }

    pub fn width(self) -> f64 {
        self.high - self.low
    }
}
