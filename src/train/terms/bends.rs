//! Finds out whether a fit's numbers bend, and if so gives each a curve.

use super::FoldFit;
use super::evidence::{EvidenceGain, TermDerivatives};
use super::shapes::Curves;
use crate::linalg::{Design, Direction, TensorProduct};
use crate::train::fit::TrainingContext;
use crate::train::plan::{Term, TermKind};

/// Every curve starts with at least this much room, in log-odds, so that the first fit can show whether it needs more.
const MIN_CURVE_DEVIATION: f64 = 0.15;
const MIN_SPIKES_DEVIATION: f64 = 0.07;
/// Near a variance of zero, the one knot that most rows share would drown out the evidence of the others.
const FIRST_SPIKES_VARIANCE: f32 = 0.1;
/// The smooth curve will take up most of what the knots show on their own, and leave the spikes about this share.
const SPIKES_SHARE: f64 = 0.3;

/// Returns a curve and spikes for every number, with their first scales, or nothing if no number clearly bends.
/// Once one does, the others are likely to as well, and a curve that is not needed shrinks to next to nothing.
pub(super) fn curve_terms(context: TrainingContext, fit: &FoldFit, curves: &Curves) -> Vec<Term> {
    let Some(block) = &curves.block else { return Vec::new() };
    let outputs = fit.weights.ncols();
    let design = Design::shared(vec![block.matrix.clone()], context.prepared.frame.rows(), false);
    let [mut slopes, mut curvatures] = [(); 2].map(|()| vec![0.0; design.columns() * outputs]);
    design.add_gradient(&fit.examples.rows, outputs, &fit.derivatives.slopes, &mut slopes, &[]);
    design.add_gradient(&fit.examples.rows, outputs, &fit.derivatives.curvatures, &mut curvatures, &[]);
    slopes.iter_mut().chain(&mut curvatures).for_each(|sum| *sum *= fit.derivative_factor());

    let mut product = TensorProduct::default();
    let mut start = 0;
    let mut judged: Vec<(usize, EvidenceGain, EvidenceGain)> = Vec::new();
    for (encoder, basis) in block.encoders.iter().zip(&curves.bases) {
        let own = start..start + encoder.width() * outputs;
        start = own.end;
        let knots = TermDerivatives { slopes: slopes[own.clone()].to_vec(), curvatures: curvatures[own].to_vec() };
        let smooth = TermDerivatives {
            slopes: product.apply(&[basis], Direction::ToFunctions, &knots.slopes, outputs).to_vec(),
            curvatures: product.apply(&[basis], Direction::ToSquares, &knots.curvatures, outputs).to_vec(),
        };
        judged.push((encoder.input(), smooth.evidence(outputs, 0.0), knots.evidence(outputs, FIRST_SPIKES_VARIANCE)));
    }
    let count = 2 * judged.len();
    if !judged.iter().any(|(_, smooth, spikes)| smooth.is_significant(count) || spikes.is_significant(count)) {
        return Vec::new();
    }
    let mut terms = Vec::new();
    for (input, smooth, spikes) in judged {
        let deviation = smooth.variance.sqrt().hypot(MIN_CURVE_DEVIATION);
        terms.push(Term { kind: TermKind::Curve(input), scale: fit.scale_for(deviation) });
        if context.monotone(input).is_none() {
            let deviation = (SPIKES_SHARE * spikes.variance).sqrt().hypot(MIN_SPIKES_DEVIATION);
            terms.push(Term { kind: TermKind::Spikes(input), scale: fit.scale_for(deviation) });
        }
    }
    terms
}
