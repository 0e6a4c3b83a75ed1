//! Functions over the cells of one axis, and tensor products of them over the cells of a table.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::ArrayView2;

use super::math::transposed;

/// A matrix with a row for each cell of an axis, and a column for each function.
pub struct Basis {
    cells: usize,
    functions: usize,
    /// The same matrix in both orders, since small products are fastest along contiguous columns.
    by_cell: Vec<f32>,
    by_function: Vec<f32>,
    squares_by_cell: Vec<f32>,
}

/// Which way a tensor product of bases is applied.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// From a coefficient for each function to a value for each cell.
    ToCells,
    /// From a sum for each cell to a sum for each function.
    ToFunctions,
    /// As `ToFunctions`, with every value of the functions squared.
    ToSquares,
}

impl Basis {
    pub fn new(values: ArrayView2<f64>) -> Self {
        let (cells, functions) = values.dim();
        assert!(cells > 0 && functions > 0);
        let by_cell: Vec<f32> = values.iter().map(|&value| value as f32).collect();
        let squares_by_cell = by_cell.iter().map(|value| value * value).collect();
        Self { cells, functions, by_function: transposed(&by_cell, functions), by_cell, squares_by_cell }
    }

    pub fn cells(&self) -> usize {
        self.cells
    }

    pub fn functions(&self) -> usize {
        self.functions
    }

    /// Each function's value in one cell.
    #[inline(always)]
    pub fn at(&self, cell: usize) -> &[f32] {
        &self.by_cell[cell * self.functions..][..self.functions]
    }

    fn matrix(&self, direction: Direction) -> MatRef<'_, f32> {
        match direction {
            Direction::ToCells => MatRef::from_column_major_slice(&self.by_function, self.cells, self.functions),
            Direction::ToFunctions => MatRef::from_column_major_slice(&self.by_cell, self.functions, self.cells),
            Direction::ToSquares => MatRef::from_column_major_slice(&self.squares_by_cell, self.functions, self.cells),
        }
    }
}

/// Applies tensor products of bases one axis at a time, in buffers that it keeps.
#[derive(Default)]
pub struct TensorProduct {
    current: Vec<f32>,
    next: Vec<f32>,
}

impl TensorProduct {
    /// Both `values` and the result have an index for each axis in row-major order, and then one for the output.
    pub fn apply(
        &mut self,
        axes: &[impl AsRef<Basis>],
        direction: Direction,
        values: &[f32],
        outputs: usize,
    ) -> &[f32] {
        self.current.clear();
        self.current.extend_from_slice(values);
        // Each product turns the leading index into the trailing one, so the outputs end up in front.
        for axis in axes {
            let matrix = axis.as_ref().matrix(direction);
            let others = self.current.len() / matrix.ncols();
            self.next.resize(matrix.nrows() * others, 0.0);
            super::factor::prepare_thread();
            matmul(
                MatMut::from_column_major_slice_mut(&mut self.next, matrix.nrows(), others),
                Accum::Replace,
                matrix,
                MatRef::from_row_major_slice(&self.current, matrix.ncols(), others),
                1.0,
                Par::Seq,
            );
            std::mem::swap(&mut self.current, &mut self.next);
        }
        if outputs > 1 && !axes.is_empty() {
            self.current = transposed(&self.current, self.current.len() / outputs);
        }
        &self.current
    }
}
