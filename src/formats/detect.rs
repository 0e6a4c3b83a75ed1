//! Works out a file's format from its first bytes, and names the files that hold no table that can be read.

use super::archive::{Archive, Contents, is_zip};
use super::context::Context;
use super::options::Format;
use super::text::{TextReader, count_lines, last_line_end};
use super::{arff, fasttext, json, libsvm};
use crate::error::{Result, bail, ensure};

/// Every signature lies within this many bytes. The furthest is tar's.
const MAGIC_BYTES: usize = 512;
/// The head of a text file is at least this long, so that it usually holds all the rows that are sampled.
const HEAD_BYTES: usize = 128 << 10;
/// The head grows until it has this many lines, or is this long.
const HEAD_LINES: usize = 20;
const MAX_HEAD_BYTES: usize = 16 << 20;
/// A file with a zero byte this near its start is not text.
const ZERO_FREE_BYTES: usize = 4096;

const NO_TABLE: &str = "send a table, such as CSV or Parquet";
const EXPORT: &str = "export the table as CSV or Parquet";
const UNPACK: &str = "send the table inside it, plain or with gzip, zstd or zip";

/// A kind of file that is sent by mistake: the offset of its signature, the signature, its name, and what to do.
type Signature = (usize, &'static [u8], &'static str, &'static str);

/// These count only in a file that has binary bytes too, since a table may start with `ORCID` or `RIFF`.
const BINARY_SIGNATURES: &[Signature] = &[
    (0, b"\x89PNG", "a PNG image", NO_TABLE),
    (0, b"\xff\xd8\xff", "a JPEG image", NO_TABLE),
    (0, b"GIF8", "a GIF image", NO_TABLE),
    (0, b"II*\0", "a TIFF image", NO_TABLE),
    (0, b"MM\0*", "a TIFF image", NO_TABLE),
    (0, b"RIFF", "a WebP image, or a WAV or AVI recording", NO_TABLE),
    (4, b"ftyp", "an MP4 video or a HEIC image", NO_TABLE),
    (0, b"\x7fELF", "a program", NO_TABLE),
    (0, b"\0\x05\x16\x07", "a macOS resource fork", NO_TABLE),
    (0, b"\xd0\xcf\x11\xe0", "an old or encrypted Office file", "save it as plain .xlsx or CSV"),
    (0, b"SQLite format 3\0", "an SQLite database", EXPORT),
    (8, b"DUCK", "a DuckDB database", EXPORT),
    (4, b"Standard Jet DB", "an Access database", EXPORT),
    (4, b"Standard ACE DB", "an Access database", EXPORT),
    (0, b"\x80\x02", "a Python pickle", EXPORT),
    (0, b"\x80\x03", "a Python pickle", EXPORT),
    (0, b"\x80\x04", "a Python pickle", EXPORT),
    (0, b"\x80\x05", "a Python pickle", EXPORT),
    (0, b"\x89HDF", "an HDF5 file", EXPORT),
    (0, b"CDF\x01", "a NetCDF file", EXPORT),
    (0, b"ORC", "an ORC file", EXPORT),
    (0, b"Obj\x01", "an Avro file", EXPORT),
    (0, b"FEA1", "a Feather file of version 1", EXPORT),
    (0, b"PARE", "an encrypted Parquet file", "send it without encryption"),
    (0, b"MATLAB ", "a MATLAB file", EXPORT),
    (0, b"RDX", "an R data file", EXPORT),
    (0, b"X\n\0\0\0", "an R data file", EXPORT),
    (0, b"$FL", "an SPSS file", EXPORT),
    (0, b"<stata_dta>", "a Stata file", EXPORT),
    (12, b"\xc2\xea\x81\x60", "a SAS file", EXPORT),
    (0, b"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (0, b"\x04\x22\x4d\x18", "compressed with LZ4", UNPACK),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive", UNPACK),
    (0, b"Rar!\x1a\x07", "a RAR archive", UNPACK),
    (257, b"ustar", "a tar archive", UNPACK),
];

/// These count unless the user names a format.
const TEXT_SIGNATURES: &[Signature] = &[
    (4, b"1AY&SY", "compressed with bzip2", UNPACK),
    (0, b"%PDF-", "a PDF document", NO_TABLE),
    (0, b"{\\rtf", "an RTF document", "save it as plain text"),
    (0, b"<!DOCTYPE html", "a web page", NO_TABLE),
    (0, b"<!DOCTYPE HTML", "a web page", NO_TABLE),
    (0, b"<!doctype html", "a web page", NO_TABLE),
    (0, b"<html", "a web page", NO_TABLE),
    (0, b"<?xml ", "an XML document", EXPORT),
    (0, b"%%MatrixMarket", "a Matrix Market file", "save it as LIBSVM, or with `scipy.sparse.save_npz`"),
    (0, b"version https://git-lfs", "a Git LFS pointer", "fetch the file itself with `git lfs pull`"),
];

/// The file's format, and its head if it is text.
pub fn detect_format(context: &Context) -> Result<(Format, String)> {
    let magic = context.source.prefix(MAGIC_BYTES)?;
    ensure!(!magic.is_empty(), InvalidFile, "the file is empty");
    let detected = binary_format(&magic, context)?;
    if detected.is_none() {
        refuse_foreign_file(&magic, context)?;
    }
    let given = context.options.format;
    if let Some(format) = given.or(detected).filter(|format| !format.is_text()) {
        return Ok((format, String::new()));
    }
    let head = read_head(context, &magic)?;
    let format = given.map_or_else(|| text_format(&head, context), Ok)?;
    Ok((format, head))
}

fn binary_format(magic: &[u8], context: &Context) -> Result<Option<Format>> {
    Ok(match magic {
        [b'P', b'A', b'R', b'1', next, ..] if !next.is_ascii_graphic() && !matches!(next, b' ' | b'\t') => {
            Some(Format::Parquet)
        }
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => Some(Format::Arrow),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Some(Format::Npz),
        _ if is_zip(magic) => match Archive::open(&context.source)?.contents()? {
            Contents::Format(format) => Some(format),
            Contents::Tables(_) => None,
        },
        _ => None,
    })
}

fn refuse_foreign_file(magic: &[u8], context: &Context) -> Result<()> {
    let is_binary = magic.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    let binary = BINARY_SIGNATURES.iter().filter(|_| is_binary);
    let text = TEXT_SIGNATURES.iter().filter(|_| context.options.format.is_none());
    for &(offset, signature, name, advice) in binary.chain(text) {
        let is_match = magic.get(offset..).is_some_and(|rest| rest.starts_with(signature));
        ensure!(!is_match, InvalidFile, "this is {name}, which linclass does not read; {advice}");
    }
    Ok(())
}

/// The start of a text file, with some whole lines however long they are.
fn read_head(context: &Context, magic: &[u8]) -> Result<String> {
    let mut text = TextReader::new(context)?;
    loop {
        text.fill(HEAD_BYTES.max(text.pending.len()))?;
        if let Some(zero) = text.pending[..text.pending.floor_char_boundary(ZERO_FREE_BYTES)].find('\0') {
            return refuse_binary_file(magic, count_lines(&text.pending[..zero]) + 1);
        }
        if text.ended {
            return Ok(text.pending);
        }
        if count_lines(&text.pending) >= HEAD_LINES || text.pending.len() >= MAX_HEAD_BYTES {
            text.pending.truncate(last_line_end(text.pending.as_bytes()).unwrap_or(text.pending.len()));
            return Ok(text.pending);
        }
        // A JSON document may be one line that never ends.
        if json::recognise(&text.pending) == Some(Format::Json) {
            return Ok(text.pending);
        }
    }
}

fn refuse_binary_file<T>(magic: &[u8], line: usize) -> Result<T> {
    let encoding = match magic {
        [1..=255, 0, 1..=255, 0, ..] => "utf-16le",
        [0, 1..=255, 0, 1..=255, ..] => "utf-16be",
        _ => bail!(
            InvalidFile,
            "the file is not text, since line {line} has a zero byte, nor is it Parquet, Arrow, NumPy or .xlsx"
        ),
    };
    bail!(InvalidFile, "the file seems to be UTF-16 with no byte-order mark; add `encoding={encoding}`")
}

fn text_format(head: &str, context: &Context) -> Result<Format> {
    ensure!(
        !json::follows_remarks(head),
        InvalidFile,
        "the file is JSON below a comment or a Markdown fence, which JSON does not allow; remove those lines"
    );
    let has_csv_options = context.options.delimiter.is_some() || context.options.header.is_some();
    Ok(if let Some(format) = json::recognise(head) {
        format
    } else if arff::recognise(head) {
        Format::Arff
    } else if !has_csv_options && fasttext::recognise(head) {
        Format::Fasttext
    } else if libsvm::recognise(head) {
        Format::Libsvm
    } else {
        Format::Csv
    })
}
