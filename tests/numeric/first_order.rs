//! `gd`, step for step, and `sgd` with each of its regularisers.

use linclass::Code;
use linclass::control::Control;
use linclass::linalg::Design;
use linclass::solve::{
    Augment, Cutout, Examples, Gd, LossKind, Penalty, Problem, Sgd, Solution, Solver, SolverOptions, Stop, solve,
};
use ndarray::{Array1, Array2, Axis, s};

use crate::assert_close;
use crate::data::{Data, Draws, Shape};
use crate::optima::{Case, check_all};

fn gd(learning_rate: Option<f64>, epochs: usize) -> SolverOptions<'static> {
    SolverOptions {
        solver: Solver::Gd(Gd { learning_rate, exhaustive: learning_rate.is_some() }),
        max_iterations: epochs,
        ..SolverOptions::default()
    }
}

fn sgd<'a>() -> Sgd<'a> {
    Sgd {
        learning_rate: None,
        epochs: 200,
        batch_size: 16,
        momentum: 0.9,
        seed: 0,
        augment: Augment::default(),
        batch_norm: false,
        watch: None,
    }
}

fn with(sgd: Sgd) -> SolverOptions {
    SolverOptions { solver: Solver::Sgd(sgd), ..SolverOptions::default() }
}

#[test]
fn gd_takes_the_textbook_steps() {
    for penalty in [Penalty::default(), Penalty::new(0.05, 0.0), Penalty::new(0.05, 0.6)] {
        let mut case = Case::of(Shape::named("dense"), 2, LossKind::Logistic, penalty);
        case.data.examples = Examples::all(ndarray::aview1(&case.data.examples.labels));
        let (x, y) = (&case.data.x, Array1::from_iter(case.data.examples.labels.iter().map(|&label| f64::from(label))));
        let (rate, mut w, mut b, mut costs) = (0.3, Array1::<f64>::zeros(7), 0.0, Vec::new());
        for _ in 0..25 {
            let dz = (x.dot(&w) + b).mapv(|z| 1.0 / (1.0 + (-z).exp())) - &y;
            w = (&w - rate * (x.t().dot(&dz) / 240.0 + penalty.l2 * &w))
                .mapv(|w| w.signum() * (w.abs() - rate * penalty.l1).max(0.0));
            b -= rate * dz.sum() / 240.0;
            costs.push(case.data.cost(
                case.loss,
                penalty,
                &Array1::from_iter(w.iter().copied().chain([b])).insert_axis(Axis(1)),
            ));
        }
        let solution = case.solve(&gd(Some(rate), 25));
        solution
            .weights
            .iter()
            .zip(w.iter().chain([&b]))
            .for_each(|(&found, &expected)| assert_close(found.into(), expected, 1e-6));
        assert_eq!(solution.fit.history.len(), 25);
        solution.fit.history.iter().zip(costs).for_each(|(&found, expected)| assert_close(found, expected, 1e-6));
    }
}

#[test]
fn gd_finds_its_own_step() {
    check_all(Case::all().filter(|case| case.name.starts_with("mixed") && case.bias), |case| {
        let solution = case.solve(&gd(None, 10_000));
        let (distance, falls) =
            (case.distance(&solution), solution.fit.history.windows(2).all(|pair| pair[1] <= pair[0] * (1.0 + 1e-6)));
        // A subgradient method only creeps towards a kink.
        let is_good = if case.loss == LossKind::Hinge { distance < 5e-3 } else { solution.fit.converged && falls };
        (!is_good || (solution.fit.converged && distance > 1.05e-5))
            .then(|| format!("{distance:.1e} away, {:?}", solution.fit.stop))
    });
}

#[test]
fn one_epoch_does_not_claim_to_converge() {
    check_all(Case::all().filter(|case| case.name.starts_with("mixed")), |case| {
        let fits =
            [gd(None, 1), SolverOptions { max_iterations: 1, ..with(sgd()) }].map(|settings| case.solve(&settings));
        let is_honest =
            |solution: &Solution| !solution.fit.converged && solution.fit.gap >= 1.0 - case.minimum / solution.fit.cost;
        (!fits.iter().all(is_honest))
            .then(|| format!("gaps {:?}", fits.map(|solution| (solution.fit.gap, case.distance(&solution)))))
    });
}

