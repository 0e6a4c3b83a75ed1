//! From the bytes of a file to batches of cells. Formats are recognised by their content.

mod arrow;
mod conventions;
mod csv;
mod excel;
mod footprint;
mod header;
mod ingest;
pub mod json;
mod libsvm;
mod numpy;
mod options;
mod parquet;
mod pipeline;
mod source;
mod text;

use std::io::Read;
use std::sync::Arc;

pub use self::conventions::{ExpectedColumn, find_conventions};
use self::footprint::Footprint;
pub use self::ingest::{Description, ingest, read_table};
pub use self::options::{Dialect, Format, ReadOptions};
use self::pipeline::Emit;
pub use self::source::{Source, map_file};
use crate::error::{Code, Error, Result, Warning, bail, ensure};
use crate::limits::Limits;
use crate::table::Batch;

/// About how many bytes of a file make one batch.
const BATCH_BYTES: usize = 1 << 20;

/// A batch of a wide table is larger, so that each column still has some rows.
fn batch_bytes(columns: usize) -> usize {
    (columns * 8192).clamp(BATCH_BYTES, 64 * BATCH_BYTES)
}

/// A batch as a format gives it.
#[derive(Default)]
pub struct Chunk {
    /// In JSON, a later piece may have more names than an earlier one.
    pub names: Arc<[String]>,
    pub batch: Batch,
    /// The columns that a typed format held as strings.
    pub typed_strings: Vec<usize>,
    pub short_lines: ShortLines,
}

/// Lines with fewer fields than the header.
#[derive(Clone, Copy, Default)]
pub struct ShortLines {
    count: usize,
    first: Option<usize>,
}

impl ShortLines {
    pub fn add(&mut self, later: Self) {
        *self = Self { count: self.count + later.count, first: self.first.or(later.first) };
    }

    pub fn warning(self) -> Option<Warning> {
        let detail = format!(
            "{} rows have too few fields, first on line {}; their last cells count as missing",
            self.count, self.first?
        );
        Some(Warning::new("short_rows", detail))
    }
}

/// What a format needs to know to read a file.
pub struct Context<'a> {
    source: Source,
    footprint: Footprint,
    pub options: &'a ReadOptions,
    pub limits: &'a Limits,
    /// When reading for a model, the names of its inputs. They settle the header, and no row is skipped for being empty.
    expected: Option<&'a [String]>,
}

trait FormatReader: Sync {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()>;
}

/// A file whose format and dialect are known. It can be read more than once.
pub struct Reader<'a> {
    pub context: Context<'a>,
    pub dialect: Dialect,
    pub warnings: Vec<Warning>,
    pieces: Box<dyn FormatReader>,
}

impl<'a> Reader<'a> {
    pub fn open(
        source: Source,
        options: &'a ReadOptions,
        limits: &'a Limits,
        expected: Option<&'a [String]>,
    ) -> Result<Self> {
        let (source, compression) = source.decompressed(limits)?;
        let footprint = Footprint::new(&source.budget, source.len()?);
        footprint.has_columns(0)?;
        let context = Context { source, footprint, options, limits, expected };
        let mut magic = Vec::new();
        context.source.open()?.take(512).read_to_end(&mut magic)?;
        ensure!(!magic.is_empty(), InvalidFile, "the file is empty");
        let binary = options.format.or(binary_format(&magic, &context)?).filter(|format| !format.is_text());
        let head = if binary.is_some() { String::new() } else { text::head(&context)? };
        let format = binary.or(options.format).unwrap_or_else(|| text_format(&head));
        let mut dialect = Dialect::new(format, compression);
        let mut warnings = Vec::new();
        let pieces: Box<dyn FormatReader> = guarded(format, || {
            Ok(match format {
                Format::Csv | Format::Tsv => {
                    Box::new(csv::Csv::new(&head, &context, &mut dialect, &mut warnings)?) as Box<dyn FormatReader>
                }
                Format::Json | Format::Jsonl => Box::new(json::Records(format)),
                Format::Libsvm => Box::new(libsvm::Libsvm),
                Format::Arrow => Box::new(arrow::Ipc),
                Format::Parquet => Box::new(parquet::Parquet),
                Format::Npz => Box::new(numpy::Arrays::new(&context)?),
                Format::Xlsx => Box::new(excel::Sheet::new(&context, &mut dialect, &mut warnings)?),
            })
        })?;
        Ok(Self { context, dialect, warnings, pieces })
    }

    /// Runs `work` on each piece in parallel, and hands the results to `take` in order until it returns false.
    pub fn read<T: Send>(
        &self,
        work: impl Fn(Chunk) -> Result<T> + Sync,
        take: impl FnMut(T) -> Result<bool>,
    ) -> Result<()> {
        let format = self.dialect.format;
        pipeline::run(
            |emit| guarded(format, || self.pieces.read(&self.context, emit)),
            |parse| {
                let piece = guarded(format, parse)?;
                self.context.footprint.has_columns(piece.names.len()).and_then(|()| work(piece))
            },
            take,
        )
    }
}

/// The libraries that read binary formats may panic on a damaged file.
fn guarded<T>(format: Format, read: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)).unwrap_or_else(|panic| match format.is_text() {
        true => std::panic::resume_unwind(panic),
        false => Err(damaged(format)("its structure is inconsistent")),
    })
}

fn damaged<E: std::fmt::Display>(format: Format) -> impl Fn(E) -> Error {
    move |error| Code::InvalidFile.because(format!("the file cannot be read as {format:?}: {error}"))
}

fn binary_format(magic: &[u8], context: &Context) -> Result<Option<Format>> {
    Ok(Some(match magic {
        [b'P', b'A', b'R', b'1', next, ..] if !next.is_ascii_graphic() && *next != b' ' && *next != b'\t' => {
            Format::Parquet
        }
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => Format::Arrow,
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Format::Npz,
        [b'P', b'K', 3, 4, ..] => {
            let (archive, _) = context.source.archive(context.limits)?;
            let has = |ending: &str| source::member_names(&archive).any(|name| name.ends_with(ending));
            match (has("workbook.xml"), has(".npy")) {
                (true, _) => Format::Xlsx,
                (_, true) => Format::Npz,
                _ => bail!(
                    InvalidFile,
                    "this zip archive is neither .xlsx nor .npz; send the table inside it, plain or with gzip or zstd"
                ),
            }
        }
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            bail!(InvalidFile, "this is an old or encrypted Office file; save it as plain .xlsx or CSV")
        }
        _ => return Ok(None),
    }))
}

fn text_format(head: &str) -> Format {
    json::recognise(head).unwrap_or(if libsvm::recognise(head) { Format::Libsvm } else { Format::Csv })
}
