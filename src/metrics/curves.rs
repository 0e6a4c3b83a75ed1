//! ROC, precision-recall and calibration curves, with few enough points to draw.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Outcomes, Ranking};

/// A curve gets a point whenever a rate moves by one part in this many, which is finer than a chart shows.
const POINTS: usize = 100;
/// Each bin is a tenth of the probabilities, as is usual for a reliability diagram.
const CALIBRATION_BINS: usize = 10;

/// With more than two classes, the first two are means over the classes at the same recalls.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Curves {
    pub roc: Roc,
    pub precision_recall: PrecisionRecall,
    /// Of the positive class's probability, or with more than two classes of the predicted one's.
    pub calibration: Vec<CalibrationBin>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Roc {
    pub false_positive_rate: Vec<f64>,
    pub true_positive_rate: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PrecisionRecall {
    pub precision: Vec<f64>,
    pub recall: Vec<f64>,
    /// For two classes, the probability (or score) from which a row counts as positive at each point.
    pub thresholds: Vec<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct CalibrationBin {
    pub predicted: f64,
    pub observed: f64,
    pub support: f64,
}

#[derive(Clone, Copy)]
pub struct CurvePoint {
    recall: f64,
    false_positive_rate: f64,
    precision: f64,
    threshold: f64,
}

/// The cuts at which either rate has moved on by a hundredth, and the last.
pub fn curve_points(ranking: &Ranking, outcomes: &Outcomes) -> Vec<CurvePoint> {
    let mut points = Vec::new();
    let mut next = [0.0; 2];
    let step = [ranking.all.positives, ranking.all.negatives].map(|all| all / POINTS as f64);
    for (at, &cut) in ranking.cuts.iter().enumerate() {
        if cut.positives >= next[0] || cut.negatives >= next[1] || at + 1 == ranking.cuts.len() {
            next = [cut.positives + step[0], cut.negatives + step[1]];
            points.push(CurvePoint {
                recall: cut.positives / ranking.all.positives,
                false_positive_rate: cut.negatives / ranking.all.negatives,
                precision: cut.precision(),
                threshold: outcomes.display_score(cut.score),
            });
        }
    }
    points
}

/// The mean of the classes' curves, at evenly spaced recalls.
fn mean_curve(classes: &[Vec<CurvePoint>]) -> Vec<CurvePoint> {
    let at_recall = |recall: f64| {
        let reached = || {
            classes
                .iter()
                .map(|points| points[points.partition_point(|point| point.recall < recall).min(points.len() - 1)])
        };
        let mean = |figure: fn(CurvePoint) -> f64| reached().map(figure).sum::<f64>() / classes.len() as f64;
        CurvePoint {
            recall,
            false_positive_rate: mean(|point| point.false_positive_rate),
            precision: mean(|point| point.precision),
            threshold: 0.0,
        }
    };
    (1..=if classes.is_empty() { 0 } else { POINTS }).map(|step| at_recall(step as f64 / POINTS as f64)).collect()
}

impl Curves {
    pub(super) fn new(classes: Vec<Vec<CurvePoint>>, outcomes: &Outcomes) -> Self {
        let points = if outcomes.positive.is_some() { classes.concat() } else { mean_curve(&classes) };
        let series = |figure: fn(&CurvePoint) -> f64| points.iter().map(figure).collect::<Vec<_>>();
        let from_0_to_1 = |figure| [vec![0.0], series(figure), vec![1.0]].concat();
        Self {
            roc: Roc {
                false_positive_rate: from_0_to_1(|point| point.false_positive_rate),
                true_positive_rate: from_0_to_1(|point| point.recall),
            },
            precision_recall: PrecisionRecall {
                precision: series(|point| point.precision),
                recall: series(|point| point.recall),
                thresholds: if outcomes.positive.is_some() { series(|point| point.threshold) } else { Vec::new() },
            },
            calibration: if outcomes.has_probabilities { calibration(outcomes) } else { Vec::new() },
        }
    }
}

fn calibration(outcomes: &Outcomes) -> Vec<CalibrationBin> {
    let mut bins = vec![CalibrationBin::default(); CALIBRATION_BINS];
    for row in &outcomes.rows {
        let is_about_the_other = outcomes.positive.is_some_and(|positive| positive != row.predicted as usize);
        let predicted = f64::from(if is_about_the_other { 1.0 - row.confidence } else { row.confidence });
        let bin = &mut bins[((predicted * CALIBRATION_BINS as f64) as usize).min(CALIBRATION_BINS - 1)];
        bin.predicted += f64::from(row.weight) * predicted;
        bin.observed += f64::from(row.weight) * f64::from(u8::from(row.is_right() != is_about_the_other));
        bin.support += f64::from(row.weight);
    }
    let mean = |bin: CalibrationBin| CalibrationBin {
        predicted: bin.predicted / bin.support,
        observed: bin.observed / bin.support,
        ..bin
    };
    bins.into_iter().filter(|bin| bin.support > 0.0).map(mean).collect()
}
