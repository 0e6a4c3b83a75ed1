//! What a user may say about a file, and what was found out about it.

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::error::{Code, Error, Result, bail, quoted};
use crate::table::number::Decimal;
use crate::table::time::DateOrder;
use crate::table::{Conventions, ParseOptions};

/// A line feed as the delimiter makes each line one cell.
pub const NO_DELIMITER: u8 = b'\n';

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = FileFormat)]
pub enum Format {
    Csv,
    Tsv,
    Json,
    #[serde(alias = "ndjson")]
    Jsonl,
    Parquet,
    Arrow,
    Libsvm,
    #[serde(alias = "npy")]
    Npz,
    Xlsx,
    Arff,
    Fasttext,
}

impl Format {
    pub fn is_text(self) -> bool {
        !matches!(self, Self::Parquet | Self::Arrow | Self::Npz | Self::Xlsx)
    }

    /// Whether its numbers and dates may be spelt by local conventions.
    pub fn has_spelt_cells(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv | Self::Xlsx)
    }

    pub fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::Jsonl)
    }
}

/// Makes a function that turns a library's complaint about a file into an error.
pub fn damaged<E: std::fmt::Display>(format: Format) -> impl Fn(E) -> Error {
    move |error| Code::InvalidFile.because(format!("the file cannot be read as {format:?}: {error}"))
}

/// What it means if some rows or parts lack a column that others have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Absent {
    #[default]
    Error,
    Missing,
}

/// Overrides for what is otherwise worked out from the file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReadOptions {
    #[param(inline)]
    pub format: Option<Format>,
    /// One character, or `comma`, `semicolon`, `tab`, `bar`, `space` or `none`.
    pub delimiter: Option<String>,
    /// Whether the first row holds the names.
    pub header: Option<bool>,
    /// How many non-blank rows to skip above the table.
    pub skip_rows: Option<usize>,
    #[param(inline)]
    pub decimal: Option<Decimal>,
    #[param(inline)]
    pub date_order: Option<DateOrder>,
    /// Cells that mean missing, separated by commas.
    pub missing: Option<String>,
    /// A WHATWG label, such as `utf-8`, `windows-1252` or `utf-16le`.
    pub encoding: Option<String>,
    /// A sheet's name, or its number counted from 1.
    pub sheet: Option<String>,
    /// Keeps levels apart that differ only in case.
    pub case_sensitive: Option<bool>,
}

impl ReadOptions {
    pub fn conventions(&self) -> Conventions {
        Conventions { decimal: self.decimal, date_order: self.date_order }
    }

    /// The options that hold for every column.
    pub fn parse_options(&self) -> ParseOptions {
        let words =
            self.missing.iter().flat_map(|words| words.split(',')).map(str::trim).filter(|word| !word.is_empty());
        ParseOptions {
            missing: words.map(str::to_owned).collect(),
            case_sensitive: self.case_sensitive.unwrap_or(false),
            ..ParseOptions::default()
        }
    }

    pub(super) fn encoding(&self) -> Result<Option<&'static Encoding>> {
        let Some(label) = &self.encoding else { return Ok(None) };
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            None => bail!(InvalidQuery, "`encoding`: {} is not a known encoding", quoted(label)),
            known => Ok(known),
        }
    }

    pub(super) fn delimiter(&self) -> Result<Option<u8>> {
        let Some(given) = self.delimiter.as_deref() else {
            return Ok((self.format == Some(Format::Tsv)).then_some(b'\t'));
        };
        Ok(Some(match (given, given.as_bytes()) {
            ("comma", _) => b',',
            ("semicolon", _) => b';',
            ("tab" | "\\t", _) => b'\t',
            ("bar" | "pipe", _) => b'|',
            ("space", _) => b' ',
            ("none", _) => NO_DELIMITER,
            (_, &[byte]) if !matches!(byte, b'"' | b'\r') => byte,
            _ => bail!(
                InvalidQuery,
                "`delimiter`: {} is not one character, nor comma, semicolon, tab, bar, space or none",
                quoted(given)
            ),
        }))
    }
}

/// How a file was read.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Dialect {
    pub format: Format,
    /// `gzip`, `zstd` or `zip`.
    pub compression: Option<String>,
    pub encoding: Option<String>,
    pub delimiter: Option<String>,
    pub header: Option<bool>,
    /// Non-blank rows above the table.
    pub skip_rows: Option<usize>,
    pub sheet: Option<String>,
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateOrder>,
}

impl Dialect {
    pub(super) fn new(format: Format, compression: Option<&str>) -> Self {
        Self {
            format,
            compression: compression.map(str::to_owned),
            encoding: None,
            delimiter: None,
            header: None,
            skip_rows: None,
            sheet: None,
            decimal: None,
            date_order: None,
        }
    }
}

impl Absent {
    /// Whether a part of this format may lack columns. In JSON an absent key is a missing value anyway.
    pub fn allows(self, format: Format) -> bool {
        self == Self::Missing || format.is_json()
    }
}
