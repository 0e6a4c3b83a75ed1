//! Least squares against 1 for a row's class and 0 for the others.

use super::{Dual, Loss, Tile};

pub struct Square {
    pub outputs: usize,
}

impl Loss for Square {
    fn outputs(&self) -> usize {
        self.outputs
    }

    fn evaluate(&self, tile: Tile, losses: &mut [f32], slopes: &mut [f32]) {
        slopes.copy_from_slice(tile.scores);
        for ((errors, &label), loss) in slopes.chunks_exact_mut(self.outputs).zip(tile.labels).zip(losses) {
            match errors {
                [error] => *error -= label as f32,
                _ => errors[label as usize] -= 1.0,
            }
            *loss = errors.iter().map(|error| error * error).sum::<f32>() / 2.0;
        }
    }

    fn curvature(&self, _: Tile, curvatures: &mut [f32], _: &mut [f32]) {
        curvatures.fill(1.0);
    }

    fn curvature_bound(&self) -> f64 {
        1.0
    }

    fn rewards_leads(&self) -> bool {
        false
    }

    fn dual(&self) -> Option<&dyn Dual> {
        Some(self)
    }
}

fn errors(label: u32, scores: &[f32]) -> impl Iterator<Item = f32> {
    let first_class = u32::from(scores.len() == 1);
    scores.iter().zip(first_class..).map(move |(score, class)| score - f32::from(u8::from(class == label)))
}

impl Dual for Square {
    fn fenchel_gap(&self, label: u32, scores: &[f32], duals: &[f32]) -> f32 {
        errors(label, scores).zip(duals).map(|(error, dual)| (error - dual).powi(2) / 2.0).sum()
    }

    fn ascend(&self, label: u32, scores: &[f32], q: f32, duals: &mut [f32]) {
        errors(label, scores).zip(duals).for_each(|(error, dual)| *dual += (error - *dual) / (1.0 + q));
    }
}
