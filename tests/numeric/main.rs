//! The numeric core against plain loops, finite differences, derivations and other solvers.

mod data;
mod expansions;
mod first_order;
mod kernels;
mod losses;
mod nonnegative;
mod online;
mod optima;
mod tall_hinge;

use linclass::linalg::InstructionSet;

/// Seeded, so that a failure repeats.
fn cases(count: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: count,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

/// A pool whose kernels use `instructions`. The set and the number of threads both change the order of summing.
fn pool(instructions: InstructionSet, threads: usize) -> rayon::ThreadPool {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
    builder.start_handler(move |_| instructions.use_on_this_thread()).build().unwrap()
}

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance * (1.0 + expected.abs()),
        "{found} is not within {tolerance} of {expected}"
    );
}
