//! Least squares against 1 for a row's class and 0 for the others.

use super::{Loss, Tile};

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

    fn curvature(&self, _: Tile, spread: &mut [f32], _: &mut [f32]) {
        spread.fill(1.0);
    }

    fn curvature_bound(&self) -> f64 {
        1.0
    }

    fn rewards_leads(&self) -> bool {
        false
    }
}
