//! Batch normalisation of the inputs: `scores = W (gain · (x − mean) / deviation + shift) + b`.
//! That is linear in `x`, so it is folded into plain weights and the data is never rewritten.

use crate::linalg::Design;
use crate::memory;
use crate::solve::problem::Problem;

/// How much of the running statistics each batch replaces, so that they average the last twenty or so.
const RUNNING_UPDATE: f32 = 0.05;
/// A variance below this share of the mean square is rounding, so its column is constant and is left out.
const CONSTANT_VARIANCE: f32 = 1e-6;
/// A batch's variance counts as at least this share of the column's, so no input is scaled up more than twofold.
const VARIANCE_FLOOR: f32 = 0.25;

#[derive(Clone)]
struct Statistics {
    means: Vec<f32>,
    variances: Vec<f32>,
}

/// Its parameters are the flat weights, then a gain for each feature, then a shift for each.
pub struct BatchNorm {
    /// The feature and output of each flat weight but the biases.
    coordinates: Vec<(usize, usize)>,
    outputs: usize,
    /// A batch that misses a rare feature must not blow it up, so no variance counts as less than these.
    floors: Vec<f32>,
    running: Statistics,
    batch: Statistics,
}

impl BatchNorm {
    pub fn new(problem: &Problem, means: &[f32], squares: &[f32]) -> Self {
        let features = problem.design.features();
        let outputs = problem.outputs();
        let overall = Statistics::new(&means[..features], squares);
        let floor = |(&variance, &square): (&f32, &f32)| {
            if variance > CONSTANT_VARIANCE * square { variance * VARIANCE_FLOOR } else { f32::INFINITY }
        };
        Self {
            coordinates: (0..problem.penalised())
                .map(|position| problem.design.coordinate(position, outputs))
                .collect(),
            outputs,
            floors: overall.variances.iter().zip(squares).map(floor).collect(),
            batch: overall.clone(),
            running: overall,
        }
    }

    fn scale(&self, statistics: &Statistics, feature: usize) -> f32 {
        1.0 / statistics.variances[feature].max(self.floors[feature]).sqrt()
    }

    fn scales(&self, statistics: &Statistics) -> Vec<f32> {
        (0..self.floors.len()).map(|feature| self.scale(statistics, feature)).collect()
    }

    /// What is subtracted from each column and what it is then multiplied by, the bias's included.
    pub fn standardisation(&self) -> (Vec<f32>, Vec<f32>) {
        ([&self.running.means[..], &[0.0]].concat(), [&self.scales(&self.running)[..], &[1.0]].concat())
    }

    /// The weights, biases, gains and shifts.
    fn split<'p>(&self, parameters: &'p [f32]) -> [&'p [f32]; 4] {
        let (weights, rest) = parameters.split_at(self.coordinates.len());
        let (biases, rest) = rest.split_at(self.outputs);
        let (gains, shifts) = rest.split_at(self.floors.len());
        [weights, biases, gains, shifts]
    }

    /// Parameters that fold into the given flat weights.
    pub fn parameters_for(&self, flat: &[f32]) -> Vec<f32> {
        let scales = self.scales(&self.running);
        let features = self.floors.len();
        let mut parameters = [flat, &vec![1.0; features], &vec![0.0; features]].concat();
        let (weights, biases) = parameters.split_at_mut(self.coordinates.len());
        for (weight, &(feature, output)) in weights.iter_mut().zip(&self.coordinates) {
            biases[output] += *weight * self.running.means[feature];
            *weight = if scales[feature] > 0.0 { *weight / scales[feature] } else { 0.0 };
        }
        parameters
    }

    /// How much a folded weight changes with its parameter.
    pub fn unit(&self, position: usize, parameters: &[f32]) -> f32 {
        let feature = self.coordinates[position].0;
        self.split(parameters)[2][feature].abs() * self.scale(&self.running, feature)
    }

    /// Takes the statistics of a batch, and returns the flat weights that hold for it.
    pub fn fold_batch(&mut self, design: &Design, rows: &[u32], parameters: &[f32]) -> Vec<f32> {
        let shares = vec![1.0 / rows.len() as f32; rows.len()];
        let mut means = memory::filled(0.0, design.columns());
        let mut squares = memory::filled(0.0, design.columns());
        design.add_gradient(rows, 1, &shares, &mut means, &[]);
        design.add_squares(rows, 1, &shares, &mut squares, &[]);
        self.batch = Statistics::new(&means[..self.floors.len()], &squares);
        for (running, batch) in
            [(&mut self.running.means, &self.batch.means), (&mut self.running.variances, &self.batch.variances)]
        {
            running.iter_mut().zip(batch).for_each(|(running, batch)| *running += RUNNING_UPDATE * (batch - *running));
        }
        self.fold(&self.batch, parameters)
    }

    pub fn fold_running(&self, parameters: &[f32]) -> Vec<f32> {
        self.fold(&self.running, parameters)
    }

    fn fold(&self, statistics: &Statistics, parameters: &[f32]) -> Vec<f32> {
        let [weights, biases, gains, shifts] = self.split(parameters);
        let scales = self.scales(statistics);
        let mut flat = [weights, biases].concat();
        let (weights, biases) = flat.split_at_mut(weights.len());
        for (weight, &(feature, output)) in weights.iter_mut().zip(&self.coordinates) {
            let factor = gains[feature] * scales[feature];
            biases[output] += *weight * (shifts[feature] - factor * statistics.means[feature]);
            *weight *= factor;
        }
        flat
    }

    /// Turns the gradient by the last batch's folded weights into the gradient by the parameters.
    /// The L1 penalty is on the folded weights, so the gains answer for it too.
    pub fn backpropagate(&self, parameters: &[f32], l1: f32, gradient: &mut [f32]) {
        let [weights, _, gains, shifts] = self.split(parameters);
        let scales = self.scales(&self.batch);
        let (by_weight, rest) = gradient.split_at_mut(weights.len());
        let (by_bias, rest) = rest.split_at_mut(self.outputs);
        rest.fill(0.0);
        let (by_gain, by_shift) = rest.split_at_mut(gains.len());
        for ((slope, weight), &(feature, output)) in by_weight.iter_mut().zip(weights).zip(&self.coordinates) {
            let normalised = (*slope - self.batch.means[feature] * by_bias[output]) * scales[feature];
            *slope = gains[feature] * normalised + shifts[feature] * by_bias[output];
            by_gain[feature] += weight * normalised + l1 * (weight * scales[feature]).copysign(gains[feature]);
            by_shift[feature] += weight * by_bias[output];
        }
    }
}

impl Statistics {
    fn new(means: &[f32], squares: &[f32]) -> Self {
        let variances = means.iter().zip(squares).map(|(mean, square)| (square - mean * mean).max(0.0)).collect();
        Self { means: means.to_vec(), variances }
    }
}
