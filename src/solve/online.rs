//! The `online` solver: one pass over very many rows, by Newton steps on mini-batches that grow.
//!
//! The weights always stand near the minimum for the rows that have been seen, under the whole penalty. A new batch adds
//! its gradient, so one step by the Hessian of all those rows moves them to near the new minimum. The Hessian is
//! estimated as in `descent`, with a diagonal that sums every row. The result differs from the true minimum by less than
//! that differs between two samples of this size, so new rows cannot tell them apart.

use std::ops::Range;

use super::auto::minimise_to_noise;
use super::curvature::Curvature;
use super::descent::{Descent, Preconditioner, SAFETY_FACTOR};
use super::fit::{Gap, Stop, Termination, Trace};
use super::objective::{Objective, Point};
use super::penalty::Penalty;
use super::problem::{Examples, Problem, golden_sequence};
use crate::control::Control;
use crate::error::Result;
use crate::linalg::vector;
use crate::memory;

/// The examples are dealt to the batches in this many runs. Runs are read in sequence, and a batch has some from every
/// part of the file, which may be sorted.
const RUNS: usize = 1 << 16;
/// The first batch is solved properly. It has this share of the rows, or so many, or so many of the rarest class.
const FIRST_SHARE: f64 = 1.0 / 256.0;
const MIN_FIRST_ROWS: f64 = 8192.0;
const MIN_FIRST_CLASS_ROWS: f64 = 30.0;
/// It is solved until a step would gain less than this in the sum of its losses, which the next batch will outweigh.
const FIRST_DECREASE: f64 = 5.0;
/// Each later batch is this share of all before it. A larger one would overshoot along what the Hessian's estimate misses.
const GROWTH: f64 = 0.1;
/// The Hessian's blocks are estimated again whenever the rows have grown by this factor.
const REBUILD_GROWTH: f64 = 4.0;
/// A step is tried on this many rows, and is shortened if it would overshoot or move their scores by more than this.
const PROBE_ROWS: usize = 2048;
const MAX_SCORE_CHANGE: f64 = 0.5;
/// More steps are taken if the next promises more than sampling noise does, or more than this share of the cost.
/// The pass has then fallen short, as under a very weak penalty, and they go on until they promise the second share.
const MAX_DECREASE_SHARE: f64 = 2e-3;
const LATER_DECREASE_SHARE: f64 = 1e-4;
const MAX_LATER_STEPS: usize = 200;
/// The pass counts as this share of what is left of its stage.
const PROGRESS_SHARE: f64 = 0.9;

#[derive(Clone, Copy, Default)]
pub struct Online<'a> {
    /// Whether it goes on after its pass until the tolerance is met.
    pub meets_tolerance: bool,
    pub resume: Option<Resume<'a>>,
}

/// Where an earlier pass ended, which gave the weights that are started from.
#[derive(Clone, Copy)]
pub struct Resume<'a> {
    /// That solution's [`super::Solution::curvature`].
    pub curvature: &'a [f32],
    /// The indices of the examples that it did not have.
    pub unseen: &'a [u32],
}

impl Online<'_> {
    /// Also returns the diagonal of the mean loss's Hessian. The loss must be smooth, and the penalty L2 alone.
    pub(super) fn minimise(
        self,
        problem: Problem,
        point: &mut Point,
        trace: &mut Trace,
    ) -> Result<(Termination, Vec<f32>)> {
        let all = problem.examples;
        let mut pass = Pass::new(problem, trace.control);
        let unseen = self.resume.map(|resume| resume.unseen);
        let count = unseen.map_or(all.len(), <[u32]>::len);
        // Both are shares of the `count` examples that this pass has to see.
        let (seen_before, mut dealt) = ((all.len() - count) as f64 / count as f64, 0.0);
        if let Some(Resume { curvature, unseen }) = self.resume {
            let unseen_weight: f64 = unseen.iter().map(|&index| f64::from(all.weights[index as usize])).sum();
            (pass.diagonal, pass.seen_weight) = (memory::cloned(curvature), all.total_weight() - unseen_weight);
        } else {
            dealt = first_share(all);
            pass.start(&all.select(batch_indices(count, 0.0..dealt)), point)?;
        }
        let task = trace.control.task(PROGRESS_SHARE, all.len());
        while dealt < 1.0 && count > 0 {
            let end = dealt + GROWTH * (seen_before + dealt);
            let batch =
                all.select(batch_indices(count, dealt..end).map(|at| unseen.map_or(at, |own| own[at] as usize)));
            if !batch.is_empty() {
                pass.learn(&batch, point)?;
            }
            task.advance(batch.len());
            dealt = end;
        }
        Ok((self.finish(&pass, point, trace)?, pass.diagonal))
    }

    /// Measures the cost and the gap on all rows, and takes more steps if they are called for.
    fn finish(self, pass: &Pass, point: &mut Point, trace: &mut Trace) -> Result<Termination> {
        let problem = pass.problem;
        let mut objective = Objective::new(problem, trace.control);
        objective.evaluate(point)?;
        trace.record(point.cost(), None);
        if self.meets_tolerance {
            return Descent::new(&problem).minimise(&mut objective, point, trace);
        }
        let mut decrease =
            pass.preconditioner.as_ref().map_or(f64::INFINITY, |own| own.quadratic_form(&point.gradient));
        if decrease > pass.sampling_noise().min(MAX_DECREASE_SHARE * point.cost()) {
            let negligible = |cost: f64| LATER_DECREASE_SHARE * cost;
            decrease = minimise_to_noise(&mut objective, point, negligible, MAX_LATER_STEPS, Some(trace))?;
        }
        let cost = point.cost();
        let gap = Gap::above(None, cost).or_estimate(SAFETY_FACTOR * decrease);
        Ok(Termination { cost, gap, stop: Stop::EarlyStopping })
    }
}

