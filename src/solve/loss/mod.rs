//! What a wrong score costs. A loss sees scores and labels, never features or weights.

mod hinge;
mod logistic;
mod margin;
mod softmax;
mod square;
mod squared_hinge;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LossKind {
    #[default]
    Logistic,
    Softmax,
    Hinge,
    SquaredHinge,
    Square,
}

impl LossKind {
    pub fn build(self, classes: usize, margin: f64) -> Box<dyn Loss> {
        let outputs = if classes == 2 { 1 } else { classes };
        let margins = margin::Margins { outputs, margin: margin as f32 };
        match self {
            Self::Logistic if classes == 2 => Box::new(logistic::Logistic),
            Self::Logistic | Self::Softmax => Box::new(softmax::Softmax { classes }),
            Self::Hinge => Box::new(hinge::Hinge(margins)),
            Self::SquaredHinge => Box::new(squared_hinge::SquaredHinge(margins)),
            Self::Square => Box::new(square::Square { outputs }),
        }
    }

    /// Whether the scores are log-odds.
    pub fn is_likelihood(self) -> bool {
        matches!(self, Self::Logistic | Self::Softmax)
    }

    pub fn has_margin(self) -> bool {
        matches!(self, Self::Hinge | Self::SquaredHinge)
    }

    /// The single score above which the second of two classes wins.
    pub fn cut(self) -> f64 {
        if self == Self::Square { 0.5 } else { 0.0 }
    }
}

/// Some rows with their labels, and their scores one row after another.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub rows: &'a [u32],
    pub labels: &'a [u32],
    pub scores: &'a [f32],
}

/// A convex function of a row's scores that is never negative.
pub trait Loss: Sync {
    /// Scores a row.
    fn outputs(&self) -> usize;

    /// Writes each row's loss, and its derivative by each score.
    fn evaluate(&self, tile: Tile, losses: &mut [f32], slopes: &mut [f32]);

    /// Writes each row's Hessian in the form `Σⱼ spreadⱼ (eⱼ − reference)(eⱼ − reference)ᵀ`.
    /// Both come zeroed, and only a relative loss has a reference.
    fn curvature(&self, tile: Tile, spread: &mut [f32], reference: &mut [f32]);

    /// The most that the loss can curve; for a kinked loss, a figure to size steps by.
    fn curvature_bound(&self) -> f64;

    /// Whether only the differences between a row's scores matter.
    fn is_relative(&self) -> bool {
        false
    }

    /// Whether the loss is `−ln p`, which only infinite weights bring to zero.
    fn is_likelihood(&self) -> bool {
        false
    }

    /// Whether a wider lead for the right class never costs more.
    fn rewards_leads(&self) -> bool {
        true
    }

    /// Offered by losses that dual coordinate ascent can minimise.
    fn dual(&self) -> Option<&dyn Dual> {
        None
    }

    /// Must be offered by a loss that is not smooth.
    fn kinked(&self) -> Option<&dyn Kinked> {
        None
    }
}

/// A loss seen from its conjugate. A row's duals stand for its slopes.
pub trait Dual: Sync {
    /// `loss(scores) + conjugate(duals) − duals · scores`: zero when the duals are the slopes.
    fn mismatch(&self, label: u32, scores: &[f32], duals: &[f32]) -> f32;

    /// Moves `duals` to their best value, given that a change of `δ` lowers the scores by `stiffness · δ`.
    fn ascend(&self, label: u32, scores: &[f32], stiffness: f32, duals: &mut [f32]);
}

pub trait Kinked: Dual {
    /// The augmented Lagrangian: the loss with its kinks rounded over `width` and shifted by the
    /// `duals` of every row of the design. Its slopes are the next duals.
    fn rounded<'a>(&self, duals: &'a [f32], width: f64) -> Box<dyn Loss + 'a>;
}

/// +1 for the second of two classes and −1 for the first.
#[inline(always)]
fn sign(label: u32) -> f32 {
    if label == 0 { -1.0 } else { 1.0 }
}
