//! A design whose columns are linear combinations of another's: `X = stored · B`.
//!
//! A smooth curve or table has many basis functions, but a row lies in only one or two of its cells. So a pass *folds*
//! the weights into one value a cell, reads the stored design, and *unfolds* the cells' sums into a gradient.
//! `X` itself is never formed.

use std::ops::Range;
use std::sync::Arc;

use super::basis::{Basis, Direction, TensorProduct};
use super::design::Design;
use super::vector;
use crate::memory;

/// The most axes that a table can have.
pub const MAX_AXES: usize = 3;

/// Some stored columns, and the columns that are made from them.
#[derive(Clone)]
pub struct Mapping {
    pub stored: Range<usize>,
    /// The stored columns are the cells of a table with these axes, and each product of their functions is a column.
    /// A row may be in two of them at most. With no axes, each stored column is one.
    pub axes: Vec<Arc<Basis>>,
}

impl Mapping {
    pub fn identity(stored: Range<usize>) -> Self {
        Self { stored, axes: Vec::new() }
    }

    /// The number of columns that it makes.
    pub fn width(&self) -> usize {
        if self.axes.is_empty() { self.stored.len() } else { self.axes.iter().map(|axis| axis.functions()).product() }
    }

    /// Splits a row-major index into one for each axis, given how long an axis is.
    #[inline(always)]
    fn split(&self, index: usize, length: impl Fn(&Basis) -> usize) -> [usize; MAX_AXES] {
        let mut rest = index as u32;
        let mut indices = [0; MAX_AXES];
        for (index, axis) in indices.iter_mut().zip(&self.axes).skip(1).rev() {
            *index = (rest % length(axis) as u32) as usize;
            rest /= length(axis) as u32;
        }
        indices[0] = rest as usize;
        indices
    }
}

pub(super) struct Expansion<'a> {
    pub stored: Design<'a>,
    /// Each mapping with the columns that it makes.
    mappings: Vec<(Mapping, Range<usize>)>,
    /// Multiplies each column.
    pub scales: Vec<f32>,
}

impl<'a> Expansion<'a> {
    pub fn new(stored: Design<'a>, mappings: Vec<Mapping>, scales: Vec<f32>) -> Self {
        let mut end = 0;
        let with_columns = |mapping: Mapping| {
            let cells: usize = mapping.axes.iter().map(|axis| axis.cells()).product();
            assert!(mapping.axes.is_empty() || (cells == mapping.stored.len() && mapping.axes.len() <= MAX_AXES));
            let start = end;
            end += mapping.width();
            (mapping, start..end)
        };
        let mappings = mappings.into_iter().map(with_columns).collect();
        assert_eq!(end, scales.len(), "each column has a scale");
        Self { stored, mappings, scales }
    }

    /// The columns that are a stored dense column, scaled.
    pub fn dense_columns(&self) -> Vec<usize> {
        let identities = self.mappings.iter().filter(|(mapping, _)| mapping.axes.is_empty());
        let dense = identities.filter(|(mapping, _)| self.stored.is_dense(mapping.stored.start));
        dense.flat_map(|(_, columns)| columns.clone()).collect()
    }

    /// The flat weights for the stored design that give the same scores.
    pub fn fold(&self, weights: &[f32], outputs: usize) -> Vec<f32> {
        let mut folded = memory::filled(0.0, self.stored.columns() * outputs);
        let mut product = TensorProduct::default();
        let mut scaled = Vec::new();
        for (mapping, columns) in &self.mappings {
            let target = &mut folded[entries(&mapping.stored, outputs)];
            let (own, scales) = (&weights[entries(columns, outputs)], &self.scales[columns.clone()]);
            if mapping.axes.is_empty() {
                add_scaled_rows(target, own, scales, |scale| scale);
                continue;
            }
            scaled.clear();
            scaled.resize(own.len(), 0.0);
            add_scaled_rows(&mut scaled, own, scales, |scale| scale);
            vector::add_scaled(target, 1.0, product.apply(&mapping.axes, Direction::ToCells, &scaled, outputs));
        }
        folded[self.stored.features() * outputs..].copy_from_slice(&weights[self.scales.len() * outputs..]);
        self.stored.reorder_to_flat(&mut folded, outputs);
        folded
    }

    /// Adds to `sums` what the stored design's `stored_sums` come to for each column.
    /// Sums of squares are exact unless a row lies in several cells of one mapping.
    pub fn unfold(&self, mut stored_sums: Vec<f32>, outputs: usize, squared: bool, sums: &mut [f32]) {
        self.stored.reorder_to_rows(&mut stored_sums, outputs);
        let direction = if squared { Direction::ToSquares } else { Direction::ToFunctions };
        let mut product = TensorProduct::default();
        for (mapping, columns) in &self.mappings {
            let cells = &stored_sums[entries(&mapping.stored, outputs)];
            let own =
                if mapping.axes.is_empty() { cells } else { product.apply(&mapping.axes, direction, cells, outputs) };
            let factor = |scale: f32| if squared { scale * scale } else { scale };
            add_scaled_rows(&mut sums[entries(columns, outputs)], own, &self.scales[columns.clone()], factor);
        }
        let biases = &stored_sums[self.stored.features() * outputs..];
        vector::add_scaled(&mut sums[self.scales.len() * outputs..], 1.0, biases);
    }