#[test]
fn a_rate_that_diverges_is_an_error() {
    for loss in [LossKind::Square, LossKind::Logistic] {
        let case = Case::of(Shape::named("dense"), 2, loss, Penalty::new(0.01, 0.0));
        for settings in [gd(Some(100.0), 200), with(Sgd { learning_rate: Some(1e4), ..sgd() })] {
            assert_eq!(case.try_solve(&settings, None).err().map(|error| error.code), Some(Code::Diverged), "{loss:?}");
        }
    }
}

#[test]
fn sgd_comes_near_every_minimum() {
    for batch_norm in [false, true] {
        check_all(Case::all().filter(|case| case.name.starts_with("mixed") && case.bias), |case| {
            let distance = case.distance(&case.solve(&with(Sgd {
                batch_norm,
                batch_size: if batch_norm { 90 } else { 16 },
                ..sgd()
            })));
            (distance > 0.01).then(|| format!("{distance:.1e} away with batch_norm {batch_norm}"))
        });
    }
}

#[test]
fn sgd_follows_its_seed() {
    let case = Case::of(Shape::named("mixed"), 3, LossKind::Softmax, Penalty::new(0.01, 0.0));
    let augment = Augment { dropout: 0.1, mixup: 0.2, cutout: None };
    let [first, again, other] =
        [1, 1, 2].map(|seed| case.solve(&with(Sgd { seed, epochs: 3, augment: augment.clone(), ..sgd() })).weights);
    assert!(first == again && first != other);
}

#[test]
fn sgd_stops_when_the_watched_rows_get_worse() {
    let mut case = Case::of(Shape::named("wide"), 2, LossKind::Logistic, Penalty::default());
    let watched = case.data.examples.select(120..200);
    case.data.examples = case.data.examples.select(0..120);
    let fit = case.solve(&with(Sgd { watch: Some(&watched), ..sgd() })).fit;
    assert!(fit.stop == Stop::EarlyStopping && fit.iterations < 50, "{:?} after {}", fit.stop, fit.iterations);
}

/// Under the square loss, each regulariser has an exact equivalent: least squares with `moments` in place of `E[x xᵀ]`.
fn assert_least_squares(
    data: &Data,
    augment: Augment,
    moments: impl Fn(usize, usize, f64) -> f64,
    pull: impl Fn(usize, f64) -> f64,
) {
    let (x, count) = (&data.x, data.x.nrows() as f64);
    let y = Array1::from_iter(data.examples.labels.iter().map(|&label| f64::from(label)));
    let (plain, target) = (x.t().dot(x) / count, x.t().dot(&y) / count);
    let solve_with = |matrix: &dyn Fn(usize, usize) -> f64, mut right: Vec<f64>| {
        linclass::linalg::factor::Cholesky::new(faer::Mat::from_fn(right.len(), right.len(), matrix).as_ref(), 1e-12)
            .solve(&mut right);
        Array1::from(right)
    };
    let expected = solve_with(
        &|i, j| moments(i, j, plain[(i, j)]),
        target.iter().enumerate().map(|(i, &value)| pull(i, value)).collect(),
    );
    let unregularised = solve_with(&|i, j| plain[(i, j)], target.to_vec());
    let (design, examples) = (data.design(false), Examples::all(ndarray::aview1(&data.examples.labels)));
    let problem = Problem {
        design: &design,
        examples: &examples,
        loss: &*LossKind::Square.build(2, 1.0),
        penalty: Penalty::default(),
    };
    let settings = with(Sgd { augment, epochs: 3000, learning_rate: Some(0.001), ..sgd() });
    let found = solve(problem, &settings, None, &Control::default()).unwrap().weights.column(0).mapv(f64::from);
    let apart = |other: &Array1<f64>| (&expected - other).mapv(|difference| difference * difference).sum().sqrt();
    assert!(
        apart(&found) < 0.1 * apart(&unregularised),
        "found {found}\nexpected {expected}\nwithout it {unregularised}"
    );
}

#[test]
fn dropout_inflates_each_input_s_own_variance() {
    let own_variance = |i, j, moment| if i == j { moment / 0.7 } else { moment };
    assert_least_squares(
        &Data::new(Shape::named("mixed"), 2),
        Augment { dropout: 0.3, ..Augment::default() },
        own_variance,
        |_, pull| pull,
    );
}

