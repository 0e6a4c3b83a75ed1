//! Second-order descent on a smooth loss: a model of the cost proposes a step, and a line search takes it.

mod columns;
mod coordinates;
mod damping;
mod line_search;
mod preconditioner;
mod proximal_newton;
mod quasi_newton;

use self::damping::Damping;
use self::proximal_newton::ProximalNewton;
use self::quasi_newton::QuasiNewton;
use super::bound::lower_bound;
use super::fit::{Gap, Outcome, Stop, Trace, ZERO_COST};
use super::objective::{Objective, Point, sized};
use super::problem::Problem;
use crate::error::Result;
use crate::linalg::vector;

/// How much more than the model's forecast may still be gained.
const CAUTION: f64 = 4.0;
/// Below this share of the cost, rounding keeps a duality gap from following an estimate down.
pub const BEYOND_PROOF: f64 = 1e-9;
const ROUNDING: f64 = 1e-14;

/// A model of the cost around a point.
trait Stepper: Send {
    /// Writes the step to the model's minimum. Returns whether the model is close to the true second-order one.
    fn propose(
        &mut self,
        objective: &mut Objective,
        point: &Point,
        damping: &mut Damping,
        step: &mut [f32],
    ) -> Result<bool>;

    fn observe(&mut self, _before: &Point, _after: &Point) {}

    /// Drops what it has learnt. Returns whether the next proposal could differ for that.
    fn reset(&mut self) -> bool {
        false
    }
}

pub struct Descent {
    stepper: Box<dyn Stepper>,
    damping: Damping,
    step: Vec<f32>,
    /// What the step would gain if the loss were linear.
    promise: f64,
    /// The promise of each step taken, times its length.
    gains: Vec<f64>,
    trial: Point,
}

impl Descent {
    pub fn new(problem: &Problem) -> Self {
        let stepper: Box<dyn Stepper> = match problem.penalty.l1 > 0.0 {
            true => Box::new(ProximalNewton::default()),
            false => Box::new(QuasiNewton::default()),
        };
        Self {
            stepper,
            damping: Damping::default(),
            step: Vec::new(),
            promise: 0.0,
            gains: Vec::new(),
            trial: Point::default(),
        }
    }

    /// Chooses the next step, and estimates how far the cost is above its minimum.
    pub fn plan(&mut self, objective: &mut Objective, point: &Point) -> Result<f64> {
        sized(&mut self.step, point.weights.len());
        let faithful = self.stepper.propose(objective, point, &mut self.damping, &mut self.step)?;
        let (penalised, l1) = (objective.problem.penalised(), objective.problem.penalty.l1);
        self.promise = -vector::dot(&point.gradient, &self.step);
        if l1 > 0.0 {
            let growth =
                |weight: f32, change: f32| (f64::from(weight) + f64::from(change)).abs() - f64::from(weight.abs());
            self.promise -= l1 * vector::sum(&point.weights[..penalised], &self.step[..penalised], growth);
        }
        // A rough model can miss flat directions, which show as progress that keeps coming.
        let window = if faithful { 0 } else { (self.gains.len() / 4).max(6) };
        let recent = match self.gains.len().checked_sub(window) {
            Some(start) => self.gains[start..].iter().sum(),
            None if self.is_at_rest(point) => 0.0,
            None => f64::INFINITY,
        };
        Ok(CAUTION * self.promise.abs().max(recent) * self.damping.understatement())
    }

    /// What the planned step is expected to gain.
    pub fn promise(&self) -> f64 {
        self.promise
    }

    fn is_at_rest(&self, point: &Point) -> bool {
        self.promise.abs() <= ROUNDING * point.cost().abs()
    }

    /// Takes the planned step. Returns false when nothing more can be gained.
    pub fn advance(&mut self, objective: &mut Objective, point: &mut Point) -> Result<bool> {
        loop {
            if self.is_at_rest(point) {
                return Ok(false);
            }
            if let Some(length) = line_search::search(objective, point, &mut self.step, self.promise, &mut self.trial)?
            {
                self.stepper.observe(point, &self.trial);
                std::mem::swap(point, &mut self.trial);
                self.damping.adapt(length);
                self.gains.push(self.promise * length);
                return Ok(true);
            }
            if !self.stepper.reset() {
                return Ok(false);
            }
            self.plan(objective, point)?;
        }
    }

    /// Descends from `point`, which must be evaluated, until the trace's tolerance or limit is met.
    pub fn minimise(&mut self, objective: &mut Objective, point: &mut Point, trace: &mut Trace) -> Result<Outcome> {
        let problem = objective.problem;
        let mut stall = Stall::default();
        loop {
            let cost = point.cost();
            let allowed = trace.allowed(cost);
            let wanted = if trace.is_exhausted() { 0.0 } else { cost - allowed };
            let proven = Gap::above(lower_bound(&problem, point, point.loss, wanted), cost);
            let ended = |gap, stop| Ok(Outcome { cost, gap, stop });
            if proven.size <= allowed {
                return ended(proven, Stop::Tolerance);
            }
            if problem.penalty.is_none() && cost <= ZERO_COST {
                return match problem.loss.is_likelihood() {
                    true => ended(proven, Stop::Separable),
                    false => ended(proven.or_estimate(0.0), Stop::Tolerance),
                };
            }
            let estimate = self.plan(objective, point)?;
            let gap = proven.or_estimate(estimate);
            if trace.rough && self.promise.abs() <= allowed && !trace.is_exhausted() {
                // A step this small needs no checking, and takes most of what is left.
                vector::add_scaled(&mut point.weights, 1.0, &self.step);
                point.scores.clear();
                return ended(gap, Stop::Tolerance);
            }
            if estimate <= allowed && (problem.penalty.is_none() || estimate <= BEYOND_PROOF * cost) {
                return ended(gap, Stop::Tolerance);
            }
            if trace.is_exhausted() {
                return ended(
                    if problem.penalty.is_none() || estimate <= allowed { gap } else { proven },
                    Stop::IterationLimit,
                );
            }
            if stall.is_reached(cost, self.promise) || !self.advance(objective, point)? {
                return ended(gap, Stop::Precision);
            }
            trace.record(point.cost(), Some(gap));
        }
    }
}

/// Notices when neither the cost nor some measure of the distance left has improved for a long time.
pub struct Stall {
    cost: f64,
    distance: f64,
    idle: usize,
}

impl Default for Stall {
    fn default() -> Self {
        Self { cost: f64::INFINITY, distance: f64::INFINITY, idle: 0 }
    }
}

impl Stall {
    pub fn is_reached(&mut self, cost: f64, distance: f64) -> bool {
        self.idle += 1;
        if cost + 1e-7 * cost.abs() < self.cost {
            (self.cost, self.idle) = (cost, 0);
        }
        if distance < 0.7 * self.distance {
            (self.distance, self.idle) = (distance, 0);
        }
        self.idle > 40
    }
}
