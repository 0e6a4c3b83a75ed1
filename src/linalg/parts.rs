//! Rows that lie in several buffers, as the batches of a mapped file do.

const STRIDE: usize = 64;

#[derive(Clone)]
pub struct Parts<T> {
    parts: Vec<T>,
    /// The first row of each part, then the number of rows.
    starts: Vec<usize>,
    /// The part of every `STRIDE`th row, so that finding a row takes no search.
    landmarks: Vec<u32>,
}

impl<T> Parts<T> {
    pub fn new(parts: Vec<T>, rows_of: impl Fn(&T) -> usize) -> Self {
        let (mut starts, mut landmarks) = (vec![0], Vec::new());
        for (index, part) in parts.iter().enumerate() {
            let end = starts[index] + rows_of(part);
            starts.push(end);
            landmarks.resize(end.div_ceil(STRIDE), index as u32);
        }
        Self { parts, starts, landmarks }
    }

    pub fn rows(&self) -> usize {
        self.starts[self.parts.len()]
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.parts.iter()
    }

    /// The part that holds `row`, and the row's place in it.
    #[inline(always)]
    pub fn locate(&self, row: u32) -> (&T, usize) {
        let row = row as usize;
        let mut part = self.landmarks[row / STRIDE] as usize;
        while self.starts[part + 1] <= row {
            part += 1;
        }
        (&self.parts[part], row - self.starts[part])
    }
}
