//! The `auto` solver against the minima that scripts/reference_optima.py found with cvxpy.

use linclass::control::Control;
use linclass::solve::{GapKind, LossKind, Method, Penalty, Problem, Solution, SolverOptions, Stop, solve};
use ndarray::{Array2, s};

use crate::assert_close;
use crate::data::{Data, LOSSES, Shape};

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub data: Data,
    pub classes: usize,
    pub loss: LossKind,
    pub penalty: Penalty,
    pub bias: bool,
    pub minimum: f64,
}

impl Case {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::listed(include_str!("optima.json"))
    }

    pub fn listed(json: &str) -> impl Iterator<Item = Self> + use<> {
        let listed: Vec<(String, usize, LossKind, f64, f64, bool, f64)> = serde_json::from_str(json).unwrap();
        listed.into_iter().map(|(shape, classes, loss, strength, l1_ratio, bias, minimum)| Self {
            name: format!("{shape} {classes} {loss:?} strength {strength} l1_ratio {l1_ratio} bias {bias}"),
            data: Data::new(Shape::named(&shape), classes),
            classes,
            loss,
            penalty: Penalty::new(strength, l1_ratio),
            bias,
            minimum,
        })
    }

    pub fn of(shape: Shape, classes: usize, loss: LossKind, penalty: Penalty) -> Self {
        Self {
            name: format!("{classes} {loss:?} {penalty:?}"),
            data: Data::new(shape, classes),
            classes,
            loss,
            penalty,
            bias: true,
            minimum: f64::NAN,
        }
    }

    pub fn try_solve(&self, settings: &SolverOptions, start: Option<&Array2<f32>>) -> linclass::Result<Solution> {
        let (design, loss) = (self.data.design(self.bias), self.loss.build(self.classes, 1.0));
        let problem = Problem { design: &design, examples: &self.data.examples, loss: &*loss, penalty: self.penalty };
        solve(problem, settings, start.map(|start| start.view()), &Control::default())
    }

    pub fn solve(&self, settings: &SolverOptions) -> Solution {
        self.try_solve(settings, None).unwrap_or_else(|error| panic!("{}: {error}", self.name))
    }

    pub fn cost(&self, solution: &Solution) -> f64 {
        self.data.cost(self.loss, self.penalty, &solution.weights.mapv(f64::from))
    }

    pub fn distance(&self, solution: &Solution) -> f64 {
        self.cost(solution) / self.minimum - 1.0
    }
}

/// Fails with every case that `fault` finds something wrong with.
pub fn check_all(cases: impl Iterator<Item = Case>, fault: impl Fn(&Case) -> Option<String>) {
    let verdicts: Vec<_> = cases.map(|case| fault(&case).map(|fault| format!("{}: {fault}", case.name))).collect();
    let faults: Vec<_> = verdicts.iter().flatten().cloned().collect();
    assert!(
        !verdicts.is_empty() && faults.is_empty(),
        "{} of {} cases:\n{}",
        faults.len(),
        verdicts.len(),
        faults.join("\n")
    );
}

/// What `f32` scores and the reference's own error may add up to.
const ROUNDING: f64 = 5e-7;

/// Says what is wrong if the fit claims to be closer to the minimum than it is.
pub fn dishonesty(case: &Case, solution: &Solution, tolerance: f64) -> Option<String> {
    let (fit, distance) = (&solution.fit, case.distance(solution));
    let is_honest = distance >= -ROUNDING
        && (fit.cost / case.cost(solution) - 1.0).abs() <= ROUNDING
        && distance / (1.0 + distance) <= fit.gap + ROUNDING
        && (!fit.converged || distance <= tolerance + ROUNDING);
    (!is_honest).then(|| {
        format!("{distance:.2e} from the minimum, but gap {:.2e} ({:?}) and {:?}", fit.gap, fit.gap_kind, fit.stop)
    })
}

#[test]
fn every_loss_and_penalty_reaches_the_minimum() {
    check_all(Case::all(), |case| {
        let solution = case.solve(&SolverOptions::default());
        let short = || {
            format!(
                "{:?} after {} iterations, {:.2e} from the minimum",
                solution.fit.stop,
                solution.fit.iterations,
                case.distance(&solution)
            )
        };
        dishonesty(case, &solution, 1e-5)
            .or_else(|| (!solution.fit.converged || case.distance(&solution) > 1e-5).then(short))
    });
}

#[test]
fn the_gap_bounds_the_distance_at_any_tolerance_or_limit() {
    for (tolerance, max_iterations) in [(1e-2, 10_000), (1e-3, 10_000), (1e-5, 1), (1e-5, 3)] {
        check_all(Case::all(), |case| {
            let solution = case.solve(&SolverOptions { tolerance, max_iterations, ..SolverOptions::default() });
            assert!(
                solution.fit.iterations <= max_iterations && solution.fit.history.len() == solution.fit.iterations,
                "{}",
                case.name
            );
            dishonesty(case, &solution, tolerance)
        });
    }
}

