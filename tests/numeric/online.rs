//! The `online` solver against the minima that cvxpy found, and against those of `auto` on tables too tall for it.

use linclass::solve::{Examples, LossKind, Method, Online, Penalty, Solver, SolverOptions, Stop};

use crate::data::Shape;
use crate::optima::{Case, check_all, dishonesty};

const TALL: Shape = Shape { rows: 60_000, dense: 6, levels: &[5, 60], sparse_width: 40, sparse_values: 2 };

fn online(meets_tolerance: bool) -> SolverOptions<'static> {
    SolverOptions { solver: Solver::Online(Online { meets_tolerance, resume: None }), ..SolverOptions::default() }
}

#[test]
fn a_given_tolerance_is_met() {
    let is_smooth = |case: &Case| case.loss != LossKind::Hinge && case.penalty.l1 == 0.0 && case.penalty.l2 > 0.0;
    check_all(Case::all().filter(is_smooth), |case| {
        let solution = case.solve(&online(true));
        let shortfall = (!solution.fit.converged).then(|| format!("{:?}", solution.fit.stop));
        shortfall.or_else(|| dishonesty(case, &solution, 1e-5))
    });
}

#[test]
fn one_pass_ends_near_the_minimum_in_any_order_and_does_not_understate_its_gap() {
    let losses = [(2, LossKind::Logistic), (4, LossKind::Softmax), (2, LossKind::SquaredHinge), (3, LossKind::Square)];
    let cases = losses.into_iter().flat_map(|(classes, loss)| {
        let mut case = Case::of(TALL, classes, loss, Penalty::new(1e-5, 0.0));
        case.minimum = case.cost(&case.solve(&SolverOptions::default()));
        [sorted_by_class(case.clone()), case]
    });
    check_all(cases, |case| {
        let solution = case.solve(&online(false));
        let (fit, distance) = (&solution.fit, case.distance(&solution));
        // Two samples of this size have minima that differ by about this much.
        let noise = solution.weights.len() as f64 / TALL.rows as f64 / case.minimum;
        let is_sound = fit.method == Method::Online
            && fit.stop == if fit.gap <= 1e-5 { Stop::Tolerance } else { Stop::EarlyStopping }
            && (fit.iterations == 1 || case.loss != LossKind::Logistic)
            && distance < noise
            && distance <= fit.gap;
        (!is_sound).then(|| format!("{distance} from the minimum, with noise {noise} and a gap of {}", fit.gap))
    });
}

fn sorted_by_class(mut case: Case) -> Case {
    let Examples { labels, .. } = &case.data.examples;
    let mut order: Vec<usize> = (0..labels.len()).collect();
    order.sort_by_key(|&index| labels[index]);
    case.data.examples = case.data.examples.select(order.iter().copied());
    case.name += " sorted";
    case
}
