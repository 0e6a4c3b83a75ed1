//! How good some predictions are. The definitions are scikit-learn's, weights and ties included.

mod confusion;
mod curves;
mod expected;
mod headline;
mod outcomes;
mod ranking;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

pub use self::confusion::Averages;
use self::confusion::Confusion;
pub use self::curves::{CalibrationBin, Curves};
pub use self::expected::{Expected, ExpectedSums};
pub use self::headline::{Estimate, Headline, estimate};
pub use self::outcomes::{Outcomes, RowOutcome};
pub use self::ranking::Ranking;
use crate::memory;
use crate::spec::Metric;

/// With more classes than this the confusion matrix is left out.
const MAX_MATRIX_CLASSES: usize = 500;
/// Standard errors come from a sample of about this many scores, which gives them to within a few percent.
const STANDARD_ERROR_SCORES: usize = 40_000;
/// That sample keeps at least this many rows a class, so that every class has a say.
const STANDARD_ERROR_ROWS_PER_CLASS: usize = 30;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Metrics {
    pub rows: usize,
    #[serde(flatten)]
    pub headline: Headline,
    /// Of the positive class when there are two, and otherwise the mean over classes, as `f1` is.
    pub precision: f64,
    pub recall: f64,
    /// The standard error of each headline figure.
    pub spread: Headline,
    /// What always answering with the commonest class, at the classes' own frequencies, would score.
    pub baseline: Headline,
    #[serde(rename = "macro")]
    pub macro_average: Averages,
    /// Averaged by each class's support.
    pub weighted: Averages,
    /// How often the true class is among the `k` with the highest scores.
    pub top_k: Vec<TopK>,
    pub per_class: Vec<ClassMetrics>,
    /// One row a true class and one column a predicted one, in the order of the model's classes.
    pub confusion_matrix: Option<Vec<Vec<f64>>>,
    pub curves: Curves,
    /// For a model that abstains. The other figures count its best guess.
    pub abstention: Option<Abstention>,
}

/// The main figures of some rows.
#[derive(Clone, Serialize, ToSchema)]
#[schema(as = MetricsSummary)]
pub struct Summary {
    pub rows: usize,
    #[serde(flatten)]
    pub headline: Headline,
    pub precision: f64,
    pub recall: f64,
    /// The standard error of each headline figure.
    pub spread: Headline,
    pub abstention: Option<Abstention>,
}

impl Summary {
    /// `outcomes` must have a row.
    pub fn new(outcomes: &Outcomes) -> Self {
        let Metrics { rows, headline, precision, recall, spread, abstention, .. } = Metrics::new(outcomes, &[]);
        Self { rows, headline, precision, recall, spread, abstention }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TopK {
    pub k: usize,
    pub accuracy: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ClassMetrics {
    pub label: Value,
    /// The weight of its rows.
    pub support: f64,
    #[serde(flatten)]
    pub figures: Averages,
    pub roc_auc: Option<f64>,
    pub average_precision: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Abstention {
    /// The share of rows that get a label.
    pub coverage: f64,
    /// The share of those labels that are right.
    pub precision: Option<f64>,
}

/// The figures of one class that depend on how the rows are ranked for it.
struct RankedClass {
    class: usize,
    roc_auc: f64,
    average_precision: f64,
    curve: Vec<curves::CurvePoint>,
}

impl RankedClass {
    fn new(outcomes: &Outcomes, class: usize) -> Option<Self> {
        let ranking = Ranking::new(outcomes, class, false)?;
        let curve = curves::curve_points(&ranking, outcomes);
        Some(Self { class, roc_auc: ranking.roc_auc(), average_precision: ranking.average_precision(), curve })
    }
}

impl Metrics {
    /// `outcomes` must have a row.
    pub fn new(outcomes: &Outcomes, labels: &[Value]) -> Self {
        let rank = memory::inherit(|class: usize| RankedClass::new(outcomes, class));
        let measure = memory::inherit(|()| (Confusion::new(outcomes), standard_errors(outcomes)));
        let (ranked, (confusion, spread)): (Vec<_>, _) =
            rayon::join(|| outcomes.ranked_classes().into_par_iter().filter_map(rank).collect(), || measure(()));
        let mean = |figure: fn(&RankedClass) -> f64| {
            (!ranked.is_empty()).then(|| ranked.iter().map(figure).sum::<f64>() / ranked.len() as f64)
        };
        let main = confusion.main(outcomes.positive);
        let headline = Headline {
            accuracy: Some(confusion.accuracy()),
            balanced_accuracy: Some(confusion.balanced_accuracy()),
            log_loss: outcomes.has_probabilities.then(|| outcomes.mean(|row| row.log_loss.into())),
            brier: outcomes.has_probabilities.then(|| outcomes.mean(|row| row.brier.into())),
            roc_auc: mean(|class| class.roc_auc),
            average_precision: mean(|class| class.average_precision),
            f1: Some(main.f1),
        };
        let of_class = |(class, label): (usize, &Value)| {
            let ranking = ranked.binary_search_by_key(&class, |ranked| ranked.class).ok().map(|at| &ranked[at]);
            ClassMetrics {
                label: label.clone(),
                support: confusion.actual[class],
                figures: confusion.of_class(class),
                roc_auc: ranking.map(|ranked| ranked.roc_auc),
                average_precision: ranking.map(|ranked| ranked.average_precision),
            }
        };
        let top_k = [2, 3, 5, 10].into_iter().filter(|&k| k < outcomes.classes);
        Self {
            rows: outcomes.rows.len(),
            headline,
            precision: main.precision,
            recall: main.recall,
            spread,
            baseline: confusion.baseline(outcomes.positive),
            macro_average: confusion.macro_average(),
            weighted: confusion.weighted_average(),
            top_k: top_k
                .map(|k| TopK { k, accuracy: outcomes.mean(|row| f64::from(u8::from(usize::from(row.rank) < k))) })
                .collect(),
            per_class: labels.iter().enumerate().map(of_class).collect(),
            confusion_matrix: (outcomes.classes <= MAX_MATRIX_CLASSES).then(|| confusion::matrix(outcomes)),
            curves: Curves::new(ranked.into_iter().map(|ranked| ranked.curve).collect(), outcomes),
            abstention: outcomes.may_abstain.then(|| outcomes.abstention()),
        }
    }
}

fn standard_errors(outcomes: &Outcomes) -> Headline {
    let wanted =
        (STANDARD_ERROR_SCORES / outcomes.ranked_classes().len()).max(STANDARD_ERROR_ROWS_PER_CLASS * outcomes.classes);
    // An odd step does not fall into line with classes that alternate.
    let step = (outcomes.rows.len() / wanted) | 1;
    let sample = (step > 1).then(|| outcomes.select((0..outcomes.rows.len()).step_by(step)));
    Headline::from_fn(|metric: Metric| {
        let error = |outcomes| {
            estimate(outcomes, metric).map(|estimate| estimate.standard_error()).filter(|&error| error > 0.0)
        };
        let sampled = sample.as_ref().and_then(error).map(|error| error / (step as f64).sqrt());
        sampled.or_else(|| estimate(outcomes, metric).map(|estimate| estimate.standard_error()))
    })
}
