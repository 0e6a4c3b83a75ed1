//! A file of the log, which is written once and holds either predictions or labels.
//!
//! It is `LINCLOGS`, the format version as a `u32`, and then a zstd stream of records. A record is a tag byte, a time as
//! `i64` milliseconds since 1970, a length as a `u32`, and that many bytes: a [`LogLayout`] as JSON, which holds for the
//! predictions after it, or a block of rows.

use std::io::{self, Write};

use super::block::{Cursor, Prediction, damaged};
use super::layout::LogLayout;
use crate::error::{Result, ensure};
use crate::memory::{self, ReservingWriter};

const MAGIC: &[u8; 8] = b"LINCLOGS";
const VERSION: u32 = 1;
const LAYOUT: u8 = 0;
const ROWS: u8 = 1;
/// This level only looks for long repeats, and is several times quicker than those that also code single bytes.
const COMPRESSION_LEVEL: i32 = -20;

pub struct Writer<W: Write> {
    stream: io::BufWriter<zstd::Encoder<'static, W>>,
    /// What has been written, before compression.
    pub plain_bytes: usize,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> Result<Self> {
        out.write_all(MAGIC)?;
        out.write_all(&VERSION.to_le_bytes())?;
        Ok(Self { stream: io::BufWriter::new(zstd::Encoder::new(out, COMPRESSION_LEVEL)?), plain_bytes: 0 })
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.plain_bytes += bytes.len();
        Ok(self.stream.write_all(bytes)?)
    }

    fn record(&mut self, tag: u8, time: i64, bytes: &[u8]) -> Result<()> {
        let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
        let parts = [&[tag][..], &time.to_le_bytes(), &length.to_le_bytes(), bytes];
        parts.into_iter().try_for_each(|part| self.write(part))
    }

    pub fn layout(&mut self, layout: &LogLayout) -> Result<()> {
        self.record(LAYOUT, 0, &serde_json::to_vec(layout).map_err(io::Error::from)?)
    }

    /// Writes the bytes of a block.
    pub fn rows(&mut self, time: i64, bytes: &[u8]) -> Result<()> {
        self.record(ROWS, time, bytes)
    }

    /// Adds all that another file holds.
    pub fn append(&mut self, file: &[u8]) -> Result<()> {
        self.write(&decompress(file)?)
    }

    pub fn finish(self) -> Result<W> {
        Ok(self.stream.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?)
    }
}

fn decompress(file: &[u8]) -> Result<Vec<u8>> {
    let mut rest = Cursor(file.strip_prefix(MAGIC).ok_or_else(|| damaged("it is not a linclass log"))?);
    let version = u32::from_le_bytes(rest.array()?);
    ensure!(
        version <= VERSION,
        UnknownFormatVersion,
        "the log has format version {version}, and this linclass reads up to {VERSION}; upgrade linclass"
    );
    let mut records = ReservingWriter::default();
    zstd::stream::copy_decode(rest.0, &mut records).map_err(damaged)?;
    Ok(records.0)
}

/// Calls `visit(layout, time, rows)` for each block.
fn for_each_block(file: &[u8], mut visit: impl FnMut(Option<&LogLayout>, i64, Cursor) -> Result<()>) -> Result<()> {
    let records = decompress(file)?;
    let mut records = Cursor(&records);
    let (mut layout, mut layout_json) = (None, &[][..]);
    while !records.0.is_empty() {
        memory::check();
        match (records.array()?, i64::from_le_bytes(records.array()?), records.list()?) {
            // Files that have been joined repeat their layout.
            ([LAYOUT], _, json) if json == layout_json => {}
            ([LAYOUT], _, json) => (layout, layout_json) = (Some(memory::from_json(json).map_err(damaged)?), json),
            ([ROWS], time, rows) => visit(layout.as_ref(), time, Cursor(rows))?,
            _ => return Err(damaged("a record is of an unknown kind")),
        }
    }
    Ok(())
}

pub(super) fn for_each_prediction(file: &[u8], mut visit: impl FnMut(Prediction) -> Result<()>) -> Result<()> {
    for_each_block(file, |layout, time, rows| {
        let layout = layout.ok_or_else(|| damaged("its rows have no layout"))?;
        let mut rows = Cursor(rows.0);
        while !rows.0.is_empty() {
            visit(rows.prediction(layout, time)?)?;
        }
        Ok(())
    })
}

/// Calls `visit(time, key, label)` for each label, in the order in which they came.
pub(super) fn for_each_label(file: &[u8], mut visit: impl FnMut(i64, &str, &str)) -> Result<()> {
    for_each_block(file, |_, time, mut rows| {
        while !rows.0.is_empty() {
            visit(time, rows.text()?, rows.text()?);
        }
        Ok(())
    })
}

/// Keys are only counted by this, and only within one process. In 64 bits a clash is as good as impossible.
pub(super) fn hash_key(key: &str) -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), key)
}

/// The hashes of the keys in a file of predictions, in ascending order.
pub fn key_hashes(file: &[u8]) -> Result<Vec<u64>> {
    let mut hashes = Vec::new();
    for_each_prediction(file, |row| {
        memory::push(&mut hashes, hash_key(row.key));
        Ok(())
    })?;
    hashes.sort_unstable();
    hashes.dedup();
    hashes.shrink_to_fit();
    Ok(hashes)
}

/// The key of the last row that has one, in a file of predictions.
pub fn last_key(file: &[u8]) -> Result<String> {
    let mut last = String::new();
    for_each_prediction(file, |row| {
        if !row.key.is_empty() {
            row.key.clone_into(&mut last);
        }
        Ok(())
    })?;
    Ok(last)
}
