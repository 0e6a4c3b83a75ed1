//! Turns the bytes of a file into chunks of cells. Formats are recognised by their content.
//!
//! [`Reader::open`] unpacks a [`Source`], detects its format, and picks that format's reader. [`Reader::read`] parses
//! its [`Chunk`]s in parallel. [`Parts`] reads one file or several that way, and [`ingest()`] stores them as a typed table.

mod archive;
mod arff;
mod arrow;
mod chunk;
mod context;
mod conventions;
mod csv;
mod detect;
mod dictionaries;
mod encoding;
mod excel;
mod expansion;
mod fasttext;
mod header;
mod ingest;
pub mod json;
mod libsvm;
mod load;
mod notations;
mod numpy;
mod options;
mod parquet;
pub mod partition;
mod parts;
mod pipeline;
mod reader;
mod source;
mod table_survey;
mod text;
mod unpack;

pub use self::archive::is_documentation;
pub use self::chunk::{Chunk, ShortLines};
pub use self::context::Context;
pub use self::conventions::{ExpectedColumn, find_conventions};
pub use self::ingest::{Description, ingest};
pub use self::load::{read_parts, read_table};
pub use self::options::{Absent, Dialect, Format, ReadOptions};
pub use self::parts::Parts;
pub use self::reader::Reader;
pub use self::source::Source;
pub use self::unpack::Part;
