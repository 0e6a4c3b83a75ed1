//! Turns the bytes of a file into chunks of cells. Formats are recognised by their content.
//!
//! [`Reader::open`] unpacks a [`Source`], detects its format, and picks that format's reader. [`Reader::read`] parses
//! its [`Chunk`]s in parallel, and [`ingest()`] stores them as a typed table.

mod archive;
mod arff;
mod arrow;
mod chunk;
mod context;
mod conventions;
mod csv;
mod detect;
mod encoding;
mod excel;
mod fasttext;
mod header;
mod ingest;
pub mod json;
mod libsvm;
mod load;
mod numpy;
mod options;
mod parquet;
mod pipeline;
mod reader;
mod source;
mod text;
mod unpack;

pub use self::chunk::{Chunk, ShortLines};
pub use self::context::Context;
pub use self::conventions::{ExpectedColumn, find_conventions};
pub use self::ingest::{Description, ingest};
pub use self::load::read_table;
pub use self::options::{Dialect, Format, ReadOptions};
pub use self::reader::Reader;
pub use self::source::Source;
#[cfg(feature = "server")]
pub(crate) use self::source::map_file;
