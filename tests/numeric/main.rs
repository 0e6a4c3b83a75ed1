//! The numeric core against plain loops, finite differences, derivations and other solvers.

mod data;
mod first_order;
mod kernels;
mod losses;
mod optima;

/// Seeded, so that a failure repeats.
fn cases(count: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: count,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance * (1.0 + expected.abs()),
        "{found} is not within {tolerance} of {expected}"
    );
}
