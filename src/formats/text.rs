//! Reads a file as UTF-8 text, in blocks of whole rows.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult};

use super::chunk::CHUNK_BYTES;
use super::context::Context;
use super::encoding::detect_encoding;
use super::source::ReadSeek;
use crate::error::{Result, bail};
use crate::limits::within;
use crate::memory;

/// Some whole rows of a text file.
pub struct TextBlock {
    pub text: String,
    /// The number of its first line in the file, counted from 1.
    pub first_line: usize,
}

impl TextBlock {
    /// The lines that are not blank, trimmed, each with its number.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (self.first_line..).zip(lines(&self.text)).filter(|(_, line)| !line.is_empty())
    }
}

pub struct TextReader<'a> {
    context: &'a Context<'a>,
    file: Box<dyn ReadSeek>,
    /// ASCII is the same in every encoding that can be detected, so there is no decoder until something else is read.
    decoder: Option<Decoder>,
    /// The text that has been decoded and not yet taken.
    pub pending: String,
    pub ended: bool,
    /// The number of the line that `pending` starts in.
    line: usize,
}

impl<'a> TextReader<'a> {
    pub fn new(context: &'a Context) -> Result<Self> {
        Ok(Self {
            context,
            file: context.source.open()?,
            decoder: context.encoding.get().map(|encoding| encoding.new_decoder()),
            pending: String::new(),
            ended: false,
            line: 1,
        })
    }

    /// Decodes `bytes` more of the file into `pending`.
    pub fn fill(&mut self, bytes: usize) -> Result<()> {
        // ASCII needs no decoding, so it is read straight to where it is wanted.
        let mut raw = if self.decoder.is_none() { std::mem::take(&mut self.pending).into_bytes() } else { Vec::new() };
        let start = raw.len();
        memory::grow(&mut raw, bytes.min(self.context.source.size()? as usize + 1));
        self.ended = self.file.by_ref().take(bytes as u64).read_to_end(&mut raw)? < bytes;
        if self.decoder.is_none() && !raw[start..].is_ascii() {
            let encoding = detect_encoding(&self.context.source)?;
            self.decoder = Some(self.context.encoding.get_or_init(|| encoding).new_decoder());
            self.pending = String::from_utf8(raw.drain(..start).collect()).expect("it is ASCII");
        }
        let Some(decoder) = &mut self.decoder else {
            self.pending = String::from_utf8(raw).expect("it is ASCII");
            return Ok(());
        };
        let most = decoder.max_utf8_buffer_length_without_replacement(raw.len()).unwrap_or_default();
        memory::grow_text(&mut self.pending, most);
        let (result, _) = decoder.decode_to_string_without_replacement(&raw, &mut self.pending, self.ended);
        if let DecoderResult::Malformed(..) = result {
            bail!(
                InvalidFile,
                "line {}: the text is not valid {}; name its encoding with `encoding`",
                self.line + count_lines(&self.pending),
                decoder.encoding().name()
            );
        }
        Ok(())
    }

    /// The next block of about `bytes` bytes. `last_row_end` says where the last whole row of some text ends.
    pub fn next_rows(
        &mut self,
        bytes: usize,
        last_row_end: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<Option<TextBlock>> {
        let end = loop {
            if !self.ended {
                self.fill(bytes.max(self.pending.len()))?;
            }
            if self.ended {
                break self.pending.len();
            }
            if let Some(end) = last_row_end(self.pending.as_bytes()) {
                break end;
            }
            self.check_row_size().map_err(|error| error.at(format_args!("line {}", self.line)))?;
        };
        let rest = self.pending.split_off(end);
        let block = TextBlock { text: std::mem::replace(&mut self.pending, rest), first_line: self.line };
        self.line += count_lines(&block.text);
        Ok((!block.text.is_empty()).then_some(block))
    }

    /// The next block of a format that has one row a line.
    pub fn next_lines(&mut self) -> Result<Option<TextBlock>> {
        self.next_rows(CHUNK_BYTES, last_line_end)
    }

    fn check_row_size(&self) -> Result<()> {
        within!(self.context.limits, max_row_bytes, self.pending.len(), "bytes in a row");
        Ok(())
    }
}

/// The offset just after the last line end. A final CR does not count, since an LF may yet follow it.
pub fn last_line_end(text: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map(|offset| offset + 1)
}

pub fn count_lines(text: &str) -> usize {
    match memchr::memchr_iter(b'\n', text.as_bytes()).count() {
        0 => memchr::memchr_iter(b'\r', text.as_bytes()).count(),
        lines => lines,
    }
}

/// Splits text into trimmed lines, whether they end in LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(if text.contains('\n') { '\n' } else { '\r' }).map(str::trim)
}
