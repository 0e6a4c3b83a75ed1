//! The largest input that is accepted. Each limit is checked before the memory is asked for.

/// Any file may unpack to this much, since a small one can be very repetitive and still be honest.
const ALWAYS_UNPACKED_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "server", derive(clap::Args), command(next_help_heading = "Limits"))]
pub struct Limits {
    /// Bytes in a file or in all of its parts, both as sent and decompressed
    #[cfg_attr(feature = "server", arg(long, env = "LINCLASS_MAX_FILE_BYTES", default_value_t = Self::default().max_file_bytes))]
    pub max_file_bytes: u64,
    /// Bytes in a file that is read in memory: an .xlsx or .npz, decompressed, or an exported model
    #[cfg_attr(feature = "server", arg(long, env = "LINCLASS_MAX_ARCHIVE_BYTES", default_value_t = Self::default().max_archive_bytes))]
    pub max_archive_bytes: u64,
    /// How many times its own size a file may grow as it is decompressed and its cells are written out, beyond its first 256 MiB
    #[cfg_attr(feature = "server", arg(long, env = "LINCLASS_MAX_EXPANSION", default_value_t = Self::default().max_expansion))]
    pub max_expansion: u64,
    /// Files in one upload, zip archive or import, and parts in a combined dataset
    #[cfg_attr(feature = "server", arg(long, env = "LINCLASS_MAX_PARTS", default_value_t = Self::default().max_parts))]
    pub max_parts: usize,
    /// Bytes in one row of a text file
    #[cfg_attr(feature = "server", arg(long, env = "LINCLASS_MAX_ROW_BYTES", default_value_t = Self::default().max_row_bytes))]
    pub max_row_bytes: usize,
    /// Columns in a table
    #[cfg_attr(feature = "server", arg(long, env = "LINCLASS_MAX_COLUMNS", default_value_t = Self::default().max_columns))]
    pub max_columns: usize,
    /// Classes in a target
    #[cfg_attr(feature = "server", arg(long, env = "LINCLASS_MAX_CLASSES", default_value_t = Self::default().max_classes))]
    pub max_classes: usize,
    /// Positions in a vector or sparse column
    #[cfg_attr(feature = "server", arg(long, env = "LINCLASS_MAX_WIDTH", default_value_t = Self::default().max_width))]
    pub max_width: usize,
    /// Weights in a model: features times classes
    #[cfg_attr(feature = "server", arg(long, env = "LINCLASS_MAX_WEIGHTS", default_value_t = Self::default().max_weights))]
    pub max_weights: usize,
    /// Depth of JSON objects and arrays within a row
    #[cfg_attr(feature = "server", arg(long, env = "LINCLASS_MAX_NESTING", default_value_t = Self::default().max_nesting))]
    pub max_nesting: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_file_bytes: 16 << 30,
            max_archive_bytes: crate::memory::share(8).min(2 << 30),
            max_expansion: 500,
            max_row_bytes: crate::memory::share(128).min(64 << 20) as usize,
            max_parts: 10_000,
            max_columns: 100_000,
            max_classes: 10_000,
            max_width: 1 << 26,
            max_weights: 1 << 28,
            max_nesting: 32,
        }
    }
}

impl Limits {
    /// The most bytes that a file of this size may unpack to.
    pub fn unpacked_bytes(&self, packed: u64) -> u64 {
        self.expanded_bytes(packed).min(self.max_file_bytes)
    }

    /// The most bytes that its cells may come to, which are never all stored.
    pub fn expanded_bytes(&self, packed: u64) -> u64 {
        packed.saturating_mul(self.max_expansion).max(ALWAYS_UNPACKED_BYTES)
    }
}

/// Refuses a count that is past the named field of [`Limits`], naming the flag that raises it.
macro_rules! within {
    ($limits:expr, $limit:ident, $count:expr, $what:expr) => {{
        let count = $count;
        let limit = $limits.$limit;
        $crate::error::ensure!(
            count <= limit,
            LimitExceeded,
            "{count} {} is over the limit of {limit} (--{})",
            $what,
            stringify!($limit).replace('_', "-")
        )
    }};
}

pub(crate) use within;