fn first_share(examples: &Examples) -> f64 {
    let mut class_rows = vec![0usize; examples.labels.iter().max().map_or(0, |&last| last as usize + 1)];
    examples.labels.iter().for_each(|&label| class_rows[label as usize] += 1);
    let rarest = class_rows.into_iter().filter(|&rows| rows > 0).min().unwrap_or(1);
    FIRST_SHARE.max(MIN_FIRST_ROWS / examples.len() as f64).max(MIN_FIRST_CLASS_ROWS / rarest as f64)
}

/// The indices below `count` that are dealt between two shares of them all.
fn batch_indices(count: usize, shares: Range<f64>) -> impl Iterator<Item = usize> + Clone {
    let runs = RUNS.min(count);
    let own: Vec<usize> = (0..runs).filter(|&run| shares.contains(&golden_sequence(run))).collect();
    own.into_iter().flat_map(move |run| run * count / runs..(run + 1) * count / runs)
}

/// What is known of the rows that have been seen.
struct Pass<'a> {
    problem: Problem<'a>,
    control: &'a Control,
    seen_weight: f64,
    /// The diagonal of the Hessian of their mean loss.
    diagonal: Vec<f32>,
    preconditioner: Option<Preconditioner>,
    /// The weight that had been seen when that was built.
    built_at: f64,
    probe_rows: Vec<u32>,
}

impl<'a> Pass<'a> {
    fn new(problem: Problem<'a>, control: &'a Control) -> Self {
        let probe_rows = problem.examples.sample_evenly(PROBE_ROWS).map(|index| problem.examples.rows[index]).collect();
        let diagonal = memory::filled(0.0, problem.parameters());
        Self { problem, control, seen_weight: 0.0, diagonal, preconditioner: None, built_at: 0.0, probe_rows }
    }

    /// The whole penalty, as it stands beside the mean loss of the rows that have been seen.
    fn penalty(&self) -> Penalty {
        Penalty { l1: 0.0, l2: self.problem.penalty.l2 * self.problem.examples.total_weight() / self.seen_weight }
    }

    /// Solves for the first batch.
    fn start(&mut self, batch: &Examples, point: &mut Point) -> Result<()> {
        self.seen_weight = batch.total_weight();
        let mut objective =
            Objective::new(Problem { examples: batch, penalty: self.penalty(), ..self.problem }, self.control);
        objective.evaluate(point)?;
        minimise_to_noise(&mut objective, point, |_| FIRST_DECREASE / batch.len() as f64, MAX_LATER_STEPS, None)?;
        self.diagonal = Curvature::new(&mut objective, &point.scores)?.diagonal;
        Ok(())
    }

    /// Takes the Newton step that a new batch calls for.
    fn learn(&mut self, batch: &Examples, point: &mut Point) -> Result<()> {
        let Problem { design, loss, .. } = self.problem;
        let mut objective =
            Objective::new(Problem { examples: batch, penalty: Penalty::default(), ..self.problem }, self.control);
        objective.evaluate(point)?;
        let mut curvature = Curvature::new(&mut objective, &point.scores)?;
        self.seen_weight += batch.total_weight();
        let share = batch.total_weight() / self.seen_weight;
        vector::update(&mut self.diagonal, &curvature.diagonal, |mean, own| mean + share as f32 * (own - mean));

        objective.problem.penalty = self.penalty();
        if self.seen_weight >= REBUILD_GROWTH * self.built_at {
            curvature.diagonal.copy_from_slice(&self.diagonal);
            self.preconditioner = Some(Preconditioner::undamped(&mut objective, point, &curvature)?);
            self.built_at = self.seen_weight;
        }
        let preconditioner = self.preconditioner.as_mut().expect("it was built for the first batch");
        preconditioner.set_diagonal(&objective.problem, &self.diagonal);
        // The batch's own diagonal has been used, so its buffer takes the step.
        let mut step = curvature.diagonal;
        step.copy_from_slice(&point.gradient);
        preconditioner.apply(&mut step, -share as f32);
        if loss.is_shift_invariant() {
            design.center_outputs(&mut step, loss.outputs());
        }
        let length = self.safe_length(&step, -vector::dot(&point.gradient, &step), curvature.mean);
        vector::add_scaled(&mut point.weights, length, &step);
        Ok(())
    }

    /// How much of a step may be taken. It must not pass the minimum of the batch's loss, which falls at this `slope`
    /// along it and has this mean `curvature` by a score.
    fn safe_length(&self, step: &[f32], slope: f64, curvature: f64) -> f64 {
        let outputs = self.problem.outputs();
        let mut changes = memory::filled(0.0, self.probe_rows.len() * outputs);
        self.problem.design.scores(&self.probe_rows, outputs, step, &mut changes);
        let mean_square = vector::dot(&changes, &changes) / changes.len() as f64;
        let to_minimum = slope / (curvature * mean_square * outputs as f64);
        // A step of zeros gives NaN for both, which `min` passes over.
        [to_minimum, MAX_SCORE_CHANGE / mean_square.sqrt()].into_iter().fold(1.0, f64::min).max(0.0)
    }

    /// How far sampling alone moves the minimum cost: the weights that the data determines, for each row.
    fn sampling_noise(&self) -> f64 {
        let l2 = self.problem.penalty.l2 as f32;
        let determined = vector::sum(&self.diagonal, &self.diagonal, |own, _| (own / (own + l2)).into());
        determined / self.problem.examples.len() as f64
    }
}