#[test]
fn cutout_hides_one_square() {
    // On a 3 × 3 image, a square of 2 has four places.
    let data = Data::new(Shape { rows: 240, dense: 9, levels: &[], sparse_width: 0, sparse_values: 0 }, 2);
    let shows = |pixel: usize, place: usize| {
        !((pixel / 3).wrapping_sub(place / 2) < 2 && (pixel % 3).wrapping_sub(place % 2) < 2)
    };
    let together = |i: usize, j: usize| (0..4).filter(|&place| shows(i, place) && shows(j, place)).count() as f64 / 4.0;
    let cutout =
        Cutout { side: 2, height: 3, width: 3, pixels: (0..9).map(|pixel| Some((pixel / 3, pixel % 3))).collect() };
    assert_least_squares(
        &data,
        Augment { cutout: Some(cutout), ..Augment::default() },
        |i, j, moment| moment * together(i, j),
        |i, pull| pull * together(i, i),
    );
}

#[test]
fn mixup_learns_the_blend_of_two_labels() {
    // With x = ±1 and a label to match, a blend x has the soft label (1 + x) / 2. For λ uniform, half of all blends are of
    // like rows and half are uniform on [−1, 1], so the best weight solves σ(w) − 1 + ∫₀¹ x (σ(w x) − (1 + x) / 2) dx = 0.
    let sigmoid = |z: f64| 1.0 / (1.0 + (-z).exp());
    let slope = |w: f64| {
        sigmoid(w) - 1.0
            + (0..1000)
                .map(|i| (f64::from(i) + 0.5) / 1000.0)
                .map(|x| x * (sigmoid(w * x) - (1.0 + x) / 2.0) / 1000.0)
                .sum::<f64>()
    };
    let expected = (0..10_000).map(|step| f64::from(step) / 1000.0).find(|&w| slope(w) > 0.0).unwrap();
    let (x, labels) = (
        Array2::from_shape_fn((512, 1), |(row, _)| 2.0 * (row % 2) as f32 - 1.0),
        Array1::from_shape_fn(512, |row| row as u32 % 2),
    );
    let problem = Problem {
        design: &Design::dense(x.view(), false),
        examples: &Examples::all(labels.view()),
        loss: &*LossKind::Logistic.build(2, 1.0),
        penalty: Penalty::default(),
    };
    let weight = |mixup| {
        solve(
            problem,
            &with(Sgd { augment: Augment { mixup, ..Augment::default() }, batch_size: 128, ..sgd() }),
            None,
            &Control::default(),
        )
        .unwrap()
        .weights[(0, 0)]
    };
    assert_close(weight(1.0).into(), expected, 0.02);
    assert!(f64::from(weight(0.0)) > 2.0 * expected);
}

#[test]
fn batch_norm_makes_the_units_of_a_column_irrelevant() {
    let (data, mut draws) = (Data::new(Shape::named("dense"), 2), Draws(5));
    let plain = data.x.mapv(|value| value as f32);
    let mut rescaled = plain.clone();
    for (mut column, scale) in rescaled.columns_mut().into_iter().zip([1e3, 1e-3, 1.0, 50.0, 0.02, 7.0, 300.0]) {
        let shift = 3.0 * draws.signed() as f32;
        column.mapv_inplace(|value| (value + shift) * scale);
    }
    let run = |x: &Array2<f32>, batch_norm: bool| -> Array1<f32> {
        let problem = Problem {
            design: &Design::dense(x.view(), true),
            examples: &data.examples,
            loss: &*LossKind::Logistic.build(2, 1.0),
            penalty: Penalty::default(),
        };
        let weights = solve(
            problem,
            &with(Sgd { batch_norm, learning_rate: batch_norm.then_some(0.05), epochs: 30, ..sgd() }),
            None,
            &Control::default(),
        )
        .unwrap()
        .weights;
        // The statistics have been folded in, so the plain weights score the raw rows.
        x.dot(&weights.slice(s![..7, 0])) + weights[(7, 0)]
    };
    let apart = |batch_norm| {
        (run(&plain, batch_norm) - run(&rescaled, batch_norm))
            .iter()
            .fold(0.0, |most: f32, difference| most.max(difference.abs()))
    };
    assert!(apart(true) < 0.01 && apart(false) > 0.5, "{} with it and {} without", apart(true), apart(false));
}
