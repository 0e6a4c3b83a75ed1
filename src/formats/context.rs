//! What every format's reader is given: the file, the options and the limits.

use std::sync::OnceLock;

use encoding_rs::Encoding;

use super::options::ReadOptions;
use super::source::Source;
use crate::error::Result;
use crate::limits::Limits;

pub struct Context<'a> {
    pub(super) source: Source,
    pub options: &'a ReadOptions,
    pub limits: &'a Limits,
    /// When reading for a model, these are the names that it looks for. They settle which row is the header.
    pub(super) expected_names: Option<&'a [String]>,
    /// It is known once the options or a byte that is not ASCII have settled it.
    pub(super) encoding: OnceLock<&'static Encoding>,
}

impl<'a> Context<'a> {
    pub(super) fn new(
        source: Source,
        options: &'a ReadOptions,
        limits: &'a Limits,
        expected_names: Option<&'a [String]>,
    ) -> Result<Self> {
        let encoding = options.encoding()?.map_or_else(OnceLock::new, OnceLock::from);
        Ok(Self { source, options, limits, expected_names, encoding })
    }

    /// A file that is being scored is owed an answer for every row, even an empty one.
    pub(super) fn is_scoring(&self) -> bool {
        self.expected_names.is_some()
    }
}
