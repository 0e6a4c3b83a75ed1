//! Some columns of a design, to be read row by row. Blocks of the Hessian are formed from them.

use std::ops::Range;

use super::design::{Block, Design};
use super::expansion::ColumnReader;
use crate::memory;

pub struct ColumnSubset<'a> {
    design: &'a Design<'a>,
    columns: Vec<usize>,
    /// For each column of the design, its index among `columns` or `ABSENT`.
    indices: Vec<u32>,
    /// For each block, the indices of its selected columns.
    ranges: Vec<Range<usize>>,
    expanded: Option<ColumnReader<'a>>,
}

const ABSENT: u32 = u32::MAX;

impl<'a> ColumnSubset<'a> {
    pub fn new(design: &'a Design<'a>, mut columns: Vec<usize>) -> Self {
        columns.sort_unstable();
        columns.dedup();
        let mut indices = memory::filled(ABSENT, design.columns());
        columns.iter().enumerate().for_each(|(index, &column)| indices[column] = index as u32);
        let before = |limit| columns.partition_point(|&column| column < limit);
        let ranges = design.blocks.iter().map(|(_, span)| before(span.start)..before(span.end)).collect();
        let expanded = design.expansion.as_ref().map(|expansion| expansion.reader(columns.iter().copied()));
        Self { design, columns, indices, ranges, expanded }
    }

    /// The selected columns, in ascending order.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// Where a selected column of the design lies among [`Self::columns`].
    pub fn index_of(&self, column: usize) -> usize {
        self.indices[column] as usize
    }

    /// Calls `visit(index, value)` for each selected value that `row` holds.
    #[inline(always)]
    pub fn visit(&self, row: u32, mut visit: impl FnMut(usize, f32)) {
        if let Some(reader) = &self.expanded {
            reader.visit(row, &mut visit);
        }
        for ((block, span), range) in self.design.blocks.iter().zip(&self.ranges) {
            match &**block {
                _ if range.is_empty() => {}
                Block::Dense(block) => {
                    let values = block.row(row);
                    for index in range.clone() {
                        visit(index, block.scale * values[self.columns[index] - span.start]);
                    }
                }
                _ => block.visit(
                    row,
                    #[inline(always)]
                    |column, value| {
                        let index = self.indices[span.start + column];
                        if index != ABSENT {
                            visit(index as usize, value);
                        }
                    },
                ),
            }
        }
        if self.columns.last() == Some(&self.design.features()) {
            visit(self.columns.len() - 1, 1.0);
        }
    }

    /// Writes the selected values of `row`, times `factor`, densely into `out`.
    pub fn read(&self, row: u32, factor: f32, out: &mut [f32]) {
        if let ([(block, span)], [range]) = (&self.design.blocks[..], &self.ranges[..])
            && let Block::Dense(block) = &**block
            && range.len() == span.len()
        {
            // A whole vector is a plain copy.
            let scale = factor * block.scale;
            out.iter_mut().zip(block.row(row)).for_each(|(out, value)| *out = scale * value);
            return out[span.len()..].fill(factor);
        }
        out.fill(0.0);
        self.visit(row, |index, value| out[index] = factor * value);
    }
}
