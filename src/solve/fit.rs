//! The account that a solver gives of its work. A solver counts its iterations in a [`Trace`] and ends with a
//! [`Termination`]. Together they make the [`Fit`] that is stored with a model.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::control::Control;

/// Without a penalty, a cost this small counts as the minimum, which can be no lower than zero.
pub const ZERO_COST: f64 = 1e-7;
/// An iteration of a close fit counts as this share of what is left of its stage. A search counts its trials instead.
const ITERATION_PROGRESS: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The cost is within `tolerance` of its minimum.
    Tolerance,
    /// `max_iterations` or `epochs` ran out.
    IterationLimit,
    /// Rounding hides any further progress.
    Precision,
    /// The classes are separable and there is no penalty, so no minimum exists.
    Separable,
    /// The validation loss stopped falling, or further steps would only have fitted the noise in the rows.
    EarlyStopping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GapKind {
    /// Measured from a lower bound on the minimum.
    Duality,
    /// Estimated from the curvature and from recent progress.
    Estimate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    QuasiNewton,
    ProximalNewton,
    Multipliers,
    DualAscent,
    Online,
    Gd,
    Sgd,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Fit {
    /// Whether the cost is within `tolerance` of its minimum.
    pub converged: bool,
    pub stop: Stop,
    /// The algorithm that ran.
    pub method: Method,
    pub iterations: usize,
    pub cost: f64,
    /// How far the cost may be above its minimum, as a share of the cost. 1 means that nothing is known.
    pub gap: f64,
    pub gap_kind: GapKind,
    /// The cost after each iteration.
    pub history: Vec<f64>,
}

/// How far a cost may be above the minimum.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub size: f64,
    pub kind: GapKind,
}

impl Gap {
    /// The duality gap between `cost` and a lower bound. No cost is negative, so 0 is a bound when there is no other.
    pub fn above(bound: Option<f64>, cost: f64) -> Self {
        Self { size: (cost - bound.unwrap_or(0.0).max(0.0)).max(0.0), kind: GapKind::Duality }
    }

    /// This gap, or the estimated `size` if that is smaller.
    pub fn or_estimate(self, size: f64) -> Self {
        if size < self.size { Self { size, kind: GapKind::Estimate } } else { self }
    }

    fn share_of(self, cost: f64) -> f64 {
        if cost > 0.0 { (self.size / cost).min(1.0) } else { 0.0 }
    }
}

/// Where a solver ended.
#[derive(Clone, Copy)]
pub struct Termination {
    pub cost: f64,
    pub gap: Gap,
    pub stop: Stop,
}

/// Counts iterations against their limit, keeps the cost curve and reports progress.
pub struct Trace<'a> {
    pub control: &'a Control,
    tolerance: f64,
    limit: usize,
    /// Whether the fit is rough: it may stop once its next step's bare predicted decrease is within the tolerance.
    pub rough: bool,
    history: Vec<f64>,
}

impl<'a> Trace<'a> {
    pub fn new(control: &'a Control, tolerance: f64, limit: usize, rough: bool) -> Self {
        Self { control, tolerance, limit, rough, history: Vec::new() }
    }

    pub fn tolerance(&self) -> f64 {
        self.tolerance
    }

    /// The largest gap that leaves `cost` within the tolerance of the minimum.
    pub fn allowed_gap(&self, cost: f64) -> f64 {
        cost * self.tolerance / (1.0 + self.tolerance)
    }

    /// The lower bound that would prove `cost` to be within the tolerance.
    /// At the iteration limit it is 0, because any bound is then worth reporting.
    pub fn needed_bound(&self, cost: f64) -> f64 {
        if self.is_exhausted() { 0.0 } else { cost - self.allowed_gap(cost) }
    }

    pub fn iterations(&self) -> usize {
        self.history.len()
    }

    pub fn is_exhausted(&self) -> bool {
        self.history.len() >= self.limit
    }

    pub fn record(&mut self, cost: f64, gap: Option<Gap>) {
        self.history.push(cost);
        self.control.advance(if self.rough { 0.0 } else { ITERATION_PROGRESS });
        self.control.report(|progress| {
            progress.iteration = self.history.len();
            progress.cost = Some(cost);
            progress.gap = gap.map(|gap| gap.share_of(cost));
        });
    }

    /// Forgets the iterations after the one whose weights are kept.
    pub fn rewind(&mut self, iterations: usize) {
        self.history.truncate(iterations);
    }

    pub fn finish(self, method: Method, Termination { cost, gap, stop }: Termination) -> Fit {
        let converged = stop != Stop::Separable && gap.size <= self.allowed_gap(cost);
        Fit {
            converged,
            stop: if converged { Stop::Tolerance } else { stop },
            method,
            iterations: self.history.len(),
            cost,
            gap: gap.share_of(cost),
            gap_kind: gap.kind,
            history: self.history,
        }
    }
}
