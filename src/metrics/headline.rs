//! The headline figures, each with its influence function: how much every row sways it. That gives standard errors with
//! no resampling, for one model and for the difference between two.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::confusion::Confusion;
use super::{Outcomes, Ranking, RowOutcome};
use crate::memory;
use crate::spec::Metric;

/// A figure is null where it is undefined, as log loss is without probabilities.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Headline {
    pub accuracy: Option<f64>,
    pub balanced_accuracy: Option<f64>,
    pub log_loss: Option<f64>,
    pub brier: Option<f64>,
    /// With more than two classes, this and the next are means over the classes, each against the rest.
    pub roc_auc: Option<f64>,
    pub average_precision: Option<f64>,
    pub f1: Option<f64>,
}

impl Headline {
    pub fn from_fn(mut figure: impl FnMut(Metric) -> Option<f64>) -> Self {
        Self {
            accuracy: figure(Metric::Accuracy),
            balanced_accuracy: figure(Metric::BalancedAccuracy),
            log_loss: figure(Metric::LogLoss),
            brier: figure(Metric::Brier),
            roc_auc: figure(Metric::RocAuc),
            average_precision: figure(Metric::AveragePrecision),
            f1: figure(Metric::F1),
        }
    }
}

impl Metric {
    /// The figure turned so that lower is better.
    pub fn as_cost(self, figure: f64) -> f64 {
        if matches!(self, Self::LogLoss | Self::Brier) { figure } else { -figure }
    }
}

/// A metric's value on some rows, with what its standard error is worked out from.
pub struct Estimate {
    pub value: f64,
    /// About how much lower the value would be without each row.
    influences: Vec<f64>,
}

impl Clone for Estimate {
    fn clone(&self) -> Self {
        Self { value: self.value, influences: memory::cloned(&self.influences) }
    }
}

impl Estimate {
    pub fn standard_error(&self) -> f64 {
        self.influences.iter().map(|influence| influence * influence).sum::<f64>().sqrt()
    }

    /// The difference between two estimates, which must be of the same rows.
    pub fn minus(&self, other: &Self) -> Self {
        Self {
            value: self.value - other.value,
            influences: memory::collect(self.influences.iter().zip(&other.influences).map(|(a, b)| a - b)),
        }
    }
}

/// Returns nothing where the metric is undefined.
pub fn estimate(outcomes: &Outcomes, metric: Metric) -> Option<Estimate> {
    match metric {
        Metric::LogLoss | Metric::Brier if !outcomes.has_probabilities => None,
        Metric::LogLoss => Some(mean(outcomes, |row| row.log_loss.into())),
        Metric::Brier => Some(mean(outcomes, |row| row.brier.into())),
        Metric::Accuracy => Some(mean(outcomes, correctness)),
        Metric::BalancedAccuracy => Some(balanced_accuracy(outcomes)),
        Metric::F1 => Some(f1(outcomes)),
        Metric::RocAuc => ranked(outcomes, Ranking::roc_auc, Ranking::roc_auc_influences),
        Metric::AveragePrecision => ranked(outcomes, Ranking::average_precision, Ranking::average_precision_influences),
    }
}

/// `derivative` says how the value changes with a row's weight.
fn with_influences(outcomes: &Outcomes, value: f64, derivative: impl Fn(&RowOutcome) -> f64) -> Estimate {
    Estimate {
        value,
        influences: memory::collect(outcomes.rows.iter().map(|row| f64::from(row.weight) * derivative(row))),
    }
}

fn correctness(row: &RowOutcome) -> f64 {
    f64::from(u8::from(row.is_right()))
}

fn mean(outcomes: &Outcomes, figure: fn(&RowOutcome) -> f64) -> Estimate {
    let value = outcomes.mean(figure);
    let total_weight: f64 = outcomes.rows.iter().map(|row| f64::from(row.weight)).sum();
    with_influences(outcomes, value, |row| (figure(row) - value) / total_weight)
}

fn balanced_accuracy(outcomes: &Outcomes) -> Estimate {
    let confusion = Confusion::new(outcomes);
    let classes = confusion.present().count() as f64;
    with_influences(outcomes, confusion.balanced_accuracy(), |row| {
        let class = row.actual as usize;
        (correctness(row) - confusion.of_class(class).recall) / (classes * confusion.actual[class])
    })
}

fn f1(outcomes: &Outcomes) -> Estimate {
    let confusion = Confusion::new(outcomes);
    let classes = if outcomes.positive.is_some() { 1.0 } else { confusion.involved().count() as f64 };
    // A row changes the F1 of its true class and of its predicted one.
    let through = |class: usize, row: &RowOutcome| {
        if !outcomes.ranked_classes().contains(&class) {
            return 0.0;
        }
        (correctness(row) - confusion.of_class(class).f1)
            / (classes * (confusion.actual[class] + confusion.predicted[class]))
    };
    let value = confusion.main(outcomes.positive).f1;
    with_influences(outcomes, value, |row| through(row.actual as usize, row) + through(row.predicted as usize, row))
}

/// The mean over the ranked classes of a figure that depends on the rows' order.
fn ranked(
    outcomes: &Outcomes,
    figure: fn(&Ranking) -> f64,
    influences: fn(&Ranking) -> Vec<[f64; 2]>,
) -> Option<Estimate> {
    let classes = outcomes.ranked_classes();
    let rankings: Vec<_> = classes
        .clone()
        .into_par_iter()
        .filter_map(memory::inherit(|class| Some((class, Ranking::new(outcomes, class, false)?))))
        .collect();
    let by_cut: Vec<_> = rankings.iter().map(|(_, ranking)| influences(ranking)).collect();
    let count = Some(rankings.len() as f64).filter(|&count| count > 0.0)?;
    let influence = |(row, ranking_scores): (&RowOutcome, &[f32])| {
        let each = rankings.iter().zip(&by_cut).map(|((class, ranking), by_cut)| {
            by_cut[ranking.cut_index(ranking_scores[class - classes.start]).min(by_cut.len() - 1)]
                [usize::from(row.actual as usize == *class)]
        });
        f64::from(row.weight) * each.sum::<f64>() / count
    };
    let influences = memory::par_collect(
        outcomes
            .rows
            .par_iter()
            .zip(outcomes.ranking_scores.par_chunks_exact(classes.len()))
            .with_min_len(512)
            .map(influence),
    );
    Some(Estimate { value: rankings.iter().map(|(_, ranking)| figure(ranking)).sum::<f64>() / count, influences })
}
