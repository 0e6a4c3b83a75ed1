//! An expanded design against the same matrix written out in full.

use std::sync::Arc;

use linclass::control::Control;
use linclass::linalg::{Basis, Block, Codes, ColumnSubset, Csr, Dense, Design, InstructionSet, Mapping, Sparse};
use linclass::solve::{Examples, LossKind, Objective, Penalty, Point, Problem, SolverOptions, solve};
use ndarray::linalg::kron;
use ndarray::{Array1, Array2, Axis, concatenate};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::{assert_close, pool};

const ROWS: usize = 300;
const KNOTS: usize = 6;
/// The cells and the functions of each axis of a table.
const TABLE: [(usize, usize); 3] = [(3, 2), (4, 3), (2, 2)];
const CELLS: usize = 24;

/// Two numbers, a curve with a feature for each knot besides, and a table that some rows are outside of.
fn both_forms() -> (Design<'static>, Array2<f32>) {
    let mut random = Pcg64Mcg::seed_from_u64(1);
    let mut matrix = |rows, columns| Array2::from_shape_simple_fn((rows, columns), || random.random_range(-1.0..1.0));
    let (numbers, curve) = (matrix(ROWS, 2), matrix(KNOTS, 4));
    let axes = TABLE.map(|(cells, functions)| matrix(cells, functions));
    let (mut hats, mut cells) = (Array2::zeros((ROWS, KNOTS)), Array2::zeros((ROWS, CELLS)));
    let (mut sparse, mut codes) = (Csr::default(), Vec::new());
    for row in 0..ROWS {
        let (knot, share) = (random.random_range(0..KNOTS - 1), f64::from(random.random_range(0..4)) / 4.0);
        for (knot, share) in [(knot, 1.0 - share), (knot + 1, share)].into_iter().filter(|&(_, share)| share > 0.0) {
            hats[(row, knot)] = share;
            sparse.push(knot as u32, share as f32);
        }
        sparse.end_row();
        let cell = Some(random.random_range(0..CELLS + 4)).filter(|&cell| cell < CELLS);
        cell.inspect(|&cell| cells[(row, cell)] = 1.0);
        codes.push(cell.map_or(Codes::NONE, |cell| cell as u32));
    }
    let table = cells.dot(&kron(&kron(&axes[0], &axes[1]), &axes[2]));
    let full = concatenate![Axis(1), numbers, hats.dot(&curve), hats, table];
    let scales: Array1<f64> = (0..full.ncols()).map(|_| random.random_range(0.5..2.0)).collect();

    let blocks = vec![
        Block::Dense(Dense::from(numbers.mapv(|value| value as f32))),
        Block::Sparse(Sparse::new(vec![sparse], KNOTS)),
        Block::Codes(Codes::new(vec![codes], 1, CELLS)),
    ];
    let basis = |values: &Array2<f64>| Arc::new(Basis::new(values.view()));
    let mappings = vec![
        Mapping::identity(0..2),
        Mapping { stored: 2..2 + KNOTS, axes: vec![basis(&curve)] },
        Mapping::identity(2..2 + KNOTS),
        Mapping { stored: 2 + KNOTS..2 + KNOTS + CELLS, axes: axes.iter().map(basis).collect() },
    ];
    let design = Design::new(blocks, ROWS, true).expanded(mappings, scales.iter().map(|&scale| scale as f32).collect());
    (design, (full * scales).mapv(|value| value as f32).as_standard_layout().into_owned())
}

fn examples(classes: u32) -> Examples {
    let mut random = Pcg64Mcg::seed_from_u64(2);
    Examples::all(Array1::from_shape_simple_fn(ROWS, || random.random_range(0..classes)).view())
}

#[track_caller]
fn assert_all_close<'a>(found: impl IntoIterator<Item = &'a f32>, expected: impl IntoIterator<Item = &'a f32>) {
    found.into_iter().zip(expected).for_each(|(&found, &expected)| assert_close(found.into(), expected.into(), 1e-4));
}

#[test]
fn its_values_are_those_of_the_full_matrix() {
    let (design, full) = both_forms();
    let full = concatenate![Axis(1), full, Array2::ones((ROWS, 1))];
    for step in [1, 3] {
        let subset = ColumnSubset::new(&design, (0..design.columns()).step_by(step).collect());
        let mut values = vec![0.0; subset.columns().len()];
        for row in 0..ROWS {
            subset.read(row as u32, 1.0, &mut values);
            assert_all_close(&values, full.row(row).iter().step_by(step));
        }
    }
}

#[test]
fn its_scores_and_gradient_are_those_of_the_full_matrix() {
    let (expanded, full) = both_forms();
    let plain = Design::dense(full.view(), true);
    for (instructions, classes) in
        InstructionSet::available().into_iter().flat_map(|set| [2, 3, 6, 11].map(|classes| (set, classes)))
    {
        let (loss, examples) = (LossKind::Logistic.build(classes, 1.0), examples(classes as u32));
        let weights = Array2::from_shape_fn((plain.columns(), loss.outputs()), |(i, j)| {
            ((7 * i + 3 * j) % 11) as f32 / 10.0 - 0.5
        });
        let [found, expected] = [&expanded, &plain].map(|design| {
            pool(instructions, 2).install(|| {
                let problem = Problem { design, examples: &examples, loss: &*loss, penalty: Penalty::new(0.1, 0.0) };
                let mut point = Point::at(design.flatten(weights.view()));
                Objective::new(problem, &Control::default()).evaluate(&mut point).unwrap();
                (point.scores, design.unflatten(point.gradient, loss.outputs()))
            })
        });
        assert_all_close(&found.0, &expected.0);
        assert_all_close(&found.1, &expected.1);
    }
}

#[test]
fn its_minimum_is_that_of_the_full_matrix() {
    let (expanded, full) = both_forms();
    let plain = Design::dense(full.view(), true);
    for (kind, classes, l1_ratio) in [
        (LossKind::Logistic, 2, 0.0),
        (LossKind::Logistic, 3, 0.5),
        (LossKind::Hinge, 2, 0.0),
        (LossKind::Square, 3, 1.0),
    ] {
        let (loss, examples) = (kind.build(classes, 1.0), examples(classes as u32));
        let [found, expected] = [&expanded, &plain].map(|design| {
            let problem = Problem { design, examples: &examples, loss: &*loss, penalty: Penalty::new(0.01, l1_ratio) };
            solve(problem, &SolverOptions::default(), None, &Control::default()).unwrap().fit
        });
        assert!(found.converged && expected.converged, "{kind:?}");
        assert_close(found.cost, expected.cost, 2e-5);
    }
}
