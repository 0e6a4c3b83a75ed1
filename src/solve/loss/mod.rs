//! What a wrong score costs. A loss sees scores and labels, never features or weights.
//! Every loss implements [`Loss`]. [`Dual`] and [`Kinked`] add what particular solvers need.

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
    /// How many scores a row has.
    fn outputs(&self) -> usize;

    /// Writes each row's loss, and its derivative by each score.
    fn evaluate(&self, tile: Tile, losses: &mut [f32], slopes: &mut [f32]);

    /// Writes each row's Hessian in the form `Σⱼ curvaturesⱼ (eⱼ − center)(eⱼ − center)ᵀ`.
    /// Both come zeroed. Only a relative loss has a center: the probabilities for softmax, and the unit vector of the
    /// row's class for a hinge. Otherwise the Hessian is the diagonal matrix of the curvatures.
    fn curvature(&self, tile: Tile, curvatures: &mut [f32], centers: &mut [f32]);

    /// The most that the loss can curve; for a kinked loss, a figure to size steps by.
    fn curvature_bound(&self) -> f64;

    /// Whether only the differences between a row's scores matter.
    fn is_shift_invariant(&self) -> bool {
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

/// A loss seen from its convex conjugate. A row has one dual variable a score, which at the minimum equals its slope.
pub trait Dual: Sync {
    /// The Fenchel–Young gap, `loss(scores) + conjugate(duals) − duals · scores`. It is never negative, and is zero
    /// when the duals are the slopes.
    fn fenchel_gap(&self, label: u32, scores: &[f32], duals: &[f32]) -> f32;

    /// Moves `duals` to their best value, given that a change of `δ` lowers the scores by `q · δ`.
    /// `q` is the row's entry on the diagonal of the dual problem's Hessian, `Qᵢᵢ` in the literature.
    fn ascend(&self, label: u32, scores: &[f32], q: f32, duals: &mut [f32]);
}

/// A loss that is not differentiable everywhere, which the method of multipliers minimises.
pub trait Kinked: Dual {
    /// The augmented Lagrangian: the loss with its kinks smoothed over `width` and shifted by the
    /// `duals` of every row of the design. Its slopes are the next duals.
    fn smoothed<'a>(&self, duals: &'a [f32], width: f64) -> Box<dyn Loss + 'a>;
}

/// +1 for the second of two classes and −1 for the first.
#[inline(always)]
fn sign(label: u32) -> f32 {
    if label == 0 { -1.0 } else { 1.0 }
}
