//! Builds a column a cell at a time.

use std::sync::Arc;

use super::cell::Cell;
use super::column::{Column, Numbers, Spellings, check_finite};
use super::floats::Floats;
use super::strings::Strings;
use crate::error::{Result, ensure};
use crate::linalg::Csr;
use crate::memory;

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
        memory::push(&mut self.values, value);
    }

    pub fn is_all_missing(&self) -> bool {
        self.run_ends.is_empty() && self.values.iter().all(|value| value.is_nan())
    }

    fn end_plain_run(&mut self) {
        if self.run_ends.last().copied().unwrap_or(0) < self.values.len() as i32 {
            self.run_ends.push(self.values.len() as i32);
            self.spellings.push("");
        }
    }

    /// Cells that have been parsed are about to be stored, so they are packed.
    pub fn finish(mut self, is_parsed: bool) -> Column {
        let has_spellings = !self.run_ends.is_empty();
        self.end_plain_run();
        let spellings = || Arc::new(Spellings { run_ends: self.run_ends.into(), texts: self.spellings.finish() });
        Column::Numbers(Numbers {
            spellings: has_spellings.then(spellings),
            values: if is_parsed { Floats::pack(self.values) } else { Floats::Double(self.values.into()) },
            is_parsed,
        })
    }
}

/// Gathers cells of a format that types each one by itself.
#[derive(Default)]
pub struct ColumnBuilder {
    rows: usize,
    /// It ends with the last cell that is neither missing nor a vector.
    scalars: NumbersBuilder,
    width: usize,
    /// The vectors of the `vector_rows`, end to end.
    vectors: Vec<f32>,
    vector_rows: Vec<u32>,
    /// It ends with the last sparse cell.
    sparse: Option<Csr<'static>>,
}

impl ColumnBuilder {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn push(&mut self, cell: Cell) -> Result<()> {
        match cell {
            Cell::Missing | Cell::Text("") | Cell::Vector([]) => {}
            Cell::Number(value, "") if value.is_nan() => {}
            Cell::Number(value, spelling) => self.push_scalar(value, spelling),
            Cell::Text(text) => self.push_scalar(f64::NAN, text),
            Cell::Vector(vector) => {
                ensure!(
                    [0, vector.len()].contains(&self.width),
                    InvalidFile,
                    "a vector of {} numbers follows vectors of {}",
                    vector.len(),
                    self.width
                );
                self.width = vector.len();
                memory::grow(&mut self.vectors, vector.len());
                self.vectors.extend_from_slice(vector);
                self.vector_rows.push(self.rows as u32);
            }
            Cell::Sparse(indices, values) => {
                let sparse = self.sparse.get_or_insert_default();
                pad_sparse(sparse, self.rows);
                memory::reserve_for::<(u32, f32)>(indices.len());
                sparse.indices.to_mut().extend_from_slice(indices);
                sparse.values.to_mut().extend_from_slice(values);
                sparse.end_row();
            }
        }
        self.rows += 1;
        let forms = [!self.scalars.values.is_empty(), self.width > 0, self.sparse.is_some()];
        let is_uniform = forms.into_iter().filter(|&is_seen| is_seen).count() <= 1;
        ensure!(is_uniform, InvalidFile, "some cells are lists of numbers and some are not");
        Ok(())
    }

    #[inline(always)]
    fn push_scalar(&mut self, value: f64, spelling: &str) {
        if self.scalars.values.len() < self.rows {
            self.pad_scalars();
        }
        self.scalars.push(value, spelling);
    }

    fn pad_scalars(&mut self) {
        let values = &mut self.scalars.values;
        memory::grow(values, self.rows - values.len());
        values.resize(self.rows, f64::NAN);
    }

    /// Adds missing cells up to `rows`.
    pub fn pad(&mut self, rows: usize) {
        self.rows = rows;
    }

    /// Missing cells take room only among others, and missing vectors only where they are no more than the rest.
    pub fn finish(mut self, rows: usize) -> Result<Column> {
        self.pad(rows);
        if !self.scalars.values.is_empty() {
            self.pad_scalars();
            return Ok(self.scalars.finish(false));
        }
        if let Some(mut sparse) = self.sparse {
            pad_sparse(&mut sparse, rows);
            return Ok(Column::sparse(sparse));
        }
        let Self { width, vectors, vector_rows, .. } = self;
        match vector_rows.len() {
            0 => Ok(Column::Missing),
            count if count == rows => Column::vectors(width, vectors.into(), None),
            count if 2 * count < rows => check_finite(&vectors).map(|()| Column::RareVectors {
                width,
                values: vectors.into(),
                rows: vector_rows.into(),
            }),
            _ => {
                let mut values = memory::filled(0.0, rows * width);
                let mut present = vec![false; rows];
                for (&row, vector) in vector_rows.iter().zip(vectors.chunks_exact(width)) {
                    values[row as usize * width..][..width].copy_from_slice(vector);
                    present[row as usize] = true;
                }
                Column::vectors(width, values.into(), Some(present.into()))
            }
        }
    }
}

/// A missing sparse cell has no entries.
fn pad_sparse(sparse: &mut Csr, rows: usize) {
    (sparse.offsets.len() - 1..rows).for_each(|_| sparse.end_row());
}
