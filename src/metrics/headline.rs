//! The headline figures, each with how much every row sways it. That gives standard errors with no resampling,
//! for one model and for the difference between two.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::confusion::Confusion;
use super::{Judged, Outcomes, Ranking};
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

#[derive(Clone)]
pub struct Estimate {
    pub value: f64,
    /// About how much lower the value would be without each row.
    influences: Vec<f64>,
}

impl Estimate {
    pub fn standard_error(&self) -> f64 {
        self.influences.iter().map(|influence| influence * influence).sum::<f64>().sqrt()
    }

    /// Both must be of the same rows.
    pub fn minus(&self, other: &Self) -> Self {
        Self {
            value: self.value - other.value,
            influences: self.influences.iter().zip(&other.influences).map(|(a, b)| a - b).collect(),
        }
    }
}

pub fn estimate(outcomes: &Outcomes, metric: Metric) -> Option<Estimate> {
    let by_row = |value: f64, change: &dyn Fn(&Judged) -> f64| Estimate {
        value,
        influences: outcomes.rows.iter().map(|row| f64::from(row.weight) * change(row)).collect(),
    };
    let mean = |figure: fn(&Judged) -> f64| {
        let (value, total) =
            (outcomes.mean(figure), outcomes.rows.iter().map(|row| f64::from(row.weight)).sum::<f64>());
        by_row(value, &|row| (figure(row) - value) / total)
    };
    let right = |row: &Judged| f64::from(u8::from(row.is_right()));
    Some(match metric {
        Metric::LogLoss | Metric::Brier if !outcomes.has_probabilities => return None,
        Metric::LogLoss => mean(|row| row.log_loss.into()),
        Metric::Brier => mean(|row| row.brier.into()),
        Metric::Accuracy => mean(right),
        Metric::BalancedAccuracy => {
            let confusion = Confusion::new(outcomes);
            let classes = confusion.present().count() as f64;
            let change = |row: &Judged| {
                (right(row) - confusion.of_class(row.truth as usize).recall)
                    / (classes * confusion.actual[row.truth as usize])
            };
            by_row(confusion.balanced_accuracy(), &change)
        }
        Metric::F1 => {
            let confusion = Confusion::new(outcomes);
            let classes = if outcomes.positive.is_some() { 1.0 } else { confusion.involved().count() as f64 };
            let through = |class: usize, row: &Judged| match outcomes.ranked_classes().contains(&class) {
                true => {
                    (right(row) - confusion.of_class(class).f1)
                        / (classes * (confusion.actual[class] + confusion.predicted[class]))
                }
                false => 0.0,
            };
            let value =
                outcomes.positive.map_or_else(|| confusion.macro_average(), |positive| confusion.of_class(positive)).f1;
            by_row(value, &|row| through(row.truth as usize, row) + through(row.predicted as usize, row))
        }
        Metric::RocAuc => return ranked(outcomes, Ranking::roc_auc, Ranking::roc_auc_influences),
        Metric::AveragePrecision => {
            return ranked(outcomes, Ranking::average_precision, Ranking::average_precision_influences);
        }
    })
}

fn ranked(
    outcomes: &Outcomes,
    figure: fn(&Ranking) -> f64,
    influences: fn(&Ranking) -> Vec<[f64; 2]>,
) -> Option<Estimate> {
    let classes = outcomes.ranked_classes();
    let rankings: Vec<_> = classes
        .clone()
        .into_par_iter()
        .filter_map(|class| Some((class, Ranking::new(outcomes, class, false)?)))
        .collect();
    let by_cut: Vec<_> = rankings.iter().map(|(_, ranking)| influences(ranking)).collect();
    let count = Some(rankings.len() as f64).filter(|&count| count > 0.0)?;
    let influence = |(row, strengths): (&Judged, &[f32])| {
        let each = rankings.iter().zip(&by_cut).map(|((class, ranking), by_cut)| {
            by_cut[ranking.place(strengths[class - classes.start]).min(by_cut.len() - 1)]
                [usize::from(row.truth as usize == *class)]
        });
        f64::from(row.weight) * each.sum::<f64>() / count
    };
    let influences = outcomes
        .rows
        .par_iter()
        .zip(outcomes.strengths.par_chunks_exact(classes.len()))
        .with_min_len(512)
        .map(influence)
        .collect();
    Some(Estimate { value: rankings.iter().map(|(_, ranking)| figure(ranking)).sum::<f64>() / count, influences })
}
