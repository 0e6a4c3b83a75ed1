//! Some columns of a design, to be read row by row.

use std::ops::Range;

use super::design::{Block, Design};

pub struct Selection<'a> {
    design: &'a Design<'a>,
    columns: Vec<usize>,
    /// For each column of the design, its place among `columns` or `ABSENT`.
    places: Vec<u32>,
    /// For each block, the places of its selected columns.
    runs: Vec<Range<usize>>,
}

const ABSENT: u32 = u32::MAX;

impl<'a> Selection<'a> {
    pub fn new(design: &'a Design<'a>, mut columns: Vec<usize>) -> Self {
        columns.sort_unstable();
        columns.dedup();
        let mut places = vec![ABSENT; design.columns()];
        columns.iter().enumerate().for_each(|(place, &column)| places[column] = place as u32);
        let before = |limit| columns.partition_point(|&column| column < limit);
        let runs = design.blocks.iter().map(|(_, span)| before(span.start)..before(span.end)).collect();
        Self { design, columns, places, runs }
    }

    /// In ascending order.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    pub fn place(&self, column: usize) -> usize {
        self.places[column] as usize
    }

    /// Calls `visit(place, value)` for each selected value that `row` holds.
    #[inline(always)]
    pub fn visit(&self, row: u32, mut visit: impl FnMut(usize, f32)) {
        for ((block, span), run) in self.design.blocks.iter().zip(&self.runs) {
            match &**block {
                _ if run.is_empty() => {}
                Block::Dense(block) => {
                    let values = block.row(row);
                    for place in run.clone() {
                        visit(place, block.scale * values[self.columns[place] - span.start]);
                    }
                }
                _ => block.visit(
                    row,
                    #[inline(always)]
                    |index, value| {
                        let place = self.places[span.start + index];
                        if place != ABSENT {
                            visit(place as usize, value);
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
        if let ([(block, span)], [run]) = (&self.design.blocks[..], &self.runs[..])
            && let Block::Dense(block) = &**block
            && run.len() == span.len()
        {
            // A whole vector is a plain copy.
            let scale = factor * block.scale;
            out.iter_mut().zip(block.row(row)).for_each(|(out, value)| *out = scale * value);
            return out[span.len()..].fill(factor);
        }
        out.fill(0.0);
        self.visit(row, |place, value| out[place] = factor * value);
    }
}
