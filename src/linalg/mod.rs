//! The design matrix and the kernels that multiply by it.
//!
//! A [`Design`] is blocks of dense, one-hot, piecewise-linear and sparse columns side by side. Solvers need two products with it: `X W`
//! for scores and `Xᵀ slopes` for gradients. A [`Sweep`] runs both over all rows in parallel and in a fixed order.
//! An *expanded* design has columns that are [`Mapping`]s of a stored one's, such as smooth functions of its cells.

mod basis;
mod chunked;
mod codes;
mod column_subset;
mod dense;
mod design;
mod expansion;
pub mod factor;
mod knots;
pub mod math;
mod simd;
mod sparse;
mod sweep;
mod values;
pub mod vector;

pub use basis::{Basis, Direction, TensorProduct};
pub use codes::Codes;
pub use column_subset::ColumnSubset;
pub use dense::Dense;
pub use design::{Block, Design};
pub use expansion::{MAX_AXES, Mapping};
pub use knots::{KnotFormat, Knots};
pub use simd::{InstructionSet, prefetch, vectorised};
pub use sparse::{Csr, Sparse, SparseChunk};
pub use sweep::{Sweep, TILE_ROWS};
pub use values::Values;
