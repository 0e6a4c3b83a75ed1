//! What coordinate descent asks of a Hessian. A Gram matrix and an implicit Hessian each provide it.

/// A Hessian `H` over a working set, which keeps track of `H · step` while the step is built.
pub trait Quadratic {
    /// Descent ends when a sweep gains less than this share of all that was gained.
    const TOLERANCE: f64;
    /// Descent ends after this many sweeps in any case.
    const MAX_SWEEPS: usize;

    /// One entry on the diagonal of `H`.
    fn diagonal(&self, index: usize) -> f64;

    /// One entry of `H · step`.
    fn product(&self, index: usize) -> f64;

    /// Adds `change` to one entry of the step.
    fn add_to_step(&mut self, index: usize, change: f64);

    /// Moves the step on by `momentum` times how far it has moved since the last call.
    fn extrapolate(&mut self, momentum: f64);

    /// Solves `H x = right` in the rows and columns at `indices`, if this form of Hessian can.
    fn solve_within(&self, _indices: &[usize], _right: &[f64]) -> Option<Vec<f64>> {
        None
    }
}

/// Stores `values` in `previous`, and moves them on by `momentum` times how far they had come from there.
pub fn extrapolate(values: &mut [f64], previous: &mut [f64], momentum: f64) {
    for (value, previous) in values.iter_mut().zip(previous) {
        *value += momentum * (*value - std::mem::replace(previous, *value));
    }
}
