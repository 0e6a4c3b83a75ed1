//! Each loss against worked values, and its derivatives against finite differences.

use linclass::control::Control;
use linclass::solve::loss::{Loss, Tile};
use linclass::solve::{LossKind, Objective, Penalty, Point, Problem};
use ndarray::Array2;
use proptest::prelude::*;

use crate::data::{Data, Draws, LOSSES, Shape};
use crate::{assert_close, cases};

fn evaluate(loss: &dyn Loss, label: u32, scores: &[f32]) -> (f64, Vec<f32>) {
    let (mut value, mut slopes) = ([0.0], vec![0.0; scores.len()]);
    loss.evaluate(Tile { rows: &[0], labels: &[label], scores }, &mut value, &mut slopes);
    (value[0].into(), slopes)
}

#[test]
fn worked_values() {
    let (hinge, softmax) = (LossKind::Hinge.build(3, 1.0), LossKind::Softmax.build(3, 1.0));
    assert_close(evaluate(&*hinge, 0, &[1.0, 0.5, -9.0]).0, 0.5, 1e-7);
    assert_close(evaluate(&*hinge, 0, &[3.2, 5.1, -1.7]).0, 2.9, 1e-6);
    assert_close(evaluate(&*LossKind::Hinge.build(3, 2.5), 0, &[3.2, 5.1, -1.7]).0, 4.4, 1e-6);
    assert_close(evaluate(&*LossKind::SquaredHinge.build(2, 3.0), 0, &[-1.0]).0, 4.0, 1e-7);
    let (cross_entropy, slopes) = evaluate(&*softmax, 0, &[3.2, 5.1, -1.7]);
    assert_close(cross_entropy, 2.04, 1e-3);
    for (probability, expected) in [slopes[0] + 1.0, slopes[1], slopes[2]].into_iter().zip([0.130, 0.869, 0.001]) {
        assert_close(probability.into(), expected, 3e-4);
    }
}

#[test]
fn at_zero_softmax_is_ln_k_and_the_hinge_is_k_less_one() {
    for classes in 3..20 {
        let zeros = vec![0.0; classes];
        assert_close(evaluate(&*LossKind::Softmax.build(classes, 1.0), 1, &zeros).0, (classes as f64).ln(), 1e-7);
        assert_eq!(evaluate(&*LossKind::Hinge.build(classes, 1.0), 1, &zeros).0, classes as f64 - 1.0);
    }
}

#[test]
fn extreme_scores_stay_finite_and_exact() {
    assert_eq!(evaluate(&*LossKind::Logistic.build(2, 1.0), 0, &[1e6]), (1e6, vec![1.0]));
    assert_close(evaluate(&*LossKind::Softmax.build(3, 1.0), 0, &[-1e6, 1e6, 0.0]).0, 2e6, 1e-7);
    assert_close(
        evaluate(&*LossKind::Softmax.build(3, 1.0), 0, &[20.0, 0.0, 0.0]).0 / (2.0 * (-20f64).exp()),
        1.0,
        1e-6,
    );
}

proptest! {
    #![proptest_config(cases(120))]

    #[test]
    fn a_pass_gives_the_cost_and_its_finite_differences(loss in 0..5usize, classes in 2..6usize, rows in prop_oneof![1..70usize, 4100..4200usize], dense in 0..12usize, bias: bool, seed: u64) {
        let (kind, penalty) = (LOSSES[loss], Penalty::new(0.1, 0.0));
        let data = Data::new(Shape { rows, dense, levels: &[3], sparse_width: 5, sparse_values: 2 }, classes);
        let (design, loss, mut draws) = (data.design(bias), kind.build(classes, 1.0), Draws(seed));
        // Irrational multiples keep every row off the hinge's kink.
        let narrow = Array2::from_shape_simple_fn((design.columns(), loss.outputs()), || (draws.signed() / 3f64.sqrt() + draws.signed() / 77f64.sqrt()) as f32);
        let (weights, mut point) = (narrow.mapv(f64::from), Point::at(design.flatten(narrow.view())));
        Objective::new(Problem { design: &design, examples: &data.examples, loss: &*loss, penalty }, &Control::default()).evaluate(&mut point).unwrap();
        assert_close(point.cost(), data.cost(kind, penalty, &weights), 1e-6);
        let gradient = design.unflatten(point.gradient, loss.outputs()).mapv(f64::from);
        for _ in 0..4 {
            let step = Array2::from_shape_simple_fn(weights.dim(), || 1e-8 * draws.signed());
            let difference = data.cost(kind, penalty, &(&weights + &step)) - data.cost(kind, penalty, &(&weights - &step));
            assert_close((&gradient * &step).sum() / 1e-8, difference / 2e-8, 2e-5);
        }
    }

    #[test]
    fn curvature_is_the_derivative_of_the_slopes(loss in prop::sample::select(vec![0, 1, 3, 4]), classes in 2..7usize, seed: u64) {
        let (loss, mut draws) = (LOSSES[loss].build(classes, 1.0), Draws(seed));
        // Multiples of 0.3 are never within the step of the squared hinge's corner.
        let (scores, label) = ((0..loss.outputs()).map(|_| 0.3 * (draws.below(11) as f32 - 5.0)).collect::<Vec<_>>(), draws.below(classes) as u32);
        let (mut curvatures, mut center) = (vec![0.0; scores.len()], vec![0.0; scores.len()]);
        loss.curvature(Tile { rows: &[0], labels: &[label], scores: &scores }, &mut curvatures, &mut center);
        for (a, b) in (0..scores.len()).flat_map(|a| (0..scores.len()).map(move |b| (a, b))) {
            let slope_at = |change: f32| evaluate(&*loss, label, &(0..scores.len()).map(|k| scores[k] + if k == b { change } else { 0.0 }).collect::<Vec<_>>()).1[a];
            let away = |j: usize, k: usize| f32::from(u8::from(j == k)) - center[k];
            let entry: f32 = (0..scores.len()).map(|j| curvatures[j] * away(j, a) * away(j, b)).sum();
            assert_close(entry.into(), ((slope_at(0.02) - slope_at(-0.02)) / 0.04).into(), 1e-3);
        }
    }
}
