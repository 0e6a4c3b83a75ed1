//! Splits many plain lines at once: those that have no quotes, and a field for every column. Most lines are such.

use memchr::{memchr, memchr_iter};

use crate::linalg::vectorised;
use crate::memory;

/// One mask covers this many bytes.
const MASK_BYTES: usize = u64::BITS as usize;
/// Offsets are written this many at a time, since a loop over each would mispredict its end.
const OFFSET_GROUP: usize = 4;

/// Where the fields of some lines lie.
pub struct PlainLines {
    width: usize,
    /// The offset of each field, and then the length of the text. Any entries after `fields` are stale.
    starts: Vec<u32>,
    fields: usize,
    /// The bytes after the last field of a line: one for LF and two for CRLF.
    line_end_bytes: usize,
}

impl PlainLines {
    pub fn new(width: usize) -> Self {
        Self { width, starts: Vec::new(), fields: 0, line_end_bytes: 1 }
    }

    /// Splits text that ends with a line feed. Returns false if some line is not plain.
    pub fn split(&mut self, text: &[u8], delimiter: u8) -> bool {
        if memchr(b'"', text).is_some() {
            return false;
        }
        self.find_starts(text, delimiter);
        let lines = memchr_iter(b'\n', text).count();
        let line_end: &[u8] = if text.ends_with(b"\r\n") { b"\r\n" } else { b"\n" };
        self.line_end_bytes = line_end.len();
        let mut line_starts = self.starts[..=self.fields].iter().step_by(self.width).skip(1);
        self.fields == lines * self.width
            && memchr_iter(b'\r', text).count() == lines * (line_end.len() - 1)
            && line_starts.all(|&start| text[..start as usize].ends_with(line_end))
    }

    fn find_starts(&mut self, text: &[u8], delimiter: u8) {
        let length = self.starts.len().max(text.len() + 1 + MASK_BYTES);
        memory::resize(&mut self.starts, length, 0);
        let (whole, rest) = text.as_chunks::<MASK_BYTES>();
        let mut last = [!delimiter | 0x80; MASK_BYTES];
        last[..rest.len()].copy_from_slice(rest);
        let starts = &mut self.starts[1..];
        self.fields = vectorised(
            #[inline(always)]
            || {
                let mut count = 0;
                for (first, bytes) in (1u32..).step_by(MASK_BYTES).zip(whole.iter().chain([&last])) {
                    let mut mask = separator_mask(bytes, delimiter);
                    let found = mask.count_ones() as usize;
                    for group in
                        starts[count..][..found.next_multiple_of(OFFSET_GROUP)].as_chunks_mut::<OFFSET_GROUP>().0
                    {
                        for start in group {
                            *start = first + mask.trailing_zeros();
                            mask &= mask.wrapping_sub(1);
                        }
                    }
                    count += found;
                }
                count
            },
        );
    }

    pub fn lines(&self) -> usize {
        self.fields / self.width
    }

    /// The start and the end of one field of each line.
    #[inline(always)]
    pub fn column(&self, column: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        (0..self.lines()).map(move |line| self.field(line, column))
    }

    #[inline(always)]
    pub fn field(&self, line: usize, column: usize) -> (usize, usize) {
        let index = line * self.width + column;
        let separator_bytes = if column + 1 == self.width { self.line_end_bytes } else { 1 };
        (self.starts[index] as usize, self.starts[index + 1] as usize - separator_bytes)
    }
}

/// A bit for each byte that is the delimiter or a line feed.
#[inline(always)]
fn separator_mask(bytes: &[u8; MASK_BYTES], delimiter: u8) -> u64 {
    /// Multiplying by this gathers the low bits of eight bytes in the top one.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let flags: [u8; MASK_BYTES] = std::array::from_fn(|at| u8::from((bytes[at] == delimiter) | (bytes[at] == b'\n')));
    let words = flags.as_chunks::<8>().0.iter().enumerate();
    words.fold(0, |mask, (index, &word)| mask | (u64::from_le_bytes(word).wrapping_mul(GATHER) >> 56) << (8 * index))
}
