//! What leaves a model: its predictions, its three viewpoints, and the model itself in other forms.

pub mod boundary;
mod file;
pub mod onnx;
pub mod portable;
pub mod predictions;
mod spellings;
pub mod sql;
pub mod templates;
pub mod weights;

pub use self::file::write_file;
