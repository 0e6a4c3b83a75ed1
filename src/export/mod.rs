//! What leaves a model: its predictions, its viewpoints, and the model itself in other forms.

pub mod boundary;
pub mod effects;
mod file;
pub mod onnx;
pub mod portable;
pub mod predictions;
mod profiled_effect;
mod spellings;
pub mod sql;
mod strengths;
pub mod templates;
pub mod weights;

pub use self::file::write_file;
