//! Some rows of one column, in Arrow's buffers so that a mapped file is used where it lies.

use arrow_array::{Array, StringArray};
use arrow_buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};

use hashbrown::HashMap;

use super::cell::Cell;
use crate::error::{Result, bail, ensure};
use crate::linalg::Csr;

#[derive(Clone)]
pub enum Column {
    /// Cells that have not been read yet. An empty one is missing.
    Text(StringArray),
    /// Each cell is an index into `names`.
    Words {
        codes: ScalarBuffer<u32>,
        names: StringArray,
    },
    Numbers(Numbers),
    /// A missing row holds zeros.
    Vectors {
        width: usize,
        values: ScalarBuffer<f32>,
        present: Option<NullBuffer>,
    },
    Sparse {
        offsets: ScalarBuffer<u32>,
        indices: ScalarBuffer<u32>,
        values: ScalarBuffer<f32>,
    },
}

#[derive(Clone)]
pub struct Numbers {
    /// NaN where a cell is missing or a word.
    pub values: ScalarBuffer<f64>,
    /// The cells that do not print as their value, as runs of rows. The runs between have an empty spelling.
    pub run_ends: ScalarBuffer<i32>,
    pub spellings: StringArray,
    /// Whether the words have already failed to read as numbers.
    pub is_parsed: bool,
}

impl Column {
    /// NaN and the infinities are missing.
    pub fn numbers(values: impl IntoIterator<Item = f64>) -> Self {
        let mut builder = NumbersBuilder::default();
        builder.values.extend(values.into_iter().map(|value| if value.is_finite() { value } else { f64::NAN }));
        builder.finish(false)
    }

    /// Whole numbers that a float would round keep their digits as a spelling.
    pub fn integers(values: impl IntoIterator<Item = Option<i128>>) -> Self {
        let mut builder = NumbersBuilder::default();
        for value in values {
            match value {
                Some(value) if value.abs() >= 1 << 53 => builder.push(value as f64, &value.to_string()),
                _ => builder.push(value.map_or(f64::NAN, |value| value as i64 as f64), ""),
            }
        }
        builder.finish(false)
    }

    pub fn vectors(width: usize, values: ScalarBuffer<f32>, present: Option<NullBuffer>) -> Result<Self> {
        let is_finite = values.iter().fold(true, |all, value| all & value.is_finite());
        ensure!(
            is_finite,
            InvalidFile,
            "a vector holds a missing or infinite number; fill it in, or make the whole vector null"
        );
        Ok(Self::Vectors { width, values, present })
    }

    pub fn sparse(rows: Csr) -> Self {
        let Csr { offsets, indices, values } = rows;
        Self::Sparse {
            offsets: offsets.into_owned().into(),
            indices: indices.into_owned().into(),
            values: values.into_owned().into(),
        }
    }

    /// Returns each row as an index into the column's distinct spellings. An empty spelling is missing.
    pub fn words(&self, rows: usize) -> (ScalarBuffer<u32>, StringArray) {
        let mut names = Strings::default();
        let mut add = |spelling: &str| {
            names.push(spelling);
            names.ends.len() as u32 - 2
        };
        let codes: Vec<u32> = match self {
            Self::Words { codes, names } => return (codes.clone(), names.clone()),
            Self::Numbers(numbers) if numbers.spellings.values().is_empty() => {
                // Most are small whole numbers, which need no hashing.
                let (mut small, mut others) = ([u32::MAX; 256], HashMap::new());
                let code = |(row, &value): (usize, &f64)| {
                    let code = if f64::from(value as u8) == value {
                        &mut small[value as usize]
                    } else {
                        others.entry(value.to_bits()).or_insert(u32::MAX)
                    };
                    if *code == u32::MAX {
                        *code = add(&self.cell(row).spelling());
                    }
                    *code
                };
                numbers.values.iter().enumerate().map(code).collect()
            }
            Self::Text(cells) if cells.null_count() == 0 => {
                let mut known = HashMap::new();
                (0..rows)
                    .map(|row| cells.value(row))
                    .map(|text| *known.entry(text).or_insert_with(|| add(text)))
                    .collect()
            }
            _ => {
                let mut known = HashMap::new();
                let spelling =
                    |row| if let Cell::Text(text) = self.cell(row) { text.into() } else { self.cell(row).spelling() };
                (0..rows).map(|row| *known.entry(spelling(row)).or_insert_with_key(|spelling| add(spelling))).collect()
            }
        };
        (codes.into(), names.finish())
    }

