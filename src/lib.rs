pub mod control;
pub mod error;
pub mod features;
pub mod formats;
pub mod limits;
pub mod linalg;
pub mod table;
pub mod solve;
pub use error::{Code, Error, Result, Warning};
