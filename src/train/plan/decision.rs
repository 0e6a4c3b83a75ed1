//! The spec's `decision`, with its labels resolved to classes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::target::Target;
use crate::error::{Result, ensure, listed};
use crate::model::{Classes, Rule};
use crate::spec::{Costs, Decision, Goal, Spec};
use crate::table::parse_boolean;

#[derive(Clone)]
pub struct DecisionPlan {
    pub rule: Option<RulePlan>,
    /// The share of answers that must be right, if the model may abstain.
    pub abstain: Option<f64>,
}

/// All but the first are thresholds, which are chosen on the validation rows.
#[derive(Clone)]
pub enum RulePlan {
    Fixed(Rule),
    Maximize(Goal),
    MinPrecision(f64),
    MinRecall(f64),
}

impl DecisionPlan {
    pub(super) fn new(decision: &Decision, spec: &Spec, target: &Target) -> Result<Self> {
        let classes = &target.classes;
        let costs = decision.costs.as_ref().map(|costs| cost_rule(costs, classes)).transpose()?;
        if decision.speaks_of_positive() {
            ensure!(
                classes.len() == 2,
                InvalidSpec,
                "this `decision` is for two classes, but the target has {}; use `abstain` or a matrix of `costs`",
                classes.len()
            );
            let is_symmetric = decision.maximize.is_some_and(|goal| goal != Goal::F1);
            ensure!(
                is_symmetric || spec.positive.is_some() || has_obvious_positive(classes),
                InvalidSpec,
                "this `decision` needs `positive`: one of {}",
                listed(classes.keys.names())
            );
        }
        let rule = (decision.threshold.map(Rule::Threshold).or(costs).map(RulePlan::Fixed))
            .or(decision.maximize.map(RulePlan::Maximize))
            .or(decision.min_precision.map(RulePlan::MinPrecision))
            .or(decision.min_recall.map(RulePlan::MinRecall));
        Ok(Self { rule, abstain: decision.abstain })
    }
}

fn cost_rule(costs: &Costs, classes: &Classes) -> Result<Rule> {
    match costs {
        Costs::Errors { false_positive, false_negative } => {
            Ok(Rule::Threshold(false_positive / (false_positive + false_negative)))
        }
        Costs::Matrix(given) => matrix_rule(given, classes),
    }
}

fn matrix_rule(given: &BTreeMap<String, BTreeMap<String, f64>>, classes: &Classes) -> Result<Rule> {
    let class = |label: &String| classes.named(&Value::from(label.as_str()), "decision.costs");
    let unit_costs = |predicted| (0..classes.len()).map(|actual| f64::from(u8::from(actual != predicted))).collect();
    let mut costs: Vec<Vec<f64>> = (0..classes.len()).map(unit_costs).collect();
    for (actual, row) in given {
        let actual = class(actual)?;
        for (predicted, &cost) in row {
            costs[class(predicted)?][actual] = cost;
        }
    }
    // For two classes, the least expected cost is the largest probability times the cost of missing that class.
    let regret = |actual: usize| costs[1 - actual][actual] - costs[actual][actual];
    Ok(match classes.len() == 2 && regret(0) > 0.0 && regret(1) > 0.0 {
        true => Rule::Weighted(vec![regret(0), regret(1)]),
        false => Rule::Costs(costs),
    })
}

/// Whether it goes without saying which of two classes is the positive one.
fn has_obvious_positive(classes: &Classes) -> bool {
    let meaning = |class: usize| match classes.key(class).parse::<f64>() {
        Ok(number) => [0.0, -1.0, 1.0].contains(&number).then_some(number == 1.0),
        Err(_) => parse_boolean(classes.key(class)),
    };
    (meaning(0), meaning(1)) == (Some(false), Some(true))
}
