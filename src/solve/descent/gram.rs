//! The Hessian of a small working set as an explicit matrix. Once it is formed, a sweep of coordinate descent does
//! not read the data, so the subproblem can be solved almost exactly. glmnet calls this "covariance updates".

use faer::{Mat, MatRef};

use super::quadratic::{Quadratic, extrapolate};
use crate::linalg::factor::Cholesky;
use crate::linalg::vectorised;
use crate::memory;

/// The diagonal is raised by this share, so that rounding in `f32` leaves no direction of negative curvature.
const DIAGONAL_MARGIN: f64 = 1e-5;
/// The Cholesky factor is in `f64`, so its own jitter only has to cover that rounding.
const JITTER: f64 = 1e-12;

pub struct Gram {
    matrix: Mat<f64>,
    /// `matrix · step`.
    product: Vec<f64>,
    previous_product: Vec<f64>,
}

impl Gram {
    /// Takes the lower triangle of the loss's Hessian, and what to add to its diagonal.
    pub fn new(lower: MatRef<impl Copy + Into<f64>>, ridge: &[f64]) -> Self {
        let size = ridge.len();
        memory::reserve_for::<f64>(size * size);
        let mut matrix = Mat::from_fn(size, size, |i, j| lower[(i.max(j), i.min(j))].into());
        for (i, ridge) in ridge.iter().enumerate() {
            matrix[(i, i)] = matrix[(i, i)] * (1.0 + DIAGONAL_MARGIN) + ridge;
        }
        Self { matrix, product: vec![0.0; size], previous_product: vec![0.0; size] }
    }
}

impl Quadratic for Gram {
    // Sweeps are cheap beside forming the matrix, so they go on to the precision of its entries.
    const TOLERANCE: f64 = 1e-7;
    const MAX_SWEEPS: usize = 500;

    fn diagonal(&self, index: usize) -> f64 {
        self.matrix[(index, index)]
    }

    fn product(&self, index: usize) -> f64 {
        self.product[index]
    }

    fn add_to_step(&mut self, index: usize, change: f64) {
        let entries = self.product.iter_mut().zip(self.matrix.col_as_slice(index));
        vectorised(
            #[inline(always)]
            || entries.for_each(|(product, entry)| *product += change * entry),
        );
    }

    fn extrapolate(&mut self, momentum: f64) {
        extrapolate(&mut self.product, &mut self.previous_product, momentum);
    }

    fn solve_within(&self, indices: &[usize], right: &[f64]) -> Option<Vec<f64>> {
        memory::reserve_for::<f64>(indices.len() * indices.len());
        let within = Mat::from_fn(indices.len(), indices.len(), |i, j| self.matrix[(indices[i], indices[j])]);
        let mut solution = right.to_vec();
        Cholesky::new(within.as_ref(), JITTER).solve(&mut solution);
        Some(solution)
    }
}
