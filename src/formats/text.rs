//! A file as UTF-8 text, a stretch at a time.

use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::source::Stream;
use super::{BATCH_BYTES, Context};
use crate::error::{Code, Result, bail, ensure, quoted};
use crate::limits::within;

const HEAD_BYTES: usize = 128 << 10;

pub struct Text<'a> {
    context: &'a Context<'a>,
    stream: Box<dyn Stream>,
    /// ASCII is the same in every encoding that can be guessed, so the guess waits for something else.
    decoder: Option<Decoder>,
    raw: Vec<u8>,
    /// What has been decoded and not yet taken.
    pub pending: String,
    pub ended: bool,
    /// The number of the line that `pending` starts in.
    line: usize,
}

impl<'a> Text<'a> {
    pub fn new(context: &'a Context) -> Result<Self> {
        if let Some(label) = &context.options.encoding {
            let unknown =
                || Code::InvalidQuery.because(format!("`encoding`: {} is not a known encoding", quoted(label)));
            let encoding = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)?;
            context.source.encoding.get_or_init(|| encoding);
        }
        let decoder = context.source.encoding.get().map(|encoding| encoding.new_decoder());
        Ok(Self {
            context,
            stream: context.source.open()?,
            decoder,
            raw: Vec::new(),
            pending: String::new(),
            ended: false,
            line: 1,
        })
    }

    /// Decodes `bytes` more of the file into `pending`.
    pub fn fill(&mut self, bytes: usize) -> Result<()> {
        self.raw.clear();
        self.raw.reserve(bytes.min(self.context.source.len()? as usize + 1));
        self.ended = self.stream.by_ref().take(bytes as u64).read_to_end(&mut self.raw)? < bytes;
        if self.decoder.is_none() && !self.raw.is_ascii() {
            let sample = &self.raw[Encoding::ascii_valid_up_to(&self.raw).saturating_sub(64)..];
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&sample[..sample.len().min(16 << 10)], false);
            self.decoder = Some(detector.guess(None, Utf8Detection::Allow).new_decoder());
        }
        let Some(decoder) = &mut self.decoder else {
            self.pending.push_str(str::from_utf8(&self.raw).expect("it is ASCII"));
            return Ok(());
        };
        self.pending.reserve(decoder.max_utf8_buffer_length_without_replacement(self.raw.len()).unwrap_or_default());
        let (result, _) = decoder.decode_to_string_without_replacement(&self.raw, &mut self.pending, self.ended);
        let encoding = self.context.source.encoding.get_or_init(|| decoder.encoding()).name();
        if let DecoderResult::Malformed(..) = result {
            bail!(
                InvalidFile,
                "line {}: the text is not valid {encoding}; name its encoding with `encoding`",
                self.line + count_lines(&self.pending)
            );
        }
        Ok(())
    }

    /// The next stretch of whole rows, with its first line's number. `cut` says where the last whole row of some text ends.
    pub fn rows(&mut self, bytes: usize, cut: impl Fn(&str) -> Option<usize>) -> Result<Option<(String, usize)>> {
        let end = loop {
            if !self.ended {
                self.fill(bytes.max(self.pending.len()))?;
            }
            match if self.ended { Some(self.pending.len()) } else { cut(&self.pending) } {
                Some(end) => break end,
                None => self.check_row_size().map_err(|error| error.at(format_args!("line {}", self.line)))?,
            }
        };
        let rest = self.pending.split_off(end);
        let (rows, line) = (std::mem::replace(&mut self.pending, rest), self.line);
        self.line += count_lines(&rows);
        Ok((!rows.is_empty()).then_some((rows, line)))
    }

    pub fn lines(&mut self) -> Result<Option<(String, usize)>> {
        self.rows(BATCH_BYTES, |text| last_line_end(text.as_bytes()))
    }

    fn check_row_size(&self) -> Result<()> {
        within!(self.context.limits, max_row_bytes, self.pending.len(), "bytes in a row");
        Ok(())
    }
}

/// The start of a file, with some whole lines however long they are.
pub fn head(context: &Context) -> Result<String> {
    let mut text = Text::new(context)?;
    loop {
        text.fill(HEAD_BYTES.max(text.pending.len()))?;
        let start = &text.pending[..text.pending.floor_char_boundary(4096)];
        ensure!(
            !start.contains('\0'),
            InvalidFile,
            "the file is not text, nor Parquet, Arrow, .npz or .xlsx; if it is UTF-16 with no byte-order mark, add `encoding=utf-16le`"
        );
        if text.ended {
            return Ok(text.pending);
        }
        let is_enough = count_lines(&text.pending) >= 20 || text.pending.len() >= 16 << 20;
        if is_enough || super::json::recognise(&text.pending) == Some(super::Format::Json) {
            text.pending
                .truncate(last_line_end(text.pending.as_bytes()).filter(|_| is_enough).unwrap_or(text.pending.len()));
            return Ok(text.pending);
        }
    }
}

/// Just after the last line end, not counting a final CR that an LF may yet follow.
pub fn last_line_end(text: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map(|at| at + 1)
}

pub fn count_lines(text: &str) -> usize {
    let count = |end| memchr::memchr_iter(end, text.as_bytes()).count();
    Some(count(b'\n')).filter(|&lines| lines > 0).unwrap_or_else(|| count(b'\r'))
}

/// Lines with any ending.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(if text.contains('\n') { '\n' } else { '\r' }).map(str::trim)
}
