//! One fused pass (scores, loss and gradient) over 1,000,000 × 100 dense rows, against a plain read of the same memory.

use std::hint::black_box;
use std::time::Instant;

use linclass::control::Control;
use linclass::linalg::{Design, vectorised};
use linclass::solve::{Examples, LossKind, Objective, Penalty, Point, Problem};
use ndarray::{Array1, Array2};
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

fn median_milliseconds(mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        1e3 * start.elapsed().as_secs_f64()
    };
    let mut times: Vec<f64> = (0..21).map(time).collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// As little work as touches every byte, on every core and with vector instructions.
fn read(values: &[f32]) -> u32 {
    let fold = |part: &[f32]| {
        vectorised(
            #[inline(always)]
            || part.iter().fold(0, |bits, value| bits ^ value.to_bits()),
        )
    };
    values.par_chunks(1 << 18).map(fold).reduce(|| 0, |a, b| a ^ b)
}

fn main() {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(0);
    let x = Array2::from_shape_simple_fn((1_000_000, 100), || random.random_range(-1.0..1.0f32));
    let reading = median_milliseconds(|| _ = black_box(read(x.as_slice().expect("contiguous"))));
    println!("plain read     {reading:6.1} ms  {:5.1} GB/s", 4.0 * x.len() as f64 / reading / 1e6);
    for classes in [2, 10] {
        let labels = Array1::from_shape_simple_fn(x.nrows(), || random.random_range(0..classes));
        let design = Design::dense(x.view(), true);
        let examples = Examples::all(labels.view());
        let loss = LossKind::Logistic.build(classes as usize, 1.0);
        let problem = Problem { design: &design, examples: &examples, loss: &*loss, penalty: Penalty::new(1e-6, 0.0) };
        let control = Control::default();
        let mut point = Point::at((0..problem.parameters()).map(|_| random.random_range(-0.3..0.3)).collect());
        let mut objective = Objective::new(problem, &control);
        let pass = median_milliseconds(|| objective.evaluate(black_box(&mut point)).expect("nothing cancels it"));
        println!("{classes:2} classes     {pass:6.1} ms  {:5.2} times the read", pass / reading);
    }
}
