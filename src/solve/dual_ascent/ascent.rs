//! The state of dual coordinate ascent, with the epochs that advance it and the checks that measure it.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::average::Average;
use crate::error::Result;
use crate::linalg::{prefetch, vector};
use crate::memory;
use crate::solve::fit::{Gap, Trace};
use crate::solve::loss::Dual;
use crate::solve::objective::{Objective, Point};
use crate::solve::problem::Problem;

/// An epoch counts as at least one pass in this many, however few rows are active, so that checks keep coming.
const MAX_EPOCHS_PER_PASS: usize = 100;
/// A row is skipped once this many visits in a row have left it unchanged. One is often chance.
const MAX_IDLE_VISITS: u8 = 2;
/// On wide data the first check comes after this many passes at the latest, which is about what a fit takes.
const FIRST_CHECK_PASSES: f64 = 12.0;
/// On wide data later checks come after this many passes at the latest, which keeps their share of the work small.
const CHECK_PASSES: f64 = 8.0;
/// On tall data the passes between checks are this share of those so far, which bounds the passes that are wasted.
const TALL_CHECK_SHARE: f64 = 0.125;
/// On tall data at least this many passes lie between checks, which cost about half as much.
const MIN_TALL_CHECK_PASSES: f64 = 0.5;
/// Before the first check the cost is taken as this many times the penalty, as it is at most wide problems' minimum.
const COST_PER_PENALTY: f64 = 3.0;
/// An epoch measures the Fenchel gap of about this many rows. That only decides when to check, so a sample will do.
const GAP_SAMPLE_ROWS: usize = 3000;
/// The bias acts as a feature with this share of a mean row's squared norm. A larger one would correlate the rows.
const BIAS_NORM_SHARE: f32 = 0.02;
/// A mean squared norm is raised to this, so that the bias still moves when all rows are empty.
const MIN_SQUARED_NORM: f32 = 1e-6;
/// `q` is raised to this, so that an empty row divides by no zero.
const MIN_Q: f32 = 1e-20;
/// Examples are looked up this many at a time, so that their reads from memory overlap.
const BATCH_ROWS: usize = 32;
/// The short rows of tall data are shuffled in runs of this many neighbours, which share their cache lines.
const RUN_ROWS: usize = 8;
/// Rows of at most this many values are prefetched a batch at a time. A batch of longer ones would stall the processor.
const SHORT_ROW_VALUES: f64 = 32.0;

/// An example that is not being skipped.
#[derive(Clone, Copy)]
struct Active {
    index: u32,
    /// How many visits in a row have left its duals unchanged.
    idle_visits: u8,
}

/// What a visit needs to know of an example.
#[derive(Clone, Copy)]
struct Visit {
    row: u32,
    label: u32,
    weight: f32,
    squared_norm: f32,
}

pub struct DualAscent<'a> {
    objective: Objective<'a>,
    dual: &'a dyn Dual,
    /// The penalised weights are always `−Xᵀ (share · duals) / l2`, where `share` is each row's share of the weight.
    weights: Vec<f32>,
    /// These hold every row of the design.
    pub duals: Vec<f32>,
    /// Each example's squared norm.
    squared_norms: Vec<f32>,
    /// The bias acts as a penalised feature of this squared size. Its penalty is re-centred after every epoch, which
    /// is the method of multipliers for the constraint that the duals sum to zero.
    bias_squared_norm: f32,
    /// The part of the biases that the duals account for. The rest is the centre of their penalty.
    bias_from_duals: Vec<f32>,
    active: Vec<Active>,
    random: rand_pcg::Pcg64Mcg,
    /// The visits so far, divided by the number of examples.
    pub passes: f64,
    /// The Fenchel gap that the last epoch met on its way, for wide data.
    epoch_gap: f64,
    /// The mean of the weights since the last check. Wide data has none.
    average: Option<Average>,
}

