//! The log of predictions and of their true labels: its files, and the join of the two by the caller's key.

mod block;
mod feedback;
pub mod file;
mod join;
mod layout;
mod records;

pub use self::block::{Block, key_of};
pub use self::feedback::Feedback;
pub use self::join::{Actual, Labels, LogFiles};
pub use self::layout::LogLayout;
pub(super) use self::records::partly_logged_warning;
pub use self::records::{DatasetOptions, LoggedRecords};
