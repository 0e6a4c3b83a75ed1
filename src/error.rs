//! The one error type: a stable code, and a sentence that says what to change.

use std::io;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A message shows this many characters of a name or a cell, and this many items of a list.
const MAX_QUOTED_CHARS: usize = 60;
const MAX_LISTED: usize = 8;

/// What kind of thing went wrong. Programs match on this, so codes never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    MalformedRequest,
    InvalidQuery,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    Conflict,
    LimitExceeded,
    UnsupportedEncoding,
    Overloaded,
    IdempotencyKeyReused,
    InvalidFile,
    AmbiguousFile,
    InvalidSpec,
    UnknownColumn,
    InvalidTarget,
    InvalidColumn,
    InvalidRow,
    Unsupported,
    Diverged,
    NotEnoughMemory,
    TimedOut,
    Cancelled,
    TooManyAttempts,
    StorageFull,
    UnknownFormatVersion,
    DamagedData,
    Unavailable,
    Internal,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[error("{detail}")]
pub struct Error {
    pub code: Code,
    pub detail: String,
}

impl std::fmt::Display for Code {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(out)
    }
}

impl Code {
    pub fn because(self, detail: impl Into<String>) -> Error {
        Error { code: self, detail: detail.into() }
    }
}

impl Error {
    /// A panic's message may quote the data, so it is left out.
    pub fn panicked() -> Self {
        Code::Internal.because("linclass panicked, which is a fault in linclass; its log says where")
    }

    /// Puts the place where it happened, such as a row or a file, before the detail.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        self.code.because(format!("{place}: {}", self.detail))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // Readers that are stacked on `io::Read` carry their own errors inside it.
        error.downcast::<Self>().unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Code::StorageFull.because("the data folder's disk is full")
            }
            _ => Code::Internal.because(error.to_string()),
        })
    }
}

/// Returns early with an error: `bail!(InvalidSpec, "`{field}` must be positive")`.
macro_rules! bail {
    ($code:ident, $($detail:tt)*) => {
        return Err($crate::error::Code::$code.because(format!($($detail)*)))
    };
}

/// Bails unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $code:ident, $($detail:tt)*) => {
        match $condition {
            true => {}
            false => $crate::error::bail!($code, $($detail)*),
        }
    };
}

pub(crate) use {bail, ensure};

/// Something that did not stop the work but that the user should know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    pub code: String,
    pub detail: String,
}

impl Warning {
    pub fn new(code: &str, detail: impl Into<String>) -> Self {
        Self { code: code.to_owned(), detail: detail.into() }
    }
}

/// Users' text as a message shows it: in backticks, and cut short.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}

/// The first few of `names`, quoted, and how many more there are.
pub fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(MAX_LISTED).map(|name| quoted(name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Ends a message about an unknown name with the nearest known one.
pub fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let start = |name: &str| name.chars().take(MAX_QUOTED_CHARS).collect::<String>().to_lowercase();
    let unknown = start(unknown);
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&unknown, &start(name)), name))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, name)| format!("; the nearest is {}", quoted(name)))
}