impl<'a> DualAscent<'a> {
    pub fn new(objective: Objective<'a>, dual: &'a dyn Dual, is_tall: bool) -> Self {
        let problem @ Problem { design, examples, .. } = objective.problem;
        let squared_norms: Vec<f32> =
            memory::par_collect(examples.rows.par_iter().with_min_len(256).map(|&row| design.squared_norm(row)));
        let mean_squared_norm = (squared_norms.iter().sum::<f32>() / examples.len() as f32).max(MIN_SQUARED_NORM);
        Self {
            objective,
            dual,
            weights: memory::filled(0.0, problem.parameters()),
            duals: memory::filled(0.0, design.rows() * problem.outputs()),
            squared_norms,
            bias_squared_norm: if design.has_bias() { BIAS_NORM_SHARE * mean_squared_norm } else { 0.0 },
            bias_from_duals: vec![0.0; problem.parameters() - problem.penalised()],
            active: memory::collect((0..examples.len() as u32).map(|index| Active { index, idle_visits: 0 })),
            random: rand_pcg::Pcg64Mcg::seed_from_u64(0),
            passes: 0.0,
            epoch_gap: f64::NAN,
            average: is_tall.then(|| Average::new(&problem, BATCH_ROWS)),
        }
    }

    /// For tall data: runs epochs until a check is due, and averages the weights over them.
    pub fn run_averaged(&mut self) -> Result<()> {
        self.average.iter_mut().for_each(Average::clear);
        let next_check = self.passes + (TALL_CHECK_SHARE * self.passes).max(MIN_TALL_CHECK_PASSES);
        while self.passes < next_check {
            self.epoch()?;
        }
        Ok(())
    }

    /// For wide data: runs epochs until the gap seems to be within the tolerance, or a check is due anyway.
    pub fn run_until_close(&mut self, last_cost: Option<f64>, trace: &Trace) -> Result<()> {
        let problem = self.objective.problem;
        let next_check = self.passes + if last_cost.is_none() { FIRST_CHECK_PASSES } else { CHECK_PASSES };
        loop {
            let before = self.epoch_gap;
            self.epoch_gap = self.epoch()?;
            // The gap was met along the way, so half an epoch's fall of it has already happened.
            let gap = self.epoch_gap * (self.epoch_gap / before).min(1.0).sqrt();
            let cost = last_cost
                .unwrap_or_else(|| COST_PER_PENALTY * problem.penalty.value(&self.weights[..problem.penalised()]));
            if gap <= trace.allowed_gap(cost) || self.passes >= next_check {
                return Ok(());
            }
        }
    }

    /// Visits each active example once. Returns their part of the mean Fenchel gap, each as it was before its update.
    fn epoch(&mut self) -> Result<f64> {
        let problem @ Problem { design, examples, penalty, .. } = self.objective.problem;
        let outputs = problem.outputs();
        let mut active = std::mem::take(&mut self.active);
        let (dense, sparse) = design.values_per_row();
        let has_short_rows = dense + sparse <= SHORT_ROW_VALUES;
        match has_short_rows && self.average.is_some() {
            true => active.as_chunks_mut::<RUN_ROWS>().0.shuffle(&mut self.random),
            false => active.shuffle(&mut self.random),
        }
        self.passes += active.len().max(examples.len().div_ceil(MAX_EPOCHS_PER_PASS)) as f64 / examples.len() as f64;

        let inverse_l2 = (1.0 / (examples.total_weight() * penalty.l2)) as f32;
        let stride = (active.len() / GAP_SAMPLE_ROWS).max(1);
        let mut is_sampled = (0..stride).map(|visit| visit == 0).cycle();
        let mut scores = vec![0.0; outputs];
        let mut changes = vec![0.0; outputs];
        let mut visits = Vec::with_capacity(BATCH_ROWS);
        let mut fenchel_gap = 0.0;
        for batch in active.chunks_mut(BATCH_ROWS) {
            self.objective.control.proceed()?;
            self.look_up(batch, has_short_rows, &mut visits);
            for (slot, (entry, &visit)) in batch.iter_mut().zip(&visits).enumerate() {
                let next = visits.get(slot + 1).filter(|_| !has_short_rows).map(|next| next.row);
                design.scores_ahead(&[visit.row], outputs, &self.weights, &mut scores, next.as_slice());
                if is_sampled.next() == Some(true) {
                    let gap = self.dual.fenchel_gap(visit.label, &scores, self.duals_of(visit.row));
                    fenchel_gap += stride as f64 * f64::from(visit.weight * gap);
                }
                let has_changed = self.update(visit, inverse_l2 * visit.weight, &scores, &mut changes);
                entry.idle_visits = if has_changed { 0 } else { entry.idle_visits + 1 };
            }
            self.average.iter_mut().for_each(|average| average.observe(&self.weights));
        }
        vector::add_scaled(&mut self.weights[problem.penalised()..], 1.0, &self.bias_from_duals);
        active.retain(|entry| entry.idle_visits < MAX_IDLE_VISITS);
        self.active = active;
        Ok(fenchel_gap / examples.total_weight())
    }

