//! Builds an array of strings.

use arrow_array::StringArray;
use arrow_buffer::OffsetBuffer;

use crate::memory;

/// A string of up to this many bytes is copied with what follows it, since a copy of a fixed length has no branch to
/// mispredict.
const WINDOW_BYTES: usize = 16;

/// Strings laid end to end.
pub struct Strings {
    bytes: Vec<u8>,
    ends: Vec<i32>,
}

impl Default for Strings {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

impl Strings {
    pub fn with_capacity(count: usize, bytes: usize) -> Self {
        let mut ends = memory::with_capacity(count + 1);
        ends.push(0);
        Self { bytes: memory::with_capacity(bytes), ends }
    }

    pub fn count(&self) -> usize {
        self.ends.len() - 1
    }

    pub(super) fn capacity_bytes(&self) -> usize {
        self.bytes.capacity() + size_of::<i32>() * self.ends.capacity()
    }

    pub(super) fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.ends[index] as usize..self.ends[index + 1] as usize]
    }

    #[inline(always)]
    pub fn push(&mut self, text: &str) {
        self.push_bytes(text.as_bytes());
    }

    /// Adds empty strings until there are so many.
    #[inline(always)]
    pub fn pad(&mut self, count: usize) {
        if let Some(more @ 1..) = count.checked_sub(self.count()) {
            memory::grow(&mut self.ends, more);
            self.ends.resize(count + 1, self.bytes.len() as i32);
        }
    }

    /// The bytes must be UTF-8.
    #[inline(always)]
    pub(super) fn push_bytes(&mut self, text: &[u8]) {
        memory::grow(&mut self.bytes, text.len());
        self.bytes.extend_from_slice(text);
        memory::push(&mut self.ends, self.bytes.len() as i32);
    }

    /// Adds pieces of `source`, each given by the offsets of its start and its end.
    #[inline(always)]
    pub fn extend_from(&mut self, source: &str, pieces: impl Iterator<Item = (usize, usize)> + Clone) {
        let source = source.as_bytes();
        let mut end = self.bytes.len();
        let added: usize = pieces.clone().map(|(start, end)| end - start).sum();
        memory::grow(&mut self.bytes, added + WINDOW_BYTES);
        self.bytes.resize(end + added + WINDOW_BYTES, 0);
        let bytes = &mut self.bytes[..];
        self.ends.extend(pieces.map(|(start, stop)| {
            let length = stop - start;
            match source[start..].first_chunk::<WINDOW_BYTES>() {
                Some(window) if length <= WINDOW_BYTES => bytes[end..][..WINDOW_BYTES].copy_from_slice(window),
                _ => bytes[end..][..length].copy_from_slice(&source[start..stop]),
            }
            end += length;
            end as i32
        }));
        self.bytes.truncate(end);
    }

    /// As [`Self::push`], and quicker if `text` is a short piece of `source`.
    #[inline(always)]
    pub fn push_from(&mut self, text: &str, source: &str) {
        let offset = text.as_ptr().addr().wrapping_sub(source.as_ptr().addr());
        let rest = source.as_bytes().get(offset..).filter(|_| text.len() <= WINDOW_BYTES);
        let Some(window) = rest.and_then(<[u8]>::first_chunk::<WINDOW_BYTES>) else { return self.push(text) };
        let end = self.bytes.len() + text.len();
        self.bytes.extend_from_slice(window);
        self.bytes.truncate(end);
        self.ends.push(end as i32);
    }

    pub fn finish(self) -> StringArray {
        StringArray::new(OffsetBuffer::new(self.ends.into()), self.bytes.into(), None)
    }
}
