//! Opens a file of any format, and reads its chunks.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::chunk::Chunk;
use super::context::Context;
use super::detect::detect_format;
use super::expansion::Expansion;
use super::options::{Dialect, Format, ReadOptions, damaged};
use super::pipeline::{self, FormatReader};
use super::source::Source;
use super::unpack::{Part, Unpacker};
use super::{arff, arrow, csv, excel, fasttext, json, libsvm, numpy, parquet};
use crate::error::{Result, Warning, ensure, listed};
use crate::limits::Limits;
use crate::memory;

/// A file whose format and dialect are known. It can be read more than once.
pub struct Reader<'a> {
    pub context: Context<'a>,
    pub dialect: Dialect,
    pub warnings: Vec<Warning>,
    format_reader: Box<dyn FormatReader>,
}

impl<'a> Reader<'a> {
    /// `expected_names` are the columns that a model looks for, when the file is to be scored.
    pub fn open(
        source: Source,
        options: &'a ReadOptions,
        limits: &'a Limits,
        expected_names: Option<&'a [String]>,
    ) -> Result<Self> {
        let Unpacker { mut parts, outermost, .. } = Unpacker::unpack(vec![Part::unnamed(source)], limits)?;
        ensure!(
            parts.len() == 1,
            InvalidFile,
            "the zip archive holds several tables, {}; send one of them, or upload it as a dataset if they are parts of one",
            listed(parts.iter().map(|part| &part.path))
        );
        Self::open_unpacked(parts.remove(0).source, outermost, options, limits, expected_names)
    }

    pub(super) fn open_unpacked(
        source: Source,
        compression: Option<&str>,
        options: &'a ReadOptions,
        limits: &'a Limits,
        expected_names: Option<&'a [String]>,
    ) -> Result<Self> {
        let context = Context::new(source, options, limits, expected_names)?;
        let (format, head) = detect_format(&context)?;
        let mut dialect = Dialect::new(format, compression);
        let mut warnings = Vec::new();
        let format_reader = catch_panics(format, || open_format(&head, &context, &mut dialect, &mut warnings))?;
        Ok(Self { context, dialect, warnings, format_reader })
    }

    /// Reads records that the program has itself. `read` hands them over from the start, each time that it is called.
    /// `stand_in` is any source, whose size the limit on expansion goes by.
    pub fn of_records(
        read: impl Fn(&mut dyn json::Fields) -> Result<()> + Sync + 'static,
        stand_in: Source,
        options: &'a ReadOptions,
        limits: &'a Limits,
    ) -> Result<Self> {
        let (context, dialect) = (Context::new(stand_in, options, limits, None)?, Dialect::new(Format::Jsonl, None));
        Ok(Self { context, dialect, warnings: Vec::new(), format_reader: Box::new(json::RecordReader(read)) })
    }

    /// Runs `work` on each chunk in parallel, and hands the results to `take` in order until it returns false.
    pub fn read<T: Send>(
        &self,
        work: impl Fn(Chunk) -> Result<T> + Sync,
        take: impl FnMut(T) -> Result<bool>,
    ) -> Result<()> {
        let format = self.dialect.format;
        let expansion = Expansion::new(self.context.source.size()?, self.context.limits);
        pipeline::run(
            || expansion.chunk_bytes(),
            |emit| catch_panics(format, || self.format_reader.read(&self.context, emit)),
            |task| {
                let chunk = catch_panics(format, task)?;
                expansion.add(&chunk.batch)?;
                work(chunk)
            },
            take,
        )
    }
}

fn open_format(
    head: &str,
    context: &Context,
    dialect: &mut Dialect,
    warnings: &mut Vec<Warning>,
) -> Result<Box<dyn FormatReader>> {
    Ok(match dialect.format {
        Format::Csv | Format::Tsv => Box::new(csv::CsvReader::new(head, context, dialect, warnings)?),
        Format::Json | Format::Jsonl => Box::new(json::JsonReader(dialect.format)),
        Format::Libsvm => Box::new(libsvm::LibsvmReader),
        Format::Arff => Box::new(arff::ArffReader::new(context)?),
        Format::Fasttext => Box::new(fasttext::FastTextReader),
        Format::Arrow => Box::new(arrow::IpcReader::new(context)?),
        Format::Parquet => Box::new(parquet::ParquetReader),
        Format::Npz => Box::new(numpy::NumpyReader::new(context)?),
        Format::Xlsx => Box::new(excel::SheetReader::new(context, dialect, warnings)?),
    })
}

/// The libraries that read binary formats may panic on a damaged file, which is the file's fault.
fn catch_panics<T>(format: Format, read: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(result) => result,
        Err(panic) if format.is_text() || memory::is_refusal(&*panic) => resume_unwind(panic),
        Err(_) => Err(damaged(format)("its structure is inconsistent")),
    }
}
