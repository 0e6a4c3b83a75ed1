//! Gives the head its decision rule. Thresholds and the confidence for abstaining are chosen on the held-out rows.

use super::fit::TrainingContext;
use super::plan::{DecisionPlan, RulePlan};
use super::refit::Fitted;
use crate::error::Warning;
use crate::metrics::{Outcomes, Ranking};
use crate::model::{DecisionReport, Head, Rule};
use crate::spec::Goal;

/// A floor that holds on fewer rows than this, where there are many, holds by luck.
const MIN_ROWS: f64 = 10.0;

pub struct Decided {
    pub head: Head,
    /// It is there if the spec asked for a decision.
    pub report: Option<DecisionReport>,
}

/// Takes the head that validation calibrated, if it did, and gives it the plan's decision rule.
pub fn decide(context: TrainingContext, fitted: &Fitted, warnings: &mut Vec<Warning>) -> Decided {
    let calibrated = fitted.evidence.as_ref().map(|evidence| evidence.best.head.clone());
    let mut head = calibrated.unwrap_or_else(|| context.head(fitted.setting.loss));
    let report = context.plan.decision.as_ref().map(|plan| set_rule(plan, &mut head, fitted, warnings));
    Decided { head, report }
}

fn set_rule(plan: &DecisionPlan, head: &mut Head, fitted: &Fitted, warnings: &mut Vec<Warning>) -> DecisionReport {
    let mut unmet = Vec::new();
    match &plan.rule {
        None => {}
        Some(RulePlan::Fixed(rule)) => head.rule = rule.clone(),
        Some(rule) => match fitted
            .held_out_outcomes(head)
            .and_then(|outcomes| choose_threshold(rule, &outcomes, &mut unmet))
        {
            Some(threshold) => head.rule = Rule::Threshold(threshold),
            None => unmet.push("the validation rows have only one class, so no threshold could be chosen".to_owned()),
        },
    }
    if let Some((floor, outcomes)) = plan.abstain.and_then(|floor| Some((floor, fitted.held_out_outcomes(head)?))) {
        head.min_confidence = Some(choose_confidence(floor, outcomes, &mut unmet));
    }
    let abstention =
        head.min_confidence.and_then(|_| fitted.held_out_outcomes(head)).map(|outcomes| outcomes.abstention());
    let met = unmet.is_empty();
    warnings.extend(unmet.into_iter().map(|detail| Warning::new("decision_not_met", detail)));
    DecisionReport { threshold: head.threshold(), min_confidence: head.min_confidence, abstention, met }
}

/// The index of the largest value that is present. Among equals it is the first.
fn argmax(values: impl Iterator<Item = Option<f64>>) -> Option<usize> {
    let present = values.enumerate().filter_map(|(index, value)| Some((index, value?)));
    present.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(index, _)| index)
}

fn choose_threshold(rule: &RulePlan, outcomes: &Outcomes, unmet: &mut Vec<String>) -> Option<f64> {
    let Ranking { cuts, all } = Ranking::new(outcomes, outcomes.positive?, true)?;
    let mean_weight = (all.positives + all.negatives) / outcomes.rows.len() as f64;
    let enough_weight = (MIN_ROWS * mean_weight).min(all.positives / 4.0);
    let supported = || cuts.iter().map(|cut| (cut.positives + cut.negatives >= enough_weight).then_some(cut));
    let index = match *rule {
        RulePlan::Fixed(_) => None,
        RulePlan::Maximize(goal) => argmax(cuts.iter().map(|cut| {
            // Each of these rises and falls with the metric that it stands for.
            Some(match goal {
                Goal::F1 => cut.positives / (cut.positives + cut.negatives + all.positives),
                Goal::Accuracy => cut.positives - cut.negatives,
                Goal::BalancedAccuracy => cut.positives / all.positives - cut.negatives / all.negatives,
            })
        })),
        RulePlan::MinRecall(floor) => {
            argmax(cuts.iter().map(|cut| (cut.positives >= floor * all.positives).then(|| cut.precision())))
        }
        RulePlan::MinPrecision(floor) => {
            let recalls = supported().map(|cut| cut.filter(|cut| cut.precision() >= floor).map(|cut| cut.positives));
            argmax(recalls).or_else(|| {
                let nearest = argmax(supported().map(|cut| cut.map(|cut| cut.precision())))?;
                unmet.push(format!(
                    "a precision of {floor} cannot be met on the validation rows; the threshold gives the best that can, {:.3}",
                    cuts[nearest].precision()
                ));
                Some(nearest)
            })
        }
    }?;
    // The threshold lies midway to the next row, so that rounding moves neither across it.
    let next = cuts.get(index + 1).map_or(0.0, |next| outcomes.display_score(next.score));
    Some((outcomes.display_score(cuts[index].score) + next) / 2.0)
}

/// Returns the lowest confidence from which at least the share `floor` of the answers are right.
fn choose_confidence(floor: f64, mut outcomes: Outcomes, unmet: &mut Vec<String>) -> f64 {
    struct Cut {
        confidence: f64,
        precision: f64,
    }
    outcomes.rows.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    let enough_rows = MIN_ROWS.min(outcomes.rows.len() as f64 / 4.0);
    let mut answered_rows = 0;
    let (mut answered_weight, mut right_weight) = (0.0, 0.0);
    let mut cuts = Vec::new();
    for tied in outcomes.rows.chunk_by(|a, b| a.confidence == b.confidence) {
        answered_rows += tied.len();
        answered_weight += tied.iter().map(|row| f64::from(row.weight)).sum::<f64>();
        right_weight += tied.iter().filter(|row| row.is_right()).map(|row| f64::from(row.weight)).sum::<f64>();
        let next = outcomes.rows.get(answered_rows);
        let confidence = next.map_or(0.0, |next| (f64::from(next.confidence) + f64::from(tied[0].confidence)) / 2.0);
        cuts.extend(
            (answered_rows as f64 >= enough_rows)
                .then_some(Cut { confidence, precision: right_weight / answered_weight }),
        );
    }
    let index = cuts.iter().rposition(|cut| cut.precision >= floor).unwrap_or_else(|| {
        let nearest = argmax(cuts.iter().map(|cut| Some(cut.precision))).unwrap_or(0);
        unmet.push(format!(
            "abstaining cannot reach a precision of {floor} on the validation rows; it gives the best that it can, {:.3}",
            cuts[nearest].precision
        ));
        nearest
    });
    cuts[index].confidence
}