    /// Fills `visits` for a batch, and starts fetching what their updates will read.
    fn look_up(&self, batch: &[Active], has_short_rows: bool, visits: &mut Vec<Visit>) {
        let Problem { design, examples, .. } = self.objective.problem;
        visits.clear();
        visits.extend(batch.iter().map(|entry| {
            let index = entry.index as usize;
            Visit {
                row: examples.rows[index],
                label: examples.labels[index],
                weight: examples.weights[index],
                squared_norm: self.squared_norms[index],
            }
        }));
        for visit in visits {
            prefetch(self.duals_of(visit.row));
            if has_short_rows {
                design.prefetch(visit.row);
            }
        }
    }

    fn duals_of(&self, row: u32) -> &[f32] {
        let outputs = self.objective.problem.outputs();
        &self.duals[row as usize * outputs..][..outputs]
    }

    /// Moves one row's duals to their best values and the weights with them. Returns whether they changed.
    /// A change of 1 in a dual moves the weights by `rate` times the row. `changes` is scratch space.
    #[inline(always)]
    fn update(&mut self, visit: Visit, rate: f32, scores: &[f32], changes: &mut [f32]) -> bool {
        let design = self.objective.problem.design;
        let outputs = scores.len();
        let duals = &mut self.duals[visit.row as usize * outputs..][..outputs];
        changes.copy_from_slice(duals);
        self.dual.ascend(visit.label, scores, (rate * (visit.squared_norm + self.bias_squared_norm)).max(MIN_Q), duals);
        changes.iter_mut().zip(&*duals).for_each(|(before, after)| *before = (*before - after) * rate);
        if changes.iter().all(|&change| change == 0.0) {
            return false;
        }
        design.add_gradient(&[visit.row], outputs, changes, &mut self.weights, &[]);
        // The design has moved each bias as a feature of size 1.
        let biases = &mut self.weights[design.features() * outputs..];
        for ((bias, from_duals), change) in biases.iter_mut().zip(&mut self.bias_from_duals).zip(changes) {
            *bias += (self.bias_squared_norm - 1.0) * *change;
            *from_duals += self.bias_squared_norm * *change;
        }
        true
    }

    /// Scores every example, and reactivates those whose duals are off. Returns the point and its duality gap.
    pub fn check(&mut self) -> Result<(Point, Gap)> {
        let problem @ Problem { examples, penalty, .. } = self.objective.problem;
        let penalised = problem.penalised();
        let mut point =
            Point::at(self.average.as_ref().and_then(Average::mean).unwrap_or_else(|| memory::cloned(&self.weights)));
        point.scores = self.objective.scores(&point.weights)?;
        point.loss = self.objective.mean_loss(problem.loss, &point.scores);
        point.penalty = penalty.value(&point.weights[..penalised]);

        let gap_of = |(index, scores): (usize, &[f32])| {
            self.dual.fenchel_gap(examples.labels[index], scores, self.duals_of(examples.rows[index]))
        };
        let gaps: Vec<f32> = memory::par_collect(
            point.scores.par_chunks_exact(problem.outputs()).enumerate().with_min_len(1024).map(gap_of),
        );
        let mut idle_visits = memory::filled(None, examples.len());
        self.active.iter().for_each(|entry| idle_visits[entry.index as usize] = Some(entry.idle_visits));
        // The list is rebuilt in the examples' order, which makes its runs neighbours again.
        self.active.clear();
        for (index, (idle_visits, &gap)) in (0..).zip(idle_visits.into_iter().zip(&gaps)) {
            if idle_visits.is_some() || gap > 0.0 {
                self.active.push(Active { index, idle_visits: idle_visits.unwrap_or(0) });
            }
        }

        // The penalty has a Fenchel gap too, wherever the weights are not the ones that the duals give.
        let squared_distance =
            vector::sum(&point.weights[..penalised], &self.weights[..penalised], |a, b| f64::from(a - b).powi(2));
        let gap = vector::dot(&gaps, &examples.weights) / examples.total_weight() + penalty.l2 / 2.0 * squared_distance;
        let gap = Gap::above(Some(point.cost() - gap), point.cost());
        Ok((point, gap))
    }
}
