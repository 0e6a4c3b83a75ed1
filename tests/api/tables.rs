//! Seeded tables whose labels follow known probabilities.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

pub const CHURN: &str = include_str!("../../examples/churn.csv");

pub struct Random(Pcg64Mcg);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Pcg64Mcg::seed_from_u64(seed))
    }

    /// Rounded, so that it prints exactly.
    pub fn normal(&mut self) -> f64 {
        (self.0.sample::<f64, _>(rand_distr::StandardNormal) * 1e4).round() / 1e4
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    pub fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    /// `yes` with these log-odds.
    pub fn label(&mut self, log_odds: f64) -> &'static str {
        if self.0.random_bool(sigmoid(log_odds)) { "yes" } else { "no" }
    }
}

pub fn sigmoid(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

pub fn csv(header: &str, rows: usize, seed: u64, mut row: impl FnMut(&mut Random, usize) -> String) -> String {
    let mut random = Random::new(seed);
    (0..rows).fold(format!("{header}\n"), |text, index| text + &row(&mut random, index) + "\n")
}

/// The log-odds of `yes` are `2 a − b + offset`.
pub fn two_classes(rows: usize, seed: u64, offset: f64) -> String {
    csv("a,b,y", rows, seed, |random, _| {
        let (a, b) = (random.normal(), random.normal());
        format!("{a},{b},{}", random.label(2.0 * a - b + offset))
    })
}

/// The log-odds of [`bent`]: a curve in `a`, and a slope in `b` whose sign follows the plan.
pub fn bent_log_odds(a: f64, b: f64, plan: &str) -> f64 {
    2.0 * (2.0 * a).sin() + if plan == "plus" { 2.0 * b } else { -b }
}

/// `c` has no effect.
pub fn bent(rows: usize, seed: u64) -> String {
    csv("a,b,c,plan,y", rows, seed, |random, _| {
        let (a, b, c, plan) =
            (random.normal(), random.normal(), random.normal(), random.pick(&["basic", "plus", "team"]));
        format!("{a},{b},{c},{plan},{}", random.label(bent_log_odds(a, b, plan)))
    })
}

/// Three overlapping clouds.
pub fn three_classes(rows: usize, seed: u64) -> String {
    csv("a,b,y", rows, seed, |random, index| {
        let (label, a, b) = [("red", 0.0, 2.0), ("green", -2.0, -1.0), ("blue", 2.0, -1.0)][index % 3];
        format!("{:.4},{:.4},{label}", a + random.normal(), b + random.normal())
    })
}

/// Rewrites the cells of each row below the header.
pub fn rewritten(table: &str, header: &str, mut row: impl FnMut(usize, &[&str]) -> String) -> String {
    let rows = table.lines().skip(1).enumerate();
    rows.fold(format!("{header}\n"), |text, (index, line)| {
        text + &row(index, &line.split(',').collect::<Vec<_>>()) + "\n"
    })
}
