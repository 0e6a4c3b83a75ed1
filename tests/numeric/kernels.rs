//! The vectorised kernels against plain loops.

use linclass::linalg::factor::Cholesky;
use linclass::linalg::math::{exp_negative, ln_1p};
use linclass::linalg::{Block, Design, InstructionSet, KnotFormat, Knots, vector};
use ndarray::{Array2, Axis, array};
use proptest::prelude::*;

use crate::data::{Data, Draws, Shape};
use crate::{assert_close, cases, pool};

fn check_products(shape: Shape, outputs: usize, bias: bool) {
    let data = Data::new(shape, 3);
    check_design(&data.design(bias), &data.x, outputs);
}

/// `x` is the design written out, without its bias.
fn check_design(design: &Design, x: &Array2<f64>, outputs: usize) {
    let mut draws = Draws(1);
    let rows: Vec<u32> = (0..x.nrows()).map(|_| draws.below(x.nrows()) as u32).collect();
    let picked = rows.iter().map(|&row| row as usize).collect::<Vec<_>>();
    let ones = Array2::ones((x.nrows(), usize::from(design.has_bias())));
    let x = ndarray::concatenate![Axis(1), x.select(Axis(0), &picked), ones];
    let weights = Array2::from_shape_simple_fn((design.columns(), outputs), || draws.signed());
    let slopes = Array2::from_shape_simple_fn((rows.len(), outputs), || draws.signed());
    // Rounding in a sum grows with its terms, however much they cancel.
    let compare = |found: &[f32], left: &Array2<f64>, right: &Array2<f64>, start: f64| {
        for ((&found, expected), size) in found.iter().zip(&left.dot(right)).zip(&left.abs().dot(&right.abs())) {
            assert!(
                (f64::from(found) - start - expected).abs() <= 5e-7 * (start + size),
                "{found} is not {expected} + {start}"
            );
        }
    };

    let mut scores = vec![f32::NAN; rows.len() * outputs];
    design.scores(&rows, outputs, &design.flatten(weights.mapv(|w| w as f32).view()), &mut scores);
    compare(&scores, &x, &weights, 0.0);
    for (add, x) in [Design::add_gradient, Design::add_squares].into_iter().zip([x.clone(), &x * &x]) {
        let (mut sums, factors) =
            (vec![1.0; weights.len()], slopes.iter().map(|&slope| slope as f32).collect::<Vec<_>>());
        add(design, &rows, outputs, &factors, &mut sums, &rows);
        compare(design.unflatten(sums, outputs).as_slice().unwrap(), &x.t().to_owned(), &slopes, 1.0);
    }
}

#[test]
fn dense_products_agree_at_every_width_and_number_of_outputs() {
    for (dense, outputs) in (1..=135).flat_map(|dense| (1..=7).map(move |outputs| (dense, outputs))) {
        check_products(
            Shape { rows: 3 + dense % 41, dense, levels: &[], sparse_width: 0, sparse_values: 0 },
            outputs,
            dense % 2 == 0,
        );
    }
}

#[test]
fn products_agree_under_every_instruction_set() {
    for instructions in InstructionSet::available() {
        pool(instructions, 1).install(|| {
            for (dense, outputs) in [(3, 1), (17, 3), (70, 9), (135, 45)] {
                check_products(
                    Shape { rows: 41, dense, levels: &[4], sparse_width: 9, sparse_values: 2 },
                    outputs,
                    true,
                );
            }
        });
    }
}

