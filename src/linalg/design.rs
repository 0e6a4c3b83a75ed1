//! The design matrix: blocks side by side, then a column of ones if there is a bias.
//!
//! Weights and gradients are flat slices in which each block has the order that its kernels want.
//! [`Design::position`] finds an entry; the biases come last.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2};

use super::codes::Codes;
use super::dense::Dense;
use super::expansion::{Expansion, Mapping};
use super::knots::Knots;
use super::simd::prefetch;
use super::sparse::{self, Csr, Sparse};
use crate::memory;

#[derive(Clone)]
pub enum Block<'a> {
    Dense(Dense<'a>),
    Codes(Codes),
    Knots(Knots),
    Sparse(Sparse<'a>),
}

impl Block<'_> {
    fn shape(&self) -> (usize, usize) {
        match self {
            Self::Dense(block) => (block.rows(), block.width()),
            Self::Codes(block) => (block.rows(), block.width),
            Self::Knots(block) => (block.rows(), block.width),
            Self::Sparse(block) => (block.rows(), block.width),
        }
    }

    /// A row's positions, unless it is dense, and its values, unless the positions hold those too.
    #[inline(always)]
    fn stored(&self, row: u32) -> (&[u32], &[f32]) {
        match self {
            Self::Dense(block) => (&[], block.row(row)),
            Self::Codes(block) => block.entries(row),
            Self::Knots(block) => (block.positions(row), &[]),
            Self::Sparse(block) => block.entries(row),
        }
    }

    fn squared_norm(&self, row: u32) -> f32 {
        let values = self.stored(row).1;
        let mut sum = super::vector::dot(values, values) as f32;
        match self {
            Self::Dense(block) => sum *= block.scale * block.scale,
            Self::Knots(block) => block.visit(row, |_, share| sum += share * share),
            Self::Codes(_) | Self::Sparse(_) => {}
        }
        sum
    }

    #[inline(always)]
    pub(super) fn visit(&self, row: u32, mut visit: impl FnMut(usize, f32)) {
        let ((indices, values), width) = match self {
            Self::Dense(block) => {
                return block.row(row).iter().enumerate().for_each(|(index, value)| visit(index, value * block.scale));
            }
            Self::Knots(block) => return block.visit(row, visit),
            Self::Codes(block) => (block.entries(row), block.width),
            Self::Sparse(block) => (block.entries(row), block.width),
        };
        for (&index, &value) in indices.iter().zip(values) {
            if (index as usize) < width {
                visit(index as usize, value);
            }
        }
    }
}

#[derive(Clone)]
pub struct Design<'a> {
    /// Each block with the range of features that it holds. An expanded design has none of its own.
    pub(super) blocks: Vec<(Arc<Block<'a>>, Range<usize>)>,
    pub(super) expansion: Option<Arc<Expansion<'a>>>,
    nonnegative: Vec<usize>,
    rising_output: usize,
    rows: usize,
    features: usize,
    bias: bool,
}

impl<'a> Design<'a> {
    pub fn new(blocks: Vec<Block<'a>>, rows: usize, bias: bool) -> Self {
        Self::shared(blocks.into_iter().map(Arc::new).collect(), rows, bias)
    }