    #[inline(always)]
    pub fn cell<'a>(&'a self, row: usize) -> Cell<'a> {
        let text = |text: &'a str| if text.is_empty() { Cell::Missing } else { Cell::Text(text) };
        match self {
            Self::Text(cells) if cells.is_null(row) => Cell::Missing,
            Self::Text(cells) => text(cells.value(row)),
            Self::Words { codes, names } => text(names.value(codes[row] as usize)),
            Self::Numbers(Numbers { values, run_ends, spellings, is_parsed }) => {
                let spelling = spellings.value(run_ends.partition_point(|&end| end as usize <= row));
                if values[row].is_nan() && (spelling.is_empty() || !is_parsed) {
                    text(spelling)
                } else {
                    Cell::Number(values[row], spelling)
                }
            }
            Self::Vectors { present: Some(present), .. } if present.is_null(row) => Cell::Missing,
            Self::Vectors { width, values, .. } => Cell::Vector(&values[row * width..][..*width]),
            Self::Sparse { offsets, indices, values } => {
                let span = offsets[row] as usize..offsets[row + 1] as usize;
                Cell::Sparse(&indices[span.clone()], &values[span])
            }
        }
    }
}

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
        let mut ends = Vec::with_capacity(count + 1);
        ends.push(0);
        Self { bytes: Vec::with_capacity(bytes), ends }
    }

    #[inline(always)]
    pub fn push(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.ends.push(self.bytes.len() as i32);
    }

    /// As [`Self::push`], and quicker if `text` is a short piece of `source`: a copy of a fixed length has no branch to mispredict.
    #[inline(always)]
    pub fn push_from(&mut self, text: &str, source: &str) {
        let offset = text.as_ptr().addr().wrapping_sub(source.as_ptr().addr());
        let Some(window) =
            source.as_bytes().get(offset..).and_then(<[u8]>::first_chunk::<32>).filter(|_| text.len() <= 32)
        else {
            return self.push(text);
        };
        let end = self.bytes.len() + text.len();
        self.bytes.extend_from_slice(window);
        self.bytes.truncate(end);
        self.ends.push(end as i32);
    }

    pub fn finish(self) -> StringArray {
        StringArray::new(OffsetBuffer::new(self.ends.into()), self.bytes.into(), None)
    }
}

#[derive(Default)]
pub(super) struct NumbersBuilder {
    pub values: Vec<f64>,
    run_ends: Vec<i32>,
    spellings: Strings,
}

impl NumbersBuilder {
    #[inline(always)]
    pub fn push(&mut self, value: f64, spelling: &str) {
        if !spelling.is_empty() {
            self.end_plain_run();
            self.run_ends.push(self.values.len() as i32 + 1);
            self.spellings.push(spelling);
        }
        self.values.push(value);
    }

    fn end_plain_run(&mut self) {
        if self.run_ends.last().copied().unwrap_or(0) < self.values.len() as i32 {
            self.run_ends.push(self.values.len() as i32);
            self.spellings.push("");
        }
    }

    pub fn finish(mut self, is_parsed: bool) -> Column {
        self.end_plain_run();
        Column::Numbers(Numbers {
            values: self.values.into(),
            run_ends: self.run_ends.into(),
            spellings: self.spellings.finish(),
            is_parsed,
        })
    }
}

/// Gathers cells of a format that types each one by itself.
#[derive(Default)]
pub struct ColumnBuilder {
    scalars: NumbersBuilder,
    has_scalars: bool,
    width: usize,
    vectors: Vec<f32>,
    present: Vec<bool>,
}

impl ColumnBuilder {
    pub fn rows(&self) -> usize {
        self.present.len()
    }

    pub fn push(&mut self, cell: Cell) -> Result<()> {
        let (value, spelling) = match cell {
            Cell::Missing | Cell::Text("") | Cell::Vector([]) => (f64::NAN, ""),
            Cell::Number(value, spelling) => (value, spelling),
            Cell::Text(text) => (f64::NAN, text),
            Cell::Vector(vector) => {
                ensure!(
                    [0, vector.len()].contains(&self.width),
                    InvalidFile,
                    "a vector of {} numbers follows vectors of {}",
                    vector.len(),
                    self.width
                );
                self.width = vector.len();
                self.vectors.resize(self.rows() * self.width, 0.0);
                self.vectors.extend_from_slice(vector);
                (f64::NAN, "")
            }
            Cell::Sparse(..) => bail!(InvalidFile, "sparse rows can only come in a LIBSVM file"),
        };
        self.has_scalars |= !value.is_nan() || !spelling.is_empty();
        ensure!(!self.has_scalars || self.width == 0, InvalidFile, "some cells are lists of numbers and some are not");
        self.scalars.push(value, spelling);
        self.present.push(matches!(cell, Cell::Vector([_, ..])));
        Ok(())
    }

    /// Adds missing cells up to `rows`.
    pub fn pad(&mut self, rows: usize) {
        self.scalars.values.resize(rows, f64::NAN);
        self.present.resize(rows, false);
    }

    pub fn finish(mut self, rows: usize) -> Result<Column> {
        self.pad(rows);
        if self.width == 0 {
            return Ok(self.scalars.finish(false));
        }
        self.vectors.resize(rows * self.width, 0.0);
        Column::vectors(self.width, self.vectors.into(), Some(self.present.into()))
    }
}
