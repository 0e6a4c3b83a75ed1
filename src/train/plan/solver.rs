//! How each fit is solved, and which settings are searched.

use crate::solve::{LossKind, SolverOptions};
use crate::spec::{Metric, SolverKind, Spec};

const DEFAULT_MARGIN: f64 = 1.0;
const DEFAULT_MOMENTUM: f64 = 0.9;

#[derive(Clone)]
pub struct SolverPlan {
    pub kind: SolverKind,
    /// Whether the spec leaves the solver open, and asks for nothing that the `online` one cannot do.
    pub may_go_online: bool,
    pub margin: f64,
    pub tolerance: f64,
    pub is_tolerance_given: bool,
    /// The next four are chosen from the data where they are not given.
    pub max_iterations: Option<usize>,
    pub learning_rate: Option<f64>,
    pub epochs: Option<usize>,
    pub batch_size: Option<usize>,
    pub momentum: f64,
    pub seed: u64,
    pub dropout: f64,
    pub mixup: f64,
    pub batch_norm: bool,
    /// The side of the square that is cut out of each image.
    pub cutout: Option<usize>,
    /// Whether dropout, mixup, batch normalisation or cutout is turned on.
    pub has_batch_regulariser: bool,
}

impl SolverPlan {
    pub(super) fn new(spec: &Spec, rows: usize) -> Self {
        Self {
            kind: spec.solver(),
            may_go_online: spec.solver.is_none() && spec.obstacle_to_online().is_none(),
            margin: spec.margin.unwrap_or(DEFAULT_MARGIN),
            tolerance: spec.tolerance.unwrap_or(SolverOptions::default().tolerance),
            is_tolerance_given: spec.tolerance.is_some(),
            max_iterations: spec.max_iterations,
            learning_rate: spec.learning_rate,
            epochs: spec.epochs,
            batch_size: spec.batch_size.map(|size| size.min(rows)),
            momentum: spec.momentum.unwrap_or(DEFAULT_MOMENTUM),
            seed: spec.seed.unwrap_or(0),
            dropout: spec.dropout.unwrap_or(0.0),
            mixup: spec.mixup.unwrap_or(0.0),
            batch_norm: spec.batch_norm == Some(true),
            cutout: spec.cutout.filter(|&side| side > 0),
            has_batch_regulariser: spec.regulariser().is_some(),
        }
    }
}

/// Every combination of these is tried.
#[derive(Clone)]
pub struct SearchPlan {
    pub losses: Vec<LossKind>,
    pub l1_ratios: Vec<f64>,
    /// The strengths that were given, the strongest first. Without any, a path of strengths is followed.
    pub strengths: Option<Vec<f64>>,
    pub metric: Metric,
    /// Without one, validation chooses it for the candidates that need it.
    pub temperature: Option<f64>,
}

impl SearchPlan {
    pub(super) fn new(spec: &Spec) -> Self {
        let mut strengths = spec.strengths().map(<[f64]>::to_vec);
        strengths.iter_mut().for_each(|strengths| strengths.sort_by(|a, b| b.total_cmp(a)));
        Self {
            losses: spec.losses(),
            l1_ratios: spec.l1_ratios(),
            strengths,
            metric: spec.metric.unwrap_or_default(),
            temperature: spec.temperature.or((!spec.is_default_job()).then_some(1.0)),
        }
    }

    /// A temperature is only for scores that are log-odds. Any others are calibrated instead.
    pub fn given_temperature(&self, loss: LossKind) -> f64 {
        self.temperature.filter(|_| loss.is_likelihood()).unwrap_or(1.0)
    }
}