#[test]
fn a_tighter_tolerance_comes_closer_or_blames_precision() {
    check_all(Case::all().filter(|case| case.name.starts_with("mixed") && case.bias), |case| {
        let [loose, tight] =
            [1e-4, 1e-8].map(|tolerance| case.solve(&SolverOptions { tolerance, ..SolverOptions::default() }));
        let is_closer = case.cost(&tight) <= case.cost(&loose) * (1.0 + 1e-7)
            && (tight.fit.converged || tight.fit.stop == Stop::Precision);
        dishonesty(case, &tight, 1e-8).or_else(|| (!is_closer).then(|| format!("{:?}", tight.fit.stop)))
    });
}

#[test]
fn smooth_ridge_problems_end_with_a_duality_gap() {
    let is_smooth_ridge = |case: &Case| case.penalty.l2 > 0.0 && case.loss != LossKind::Hinge;
    check_all(Case::all().filter(is_smooth_ridge), |case| {
        (case.solve(&SolverOptions::default()).fit.gap_kind != GapKind::Duality).then(|| "an estimate".to_owned())
    });
}

#[test]
fn l1_gives_exact_zeros() {
    check_all(Case::all().filter(|case| case.name.starts_with("wide") && case.penalty.l1 > 0.0), |case| {
        let weights = case.solve(&SolverOptions::default()).weights.slice_move(s![..1500, ..]);
        let (zeros, dust) = (
            weights.iter().filter(|&&w| w == 0.0).count(),
            weights.iter().filter(|&&w| w != 0.0 && w.abs() < 1e-7).count(),
        );
        (zeros < weights.len() * 3 / 4 || dust > 0)
            .then(|| format!("{zeros} zeros and {dust} near-zeros in {}", weights.len()))
    });
}

#[test]
fn a_warm_start_at_the_minimum_has_nothing_to_do() {
    check_all(Case::all().filter(|case| case.name.starts_with("mixed") && case.loss != LossKind::Hinge), |case| {
        let again =
            case.try_solve(&SolverOptions::default(), Some(&case.solve(&SolverOptions::default()).weights)).unwrap();
        (again.fit.iterations > 1 || !again.fit.converged).then(|| format!("{} iterations", again.fit.iterations))
    });
}

/// Large enough for sampled Hessians, a start on a sample, and several threads. No other solver is at hand for
/// these, so each is held to a run with a hundredth of the tolerance, and to the same bits when repeated.
#[test]
fn large_problems_converge_and_repeat() {
    let tall = Shape { rows: 30_000, dense: 24, levels: &[6, 300], sparse_width: 0, sparse_values: 0 };
    let wide = Shape { rows: 1500, dense: 0, levels: &[], sparse_width: 6000, sparse_values: 30 };
    let problems = [(tall, 2), (tall, 3), (wide, 2), (wide, 5)].into_iter().flat_map(|(shape, classes)| {
        LOSSES.into_iter().flat_map(move |loss| {
            [0.0, 0.7].map(|l1_ratio| Case::of(shape, classes, loss, Penalty::new(1e-3, l1_ratio)))
        })
    });
    check_all(problems.filter(|case| case.loss != LossKind::Softmax), |case| {
        let [first, again, tight] =
            [1e-3, 1e-3, 1e-5].map(|tolerance| case.solve(&SolverOptions { tolerance, ..SolverOptions::default() }));
        assert_eq!(first.weights, again.weights, "{}", case.name);
        assert_close(tight.fit.cost, case.cost(&tight), 1e-6);
        let is_sound = first.fit.converged
            && tight.fit.converged
            && case.cost(&first) * (1.0 - first.fit.gap) <= case.cost(&tight) * (1.0 + ROUNDING);
        (!is_sound).then(|| {
            format!(
                "{:?} and {:?}, costs {} and {}",
                first.fit.stop,
                tight.fit.stop,
                case.cost(&first),
                case.cost(&tight)
            )
        })
    });
}

#[test]
fn the_method_follows_the_shape() {
    let method = |shape, loss, l1_ratio| {
        Case::of(Shape::named(shape), 2, loss, Penalty::new(0.01, l1_ratio)).solve(&SolverOptions::default()).fit.method
    };
    assert_eq!(method("dense", LossKind::Logistic, 0.0), Method::QuasiNewton);
    assert_eq!(method("dense", LossKind::Logistic, 1.0), Method::ProximalNewton);
    assert_eq!(method("dense", LossKind::Hinge, 0.0), Method::Multipliers);
    assert_eq!(method("wide", LossKind::Hinge, 0.0), Method::DualAscent);
    assert_eq!(method("tall_categorical", LossKind::Hinge, 0.0), Method::DualAscent);
    assert_eq!(method("tall_mixed", LossKind::Hinge, 0.0), Method::Multipliers);
}

#[test]
fn separable_classes_get_finite_weights_and_are_reported() {
    for loss in [LossKind::Logistic, LossKind::Softmax, LossKind::Hinge, LossKind::SquaredHinge] {
        let solution = Case::of(Shape::named("wide"), 2, loss, Penalty::default()).solve(&SolverOptions::default());
        assert!(
            solution.separable && solution.fit.cost < 1e-6 && solution.weights.iter().all(|weight| weight.is_finite()),
            "{loss:?}"
        );
        assert_eq!(solution.fit.converged, !loss.is_likelihood(), "{loss:?}");
    }
}
