//! Seeded problems, the same as those of scripts/reference_optima.py, and their cost worked out plainly in `f64`.

use linclass::linalg::{Block, Codes, Csr, Dense, Design, Sparse};
use linclass::solve::{Examples, LossKind, Penalty};
use ndarray::{Array1, Array2, ArrayView1, Axis, s};

/// SplitMix64.
pub struct Draws(pub u64);

impl Draws {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((z ^ (z >> 31)) % limit as u64) as usize
    }

    pub fn signed(&mut self) -> f64 {
        (self.below(2049) as f64 - 1024.0) / 1024.0
    }

    pub fn floats(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.signed() as f32).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Shape<'a> {
    pub rows: usize,
    pub dense: usize,
    pub levels: &'a [usize],
    pub sparse_width: usize,
    pub sparse_values: usize,
}

impl Shape<'static> {
    pub fn named(name: &str) -> Self {
        let (rows, dense, levels, sparse_width, sparse_values): (_, _, &[usize], _, _) = match name {
            "dense" => (240, 7, &[], 0, 0),
            "categorical" => (300, 0, &[3, 5, 4], 0, 0),
            "sparse" => (300, 0, &[], 14, 4),
            "mixed" => (360, 3, &[4], 9, 2),
            "wide" => (200, 0, &[], 1500, 25),
            "tall_categorical" => (6000, 0, &[3, 12, 40, 150], 0, 0),
            "tall_mixed" => (6000, 10, &[6, 100], 0, 0),
            _ => panic!("no shape {name}"),
        };
        Self { rows, dense, levels, sparse_width, sparse_values }
    }
}

#[derive(Clone)]
pub struct Data {
    /// The whole matrix, without a bias.
    pub x: Array2<f64>,
    pub examples: Examples,
    blocks: Vec<Block<'static>>,
}

impl Data {
    pub fn new(shape: Shape, classes: usize) -> Self {
        Self::seeded(shape, classes, classes as u64)
    }

    pub fn seeded(
        Shape { rows, dense, levels, sparse_width, sparse_values }: Shape,
        classes: usize,
        seed: u64,
    ) -> Self {
        let mut draws = Draws(seed);
        let coded = levels.iter().sum::<usize>();
        let mut x = Array2::zeros((rows, dense + coded + sparse_width));
        let truth = Array2::from_shape_simple_fn((x.ncols(), classes), || draws.signed());
        let (mut codes, mut sparse, mut labels, mut weights) = (Vec::new(), Csr::default(), Vec::new(), Vec::new());
        for mut row in x.rows_mut() {
            let (shared, mut start) = (draws.signed(), 0);
            (0..dense).for_each(|column| row[column] = shared + draws.signed() + column as f64 / 4.0);
            for &count in levels {
                let code = start + draws.below(count);
                codes.push(code as u32);
                row[dense + code] = 1.0;
                start += count;
            }
            for part in 0..sparse_values {
                let position = part * (sparse_width / sparse_values) + draws.below(sparse_width / sparse_values);
                row[dense + coded + position] = draws.signed();
                sparse.push(position as u32, row[dense + coded + position] as f32);
            }
            sparse.end_row();
            let scores = row.dot(&truth);
            let best = (0..classes).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap();
            labels.push(if draws.below(3) == 0 { draws.below(classes) } else { best } as u32);
            weights.push(1.0 + draws.below(3) as f32);
        }
        // The dense rows lie in two buffers, as those of a stored dataset do.
        let part = |rows: std::ops::Range<usize>| {
            x.slice(s![rows, ..dense]).iter().map(|&value| 2.0 * value as f32).collect::<Vec<_>>()
        };
        let blocks = [
            (dense > 0).then(|| Block::Dense(Dense::new(vec![part(0..rows / 3), part(rows / 3..rows)], dense, 0.5))),
            (coded > 0).then(|| Block::Codes(Codes::new(vec![codes], levels.len(), coded))),
            (sparse_width > 0).then(|| Block::Sparse(Sparse::new(vec![sparse], sparse_width))),
        ];
        Self {
            examples: Examples::new((0..rows as u32).collect(), labels, weights),
            blocks: blocks.into_iter().flatten().collect(),
            x,
        }
    }

    pub fn design(&self, bias: bool) -> Design<'static> {
        Design::new(self.blocks.clone(), self.x.nrows(), bias)
    }

    /// `weights` has one row a feature, and perhaps a last one of biases.
    pub fn scores(&self, weights: &Array2<f64>) -> Array2<f64> {
        let features = self.x.ncols();
        let bias =
            if weights.nrows() > features { weights.row(features).to_owned() } else { Array1::zeros(weights.ncols()) };
        self.x.dot(&weights.slice(s![..features, ..])) + bias
    }

    pub fn cost(&self, loss: LossKind, penalty: Penalty, weights: &Array2<f64>) -> f64 {
        let Examples { rows, labels, weights: counts, .. } = &self.examples;
        let scores = self.scores(weights).select(Axis(0), &Vec::from_iter(rows.iter().map(|&row| row as usize)));
        let total: f64 = scores
            .rows()
            .into_iter()
            .zip(labels)
            .zip(counts)
            .map(|((scores, &label), &count)| f64::from(count) * row_loss(loss, scores, label as usize))
            .sum();
        let penalised = weights.slice(s![..self.x.ncols(), ..]);
        total / self.examples.total_weight()
            + penalised.iter().map(|w| penalty.l1 * w.abs() + penalty.l2 * w * w / 2.0).sum::<f64>()
    }
}

/// Straight from the definitions in docs/mathematics.md.
fn row_loss(loss: LossKind, scores: ArrayView1<f64>, label: usize) -> f64 {
    let shortfalls: Vec<f64> = match scores.len() {
        1 => vec![1.0 - (2.0 * label as f64 - 1.0) * scores[0]],
        _ => {
            (0..scores.len()).filter(|&class| class != label).map(|class| scores[class] - scores[label] + 1.0).collect()
        }
    };
    match loss {
        LossKind::Logistic | LossKind::Softmax => {
            shortfalls.iter().map(|shortfall| (shortfall - 1.0).exp()).sum::<f64>().ln_1p()
        }
        LossKind::Hinge => shortfalls.iter().map(|shortfall| shortfall.max(0.0)).sum(),
        LossKind::SquaredHinge => shortfalls.iter().map(|shortfall| shortfall.max(0.0).powi(2)).sum(),
        LossKind::Square if scores.len() == 1 => (scores[0] - label as f64).powi(2) / 2.0,
        LossKind::Square => scores
            .iter()
            .enumerate()
            .map(|(class, score)| (score - f64::from(u8::from(class == label))).powi(2) / 2.0)
            .sum(),
    }
}

pub const LOSSES: [LossKind; 5] =
    [LossKind::Logistic, LossKind::Softmax, LossKind::Hinge, LossKind::SquaredHinge, LossKind::Square];
