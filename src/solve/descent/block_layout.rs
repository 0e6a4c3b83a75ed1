//! Decides how much of the Hessian the preconditioner can afford to factor.
//!
//! A block of `s` weights that is estimated from `m` rows takes about `s² m` operations to form and `s³` to factor.
//! That is weighed against one pass over the data, which is what an iteration costs. The best layout is one block
//! for all weights. Failing that, each output gets a block of its own over the columns that matter most, and failing
//! that, those columns are split into groups. Columns in no block keep only their diagonal entry.
//! A [`HessianBudget`] above the usual one admits more sparse columns, and more rows to estimate them from.

use super::step_model::{Accuracy, HessianBudget};
use crate::linalg::math::total;
use crate::memory;
use crate::solve::curvature::Curvature;
use crate::solve::problem::{NEGLIGIBLE_FLOPS, Problem};

/// Work below this is negligible even when it is repeated at every step.
const NEGLIGIBLE_STEP_FLOPS: f64 = NEGLIGIBLE_FLOPS / 10.0;
/// Gathering one value of a sampled row takes as long as this many operations of the matrix product.
const GATHER_FLOPS: f64 = 60.0;

/// The sample for several blocks may cost this many passes. Each block needs rows of its own.
const SAMPLE_PASSES_MANY_BLOCKS: f64 = 8.0;
/// The sample for one block of dense rows may cost this many passes, which a better Hessian soon wins back.
const SAMPLE_PASSES_DENSE: f64 = 3.0;
/// Sparse rows are costly to expand, so their sample gets less.
const SAMPLE_PASSES_SPARSE: f64 = 1.0;
/// With fewer rows a weight than this, a sampled block is too noisy to help.
const MIN_ROWS_PER_WEIGHT: f64 = 5.0;
/// Several blocks make do with fewer, since leaving out the terms between them is the larger error.
const MIN_ROWS_PER_WEIGHT_MANY_BLOCKS: f64 = 2.0;
/// With this many rows a weight, a sampled block is close enough to the true one to estimate the gap by.
const ACCURATE_ROWS_PER_WEIGHT: f64 = 20.0;
/// More rows a weight than this no longer save steps.
const MAX_ROWS_PER_WEIGHT: f64 = 200.0;
/// However small a block is, it may have this many rows, so that rare values are seen.
const ALWAYS_USEFUL_ROWS: f64 = 5000.0;

/// The terms between outputs take two matrix products where those within an output take one.
const COUPLED_PRODUCTS: f64 = 2.0;
/// One block for all outputs may cost this many passes, which is about what it saves over a block for each.
const COUPLED_PASSES: f64 = 4.0;
/// One block for all outputs that costs less than this is rebuilt at every step, which makes it Newton's method.
const CHEAP_COUPLED_FLOPS: f64 = 2.0 * NEGLIGIBLE_FLOPS;

/// Sparse columns join the blocks for as long as the blocks cost this many passes.
/// The diagonal serves the others fairly well.
const SPARSE_COLUMN_PASSES: f64 = 2.0;
/// Forming and factoring a block of `s` weights from a small sample takes about this many times `s³` operations.
const FLOPS_PER_CUBE: f64 = 8.0;
/// Columns are split into groups if their blocks would cost more passes than this, which is a whole fit's worth.
const MAX_REBUILD_PASSES: f64 = 40.0;
/// Blocks that cost less than this are never split for the sake of time.
const ALWAYS_AFFORDABLE_FLOPS: f64 = 10.0 * NEGLIGIBLE_FLOPS;
/// The most values that all factors together may hold: 240 MB.
const MAX_FACTOR_VALUES: f64 = 6e7;
/// The largest block. It has room for the widest common embeddings, of 3072 values, and a few columns more.
const MAX_BLOCK_SIZE: usize = 3100;

/// Which blocks of the Hessian are estimated, and from how many rows.
#[derive(Clone, Copy)]
pub struct BlockLayout {
    /// How many columns are in blocks: the dense ones, the bias, and the most curved of the others.
    factored_columns: usize,
    /// Those columns are split into groups of at most this many.
    pub group_size: usize,
    /// Whether one block holds all outputs, with the terms between them.
    pub couples_outputs: bool,
    /// How many rows each block is estimated from.
    pub sample_size: usize,
    /// What building the preconditioner costs, in passes. It is 0 if that is worth doing at every step.
    pub rebuild_passes: f64,
    pub accuracy: Accuracy,
}

impl BlockLayout {
    pub fn new(problem: &Problem, budget: HessianBudget) -> Self {
        Self::coupled(problem, budget).unwrap_or_else(|| Self::per_output(problem, budget))
    }

