//! Some rows of one column, in Arrow's buffers so that a mapped file is used where it lies.

use std::sync::Arc;

use arrow_array::{Array, StringArray};
use arrow_buffer::{NullBuffer, ScalarBuffer};

use super::cell::Cell;
use super::column_builder::{ColumnBuilder, NumbersBuilder};
use super::dictionary::Dictionary;
use super::floats::Floats;
use super::packed::Packed;
use super::strings::Strings;
use crate::error::{Result, ensure};
use crate::linalg::Csr;
use crate::memory;

#[derive(Clone)]
pub enum Column {
    /// Every cell is missing, however many there are.
    Missing,
    /// Cells that have not been read yet. An empty one is missing.
    Text(StringArray),
    /// Each cell is an index into `names`, which other batches of the column may share.
    Words {
        codes: Packed,
        names: Arc<StringArray>,
    },
    Numbers(Numbers),
    /// A missing row holds zeros.
    Vectors {
        width: usize,
        values: ScalarBuffer<f32>,
        present: Option<NullBuffer>,
    },
    /// Vectors that most rows lack. Each of the `rows`, which are in ascending order, has one.
    RareVectors {
        width: usize,
        values: ScalarBuffer<f32>,
        rows: ScalarBuffer<u32>,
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
    pub values: Floats,
    /// It is absent if every cell prints as its value.
    pub spellings: Option<Arc<Spellings>>,
    /// Whether the words have already failed to read as numbers.
    pub is_parsed: bool,
}

/// The cells that do not print as their value, as runs of rows. The runs between have an empty spelling.
pub struct Spellings {
    pub run_ends: ScalarBuffer<i32>,
    pub texts: StringArray,
}

impl Numbers {
    #[inline(always)]
    fn spelling(&self, row: usize) -> &str {
        let Some(Spellings { run_ends, texts }) = self.spellings.as_deref() else { return "" };
        // Times are all spelt, and then each row is a run.
        let is_one_a_row = run_ends.len() == self.values.rows();
        texts.value(if is_one_a_row { row } else { run_ends.partition_point(|&end| end as usize <= row) })
    }

    /// Whether no cell is spelt with letters. Such a cell may be a duration or a stray word, which inputs read in their own ways.
    pub fn is_plain(&self) -> bool {
        self.spellings.as_ref().is_none_or(|spellings| !spellings.texts.values().iter().any(u8::is_ascii_alphabetic))
    }
}

impl Column {
    /// NaN and the infinities are missing.
    pub fn numbers(values: impl IntoIterator<Item = f64>) -> Self {
        let mut builder = NumbersBuilder::default();
        builder.values =
            memory::collect(values.into_iter().map(|value| if value.is_finite() { value } else { f64::NAN }));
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
        check_finite(&values).map(|()| Self::Vectors { width, values, present })
    }

    /// The length of its vectors, if it holds any.
    pub fn width(&self) -> Option<usize> {
        if let Self::Vectors { width, .. } | Self::RareVectors { width, .. } = self { Some(*width) } else { None }
    }

    pub fn sparse(rows: Csr) -> Self {
        let Csr { offsets, indices, values } = rows;
        Self::Sparse {
            offsets: offsets.into_owned().into(),
            indices: indices.into_owned().into(),
            values: values.into_owned().into(),
        }
    }

    /// Returns each row as an index into some spellings. An empty spelling is missing.
    pub fn words(&self, rows: usize) -> (Packed, Arc<StringArray>) {
        match self {
            Self::Words { codes, names } => (codes.clone(), names.clone()),
            // Labels such as 0 and 1 are codes already.
            Self::Numbers(Numbers {
                values: Floats::Decimal { codes: Packed::U8(codes), base, divisor },
                spellings: None,
                ..
            }) => {
                let all = Packed::U8((0..=codes.iter().copied().max().unwrap_or(0)).collect());
                let values = Floats::Decimal { codes: all, base: *base, divisor: *divisor };
                let mut names = Strings::default();
                let count = values.rows();
                let distinct = Self::Numbers(Numbers { values, spellings: None, is_parsed: true });
                (0..count).for_each(|code| names.push(&distinct.cell(code).spelling()));
                (Packed::U8(codes.clone()), Arc::new(names.finish()))
            }
            _ => {
                let mut dictionary = Dictionary::default();
                (dictionary.encode(self, rows), Arc::new(dictionary.finish().names))
            }
        }
    }

