//! A monotone column moves the probability one way, for every row.

use serde_json::{Value, json};

use crate::server::{Model, Server, assert_close, merged, number, warning};
use crate::tables::{csv, three_classes, two_classes};

/// Risk mostly falls with income and rises with debt. It has a bump, rises again at the top, and turns round for one plan.
fn loans() -> String {
    csv("income,debt,plan,y", 4000, 1, |random, _| {
        let (income, debt, plan) = (random.normal(), random.normal(), random.pick(&["fixed", "open", "trial"]));
        let slope = [("fixed", -3.0), ("open", -1.0), ("trial", 0.7)].into_iter().find(|own| own.0 == plan).unwrap().1;
        let log_odds = slope * income + (3.0 * income).sin() + debt * (1.0 - income) + 3.0 * (income - 1.5).max(0.0);
        let cell = if random.below(20) == 0 { String::new() } else { income.to_string() };
        format!("{cell},{debt},{plan},{}", random.label(log_odds))
    })
}

/// The most that the probability of `class` ever rises, and falls, in one step along a column.
fn largest_steps(model: &Model, class: &str, column: &str, other: &str) -> (f64, f64) {
    let values: Vec<f64> =
        [-50.0].into_iter().chain((-120..=120).map(|step| f64::from(step) / 30.0)).chain([50.0]).collect();
    let others = [json!(-9), json!(-1.2), json!(0.1), json!(1.7), Value::Null];
    let lines = others.iter().flat_map(|held| ["fixed", "open", "trial", "new"].map(|plan| (held, plan)));
    let rows = lines
        .flat_map(|(held, plan)| values.iter().map(move |value| json!({column: value, other: held, "plan": plan})));
    let chances: Vec<f64> =
        model.predict(rows.collect()).iter().map(|row| number(&row["probabilities"][class])).collect();
    let steps = chances.chunks(values.len()).flat_map(|line| line.windows(2).map(|pair| pair[1] - pair[0]));
    steps.fold((0.0, 0.0), |(rise, fall), step| (step.max(rise), (-step).max(fall)))
}

#[test]
fn the_direction_holds_everywhere_under_every_kind_of_job() {
    let (server, table) = (Server::start(), loans());
    assert!(largest_steps(&server.train(&table, json!({})), "yes", "income", "debt").0 > 0.01);
    for spec in [
        json!({}),
        json!({"loss": "softmax"}),
        json!({"loss": "hinge", "interactions": 2}),
        json!({"bins": 12, "strength": 1e-4}),
        json!({"bins": 8, "l1_ratio": 1}),
        json!({"strength": 0}),
        json!({"strength": 0, "bins": 6}),
    ] {
        for (positive, falling, rising) in [("yes", "decreasing", "increasing"), ("no", "increasing", "decreasing")] {
            let constraints = json!({"monotone": {"income": falling, "debt": rising}, "positive": positive});
            let model = server.train(&table, merged(spec.clone(), constraints));
            let (income, debt) =
                (largest_steps(&model, "yes", "income", "debt"), largest_steps(&model, "yes", "debt", "income"));
            assert!(
                income.0 < 1e-6 && income.1 > 1e-3 && debt.1 < 1e-6 && debt.0 > 1e-3,
                "{spec} {positive}: {income:?} {debt:?}"
            );
            assert_eq!(model.card["fit"]["converged"], true, "{spec}");
        }
    }
}

#[test]
fn a_top_code_does_not_break_the_direction() {
    let table = csv("income,y", 2000, 1, |random, row| {
        let income = 50.0 + 10.0 * random.normal();
        if row % 50 == 0 {
            "99999,yes".to_owned()
        } else {
            format!("{income:.2},{}", random.label(5.0 - income / 10.0))
        }
    });
    let server = Server::start();
    let model = server.train(table, json!({"monotone": {"income": "decreasing"}}));
    let chances = model.chances("income\n60\n99998\n99999\n100000\n");
    assert!(chances.iter().skip(1).step_by(2).is_sorted_by(|a, b| a >= b), "{chances:?}");
}

#[test]
fn a_monotone_column_still_interacts() {
    let (server, table) = (Server::start(), loans());
    let [with, without] = [json!("auto"), json!(0)].map(|interactions| {
        server.train(&table, json!({"monotone": {"income": "decreasing"}, "interactions": interactions}))
    });
    assert!(with.weights().keys().any(|name| name.contains("income") && name.contains("× plan")));
    assert!(with.validated("log_loss") < 0.95 * without.validated("log_loss"));
}

#[test]
fn a_column_that_is_held_against_its_data_is_as_good_as_left_out() {
    let (server, table) = (Server::start(), two_classes(800, 1, 0.0));
    let spec = json!({"strength": 0.01, "tolerance": 1e-8});
    let held = server.train(&table, merged(spec.clone(), json!({"monotone": {"b": "increasing"}})));
    assert_eq!(held.weights()["b"], 0.0);
    assert!(
        warning(&held.card, "monotone_flat").is_some_and(|detail| detail.contains("`b`") && detail.contains("`yes`"))
    );
    assert_close(
        &held.chances(&table),
        &server.train(&table, merged(spec, json!({"exclude": ["b"]}))).chances(&table),
        1e-3,
    );
}

#[test]
fn what_cannot_be_monotone_is_refused() {
    let server = Server::start();
    server
        .job(three_classes(90, 1), json!({"target": "y", "monotone": {"a": "increasing"}}))
        .problem(422, &["two classes", "3"]);
    for (spec, phrase) in [
        (json!({"monotone": {"plan": "increasing"}}), "not a number"),
        (json!({"monotone": {"incomes": "increasing"}}), "`income`"),
        (json!({"monotone": {"income": -1}}), "`increasing`"),
        (json!({"monotone": {"income": "increasing"}, "exclude": ["income"]}), "not among the features"),
        (json!({"monotone": {"income": "increasing"}, "crosses": [["income", "plan"]]}), "`crosses`"),
        (json!({"monotone": {"income": "increasing", "Income": "decreasing"}}), "twice"),
        (json!({"monotone": {"income": "increasing"}, "solver": "gd"}), "`auto` solver"),
    ] {
        server.job(loans(), merged(json!({"target": "y"}), spec)).problem(422, &[phrase]);
    }
}