    /// One block for all weights, if the loss couples the outputs and the block is affordable.
    fn coupled(problem: &Problem, budget: HessianBudget) -> Option<Self> {
        let pass = problem.pass_flops();
        let columns = problem.design.columns();
        let size = problem.parameters() as f64;
        let rows = problem.examples.len() as f64;
        let sample_size = sample_size(problem, budget, size, 1.0).max(ACCURATE_ROWS_PER_WEIGHT * size).min(rows);
        let flops = COUPLED_PRODUCTS * build_flops(size, 1.0, sample_size);
        (problem.loss.is_shift_invariant() && flops <= (COUPLED_PASSES * pass).max(CHEAP_COUPLED_FLOPS)).then_some(
            Self {
                factored_columns: columns,
                group_size: columns,
                couples_outputs: true,
                sample_size: sample_size as usize,
                rebuild_passes: if flops <= CHEAP_COUPLED_FLOPS { 0.0 } else { 1.0 + flops / pass },
                accuracy: Accuracy::NearNewton,
            },
        )
    }

    /// A block for each output and group of columns, with as few groups as time and memory allow.
    fn per_output(problem: &Problem, budget: HessianBudget) -> Self {
        let pass = problem.pass_flops();
        let factored_columns = factored_columns(problem, budget);
        let mut groups = 1;
        loop {
            let group_size = factored_columns.div_ceil(groups);
            let size = group_size as f64;
            let blocks = (groups * problem.outputs()) as f64;
            let sample_size = sample_size(problem, budget, size, blocks);
            let flops = build_flops(size, blocks, sample_size);
            let fits_memory = blocks * size * size / 2.0 <= MAX_FACTOR_VALUES && group_size <= MAX_BLOCK_SIZE;
            let is_affordable = flops <= (MAX_REBUILD_PASSES * pass).max(ALWAYS_AFFORDABLE_FLOPS);
            if group_size > 1 && !(fits_memory && is_affordable) {
                groups += groups.div_ceil(2);
                continue;
            }
            let is_whole_hessian = group_size == problem.design.columns() && !problem.loss.is_shift_invariant();
            let is_well_sampled = sample_size >= (ACCURATE_ROWS_PER_WEIGHT * size).min(problem.examples.len() as f64);
            // Without a penalty the gap is estimated from the Hessian, so a fresh one is worth more.
            let negligible = if problem.penalty.is_none() { NEGLIGIBLE_FLOPS } else { NEGLIGIBLE_STEP_FLOPS };
            return Self {
                factored_columns,
                group_size: group_size.max(1),
                couples_outputs: false,
                sample_size: sample_size as usize,
                // The diagonal takes one pass.
                rebuild_passes: if flops + pass <= negligible { 0.0 } else { 1.0 + flops / pass },
                accuracy: Accuracy::near_newton_if(is_whole_hessian && is_well_sampled),
            };
        }
    }

    /// The columns that are in blocks, in ascending order.
    pub fn choose_columns(&self, problem: &Problem, curvature: &Curvature) -> Vec<usize> {
        let design = problem.design;
        let mut columns: Vec<usize> = memory::collect(0..design.columns());
        if self.factored_columns == columns.len() {
            return columns;
        }
        let mut priorities: Vec<f32> = memory::collect(curvature.diagonal.chunks_exact(problem.outputs()).map(total));
        for column in design.dense_columns().chain(design.features()..design.columns()) {
            priorities[column] = f32::INFINITY;
        }
        columns.select_nth_unstable_by(self.factored_columns, |&a, &b| priorities[b].total_cmp(&priorities[a]));
        columns.truncate(self.factored_columns);
        columns.sort_unstable();
        columns
    }
}

/// Counts the dense columns and the bias, and as many sparse columns as are affordable besides.
fn factored_columns(problem: &Problem, budget: HessianBudget) -> usize {
    let design = problem.design;
    let dense = design.dense_columns().count() + usize::from(design.has_bias());
    let flops = (SPARSE_COLUMN_PASSES * budget.factor() * problem.pass_flops()).max(NEGLIGIBLE_FLOPS);
    let affordable = (flops / (FLOPS_PER_CUBE * problem.outputs() as f64)).cbrt() as usize;
    dense.max(affordable.min(design.columns()))
}

/// How many rows to estimate each of `blocks` blocks of `size` weights from.
fn sample_size(problem: &Problem, budget: HessianBudget, size: f64, blocks: f64) -> f64 {
    let (_, sparse_values) = problem.design.values_per_row();
    let passes = if blocks > 1.0 {
        SAMPLE_PASSES_MANY_BLOCKS
    } else if sparse_values > 0.0 {
        SAMPLE_PASSES_SPARSE * budget.per_step()
    } else {
        SAMPLE_PASSES_DENSE
    };
    let affordable = (passes * problem.pass_flops()).max(NEGLIGIBLE_STEP_FLOPS) / (blocks * size * size);
    let fewest = size * if blocks > 1.0 { MIN_ROWS_PER_WEIGHT_MANY_BLOCKS } else { MIN_ROWS_PER_WEIGHT };
    let most = (MAX_ROWS_PER_WEIGHT * size).max(ALWAYS_USEFUL_ROWS);
    affordable.clamp(fewest, most).min(problem.examples.len() as f64)
}

/// The work of forming and factoring `blocks` blocks of `size` weights. Factoring counts as `size / 2` more rows.
fn build_flops(size: f64, blocks: f64, sample_size: f64) -> f64 {
    blocks * size * (size + GATHER_FLOPS) * (sample_size + size / 2.0)
}