    /// A column of only these rows. Words keep their dictionary.
    pub fn take(&self, rows: &[u32]) -> Self {
        let each = || rows.iter().map(|&row| row as usize);
        match self {
            Self::Missing => Self::Missing,
            Self::RareVectors { .. } => {
                let mut builder = ColumnBuilder::default();
                let taken = each().try_for_each(|row| builder.push(self.cell(row)));
                taken.and_then(|()| builder.finish(rows.len())).expect("these cells were in one column before")
            }
            Self::Text(cells) => {
                let (codes, names) = self.words(cells.len());
                Self::Words { codes, names }.take(rows)
            }
            Self::Words { codes, names } => Self::Words { codes: codes.take(rows), names: names.clone() },
            Self::Numbers(numbers @ Numbers { spellings: None, .. }) => {
                Self::Numbers(Numbers { values: numbers.values.take(rows), ..numbers.clone() })
            }
            Self::Numbers(numbers) => {
                let mut builder = NumbersBuilder::default();
                each().for_each(|row| builder.push(numbers.values.get(row), numbers.spelling(row)));
                builder.finish(numbers.is_parsed)
            }
            &Self::Vectors { width, ref values, ref present } => {
                let mut taken = memory::with_capacity(rows.len() * width);
                each().for_each(|row| taken.extend_from_slice(&values[row * width..][..width]));
                let present = present.as_ref().map(|present| each().map(|row| present.is_valid(row)).collect());
                Self::Vectors { width, values: taken.into(), present }
            }
            Self::Sparse { offsets, indices, values } => {
                let mut taken = Csr::default();
                for span in each().map(|row| offsets[row] as usize..offsets[row + 1] as usize) {
                    taken.indices.to_mut().extend_from_slice(&indices[span.clone()]);
                    taken.values.to_mut().extend_from_slice(&values[span]);
                    taken.end_row();
                }
                Self::sparse(taken)
            }
        }
    }

    #[inline(always)]
    pub fn cell<'a>(&'a self, row: usize) -> Cell<'a> {
        let text = |text: &'a str| if text.is_empty() { Cell::Missing } else { Cell::Text(text) };
        match self {
            Self::Missing => Cell::Missing,
            Self::Text(cells) if cells.is_null(row) => Cell::Missing,
            Self::Text(cells) => text(cells.value(row)),
            Self::Words { codes, names } => text(names.value(codes.get(row) as usize)),
            Self::Numbers(numbers) => match (numbers.values.get(row), numbers.spelling(row)) {
                (value, spelling) if value.is_nan() && (spelling.is_empty() || !numbers.is_parsed) => text(spelling),
                (value, spelling) => Cell::Number(value, spelling),
            },
            Self::Vectors { present: Some(present), .. } if present.is_null(row) => Cell::Missing,
            Self::Vectors { width, values, .. } => Cell::Vector(&values[row * width..][..*width]),
            Self::RareVectors { width, values, rows } => match rows.binary_search(&(row as u32)) {
                Ok(index) => Cell::Vector(&values[index * width..][..*width]),
                Err(_) => Cell::Missing,
            },
            Self::Sparse { offsets, indices, values } => {
                let span = offsets[row] as usize..offsets[row + 1] as usize;
                Cell::Sparse(&indices[span.clone()], &values[span])
            }
        }
    }
}

pub(super) fn check_finite(values: &[f32]) -> Result<()> {
    ensure!(
        values.iter().fold(true, |all, value| all & value.is_finite()),
        InvalidFile,
        "a vector holds a missing or infinite number; fill it in, or make the whole vector null"
    );
    Ok(())
}
