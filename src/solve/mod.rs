//! Minimises `mean loss + penalty` over linear weights. Losses, penalties and solvers vary on their own.
//!
//! [`solve`] is the way in. The default solver, in `auto`, picks one of three algorithms: `descent` for smooth losses,
//! `multipliers` for the hinge, and `dual_ascent` for sparse data under L2. All stop by a duality gap where there is
//! one. `online` makes do with one pass over very many rows. `gradient_descent` and `stochastic` are the textbook
//! solvers, which run only when asked for.
//!
//! ```
//! use linclass::linalg::Design;
//! use linclass::solve::{Examples, LossKind, Penalty, Problem, SolverOptions, solve};
//! use ndarray::array;
//!
//! let x = array![[0.0, 1.0], [1.0, 1.0], [2.0, 0.0], [3.0, 1.0]];
//! let problem = Problem {
//!     design: &Design::dense(x.view(), true),
//!     examples: &Examples::all(array![0, 0, 1, 1].view()),
//!     loss: &*LossKind::Logistic.build(2, 1.0),
//!     penalty: Penalty::new(0.1, 0.0),
//! };
//! let solution = solve(problem, &SolverOptions::default(), None, &Default::default())?;
//! assert!(solution.fit.converged && solution.weights[(0, 0)] > 0.0);
//! # Ok::<(), linclass::Error>(())
//! ```

mod auto;
mod bound;
mod collinearity;
mod constraints;
mod curvature;
mod descent;
mod dual_ascent;
mod fit;
mod gradient_descent;
mod likelihood;
pub mod loss;
mod moments;
mod multipliers;
mod objective;
mod online;
mod penalty;
mod problem;
mod stall;
mod stochastic;

use ndarray::{Array2, ArrayView2};

pub use self::curvature::Derivatives;
pub use self::fit::{Fit, GapKind, Method, Stop};
use self::fit::{Gap, Termination, Trace};
pub use self::gradient_descent::Gd;
pub use self::likelihood::Likelihood;
use self::likelihood::Polished;
pub use self::loss::LossKind;
pub use self::objective::{Objective, Point};
pub use self::online::{Online, Resume};
pub use self::penalty::Penalty;
pub use self::problem::{Examples, Problem};
pub use self::stochastic::{Augment, Cutout, Sgd};
use crate::control::Control;
use crate::error::{Result, ensure};
use crate::memory;

#[derive(Clone, Default)]
pub enum Solver<'a> {
    #[default]
    Auto,
    Online(Online<'a>),
    Gd(Gd),
    Sgd(Sgd<'a>),
}

#[derive(Clone)]
pub struct SolverOptions<'a> {
    pub solver: Solver<'a>,
    /// How far above its minimum the cost may stay, as a share of the minimum.
    pub tolerance: f64,
    pub max_iterations: usize,
    /// A rough fit stops once its next step would gain less than the tolerance, and proves no gap. It suits a search.
    pub rough: bool,
}

impl Default for SolverOptions<'_> {
    fn default() -> Self {
        Self { solver: Solver::Auto, tolerance: 1e-5, max_iterations: 10_000, rough: false }
    }
}

pub struct Solution {
    /// One column an output; one row a feature, then a row of biases if the design has them.
    pub weights: Array2<f32>,
    /// The scores at those weights, one example after another. A rough solution may have none.
    pub scores: Vec<f32>,
    pub fit: Fit,
    /// Set when nothing penalises the weights and some could grow without end, because they separate classes.
    pub separable: bool,
    /// What the `online` solver needs, besides the weights, to go on with more rows. Other solvers leave it empty.
    pub curvature: Vec<f32>,
}

/// `start` has the shape of [`Solution::weights`].
pub fn solve(
    problem: Problem,
    settings: &SolverOptions,
    start: Option<ArrayView2<f32>>,
    control: &Control,
) -> Result<Solution> {
    let design = problem.design;
    let outputs = problem.outputs();
    let mut trace = Trace::new(control, settings.tolerance, settings.max_iterations, settings.rough);
    let mut point =
        Point::at(start.map_or_else(|| memory::filled(0.0, problem.parameters()), |start| design.flatten(start)));
    if start.is_some() && problem.loss.is_shift_invariant() && problem.penalty.l1 == 0.0 {
        design.center_outputs(&mut point.weights, outputs);
    }
    for constraint in problem.constraints() {
        point.weights[constraint.position] = constraint.project(point.weights[constraint.position]);
    }
    let mut curvature = Vec::new();
    let (method, mut termination) = match &settings.solver {
        Solver::Online(online) => {
            let termination;
            (termination, curvature) = online.minimise(problem, &mut point, &mut trace)?;
            (Method::Online, termination)
        }
        Solver::Auto => auto::minimise(problem, &mut point, start.is_some(), &mut trace)?,
        Solver::Gd(gd) => (Method::Gd, gd.minimise(problem, &mut point.weights, &mut trace)?),
        Solver::Sgd(sgd) => (Method::Sgd, sgd.minimise(problem, &mut point.weights, &mut trace)?),
    };
    let is_finite =
        termination.cost.is_finite() && crate::linalg::vector::dot(&point.weights, &point.weights).is_finite();
    ensure!(is_finite, Diverged, "the cost overflowed; leave `standardize` on, or rescale the largest columns");
    let objective = Objective::new(problem, control);
    let mut scores =
        if point.scores.is_empty() && !settings.rough { objective.scores(&point.weights)? } else { point.scores };
    let mut separable = problem.penalty.is_none() && !settings.rough && separates(problem, &scores);
    let mut weights = design.unflatten(point.weights, outputs);
    let is_near_minimum =
        method == Method::QuasiNewton && matches!(termination.stop, Stop::Tolerance | Stop::Precision);
    let likelihood = Likelihood::of(problem)
        .filter(|_| is_near_minimum && !settings.rough && !separable && !problem.is_constrained());
    match likelihood.map(|likelihood| likelihood.polish(&mut weights, control)).transpose()? {
        Some(Polished::Finite { cost, gap }) => {
            termination = Termination { cost, gap: Gap::above(None, cost).or_estimate(gap), stop: Stop::Precision };
            scores = objective.scores(&design.flatten(weights.view()))?;
        }
        Some(Polished::Unbounded) => separable = true,
        None => {}
    }
    Ok(Solution { weights, scores, fit: trace.finish(method, termination), separable, curvature })
}

/// Whether every example's own class has the top score, under a loss that would reward a wider lead.
fn separates(problem: Problem, scores: &[f32]) -> bool {
    let leads = |(scores, &label): (&[f32], &u32)| match scores {
        [score] => *score != 0.0 && (*score > 0.0) == (label == 1),
        _ => scores.iter().filter(|&&score| score >= scores[label as usize]).count() == 1,
    };
    problem.loss.rewards_leads() && scores.chunks_exact(problem.outputs()).zip(&problem.examples.labels).all(leads)
}
