//! The count, mean and spread of some numbers, in a form that merges without losing digits.

use crate::linalg::vectorised;

/// This many values are summed side by side, in one vector.
const LANES: usize = 4;

#[derive(Clone, Copy)]
pub struct Moments {
    pub count: f64,
    pub mean: f64,
    /// The sum of squared deviations from the mean.
    pub squares: f64,
    pub min: f64,
    pub max: f64,
}

impl Default for Moments {
    fn default() -> Self {
        Self { count: 0.0, mean: 0.0, squares: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl Moments {
    /// Without `weights` each value counts once. NaNs and weights of zero are skipped.
    pub fn of(values: &[f64], weights: Option<&[f32]>) -> Self {
        let weight = |index: usize| weights.map_or(1.0, |weights| weights[index]);
        let Some(first) = (0..values.len()).find(|&index| !values[index].is_nan() && weight(index) > 0.0) else {
            return Self::default();
        };
        let origin = values[first];
        let [mut counts, mut sums, mut squares] = [[0.0; LANES]; 3];
        let [mut mins, mut maxes] = [[origin; LANES]; 2];
        vectorised(
            #[inline(always)]
            || {
                for (chunk, values) in values.chunks(LANES).enumerate() {
                    let values = padded(values, f64::NAN);
                    let weights = weights.map_or([1.0; LANES], |weights| padded(&weights[chunk * LANES..], 0.0));
                    for lane in 0..LANES {
                        let is_counted = !values[lane].is_nan() & (weights[lane] > 0.0);
                        let value = if is_counted { values[lane] } else { origin };
                        let weight = if is_counted { f64::from(weights[lane]) } else { 0.0 };
                        counts[lane] += weight;
                        sums[lane] += weight * (value - origin);
                        squares[lane] += weight * (value - origin) * (value - origin);
                        mins[lane] = if value < mins[lane] { value } else { mins[lane] };
                        maxes[lane] = if value > maxes[lane] { value } else { maxes[lane] };
                    }
                }
            },
        );
        let [count, sum, squares] = [counts, sums, squares].map(|lanes| lanes.iter().sum::<f64>());
        let (min, max) = (mins.into_iter().fold(origin, f64::min), maxes.into_iter().fold(origin, f64::max));
        Self { count, mean: origin + sum / count, squares: (squares - sum * sum / count).max(0.0), min, max }
    }

    pub fn merge(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let count = self.count + other.count;
        let difference = other.mean - self.mean;
        Self {
            count,
            mean: self.mean + difference * (other.count / count),
            squares: self.squares + other.squares + difference * difference * (self.count * other.count / count),
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }

    pub fn deviation(self) -> f64 {
        (self.squares / self.count).sqrt()
    }
}

/// The first few values, with `filler` where there are too few.
#[inline(always)]
fn padded<T: Copy>(values: &[T], filler: T) -> [T; LANES] {
    values
        .first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(filler)))
}