    /// Prepares to read some `columns`, which are in ascending order.
    pub fn reader(&self, columns: impl IntoIterator<Item = usize>) -> ColumnReader<'_> {
        let mut uses = memory::filled(StoredUse { direct: UNUSED, table: UNUSED }, self.stored.features());
        let mut scales = Vec::new();
        let mut tables: Vec<TableColumns> = Vec::new();
        for (index, column) in columns.into_iter().take_while(|&column| column < self.scales.len()).enumerate() {
            let (mapping, span) = &self.mappings[self.mappings.partition_point(|(_, span)| span.end <= column)];
            scales.push(self.scales[column]);
            if mapping.axes.is_empty() {
                uses[mapping.stored.start + column - span.start].direct = index as u32;
                continue;
            }
            if tables.last().is_none_or(|table| !std::ptr::eq(table.mapping, mapping)) {
                uses[mapping.stored.clone()].iter_mut().for_each(|own| own.table = tables.len() as u32);
                tables.push(TableColumns { mapping, first_index: index, functions: Vec::new() });
            }
            let table = tables.last_mut().expect("it was just added");
            table.functions.push(mapping.split(column - span.start, Basis::functions));
        }
        ColumnReader { stored: &self.stored, uses, scales, tables }
    }
}

const UNUSED: u32 = u32::MAX;

/// Works out single values of an expansion, row by row. An *index* counts the columns that were asked for.
pub(super) struct ColumnReader<'a> {
    stored: &'a Design<'a>,
    uses: Vec<StoredUse>,
    scales: Vec<f32>,
    tables: Vec<TableColumns<'a>>,
}

/// The index that a stored column is by itself, and the table that it is a cell of.
#[derive(Clone, Copy)]
struct StoredUse {
    direct: u32,
    table: u32,
}

/// Consecutive indices from one mapping, each with its function on each axis.
struct TableColumns<'a> {
    mapping: &'a Mapping,
    first_index: usize,
    functions: Vec<[usize; MAX_AXES]>,
}

impl ColumnReader<'_> {
    /// Calls `visit(index, value)` once for each of its columns that `row` may not have a zero in.
    #[inline(always)]
    pub fn visit(&self, row: u32, mut visit: impl FnMut(usize, f32)) {
        // A row lies in one cell of a table, or between two knots of a curve. So a cell waits to see if its twin follows.
        let mut waiting: Option<(u32, (usize, f32))> = None;
        self.stored.visit_blocks(
            row,
            #[inline(always)]
            |column, value| {
                let StoredUse { direct, table } = self.uses[column];
                if direct != UNUSED {
                    visit(direct as usize, self.scales[direct as usize] * value);
                }
                if table != UNUSED {
                    match waiting.replace((table, (column, value))) {
                        Some((earlier, twin)) if earlier == table => {
                            waiting = None;
                            self.visit_table(table, [twin, (column, value)], &mut visit);
                        }
                        Some((earlier, cell)) => self.visit_table(earlier, [cell], &mut visit),
                        None => {}
                    }
                }
            },
        );
        if let Some((table, cell)) = waiting {
            self.visit_table(table, [cell], &mut visit);
        }
    }

    fn visit_table<const CELLS: usize>(
        &self,
        table: u32,
        cells: [(usize, f32); CELLS],
        visit: &mut impl FnMut(usize, f32),
    ) {
        let TableColumns { mapping, first_index, functions } = &self.tables[table as usize];
        let cells = cells.map(|(column, value)| (function_values(mapping, column - mapping.stored.start), value));
        for (index, &[a, b, c]) in (*first_index..).zip(functions) {
            let sum: f32 =
                cells.iter().map(|([first, second, third], value)| value * first[a] * second[b] * third[c]).sum();
            visit(index, self.scales[index] * sum);
        }
    }
}

/// For each axis, its functions' values in one cell of the table. An axis that it lacks has the one function 1.
#[inline(always)]
fn function_values(mapping: &Mapping, cell: usize) -> [&[f32]; MAX_AXES] {
    let cells = mapping.split(cell, Basis::cells);
    std::array::from_fn(|axis| mapping.axes.get(axis).map_or(&[1.0][..], |basis| basis.at(cells[axis])))
}

fn entries(columns: &Range<usize>, outputs: usize) -> Range<usize> {
    columns.start * outputs..columns.end * outputs
}

/// Adds each row of `values` to that of `target`, times the `factor` of its scale.
#[inline(always)]
fn add_scaled_rows(target: &mut [f32], values: &[f32], scales: &[f32], factor: impl Fn(f32) -> f32 + Sync) {
    if values.len() == scales.len() {
        return vector::combine(target, values, scales, |sum, value, scale| sum + value * factor(scale));
    }
    let outputs = values.len() / scales.len();
    for ((target, values), &scale) in target.chunks_exact_mut(outputs).zip(values.chunks_exact(outputs)).zip(scales) {
        target.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * factor(scale));
    }
}
