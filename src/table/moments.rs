//! The count, mean and spread of some numbers, in a form that merges without losing digits.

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
    /// Takes values with their weights. NaNs and weights of zero are skipped.
    pub fn of(mut values: impl Iterator<Item = (f64, f64)>) -> Self {
        let is_counted = |&(value, weight): &(f64, f64)| !value.is_nan() & (weight > 0.0);
        let Some((origin, first_weight)) = values.find(is_counted) else { return Self::default() };
        let (mut count, mut min, mut max) = (first_weight, origin, origin);
        let (mut sum, mut squares) = (0.0, 0.0);
        values.for_each(|pair| {
            // Missing values come at random, so a branch on them would often be mispredicted.
            let (value, weight) = std::hint::select_unpredictable(
                is_counted(&pair),
                (pair.0.to_bits(), pair.1.to_bits()),
                (origin.to_bits(), 0),
            );
            let (value, weight) = (f64::from_bits(value), f64::from_bits(weight));
            count += weight;
            sum += weight * (value - origin);
            squares += weight * (value - origin) * (value - origin);
            min = if value < min { value } else { min };
            max = if value > max { value } else { max };
        });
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
