//! What leaves a model: its predictions, its three viewpoints, and the model itself in other forms.

pub mod answers;
pub mod boundary;
mod file;
pub mod onnx;
pub mod portable;
mod spellings;
pub mod sql;
pub mod templates;
pub mod weights;

pub use self::file::write_file;
