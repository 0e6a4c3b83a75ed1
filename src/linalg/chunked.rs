//! Rows that lie in several buffers, as the batches of a mapped file do.

/// One row in this many has its chunk recorded. That table is small, and chunks are seldom shorter.
const STRIDE: usize = 64;

#[derive(Clone)]
pub struct Chunked<T> {
    chunks: Vec<T>,
    /// The first row of each chunk, then the number of rows.
    starts: Vec<usize>,
    /// The chunk of every `STRIDE`th row, so that finding a row takes no search.
    chunk_at_stride: Vec<u32>,
}

impl<T> Chunked<T> {
    pub fn new(chunks: Vec<T>, rows_of: impl Fn(&T) -> usize) -> Self {
        let mut starts = vec![0];
        let mut chunk_at_stride = Vec::new();
        for (index, chunk) in chunks.iter().enumerate() {
            let end = starts[index] + rows_of(chunk);
            starts.push(end);
            chunk_at_stride.resize(end.div_ceil(STRIDE), index as u32);
        }
        Self { chunks, starts, chunk_at_stride }
    }

    pub fn rows(&self) -> usize {
        self.starts[self.chunks.len()]
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.chunks.iter()
    }

    /// The chunk that holds `row`, and the row's index in it.
    #[inline(always)]
    pub fn locate(&self, row: u32) -> (&T, usize) {
        let row = row as usize;
        let mut chunk = self.chunk_at_stride[row / STRIDE] as usize;
        while self.starts[chunk + 1] <= row {
            chunk += 1;
        }
        (&self.chunks[chunk], row - self.starts[chunk])
    }
}