/// The scalar kernel adds from left to right, so in `f32` the ones are lost against the first value.
/// A vector kernel keeps most of them in other lanes.
#[test]
fn a_chosen_instruction_set_is_the_one_that_runs() {
    let x = Array2::from_shape_fn((1, 256), |(_, column)| if column == 0 { 2f32.powi(25) } else { 1.0 });
    let score_under = |instructions| {
        let mut score = [0.0];
        pool(instructions, 1).install(|| Design::dense(x.view(), false).scores(&[0], 1, &[1.0; 256], &mut score));
        score[0]
    };
    let mut scores: Vec<f32> = InstructionSet::available().into_iter().map(score_under).collect();
    assert_eq!(scores.pop(), Some(2f32.powi(25)));
    assert!(scores.iter().all(|&score| score > 2f32.powi(25)), "{scores:?}");
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn mixed_products_agree(rows in 1..90usize, dense in 0..40usize, levels in prop::collection::vec(1..9usize, 0..6), values in 1..14usize, outputs in 1..100usize, bias: bool) {
        check_products(Shape { rows, dense, levels: &levels, sparse_width: 3 * values + 1, sparse_values: values }, outputs, bias);
    }

    #[test]
    fn vector_operations_agree(length in prop_oneof![0..70usize, 32_760..32_780usize, 99_999..100_000usize]) {
        let (a, b) = (Draws(1).floats(length), Draws(2).floats(length));
        assert_close(vector::dot(&a, &b), a.iter().zip(&b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum(), 1e-12);
        let mut sum = a.clone();
        vector::add_scaled(&mut sum, 0.5, &b);
        prop_assert_eq!(sum, a.iter().zip(&b).map(|(a, b)| a + 0.5 * b).collect::<Vec<_>>());
    }

    #[test]
    fn cholesky_solves_whatever_the_units(size in 1..70usize) {
        let mut draws = Draws(size as u64);
        let units: Vec<f64> = (0..size).map(|_| 10f64.powf(8.0 * draws.signed())).collect();
        let x = Array2::from_shape_fn((2 * size + 3, size), |(_, column)| draws.signed() * units[column]);
        let (matrix, truth) = (x.t().dot(&x), ndarray::Array1::from_shape_fn(size, |column| draws.signed() / units[column]));
        let mut solved = matrix.dot(&truth).to_vec();
        Cholesky::new(faer::Mat::from_fn(size, size, |i, j| matrix[(i, j)]).as_ref(), 1e-14).solve(&mut solved);
        (0..size).for_each(|column| assert_close(solved[column] * units[column], truth[column] * units[column], 1e-9));
    }
}

#[test]
fn exp_and_ln_are_within_a_few_roundings() {
    for step in 0..40_000 {
        let (power, size) = (-step as f32 / 1000.0, 1.001f32.powi(step - 30_000));
        assert_close(f64::from(exp_negative(power)) / f64::from(power).exp(), 1.0, 2e-7);
        assert_close(f64::from(ln_1p(size)) / f64::from(size).ln_1p(), 1.0, 2e-7);
    }
}

#[test]
fn a_score_is_a_dot_product() {
    let (x, mut score) = (array![[1.0, 3.0, -5.0]], [0.0]);
    Design::dense(x.view(), false).scores(&[0], 1, &[4.0, -2.0, -1.0], &mut score);
    assert_eq!(score, [3.0]);
}

#[test]
fn curves_multiply_as_their_shares_written_out_do() {
    const KNOTS: [usize; 3] = [2, 33, 5];
    let (format, mut draws) = (KnotFormat::new(33), Draws(2));
    let (mut x, mut positions) = (Array2::zeros((300, KNOTS.iter().sum())), Vec::new());
    for mut row in x.rows_mut() {
        let mut start = 0;
        for knots in KNOTS {
            let (lower, share) = (draws.below(knots - 1), draws.below(9) as f64 / 8.0);
            let is_missing = draws.below(5) == 0;
            positions.push(if is_missing { KnotFormat::NONE } else { format.position(lower, share) });
            if !is_missing {
                (row[start + lower], row[start + lower + 1]) = (1.0 - share, share);
            }
            start += knots;
        }
    }
    let chunks = positions.chunks(70 * KNOTS.len()).map(<[u32]>::to_vec).collect();
    let design = Design::new(vec![Block::Knots(Knots::new(chunks, format, &KNOTS))], x.nrows(), true);
    [1, 3, 20].into_iter().for_each(|outputs| check_design(&design, &x, outputs));
}
