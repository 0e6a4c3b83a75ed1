//! One parallel pass over rows. Threads take *segments* of the rows, and go through each a *tile* at a time.
//! A tile is small enough to stay in the cache from its scores to its gradient, so each row is read from memory once.

use std::ops::Range;

use rayon::prelude::*;

use super::design::Design;
use super::vector;
use crate::memory;

/// The values of one tile stay in the second-level cache between the two products.
const TILE_VALUES: f64 = 16_384.0;
/// The most rows in a tile.
pub const TILE_ROWS: usize = 256;
/// Segments sum in `f32`, so they are short unless their sums would take too much room.
const SEGMENT_ROWS: usize = 2048;
/// Tiles have a multiple of this many rows, which is what the dense gradient kernel sums at once.
const TILE_ROW_MULTIPLE: usize = 32;
/// A segment reads at least this many values for each column, so that clearing and adding its sums costs little.
const MIN_VALUES_PER_COLUMN: f64 = 64.0;
/// A segment with fewer multiplications than this is not worth handing to another thread.
const MIN_SEGMENT_PRODUCTS: f64 = 50_000.0;
/// The segments' sums are added this many entries at a time, which fit the first-level cache.
const REDUCTION_CHUNK: usize = 2048;

/// Rows are cut into segments that are summed apart and added in a fixed order, so a pass repeats exactly.
pub struct Sweep {
    rows: usize,
    outputs: usize,
    tile_rows: usize,
    segment_rows: usize,
    /// The length of the flat weights.
    length: usize,
    /// Each segment's sums, kept between passes.
    partial: Vec<Vec<f32>>,
}

impl Sweep {
    /// The pass is over the stored design, if this one is expanded.
    pub fn new(design: &Design, rows: usize, outputs: usize) -> Self {
        let design = design.stored();
        let (dense, sparse) = design.values_per_row();
        let per_row = dense + sparse + 1.0;
        let cached_rows = (TILE_VALUES / (dense + outputs as f64)) as usize;
        let tile_rows = (cached_rows / TILE_ROW_MULTIPLE * TILE_ROW_MULTIPLE).clamp(TILE_ROW_MULTIPLE, TILE_ROWS);
        let threads = rayon::current_num_threads();
        let affordable = (rows as f64 * per_row / (MIN_VALUES_PER_COLUMN * design.columns().max(1) as f64)) as usize;
        let worthwhile = (rows as f64 * per_row * outputs as f64 / MIN_SEGMENT_PRODUCTS) as usize;
        let segments = (rows / SEGMENT_ROWS).min(affordable).max(1).next_multiple_of(threads).min(worthwhile.max(1));
        let segment_rows = rows.div_ceil(segments).max(1);
        Self { rows, outputs, tile_rows, segment_rows, length: design.columns() * outputs, partial: Vec::new() }
    }

    /// Adds up `tile(range, scratch)` over every tile.
    pub fn sum(&self, tile: impl Fn(Range<usize>, &mut Vec<f32>) -> f64 + Sync) -> f64 {
        let run = |segment| {
            let mut scratch = Vec::new();
            self.tiles(segment).map(|range| tile(range, &mut scratch)).sum()
        };
        let totals: Vec<f64> = (0..self.rows.div_ceil(self.segment_rows)).into_par_iter().map(run).collect();
        totals.iter().sum()
    }

    /// Calls `tile(range, its part of per_row, scratch)` for every tile, and adds what it returns.
    pub fn map(
        &self,
        per_row: &mut [f32],
        tile: impl Fn(Range<usize>, &mut [f32], &mut Vec<f32>) -> f64 + Sync,
    ) -> f64 {
        let segments = per_row.par_chunks_mut(self.segment_rows * self.outputs).enumerate();
        let totals: Vec<f64> = segments.map(|(segment, per_row)| self.run_segment(segment, per_row, &tile)).collect();
        totals.iter().sum()
    }

    /// As [`Self::map`], and `tile` also adds to a vector as long as the weights.
    /// `sums` becomes the total of those, times `scale`.
    pub fn accumulate(
        &mut self,
        per_row: &mut [f32],
        sums: &mut [f32],
        scale: f64,
        tile: impl Fn(Range<usize>, &mut [f32], &mut Vec<f32>, &mut [f32]) -> f64 + Sync,
    ) -> f64 {
        let mut partial = std::mem::take(&mut self.partial);
        partial.resize_with(self.rows.div_ceil(self.segment_rows), Vec::new);
        let segments = per_row.par_chunks_mut(self.segment_rows * self.outputs).zip(&mut partial).enumerate();
        let run = |(segment, (per_row, partial)): (usize, (&mut [f32], &mut Vec<f32>))| {
            partial.clear();
            memory::resize(partial, self.length, 0.0);
            self.run_segment(segment, per_row, |range, per_row, scratch| tile(range, per_row, scratch, partial))
        };
        let totals: Vec<f64> = segments.map(run).collect();
        add_up(&partial, scale, sums);
        self.partial = partial;
        totals.iter().sum()
    }

    fn run_segment(
        &self,
        segment: usize,
        per_row: &mut [f32],
        mut tile: impl FnMut(Range<usize>, &mut [f32], &mut Vec<f32>) -> f64,
    ) -> f64 {
        let mut scratch = Vec::new();
        let tiles = self.tiles(segment).zip(per_row.chunks_mut(self.tile_rows * self.outputs));
        tiles.map(|(range, per_row)| tile(range, per_row, &mut scratch)).sum()
    }

    fn tiles(&self, segment: usize) -> impl Iterator<Item = Range<usize>> {
        let end = self.rows.min((segment + 1) * self.segment_rows);
        (segment * self.segment_rows..end)
            .step_by(self.tile_rows)
            .map(move |start| start..end.min(start + self.tile_rows))
    }
}

/// Writes the total of the segments' sums, times `scale`, into `sums`.
fn add_up(partial: &[Vec<f32>], scale: f64, sums: &mut [f32]) {
    if let [a, b] = partial {
        return vector::combine(sums, a, b, |_, a, b| (a + b) * scale as f32);
    }
    sums.par_chunks_mut(REDUCTION_CHUNK).enumerate().for_each(|(chunk, sums)| {
        let mut totals = [0.0; REDUCTION_CHUNK];
        for partial in partial {
            totals
                .iter_mut()
                .zip(&partial[chunk * REDUCTION_CHUNK..])
                .for_each(|(total, &part)| *total += f64::from(part));
        }
        sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum = (total * scale) as f32);
    });
}
