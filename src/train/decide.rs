//! Turns the spec's `decision` into a rule, on held-out rows where it needs them.

use serde_json::Value;

use super::task::Task;
use crate::error::Warning;
use crate::metrics::{Outcomes, Ranking};
use crate::model::{DecisionReport, Head, Rule};
use crate::spec::{Costs, Decision, Goal};

/// A floor that holds on fewer rows than this, where there are many, holds by luck.
const FEWEST_ROWS: f64 = 10.0;

/// `held_out` judges the validation rows under a head.
pub fn decide(
    task: &Task,
    decision: &Decision,
    head: &mut Head,
    held_out: impl Fn(&Head) -> Option<Outcomes>,
    warnings: &mut Vec<Warning>,
) -> DecisionReport {
    let mut unmet = Vec::new();
    if let Some(threshold) = decision.threshold {
        head.rule = Rule::Threshold(threshold);
    } else if let Some(costs) = &decision.costs {
        head.rule = cost_rule(task, costs);
    } else if !decision.rules().is_empty() {
        match held_out(head).and_then(|outcomes| choose_threshold(decision, &outcomes, &mut unmet)) {
            Some(threshold) => head.rule = Rule::Threshold(threshold),
            None => unmet.push("the validation rows have only one class, so no threshold could be chosen".to_owned()),
        }
    }
    if let Some((precision, outcomes)) = decision.abstain.and_then(|precision| Some((precision, held_out(head)?))) {
        head.min_confidence = Some(choose_confidence(precision, outcomes, &mut unmet));
    }
    let abstention = head.min_confidence.and_then(|_| held_out(head)).map(|outcomes| outcomes.abstention());
    let met = unmet.is_empty();
    warnings.extend(unmet.into_iter().map(|detail| Warning::new("decision_not_met", detail)));
    DecisionReport { threshold: head.threshold(), min_confidence: head.min_confidence, abstention, met }
}

fn cost_rule(task: &Task, costs: &Costs) -> Rule {
    let given = match costs {
        Costs::Errors { false_positive, false_negative } => {
            return Rule::Threshold(false_positive / (false_positive + false_negative));
        }
        Costs::Matrix(given) => given,
    };
    let (classes, class) = (task.classes.len(), |label: &String| {
        task.classes.find(&Value::from(label.as_str())).expect("the task checked the labels")
    });
    let mut matrix: Vec<Vec<f64>> = (0..classes)
        .map(|predicted| (0..classes).map(|actual| f64::from(u8::from(actual != predicted))).collect())
        .collect();
    for (actual, row) in given {
        row.iter().for_each(|(predicted, &cost)| matrix[class(predicted)][class(actual)] = cost);
    }
    let regret = |actual: usize| matrix[1 - actual][actual] - matrix[actual][actual];
    if classes == 2 && regret(0) > 0.0 && regret(1) > 0.0 {
        Rule::Weighted(vec![regret(0), regret(1)])
    } else {
        Rule::Costs(matrix)
    }
}

/// The place of the first of the largest.
fn best(merits: impl Iterator<Item = Option<f64>>) -> Option<usize> {
    let places = merits.enumerate().filter_map(|(place, merit)| Some((place, merit?)));
    places.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(place, _)| place)
}

fn choose_threshold(decision: &Decision, outcomes: &Outcomes, unmet: &mut Vec<String>) -> Option<f64> {
    let Ranking { cuts, all } = Ranking::new(outcomes, outcomes.positive?, true)?;
    let enough = (FEWEST_ROWS * (all.positives + all.negatives) / outcomes.rows.len() as f64).min(all.positives / 4.0);
    let solid = || cuts.iter().map(|cut| (cut.positives + cut.negatives >= enough).then_some(cut));
    let place = match (decision.maximize, decision.min_precision, decision.min_recall) {
        (Some(goal), ..) => best(cuts.iter().map(|cut| {
            Some(match goal {
                Goal::F1 => cut.positives / (cut.positives + cut.negatives + all.positives),
                Goal::Accuracy => cut.positives - cut.negatives,
                Goal::BalancedAccuracy => cut.positives / all.positives - cut.negatives / all.negatives,
            })
        })),
        (_, Some(floor), _) => best(solid().map(|cut| cut.filter(|cut| cut.precision() >= floor).map(|cut| cut.positives))).or_else(|| {
            let nearest = best(solid().map(|cut| cut.map(|cut| cut.precision())))?;
            let reached = cuts[nearest].precision();
            unmet.push(format!("a precision of {floor} cannot be met on the validation rows; the threshold gives the best that can, {reached:.3}"));
            Some(nearest)
        }),
        (.., floor) => best(cuts.iter().map(|cut| (cut.positives >= floor? * all.positives).then(|| cut.precision()))),
    }?;
    // Midway to the next row, so that rounding moves neither across.
    Some(
        (outcomes.shown(cuts[place].strength) + cuts.get(place + 1).map_or(0.0, |next| outcomes.shown(next.strength)))
            / 2.0,
    )
}

/// The lowest confidence from which answers are right often enough.
fn choose_confidence(floor: f64, mut outcomes: Outcomes, unmet: &mut Vec<String>) -> f64 {
    outcomes.rows.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    let enough = FEWEST_ROWS.min(outcomes.rows.len() as f64 / 4.0);
    let (mut rows, mut weight, mut right) = (0, 0.0, 0.0);
    // Each is a confidence to cut at and the precision above it.
    let mut cuts = Vec::new();
    for tied in outcomes.rows.chunk_by(|a, b| a.confidence == b.confidence) {
        rows += tied.len();
        weight += tied.iter().map(|row| f64::from(row.weight)).sum::<f64>();
        right += tied.iter().filter(|row| row.is_right()).map(|row| f64::from(row.weight)).sum::<f64>();
        let cut = outcomes
            .rows
            .get(rows)
            .map_or(0.0, |next| (f64::from(next.confidence) + f64::from(tied[0].confidence)) / 2.0);
        cuts.extend((rows as f64 >= enough).then_some((cut, right / weight)));
    }
    let place = cuts.iter().rposition(|&(_, precision)| precision >= floor).unwrap_or_else(|| {
        let nearest = best(cuts.iter().map(|cut| Some(cut.1))).unwrap_or(0);
        unmet.push(format!("abstaining cannot reach a precision of {floor} on the validation rows; it gives the best that it can, {:.3}", cuts[nearest].1));
        nearest
    });
    cuts[place].0
}
