//! How much a term would raise the evidence, worked out without fitting it.

use crate::linalg::math::ln_1p;
use crate::linalg::vector;

/// Fisher scoring gets close enough to the best variance to rank by in this many steps.
const STEPS: usize = 3;
/// The best of many useless terms seldom gains more than the logarithm of their number less this margin, or more than
/// `MIN_SIGNIFICANT_GAIN` if they are few. The bar can be this low because validation must agree too.
const SIGNIFICANT_MARGIN: f64 = 1.0;
const MIN_SIGNIFICANT_GAIN: f64 = 1.5;

/// The first and the second derivative of the summed loss by each of a term's weights, which are all zero so far.
#[derive(Clone, Default)]
pub struct TermDerivatives {
    pub slopes: Vec<f32>,
    pub curvatures: Vec<f32>,
}

#[derive(Clone, Copy, Default)]
pub struct EvidenceGain {
    /// The most that the term can add to the logarithm of the evidence.
    pub gain: f64,
    /// The prior variance of its weights at which it does.
    pub variance: f64,
}

impl EvidenceGain {
    /// Whether it is more than chance would give the best of so many terms.
    pub fn is_significant(self, terms: usize) -> bool {
        self.gain > ((terms as f64).ln() - SIGNIFICANT_MARGIN).max(MIN_SIGNIFICANT_GAIN)
    }
}

impl TermDerivatives {
    /// With the Hessian taken as diagonal, a weight of slope `G` and curvature `H` adds
    /// `(G² v / (1 + v H) − ln(1 + v H)) / 2` at a prior variance of `v`. The search for the best `v` starts from `first`.
    pub fn evidence(&self, outputs: usize, first: f32) -> EvidenceGain {
        let mut variance = first;
        for _ in 0..STEPS {
            let weight = |curvature: f32| (1.0 + variance * curvature).powi(-2);
            let excess = self.sum(|slope, curvature| weight(curvature) * (slope * slope - curvature));
            if excess.is_nan() || excess <= 0.0 {
                return EvidenceGain::default();
            }
            variance = (excess / self.sum(|_, curvature| weight(curvature) * curvature * curvature)) as f32;
        }
        let gain = self.sum(|slope, curvature| {
            slope * slope * variance / (1.0 + variance * curvature) - ln_1p(variance * curvature)
        });
        let share = free_share(outputs);
        match gain > 0.0 && variance.is_finite() {
            true => EvidenceGain { gain: share * gain / 2.0, variance: share * f64::from(variance) },
            false => EvidenceGain::default(),
        }
    }

    #[inline(always)]
    fn sum(&self, term: impl Fn(f32, f32) -> f32 + Sync) -> f64 {
        vector::sum(
            &self.slopes,
            &self.curvatures,
            #[inline(always)]
            |slope, curvature| term(slope, curvature).into(),
        )
    }
}

/// The share of a feature's weights that the data can determine. Of several outputs, only the differences count.
pub fn free_share(outputs: usize) -> f64 {
    if outputs > 1 { 1.0 - 1.0 / outputs as f64 } else { 1.0 }
}
