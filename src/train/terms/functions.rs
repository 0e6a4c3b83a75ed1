//! The basis functions of curves and tables, as matrices with a row for each cell and a column for each function.
//!
//! Under the L2 penalty, the size of a function is the prior standard deviation of its part of the effect.

use std::f64::consts::PI;
use std::sync::Arc;

use faer::{Mat, Side};
use ndarray::{Array1, Array2, ArrayView1, Axis};

use crate::linalg::Basis;
use crate::spec::Monotone;

/// No one value takes more than this share of the ranks, so that a column of mostly zeros can bend among the rest.
const MAX_RANK_SHARE: f64 = 0.125;
/// A combination of functions whose variance is below this share of the largest is rounding.
const NEGLIGIBLE_VARIANCE: f64 = 1e-9;

/// Where each of two or more ordered cells lies from 0 to 1, going by their shares of the rows.
pub fn ranks(shares: &[f64]) -> Vec<f64> {
    let cap = MAX_RANK_SHARE * shares.iter().sum::<f64>();
    let mut passed = 0.0;
    let middle = |&share: &f64| {
        // Even an empty cell has some width, so that no two ranks are equal.
        let width = share.clamp(1e-6 * cap, cap);
        passed += width;
        passed - width / 2.0
    };
    let middles: Vec<f64> = shares.iter().map(middle).collect();
    middles.iter().map(|middle| (middle - middles[0]) / (middles[middles.len() - 1] - middles[0])).collect()
}

/// Cosines of the rank, whose sizes fall as their frequency to the power `decay`. Fine detail is then dear.
pub fn cosines(ranks: &[f64], count: usize, decay: f64) -> Array2<f64> {
    Array2::from_shape_fn((ranks.len(), count), |(cell, function)| {
        let frequency = function as f64 + 1.0;
        (PI * frequency * ranks[cell]).cos() * frequency.powf(-decay)
    })
}

/// Functions that each go between 0 and 1 over one of `count` equal parts of the ranks, all in one direction.
pub fn ramps(ranks: &[f64], count: usize, direction: Monotone) -> Array2<f64> {
    Array2::from_shape_fn((ranks.len(), count), |(cell, ramp)| {
        let risen = (ranks[cell] * count as f64 - ramp as f64).clamp(0.0, 1.0);
        if direction == Monotone::Increasing { risen } else { 1.0 - risen }
    })
}

/// Triangles that peak at `count` evenly spaced ranks, and add up to 1.
pub fn hats(ranks: &[f64], count: usize) -> Array2<f64> {
    Array2::from_shape_fn((ranks.len(), count), |(cell, hat)| {
        (1.0 - (ranks[cell] * (count - 1) as f64 - hat as f64).abs()).max(0.0)
    })
}

/// Subtracts each function's mean over the rows. `shares` are the cells' shares of them, and add up to 1.
pub fn centred(functions: Array2<f64>, shares: &[f64]) -> Array2<f64> {
    let means = ArrayView1::from(shares).dot(&functions);
    functions - means
}

/// Rotates the functions so that they are uncorrelated over the rows. The L2 penalty does not change under a rotation,
/// and the Hessian becomes nearly diagonal, which is what makes fits fast and the evidence for a scale easy to weigh.
pub fn decorrelated(functions: Array2<f64>, shares: &[f64]) -> Array2<f64> {
    let weighted = &functions * &ArrayView1::from(shares).insert_axis(Axis(1));
    let moments = functions.t().dot(&weighted);
    let size = moments.nrows();
    crate::linalg::factor::prepare_thread();
    let Ok(eigen) = Mat::from_fn(size, size, |i, j| moments[(i, j)]).self_adjoint_eigen(Side::Lower) else {
        return functions;
    };
    // The eigenvalues come in ascending order.
    let variances = eigen.S().column_vector();
    let kept = (0..size).filter(|&index| variances[index] > NEGLIGIBLE_VARIANCE * variances[size - 1]).count().max(1);
    functions.dot(&Array2::from_shape_fn((size, kept), |(old, new)| eigen.U()[(old, size - 1 - new)]))
}

/// Scales the functions together, so that an average row's values have a length of 1.
pub fn normalised(functions: Array2<f64>, shares: &[f64]) -> Arc<Basis> {
    let squared_lengths: Array1<f64> = functions.mapv(|value| value * value).sum_axis(Axis(1));
    let length = squared_lengths.dot(&ArrayView1::from(shares)).sqrt();
    Arc::new(Basis::new((functions / if length > 0.0 { length } else { 1.0 }).view()))
}