    /// Takes blocks that other designs may have too.
    pub fn shared(blocks: Vec<Arc<Block<'a>>>, rows: usize, bias: bool) -> Self {
        let mut features = 0;
        let with_columns = |block: Arc<Block<'a>>| {
            let (block_rows, width) = block.shape();
            assert_eq!(block_rows, rows, "blocks must have the same rows");
            features += width;
            (block, features - width..features)
        };
        let blocks = blocks.into_iter().map(with_columns).collect();
        Self { blocks, expansion: None, nonnegative: Vec::new(), rising_output: 0, rows, features, bias }
    }

    /// A design of the columns that `mappings` make from this one's, each times its entry in `scales`.
    pub fn expanded(self, mappings: Vec<Mapping>, scales: Vec<f32>) -> Self {
        assert!(self.expansion.is_none(), "a design is expanded once");
        let empty = Self::shared(Vec::new(), self.rows, self.bias);
        Self { features: scales.len(), expansion: Some(Arc::new(Expansion::new(self, mappings, scales))), ..empty }
    }

    /// Holds the weights of some columns, which are in ascending order, to zero or more. Of two outputs that is for the
    /// `rising_output`, and the other is held to zero or less. Only the `auto` solver obeys this.
    pub fn with_nonnegative(self, nonnegative: Vec<usize>, rising_output: usize) -> Self {
        Self { nonnegative, rising_output, ..self }
    }

    pub fn nonnegative_columns(&self) -> &[usize] {
        &self.nonnegative
    }

    /// The sign that those columns' weights have for one of so many outputs.
    pub fn sign_of_output(&self, output: usize, outputs: usize) -> f32 {
        if outputs == 1 || output == self.rising_output { 1.0 } else { -1.0 }
    }

    pub fn is_expanded(&self) -> bool {
        self.expansion.is_some()
    }

    /// The design that holds the values, which is this one unless it is expanded.
    pub fn stored(&self) -> &Self {
        self.expansion.as_ref().map_or(self, |expansion| &expansion.stored)
    }

    /// What a column of an expanded design is multiplied by.
    pub fn scale(&self, column: usize) -> f32 {
        self.expansion.as_ref().map_or(1.0, |expansion| expansion.scales[column])
    }

    /// The flat weights with which [`Self::stored`] gives the same scores.
    pub fn fold<'w>(&self, weights: &'w [f32], outputs: usize) -> Cow<'w, [f32]> {
        self.expansion.as_ref().map_or(weights.into(), |expansion| expansion.fold(weights, outputs).into())
    }

    /// Lets `sum` fill in `Xᵀ slopes` for [`Self::stored`], or the same of its `squared` values, and writes that of this
    /// design into `sums`.
    pub fn unfold<T>(&self, sums: &mut [f32], outputs: usize, squared: bool, sum: impl FnOnce(&mut [f32]) -> T) -> T {
        let Some(expansion) = &self.expansion else { return sum(sums) };
        let mut stored_sums = memory::filled(0.0, expansion.stored.columns() * outputs);
        let result = sum(&mut stored_sums);
        sums.fill(0.0);
        expansion.unfold(stored_sums, outputs, squared, sums);
        result
    }

    /// Borrows `x`, one example a row.
    pub fn dense(x: ArrayView2<'a, f32>, bias: bool) -> Self {
        Self::new(vec![Block::Dense(x.into())], x.nrows(), bias)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn features(&self) -> usize {
        self.features
    }

    pub fn has_bias(&self) -> bool {
        self.bias
    }

    /// Counts the features and the bias.
    pub fn columns(&self) -> usize {
        self.features + usize::from(self.bias)
    }

    pub fn dense_columns(&self) -> impl Iterator<Item = usize> {
        let dense = self.blocks.iter().filter(|(block, _)| matches!(**block, Block::Dense(_)));
        let expanded = self.expansion.iter().flat_map(|expansion| expansion.dense_columns());
        dense.flat_map(|(_, features)| features.clone()).chain(expanded)
    }

    pub(super) fn is_dense(&self, column: usize) -> bool {
        matches!(self.block_of(column), Some((Block::Dense(_), _)))
    }

    /// How many values an average row holds in dense blocks, and in the others.
    pub fn values_per_row(&self) -> (f64, f64) {
        let rows = self.rows.max(1) as f64;
        self.stored().blocks.iter().fold((0.0, 0.0), |(dense, sparse), (block, _)| match &**block {
            Block::Dense(block) => (dense + block.width() as f64, sparse),
            Block::Codes(block) => (dense, sparse + block.stored() as f64 / rows),
            Block::Knots(block) => (dense, sparse + block.stored() as f64 / rows),
            Block::Sparse(block) => (dense, sparse + block.stored() as f64 / rows),
        })
    }

    /// Where flat weights hold the entry of a column and an output.
    pub fn position(&self, column: usize, output: usize, outputs: usize) -> usize {
        match self.block_of(column) {
            Some((Block::Dense(_), span)) => span.start * outputs + output * span.len() + column - span.start,
            _ => column * outputs + output,
        }
    }

    /// The column and the output of a position in flat weights.
    pub fn coordinate(&self, position: usize, outputs: usize) -> (usize, usize) {
        match self.block_of(position / outputs) {
            Some((Block::Dense(_), span)) => {
                let offset = position - span.start * outputs;
                (span.start + offset % span.len(), offset / span.len())
            }
            _ => (position / outputs, position % outputs),
        }
    }

    fn block_of(&self, column: usize) -> Option<(&Block<'a>, &Range<usize>)> {
        let (block, span) = self.blocks.get(self.blocks.partition_point(|(_, span)| span.end <= column))?;
        Some((block, span))
    }

    /// Flat weights from a matrix of one row a column and one column an output.
    pub fn flatten(&self, matrix: ArrayView2<f32>) -> Vec<f32> {
        memory::reserve_for::<f32>(matrix.len());
        let mut flat = matrix.as_standard_layout().into_owned().into_raw_vec_and_offset().0;
        self.reorder_to_flat(&mut flat, matrix.ncols());
        flat
    }

    /// The inverse of [`Self::flatten`].
    pub fn unflatten(&self, mut flat: Vec<f32>, outputs: usize) -> Array2<f32> {
        self.reorder_to_rows(&mut flat, outputs);
        Array2::from_shape_vec((self.columns(), outputs), flat).expect("one weight a column and output")
    }

    /// Reorders a matrix of one row a column, in place, into flat weights.
    pub(super) fn reorder_to_flat(&self, matrix: &mut [f32], outputs: usize) {
        self.transpose_dense(matrix, outputs, |_, outputs| outputs);
    }

    pub(super) fn reorder_to_rows(&self, flat: &mut [f32], outputs: usize) {
        self.transpose_dense(flat, outputs, |width, _| width);
    }

    /// `row_length` picks from a block's width and the outputs how long its rows now are.
    fn transpose_dense(&self, flat: &mut [f32], outputs: usize, row_length: fn(usize, usize) -> usize) {
        for (_, span) in self.blocks.iter().filter(|(block, _)| outputs > 1 && matches!(**block, Block::Dense(_))) {
            let part = &mut flat[weight_range(span, outputs)];
            part.copy_from_slice(&super::math::transposed(part, row_length(span.len(), outputs)));
        }
    }

    /// Subtracts from each column's entries their mean over the outputs.
    pub fn center_outputs(&self, flat: &mut [f32], outputs: usize) {
        let center_each = |part: &mut [f32]| {
            super::vectorised(
                #[inline(always)]
                || {
                    for entries in part.chunks_exact_mut(outputs) {
                        let mean = super::math::total(entries) / outputs as f32;
                        entries.iter_mut().for_each(|entry| *entry -= mean);
                    }
                },
            );
        };
        for (block, span) in &self.blocks {
            let part = &mut flat[weight_range(span, outputs)];
            if let Block::Dense(_) = **block {
                let mut matrix =
                    ndarray::ArrayViewMut2::from_shape((outputs, span.len()), part).expect("the block's shape");
                matrix -= &(matrix.sum_axis(ndarray::Axis(0)) / outputs as f32);
            } else {
                center_each(part);
            }
        }
        center_each(&mut flat[self.blocks.last().map_or(0, |(_, span)| span.end) * outputs..]);
    }

    /// Writes the scores that rows of zeros would have.
    pub fn biases(&self, outputs: usize, weights: &[f32], scores: &mut [f32]) {
        match &weights[self.features * outputs..] {
            [] => scores.fill(0.0),
            [bias] => scores.fill(*bias),
            bias => scores.chunks_exact_mut(outputs).for_each(|row| row.copy_from_slice(bias)),
        }
    }

    /// Writes `X W` for `rows` into `scores`, one row after another.
    pub fn scores(&self, rows: &[u32], outputs: usize, weights: &[f32], scores: &mut [f32]) {
        self.scores_ahead(rows, outputs, weights, scores, &[]);
    }

    /// As [`Self::scores`], for rows in no order. The `upcoming` ones are fetched into the cache meanwhile.
    pub fn scores_ahead(&self, rows: &[u32], outputs: usize, weights: &[f32], scores: &mut [f32], upcoming: &[u32]) {
        if let Some(expansion) = &self.expansion {
            return expansion.stored.scores_ahead(rows, outputs, &expansion.fold(weights, outputs), scores, upcoming);
        }
        self.biases(outputs, weights, scores);
        for (block, span) in &self.blocks {
            let weights = &weights[weight_range(span, outputs)];
            match &**block {
                Block::Dense(block) => block.add_scores(rows, weights, scores),
                Block::Codes(block) => sparse::add_scores(block, rows, outputs, weights, scores, upcoming),
                Block::Knots(block) => sparse::add_scores(block, rows, outputs, weights, scores, upcoming),
                Block::Sparse(block) => sparse::add_scores(block, rows, outputs, weights, scores, upcoming),
            }
        }
    }

    /// Adds `Xᵀ slopes` for `rows` to `sums`. The `upcoming` rows are fetched into the cache meanwhile.
    pub fn add_gradient(&self, rows: &[u32], outputs: usize, slopes: &[f32], sums: &mut [f32], upcoming: &[u32]) {
        self.add_transposed::<false>(rows, outputs, slopes, sums, upcoming);
    }

    /// As [`Self::add_gradient`], with every value of `X` squared.
    pub fn add_squares(&self, rows: &[u32], outputs: usize, factors: &[f32], sums: &mut [f32], upcoming: &[u32]) {
        self.add_transposed::<true>(rows, outputs, factors, sums, upcoming);
    }

    fn add_transposed<const SQUARED: bool>(
        &self,
        rows: &[u32],
        outputs: usize,
        slopes: &[f32],
        sums: &mut [f32],
        upcoming: &[u32],
    ) {
        if let Some(expansion) = &self.expansion {
            let mut stored_sums = memory::filled(0.0, expansion.stored.columns() * outputs);
            expansion.stored.add_transposed::<SQUARED>(rows, outputs, slopes, &mut stored_sums, upcoming);
            return expansion.unfold(stored_sums, outputs, SQUARED, sums);
        }
        for (block, span) in &self.blocks {
            let sums = &mut sums[weight_range(span, outputs)];
            match &**block {
                Block::Dense(block) => block.add_transposed::<SQUARED>(rows, slopes, sums, upcoming),
                Block::Codes(block) => sparse::add_transposed::<SQUARED>(block, rows, outputs, slopes, sums),
                Block::Knots(block) => sparse::add_transposed::<SQUARED>(block, rows, outputs, slopes, sums),
                Block::Sparse(block) => sparse::add_transposed::<SQUARED>(block, rows, outputs, slopes, sums),
            }
        }
        match &mut sums[self.features * outputs..] {
            [] => {}
            [bias] => *bias += super::math::total(slopes),
            bias => {
                for slopes in slopes.chunks_exact(outputs) {
                    bias.iter_mut().zip(slopes).for_each(|(sum, slope)| *sum += slope);
                }
            }
        }
    }

    /// Calls `visit(column, value)` for each value that `row` holds, the bias's 1 included.
    /// That is slow in an expanded design, where a [`super::ColumnSubset`] is the way to read many rows.
    #[inline(always)]
    pub fn visit(&self, row: u32, mut visit: impl FnMut(usize, f32)) {
        match &self.expansion {
            Some(expansion) => expansion.reader(0..self.features).visit(row, &mut visit),
            None => self.visit_blocks(row, &mut visit),
        }
        if self.bias {
            visit(self.features, 1.0);
        }
    }

    #[inline(always)]
    pub(super) fn visit_blocks(&self, row: u32, mut visit: impl FnMut(usize, f32)) {
        for (block, span) in &self.blocks {
            block.visit(
                row,
                #[inline(always)]
                |index, value| visit(span.start + index, value),
            );
        }
    }

    /// The sum of the squares of a row's values, without the bias's 1. An expanded design gives that of its stored row.
    pub fn squared_norm(&self, row: u32) -> f32 {
        self.stored().blocks.iter().map(|(block, _)| block.squared_norm(row)).sum()
    }

    /// Starts fetching `row` into the cache.
    pub fn prefetch(&self, row: u32) {
        for (block, _) in &self.stored().blocks {
            let (indices, values) = block.stored(row);
            prefetch(indices);
            prefetch(values);
        }
    }

    /// A copy of `rows` whose values have been through `change(index, column, value)`. It takes the same flat weights.
    pub fn copy_rows(&self, rows: &[u32], mut change: impl FnMut(usize, usize, f32) -> f32) -> Design<'static> {
        assert!(self.expansion.is_none(), "an expanded design has no rows of its own to copy");
        let copy = |(block, span): &(Arc<Block>, Range<usize>)| {
            if let Block::Dense(_) = **block {
                let mut values = memory::filled(0.0, rows.len() * span.len());
                for (index, (&row, copy)) in rows.iter().zip(values.chunks_exact_mut(span.len())).enumerate() {
                    block.visit(row, |column, value| copy[column] = change(index, span.start + column, value));
                }
                return Block::Dense(Dense::new(vec![values], span.len(), 1.0));
            }
            let mut copy = Csr::default();
            for (index, &row) in rows.iter().enumerate() {
                block.visit(row, |column, value| copy.push(column as u32, change(index, span.start + column, value)));
                copy.end_row();
            }
            Block::Sparse(Sparse::new(vec![copy], span.len()))
        };
        Design::new(self.blocks.iter().map(copy).collect(), rows.len(), self.bias)
    }
}

/// Where a block's weights lie among the flat weights.
fn weight_range(span: &Range<usize>, outputs: usize) -> Range<usize> {
    span.start * outputs..span.end * outputs
}
