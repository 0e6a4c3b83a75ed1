//! The hinge on tall categorical data, under several orders of summing. Its smooth problems are nearly flat along a
//! category's levels and for rare ones, so a solver can converge there by luck of rounding. The minima are those that
//! scripts/reference_optima.py found with cvxpy.

use linclass::linalg::InstructionSet;
use linclass::solve::{GapKind, LossKind, Penalty, Solution, SolverOptions};

use crate::data::{Data, Draws, Shape};
use crate::optima::{Case, check_all, dishonesty};
use crate::pool;

fn cases() -> impl Iterator<Item = Case> {
    let listed: Vec<(String, usize, u64, f64, f64, bool, f64)> =
        serde_json::from_str(include_str!("tall_hinge_optima.json")).unwrap();
    listed.into_iter().map(|(shape, classes, seed, strength, l1_ratio, bias, minimum)| Case {
        name: format!("{shape} {classes} strength {strength} l1_ratio {l1_ratio} bias {bias}"),
        data: Data::seeded(Shape::named(&shape), classes, seed),
        classes,
        loss: LossKind::Hinge,
        penalty: Penalty::new(strength, l1_ratio),
        bias,
        minimum,
    })
}

#[derive(Clone, Copy, Debug)]
enum RowOrder {
    AsDrawn,
    Shuffled,
    ByClass,
}

/// One way to add up the same problem.
#[derive(Debug)]
struct SummingOrder {
    instructions: InstructionSet,
    threads: usize,
    rows: RowOrder,
}

impl SummingOrder {
    /// Three orders, which between them use every instruction set that this processor has.
    fn all() -> impl Iterator<Item = Self> {
        let sets = InstructionSet::available().into_iter().cycle();
        let others = [(2, RowOrder::AsDrawn), (3, RowOrder::Shuffled), (1, RowOrder::ByClass)];
        sets.zip(others).map(|(instructions, (threads, rows))| Self { instructions, threads, rows })
    }

    fn solve(&self, case: &Case, settings: &SolverOptions) -> Solution {
        let examples = &case.data.examples;
        let mut indices: Vec<usize> = (0..examples.len()).collect();
        let mut draws = Draws(1);
        match self.rows {
            RowOrder::AsDrawn => {}
            RowOrder::Shuffled => indices.sort_by_cached_key(|_| draws.below(usize::MAX)),
            RowOrder::ByClass => indices.sort_by_key(|&index| examples.labels[index]),
        }
        let mut reordered = case.clone();
        reordered.data.examples = examples.select(indices);
        pool(self.instructions, self.threads).install(|| reordered.solve(settings))
    }
}

/// Says what is wrong unless the fit converged, and under L2 proved it.
fn shortfall(case: &Case, solution: &Solution) -> Option<String> {
    let fit = &solution.fit;
    let is_sound = fit.converged && (case.penalty.l2 == 0.0 || fit.gap_kind == GapKind::Duality);
    (!is_sound).then(|| {
        format!("{:?} after {} iterations, gap {:.1e} ({:?})", fit.stop, fit.iterations, fit.gap, fit.gap_kind)
    })
}

#[test]
fn it_reaches_the_minimum_in_every_order_of_summing() {
    let settings = SolverOptions::default();
    check_all(cases(), |case| {
        SummingOrder::all().find_map(|order| {
            let solution = order.solve(case, &settings);
            let fault = dishonesty(case, &solution, settings.tolerance).or_else(|| shortfall(case, &solution));
            fault.map(|fault| format!("{order:?}: {fault}"))
        })
    });
}

#[test]
fn the_gap_bounds_the_distance_when_it_stops_early() {
    for (tolerance, max_iterations) in [(1e-2, 10_000), (1e-3, 10_000), (1e-5, 5)] {
        let settings = SolverOptions { tolerance, max_iterations, ..SolverOptions::default() };
        check_all(cases(), |case| dishonesty(case, &case.solve(&settings), tolerance));
    }
}

/// This shape is large enough for sampled Hessians and a start on a sample. Each order's lower bound must hold for
/// the costs that the others reach.
#[test]
fn a_large_problem_converges_in_every_order_of_summing() {
    let shape = Shape { rows: 30_000, dense: 24, levels: &[6, 300], sparse_width: 0, sparse_values: 0 };
    let case = Case::of(shape, 3, LossKind::Hinge, Penalty::new(1e-3, 0.0));
    let solutions: Vec<_> = SummingOrder::all().map(|order| order.solve(&case, &SolverOptions::default())).collect();
    let lowest = solutions.iter().map(|solution| case.cost(solution)).fold(f64::INFINITY, f64::min);
    let case = Case { minimum: lowest, ..case };
    for solution in &solutions {
        assert_eq!(shortfall(&case, solution).or_else(|| dishonesty(&case, solution, 1e-5)), None);
    }
}
