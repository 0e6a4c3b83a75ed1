//! Arrow IPC, and the conversion of Arrow's arrays to chunks, which Parquet and NumPy share.

mod batch;
mod ipc;
mod lists;
mod scalars;

pub use self::batch::{array_bytes, arrays_to_chunk, chunk_ranges, emit_batch};
pub use self::ipc::IpcReader;
pub use self::scalars::durations;
