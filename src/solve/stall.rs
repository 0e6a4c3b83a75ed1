//! The last-resort stopping rule of the iterative solvers, for a tolerance that rounding puts out of reach.

/// A fall of the cost by less than this share may be the rounding of `f32` scores.
const MIN_COST_DECREASE: f64 = 1e-7;
/// The residual has improved when it is below this share of its best value. Noise seldom does that.
const RESIDUAL_DECREASE: f64 = 0.7;
/// This many iterations without improvement are a stall. L-BFGS can need a full memory of steps to get going.
const PATIENCE: usize = 40;

/// Notices when neither the cost nor a residual, which is any measure of the distance left, improves any more.
pub struct StallDetector {
    best_cost: f64,
    best_residual: f64,
    idle_iterations: usize,
}

impl Default for StallDetector {
    fn default() -> Self {
        Self { best_cost: f64::INFINITY, best_residual: f64::INFINITY, idle_iterations: 0 }
    }
}

impl StallDetector {
    /// Counts one iteration, and returns whether too many have gone by without improvement.
    pub fn is_stalled(&mut self, cost: f64, residual: f64) -> bool {
        self.idle_iterations += 1;
        if cost + MIN_COST_DECREASE * cost.abs() < self.best_cost {
            self.best_cost = cost;
            self.idle_iterations = 0;
        }
        if residual < RESIDUAL_DECREASE * self.best_residual {
            self.best_residual = residual;
            self.idle_iterations = 0;
        }
        self.idle_iterations > PATIENCE
    }
}
