//! Weights that are held to one sign, against the constrained minima that cvxpy found.

use linclass::control::Control;
use linclass::solve::{Problem, Solution, SolverOptions, solve};
use ndarray::{Array2, s};

use crate::optima::{Case, check_all, dishonesty};

fn cases() -> impl Iterator<Item = Case> {
    Case::listed(include_str!("nonnegative_optima.json"))
}

fn solve_constrained(case: &Case, options: &SolverOptions, start: Option<&Array2<f32>>) -> Solution {
    let design = case.data.design(case.bias).with_nonnegative((1..case.data.x.ncols()).step_by(2).collect(), 1);
    let loss = case.loss.build(2, 1.0);
    let problem = Problem { design: &design, examples: &case.data.examples, loss: &*loss, penalty: case.penalty };
    solve(problem, options, start.map(|start| start.view()), &Control::default()).unwrap()
}

fn wrong_sign(case: &Case, solution: &Solution) -> Option<String> {
    let held = solution.weights.slice(s![1..case.data.x.ncols();2, ..]);
    let is_wrong = |((_, output), &weight): ((usize, usize), &f32)| {
        if output + 1 == held.ncols() { weight < 0.0 } else { weight > 0.0 }
    };
    held.indexed_iter().any(is_wrong).then(|| format!("{held}"))
}

#[test]
fn every_loss_and_penalty_reaches_the_constrained_minimum_from_any_start() {
    check_all(cases(), |case| {
        let free = case.solve(&SolverOptions::default());
        if case.distance(&free) > -1e-4 {
            return Some("the constraints do not bind".to_owned());
        }
        [None, Some(&free.weights)].into_iter().find_map(|start| {
            let solution = solve_constrained(case, &SolverOptions::default(), start);
            let short = || format!("{:?}, {:.2e} from the minimum", solution.fit.stop, case.distance(&solution));
            wrong_sign(case, &solution)
                .or_else(|| dishonesty(case, &solution, 1e-5))
                .or_else(|| (!solution.fit.converged).then(short))
        })
    });
}

#[test]
fn a_fit_that_stops_early_keeps_its_signs_and_bounds_its_distance() {
    for (tolerance, max_iterations) in [(1e-2, 10_000), (1e-5, 2)] {
        check_all(cases(), |case| {
            let solution =
                solve_constrained(case, &SolverOptions { tolerance, max_iterations, ..Default::default() }, None);
            wrong_sign(case, &solution).or_else(|| dishonesty(case, &solution, tolerance))
        });
    }
}
